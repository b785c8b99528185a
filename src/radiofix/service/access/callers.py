"""Someone whose credentials have been checked, and what they may do."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from radiofix.errors import ForbiddenError
from radiofix.model.ids import text_key
from radiofix.schemas.accounts import GRANTS, INCLUDED, ROLES, SCOPES, Role, Scope
from radiofix.store import Connection, Row, accounts, clock, versions
from radiofix.store.database import Transactions

# The versions that workers poll. A transaction that advances several takes them in this order.
ACCESS, EVENTS, RESTORES = "access", "events", "restores"
LOCATE: frozenset[Scope] = frozenset({"locate"})


@dataclass(frozen=True, slots=True)
class Caller:
    user_id: int
    name: str
    roles: frozenset[Role]
    scopes: frozenset[Scope]
    epoch: int = 0
    keeps_history: bool = False
    key_id: int | None = None
    site_ids: frozenset[int] | None = None  # None is every site
    device: str | None = None
    gateway: bool = False
    rate_per_s: float | None = None
    expires_us: int | None = None
    session: bool = False
    provisional: bool = False
    forgotten: Mapping[str, int] = field(default_factory=dict, hash=False)

    def require(self, *any_of: Scope) -> None:
        if self.scopes.isdisjoint(any_of):
            roles = [role for role in ROLES if not GRANTS[role].isdisjoint(any_of)]
            if self.roles.isdisjoint(roles):
                raise ForbiddenError(f"this needs the role {' or '.join(roles)}")
            if self.key_id and not self.session:
                raise ForbiddenError(f"this needs a key with the scope {' or '.join(any_of)}")
            raise ForbiddenError("someone else chose your password; change it first")

    @property
    def key_expires_us(self) -> int | None:
        """Nothing that a key makes outlasts it. A session stands for the password, which has no such limit."""
        return None if self.session else self.expires_us

    def require_lasting(self, deed: str) -> None:
        if self.key_expires_us:
            raise ForbiddenError(f"a key that expires cannot {deed}, which would outlast it")

    def may_use(self, site_id: int | None) -> bool:
        """A fix from GNSS alone may have no site, and is then outside any limit."""
        return self.site_ids is None or site_id in self.site_ids

    def forgotten_us(self, device: str) -> int | None:
        """When this device alone was last erased, if that was lately."""
        return self.forgotten.get(str(text_key(device))) if self.forgotten else None

    def erased_since(self, owner: "Caller", device: str) -> bool:
        """Whether the device was erased between looking up this caller and looking up its `owner` afresh."""
        return owner.epoch != self.epoch or owner.forgotten_us(device) not in (None, self.forgotten_us(device))


# Whoever runs a command can read the database itself.
OPERATOR = Caller(0, "(command line)", frozenset(ROLES), frozenset(SCOPES))


def scopes_of(roles: frozenset[Role]) -> frozenset[Scope]:
    return frozenset().union(*(GRANTS[role] for role in roles))


def with_included(scopes: Iterable[Scope]) -> frozenset[Scope]:
    return frozenset(each for scope in scopes for each in (scope, *INCLUDED.get(scope, ())))


def caller_of(user: Row, key: Row | None = None) -> Caller:
    roles = frozenset(user.roles.split())
    if key is None or key.session:
        scopes = scopes_of(roles) - ({"track", "follow"} if user.provisional else set())
    else:  # a gateway locates assets, which any account may be trusted with
        scopes = (scopes_of(roles) | (LOCATE if key.gateway else set())) & with_included(key.scopes.split())
    caller = Caller(
        user.id, user.name, roles, frozenset() if user.disabled else scopes, user.epoch, user.history_days > 0,
        provisional=user.provisional, forgotten=json.loads(user.forgotten),
    )  # fmt: skip
    if key is None:
        return caller
    site_ids = None if key.site_ids is None else frozenset(map(int, key.site_ids.split()))
    return replace(
        caller, key_id=key.id, site_ids=site_ids, device=key.device, gateway=key.gateway, rate_per_s=key.rate_per_s,
        expires_us=key.expires_us, session=key.session,
    )  # fmt: skip


def holders_of(connection: Connection, key_ids: Iterable[int]) -> dict[int, Caller]:
    """For work done later under these keys, of which some may have been revoked, have expired or be disabled."""
    found = accounts.keys_by_id(connection, key_ids)
    owners = accounts.users_by_id(connection, [key.user_id for key in found])
    alive = (key for key in found if not key.expires_us or key.expires_us > clock.now_us())
    return {key.id: caller_of(owners[key.user_id], key) for key in alive if not owners[key.user_id].disabled}


@contextmanager
def changing_access(database: Transactions) -> Iterator[Connection]:
    """A transaction after which every worker looks up its callers, the assets and the sites' policies again."""
    with database.write() as connection:
        versions.advance(connection, ACCESS)
        versions.advance(connection, EVENTS)  # no fix is stored for a device or user that is being removed
        yield connection
