"""A coarse fix from the known positions of cells, for where no survey gives a better one."""

import numpy as np

from radiofix.model.fixes import Fixes, Reason, Verdict
from radiofix.model.frames import MEAN_RADIUS_M, degrees_of, normals
from radiofix.model.ids import Radio
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.radiomap.freshness import MAX_AGE_S, fresh_readings
from radiofix.radiomap.transmitters.whereabouts import HALVING_DB
from radiofix.util.arrays import Array, owners_of

# Databases give a cell that was seen once a range of 1 km, or none. It may reach much further.
_UNSTATED_RANGE_M = 5000.0
_LEAST_RANGE_M = 1000.0
_MOST_RANGE_M = 35_000.0  # the limit of GSM's timing advance


class TowerModule:
    name = Radio.CELL.label
    rank = 45

    def __init__(self, towers: Array) -> None:
        self._towers = towers
        self._keys = np.ascontiguousarray(towers["key"])

    def locate(self, scans: Scans, options: Options) -> Fixes | None:
        fresh = fresh_readings(scans, Radio.CELL, max_age_s=np.inf if options.always else MAX_AGE_S)
        found = np.minimum(self._keys.searchsorted(scans.readings["key"]), len(self._keys) - 1)
        readings = np.flatnonzero(fresh & (self._keys[found] == scans.readings["key"]))
        if not len(readings):
            return None
        towers, levels_dbm = self._towers[found[readings]], scans.readings["rssi_dbm"][readings].astype(np.float64)
        asked, starts, scan = np.unique(owners_of(scans.offsets)[readings], return_index=True, return_inverse=True)
        stated_m = np.where(towers["range_m"] > 0, towers["range_m"], _UNSTATED_RANGE_M)
        ranges_m = np.clip(stated_m, _LEAST_RANGE_M, _MOST_RANGE_M).astype(np.float64)
        points_m = normals(towers["lat"], towers["lon"]) * MEAN_RADIUS_M

        weights = np.exp2(levels_dbm / (2 * HALVING_DB)) / ranges_m**2
        # A cell that cannot be heard together with the weightiest one is wrongly listed.
        anchor = np.lexsort((-weights, scan))[starts][scan]
        used = np.linalg.norm(points_m - points_m[anchor], axis=1) <= 2 * (ranges_m + ranges_m[anchor])
        weights *= used
        centres_m = np.add.reduceat(weights[:, None] * points_m, starts) / np.add.reduceat(weights, starts)[:, None]
        # The device is within range of each cell, so the tightest of those circles bounds the error.
        bounds_m = np.where(used, ranges_m + np.linalg.norm(points_m - centres_m[scan], axis=1), np.inf)

        fixes = Fixes.blank(scans)
        rows = fixes.rows
        rows["lat"][asked], rows["lon"][asked] = degrees_of(centres_m)
        rows["radius_m"][asked] = np.minimum.reduceat(bounds_m, starts)
        rows["transmitters"][asked], rows["reason"][asked] = np.bincount(scan, used), Reason.OK
        fixes.verdicts[readings] = np.where(used, Verdict.USED, Verdict.INCONSISTENT)
        return fixes
