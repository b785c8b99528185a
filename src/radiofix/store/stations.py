"""Paired devices, the codes that pair them, and what they were asked to measure."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.structs import Scan
from radiofix.store import rows
from radiofix.store.tables.stations import measured_scans, measurements, pairings, stations, tapped_measurements

# Of a row of `measurements`: a log of taps waits for its scans, so it outlasts its hour.
AWAITED = sa.exists().where(tapped_measurements.c.measurement_id == measurements.c.id)


class StoredPairing(NamedTuple):
    user_id: int
    key_id: int | None
    epoch: int
    name: str | None
    scopes: str
    expires_us: int


class StoredStation(NamedTuple):
    id: int
    user_id: int
    key_id: int
    name: str
    paired_us: int
    seen_us: int | None


class StoredMeasurement(NamedTuple):
    id: int
    station_id: int
    locate: bool
    stopped: bool
    started_us: int
    ends_us: int
    expires_us: int
    received: int
    repeats: int
    stored_bytes: int
    wanted: int | None
    taken_us: int | None
    latest_us: int | None
    problem: str | None


def add_pairing(connection: Connection, digest: bytes, pairing: StoredPairing, most: int) -> None:
    """The user keeps their newest codes, `most` in all."""
    older = [each.id for each in rows.find(connection, pairings, user_id=pairing.user_id)]
    rows.remove(connection, pairings, id=older[: 1 - most])
    rows.add(connection, pairings, digest=digest, **pairing._asdict())


def open_pairing(connection: Connection, digest: bytes, now_us: int) -> StoredPairing | None:
    row = rows.first(connection, pairings, pairings.c.expires_us > now_us, digest=digest)
    return row and StoredPairing(row.user_id, row.key_id, row.epoch, row.name, row.scopes, row.expires_us)


def remove_pairing(connection: Connection, digest: bytes) -> None:
    rows.remove(connection, pairings, digest=digest)


def add(connection: Connection, user_id: int, key_id: int | None, name: str, now_us: int) -> None:
    rows.add(connection, stations, user_id=user_id, key_id=key_id, name=name, paired_us=now_us)


def remove(connection: Connection, station_id: int) -> None:
    rows.remove(connection, stations, id=station_id)


def find(connection: Connection, station_id: int) -> StoredStation | None:
    row = rows.first(connection, stations, id=station_id)
    return row and StoredStation(**row._asdict())


def named(connection: Connection, user_id: int, name: str) -> StoredStation | None:
    row = rows.first(connection, stations, user_id=user_id, name=name)
    return row and StoredStation(**row._asdict())


def of_user(connection: Connection, user_id: int) -> list[StoredStation]:
    return [StoredStation(**row._asdict()) for row in rows.find(connection, stations, user_id=user_id)]


def page(
    connection: Connection, user_id: int, cursor: int | None, limit: int
) -> tuple[list[StoredStation], int | None]:
    found, rest = rows.page(connection, stations, cursor, limit, user_id=user_id)
    return [StoredStation(**row._asdict()) for row in found], rest


def ids_by_key_and_name(connection: Connection) -> dict[tuple[int | None, str | None], int]:
    return {(row.key_id, row.name): row.id for row in rows.find(connection, stations)}


def note_seen(connection: Connection, station_id: int, now_us: int) -> None:
    """Also a lock on the station, so that its deliveries are counted one after the other."""
    rows.change(connection, stations, {"seen_us": now_us}, id=station_id)


def add_measurement(
    connection: Connection, station_id: int, *,
    locate: bool, wanted: int | None, started_us: int, ends_us: int, expires_us: int, most: int,
) -> int:  # fmt: skip
    """The station keeps its newest measurements, `most` in all, beside those that taps wait for."""
    older = [each.id for each in rows.find(connection, measurements, ~AWAITED, station_id=station_id)]
    rows.remove(connection, measurements, id=older[: 1 - most])
    row = rows.add(
        connection, measurements, station_id=station_id, locate=locate, wanted=wanted, stopped=False,
        started_us=started_us, ends_us=ends_us, expires_us=expires_us, received=0, repeats=0, stored_bytes=0,
    )  # fmt: skip
    return int(row.id)


def measurement(connection: Connection, measurement_id: int, kept_at_us: int | None = None) -> StoredMeasurement | None:
    """With a time, only if it has not expired by then."""
    kept = [] if kept_at_us is None else [(measurements.c.expires_us > kept_at_us) | AWAITED]
    row = rows.first(connection, measurements, *kept, id=measurement_id)
    return row and StoredMeasurement(**row._asdict())


def running(connection: Connection, now_us: int, station_id: int | None = None) -> dict[int, StoredMeasurement]:
    """By station: of all, or of that one."""
    own = [] if station_id is None else [measurements.c.station_id == station_id]
    found = rows.find(connection, measurements, measurements.c.ends_us > now_us, *own)
    return {row.station_id: StoredMeasurement(**row._asdict()) for row in found}


def update_measurement(connection: Connection, before: StoredMeasurement, **changes: object) -> StoredMeasurement:
    query = sa.update(measurements).filter_by(id=before.id).values(changes).returning(measurements)
    return StoredMeasurement(**connection.execute(query).one()._asdict())


def stop_measuring(
    connection: Connection, station_id: int, now_us: int, expires_us: int, measurement_id: int | None = None
) -> None:
    """Whatever it measures, or only that. One that has ended stays as it ended."""
    which = [] if measurement_id is None else [measurements.c.id == measurement_id]
    values = {"stopped": True, "ends_us": now_us, "expires_us": expires_us}
    rows.change(connection, measurements, values, measurements.c.ends_us > now_us, *which, station_id=station_id)


def note_problem(connection: Connection, measurement_id: int, problem: str) -> None:
    rows.change(connection, measurements, {"problem": problem}, id=measurement_id)


def add_scans(connection: Connection, to: StoredMeasurement, encoded: Mapping[int, bytes | None]) -> None:
    """By the device's time of each. A scan that was only located has no content."""
    values = [
        {"measurement_id": to.id, "device_time_us": time_us, "number": number, "scan": scan}
        for number, (time_us, scan) in enumerate(encoded.items(), to.received)
    ]
    rows.add_all(connection, measured_scans, values)


def known_times(connection: Connection, measurement_id: int, device_times_us: Collection[int]) -> set[int]:
    found = rows.find(connection, measured_scans, measurement_id=measurement_id, device_time_us=list(device_times_us))
    return {row.device_time_us for row in found}


def scans_of(connection: Connection, measurement_id: int, skip: int = 0, *, by_time: bool = False) -> list[Scan]:
    """In the order of arrival or of the device's clock, without the first `skip` to arrive."""
    query = sa.select(measured_scans.c.scan).filter_by(measurement_id=measurement_id)
    query = query.where(measured_scans.c.number >= skip)
    found = connection.scalars(query.order_by(measured_scans.c["device_time_us" if by_time else "number"]))
    return [msgspec.json.decode(scan, type=Scan) for scan in found if scan]
