"""FIND3's clients have no key setting, so a family's name is their secret. It stands for one user on one site.

Each family has a key, which holds its rights and is listed and revoked like any other. That key's own secret is
thrown away: a name, which may be a weak one, opens FIND3's routes and nothing else.
"""

import re
import secrets
from base64 import b32encode

from radiofix.errors import ConflictError, InputError, NotFoundError
from radiofix.schemas.accounts import NewKey, Page, Scope
from radiofix.schemas.protocols import Family, NewFamily
from radiofix.service import Database
from radiofix.service.access.callers import Caller, caller_of, changing_access, holders_of, scopes_of
from radiofix.service.access.keys import issue_key, revoke_key
from radiofix.service.access.users import digest_of, get_user
from radiofix.service.site_access import usable_site
from radiofix.service.sites import check_name
from radiofix.store import protocols, sites
from radiofix.store.database import OpenTransaction

_SCOPES: tuple[Scope, ...] = ("locate", "track", "contribute", "upload")
_NAME = re.compile(r"\w[\w .'-]{0,99}")  # a level of a path and of a topic
_NAME_BYTES = 10


def plain_name(name: str) -> str:
    return name.strip().lower()


def add_family(database: Database, caller: Caller, user: str, wanted: NewFamily) -> Family:
    """A surveyor's site is made if it is new."""
    name = plain_name(wanted.name or b32encode(secrets.token_bytes(_NAME_BYTES)).decode())
    if not _NAME.fullmatch(name):
        raise InputError("use up to 100 letters, digits, spaces, hyphens and . ' _ - at `name`")
    with changing_access(database) as connection:
        if digest_of(name) in protocols.family_keys(connection):
            raise ConflictError("that family name is in use - at `name`")
        allowed = scopes_of(caller_of(get_user(connection, user)).roles) & caller.scopes
        if "survey" in allowed:
            check_name(wanted.site)
            sites.create(connection, wanted.site)
        site = usable_site(connection, caller, wanted.site)
        if not (scopes := [scope for scope in _SCOPES if scope in allowed]):
            caller.require(*_SCOPES)
        label = wanted.label or "FIND3 family"
        key = issue_key(OpenTransaction(connection), caller, user, NewKey(label, scopes, [site.name]))
        protocols.add_family(connection, key.id, site.id, digest_of(name), name if wanted.mqtt else None)
    return Family(key.id, site.name, label, wanted.mqtt, key.created, name)


def list_families(database: Database, user: str) -> Page[Family]:
    with database.read() as connection:
        return Page(protocols.families_of(connection, get_user(connection, user).id))


def remove_family(database: Database, caller: Caller, user: str, family_id: int) -> None:
    if family_id not in (each.id for each in list_families(database, user).items):
        raise NotFoundError(f"{user} has no family {family_id}")
    revoke_key(database, caller, user, family_id)


def holders_by_digest(database: Database) -> dict[bytes, Caller]:
    with database.read() as connection:
        key_ids = protocols.family_keys(connection)
        holders = holders_of(connection, key_ids.values())
    return {digest: holders[key_id] for digest, key_id in key_ids.items() if key_id in holders}
