"""Signal levels in tables, which are not always dBm."""

import numpy as np

from radiofix.formats.options import ReadOptions
from radiofix.model.scans import WEAKEST_DBM
from radiofix.util.arrays import Array

NOT_HEARD = 100  # in most public data sets
MAY_BE_UNSIGNED = (
    "is positive; say `levels=unsigned` if the levels are dBm without their sign, or `levels=percent` for 0 to 100"
)


def doubtful(levels: Array, options: ReadOptions) -> int | None:
    """Where the first positive level is, if such levels are too many to be faults and nobody said what they are."""
    if options.levels or not (levels > 0).any():
        return None
    positive = (levels > 0) & (levels <= -WEAKEST_DBM) & (levels != NOT_HEARD) & (levels != 127)
    if options.not_heard is not None:
        positive &= levels != options.not_heard
    count = np.count_nonzero(positive)
    if not count or count < np.count_nonzero(audible(levels)):
        return None
    return int(positive.argmax())


def in_dbm(levels: Array, options: ReadOptions, *, wide: bool = False) -> Array:
    if options.not_heard is not None:
        levels = np.where(levels == options.not_heard, np.nan, levels)
    if options.levels == "unsigned":
        return np.where(wide & (levels == NOT_HEARD) & (options.not_heard is None), np.nan, -np.abs(levels))
    if options.levels == "percent":  # Windows' scale, from -100 to -50 dBm
        return np.where((levels > 0) & (levels <= 100), levels / 2 - 100, np.nan)
    return levels


def audible(rssi_dbm: Array) -> Array:
    mask: Array = (rssi_dbm < 0) & (rssi_dbm >= WEAKEST_DBM)
    return mask
