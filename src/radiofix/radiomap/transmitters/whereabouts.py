"""Where each transmitter probably stands: the middle of where it was heard, weighted by strength."""

import numpy as np

from radiofix.radiomap.observations import Observations
from radiofix.util.arrays import Array, frozen, owners_of

# `spread_m` is the root mean square distance of those spots from it; 0 where it was heard at none.
WHEREABOUTS = np.dtype([("x_m", "<f4"), ("y_m", "<f4"), ("spread_m", "<f4")])
HALVING_DB = 6.0  # a reading this much weaker counts half as much


def whereabouts_of(spots: Array, heard: Observations, weights: Array, transmitters: int, width_m: float) -> Array:
    """From points at `spots`, each with a weight."""
    point, number = owners_of(heard.offsets), heard.entries["transmitter"]
    pulls = weights[point] * np.exp2(heard.entries["rssi_dbm"] / HALVING_DB)
    totals = np.bincount(number, pulls, transmitters)
    pulls /= np.where(totals > 0, totals, 1)[number]
    found = np.zeros(transmitters, WHEREABOUTS)
    squares = np.zeros(transmitters)
    for axis in ("x_m", "y_m"):
        along_m = spots[axis][point]
        found[axis] = np.bincount(number, pulls * along_m, transmitters)
        squares += np.bincount(number, pulls * (along_m - found[axis][number]) ** 2, transmitters)
    # One heard once or twice seems to reach nowhere, so each starts as if it had the usual spread twice.
    sightings = np.bincount(number, weights[point] > 0, transmitters)
    usual = np.median(squares[sightings > 2]) if (sightings > 2).any() else 0.0
    found["spread_m"] = np.sqrt((squares * sightings + 2 * usual) / (sightings + 2) + width_m**2) * (totals > 0)
    return frozen(found)
