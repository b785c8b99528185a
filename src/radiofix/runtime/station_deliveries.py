"""The device's side of a measurement. Every protocol by which a paired device delivers scans comes through here."""

import asyncio

import msgspec
from msgspec.structs import replace

from radiofix.errors import InputError, NotFoundError, TooLargeError
from radiofix.model.fixes import REASONS
from radiofix.model.motion import as_motion, path_of
from radiofix.model.records import from_records, moment, time_us_of
from radiofix.model.structs import Scan
from radiofix.runtime import locate_requests
from radiofix.runtime.worker import Worker
from radiofix.schemas.stations import Delivery, Order
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.stations.measurements import expiry_us, scans_left
from radiofix.store import Connection, clock, stations
from radiofix.store.stations import StoredMeasurement
from radiofix.store.survey import tap_logs

MAX_MEASUREMENT_MIB = 64
_SLACK_US = 2 * 10**6  # a corrected time is late by the time that its request took


async def next_order(worker: Worker, caller: Caller, wait_s: float) -> Order | None:
    """A long poll. It is answered once this worker sees an order, whichever worker or host took it."""
    station_id = await _station_id(worker, caller)
    known = worker.orders.running(station_id)
    if (order := await asyncio.to_thread(_take, worker.database, station_id)) or not wait_s:
        return order
    await worker.orders.wait(station_id, wait_s, known)
    if worker.orders.running(station_id) is None:
        return None
    return await asyncio.to_thread(_take, worker.database, station_id)


async def deliver(worker: Worker, caller: Caller, measurement_id: int, delivery: Delivery) -> Order | None:
    """From a station that takes orders. Returns what is left to do."""
    station_id = await _station_id(worker, caller)
    order, to_locate = await asyncio.to_thread(_store, worker.database, station_id, measurement_id, delivery)
    if to_locate:
        fix = (await locate_requests.locate(worker, caller, from_records(to_locate), locate_requests.TRACKED))[-1]
        motion_alone = fix.reason == "not_scanned" and to_locate[-1].imu
        if fix.status != "ok" and not (delivery.problem or motion_alone):
            await asyncio.to_thread(_note, worker.database, measurement_id, f"no fix: {REASONS[str(fix.reason)]}")
    return order


async def offer(worker: Worker, caller: Caller, device: str, scan: Scan) -> None:
    """From a device that posts scans by itself, paired or not. It joins that station's measurement, if there is one.

    Its time is that of its arrival. Locating it is left to its protocol, which has to answer with a fix anyway.
    """
    if station_id := worker.orders.station_ids.get((caller.key_id, device)):
        await asyncio.to_thread(_offer, worker.database, station_id, worker.orders.running(station_id), scan)


async def _station_id(worker: Worker, caller: Caller) -> int:
    if (caller.key_id, caller.device) not in worker.orders.station_ids:
        await asyncio.to_thread(worker.catch_up)  # another worker may just have paired it
    if not (station_id := worker.orders.station_ids.get((caller.key_id, caller.device))):
        raise NotFoundError("these credentials are not a paired station's; pair it with a code")
    return station_id


def _take(database: Database, station_id: int) -> Order | None:
    with database.write() as connection:
        stations.note_seen(connection, station_id, clock.now_us())
        # A station asks for orders only once it has delivered all that it had.
        tap_logs.note_all_delivered(connection, station_id, clock.now_us())
        row = stations.running(connection, clock.now_us(), station_id).get(station_id)
        if row and not row.taken_us:
            stations.update_measurement(connection, row, taken_us=clock.now_us())
        return _order(row) if row else None


def _order(row: StoredMeasurement) -> Order | None:
    left_s = (row.ends_us - clock.now_us()) / 1e6
    return Order(row.id, scans_left(row), left_s, row.locate) if left_s > 0 and scans_left(row) else None


def _offer(database: Database, station_id: int, measurement_id: int | None, scan: Scan) -> None:
    with database.write() as connection:
        if not (row := measurement_id and stations.measurement(connection, measurement_id)):
            stations.note_seen(connection, station_id, clock.now_us())
            tap_logs.note_all_delivered(connection, station_id, clock.now_us())
            return
        before = next(iter(stations.scans_of(connection, row.id, skip=row.received - 1)), Scan())
        if scan.wifi and _levels(scan) == _levels(before):
            delivery = Delivery(repeats=row.repeats + 1)
        else:
            delivery = Delivery([replace(scan, time=moment(clock.now_us()))])
        _add(connection, station_id, row.id, delivery, 0)


def _levels(scan: Scan) -> dict[str, float | None]:
    return {each.id: each.rssi_dbm for each in scan.wifi or ()}


def _store(
    database: Database, station_id: int, measurement_id: int, delivery: Delivery
) -> tuple[Order | None, list[Scan]]:
    if delivery.sent and not delivery.sent.tzinfo:
        raise InputError("`sent` must be a time with its zone")
    behind_us = clock.now_us() - time_us_of(delivery.sent) if delivery.sent else 0  # before waiting for a lock
    from_records(delivery.scans)  # refuses what could not be surveyed later
    with database.write() as connection:
        return _add(connection, station_id, measurement_id, delivery, behind_us)


def _add(
    connection: Connection, station_id: int, measurement_id: int, delivery: Delivery, behind_us: int
) -> tuple[Order | None, list[Scan]]:
    """What is left to do, and the scans to locate. A scan counts if it was taken in time, however late it comes."""
    stations.note_seen(connection, station_id, clock.now_us())
    station, row = stations.find(connection, station_id), stations.measurement(connection, measurement_id)
    if not (station and row and row.station_id == station.id):
        raise NotFoundError(f"this station has no measurement {measurement_id}")
    name, now_us = station.name, clock.now_us()
    by_time = {time_us_of(scan.time) if scan.time else now_us + at: scan for at, scan in enumerate(delivery.scans)}
    for known_us in stations.known_times(connection, row.id, by_time):
        del by_time[known_us]
    new, scans = dict[int, bytes | None](), list[Scan]()
    stored_bytes, latest_us = row.stored_bytes, row.latest_us or 0
    for device_time_us, scan in sorted(by_time.items()):
        time_us = device_time_us + (behind_us if scan.time else 0)
        if len(scans) < scans_left(row) and row.started_us - _SLACK_US <= time_us <= row.ends_us + _SLACK_US:
            scans.append(replace(scan, time=moment(time_us), device=name, trace=f"{name}-{row.id}", position=None))
            new[device_time_us] = kept = None if row.locate else msgspec.json.encode(_without_samples(scans[-1]))
            stored_bytes, latest_us = stored_bytes + len(kept or b""), max(latest_us, time_us)
    if stored_bytes > MAX_MEASUREMENT_MIB * 2**20:
        raise TooLargeError(f"a measurement holds up to {MAX_MEASUREMENT_MIB} MiB of scans")
    stations.add_scans(connection, row, new)
    values = {
        "received": row.received + len(new), "repeats": max(row.repeats, delivery.repeats),
        "stored_bytes": stored_bytes, "taken_us": row.taken_us or now_us, "latest_us": latest_us or None,
        "problem": delivery.problem or (None if new else row.problem),
    }  # fmt: skip
    if len(new) == scans_left(row) and row.ends_us > now_us:  # workers need not hear: they check before they order
        values |= {"ends_us": (ends_us := clock.now_us()), "expires_us": expiry_us(ends_us)}
    return _order(stations.update_measurement(connection, row, **values)), scans if row.locate else []


def _without_samples(scan: Scan) -> Scan:
    """How a person walks can identify them, so only how far they went is kept."""
    return replace(scan, motion=as_motion(path_of(scan.motion, scan.imu)), imu=None) if scan.imu else scan


def _note(database: Database, measurement_id: int, problem: str) -> None:
    with database.write() as connection:
        stations.note_problem(connection, measurement_id, problem)
