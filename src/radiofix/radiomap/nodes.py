"""Where the smoothed map is sampled: a grid over and around the survey, cut into compact blocks."""

import numpy as np

from radiofix.util.arrays import Array, group_by, offsets_of, rank_in_group
from radiofix.util.lanes import LANES

_AROUND = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)])
# A survey of more points gains nothing from nodes on the diagonals, which cost a third of the time.
_SMALL_SURVEY = 128
_CURVE_BITS = 20


def lay_nodes(points: Array, squares: Array, mapped: Array, pitch_m: float) -> tuple[Array, Array, Array]:
    """A node at each point, and one in each empty square next to a point that is `mapped`, in blocks.

    `squares` (n, 2) are the points' places on the grid. Returns the nodes, padded so that each block of LANES
    lies on one floor; a mask of those that are not padding; and the node in each point's square.
    """
    moves = _AROUND if len(points) <= _SMALL_SURVEY else _AROUND[:4]
    around = (squares[mapped, None] + moves).reshape(-1, 2)
    nodes = np.concatenate([points, np.repeat(points[mapped], len(moves))])
    for axis, steps in zip(("x_m", "y_m"), moves.T, strict=True):
        nodes[axis][len(points) :] += np.tile(steps * pitch_m, mapped.sum())
    squares = np.concatenate([squares, around])
    along = hilbert_index(*(squares - squares.min(axis=0)).T)
    firsts, numbers = group_by(nodes["floor"], along, *squares.T)
    nodes = nodes[firsts]

    floors = nodes["floor"]
    starts = offsets_of(-(-np.bincount(floors) // LANES) * LANES)
    slots = starts[floors] + rank_in_group(floors)
    filled = np.zeros(starts[-1], np.int64)
    filled[slots] = np.arange(len(nodes))
    real = np.zeros(len(filled), bool)
    real[slots] = True
    return nodes[np.maximum.accumulate(filled)], real, slots[numbers[: len(points)]]


def hilbert_index(x: Array, y: Array) -> Array:
    """Distance along a Hilbert curve, on which a run of squares stays close together."""
    index = np.zeros(len(x), np.int64)
    for bit in reversed(range(min(int(max(x.max(), y.max())).bit_length(), _CURVE_BITS))):
        right, up = x >> bit & 1, y >> bit & 1
        index = index << 2 | (3 * right) ^ up
        flip = -(right & ~up & 1)
        x, y = np.where(up, x, y ^ flip), np.where(up, y, x ^ flip)
    return index
