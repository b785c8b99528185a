"""Google's and Ichnaea's geolocate: a position on the globe, or none."""

import asyncio
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from cachetools import TTLCache
from msgspec.structs import replace as replace_fields

from radiofix.formats.cells import Cell
from radiofix.formats.vendors.ichnaea import Query
from radiofix.model.frames import degrees_of, normals, separations_m
from radiofix.model.ids import IDENTIFY, Radio, text_key
from radiofix.model.options import Options
from radiofix.model.records import from_records
from radiofix.model.scans import Frame
from radiofix.model.structs import Fix, Reading, Scan
from radiofix.radiomap.freshness import STALE_AFTER_S
from radiofix.runtime import locate_requests
from radiofix.runtime.worker import Worker
from radiofix.service.access.callers import Caller
from radiofix.service.maps.stored_maps import Loaded, Maps
from radiofix.store.survey import surveys
from radiofix.util.arrays import Array

# The map knows only some of an area's cells, and the device is at another. Ichnaea's lower limit.
LEAST_AREA_RADIUS_M = 50_000.0
# For a cell with no level. On two public sets, the radius then held 98% and 100% of fixes, up from 87% and 67%.
LEAST_CELL_RADIUS_M = 1000.0
# For Wi-Fi with no levels. It held 99.9% of fixes on each of five public indoor sets, and 96% in the worst of three
# simulated towns, where 50 m held 81%.
LEAST_UNMEASURED_RADIUS_M = 100.0
CELL_REACH_M = 5000.0  # as for a tower whose range is not stated
_CELLS_AN_AREA, _AREAS_A_QUERY = 32, 4
_AREAS_CACHED, _AREA_LIFETIME_S = 10_000, 600
# Searching a site for an area that is not cached takes milliseconds, so each account has an allowance.
_SEARCHES_PER_S, _SEARCHES_AT_ONCE, _TOWERS_A_SEARCH = 200, 2000, 200_000
_MIDDLING_DBM = -90.0
_PLAINLY, _UNOBSERVED, _BEST_GUESS = (
    locate_requests.Request(),
    locate_requests.Request(observed=False),
    Options(always=True),
)
_GUESSING = _UNOBSERVED._replace(options=_BEST_GUESS)
_RADIOS = ("wifi", "ble", "cell")


class Located(NamedTuple):
    lat: float
    lon: float
    radius_m: float
    by_area: bool = False


class Geolocator:
    """One for each worker. It runs on the event loop."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._loaded: Mapping[str, Loaded] | None = None
        self._on_globe: list[Loaded] = []
        self._limited: dict[Caller, Caller] = {}
        self._areas: TTLCache[tuple[int, int, str], Array] = TTLCache(_AREAS_CACHED, _AREA_LIFETIME_S)

    async def locate(self, caller: Caller, query: Query) -> Located | None:
        # A gateway key's own device would be followed, and a scan here may be of any age.
        caller = self._on_the_globe(replace(caller, device=None) if caller.device else caller)
        if found := await self._from_readings(caller, query):
            return found
        if query.area_fallback:
            for cell in list({cell.area_id: cell for cell in query.areas}.values())[:_AREAS_A_QUERY]:
                for spelling in cell._replace(cell=max(cell.cell, 1)).spellings() or [cell]:
                    if len(known := await self._cells_in(caller, spelling.area_id)):
                        return _around(known)
        return None

    async def _from_readings(self, caller: Caller, query: Query) -> Located | None:
        """The best evidence is tried first. Clients remember a 404, so whatever was sent gets its turn."""
        given = respelt(self._worker.maps, caller, query.scan)
        scan, off_survey = _when_taken(given), False
        unmeasured: dict[str, Any] = {radio: getattr(scan, radio) for radio in query.assumed}
        measured = replace_fields(scan, **dict.fromkeys(unmeasured)) if unmeasured else scan
        attempts = [(measured, _PLAINLY if query.measured and scan is given else _UNOBSERVED)]
        if unmeasured:
            attempts.insert(1 if measured.wifi or measured.ble else 0, (Scan(**unmeasured), _GUESSING))
        for each, request in attempts:
            fix = await self._fix(caller, each, request)
            if fix.reason in ("stale_readings", "too_few_transmitters") and (ageless := _ageless(each)) != each:
                fix = await self._fix(caller, ageless, request._replace(observed=False))
            least_m = LEAST_CELL_RADIUS_M if fix.source == "cell" and not query.measured else 0
            if found := _located(fix, LEAST_UNMEASURED_RADIUS_M if request is _GUESSING else least_m):
                return found
            off_survey |= fix.reason == "outside_survey"
        if off_survey and scan.cell:
            # Off the surveyed streets, the device is still within reach of a cell that was heard on them.
            return _located(await self._fix(caller, Scan(cell=scan.cell, partial=True), _GUESSING), CELL_REACH_M)
        return None

    async def _fix(self, caller: Caller, scan: Scan, request: locate_requests.Request) -> Fix:
        return (await locate_requests.locate(self._worker, caller, from_records([scan]), request))[0]

    def _on_the_globe(self, caller: Caller) -> Caller:
        """A site in local metres alone could not answer, so it must not win the query either."""
        if (loaded := self._worker.maps.loaded) is not self._loaded or len(self._limited) > _AREAS_CACHED:
            self._loaded, self._limited = loaded, {}
            self._on_globe = [e for e in loaded.values() if e.site.frame == Frame.WGS84 or e.site.control_points]
        if len(self._on_globe) == len(loaded):
            return caller
        if not (limited := self._limited.get(caller)):
            site_ids = frozenset(filter(caller.may_use, (each.site.id for each in self._on_globe)))
            limited = self._limited[caller] = replace(caller, site_ids=site_ids)
        return limited

    async def _cells_in(self, caller: Caller, area_id: str) -> Array:
        parts = [np.empty((0, 2))]
        for loaded in self._on_globe:
            site, its_map = loaded.site, loaded.locator.site
            if caller.may_use(site.id) and (Radio.CELL in its_map.layers or len(its_map.towers)):
                if (known := self._areas.get(key := (site.id, site.map_version, area_id))) is None:
                    cost = 1 + len(its_map.towers) / _TOWERS_A_SEARCH
                    self._worker.buckets.take(("areas", caller.user_id), _SEARCHES_PER_S, _SEARCHES_AT_ONCE, cost)
                    work = self._worker.locating_threads.submit(_cells_of_site, self._worker, loaded, area_id)
                    known = self._areas[key] = await asyncio.wrap_future(work)
                parts.append(known)
        return np.concatenate(parts)


def _when_taken(scan: Scan) -> Scan:
    """Each radio that is stale as a whole has its ages counted from its freshest reading. A fresh scan is returned."""
    for radio in _RADIOS:
        readings = getattr(scan, radio)
        if readings and readings[0].age_s and (late_s := min(each.age_s or 0 for each in readings)) > STALE_AFTER_S:
            scan = replace_fields(scan, **{radio: [replace_fields(e, age_s=e.age_s - late_s) for e in readings]})
    return scan


def _ageless(scan: Scan) -> Scan:
    lists = {radio: [replace_fields(each, age_s=None) for each in getattr(scan, radio) or ()] for radio in _RADIOS}
    return replace_fields(scan, **{radio: readings or None for radio, readings in lists.items()})


def _located(fix: Fix, least_m: float) -> Located | None:
    if (at := fix.position) and at.lat is not None and at.lon is not None and fix.radius_m:
        return Located(at.lat, at.lon, max(fix.radius_m, least_m))
    return None


def respelt(maps: Maps, caller: Caller, scan: Scan) -> Scan:
    """With each cell under the technology by which the maps know it. Trackers call every cell GSM."""
    if not scan.cell:
        return scan
    usable = [each.locator.site for each in maps.loaded.values() if caller.may_use(each.site.id)]
    indexes = [site.layers[Radio.CELL].index.keys for site in usable if Radio.CELL in site.layers]
    indexes += [site.towers["key"] for site in usable if len(site.towers)]

    def is_known(id_: str) -> bool:
        key = IDENTIFY[Radio.CELL](id_)[0]
        # Not `searchsorted`, which would first copy a column of towers.
        return any((at := bisect_left(keys, key)) < len(keys) and keys[at] == key for keys in indexes)

    def as_known(reading: Reading) -> Reading:
        if is_known(reading.id):
            return reading
        others = (each.id for each in Cell.named(reading.id).spellings()[1:])
        return replace_fields(reading, id=next(filter(is_known, others), reading.id))

    return replace_fields(scan, cell=list(map(as_known, scan.cell)))


def _cells_of_site(worker: Worker, loaded: Loaded, area_id: str) -> Array:
    """Latitudes and longitudes, shape (n, 2): of imported towers, and of where surveyed cells are heard."""
    towers = loaded.locator.site.towers
    towers = towers[towers["area"] == text_key(area_id)]
    with worker.database.read() as connection:
        ids = surveys.cells_named(connection, loaded.site.id, f"{area_id}:", _CELLS_AN_AREA)
    known = np.column_stack([towers["lat"], towers["lon"]])
    if ids:
        alone = from_records(Scan(cell=[Reading(each, _MIDDLING_DBM)], partial=True) for each in ids)
        known = np.concatenate([known, worker.maps.locate(alone, frozenset({loaded.site.id}), _BEST_GUESS).lat_lon])
    on_globe: Array = known[~np.isnan(known[:, 0])]
    return on_globe


def _around(cells: Array) -> Located:
    """Medians and a percentile, since public tower lists hold strays."""
    lat, lon = cells[:, 0].copy(), cells[:, 1].copy()
    middle = [float(each) for each in degrees_of(np.median(normals(lat, lon), axis=0))]
    apart_m = separations_m(lat, lon, np.full(len(lat), middle[0]), np.full(len(lat), middle[1]))
    radius_m = max(float(np.percentile(apart_m, 95)), LEAST_AREA_RADIUS_M)
    return Located(round(middle[0], 5), round(middle[1], 5), round(radius_m), by_area=True)
