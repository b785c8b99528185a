"""Who may do what, and accounts, keys and assets as they appear in JSON."""

from datetime import datetime
from typing import Annotated, Generic, Literal, TypeVar, get_args

from msgspec import Meta, Struct

from radiofix.model.structs import Record
from radiofix.schemas.edits import Was

T = TypeVar("T")

Role = Literal["user", "installer", "administrator"]
# What a route asks of its caller. A key's scopes narrow its owner's.
Scope = Literal[
    "locate", "follow", "track", "contribute", "assets", "account", "upload", "survey", "monitor", "users", "install"
]
ROLES: tuple[Role, ...] = get_args(Role)
SCOPES: tuple[Scope, ...] = get_args(Scope)

# Table 3 of the modular localization paper. No scope shows another person's position.
GRANTS: dict[Role, frozenset[Scope]] = {
    "user": frozenset({"account", "assets", "contribute", "locate", "follow", "track"}),
    "installer": frozenset({"account", "assets", "contribute", "upload", "survey", "install"}),
    "administrator": frozenset({"account", "assets", "contribute", "upload", "survey", "monitor", "users"}),
}
# A scope includes these narrower ones.
INCLUDED: dict[Scope, tuple[Scope, ...]] = {
    "track": ("follow",),
    "survey": ("upload", "contribute"),
    "upload": ("contribute",),
}

MIN_PASSWORD_LENGTH = 8
MAX_HISTORY_DAYS = 366

# Databases cannot hold a NUL, and no label needs a control character.
Label = Annotated[str, Meta(max_length=256, pattern=r"^[^\x00-\x1f\x7f]*$")]
Name = Annotated[str, Meta(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f/]*$")]
# A browser takes "." and ".." in a path for folders, however they are escaped.
DeviceName = Annotated[str, Meta(min_length=1, max_length=256, pattern=r"^(?!\.\.?$)[^\x00-\x1f\x7f]*$")]
Password = Annotated[str, Meta(min_length=MIN_PASSWORD_LENGTH, max_length=256)]
RowId = Annotated[int, Meta(ge=1, le=2**53)]


class Page(Struct, Generic[T]):
    """Part of a list. Pass `next` as `cursor` for the rest; it is null at the end."""

    items: list[T]
    next: int | None = None


class User(Struct, frozen=True):
    """A `provisional` password was chosen by someone else, and shows no position until its owner changes it."""

    name: str
    roles: list[Role]
    provisional: bool
    created: datetime
    disabled: bool


class Notice(Struct, frozen=True):
    time: datetime
    text: str


class Account(User, frozen=True):
    """One's own account. `scopes` are those of the credentials in use."""

    scopes: list[Scope]
    history_days: int
    has_history: bool
    notices: list[Notice]


class NewKey(Record, frozen=True):
    """By default a key has every scope that its issuer may give it, on every site, and lasts as long as its issuer."""

    label: Label = ""
    scopes: Annotated[list[Scope], Meta(min_length=1, max_length=20)] | None = None
    sites: Annotated[list[Name], Meta(min_length=1, max_length=1000)] | None = None
    device: Annotated[DeviceName | None, Meta(description="The only device that the key speaks for.")] = None
    gateway: Annotated[bool, Meta(description="Speaks for assets rather than for its owner's devices.")] = False
    rate_per_s: Annotated[float, Meta(ge=0.01, le=1e6)] | None = None
    expires_in_s: Annotated[int, Meta(ge=1, le=10 * 366 * 86_400)] | None = None


class Key(Struct, frozen=True):
    """`secret` is shown once, when the key is issued. A `session` is a browser's; `current` is the caller's."""

    id: int
    user: str
    label: str
    scopes: list[Scope]
    sites: list[str] | None
    device: str | None
    gateway: bool
    rate_per_s: float | None
    created: datetime
    expires: datetime | None
    session: bool
    current: bool
    secret: str | None = None


class Reader(Record, frozen=True):
    """A user with all their keys, or just one `key` of theirs."""

    user: Name
    key: RowId | None = None


class NewAsset(Record, frozen=True):
    """What is left out stays as it was. A new asset without `readers` is shared with you."""

    name: DeviceName
    label: Label | None = None
    tag: Label | None = None
    readers: Annotated[list[Reader], Meta(max_length=1000)] | None = None
    new: Annotated[bool, Meta(description="Refuse, rather than update, an asset that has this name.")] = False
    was: Was = None
    kind: Label | None = None
