"""Known positions of cells, as public databases give them."""

from collections.abc import Sequence

import numpy as np

from radiofix.util.arrays import Array, frozen

# The store keeps this layout byte for byte. `key` is the cell's key in readings; `area` is the key of its id
# without the last part, such as "lte:244:77:4100". `range_m` is NaN where it is not known.
TOWER = np.dtype(
    [("key", "<i8"), ("area", "<i8"), ("lat", "<f8"), ("lon", "<f8"), ("range_m", "<f4"), ("samples", "<i4")]
)
MAX_TOWERS = 10_000_000  # a site; each process that serves it holds them in memory
NO_TOWERS = frozen(np.empty(0, TOWER))


def merged(parts: Sequence[Array]) -> Array:
    """Sorted by key, with the last entry of each cell."""
    latest_first = np.concatenate([NO_TOWERS, *parts])[::-1]
    return frozen(latest_first[np.unique(latest_first["key"], return_index=True)[1]])
