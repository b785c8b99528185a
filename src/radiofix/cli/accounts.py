"""`radiofix user` and `radiofix key`."""

import sys
from enum import StrEnum
from typing import Annotated, Any

import typer

from radiofix.cli.arguments import Db, Format, open_database
from radiofix.cli.output import print_records, say, warn
from radiofix.model.validation import convert
from radiofix.schemas.accounts import ROLES, SCOPES, Key, NewKey, User

users = typer.Typer(help="Add, list, change, disable and remove accounts.", no_args_is_help=True, rich_markup_mode=None)
keys = typer.Typer(help="Issue, list and revoke API keys.", no_args_is_help=True, rich_markup_mode=None)

_Role: Any = StrEnum("_Role", list(ROLES))  # type: ignore[misc]
_Scope: Any = StrEnum("_Scope", list(SCOPES))  # type: ignore[misc]
UserName = Annotated[str, typer.Argument(metavar="NAME", help="The user's name.")]
Roles = Annotated[list[_Role] | None, typer.Option("--role", help="Repeatable. Default: user.")]
FromStdin = Annotated[bool, typer.Option("--password-stdin", help="Read the password from standard input.")]
_ALL = 10**9


def _password(from_stdin: bool) -> str:
    if from_stdin:
        return sys.stdin.readline().rstrip("\r\n")
    return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))


def _values(chosen: list[Any] | None) -> list[Any]:
    return [each.value for each in chosen or ()]


@users.command("add")
def add_user(
    context: typer.Context, name: UserName, role: Roles = None, password_stdin: FromStdin = False, db: Db = None
) -> None:
    """Add an account."""
    from radiofix.service.access import callers, users

    password, database = _password(password_stdin), open_database(context, create=True)
    user = users.add_user(database, callers.OPERATOR, name, _values(role) or ["user"], password)
    say(f"Added {name} as {' and '.join(user.roles)}.")
    if not users.is_installed(database):
        warn("warning: the server lets nobody in until an account has the role installer")


@users.command("list")
def list_users(context: typer.Context, output: Format = "table", db: Db = None) -> None:
    """List the accounts."""
    from radiofix.service.access import users

    print_records([users.list_users(open_database(context), None, _ALL).items], User.__struct_fields__, output)


@users.command("roles")
def set_roles(context: typer.Context, name: UserName, role: Roles = None, db: Db = None) -> None:
    """Replace an account's roles."""
    from radiofix.service.access import callers, users

    user = users.set_roles(open_database(context), callers.OPERATOR, name, _values(role))
    say(f"{name} is now {' and '.join(user.roles)}.")


@users.command("password")
def reset_password(context: typer.Context, name: UserName, password_stdin: FromStdin = False, db: Db = None) -> None:
    """Reset a password. This revokes the user's keys, which unpairs their devices. Their history stays."""
    from radiofix.service.access import callers, users

    users.reset_password(open_database(context), callers.OPERATOR, name, _password(password_stdin))
    say(f"Reset the password of {name}, revoked their keys and unpaired their devices.")


@users.command("disable")
def disable_user(context: typer.Context, name: UserName, db: Db = None) -> None:
    """Stop an account's password, keys and sessions from working. Nothing is erased."""
    from radiofix.service.access import callers, users

    users.set_disabled(open_database(context), callers.OPERATOR, name, True)
    say(f"Disabled {name}.")


@users.command("enable")
def enable_user(context: typer.Context, name: UserName, db: Db = None) -> None:
    """Let a disabled account work again."""
    from radiofix.service.access import callers, users

    users.set_disabled(open_database(context), callers.OPERATOR, name, False)
    say(f"Enabled {name}.")


@users.command("remove")
def remove_user(context: typer.Context, name: UserName, db: Db = None) -> None:
    """Remove an account with its keys, devices and history."""
    from radiofix.service.access import callers, users

    users.remove_user(open_database(context), callers.OPERATOR, name)
    say(f"Removed {name}.")


@keys.command("add")
def add_key(
    context: typer.Context,
    name: UserName,
    label: Annotated[str, typer.Option(help="What it is for.")] = "",
    scope: Annotated[list[_Scope] | None, typer.Option(help="Repeatable. Default: all that the user has.")] = None,
    site: Annotated[list[str] | None, typer.Option(help="Repeatable. Default: every site.")] = None,
    device: Annotated[str | None, typer.Option(help="The only device or asset that it speaks for.")] = None,
    gateway: Annotated[bool, typer.Option("--gateway", help="It speaks for assets.")] = False,
    rate_limit: Annotated[float | None, typer.Option(help="Requests or scans a second.")] = None,
    days: Annotated[int | None, typer.Option(min=1, help="Until it expires. Default: never.")] = None,
    db: Db = None,
) -> None:
    """Issue an API key, and print it once."""
    from radiofix.service.access import callers, keys

    given = {"label": label, "scopes": _values(scope) or None, "sites": site or None, "device": device}
    limits = {"gateway": gateway, "rate_per_s": rate_limit, "expires_in_s": days and days * 86_400}
    key = keys.issue_key(open_database(context), callers.OPERATOR, name, convert(given | limits, NewKey))
    warn(f"Key {key.id} of {name}, for {', '.join(key.scopes)}. It is shown only this once:")
    say(str(key.secret))


@keys.command("list")
def list_keys(context: typer.Context, name: UserName, output: Format = "table", db: Db = None) -> None:
    """List a user's keys."""
    from radiofix.service.access import callers, keys

    found = keys.list_keys(open_database(context), callers.OPERATOR, name, None, _ALL)
    print_records([found.items], Key.__struct_fields__[:-2], output)


@keys.command("revoke")
def revoke_key(
    context: typer.Context,
    name: UserName,
    key_id: Annotated[int, typer.Argument(metavar="KEY", min=1, max=2**53, help="Its id, from `radiofix key list`.")],
    db: Db = None,
) -> None:
    """Revoke a key."""
    from radiofix.service.access import callers, keys

    keys.revoke_key(open_database(context), callers.OPERATOR, name, key_id)
    say(f"Revoked key {key_id} of {name}.")
