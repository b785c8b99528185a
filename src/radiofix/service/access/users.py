"""Accounts. Installers manage administrators and installers; administrators manage users."""

import hashlib
import re
import secrets
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from radiofix.errors import ConflictError, ForbiddenError, InputError, NotFoundError
from radiofix.model.records import moment
from radiofix.schemas.accounts import MIN_PASSWORD_LENGTH, ROLES, SCOPES, Account, Notice, Page, Role, User
from radiofix.schemas.edits import Was, require_confirmed, require_unchanged
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR, Caller, caller_of, changing_access
from radiofix.service.events import ask_to_refresh
from radiofix.service.operations.logs import audit
from radiofix.store import Connection, Row, accounts, devices, webhooks

# Argon2id with OWASP's first recommended setting: 19 MiB, two passes, one lane.
HASHER = PasswordHasher(time_cost=2, memory_cost=19 * 1024, parallelism=1)
SETUP_LIFETIME_S = 86_400

_NAME = re.compile(r"\w[\w.@+-]{0,99}")
_NOTICES_SHOWN = 20


def digest_of(secret: str) -> bytes:
    """For secrets that are too long to guess, and so need no slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def is_password(password_hash: str, password: str) -> bool:
    with suppress(VerificationError):
        return HASHER.verify(password_hash, password)
    return False


def find_user(connection: Connection, name: str) -> Row | None:
    return accounts.user_named(connection, name) if _NAME.fullmatch(name) else None


def get_user(connection: Connection, name: str) -> Row:
    if (user := find_user(connection, name)) is None:
        raise NotFoundError(f"no user is named {name!r:.120}")
    return user


def is_installed(database: Database) -> bool:
    with database.read() as connection:
        return accounts.has_installer(connection)


def managed_user(connection: Connection, caller: Caller, name: str) -> Row:
    """An account whose credentials the caller may replace. That takes the manager of its highest role."""
    user = get_user(connection, name)
    caller.require("users" if user.roles == "user" else "install")
    return user


def add_user(database: Database, caller: Caller, name: str, roles: Iterable[Role], password: str) -> User:
    roles = set(roles)
    _require_to_grant(caller, roles)
    caller.require_lasting("set a password")
    password_hash = _hash(password)
    with changing_access(database) as connection:
        return _add(connection, caller, name, roles, password_hash)


def start_setup(database: Database) -> str | None:
    """A token that makes the first installer, or None if there is one already."""
    if is_installed(database):
        return None
    token = secrets.token_urlsafe(24)
    with database.write() as connection:
        accounts.add_setup_token(connection, digest_of(token), SETUP_LIFETIME_S)
    return token


def finish_setup(database: Database, token: str, name: str, roles: Iterable[Role], password: str) -> User:
    def check(connection: Connection) -> None:
        if accounts.has_installer(connection) or not accounts.is_setup_token(connection, digest_of(token)):
            raise ForbiddenError("this set-up link is wrong, used or expired")

    with database.read() as connection:
        check(connection)  # before a stranger can make us hash or lock anything
    password_hash = _hash(password)
    with changing_access(database) as connection:
        check(connection)
        accounts.remove_setup_tokens(connection)
        return _add(connection, OPERATOR, name, {"installer", *roles}, password_hash)


def list_users(database: Database, cursor: int | None, limit: int) -> Page[User]:
    with database.read() as connection:
        found, rest = accounts.page_of_users(connection, cursor, limit)
    return Page([_shown(each) for each in found], rest)


def own_account(database: Database, caller: Caller) -> Account:
    with database.read() as connection:
        user = get_user(connection, caller.name)
        told = accounts.latest_notices(connection, user.id, _NOTICES_SHOWN)
        has_history = devices.count_history(connection, user.id) > 0
    return Account(
        user.name, user.roles.split(), user.provisional, moment(user.created_us), user.disabled,
        [scope for scope in SCOPES if scope in caller.scopes], user.history_days, has_history,
        [Notice(moment(each.time_us), each.text) for each in told],
    )  # fmt: skip


def dismiss_notices(database: Database, caller: Caller) -> None:
    """Whoever chose a provisional password cannot hide that they did."""
    with database.write() as connection:
        if get_user(connection, caller.name).provisional:
            raise ForbiddenError("someone else chose your password; change it first")
        accounts.remove_notices(connection, caller.user_id)


def set_roles(database: Database, caller: Caller, name: str, roles: Iterable[Role], was: Was = None) -> User:
    roles = set(roles)
    with changing_access(database) as connection:
        user = get_user(connection, name)
        require_unchanged(f"the account {name}", _shown(user), was)
        _require_to_grant(caller, roles.symmetric_difference(user.roles.split()))
        accounts.change_user(connection, user.id, roles=_spelt(roles))
        _keep_an_installer(connection, user)
        ask_to_refresh(connection, [user.id])
        audit(connection, caller, "user.roles", name, _spelt(roles))
        return _shown(get_user(connection, name))


def set_disabled(database: Database, caller: Caller, name: str, disabled: bool) -> User:
    """Its password, keys and sessions stop working, and work again once it is enabled. Nothing is erased."""
    with changing_access(database) as connection:
        user = managed_user(connection, caller, name)
        if user.id == caller.user_id:
            raise ConflictError("you cannot disable your own account")
        if user.disabled != disabled:
            accounts.change_user(connection, user.id, disabled=disabled)
            _keep_an_installer(connection, user)
            audit(connection, caller, "user.disable" if disabled else "user.enable", name)
        return _shown(get_user(connection, name))


def remove_user(database: Database, caller: Caller, name: str) -> None:
    with changing_access(database) as connection:
        user = managed_user(connection, caller, name)
        accounts.remove_user(connection, user.id)
        _keep_an_installer(connection, user)
        audit(connection, caller, "user.remove", name)


def change_password(database: Database, caller: Caller, password: str, *, confirm: bool = False) -> None:
    """One's own. Sessions end. Whoever chose a provisional password can do this too, and must gain no sight by it."""
    password_hash = _hash(password)
    with changing_access(database) as connection:
        user = get_user(connection, caller.name)
        if user.given_hash and is_password(user.given_hash, password):
            raise InputError("someone else chose this password, and knows it; choose another - at `password`")
        own = accounts.keys_of(connection, user.id)
        if user.provisional:
            revoked = [key for key in own if not (key.session or _is_harmless(key))]
            require_confirmed(confirm, _losses(connection, user, revoked))
            erase_positions(connection, user.id)
            accounts.revoke_keys(connection, [key.id for key in revoked])
            accounts.stop_deliveries(connection, user.id)
        accounts.revoke_keys(connection, [key.id for key in own if key.session])
        accounts.change_user(connection, user.id, password_hash=password_hash, provisional=False)
        audit(connection, caller, "user.password", user.name)


def reset_password(database: Database, caller: Caller, name: str, password: str, *, confirm: bool = False) -> None:
    """Someone else's. Their keys go too, or their devices would report to whoever holds the new password.

    So does their history, unless the caller is the operator, who can read the database anyway.
    """
    caller.require_lasting("set a password")
    password_hash = _hash(password)
    with changing_access(database) as connection:
        user = managed_user(connection, caller, name)
        values = {"password_hash": password_hash, "provisional": False}
        told = f"{caller.name} reset your password and revoked your keys."
        if caller is not OPERATOR:
            if devices.count_history(connection, user.id):
                require_confirmed(confirm, [f"erases the position history of {name}", "revokes their keys"])
            erase_positions(connection, user.id)
            values |= {"provisional": True, "given_hash": password_hash, "history_days": 0}
            told += " Your position history was erased first, and keeping it is now off."
        accounts.revoke_keys(connection, [key.id for key in accounts.keys_of(connection, user.id)])
        accounts.stop_deliveries(connection, user.id)
        accounts.change_user(connection, user.id, **values)
        accounts.add_notice(connection, user.id, told)
        audit(connection, caller, "user.reset", name)


def erase_positions(connection: Connection, user_id: int, device: str | None = None) -> None:
    """Forget a user's devices, or this one, and with them every fix, scan and tracker state."""
    devices.erase(connection, user_id, device)
    ask_to_refresh(connection, [user_id])


def caller_named(database: Database, name: str) -> Caller:
    """For work done on a user's standing instruction, such as publishing their fixes."""
    with database.read() as connection:
        return caller_of(get_user(connection, name))


def _add(connection: Connection, caller: Caller, name: str, roles: set[Role], password_hash: str) -> User:
    if not _NAME.fullmatch(name):
        raise InputError("use up to 100 letters, digits and . _ @ + -, starting with a letter or digit - at `name`")
    if taken := [each for each in accounts.user_names(connection).values() if _folded(each) == _folded(name)]:
        raise ConflictError(f"there is already a user named {taken[0]!r}")
    user = accounts.add_user(connection, name, _spelt(roles), password_hash, provisional=caller is not OPERATOR)
    audit(connection, caller, "user.add", name, user.roles)
    return _shown(user)


def _folded(name: str) -> str:
    """Names that people would take for the same."""
    return unicodedata.normalize("NFKC", name).casefold()


def _is_harmless(key: Row) -> bool:
    """Whether it neither reports its owner's position nor wields their roles."""
    return bool(key.gateway) or set(key.scopes.split()) <= {"contribute", "assets"}


def _losses(connection: Connection, user: Row, revoked: list[Row]) -> list[str]:
    """What changing a provisional password takes away."""
    key_ids = {key.id for key in revoked}
    paired = [(id_, name) for id_, name in accounts.station_keys(connection, user.id) if id_ in key_ids]
    others = [key for key in revoked if key.id not in dict(paired)]
    lost = {
        "unpairs": ", ".join(name for _, name in paired),
        "revokes": ", ".join(f"key {key.id} ({key.label or 'no label'})" for key in others),
        "removes": "your webhooks" if webhooks.of_user(connection, user.id) else "",
        "withdraws": "your consent to MQTT" if accounts.consent_of(connection, user.id) else "",
        "erases": "your position history" if devices.count_history(connection, user.id) else "",
    }
    return [f"{verb} {what:.300}" for verb, what in lost.items() if what]


def _require_to_grant(caller: Caller, roles: set[Role]) -> None:
    for role in roles:
        caller.require("users" if role == "user" else "install")


def _keep_an_installer(connection: Connection, before: Row) -> None:
    if "installer" in before.roles and not before.disabled and not accounts.has_installer(connection):
        raise ConflictError(f"{before.name} is the only installer; add another first")


def _spelt(roles: set[Role]) -> str:
    if not roles or not roles.issubset(ROLES):
        raise InputError(f"give one or more of {', '.join(ROLES)} - at `roles`")
    return " ".join(role for role in ROLES if role in roles)


def _hash(password: str) -> str:
    if not MIN_PASSWORD_LENGTH <= len(password) <= 256:
        raise InputError(f"a password has {MIN_PASSWORD_LENGTH} to 256 characters")
    return HASHER.hash(password)


def _shown(user: Row) -> User:
    return User(user.name, user.roles.split(), user.provisional, moment(user.created_us), user.disabled)
