"""An edit loses nothing unseen: it names the values that its author saw, and confirms what it would erase."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from radiofix.errors import ConflictError, InputError
from radiofix.model.validation import plain_words, within

Was = Annotated[
    dict[str, Any] | None,
    Meta(
        description="Fields as you last read them. If one has changed since, the answer is 409 and nothing is stored."
    ),
]
Confirm = Annotated[bool, Meta(description="Go ahead although something is erased. Without it, a 409 says what.")]


def require_confirmed(confirm: bool, losses: list[str]) -> None:
    """Each loss is a clause, such as "erases 3 positions"."""
    if losses and not confirm:
        raise ConflictError(f"this {', and '.join(losses)} - at `confirm`")


def require_unchanged(what: str, stored: Struct, was: Was) -> None:
    """Call it in the transaction that writes, once that holds its lock. `stored` is the record as the API shows it."""
    if not was:
        return
    if unknown := sorted(was.keys() - set(stored.__struct_fields__)):
        raise InputError(f"{what} has no field {unknown[0]!r:.60} - at `was`")
    try:
        seen = msgspec.convert(msgspec.to_builtins(stored) | was, type(stored))
    except msgspec.ValidationError as error:
        raise InputError(within("was", plain_words(error, type(stored)))) from None
    if changed := [name for name in was if getattr(seen, name) != getattr(stored, name)]:
        fields = " and ".join(name.replace("_", " ") for name in changed)
        raise ConflictError(f"{what} was changed elsewhere meanwhile ({fields}); reload, and try again")
