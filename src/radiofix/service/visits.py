"""Followed devices' visits, as their fixes are stored and as they fall silent; and the visits in a log."""

import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from radiofix.errors import InputError
from radiofix.model.fixes import Fixes
from radiofix.model.records import moment
from radiofix.model.scans import NO_TIME
from radiofix.model.structs import Fix
from radiofix.positioning.visits import SILENCE_S, Place, Presence, Visit, Votes, Zones, advance, ended, visits_of
from radiofix.schemas.messages import Event
from radiofix.service import Database
from radiofix.service.access.callers import EVENTS, RESTORES
from radiofix.service.events import Published, publish
from radiofix.service.rules import alerts_about
from radiofix.store import Connection, history, plans, sites, versions, visits

_zones: LRUCache[Hashable, tuple[Hashable, Zones]] = LRUCache(1000)
_lock = threading.Lock()
_NO_SITE = Zones()


class Heard(NamedTuple):
    """A fix of a followed device. An asset has no `user_id`."""

    device_id: int
    user_id: int | None
    name: str
    site_id: int | None
    time_us: int
    fix: Fix


class _Change(NamedTuple):
    device_id: int
    user_id: int | None
    site_id: int
    place: str
    entered_us: int
    left_us: int | None
    news: Published


class LoggedVisit(msgspec.Struct, frozen=True):
    device: str | None
    trace: str | None
    site: str
    place: str
    entered: datetime
    left: datetime
    duration_s: float


def follow_visits(
    connection: Connection, heard: Sequence[Heard], latest_us: Mapping[int, int]
) -> list[list[Published]]:
    """The events that each fix causes, given the time of each device's fix before these. Needs the lock of EVENTS."""
    known = {site.id: site for site in sites.all_sites(connection)}
    device_ids = {each.device_id for each in heard}
    before, heard_us = _presences(connection, known, device_ids), dict(latest_us)
    after, site_ids, news = before.copy(), {site.name: site.id for site in known.values()}, []
    all_votes = _votes(connection, [known.get(each.site_id or 0) for each in heard], [each.fix for each in heard])
    for (device_id, user_id, name, _, time_us, _), votes in zip(heard, all_votes, strict=True):
        changes, gap_us = list[Visit](), time_us - heard_us.get(device_id, time_us)
        if gap_us >= 0:  # a backlog does not move a device into the past
            after[device_id], changes = advance(after[device_id], heard_us.get(device_id), time_us, votes)
            heard_us[device_id] = time_us
        silent = gap_us > SILENCE_S * 10**6
        news.append([_change(each, site_ids[each.site], device_id, user_id, name, silent) for each in changes])
    changed = [device_id for device_id in device_ids if after[device_id] != before[device_id]]
    new = [
        {"device_id": device_id, "site_id": site_ids[site], "place": place, **presence._asdict()}
        for device_id in changed
        for (site, place), presence in after[device_id].items()
    ]
    visits.replace_presences(connection, changed, new)
    return _recorded(connection, news)


def end_silent_visits(database: Database, now_us: int) -> None:
    """Silence is timed by the server's clock, so that a device whose own is slow does not seem silent."""
    since_us = now_us - SILENCE_S * 10**6
    with database.read() as connection:  # an idle server writes nothing
        if not visits.silent_devices(connection, since_us):
            return
    with database.write() as connection:
        versions.advance(connection, EVENTS)
        silent, known = (
            visits.silent_devices(connection, since_us),
            {each.id: each for each in sites.all_sites(connection)},
        )
        before = _presences(connection, known, device_ids := [row.id for row in silent])
        site_ids = {site.name: site.id for site in known.values()}
        news = [
            _change(each, site_ids[each.site], row.id, row.user_id, row.name, silent=True)
            for row in silent
            for each in ended(before[row.id], row.time_us or 0)
        ]
        visits.replace_presences(connection, device_ids, [])
        publish(connection, _recorded(connection, [news])[0])


def current_places(connection: Connection, device_ids: Iterable[int]) -> dict[int, str]:
    """The innermost place that each device is visiting, if any."""
    known = {site.id: site for site in sites.all_sites(connection)}
    inside = defaultdict(list)
    for row in sorted(visits.presences_of(connection, device_ids), key=lambda row: row.entered_us or 0):
        if row.entered_us is not None and row.site_id in known:
            inside[row.device_id, row.site_id].append(row.place)
    zones = {site_id: _zones_of(connection, known[site_id]) for site_id in {site_id for _, site_id in inside}}
    return {device_id: zones[site_id].innermost(places) for (device_id, site_id), places in inside.items()}


def visits_in_log(database: Database, found: Fixes, silence_s: float = SILENCE_S) -> list[LoggedVisit]:
    """Each device and trace is taken alone. In the order in which they began."""
    scans, fixes = found.queries, list(found)
    if (untimed := scans.rows["time_us"] == NO_TIME).any():
        raise InputError(f"visits need the time of every scan, and scan {untimed.argmax() + 1} has none")
    with database.read() as connection:
        known = {site.name: site for site in sites.all_sites(connection)}
        votes = _votes(connection, [known.get(fix.site or "") for fix in fixes], fixes)
    tracks = defaultdict(list)
    for at, (device, trace, time_us) in enumerate(scans.rows[["device", "trace", "time_us"]].tolist()):
        if fixes[at].status == "ok":
            tracks[scans.texts.get(device), scans.texts.get(trace)].append((time_us, at))
    logged = []
    for (device, trace), track in tracks.items():
        times_us, which = zip(*sorted(track), strict=True)
        for site, place, entered_us, left_us in visits_of(times_us, [votes[at] for at in which], silence_s):
            entered, left = moment(entered_us), moment(left_us or entered_us)
            logged.append(LoggedVisit(device, trace, site, place, entered, left, (left - entered).total_seconds()))
    return sorted(logged, key=lambda each: each.entered)


def _presences(
    connection: Connection, known: Mapping[int, sites.Site], device_ids: Iterable[int]
) -> defaultdict[int, dict[Place, Presence]]:
    found = defaultdict[int, dict[Place, Presence]](dict)
    for device_id, site_id, place, *belief in visits.presences_of(connection, device_ids):
        if site_id in known:  # or else it has been deleted
            found[device_id][known[site_id].name, place] = Presence(*belief)
    return found


def _votes(connection: Connection, their_sites: Sequence[sites.Site | None], fixes: Sequence[Fix]) -> list[Votes]:
    by_site, votes = defaultdict(list), dict[int, Votes]()
    for at, site in enumerate(their_sites):
        by_site[site].append(at)
    for site, which in by_site.items():
        zones = _zones_of(connection, site) if site else _NO_SITE
        votes.update(zip(which, zones.votes([fixes[at] for at in which]), strict=True))
    return [votes[at] for at in range(len(fixes))]


def _zones_of(connection: Connection, site: sites.Site) -> Zones:
    key = connection.engine, site.id
    version = site.name, site.survey_version, versions.current(connection).get(RESTORES)
    with _lock:
        if key not in _zones or _zones[key][0] != version:
            _zones[key] = version, Zones(site.name, site.frame, plans.drawn_places(connection, site.id).outlines)
        return _zones[key][1]


def _change(visit: Visit, site_id: int, device_id: int, user_id: int | None, name: str, silent: bool) -> _Change:
    device, asset = (name, None) if user_id else (None, name)
    entered = moment(visit.entered_us)
    if visit.left_us is None:
        event = Event("enter", entered, device, asset, visit.site, visit.place)
    else:
        data = {"reason": "silence"} if silent else None
        event = Event(
            "leave", moment(visit.left_us), device, asset, visit.site, visit.place, data=data, entered=entered
        )
    return _Change(device_id, user_id, site_id, *visit[1:], Published(event, site_id, device_id, user_id))


def _recorded(connection: Connection, changes: list[list[_Change]]) -> list[list[Published]]:
    """Adds them to the assets' history. Returns their events, each followed by what it sets off."""
    history.keep_visits(connection, [each for part in changes for each in part])
    alerts = iter(alerts_about(connection, [each.news for part in changes for each in part]))
    return [[each for change in part for each in (change.news, *next(alerts))] for part in changes]
