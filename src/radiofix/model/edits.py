"""An edit names the values that its author saw, so that it cannot overwrite a change made since."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from radiofix.model.errors import ConflictError, InputError

Was = Annotated[
    dict[str, Any] | None,
    Meta(
        description="Fields as you last read them. If one has changed since, the answer is 409 and nothing is stored."
    ),
]


def require_unchanged(what: str, stored: Struct, was: Was) -> None:
    """Call it in the transaction that writes, once that holds its lock. `stored` is the record as the API shows it."""
    if not was:
        return
    if unknown := sorted(was.keys() - set(stored.__struct_fields__)):
        raise InputError(f"{what} has no field {unknown[0]!r:.60} - at `was`")
    try:
        seen = msgspec.convert(msgspec.to_builtins(stored) | was, type(stored))
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`was.")) from None
    if changed := [name for name in was if getattr(seen, name) != getattr(stored, name)]:
        fields = " and ".join(name.replace("_", " ") for name in changed)
        raise ConflictError(f"{what} was changed elsewhere meanwhile ({fields}); reload, and try again")
