"""Where a site is surveyed, what is heard there, and how wrong its fixes are."""

import threading

import msgspec
import numpy as np
from cachetools import LRUCache, cached

from radiofix.errors import NotFoundError
from radiofix.evaluation.footprint import building_on, lines_of
from radiofix.evaluation.heat_grid import Grid, Heat
from radiofix.evaluation.metrics import Metrics
from radiofix.model.ids import IDENTIFY, Radio
from radiofix.model.options import DEFAULTS
from radiofix.model.scans import ROW, Frame
from radiofix.radiomap.freshness import fresh_readings
from radiofix.schemas.plans import Plan
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.fieldwork.layout import on_floor, survey_positions
from radiofix.service.maps.accuracy import evaluate
from radiofix.service.site_access import usable_site
from radiofix.store import Connection, maps, plans, sites
from radiofix.store.survey import surveys
from radiofix.util.arrays import Array, owners_of

_CACHED_PLANS = 100
_SPOT = ["east", "north", "floor", "frame"]
_ERROR = np.dtype([*((name, ROW[name]) for name in _SPOT), ("error_m", "<f4")])


class ErrorHeat(msgspec.Struct, frozen=True):
    """`metrics` are the whole site's: null before any cross-validation, and `current` until the survey changes."""

    heat: Heat
    metrics: Metrics | None
    current: bool


def coverage(database: Database, caller: Caller, name: str, floor: str | None) -> Heat:
    """Scans in each square. The suggestions fill the building's widest gaps, and drawn places with no scan."""
    import shapely

    with database.read() as connection:
        site = usable_site(connection, caller, name)
        scans, outlines = survey_positions(connection, site).rows, plans.drawn_places(connection, site.id).outlines
        if not (grid := Grid.of(scans[on_floor(scans, floor) & (scans["scanned"] != 0)])):
            return Heat()
        in_metres = plans.plans_of(connection, site.id) if site.frame != Frame.WGS84 else []
        shown = [each for each in in_metres if each.placement and each.floor == (floor or None)]
        lines = [_lines_of(connection, site.id, each) for each in shown]
    grounds = [building_on(plan, its, grid.spots_m) for plan, its in zip(shown, lines, strict=True)]
    middles = [shapely.Polygon(each.corners).point_on_surface() for each in outlines if each.floor == (floor or None)]
    return grid.coverage(grounds, shapely.get_coordinates(middles))


@cached(LRUCache(_CACHED_PLANS), key=lambda _connection, _site_id, plan: plan.digest, lock=threading.Lock())
def _lines_of(connection: Connection, site_id: int, plan: Plan) -> Array:
    return lines_of(plans.picture_data(connection, site_id, plan.id) or b"")


def signal(database: Database, caller: Caller, name: str, floor: str | None, transmitter: str | None) -> Heat:
    """One transmitter's mean level where it was heard; or that of the strongest in each scan."""
    with database.read() as connection:
        site = usable_site(connection, caller, name)
        keys = [IDENTIFY[radio](transmitter)[0] for radio in Radio] if transmitter else []
        if keys and not surveys.texts_of(connection, site.id, keys):
            raise NotFoundError(f"the survey of {name} never heard {transmitter!r} - at `transmitter`")
        spots, levels_dbm = [np.empty(0, ROW)], [np.empty(0, np.float32)]
        for batch in surveys.batches(connection, site.id):
            batch = batch[on_floor(batch.rows, floor)]
            wanted = fresh_readings(batch, *Radio)
            batch = batch.keeping(wanted & np.isin(batch.readings["key"], keys) if keys else wanted)
            strongest_dbm = np.full(len(batch), np.nan, np.float32)
            np.fmax.at(strongest_dbm, owners_of(batch.offsets), batch.readings["rssi_dbm"])
            spots.append(batch.rows)
            levels_dbm.append(strongest_dbm)
    grid = Grid.of(np.concatenate(spots))
    return grid.heat(grid.means(np.concatenate(levels_dbm))) if grid else Heat()


def cross_validate(database: Database, caller: Caller, name: str) -> Metrics:
    """Locate every survey scan with a map that was built without it and its neighbours, and keep the errors."""
    with database.read() as connection:
        site = usable_site(connection, caller, name)
    outcomes = evaluate(database, name, None, {"": DEFAULTS})[""]
    found, metrics = np.zeros(len(outcomes.truth), _ERROR), outcomes.metrics()
    found[_SPOT], found["error_m"] = outcomes.truth[_SPOT], outcomes.errors_m
    data = msgspec.msgpack.encode((metrics, found.tobytes()))
    with database.write() as connection:
        if (now := sites.find(connection, name, lock=True)) and now.id == site.id:
            maps.save_validation(connection, site.id, site.survey_version, data)
    return metrics


def errors(database: Database, caller: Caller, name: str, floor: str | None) -> ErrorHeat:
    with database.read() as connection:
        site = usable_site(connection, caller, name)
        kept = maps.validation(connection, site.id)
    if kept is None:
        return ErrorHeat(Heat(), None, False)
    survey_version, packed = kept
    metrics, data = msgspec.msgpack.decode(packed, type=tuple[Metrics, bytes])
    found = np.frombuffer(data, _ERROR)
    found, heat = found[on_floor(found, floor)], Heat()
    if grid := Grid.of(found):
        means_m = grid.means(found["error_m"])
        heat = grid.heat(means_m, grid.worst(means_m))
    return ErrorHeat(heat, metrics, survey_version == site.survey_version)
