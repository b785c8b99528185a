"""Timed taps on a plan, kept until their scans come: in a file, or from a station's measurement."""

from itertools import pairwise
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from radiofix.errors import ConflictError, InputError, NotFoundError
from radiofix.model.records import from_records
from radiofix.model.scans import Scans
from radiofix.positioning.taps import Placed, place_scans
from radiofix.schemas.accounts import Page
from radiofix.schemas.plans import Taps
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.fieldwork.acceptance import add_test_walk
from radiofix.service.operations.logs import audit
from radiofix.service.site_access import changing, usable_site
from radiofix.service.stations.measurements import measurement_of
from radiofix.service.surveys.imports import Upload, import_surveys, undo_import
from radiofix.store import Connection, clock, sites, stations
from radiofix.store.database import OpenTransaction
from radiofix.store.survey import tap_logs, test_walks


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
        found, rest = tap_logs.page(connection, site_id, cursor, limit)
    return Page([_shown(each) for each in found], rest)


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
    kept = Taps(taps.name, taps.traces, taps.test)
    with database.write() as connection:
        site = usable_site(connection, caller, name, lock=True)
        linked = tap_logs.log_of(connection, taps.measurement) if taps.measurement else None
        if log_id := log_id or linked:
            tap_logs.overwrite(connection, {_get(connection, site, log_id).id: kept})
        else:
            log_id = tap_logs.add(connection, site.id, kept)
        if taps.measurement and linked != log_id:
            caller.require("account")
            measurement_of(OpenTransaction(connection), caller, taps.measurement)  # or it is not the caller's
            if linked or _get(connection, site, log_id).measurement:
                raise ConflictError("a log takes the scans of one measurement, and a measurement has one log")
            tap_logs.link(connection, taps.measurement, log_id)
            audit(connection, caller, "taps.join", name, f"log {log_id}")
        tap_logs.note_new_taps(connection, log_id, taps.walking)
        return _get(connection, site, log_id)


def remove_taps(database: Database, caller: Caller, name: str, log_id: int) -> None:
    """Scans that were joined to them stay."""
    with changing(database, caller, name, "taps.remove", f"log {log_id}") as transaction:
        connection = transaction.connection
        tap_logs.remove(connection, [_get(connection, sites.get(connection, name), log_id).id])


def join_scans(database: Database, caller: Caller, name: str, log_id: int, scans: Scans, offset_s: float) -> Joined:
    """Joining again replaces what the last join stored, so a wrong clock can be put right."""
    with changing(database, caller, name, "taps.join", f"log {log_id}") as transaction:
        site = sites.get(connection := transaction.connection, name)
        placed = _join(connection, site, _get(connection, site, log_id), scans, offset_s)
        return Joined(_get(connection, site, log_id), len(placed.scans), *placed[1:])


def join_measurements(database: Database) -> None:
    """Join the scans that stations have delivered since the last time. No page need be open."""
    with database.read() as connection:
        found = tap_logs.due(connection, clock.now_us())
    for each in found:
        with database.write() as connection:
            if site := sites.find(connection, each.site, lock=True):
                # Asked again under the lock: another server may have been first.
                for due in tap_logs.due(connection, clock.now_us(), each.tap_log_id):
                    _join_measurement(connection, site, due)


def remove_spent_logs(database: Database, now_us: int) -> None:
    """Their measurements then expire like any other."""
    with database.read() as connection:
        spent = tap_logs.spent_logs(connection, now_us)
    if spent:
        with database.write() as connection:
            tap_logs.remove(connection, spent)


def _join_measurement(connection: Connection, site: sites.Site, due: tap_logs.Link) -> None:
    placed, problem = due.placed, None
    if scans := stations.scans_of(connection, due.measurement_id, by_time=True):
        try:
            with connection.begin_nested():
                placed = len(_join(connection, site, _get(connection, site, due.tap_log_id), from_records(scans)).scans)
        except (InputError, ConflictError) as error:
            problem = str(error)
    tap_logs.note_join(connection, due, placed, problem)


def _join(connection: Connection, site: sites.Site, log: TapLog, scans: Scans, offset_s: float = 0.0) -> Placed:
    transaction = OpenTransaction(connection)
    placed = place_scans(scans, log.taps.traces, f"taps-{log.id}", offset_s)
    import_id = walk_id = None
    if log.test_walk_id:
        test_walks.remove(connection, site.id, log.test_walk_id)
    if log.taps.test:
        walk_id = add_test_walk(connection, site, log.taps.name, placed.scans)
    else:
        upload = Upload(log.taps.name, placed.scans)
        import_id = import_surveys(transaction, site.name, [upload], build=False)[0].id
    if log.import_id:
        undo_import(transaction, site.name, log.import_id, build=False)
    tap_logs.note_holder(connection, log.id, import_id, walk_id)
    return placed


def _get(connection: Connection, site: sites.Site, log_id: int) -> TapLog:
    if (log := tap_logs.find(connection, site.id, log_id)) is None:
        raise NotFoundError(f"site {site.name} has no tap log {log_id}")
    return _shown(log)


def _shown(log: tap_logs.StoredLog) -> TapLog:
    awaited = None
    if link := log.link:
        awaited = Awaited(
            link.measurement_id, link.station, _state(link), link.walking, link.received, link.placed, link.problem
        )
    return TapLog(log.id, log.taps, log.import_id, log.test_walk_id, awaited)


def _state(link: tap_logs.Link) -> Literal["measuring", "joining", "waiting", "complete", "undone"]:
    if link.undone:
        return "undone"
    if link.ends_us > clock.now_us():
        return "measuring"
    if link.joined != link.received:
        return "joining"
    return "complete" if link.all_in else "waiting"
