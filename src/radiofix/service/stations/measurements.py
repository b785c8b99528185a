"""The owner's side of a measurement: ask for it, watch it, stop it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from radiofix.errors import NotFoundError
from radiofix.model.records import moment
from radiofix.schemas.stations import MAX_SCANS, Measurement, NewMeasurement
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.stations.pairings import own_station
from radiofix.store import Connection, clock, stations, versions
from radiofix.store.database import Transactions
from radiofix.store.stations import StoredMeasurement

ORDERS = "orders"  # the version that workers poll
KEPT_S = 3600
_KEPT_A_STATION = 20
# An unthrottled phone scans every 2 to 5 s; a throttled one four times in two minutes.
_THROTTLED_S = 15


@contextmanager
def changing_orders(database: Database) -> Iterator[Connection]:
    with database.write() as connection:
        versions.advance(connection, ORDERS)
        yield connection


def ask(database: Database, caller: Caller, name: str, wanted: NewMeasurement) -> Measurement:
    """A station does one thing at a time, so this stops whatever it was measuring."""
    caller.require(*(("track",) if wanted.locate else ("track", "survey")))
    with changing_orders(database) as connection:
        station, now_us = own_station(connection, caller, name), clock.now_us()
        stations.stop_measuring(connection, station.id, now_us, expiry_us(now_us))
        ends_us = now_us + wanted.duration_s * 10**6
        measurement_id = stations.add_measurement(
            connection, station.id, locate=wanted.locate, wanted=wanted.scans,
            started_us=now_us, ends_us=ends_us, expires_us=expiry_us(ends_us), most=_KEPT_A_STATION,
        )  # fmt: skip
        return _shown(connection, caller, measurement_id, 0)


def measurement_of(database: Transactions, caller: Caller, measurement_id: int, skip: int = 0) -> Measurement:
    """Its scans are in the order of arrival, without the first `skip`."""
    with database.read() as connection:
        return _shown(connection, caller, measurement_id, skip)


def stop(database: Database, caller: Caller, measurement_id: int) -> Measurement:
    with changing_orders(database) as connection:
        if found := stations.measurement(connection, measurement_id):
            stations.stop_measuring(connection, found.station_id, now_us := clock.now_us(), expiry_us(now_us), found.id)
        return _shown(connection, caller, measurement_id, 0)  # someone else's raises, and so stays as it was


def expiry_us(ends_us: int) -> int:
    return ends_us + KEPT_S * 10**6


def scans_left(row: StoredMeasurement) -> int:
    return (row.wanted or MAX_SCANS) - row.received


def _shown(connection: Connection, caller: Caller, measurement_id: int, skip: int) -> Measurement:
    caller.require("track", "survey")
    now_us = clock.now_us()
    row = stations.measurement(connection, measurement_id, kept_at_us=now_us)
    station = row and stations.find(connection, row.station_id)
    if not (row and station and station.user_id == caller.user_id):
        raise NotFoundError(f"you have no measurement {measurement_id}; they are kept for an hour")
    scans, until_us = stations.scans_of(connection, row.id, skip), min(now_us, row.ends_us)
    taken_us = row.taken_us or until_us
    interval_s = round(max(until_us - taken_us, 0) / row.received / 1e6, 1) if row.received else None
    silence_s = (until_us - (row.latest_us or taken_us)) / 1e6
    throttled = row.repeats > 0 and max(interval_s or 0, silence_s) > _THROTTLED_S
    return Measurement(
        row.id, station.name, _state(row, now_us), moment(row.started_us), moment(now_us), row.wanted, row.received,
        row.repeats, interval_s, throttled, row.problem, scans,
    )  # fmt: skip


def _state(row: StoredMeasurement, now_us: int) -> Literal["waiting", "measuring", "done", "stopped", "expired"]:
    if not scans_left(row):
        return "done"
    if row.stopped:
        return "stopped"
    if row.ends_us <= now_us:
        return "expired"
    return "measuring" if row.taken_us else "waiting"
