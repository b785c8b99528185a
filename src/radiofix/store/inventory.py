"""A site's list of transmitters and fixed receivers, kept as edits. Each goes when its import is undone."""

from collections.abc import Callable, Sequence

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.listed import Listed, as_scans
from radiofix.model.scans import Scans
from radiofix.schemas.inventory import InventoryEdit, for_map, inventory_after
from radiofix.store import rows
from radiofix.store.sites import Site
from radiofix.store.survey import surveys
from radiofix.store.tables.surveys import inventory_edits

_DECODER = msgspec.json.Decoder(InventoryEdit)


def add(connection: Connection, site_id: int, import_id: int | None, edit: InventoryEdit) -> None:
    values = {"lines": len(edit.put) + len(edit.remove), "body": msgspec.json.encode(edit)}
    rows.add_all(connection, inventory_edits, [{"site_id": site_id, "import_id": import_id} | values])


def edits_of(connection: Connection, site_id: int) -> list[tuple[int | None, InventoryEdit]]:
    """Oldest first, each after the id of its import."""
    return [
        (row.import_id, _DECODER.decode(row.body)) for row in rows.find(connection, inventory_edits, site_id=site_id)
    ]


def of_site(connection: Connection, site_id: int) -> list[Listed]:
    return inventory_after(edit for _, edit in edits_of(connection, site_id))


def in_map(connection: Connection, site: Site) -> Scans:
    """The lines that the map is built from, in columns."""
    return as_scans(for_map(of_site(connection, site.id), site.frame))


def texts_of(connection: Connection, site: Site, keys: Sequence[int]) -> dict[int, str]:
    """The ids and labels among these that the survey or the map's part of the inventory has."""
    found = surveys.texts_of(connection, site.id, keys)
    if len(found) == len(keys):
        return found
    listed = in_map(connection, site).texts
    return {key: listed[key] for key in keys if key in listed} | found


def counts(connection: Connection, site_id: int) -> dict[int | None, int]:
    """The lines that each import set or removed."""
    query = sa.select(*inventory_edits.c["import_id", "lines"]).filter_by(site_id=site_id)
    return {row.import_id: row.lines for row in connection.execute(query)}


def rewrite(connection: Connection, site_id: int, change: Callable[[list[Listed]], list[Listed]]) -> None:
    """Also the lines that later edits have overruled, which an undo may bring back."""
    for row in rows.find(connection, inventory_edits, site_id=site_id):
        edit = _DECODER.decode(row.body)
        body = msgspec.json.encode(InventoryEdit(change(edit.put), edit.remove))
        rows.change(connection, inventory_edits, {"body": body}, id=row.id)
