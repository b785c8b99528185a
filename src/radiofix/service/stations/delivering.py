"""The device's side of a measurement. Every protocol by which a paired device delivers scans comes through here."""

import asyncio
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from radiofix.model.errors import InputError, NotFoundError, TooLargeError
from radiofix.model.reasons import REASONS
from radiofix.model.records import from_records, moment
from radiofix.model.schema import Scan
from radiofix.model.stations import Delivery, Order
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.serving import locating
from radiofix.service.serving.worker import Worker
from radiofix.service.stations.measuring import ending_now, scans_left
from radiofix.store import rows, tapped_measurements
from radiofix.store.station_tables import measured_scans, measurements, stations

MAX_MEASUREMENT_MIB = 64
_SLACK_US = 2 * 10**6  # a corrected time is late by the time that its request took
_EPOCH = datetime.fromtimestamp(0, UTC)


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
        fix = (await locating.locate(worker, caller, from_records(to_locate), locating.TRACKED))[-1]
        if fix.status != "ok" and not delivery.problem:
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


def _seen(connection: Connection, station_id: int) -> None:
    """Also a lock on the station, so that its deliveries are counted one after the other."""
    rows.change(connection, stations, {"seen_us": rows.now_us()}, id=station_id)


def _take(database: Database, station_id: int) -> Order | None:
    with database.write() as connection:
        _seen(connection, station_id)
        # A station asks for orders only once it has delivered all that it had.
        tapped_measurements.note_all_delivered(connection, station_id, rows.now_us())
        row = rows.first(connection, measurements, measurements.c.ends_us > rows.now_us(), station_id=station_id)
        if row and not row.taken_us:
            rows.change(connection, measurements, {"taken_us": rows.now_us()}, id=row.id)
        return row and _order(row)


def _order(row: rows.Row) -> Order | None:
    left_s = (row.ends_us - rows.now_us()) / 1e6
    return Order(row.id, scans_left(row), left_s, row.locate) if left_s > 0 and scans_left(row) else None


def _offer(database: Database, station_id: int, measurement_id: int | None, scan: Scan) -> None:
    with database.write() as connection:
        if not (row := measurement_id and rows.first(connection, measurements, id=measurement_id)):
            _seen(connection, station_id)
            tapped_measurements.note_all_delivered(connection, station_id, rows.now_us())
            return
        last = rows.first(connection, measured_scans, measurement_id=row.id, number=row.received - 1)
        before = msgspec.json.decode(last.scan, type=Scan) if last and last.scan else Scan()
        if scan.wifi and _levels(scan) == _levels(before):
            delivery = Delivery(repeats=row.repeats + 1)
        else:
            delivery = Delivery([replace(scan, time=moment(rows.now_us()))])
        _add(connection, station_id, row.id, delivery, 0)


def _levels(scan: Scan) -> dict[str, float | None]:
    return {each.id: each.rssi_dbm for each in scan.wifi or ()}


def _store(
    database: Database, station_id: int, measurement_id: int, delivery: Delivery
) -> tuple[Order | None, list[Scan]]:
    if delivery.sent and not delivery.sent.tzinfo:
        raise InputError("`sent` must be a time with its zone")
    behind_us = rows.now_us() - _us(delivery.sent) if delivery.sent else 0  # before waiting for a lock
    from_records(delivery.scans)  # refuses what could not be surveyed later
    with database.write() as connection:
        return _add(connection, station_id, measurement_id, delivery, behind_us)


def _add(
    connection: Connection, station_id: int, measurement_id: int, delivery: Delivery, behind_us: int
) -> tuple[Order | None, list[Scan]]:
    """What is left to do, and the scans to locate. A scan counts if it was taken in time, however late it comes."""
    _seen(connection, station_id)
    if not (row := rows.first(connection, measurements, id=measurement_id, station_id=station_id)):
        raise NotFoundError(f"this station has no measurement {measurement_id}")
    name, now_us = rows.find(connection, stations, id=station_id)[0].name, rows.now_us()
    by_time = {_us(scan.time) if scan.time else now_us + at: scan for at, scan in enumerate(delivery.scans)}
    for known in rows.find(connection, measured_scans, measurement_id=row.id, device_time_us=list(by_time)):
        del by_time[known.device_time_us]
    new, scans = list[dict[str, object]](), list[Scan]()
    stored_bytes, latest_us = row.stored_bytes, row.latest_us or 0
    for device_time_us, scan in sorted(by_time.items()):
        time_us = device_time_us + (behind_us if scan.time else 0)
        if len(scans) < scans_left(row) and row.started_us - _SLACK_US <= time_us <= row.ends_us + _SLACK_US:
            scans.append(replace(scan, time=moment(time_us), device=name, trace=f"{name}-{row.id}", position=None))
            kept = None if row.locate else msgspec.json.encode(scans[-1])
            place = {"measurement_id": row.id, "device_time_us": device_time_us, "number": row.received + len(new)}
            new.append({**place, "scan": kept})
            stored_bytes, latest_us = stored_bytes + len(kept or b""), max(latest_us, time_us)
    if stored_bytes > MAX_MEASUREMENT_MIB * 2**20:
        raise TooLargeError(f"a measurement holds up to {MAX_MEASUREMENT_MIB} MiB of scans")
    rows.add_all(connection, measured_scans, new)
    values = {
        "received": row.received + len(new), "repeats": max(row.repeats, delivery.repeats),
        "stored_bytes": stored_bytes, "taken_us": row.taken_us or now_us, "latest_us": latest_us or None,
        "problem": delivery.problem or (None if new else row.problem),
    }  # fmt: skip
    if len(new) == scans_left(row) and row.ends_us > now_us:  # workers need not hear: they check before they order
        values |= ending_now()
    rows.change(connection, measurements, values, id=row.id)
    return _order(rows.first(connection, measurements, id=row.id)), scans if row.locate else []


def _us(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)


def _note(database: Database, measurement_id: int, problem: str) -> None:
    with database.write() as connection:
        rows.change(connection, measurements, {"problem": problem}, id=measurement_id)
