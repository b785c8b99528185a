"""Which scans of an old survey a new one covers."""

import numpy as np
import scipy

from radiofix.model.ids import Radio
from radiofix.model.scans import Frame
from radiofix.radiomap.tile_plan import metres_of
from radiofix.util.arrays import Array, group_by

# A new scan covers as far as the new survey's own spacing, within these limits.
_LEAST_M = 2.0
_MOST_M = {Frame.LOCAL: 10.0, Frame.WGS84: 30.0}
_APART_M = 1e9  # keeps floors and rooms apart in one tree


def covered(old: Array, new: Array) -> Array:
    """For each old ROW, the bits of the radios that a new one scanned near it, or in the same unmapped place."""
    rows = np.concatenate([old, new])
    levels = group_by(rows["building"], rows["floor"], rows["place"] * (rows["frame"] == Frame.NONE))[1]
    points = np.column_stack([metres_of(rows), levels * _APART_M])
    bits = np.zeros(len(old), int)
    for radio in Radio:
        fresh = np.unique(points[len(old) :][new["scanned"] & radio.bit != 0].round(1), axis=0)
        if len(fresh):
            tree = scipy.spatial.KDTree(fresh)
            gaps_m = tree.query(fresh, k=[2])[0]
            spacing_m = np.median(np.where(gaps_m < _APART_M, gaps_m, 0))
            reach_m = np.clip(spacing_m, _LEAST_M, _MOST_M.get(rows["frame"].max(), _LEAST_M))
            bits |= radio.bit * (tree.query(points[: len(old)], distance_upper_bound=reach_m)[0] < np.inf)
    found: Array = bits & old["scanned"]
    return found
