"""API keys. Only a digest is stored, and no key can do more, or last longer, than whoever issued it."""

import secrets
from collections.abc import Mapping

from radiofix.errors import ConflictError, ForbiddenError, InputError, NotFoundError
from radiofix.model.records import moment
from radiofix.schemas.accounts import SCOPES, Key, NewKey, Page, Scope
from radiofix.service import Database
from radiofix.service.access.callers import (
    LOCATE,
    OPERATOR,
    Caller,
    caller_of,
    changing_access,
    scopes_of,
    with_included,
)
from radiofix.service.access.users import digest_of, get_user, managed_user
from radiofix.service.operations.logs import audit
from radiofix.store import Connection, Row, accounts, clock, devices
from radiofix.store.database import Transactions

PREFIX = "rfx_"
MAX_KEYS_A_USER = 10_000
# A key for someone else, or for a gateway, can report. It cannot read a person's positions or make further keys.
_REPORTING: frozenset[Scope] = frozenset({"locate", "contribute", "assets"})


def issue_key(database: Transactions, caller: Caller, name: str, wanted: NewKey) -> Key:
    with changing_access(database) as connection:
        user = _owner(connection, caller, name)
        key, secret = add_key(connection, caller, user.id, wanted, _scopes(caller, user, wanted))
        if user.id != caller.user_id:
            accounts.add_notice(connection, user.id, f"{caller.name} issued a key for your account (key {key.id}).")
        audit(connection, caller, "key.add", name, f"key {key.id}: {key.scopes}{', gateway' * key.gateway}")
        return _shown(caller, key, user, devices.site_names(connection), secret)


def add_key(
    connection: Connection, caller: Caller, user_id: int, wanted: NewKey, scopes: frozenset[Scope], *,
    session: bool = False,
) -> tuple[Row, str]:  # fmt: skip
    """The key and its secret."""
    if accounts.count_keys(connection, user_id) >= MAX_KEYS_A_USER:
        raise ConflictError(f"an account may have {MAX_KEYS_A_USER:,} keys; revoke some first")
    secret, now_us = PREFIX + secrets.token_urlsafe(32), clock.now_us()
    ends_us = wanted.expires_in_s and now_us + wanted.expires_in_s * 10**6, caller.key_expires_us
    key = accounts.add_key(
        connection, user_id=user_id, digest=digest_of(secret), label=wanted.label,
        scopes=" ".join(scope for scope in SCOPES if scope in scopes), gateway=wanted.gateway,
        site_ids=_site_ids(connection, wanted), device=wanted.device, rate_per_s=wanted.rate_per_s,
        created_us=now_us, expires_us=min(filter(None, ends_us), default=None), session=session,
    )  # fmt: skip
    return key, secret


def list_keys(database: Database, caller: Caller, name: str, cursor: int | None, limit: int) -> Page[Key]:
    with database.read() as connection:
        user = _owner(connection, caller, name)
        found, rest = accounts.page_of_keys(connection, user.id, cursor, limit)
        names = devices.site_names(connection)
    return Page([_shown(caller, each, user, names) for each in found], rest)


def revoke_key(database: Database, caller: Caller, name: str, key_id: int) -> None:
    with changing_access(database) as connection:
        if not (key := accounts.own_key(connection, _owner(connection, caller, name).id, key_id)):
            raise NotFoundError(f"{name} has no key {key_id}")
        accounts.revoke_keys(connection, [key_id])
        if key.session:
            audit(connection, caller, "user.sign_out", name, f"session {key_id}: {key.label}")
        else:
            audit(connection, caller, "key.revoke", name, f"key {key_id}")


def _owner(connection: Connection, caller: Caller, name: str) -> Row:
    if name == caller.name:
        caller.require("account")
        return get_user(connection, name)
    caller.require("users", "install")
    return managed_user(connection, caller, name)


def _scopes(caller: Caller, user: Row, wanted: NewKey) -> frozenset[Scope]:
    allowed = scopes_of(caller_of(user).roles)
    if user.id == caller.user_id:
        allowed &= caller.scopes
    elif caller is not OPERATOR:
        allowed &= _REPORTING
    if wanted.gateway:
        caller.require("users")
        allowed = (allowed | LOCATE) & _REPORTING
    if wanted.sites or wanted.device or wanted.rate_per_s:
        allowed &= _REPORTING | with_included(["track", "survey"])  # with any other, it could lift its own limits
    if wanted.device:
        allowed -= {"survey"}  # a site holds other devices' scans
    if wanted.scopes is None:
        return allowed - {"assets"} if wanted.gateway or wanted.device else allowed
    if refused := sorted(set(wanted.scopes) - allowed):
        raise ForbiddenError(f"this key cannot have the scope {', '.join(refused)} - at `scopes`")
    return frozenset(wanted.scopes)


def _site_ids(connection: Connection, wanted: NewKey) -> str | None:
    if not wanted.sites:
        return None
    known = {name: id_ for id_, name in devices.site_names(connection).items()}
    if unknown := [name for name in wanted.sites if name not in known]:
        raise InputError(f"no site is named {unknown[0]!r} - at `sites`")
    return " ".join(str(known[name]) for name in wanted.sites)


def _shown(caller: Caller, key: Row, user: Row, names: Mapping[int, str], secret: str | None = None) -> Key:
    on = None if key.site_ids is None else [names[id_] for id_ in map(int, key.site_ids.split()) if id_ in names]
    scopes = [scope for scope in SCOPES if scope in caller_of(user).scopes] if key.session else key.scopes.split()
    return Key(
        key.id, user.name, key.label, scopes, on, key.device, key.gateway, key.rate_per_s, moment(key.created_us),
        key.expires_us and moment(key.expires_us), key.session, key.id == caller.key_id, secret,
    )  # fmt: skip
