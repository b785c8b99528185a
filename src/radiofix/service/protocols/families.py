"""FIND3's clients have no key setting, so a family's name is their secret. It stands for one user on one site.

Each family has a key, which holds its rights and is listed and revoked like any other. That key's own secret is
thrown away: a name, which may be a weak one, opens FIND3's routes and nothing else.
"""

import re
import secrets
from base64 import b32encode

from radiofix.model.accounts import NewKey, Page, Scope
from radiofix.model.errors import ConflictError, InputError, NotFoundError
from radiofix.model.protocols import Family, NewFamily
from radiofix.model.records import moment
from radiofix.service import Database
from radiofix.service.access.callers import Caller, caller_of, changing_access, holders_of, scopes_of
from radiofix.service.access.keys import issue_key, revoke_key
from radiofix.service.access.users import digest_of, get_user
from radiofix.service.site_access import usable_site
from radiofix.service.sites import check_name
from radiofix.store import rows, sites
from radiofix.store.database import OpenTransaction
from radiofix.store.protocol_tables import families
from radiofix.store.server_tables import keys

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
        if rows.first(connection, families, digest=digest_of(name)):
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
        topic = name if wanted.mqtt else None
        rows.add(connection, families, key_id=key.id, site_id=site.id, digest=digest_of(name), topic=topic)
    return Family(key.id, site.name, label, wanted.mqtt, key.created, name)


def list_families(database: Database, user: str) -> Page[Family]:
    with database.read() as connection:
        own = {row.id: row for row in rows.find(connection, keys, user_id=get_user(connection, user).id)}
        names = {site.id: site.name for site in sites.all_sites(connection)}
        found = [(row, own[row.key_id]) for row in rows.find(connection, families) if row.key_id in own]
    return Page(
        [Family(key.id, names[e.site_id], key.label, bool(e.topic), moment(key.created_us)) for e, key in found]
    )


def remove_family(database: Database, caller: Caller, user: str, family_id: int) -> None:
    if family_id not in (each.id for each in list_families(database, user).items):
        raise NotFoundError(f"{user} has no family {family_id}")
    revoke_key(database, caller, user, family_id)


def holders_by_digest(database: Database) -> dict[bytes, Caller]:
    with database.read() as connection:
        found = rows.find(connection, families)
        holders = holders_of(connection, [row.key_id for row in found])
    return {row.digest: holders[row.key_id] for row in found if row.key_id in holders}
