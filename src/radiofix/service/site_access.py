"""Sites as network callers see and change them: within their key's limits, and with a line in the audit log."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from radiofix.errors import ForbiddenError
from radiofix.formats.export.writer import write_scans
from radiofix.model.structs import Record
from radiofix.service import Database
from radiofix.service import sites as service
from radiofix.service.access.callers import Caller, changing_access
from radiofix.service.operations.logs import audit
from radiofix.service.surveys.imports import survey_batches, undo_import
from radiofix.store import Connection, sites
from radiofix.store.database import OpenTransaction


class Policy(Record, frozen=True, omit_defaults=False):
    single_transmitter: Annotated[
        bool, Meta(description="A private site: it gives a fix from one Wi-Fi or BLE transmitter.")
    ] = False
    contributions: Annotated[bool, Meta(description="Users may add scans, which are kept anonymous.")] = False


def usable_site(connection: Connection, caller: Caller, name: str, *, lock: bool = False) -> sites.Site:
    """A site outside a key's limits does not exist for it."""
    site = sites.find(connection, name, lock=lock)
    if site is None or not caller.may_use(site.id):
        raise sites.unknown(name, usable_names(connection, caller))
    return site


def usable_names(connection: Connection, caller: Caller) -> list[str]:
    return [site.name for site in sites.all_sites(connection) if caller.may_use(site.id)]


def require_site(database: Database, caller: Caller, name: str) -> None:
    with database.read() as connection:
        usable_site(connection, caller, name)


def list_sites(database: Database, caller: Caller) -> list[service.SiteSummary]:
    with database.read() as connection:
        names = set(usable_names(connection, caller))
    return [site for site in service.list_sites(database) if site.name in names]


def export(database: Database, name: str) -> Path:
    """A temporary file of gzipped JSON Lines, for the caller to remove. A slow download then holds no transaction."""
    with tempfile.NamedTemporaryFile(prefix="radiofix-", suffix=".jsonl.gz", delete=False) as file:
        path = Path(file.name)
    try:
        write_scans(survey_batches(database, name), path)
    except BaseException:
        path.unlink()
        raise
    return path


@contextmanager
def changing(database: Database, caller: Caller, name: str, action: str, detail: str = "") -> Iterator[OpenTransaction]:
    """One audited change to a site."""
    with database.write() as connection:
        usable_site(connection, caller, name, lock=True)
        yield OpenTransaction(connection)
        audit(connection, caller, action, name, detail)


def audited(caller: Caller, name: str, action: str, detail: str = "") -> service.Guard:
    """As `changing`, for a change that takes many transactions."""

    def guard(connection: Connection) -> None:
        usable_site(connection, caller, name, lock=True)
        audit(connection, caller, action, name, detail)

    return guard


def create(database: Database, caller: Caller, name: str) -> None:
    if caller.site_ids is not None:
        raise ForbiddenError("a key that is limited to sites cannot make another")
    with database.write() as connection:
        service.create_site(OpenTransaction(connection), name)
        audit(connection, caller, "site.add", name)


def rename(database: Database, caller: Caller, name: str, new_name: str) -> None:
    with changing(database, caller, name, "site.rename", new_name) as transaction:
        service.rename_site(transaction, name, new_name)


def delete(database: Database, caller: Caller, name: str) -> None:
    service.delete_site(database, name, audited(caller, name, "site.delete"))


def undo(database: Database, caller: Caller, name: str, import_id: int) -> int:
    require_site(database, caller, name)
    guard = audited(caller, name, "survey.undo", f"import {import_id}")
    return undo_import(database, name, import_id, build=False, guard=guard)


def policy_of(database: Database, caller: Caller, name: str) -> Policy:
    with database.read() as connection:
        return Policy(**sites.policy(connection, usable_site(connection, caller, name).id)._asdict())


def set_policy(database: Database, caller: Caller, name: str, policy: Policy) -> None:
    with changing_access(database) as connection:
        sites.set_policy(connection, usable_site(connection, caller, name).id, **msgspec.structs.asdict(policy))
        audit(connection, caller, "site.policy", name, msgspec.json.encode(policy).decode())
