"""Logs of timed taps on a plan, and the measurements whose scans take their positions from them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.schemas.plans import Taps
from radiofix.store import Row, rows
from radiofix.store.tables.fieldwork import tap_logs
from radiofix.store.tables.stations import measurements, stations
from radiofix.store.tables.stations import tapped_measurements as links
from radiofix.store.tables.surveys import sites

_UNDONE = (links.c.placed > 0) & tap_logs.c.import_id.is_(None) & tap_logs.c.test_walk_id.is_(None)
_UP_TO_DATE = links.c.joined.is_not_distinct_from(measurements.c.received)
_ALL_IN = links.c.delivered | measurements.c.wanted.is_not_distinct_from(measurements.c.received)
_ALL = (
    sa.select(
        *links.c["measurement_id", "tap_log_id", "walking", "placed", "joined", "problem"],
        *measurements.c["received", "ends_us"],
        stations.c.name.label("station"),
        sites.c.name.label("site"),
        _UNDONE.label("undone"),
        _ALL_IN.label("all_in"),
    )
    .join_from(links, measurements)
    .join_from(measurements, stations)
    .join_from(links, tap_logs)
    .join_from(tap_logs, sites)
)


class Link(NamedTuple):
    """A log's measurement, and how far their join has come."""

    measurement_id: int
    tap_log_id: int
    walking: bool
    placed: int
    joined: int | None
    problem: str | None
    received: int
    ends_us: int
    station: str
    site: str
    undone: bool
    all_in: bool


class StoredLog(NamedTuple):
    id: int
    taps: Taps
    import_id: int | None
    test_walk_id: int | None
    link: Link | None


def add(connection: Connection, site_id: int, taps: Taps) -> int:
    return int(rows.add(connection, tap_logs, site_id=site_id, taps=msgspec.json.encode(taps).decode()).id)


def overwrite(connection: Connection, logs: Mapping[int, Taps]) -> None:
    for log_id, taps in logs.items():
        rows.change(connection, tap_logs, {"taps": msgspec.json.encode(taps).decode()}, id=log_id)


def remove(connection: Connection, log_ids: list[int]) -> None:
    rows.remove(connection, tap_logs, id=log_ids)


def find(connection: Connection, site_id: int, log_id: int) -> StoredLog | None:
    return next(iter(_logs(connection, rows.find(connection, tap_logs, id=log_id, site_id=site_id))), None)


def page(connection: Connection, site_id: int, cursor: int | None, limit: int) -> tuple[list[StoredLog], int | None]:
    """Newest first."""
    found, rest = rows.page(connection, tap_logs, cursor, limit, newest_first=True, site_id=site_id)
    return _logs(connection, found), rest


def taps_of(connection: Connection, site_id: int) -> dict[int, Taps]:
    """By the id of their log."""
    return {
        row.id: msgspec.json.decode(row.taps, type=Taps) for row in rows.find(connection, tap_logs, site_id=site_id)
    }


def note_holder(connection: Connection, log_id: int, import_id: int | None, test_walk_id: int | None) -> None:
    """The import or test walk that holds the scans which were joined to the log."""
    rows.change(connection, tap_logs, {"import_id": import_id, "test_walk_id": test_walk_id}, id=log_id)


def link(connection: Connection, measurement_id: int, tap_log_id: int) -> None:
    blank = {"walking": False, "delivered": False, "placed": 0}
    rows.add(connection, links, measurement_id=measurement_id, tap_log_id=tap_log_id, **blank)


def log_of(connection: Connection, measurement_id: int) -> int | None:
    row = rows.first(connection, links, measurement_id=measurement_id)
    return int(row.tap_log_id) if row else None


def note_new_taps(connection: Connection, tap_log_id: int, walking: bool) -> None:
    rows.change(connection, links, {"walking": walking, "joined": None}, tap_log_id=tap_log_id)


def note_join(connection: Connection, due: Link, placed: int, problem: str | None) -> None:
    values = {"joined": due.received, "placed": placed, "problem": problem}
    rows.change(connection, links, values, tap_log_id=due.tap_log_id)


def note_all_delivered(connection: Connection, station_id: int, now_us: int) -> None:
    """Of the station's measurements that have ended."""
    ended = sa.select(measurements.c.id).filter_by(station_id=station_id).where(measurements.c.ends_us <= now_us)
    rows.change(connection, links, {"delivered": True}, links.c.measurement_id.in_(ended), delivered=False)


def due(connection: Connection, now_us: int, tap_log_id: int | None = None) -> list[Link]:
    """Those that have ended, and have had scans or taps since their last join. What was undone stays undone."""
    query = _ALL.where(measurements.c.ends_us <= now_us, ~_UP_TO_DATE, ~_UNDONE)
    found = connection.execute(query.where(links.c.tap_log_id == tap_log_id) if tap_log_id else query)
    return [Link(**row._asdict()) for row in found]


def spent_logs(connection: Connection, now_us: int) -> list[int]:
    """Those whose measurement's hour is over, and that have nothing more to give."""
    whole = _ALL_IN & ~links.c.walking & _UP_TO_DATE & (links.c.placed > 0) & links.c.problem.is_(None)
    spent = _ALL.where(measurements.c.expires_us <= now_us, whole | _UNDONE)
    return [row.tap_log_id for row in connection.execute(spent)]


def _logs(connection: Connection, found: Sequence[Row]) -> list[StoredLog]:
    query = _ALL.where(links.c.tap_log_id.in_([row.id for row in found]))
    linked = {row.tap_log_id: Link(**row._asdict()) for row in connection.execute(query)}
    return [
        StoredLog(row.id, msgspec.json.decode(row.taps, type=Taps), row.import_id, row.test_walk_id, linked.get(row.id))
        for row in found
    ]
