"""Timed taps on a plan, kept until their scans come: in a file, or from a station's measurement."""

from itertools import pairwise
from typing import Annotated, Literal

import msgspec
from msgspec import Meta
from sqlalchemy import Connection

from radiofix.model.accounts import Page
from radiofix.model.errors import ConflictError, InputError, NotFoundError
from radiofix.model.plans import Taps
from radiofix.model.records import from_records
from radiofix.model.scans import Scans
from radiofix.positioning.taps import Placed, place_scans
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.fieldwork.acceptance import add_test_walk
from radiofix.service.logs import audit
from radiofix.service.site_access import changing, usable_site
from radiofix.service.stations.measuring import measurement_of
from radiofix.service.surveying import Upload, import_surveys, undo_import
from radiofix.store import rows, sites, tapped_measurements, test_walks
from radiofix.store.database import OpenTransaction
from radiofix.store.web_tables import tap_logs


class NewTaps(Taps, frozen=True, omit_defaults=False):
    measurement: Annotated[
        Annotated[int, Meta(ge=1, le=2**62)] | None,
        Meta(description="One of yours. Once it has ended its scans are joined, however late they come."),
    ] = None
    walking: Annotated[bool, Meta(description="With a measurement: more taps are to come.")] = False


class Awaited(msgspec.Struct, frozen=True):
    """The measurement of a log. It is `waiting` while its station may have more to send, and then `complete`."""

    id: int
    station: str
    state: Literal["measuring", "joining", "waiting", "complete", "undone"]
    walking: bool
    received: int
    placed: int
    problem: str | None  # why its scans could not be joined


class TapLog(msgspec.Struct, frozen=True):
    """Once scans are joined to it, it names the import or test walk that holds them."""

    id: int
    taps: Taps
    import_id: int | None
    test_walk_id: int | None
    measurement: Awaited | None


class Joined(msgspec.Struct, frozen=True):
    log: TapLog
    scans: int
    outside: int  # left out: taken before, after or between the traces
    repeats: int  # left out: the phone's cache
    interval_s: float | None  # between new Wi-Fi scans
    throttled: bool


def list_tap_logs(database: Database, caller: Caller, name: str, cursor: int | None, limit: int) -> Page[TapLog]:
    with database.read() as connection:
        site_id = usable_site(connection, caller, name).id
        found, rest = rows.page(connection, tap_logs, cursor, limit, newest_first=True, site_id=site_id)
        awaited = tapped_measurements.of_logs(connection, [each.id for each in found])
    return Page([_shown(each, awaited.get(each.id)) for each in found], rest)


def tap_log(database: Database, caller: Caller, name: str, log_id: int) -> TapLog:
    with database.read() as connection:
        return _get(connection, usable_site(connection, caller, name), log_id)


def save_taps(database: Database, caller: Caller, name: str, taps: NewTaps, log_id: int | None = None) -> TapLog:
    """A new log, or in place of that one. A measurement has one log, so sending its taps twice does no harm."""
    for number, trace in enumerate(taps.traces):
        kinds = {(tap.position.x_m is None, tap.position.lat is None, tap.position.floor) for tap in trace}
        if len(kinds) > 1 or any(
            (t.position.x_m, t.position.lat) == (None, None) and not t.position.place for t in trace
        ):
            raise InputError(f"a trace's taps need positions on one floor and in one frame - at `traces[{number}]`")
        if any(first.time >= second.time for first, second in pairwise(trace)):
            raise InputError(f"each tap must be later than the one before - at `traces[{number}]`")
    values = {"taps": msgspec.json.encode(Taps(taps.name, taps.traces, taps.test)).decode()}
    with database.write() as connection:
        site = usable_site(connection, caller, name, lock=True)
        linked = tapped_measurements.log_of(connection, taps.measurement) if taps.measurement else None
        if log_id := log_id or linked:
            rows.change(connection, tap_logs, values, id=_get(connection, site, log_id).id)
        else:
            log_id = int(rows.add(connection, tap_logs, site_id=site.id, **values).id)
        if taps.measurement and linked != log_id:
            caller.require("account")
            measurement_of(OpenTransaction(connection), caller, taps.measurement)  # or it is not the caller's
            if linked or _get(connection, site, log_id).measurement:
                raise ConflictError("a log takes the scans of one measurement, and a measurement has one log")
            tapped_measurements.link(connection, taps.measurement, log_id)
            audit(connection, caller, "taps.join", name, f"log {log_id}")
        tapped_measurements.note_new_taps(connection, log_id, taps.walking)
        return _get(connection, site, log_id)


def remove_taps(database: Database, caller: Caller, name: str, log_id: int) -> None:
    """Scans that were joined to them stay."""
    with changing(database, caller, name, "taps.remove", f"log {log_id}") as transaction:
        connection = transaction.connection
        rows.remove(connection, tap_logs, id=_get(connection, sites.get(connection, name), log_id).id)


def join_scans(database: Database, caller: Caller, name: str, log_id: int, scans: Scans, offset_s: float) -> Joined:
    """Joining again replaces what the last join stored, so a wrong clock can be put right."""
    with changing(database, caller, name, "taps.join", f"log {log_id}") as transaction:
        site = sites.get(connection := transaction.connection, name)
        placed = _join(connection, site, _get(connection, site, log_id), scans, offset_s)
        return Joined(_get(connection, site, log_id), len(placed.scans), *placed[1:])


def join_measurements(database: Database) -> None:
    """Join the scans that stations have delivered since the last time. No page need be open."""
    with database.read() as connection:
        found = tapped_measurements.due(connection, rows.now_us())
    for each in found:
        with database.write() as connection:
            if site := sites.find(connection, each.site, lock=True):
                # Asked again under the lock: another server may have been first.
                for due in tapped_measurements.due(connection, rows.now_us(), each.tap_log_id):
                    _join_measurement(connection, site, due)


def remove_spent_logs(database: Database, now_us: int) -> None:
    """Their measurements then expire like any other."""
    with database.read() as connection:
        spent = tapped_measurements.spent_logs(connection, now_us)
    if spent:
        with database.write() as connection:
            rows.remove(connection, tap_logs, id=spent)


def _join_measurement(connection: Connection, site: sites.Site, due: rows.Row) -> None:
    placed, problem = due.placed, None
    if scans := tapped_measurements.scans_of(connection, due.measurement_id):
        try:
            with connection.begin_nested():
                placed = len(_join(connection, site, _get(connection, site, due.tap_log_id), from_records(scans)).scans)
        except (InputError, ConflictError) as error:
            problem = str(error)
    tapped_measurements.note_join(connection, due, placed, problem)


def _join(connection: Connection, site: sites.Site, log: TapLog, scans: Scans, offset_s: float = 0.0) -> Placed:
    transaction = OpenTransaction(connection)
    placed = place_scans(scans, log.taps.traces, f"taps-{log.id}", offset_s)
    made: dict[str, int | None] = {"import_id": None, "test_walk_id": None}
    if log.test_walk_id:
        test_walks.remove(connection, site.id, log.test_walk_id)
    if log.taps.test:
        made["test_walk_id"] = add_test_walk(connection, site, log.taps.name, placed.scans)
    else:
        upload = Upload(log.taps.name, placed.scans)
        made["import_id"] = import_surveys(transaction, site.name, [upload], build=False)[0].id
    if log.import_id:
        undo_import(transaction, site.name, log.import_id, build=False)
    rows.change(connection, tap_logs, made, id=log.id)
    return placed


def _get(connection: Connection, site: sites.Site, log_id: int) -> TapLog:
    if (row := rows.first(connection, tap_logs, id=log_id, site_id=site.id)) is None:
        raise NotFoundError(f"site {site.name} has no tap log {log_id}")
    return _shown(row, tapped_measurements.of_logs(connection, [log_id]).get(log_id))


def _shown(row: rows.Row, link: rows.Row | None) -> TapLog:
    awaited = link and Awaited(
        link.measurement_id, link.station, _state(link), link.walking, link.received, link.placed, link.problem
    )
    return TapLog(row.id, msgspec.json.decode(row.taps, type=Taps), row.import_id, row.test_walk_id, awaited)


def _state(link: rows.Row) -> Literal["measuring", "joining", "waiting", "complete", "undone"]:
    if link.undone:
        return "undone"
    if link.ends_us > rows.now_us():
        return "measuring"
    if link.joined != link.received:
        return "joining"
    return "complete" if link.all_in else "waiting"
