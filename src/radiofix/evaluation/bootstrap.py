"""Confidence intervals by a percentile bootstrap that draws whole traces, since their scans are near copies."""

import numpy as np

from radiofix.model.scans import Scans
from radiofix.radiomap.groups import position_groups, trace_groups
from radiofix.util.arrays import Array, group_by

DRAWS = 2000
# With fewer, there are too few different draws, and an interval comes out far too narrow.
LEAST_TRACES = 5

Interval = tuple[float, float]


def trace_numbers(queries: Scans) -> Array:
    """Scans that name no trace count as one for each position."""
    traced = queries.rows["trace"] != 0
    return group_by(traced, np.where(traced, trace_groups(queries), position_groups(queries)))[1]


def interval(values: Array, traces: Array, quantile: float | None = None, seed: int = 0) -> Interval | None:
    """The 95% interval of the mean, or of a quantile, of the values that are not NaN."""
    present = np.flatnonzero(~np.isnan(values))
    present = present[np.argsort(values[present])]
    values, (distinct, traces) = values[present], np.unique(traces[present], return_inverse=True)
    if (count := len(distinct)) < LEAST_TRACES:
        return None
    rng, sums, sizes = np.random.default_rng(seed), np.bincount(traces, values), np.bincount(traces)
    found = np.empty(DRAWS)
    for draw in range(DRAWS):
        times = np.bincount(rng.integers(count, size=count), minlength=count)
        if quantile is None:
            found[draw] = (times * sums).sum() / (times * sizes).sum()
        else:
            # As NumPy's quantile of the drawn values: between the two around rank (n − 1) q.
            ends = times[traces].cumsum()
            rank = (ends[-1] - 1) * quantile
            below, above = values[ends.searchsorted([int(rank), int(np.ceil(rank))], "right")]
            found[draw] = below + rank % 1 * (above - below)
    low, high = np.quantile(found, [0.025, 0.975]).tolist()
    return low, high
