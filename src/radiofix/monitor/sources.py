"""Where transmitters stand, judged by where they are loud, and how far apart two squares are."""

import math
from typing import NamedTuple

import numpy as np

from radiofix.model.frames import METRES_PER_DEGREE
from radiofix.radiomap.survey import SPOT
from radiofix.util.arrays import Array, offsets_of

# In free space and at the legal limit, nothing is louder than this at 1 m, less 20 dB for each tenfold distance.
LOUDEST_DBM = -18.0


class Sources(NamedTuple):
    """By transmitter. One that was heard nowhere has no `loudest`, which is then -1."""

    loudest: Array  # the number of its loudest sighting
    spots: Array  # the middle of the loud sightings around that one
    reach_m: Array  # how far from there it was heard
    roaming: Array  # it was too loud in too many places to have stood in one, or in two


def sources_of(owners: Array, count: int, spots: Array, levels_dbm: Array, error_m: float) -> Sources:
    """Transmitter `owners[i]` was heard at `spots[i]`. The owners ascend, and are below `count`."""
    found = Sources(np.full(count, -1), np.zeros(count, SPOT), np.zeros(count), np.zeros(count, bool))
    heard, numbers, sightings = np.unique(owners, return_inverse=True, return_counts=True)
    if not len(heard):
        return found
    starts, x_m, y_m = offsets_of(sightings)[:-1], spots["x_m"].copy(), spots["y_m"].copy()
    range_m = 10 ** ((LOUDEST_DBM - levels_dbm) / 20)

    def around_loudest(among: Array) -> tuple[Array, Array, Array]:
        """Each transmitter's loudest sighting; each sighting's distance from it; and whether one source gives both."""
        levels = np.where(among, levels_dbm, -np.inf)
        is_peak = levels == np.maximum.reduceat(levels, starts)[numbers]
        peak = np.maximum.reduceat(np.where(is_peak, np.arange(len(levels)), 0), starts)
        away_m = np.hypot(x_m - x_m[peak][numbers], y_m - y_m[peak][numbers])
        return peak, away_m, away_m <= range_m + range_m[peak][numbers] + 3 * error_m

    peak, away_m, explained = around_loudest(np.ones(len(owners), bool))
    unexplained = np.bincount(numbers, ~explained & ~around_loudest(~explained)[2])
    found.roaming[heard] = unexplained >= np.maximum(4, sightings / 5)
    found.loudest[heard], found.spots[heard] = peak, spots[peak]
    found.reach_m[heard] = np.maximum.reduceat(away_m * explained, starts)
    # Weighted by the square of the power, so that only the spots around the peak count.
    weights = (range_m[peak][numbers] / range_m) ** 4 * explained * (spots["floor"] == spots["floor"][peak][numbers])
    for axis, along_m in (("x_m", x_m), ("y_m", y_m)):
        found.spots[axis][heard] = np.bincount(numbers, weights * along_m) / np.bincount(numbers, weights)
    return found


def source_of(squares: Array, geographic: bool, error_m: float) -> tuple[Array, float, bool]:
    """From squares of which one at least heard it: a square where it stands, its reach, and whether it roams."""
    heard = squares[squares["rate"] > 0]
    east_m, north_m = _metres_per_unit(heard[0], geographic)
    spots = np.zeros(len(heard), SPOT)
    spots["x_m"], spots["y_m"] = _offsets_m(heard[0], heard, geographic)
    spots["floor"] = np.unique(heard["building"] ^ heard["floor"] ^ heard["room"], return_inverse=True)[1]
    # The loudest square may rest on one misplaced scan, so it counts no more than the next.
    levels_dbm = np.minimum(heard["rssi_dbm"], np.sort(heard["rssi_dbm"])[-2:][0], dtype=float)
    found = sources_of(np.zeros(len(heard), int), 1, spots, levels_dbm, error_m)
    source, peak = heard[found.loudest], spots[found.loudest]
    source["east"] += (found.spots["x_m"] - peak["x_m"]) / east_m
    source["north"] += (found.spots["y_m"] - peak["y_m"]) / north_m
    return source, float(found.reach_m[0]), bool(found.roaming[0])


def apart_m(one: Array, other: Array, geographic: bool) -> float:
    """Between two squares; infinite between floors or rooms."""
    if any(one[name] != other[name] for name in ("building", "floor", "room")):
        return math.inf
    return ground_m(one, other, geographic)


def ground_m(one: Array, other: Array, geographic: bool) -> float:
    """Between two squares, whatever their floors."""
    return 0.0 if one["room"] else math.hypot(*_offsets_m(one, other, geographic))


def _offsets_m(origin: Array, squares: Array, geographic: bool) -> tuple[Array, Array]:
    """East and north of one square, also across the date line."""
    east_m, north_m = _metres_per_unit(origin, geographic)
    eastward = squares["east"] - origin["east"]
    eastward = (eastward + 180) % 360 - 180 if geographic and not origin["room"] else eastward
    return eastward * east_m, (squares["north"] - origin["north"]) * north_m


def _metres_per_unit(square: Array, geographic: bool) -> tuple[float, float]:
    """Of `east` and `north`, around this square."""
    if geographic and not square["room"]:
        return METRES_PER_DEGREE * float(np.cos(np.radians(square["north"]))), METRES_PER_DEGREE
    return 1.0, 1.0
