"""The owner's side of a measurement: ask for it, watch it, stop it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec
from sqlalchemy import Connection

from radiofix.model.errors import NotFoundError
from radiofix.model.records import moment
from radiofix.model.schema import Scan
from radiofix.model.stations import MAX_SCANS, Measurement, NewMeasurement
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.stations.pairing import own_station
from radiofix.store import rows
from radiofix.store.database import Transactions
from radiofix.store.station_tables import measured_scans, measurements, stations
from radiofix.store.tapped_measurements import AWAITED

ORDERS = "orders"  # the version that workers poll
KEPT_S = 3600
_KEPT_A_STATION = 20
# An unthrottled phone scans every 2 to 5 s; a throttled one four times in two minutes.
_THROTTLED_S = 15


@contextmanager
def changing_orders(database: Database) -> Iterator[Connection]:
    with database.write() as connection:
        rows.advance(connection, ORDERS)
        yield connection


def ask(database: Database, caller: Caller, name: str, wanted: NewMeasurement) -> Measurement:
    """A station does one thing at a time, so this stops whatever it was measuring."""
    caller.require(*(("track",) if wanted.locate else ("track", "survey")))
    with changing_orders(database) as connection:
        station, now_us = own_station(connection, caller, name), rows.now_us()
        _stop(connection, station_id=station.id)
        older = [each.id for each in rows.find(connection, measurements, ~AWAITED, station_id=station.id)]
        rows.remove(connection, measurements, id=older[: 1 - _KEPT_A_STATION])
        ends_us = now_us + wanted.duration_s * 10**6
        row = rows.add(
            connection, measurements, station_id=station.id, locate=wanted.locate, wanted=wanted.scans, stopped=False,
            started_us=now_us, ends_us=ends_us, expires_us=ends_us + KEPT_S * 10**6,
            received=0, repeats=0, stored_bytes=0,
        )  # fmt: skip
        return _shown(connection, caller, row.id, 0)


def measurement_of(database: Transactions, caller: Caller, measurement_id: int, skip: int = 0) -> Measurement:
    """Its scans are in the order of arrival, without the first `skip`."""
    with database.read() as connection:
        return _shown(connection, caller, measurement_id, skip)


def stop(database: Database, caller: Caller, measurement_id: int) -> Measurement:
    with changing_orders(database) as connection:
        _stop(connection, id=measurement_id)
        return _shown(connection, caller, measurement_id, 0)  # someone else's raises, and so stays as it was


def ending_now() -> dict[str, int]:
    return {"ends_us": (now_us := rows.now_us()), "expires_us": now_us + KEPT_S * 10**6}


def scans_left(row: rows.Row) -> int:
    return int((row.wanted or MAX_SCANS) - row.received)


def _stop(connection: Connection, **which: int) -> None:
    running = measurements.c.ends_us > rows.now_us()
    rows.change(connection, measurements, {"stopped": True, **ending_now()}, running, **which)


def _shown(connection: Connection, caller: Caller, measurement_id: int, skip: int) -> Measurement:
    caller.require("track", "survey")
    now_us = rows.now_us()
    row = rows.first(connection, measurements, (measurements.c.expires_us > now_us) | AWAITED, id=measurement_id)
    station = row and rows.first(connection, stations, id=row.station_id, user_id=caller.user_id)
    if not (row and station):
        raise NotFoundError(f"you have no measurement {measurement_id}; they are kept for an hour")
    found = rows.find(connection, measured_scans, measured_scans.c.number >= skip, measurement_id=row.id)
    scans = [msgspec.json.decode(each.scan, type=Scan) for each in sorted(found, key=lambda e: e.number) if each.scan]
    until_us = min(now_us, row.ends_us)
    interval_s = round(max(until_us - row.taken_us, 0) / row.received / 1e6, 1) if row.received else None
    silence_s = (until_us - (row.latest_us or row.taken_us or until_us)) / 1e6
    throttled = row.repeats > 0 and max(interval_s or 0, silence_s) > _THROTTLED_S
    return Measurement(
        row.id, station.name, _state(row, now_us), moment(row.started_us), moment(now_us), row.wanted, row.received,
        row.repeats, interval_s, throttled, row.problem, scans,
    )  # fmt: skip


def _state(row: rows.Row, now_us: int) -> Literal["waiting", "measuring", "done", "stopped", "expired"]:
    if not scans_left(row):
        return "done"
    if row.stopped:
        return "stopped"
    if row.ends_us <= now_us:
        return "expired"
    return "measuring" if row.taken_us else "waiting"
