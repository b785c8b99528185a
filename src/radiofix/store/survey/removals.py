"""Removing imports and sites of any size. One short transaction hides them, and many more delete their rows.

Each of those leaves a state from which any process can go on, also beside another.
"""

from collections.abc import Callable

import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.store import clock, rows, sites, versions
from radiofix.store.database import Transactions, chunks
from radiofix.store.survey import replacements, surveys
from radiofix.store.tables import metadata
from radiofix.store.tables.maps import tiles
from radiofix.store.tables.surveys import holdings, imports, inventory_edits, scans, superseded, texts, towers

GIVEN_UP = 0  # as `hidden_until_us`
_SCANS_A_TURN = 2000
_GIVEN_UP = imports.c.hidden_until_us == GIVEN_UP


def give_up(connection: Connection, *which: rows.Condition) -> None:
    """Hide these imports for good. Their site is locked."""
    rows.remove(connection, inventory_edits, inventory_edits.c.import_id.in_(sa.select(imports.c.id).where(*which)))
    rows.change(connection, imports, {"hidden_until_us": GIVEN_UP}, *which)


def withdraw_import(connection: Connection, import_id: int) -> None:
    give_up(connection, imports.c.id == import_id)


def withdraw_site(connection: Connection, site: sites.Site) -> None:
    """Its name is free at once, and all that is small goes with it."""
    sites.update(connection, site, name=sites.hidden_name())
    give_up(connection, imports.c.site_id == site.id)
    for table in set(metadata.tables.values()) - {imports, scans, texts, tiles}:
        if any(key.column.table.name == "sites" for key in table.foreign_keys):
            rows.remove(connection, table, site_id=site.id)


def remove_leftovers(database: Transactions) -> None:
    """Of processes that were killed while they stored or removed something."""
    expired = imports.c.hidden_until_us <= clock.now_us()
    with database.read() as connection:
        due = set(connection.scalars(sa.select(imports.c.site_id).where(expired)))
        being_filled = set(connection.scalars(sa.select(imports.c.site_id).where(~expired)))
        site_ids = due | (sites.hidden_ids(connection) - being_filled)
    for site_id in site_ids:
        with database.turn() as connection:
            sites.lock(connection, site_id)
            give_up(connection, expired, imports.c.site_id == site_id)
        purge(database, site_id)


def purge(database: Transactions, site_id: int) -> None:
    """Delete the site's imports that were given up, and the site too if it is hidden and has no other."""
    with database.read() as connection:
        gone = rows.find(connection, imports, _GIVEN_UP, site_id=site_id)
    finish_marks(database, site_id)
    for each in gone:
        _in_turns(database, site_id, _drop_part, each.id)
    if any(each.scans for each in gone):
        _forget_unused_texts(database, site_id)
    for part in chunks([each.id for each in gone]):
        with database.turn() as connection:
            sites.lock(connection, site_id)
            rows.remove(connection, imports, id=list(part))
    _in_turns(database, site_id, _drop_part_of_hidden_site, site_id)


def marks_are_due(connection: Connection, site_id: int) -> bool:
    """Whether the `scanned` of some scans is behind a replacement, or its undoing. No map is built from those."""
    return bool(_due_marks(connection, site_id))


def finish_marks(database: Transactions, site_id: int) -> None:
    with database.read() as connection:
        due = marks_are_due(connection, site_id)
    if due:
        _in_turns(database, site_id, _mark_part, site_id)


def _in_turns(database: Transactions, site_id: int, step: Callable[[Connection, int], bool], id_: int) -> None:
    """Repeat `step` for as long as it finds work."""
    busy = True
    while busy:
        with database.turn() as connection:
            busy = sites.lock(connection, site_id) is not None and step(connection, id_)


def _due_marks(connection: Connection, site_id: int) -> list[tuple[int, int]]:
    gone = [row.id for row in rows.find(connection, imports, _GIVEN_UP, site_id=site_id)]
    query = sa.select(*superseded.c["import_id", "scan_id"]).limit(_SCANS_A_TURN)
    found = (connection.execute(query.filter_by(import_id=import_id)).all() for import_id in gone)
    return [tuple(row) for row in next(filter(None, found), ())]


def _mark_part(connection: Connection, site_id: int) -> bool:
    if due := _due_marks(connection, site_id):
        replacements.lift(connection, due[0][0], [scan_id for _, scan_id in due])
    return bool(due)


def _drop_part(connection: Connection, import_id: int) -> bool:
    if (part := connection.scalar(sa.select(towers.c.part).filter_by(import_id=import_id).limit(1))) is not None:
        return bool(rows.remove(connection, towers, import_id=import_id, part=part))
    held = list(connection.scalars(sa.select(holdings.c.scan_id).filter_by(import_id=import_id).limit(_SCANS_A_TURN)))
    rows.remove(connection, holdings, import_id=import_id, scan_id=held)
    rows.remove(connection, scans, ~sa.exists().where(holdings.c.scan_id == scans.c.id), id=held)
    return len(held) == _SCANS_A_TURN


def _drop_part_of_hidden_site(connection: Connection, site_id: int) -> bool:
    if site_id not in sites.hidden_ids(connection) or rows.any_match(connection, imports, imports.c.site_id == site_id):
        return False
    if signature := connection.scalar(sa.select(tiles.c.signature).filter_by(site_id=site_id).limit(1)):
        return bool(rows.remove(connection, tiles, site_id=site_id, signature=signature))
    sites.delete(connection, site_id)
    return False


def _forget_unused_texts(database: Transactions, site_id: int) -> None:
    """Names of devices and networks go with the last scan that used them. The search for them holds no lock."""
    unused, newest, relabellings = set[int](), 0, None

    def catch_up(connection: Connection) -> None:
        nonlocal newest
        for last, keys in surveys.text_keys_after(connection, site_id, newest):
            unused.difference_update(keys)
            newest = last

    while unused or relabellings is None:
        with database.read() as connection:
            if relabellings is None:
                unused.update(connection.scalars(sa.select(texts.c.key).filter_by(site_id=site_id)))
                newest, relabellings = 0, versions.current(connection).get(surveys.RELABELLINGS, 0)
            catch_up(connection)
        with database.turn() as connection:
            sites.lock(connection, site_id)
            if versions.current(connection).get(surveys.RELABELLINGS, 0) != relabellings:
                relabellings = None
                continue
            catch_up(connection)
            part = list(next(chunks(list(unused)), ()))
            rows.remove(connection, texts, site_id=site_id, key=part)
            unused.difference_update(part)
