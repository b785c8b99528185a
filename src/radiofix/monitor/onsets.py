"""When a change began. Recent scans may come from before it and after, and only the later ones should judge."""

import numpy as np

from radiofix.monitor.likelihood import CHANGE_COST
from radiofix.monitor.posterior import Posterior
from radiofix.util.arrays import Array


def onsets_of(posterior: Posterior, gains: Array) -> Array:
    """[row] the first scan that counts, from the ratios [row, scan] against the pattern in use.

    That is where their sum to the end is greatest (Page's CUSUM), if earlier scans from the same squares said the
    opposite. Otherwise the map may only be wrong where the traffic has got to, and all scans count.
    """
    to_the_end = np.cumsum((np.clip(gains, -1, 1) * posterior.weights)[:, ::-1], axis=1)[:, ::-1]
    starts = to_the_end.argmax(axis=1)
    rows = np.flatnonzero(to_the_end.max(axis=1) > to_the_end[:, 0] + CHANGE_COST)
    later = np.arange(gains.shape[1]) >= starts[rows, None]
    revisited = (posterior.by_square(later) > 0)[:, posterior.squares]
    changed = posterior.evidence(gains[rows] * later) > CHANGE_COST
    changed &= posterior.evidence(gains[rows] * (~later & revisited)) < -CHANGE_COST
    onsets = np.zeros(len(gains), int)
    onsets[rows[changed]] = starts[rows[changed]]
    return onsets
