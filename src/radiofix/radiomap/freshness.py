"""Phones repeat cached readings from where they were before. This decides which are too old to use."""

import numpy as np

from radiofix.model.ids import Radio
from radiofix.model.scans import Scans
from radiofix.util.arrays import Array
from radiofix.util.jit import kernel

# Counted from the scan's freshest reading, so that a scan that is late as a whole still counts.
# On walks through a mall, 10 s did better than 4 s and than no limit.
STALE_AFTER_S = 10.0
MAX_AGE_S = 60.0


@kernel
def radio_span(readings: Array, first: int, end: int, first_key: int, end_key: int) -> tuple[int, int]:
    """The part of one scan's readings that belongs to one radio."""
    while first < end and readings[first]["key"] < first_key:
        first += 1
    while end > first and readings[end - 1]["key"] >= end_key:
        end -= 1
    return first, end


@kernel
def age_limit_s(readings: Array, first: int, end: int, max_age_s: float) -> float:
    """Readings older than this are stale. One with no age is fresh."""
    freshest_s = np.inf
    for at in range(first, end):
        age_s = readings[at]["age_s"]
        freshest_s = min(freshest_s, age_s if age_s > 0 else 0.0)
    return min(freshest_s + STALE_AFTER_S, max_age_s)


@kernel
def _mark_fresh(offsets: Array, readings: Array, first_key: int, end_key: int, max_age_s: float, fresh: Array) -> None:
    for scan in range(len(offsets) - 1):
        first, end = radio_span(readings, offsets[scan], offsets[scan + 1], first_key, end_key)
        limit_s = age_limit_s(readings, first, end, max_age_s)
        for at in range(first, end):
            fresh[at] = not readings[at]["age_s"] > limit_s


def fresh_readings(scans: Scans, *radios: Radio, max_age_s: float = MAX_AGE_S) -> Array:
    """A mask of the readings that belong to these radios and are not stale."""
    fresh = np.zeros(len(scans.readings), bool)
    for radio in radios:
        _mark_fresh(scans.offsets, scans.readings, radio.first_key, radio.end_key, max_age_s, fresh)
    return fresh
