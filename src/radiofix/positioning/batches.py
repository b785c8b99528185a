"""Locating a large batch on every core."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from radiofix.model.fixes import Fixes
from radiofix.model.scans import Scans
from radiofix.util.threads import spread, thread_count

# A part of this many readings takes a millisecond or more, which pays for a thread.
_LEAST_READINGS = 5000


def in_parts(locate: Callable[[Scans], Fixes], queries: Scans) -> Fixes:
    """What `locate(queries)` gives, provided that it answers each query by itself."""
    count = min(len(queries.readings) // _LEAST_READINGS, len(queries.rows))
    if count < 2 or (count := min(count, thread_count())) < 2:
        return locate(queries)
    ends = queries.offsets.searchsorted(np.linspace(0, len(queries.readings), count + 1))
    ends[-1] = len(queries)
    parts = list(spread(locate, (queries[first:end] for first, end in pairwise(np.unique(ends).tolist()))))
    # Joined as bytes: NumPy copies records a field at a time.
    rows = np.concatenate([part.rows.view(np.uint8) for part in parts]).view(parts[0].rows.dtype)
    texts = {key: text for part in parts for key, text in part.texts.items()}
    return Fixes(rows, queries, np.concatenate([part.verdicts for part in parts]), texts)
