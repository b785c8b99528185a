"""Which transmitters are one physical device. A router's BSSIDs move together, and count as one."""

import numpy as np

from radiofix.model.ids import FAMILY_BITS
from radiofix.radiomap.points import Postings
from radiofix.radiomap.survey import Survey
from radiofix.util.arrays import Array, frozen
from radiofix.util.jit import kernel

# How closely two transmitters' levels must rise and fall together over the survey.
# Related addresses need little, since two bands fade differently; it only tells apart routers numbered in a row.
_RELATED = 0.5
_UNRELATED = 0.95
_MOST_SCANS = 3000
_NEAR_DB = 6.0


def routers_of(survey: Survey) -> Array:
    """For each transmitter, the number of the one that stands for its router."""
    scans = survey.scans.take(np.arange(0, survey.scans.rows, -(-survey.scans.rows // _MOST_SCANS)))
    postings = Postings.of(scans, len(survey.keys))
    levels_dbm = scans.entries["rssi_dbm"]
    heights_db = (levels_dbm - levels_dbm.min(initial=0) + 1)[postings.entries].astype(np.float64)
    families = survey.keys >> FAMILY_BITS
    order = np.argsort(-np.diff(postings.offsets), kind="stable")
    routers, pattern = np.full(len(order), -1, np.int32), np.zeros(scans.rows)
    _group(order, families, postings.offsets, postings.rows, heights_db, scans.offsets, scans.entries, pattern, routers)
    return frozen(routers)


@kernel
def _group(
    order: Array,
    families: Array,
    postings: Array,
    rows: Array,
    heights_db: Array,
    offsets: Array,
    entries: Array,
    pattern: Array,
    routers: Array,
) -> None:
    """The most heard transmitter that has no router yet founds one, and takes in its likes."""
    for leader in order:
        if routers[leader] >= 0:
            continue
        routers[leader] = leader
        first, end = postings[leader], postings[leader + 1]
        total, squares, peak = 0.0, 0.0, first
        for at in range(first, end):
            pattern[rows[at]] = heights_db[at]
            total, squares = total + heights_db[at], squares + heights_db[at] ** 2
            peak = at if heights_db[at] > heights_db[peak] else peak
        for step in (-1, 1):
            other = leader + step
            while 0 <= other < len(order) and families[other] == families[leader]:
                # What is too seldom heard to tell is judged by its address.
                rare = postings[other + 1] - postings[other] < 0.25 * (end - first) or end - first < 5
                likeness = _correlation(pattern, total, squares, rows, heights_db, postings[other], postings[other + 1])
                if routers[other] < 0 and likeness > (0.0 if rare else _RELATED):
                    routers[other] = leader
                other += step
        heard = entries[offsets[rows[peak]] : offsets[rows[peak] + 1]] if end - first >= 10 else entries[:0]
        level_dbm = 0.0
        for entry in heard:
            level_dbm = entry["rssi_dbm"] if entry["transmitter"] == leader else level_dbm
        for entry in heard:
            other = entry["transmitter"]
            if routers[other] < 0 and abs(entry["rssi_dbm"] - level_dbm) <= _NEAR_DB:
                likeness = _correlation(pattern, total, squares, rows, heights_db, postings[other], postings[other + 1])
                routers[other] = leader if likeness > _UNRELATED else -1
        for at in range(first, end):
            pattern[rows[at]] = 0.0


@kernel
def _correlation(
    pattern: Array, total: float, squares: float, rows: Array, heights_db: Array, first: int, end: int
) -> float:
    """Pearson's, over all scans with unheard as zero. 1 where the survey cannot tell."""
    other_total = other_squares = products = 0.0
    for at in range(first, end):
        other_total += heights_db[at]
        other_squares += heights_db[at] ** 2
        products += heights_db[at] * pattern[rows[at]]
    count = len(pattern)
    variances = (squares - total**2 / count) * (other_squares - other_total**2 / count)
    return (products - total * other_total / count) / variances**0.5 if variances > 1e-6 else 1.0
