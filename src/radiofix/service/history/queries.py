"""What the history answers about the assets that are shared with a caller. No person is in any of it."""

import math
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from radiofix.errors import InputError, NotFoundError
from radiofix.model.frames import METRES_PER_DEGREE
from radiofix.model.records import moment
from radiofix.model.scans import DAY_US, Frame
from radiofix.schemas import assets as shapes
from radiofix.schemas.accounts import Page
from radiofix.schemas.assets import Dwell, DwellMap, Occupancy, Selection, Square, Stop, Visit
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.fieldwork.places import require_place
from radiofix.service.history.points import SETTLE_US, heard_until_us, position_of
from radiofix.service.history.retention import kept_since_us
from radiofix.service.site_access import usable_site
from radiofix.store import Connection, clock, devices, history, sites
from radiofix.store.history import OPEN_US, Period
from radiofix.util.arrays import Array

MAX_ROWS = 1_000_000


class _Scope(NamedTuple):
    assets: history.Assets
    sites: dict[int, sites.Site]
    period: Period
    now_us: int


def shared_ids(connection: Connection, caller: Caller, name: str | None, kind: str | None) -> history.Assets:
    """An asset that is not shared with a caller does not exist for them."""
    readable = devices.shared_ids(caller.user_id, caller.key_id, [caller.device, name], kind)
    if name is not None and not devices.any_of(
        connection, devices.shared_ids(caller.user_id, caller.key_id, [caller.device, name])
    ):
        raise NotFoundError(f"no asset named {name!r} is shared with you")
    return readable


def _scope(connection: Connection, caller: Caller, asked: Selection) -> _Scope:
    history.use_indexes(connection)
    assets, now_us = shared_ids(connection, caller, asked.asset, asked.kind), clock.now_us()
    usable = sites.all_sites(connection) if asked.site is None else [usable_site(connection, caller, asked.site)]
    since_us, until_us = asked.limits_us(0, now_us)
    period = Period(max(since_us, kept_since_us(connection, now_us)), min(until_us, now_us))
    return _Scope(assets, {site.id: site for site in usable if caller.may_use(site.id)}, period, now_us)


def _places(connection: Connection, scope: _Scope, place: str | None) -> list[tuple[sites.Site, list[str]]]:
    """A misspelt place is refused: it would look like an empty one."""
    found = [(site, history.visited_places(connection, site.id)) for site in scope.sites.values()]
    if place is not None:
        holders = [site for site, visited in found if place in visited]
        for site in () if holders else scope.sites.values():
            with suppress(NotFoundError):
                require_place(connection, site, place)
                holders.append(site)
        if not holders:
            raise NotFoundError(f"there is no place named {place!r} - at `place`")
        found = [(site, [place]) for site in holders]
    return found if scope.period.since_us <= scope.period.until_us else []


def track(database: Database, caller: Caller, asked: Selection, cursor: int | None, limit: int) -> Page[Stop]:
    """Of the one asset that is named, in the order of time."""
    with database.read() as connection:
        scope = _scope(connection, caller, asked)
        asset = devices.shared(connection, scope.assets)[0]
        if scope.period.since_us > scope.period.until_us:
            return Page([])
        # The point that goes on may be up to a minute behind in the database.
        period = scope.period._replace(since_us=scope.period.since_us - SETTLE_US)
        points = history.track(connection, asset.id, period, after_us=cursor, limit=limit + 1)
        last = history.points_at(connection, [asset.id]).get(asset.id)
    stops = []
    for point in points[:limit]:
        until_us = heard_until_us(point, asset.time_us) if point == last else point.until_us
        site = scope.sites.get(point.site_id or 0)
        if until_us >= scope.period.since_us and (site or (point.site_id is None and caller.may_use(None))):
            times = max(point.time_us, scope.period.since_us), min(until_us, scope.period.until_us)
            stops.append(
                Stop(moment(times[0]), moment(times[1]), site and site.name, position_of(point), point.radius_m)
            )
    return Page(stops, points[limit - 1].time_us if len(points) > limit else None)


def visits(database: Database, caller: Caller, asked: shapes.VisitQuery, cursor: int | None, limit: int) -> Page[Visit]:
    """Those that overlap the period, in the order of entering."""
    with database.read() as connection:
        scope, start = _scope(connection, caller, asked), cursor or 0
        places = sorted({name for _, names in _places(connection, scope, asked.place) for name in names})
        where = history.Where(scope.assets, list(scope.sites), places, few_assets=asked.asset is not None)
        found = history.visits_during(connection, where, scope.period, start, limit + 1)
    shown = [
        Visit(
            row.name, row.kind, scope.sites[row.site_id].name, row.place, moment(row.entered_us),
            None if row.left_us == OPEN_US else moment(row.left_us),
            (min(row.left_us, scope.now_us) - row.entered_us) / 1e6,
        )
        for row in found[:limit]
    ]  # fmt: skip
    return Page(shown, start + limit if len(found) > limit else None)


def dwell(database: Database, caller: Caller, asked: shapes.DwellQuery) -> list[Dwell]:
    """The longest first."""
    counts, times_us = Counter[tuple[str, str, str | None]](), Counter[tuple[str, str, str | None]]()
    with database.read() as connection:
        scope, by_asset = _scope(connection, caller, asked), asked.by == "asset"
        names = {row.id: row.name for row in devices.shared(connection, scope.assets)} if by_asset else {}
        for site, places in _places(connection, scope, asked.place):
            where = history.Where(scope.assets, [site.id], places, few_assets=asked.asset is not None)
            for place, device_id, count, inside_us in history.dwell(connection, where, scope.period, by_asset=by_asset):
                key = site.name, place, names.get(device_id, asked.asset)
                counts[key] += count
                times_us[key] += inside_us
    return [Dwell(*key, counts[key], inside_us / 1e6) for key, inside_us in times_us.most_common()]


def occupancy(database: Database, caller: Caller, asked: shapes.OccupancyQuery) -> list[Occupancy]:
    """Steps are counted from `since`, which by default is a day before `until`."""
    found = list[Occupancy]()
    with database.read() as connection:
        scope, step_us = _scope(connection, caller, asked), asked.step_s * 10**6
        (since_us, until_us), zones = scope.period, _places(connection, scope, asked.place)
        first_us = asked.limits_us(until_us - DAY_US, until_us)[0]
        first_us += max(since_us - first_us, 0) // step_us * step_us
        starts_us = range(first_us, until_us, step_us)
        if len(starts_us) * sum(len(places) for _, places in zones) > MAX_ROWS:
            raise InputError(f"this would be over {MAX_ROWS:,} rows; ask for one place, or longer steps - at `step_s`")
        if not (zones and starts_us):
            return []
        period, times = Period(max(first_us, since_us), until_us), [moment(each) for each in starts_us]
        edges_us = np.array([period.since_us, *starts_us[1:], until_us])
        for site, places in zones:
            where = history.Where(scope.assets, [site.id], places, few_assets=asked.asset is not None)
            spans_us = history.spans(connection, where, period)
            for place in places if asked.place is not None else sorted(spans_us):
                means, peaks = count_in_steps(spans_us.get(place, np.empty((0, 2), np.int64)), edges_us)
                steps = zip(times, means.round(3).tolist(), peaks.tolist(), strict=True)
                found += (Occupancy(site.name, place, *step) for step in steps)
    return found


def count_in_steps(spans_us: Array, edges_us: Array) -> tuple[Array, Array]:
    """The mean and the greatest number of spans [start, end), shape (n, 2), between each edge and the next."""
    starts_us, ends_us = np.sort(np.clip(spans_us, edges_us[0], edges_us[-1]), axis=0).T
    times_us = np.union1d(edges_us, [starts_us, ends_us])
    # From each time to the next, the count is those that have started less those that have ended.
    counts = (np.searchsorted(starts_us, times_us, "right") - np.searchsorted(ends_us, times_us, "right"))[:-1]
    firsts = np.searchsorted(times_us, edges_us[:-1])
    means = np.add.reduceat(counts * np.diff(times_us).astype(float), firsts) / np.diff(edges_us)
    return means, np.maximum.reduceat(counts, firsts)


def dwell_map(database: Database, caller: Caller, asked: shapes.DwellMapQuery) -> DwellMap:
    """Where in a site the assets stood, and for how long."""
    if asked.site is None:
        raise InputError("`site` is missing")
    with database.read() as connection:
        scope = _scope(connection, caller, asked)
        (site,), axes, size = scope.sites.values(), ("x_m", "y_m"), (asked.side_m, asked.side_m)
        if site.frame == Frame.WGS84:
            lat = history.any_latitude(connection, scope.assets, site.id, scope.period) or 0
            tall = asked.side_m / METRES_PER_DEGREE
            axes, size = ("lon", "lat"), (tall / math.cos(math.radians(min(abs(round(lat)), 89))), tall)
        found = history.dwell_by_square(connection, scope.assets, site.id, scope.period, axes, size)
    squares = (Square(row.floor, (row.east * size[0], row.north * size[1]), int(row.dwell_us) / 1e6) for row in found)
    return DwellMap(size, [each for each in squares if each.dwell_s > 0])
