"""Measurements whose scans take their positions from a log of taps. They outlast their hour while scans may come."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.schema import Scan
from radiofix.store import rows
from radiofix.store.station_tables import measured_scans, measurements, stations
from radiofix.store.survey_tables import tapped_measurements as links
from radiofix.store.tables import sites
from radiofix.store.web_tables import tap_logs

# Of a row of `measurements`.
AWAITED = sa.exists().where(links.c.measurement_id == measurements.c.id)

_UNDONE = (links.c.placed > 0) & tap_logs.c.import_id.is_(None) & tap_logs.c.test_walk_id.is_(None)
_UP_TO_DATE = links.c.joined.is_not_distinct_from(measurements.c.received)
_ALL_IN = links.c.delivered | measurements.c.wanted.is_not_distinct_from(measurements.c.received)
_ALL = (
    sa.select(
        links,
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


def link(connection: Connection, measurement_id: int, tap_log_id: int) -> None:
    blank = {"walking": False, "delivered": False, "placed": 0}
    rows.add(connection, links, measurement_id=measurement_id, tap_log_id=tap_log_id, **blank)


def log_of(connection: Connection, measurement_id: int) -> int | None:
    row = rows.first(connection, links, measurement_id=measurement_id)
    return int(row.tap_log_id) if row else None


def of_logs(connection: Connection, tap_log_ids: Sequence[int]) -> dict[int, rows.Row]:
    return {row.tap_log_id: row for row in connection.execute(_ALL.where(links.c.tap_log_id.in_(tap_log_ids)))}


def note_new_taps(connection: Connection, tap_log_id: int, walking: bool) -> None:
    rows.change(connection, links, {"walking": walking, "joined": None}, tap_log_id=tap_log_id)


def note_join(connection: Connection, due: rows.Row, placed: int, problem: str | None) -> None:
    values = {"joined": due.received, "placed": placed, "problem": problem}
    rows.change(connection, links, values, tap_log_id=due.tap_log_id)


def note_all_delivered(connection: Connection, station_id: int, now_us: int) -> None:
    """Of the station's measurements that have ended."""
    ended = sa.select(measurements.c.id).filter_by(station_id=station_id).where(measurements.c.ends_us <= now_us)
    rows.change(connection, links, {"delivered": True}, links.c.measurement_id.in_(ended), delivered=False)


def due(connection: Connection, now_us: int, tap_log_id: int | None = None) -> Sequence[rows.Row]:
    """Those that have ended, and have had scans or taps since their last join. What was undone stays undone."""
    query = _ALL.where(measurements.c.ends_us <= now_us, ~_UP_TO_DATE, ~_UNDONE)
    return connection.execute(query.where(links.c.tap_log_id == tap_log_id) if tap_log_id else query).all()


def spent_logs(connection: Connection, now_us: int) -> list[int]:
    """Those whose measurement's hour is over, and that have nothing more to give."""
    whole = _ALL_IN & ~links.c.walking & _UP_TO_DATE & (links.c.placed > 0) & links.c.problem.is_(None)
    spent = _ALL.where(measurements.c.expires_us <= now_us, whole | _UNDONE)
    return [row.tap_log_id for row in connection.execute(spent)]


def scans_of(connection: Connection, measurement_id: int) -> list[Scan]:
    found = rows.find(connection, measured_scans, measurement_id=measurement_id)
    return [msgspec.json.decode(each.scan, type=Scan) for each in found if each.scan]
