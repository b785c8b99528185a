"""Values checked against their types, and what is wrong with them in plain words."""

import re
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from radiofix.errors import InputError

T = TypeVar("T")

# A message names its field first, as in "`wifi[0].id` must be text", or last, as in "no such site - at `sites`".
_FIELD = re.compile(r"(?:^|(?<=: ))`(?P<first>[^`=]*)`(?= (?:must|may|is) )| - at `(?P<last>[^`]*)`")
_KINDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "an object, in { and }",
    "datetime": "a time with its zone, such as 2026-03-04T09:15:02Z",
    "null": "null",
}
# What the patterns of names and labels forbid beside control characters, by a piece of the pattern.
_ALSO_FORBIDDEN = {"/": "a slash", "x20": "start or end with a space", "(?!": "be . or .."}
_BOUNDS = {">=": "at least", "<=": "at most", ">": "more than", "<": "less than"}


def convert(given: Any, shape: type[T]) -> T:
    """Numbers and flags may be given as text."""
    try:
        return msgspec.convert(given, shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(plain_words(error, shape)) from None


def plain_words(error: BaseException, shape: Any = None) -> str:
    """An error of msgspec, as a person would say it. Given the `shape` that was expected, it lists the choices."""
    cause, path = re.fullmatch(r"(.*?)(?: - at (?:`key` in )?`\$\.?([^`]*)`)?", str(error), re.S).groups("")  # type: ignore[union-attr]
    if found := re.fullmatch(r"Object (missing required|contains unknown) field `(.*)`", cause, re.S):
        name = f"{path}.{found[2]:.50}".removeprefix(".")
        if found[1] == "missing required":
            return f"`{name}` is missing"
        return f"`{name}` is not known{_listed('; the names are', _names(_part(shape, path)))}"
    if found := re.fullmatch(r"Invalid (?:enum )?value (.*)", cause, re.S):
        rule = f"may not be {found[1]:.60}{_listed('; choose from', _names(_part(shape, path)))}"
    elif cause.startswith(("JSON is malformed", "Input data was truncated")):
        return f"not valid JSON: {cause.removeprefix('JSON is malformed: ').replace('Input data was', 'it is')}"
    elif (rule := _rule(cause)) == "":
        return f"{cause} - at `{path}`" if path else cause  # a record's own check, which is in plain words already
    return f"`{path}` {rule}" if path else f"the value {rule}"


def field_of(message: str) -> str | None:
    found = _FIELD.search(message)
    return found and (found["first"] or found["last"])


def within(parent: str, message: str) -> str:
    """The message about an item, said of the whole that holds it as `parent`."""
    if not (found := _FIELD.search(message)):
        return f"{message} - at `{parent}`"
    start = found.start(found.lastgroup or 0)
    return f"{message[:start]}{parent}.{message[start:]}"


def _rule(cause: str) -> str:
    if found := re.fullmatch(r"Expected `\w+` ([<>]=?) (\S+)", cause):
        return f"must be {_BOUNDS[found[1]]} {float(found[2]):,.16g}"
    if found := re.match(r"Expected `(\w+)` of (?:at (least|most) )?length ([<>]= )?(\d+(?: to \d+)?)", cause):
        bound = f"at {found[2]} " if found[2] else f"{_BOUNDS[found[3].strip()]} " if found[3] else ""
        if (bound, found[4]) == ("at least ", "1"):
            return "may not be empty"
        return f"must have {bound}{found[4]} {'characters' if found[1] == 'str' else 'items'}"
    if found := re.fullmatch(r"Expected `str` matching regex '(.*)'", cause):
        if r"[^\\x00" not in found[1]:
            return "is not written in a form that is allowed"
        more = [words for sign, words in _ALSO_FORBIDDEN.items() if sign in found[1]]
        return ", nor ".join(["may not hold control characters, such as tabs and line breaks", *more])
    if re.match(r"Invalid (RFC3339|epoch)|Expected `datetime` with", cause):
        return f"must be {_KINDS['datetime']}"
    if found := re.match(r"Expected `([^`]*)`", cause):
        kinds = found[1].removesuffix(" | null").split(" | ")
        return f"must be {' or '.join(_KINDS.get(kind, kind) for kind in kinds)}"
    return "is out of range" if re.match(r"(Number|Integer value|Timestamp is) out of range", cause) else ""


def _part(shape: Any, path: str) -> inspect.Type | None:
    """The type that `shape` has at a path such as scans[1].gnss."""
    part: Any = _plain(inspect.type_info(shape))
    for step in re.findall(r"\[[^]]*]|[^.[]+", path):
        fields = {each.encode_name: each.type for each in getattr(part, "fields", ())}
        part = _plain(getattr(part, "item_type", None) if step.startswith("[") else fields.get(step))
    return part  # type: ignore[no-any-return]


def _plain(part: inspect.Type | None) -> inspect.Type | None:
    """Without its description, and without the choice of null."""
    while isinstance(part, inspect.Metadata | inspect.UnionType):
        part = part.type if isinstance(part, inspect.Metadata) else part.types[0]
    return part


def _names(part: inspect.Type | None) -> list[str]:
    if isinstance(part, inspect.StructType):
        return [each.encode_name for each in part.fields]
    return list(map(str, part.values)) if isinstance(part, inspect.LiteralType) else []


def _listed(opening: str, names: list[str]) -> str:
    return f"{opening} {', '.join(names)}" if names else ""
