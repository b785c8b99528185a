import ast
import re
from pathlib import Path

import pytest

import radiofix
from radiofix.cli.output import with_flags
from radiofix.errors import InputError
from radiofix.model.options import Options
from radiofix.model.validation import convert, field_of, within
from radiofix.schemas.accounts import NewKey
from radiofix.schemas.messages import ScanList
from radiofix.schemas.plans import PlanSettings

CONTROL = "may not hold control characters, such as tabs and line breaks"


@pytest.mark.parametrize(
    ("shape", "given", "field", "words"),
    [
        (Options, {"k": 1001}, "k", "must be at most 1,000"),
        (Options, {"k": "five"}, "k", "must be a whole number"),
        (Options, {"grid_m": 0}, "grid_m", "must be at least 0.01"),
        (Options, {"vote": "perhaps"}, "vote", "must be true or false"),
        (Options, {"metric": "taxi"}, "metric", "may not be 'taxi'; choose from euclidean, manhattan, sorensen"),
        (Options, {"alpha_for": [["a"]]}, "alpha_for[0]", "must have 2 items"),
        (NewKey, {"label": "a\tb"}, "label", CONTROL),
        (NewKey, {"device": ".."}, "device", f"{CONTROL}, nor be . or .."),
        (NewKey, {"label": "a" * 300}, "label", "must have at most 256 characters"),
        (PlanSettings, {"name": " a"}, "name", f"{CONTROL}, nor start or end with a space"),
        (PlanSettings, {"name": ""}, "name", "may not be empty"),
        (ScanList, {}, "scans", "is missing"),
        (ScanList, {"scan": []}, "scan", "is not known; the names are scans"),
        (ScanList, {"scans": [{"gnss": {"lat": 1}}]}, "scans[0].gnss.lon", "is missing"),
        (ScanList, {"scans": [{"wifi": 3}]}, "scans[0].wifi", "must be a list"),
        (ScanList, {"scans": [{"time": "noon"}]}, "scans[0].time", "must be a time with its zone, such as 2026-"),
        (ScanList, {"scans": [{"time": "2026-03-04T09:15:02"}]}, "scans[0].time", "must be a time with its zone"),
    ],
)
def test_a_bad_value_is_named_and_its_rule_is_said_in_words(shape, given, field, words):
    with pytest.raises(InputError) as caught:
        convert(given, shape)
    assert str(caught.value).startswith(f"`{field}` {words}")
    assert field_of(str(caught.value)) == field_of(f"line 3: {caught.value}") == field
    assert field_of(within("items[2]", str(caught.value))) == f"items[2].{field}"


def test_a_records_own_check_keeps_its_words():
    with pytest.raises(InputError, match=r"^x_m and y_m go together.* - at `scans\[0].position`$"):
        convert({"scans": [{"position": {"x_m": 1}}]}, ScanList)


def test_the_command_line_spells_options_as_flags():
    said = "add `not_heard=100`, `column=time=` or `skip_invalid=true`; `k` must be text"
    assert with_flags(said) == "add --not-heard 100, --column time= or --skip-invalid; `k` must be text"


def test_only_the_command_lines_speak_of_flags():
    package, said = Path(radiofix.__file__).parent, []
    for path in package.rglob("*.py"):
        if path.relative_to(package).parts[0] not in ("cli", "station"):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {each.value for each in nodes if isinstance(each, ast.Expr)}
            said += [str(each.value) for each in nodes if isinstance(each, ast.Constant) and each not in docstrings]
    # A page may show a whole command for the reader to type.
    pages = [path.read_text() for kind in ("js", "html") for path in package.rglob(f"*.{kind}")]
    said += [line for text in pages for line in text.splitlines() if not re.search(r"radiofix-station|var\(--", line)]
    assert len(said) > 1000
    assert [text for text in said if re.search(r"(^|[ `])--[a-z][a-z-]+\b(?!:)", text)] == []
