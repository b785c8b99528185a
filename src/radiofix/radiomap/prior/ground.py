"""Where a device may be on a site that has no survey, or little: near its transmitters, and on the ways between."""

import numpy as np
import scipy  # which loads its parts when they are first used

from radiofix.radiomap.nodes import lay_nodes
from radiofix.radiomap.prior.sources import xy_m
from radiofix.radiomap.survey import SPOT
from radiofix.util.arrays import Array, group_by, offsets_of, owners_of

_USUAL_SPACING_M = 10.0  # around a lone transmitter
_SAME_SPOT_M = 1.0  # as the radios of one access point are
_NEIGHBOURS = 8
_REACH = 1.25  # in spacings
_LEAST_REACH_M = 8.0
_NODES_A_SPACING = 5
_LEAST_PITCH_M = 0.5
_MOST_NODES = 6000
_FLOORS_APART_M = 1e7


def stacked_m(spots: Array) -> Array:
    """Coordinates in which floors lie too far apart for anything on one to be near another."""
    return np.column_stack([xy_m(spots), spots["floor"] * _FLOORS_APART_M])


def as_spots(records: Array) -> Array:
    return records[list(SPOT.names or ())].astype(SPOT)


def ways_between(spots: Array) -> tuple[Array, Array]:
    """The ends of each line between neighbours: two spots with no third in the circle between them (Gabriel)."""
    points_m = stacked_m(spots[group_by(spots["floor"], *(xy_m(spots) // _SAME_SPOT_M).T)[0]])
    tree = scipy.spatial.KDTree(points_m)
    apart_m, others = tree.query(points_m, range(2, _NEIGHBOURS + 2), distance_upper_bound=_FLOORS_APART_M / 2)
    found = np.isfinite(apart_m)
    starts_m, ends_m = points_m[found.nonzero()[0]], points_m[others[found]]
    clear = tree.query((starts_m + ends_m) / 2)[0] > 0.499 * apart_m[found]
    return starts_m[clear], ends_m[clear]


def spacing_m(spots: Array) -> float:
    """The typical length of the ways between spots. Short ones, within a cluster, say little about the site."""
    lengths_m = np.linalg.norm(np.subtract(*ways_between(spots)), axis=1) if len(spots) else np.empty(0)
    return max(float(np.percentile(lengths_m, 75)), _SAME_SPOT_M) if len(lengths_m) else _USUAL_SPACING_M


def lay_ground(landmarks: Array, mapped: Array, apart_m: float) -> tuple[Array, float]:
    """Spots on a grid around the landmarks, and one for each room that is only a name; and the grid's pitch.

    `mapped` says which floors have coordinates. Each spot has the place of the nearest landmark.
    """
    on_map = landmarks[mapped[landmarks["floor"]]]
    rooms = landmarks[~mapped[landmarks["floor"]]]
    rooms = rooms[group_by(rooms["floor"])[0]]
    pitch_m, reach_m = max(apart_m / _NODES_A_SPACING, _LEAST_PITCH_M), max(_REACH * apart_m, _LEAST_REACH_M)
    if not len(on_map):
        return rooms, pitch_m
    squares = _squares_around(on_map, pitch_m, reach_m)
    if len(squares) > _MOST_NODES:
        pitch_m = min(pitch_m * float(np.sqrt(len(squares) / _MOST_NODES)), reach_m / 3)
        squares = _squares_around(on_map, pitch_m, reach_m)
    spots = np.zeros(len(squares), SPOT)
    spots["floor"], spots["x_m"], spots["y_m"] = squares[:, 0], *(squares[:, 1:].T * pitch_m)
    spots["place"] = on_map["place"][nearest(spots, on_map)]
    return np.concatenate([spots, rooms]), pitch_m


def _squares_around(spots: Array, pitch_m: float, reach_m: float) -> Array:
    """Rows of floor, column and row."""
    steps = np.arange(-int(reach_m / pitch_m), int(reach_m / pitch_m) + 1)
    disc = np.array([(0, x, y) for x in steps for y in steps if np.hypot(x, y) * pitch_m <= reach_m])
    middles = np.unique(np.column_stack([spots["floor"], np.rint(xy_m(spots) / pitch_m)]).astype(np.int64), axis=0)
    squares: Array = (middles[:, None] + disc).reshape(-1, 3)
    return squares[group_by(*squares.T)[0]]


def in_blocks(spots: Array, pitch_m: float) -> tuple[Array, Array]:
    """The spots as a map's nodes, and which of those are not padding."""
    squares = np.rint(xy_m(spots) / pitch_m).astype(np.int64)
    return lay_nodes(spots, squares, np.zeros(len(spots), bool), pitch_m)[:2]


def off_ways_m(nodes: Array, spots: Array, step_m: float) -> Array:
    """Each node's distance from the spots and the ways between them."""
    starts_m, ends_m = ways_between(spots)
    counts = np.minimum(np.linalg.norm(ends_m - starts_m, axis=1) // step_m, 100).astype(np.int64) + 1
    offsets = offsets_of(counts)
    way = owners_of(offsets)
    along = (np.arange(len(way)) - offsets[way]) / counts[way]
    marks_m = np.concatenate([stacked_m(spots), starts_m[way] + along[:, None] * (ends_m - starts_m)[way]])
    distances_m: Array = scipy.spatial.KDTree(marks_m).query(stacked_m(nodes))[0]
    return distances_m


def nearest_m(nodes: Array, spots: Array) -> Array:
    """Each node's distance from the nearest spot on its floor; vast where there is none."""
    if not len(spots):
        return np.full(len(nodes), _FLOORS_APART_M)
    distances_m: Array = scipy.spatial.KDTree(stacked_m(spots)).query(stacked_m(nodes))[0]
    return distances_m


def nearest(spots: Array, nodes: Array) -> Array:
    """The index of each spot's nearest node, on its floor if there is one."""
    found: Array = scipy.spatial.KDTree(stacked_m(nodes)).query(stacked_m(spots))[1]
    return found
