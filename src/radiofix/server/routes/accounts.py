"""Accounts and their keys."""

import asyncio
from base64 import b64encode
from typing import Annotated

from litestar.params import JSONBody
from msgspec import Meta

from radiofix.errors import AuthenticationError, ForbiddenError
from radiofix.model.structs import Record, Text
from radiofix.schemas.accounts import Account, Key, Name, NewKey, Page, Password, Role, User
from radiofix.schemas.edits import Confirm, Was
from radiofix.server.calls import API, PAGE, Call, Cursor, Limit, PathId, PathName, address_of, route
from radiofix.service.access import keys, users

Roles = Annotated[tuple[Role, ...], Meta(min_length=1, max_length=3)]
_USER = API + "/users/{user:str}"


class NewUser(Record, frozen=True):
    name: Name
    password: Password
    roles: Roles = ("user",)


class Setup(Record, frozen=True):
    token: Text
    name: Name
    password: Password
    roles: Roles = ("installer",)


class NewPassword(Record, frozen=True):
    password: Password
    confirm: Confirm = False


class PasswordChange(Record, frozen=True):
    password: Password
    current: Text
    confirm: Confirm = False


class NewRoles(Record, frozen=True):
    roles: Roles
    was: Was = None


class UserChange(Record, frozen=True):
    disabled: bool


@route("POST", f"{API}/setup", public=True, status_code=201)
def set_up(request: Call, data: JSONBody[Setup]) -> User:
    """Make the first installer.

    `token` is what follows the # in the link that the server printed at start.
    """
    return users.finish_setup(request.database, data.token, data.name, data.roles, data.password)


@route("GET", f"{API}/me", "account")
def own_account(request: Call) -> Account:
    """Your account, and notices of what others did to it."""
    return users.own_account(request.database, request.caller)


@route("DELETE", f"{API}/me/notices", "account")
def dismiss_notices(request: Call) -> None:
    """Dismiss your notices."""
    users.dismiss_notices(request.database, request.caller)


@route("PUT", f"{API}/me/password", "account")
async def change_password(request: Call, data: JSONBody[PasswordChange]) -> None:
    """Change your password.

    Changing a provisional one revokes the keys and unpairs the devices that were added under it.
    """
    current = b64encode(f"{request.caller.name}:{data.current}".encode())
    try:
        await request.worker.authenticate(b"Basic " + current, address_of(request))
    except AuthenticationError:
        raise ForbiddenError("this is not your password - at `current`") from None
    await asyncio.to_thread(
        users.change_password, request.database, request.caller, data.password, confirm=data.confirm
    )


@route("GET", f"{API}/me/keys", "account")
def own_keys(request: Call, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Key]:
    """List your keys."""
    return keys.list_keys(request.database, request.caller, request.caller.name, cursor, limit)


@route("POST", f"{API}/me/keys", "account", status_code=201)
def issue_own_key(request: Call, data: JSONBody[NewKey]) -> Key:
    """Issue a key for yourself. Its secret is shown only now."""
    return keys.issue_key(request.database, request.caller, request.caller.name, data)


@route("DELETE", API + "/me/keys/{key:int}", "account")
def revoke_own_key(request: Call, key: PathId) -> None:
    """Revoke one of your keys."""
    keys.revoke_key(request.database, request.caller, request.caller.name, key)


@route("GET", f"{API}/users", "users", "install")
def list_users(request: Call, cursor: Cursor = None, limit: Limit = PAGE) -> Page[User]:
    """List the accounts."""
    return users.list_users(request.database, cursor, limit)


@route("POST", f"{API}/users", "users", "install", status_code=201)
def add_user(request: Call, data: JSONBody[NewUser]) -> User:
    """Add an account.

    Administrators give the role `user`, and installers the other two. The password is provisional.
    """
    return users.add_user(request.database, request.caller, data.name, data.roles, data.password)


@route("PUT", f"{_USER}/roles", "users", "install")
def set_roles(request: Call, user: PathName, data: JSONBody[NewRoles]) -> User:
    """Replace an account's roles."""
    return users.set_roles(request.database, request.caller, user, data.roles, data.was)


@route("PATCH", _USER, "users", "install")
def change_user(request: Call, user: PathName, data: JSONBody[UserChange]) -> User:
    """Disable an account, or enable it again. Nothing is erased."""
    return users.set_disabled(request.database, request.caller, user, data.disabled)


@route("PUT", f"{_USER}/password", "users", "install")
def reset_password(request: Call, user: PathName, data: JSONBody[NewPassword]) -> None:
    """Reset someone's password.

    Their history is erased first, their keys are revoked, and they are told. The new password is provisional.
    """
    users.reset_password(request.database, request.caller, user, data.password, confirm=data.confirm)


@route("DELETE", _USER, "users", "install")
def remove_user(request: Call, user: PathName) -> None:
    """Remove an account with its keys, devices and history."""
    users.remove_user(request.database, request.caller, user)


@route("GET", f"{_USER}/keys", "users", "install")
def list_keys(request: Call, user: PathName, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Key]:
    """List someone's keys."""
    return keys.list_keys(request.database, request.caller, user, cursor, limit)


@route("POST", f"{_USER}/keys", "users", "install", status_code=201)
def issue_key(request: Call, user: PathName, data: JSONBody[NewKey]) -> Key:
    """Issue a key for someone.

    They are told. Such a key cannot read their positions.
    """
    return keys.issue_key(request.database, request.caller, user, data)


@route("DELETE", _USER + "/keys/{key:int}", "users", "install")
def revoke_key(request: Call, user: PathName, key: PathId) -> None:
    """Revoke someone's key."""
    keys.revoke_key(request.database, request.caller, user, key)


HANDLERS = [
    set_up, own_account, dismiss_notices, change_password, own_keys, issue_own_key, revoke_own_key,
    list_users, add_user, set_roles, change_user, reset_password, remove_user, list_keys, issue_key, revoke_key,
]  # fmt: skip
