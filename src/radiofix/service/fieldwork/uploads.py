"""Files that arrive over the network, in any layout that `radiofix import` reads."""

from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from radiofix.errors import InputError, NotFoundError
from radiofix.formats.containers import MAX_EXPANDED_BYTES
from radiofix.formats.intake import Purpose
from radiofix.formats.options import ReadOptions
from radiofix.formats.preview import Preview
from radiofix.formats.reader import Reader
from radiofix.model.scans import Scans
from radiofix.schemas.inventory import InventoryEdit, Stocked
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.fieldwork.acceptance import add_test_walk
from radiofix.service.fieldwork.taps import Joined, join_scans
from radiofix.service.operations.logs import audit
from radiofix.service.site_access import audited, changing, require_site, usable_site
from radiofix.service.sites import check_name
from radiofix.service.surveys.imports import import_surveys, preview_for_site, upload_of
from radiofix.service.surveys.inventory import add_list, edit_inventory, inventory_of, stock
from radiofix.service.surveys.survey_fit import survey_fit
from radiofix.store import sites
from radiofix.store.survey import surveys, test_walks

Use = Literal["survey", "replacement", "test"]
MAX_WALK_BYTES = 2**29  # a test walk, or a file that is joined to taps, is held in memory whole
MAX_SCANS_READ_BACK = 10_000


class File(NamedTuple):
    name: str
    path: Path
    options: ReadOptions

    def reader(self, purpose: Purpose, max_bytes: int = MAX_EXPANDED_BYTES) -> Reader:
        return Reader(self.path, self.options, purpose=purpose, name=self.name, max_expanded_bytes=max_bytes)


class Taken(msgspec.Struct, frozen=True):
    """`id` is the import's or the test walk's. `added` scans were new to the site."""

    id: int
    scans: int
    added: int
    towers: int = 0


def preview_file(database: Database, name: str, file: File) -> Preview:
    return preview_for_site(database, name, file.reader("survey"))


def take_file(database: Database, caller: Caller, name: str, file: File, use: Use) -> Taken:
    if use == "test":
        scans = file.reader("survey", MAX_WALK_BYTES).whole()
        with changing(database, caller, name, "test.add", f"{len(scans)} scans") as transaction:
            site = sites.get(transaction.connection, name)
            scans = survey_fit(transaction.connection, site, file.name, [scans]).convert(scans)
            return Taken(add_test_walk(transaction.connection, site, file.name, scans), len(scans), 0)
    upload = upload_of(file.reader("survey"))
    require_site(database, caller, name)  # reading may take minutes, and an import would make a site that has gone
    guard = audited(caller, name, "survey.import", f"{len(upload.scans)} scans")
    (record,) = import_surveys(
        database,
        name,
        [upload],
        build=False,
        replace=use == "replacement",
        guard=lambda connection, _: guard(connection),
    )
    return Taken(record.id, record.scans, record.added, record.towers)


def take_list(database: Database, caller: Caller, name: str, source: str, data: bytes, whole: bool) -> Stocked:
    """A list of transmitters with their positions, which makes the site if that is new."""
    from radiofix.formats.table.inventory import read_inventory

    given = read_inventory(data)
    check_name(name)
    with database.write() as connection:
        if caller.site_ids is None:
            sites.create(connection, name)
        site = usable_site(connection, caller, name, lock=True)
        audit(connection, caller, "transmitter.inventory", name, f"{len(given.items)} lines")
        return add_list(connection, site, source, given, whole=whole).stocked


def take_names(database: Database, caller: Caller, name: str, data: bytes) -> Stocked:
    from radiofix.formats.table.inventory import read_inventory

    given = read_inventory(data)
    with changing(database, caller, name, "transmitter.inventory", f"{len(given.items)} lines") as transaction:
        return stock(transaction, name, "upload", given).stocked


def edit_list(database: Database, caller: Caller, name: str, edit: InventoryEdit) -> Stocked:
    detail = f"{len(edit.put) + len(edit.remove)} lines"
    with changing(database, caller, name, "transmitter.inventory", detail) as transaction:
        return edit_inventory(transaction, name, edit).stocked


def exported_list(database: Database, name: str) -> bytes:
    from radiofix.formats.table.inventory import inventory_csv

    return inventory_csv(inventory_of(database, name))


def stored_scans(database: Database, caller: Caller, name: str, record_id: int, *, test: bool) -> Scans:
    """Those of one import or test walk. Contributions come only shuffled, with the site's export."""
    with database.read() as connection:
        site_id = usable_site(connection, caller, name).id
        records = test_walks.listed(connection, site_id) if test else surveys.imports_of(connection, site_id)
        found = [each for each in records if each.id == record_id]
        if not found:
            raise NotFoundError(f"site {name} has no {'test walk' if test else 'import'} {record_id}")
        if found[0].scans > MAX_SCANS_READ_BACK or found[0].source == surveys.CONTRIBUTIONS:
            raise InputError(f"contributions, and over {MAX_SCANS_READ_BACK:,} scans, come only with the site's export")
        if test:
            return test_walks.scans_of(connection, site_id)[record_id]
        return surveys.held_by(connection, site_id, record_id)


def join_file(database: Database, caller: Caller, name: str, log_id: int, file: File, offset_s: float) -> Joined:
    return join_scans(database, caller, name, log_id, file.reader("queries", MAX_WALK_BYTES).whole(), offset_s)
