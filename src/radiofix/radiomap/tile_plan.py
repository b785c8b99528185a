"""Cuts a site into tiles with overlapping borders.

Space is divided into cubes: on the plane z = 0 for a local site, and through the globe for a geographic
one, which therefore has no special case at the date line or the poles. The store indexes scans by cube.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from radiofix.model.frames import MEAN_RADIUS_M, normals
from radiofix.model.ids import Radio
from radiofix.model.scans import Frame, Scans
from radiofix.util.arrays import Array, group_by
from radiofix.util.jit import kernel

CUBE_M = 256.0
# The cube of scans that have only a place. It also names the one region of a small site.
NO_CUBE = -1


class _Sizes(NamedTuple):
    """Of a tile's core, in cubes. A border is about a transmitter's range, which is short where surveys are dense."""

    largest: int
    smallest: int
    least_border: float
    sides_a_border: int

    def border(self, side: int) -> float:
        return max(side / self.sides_a_border, self.least_border)

    def border_cubes(self, side: int) -> int:
        return math.ceil(self.border(side))


_SIZES = dict.fromkeys(Radio, _Sizes(8, 2, 0.5, 8)) | {Radio.CELL: _Sizes(64, 8, 2, 4)}
_CAMPUS = 8
_SMALL_SITE_SCANS = 50_000
# A core that holds more is quartered, so that a new scan's tiles are rebuilt in a few seconds.
_CORE_SCANS = 15_000
_REGION_TILES = 8  # along a side, of the largest
_WHOLE = ()
_FROM_ABOVE = 4  # the face for a local site
_CORNERS = np.array([(0, 0), (0, 1), (1, 0), (1, 1)])
_AXIS_BITS = 20
_SHIFTS = np.arange(3) * _AXIS_BITS
_MIDDLE = 1 << (_AXIS_BITS - 1)


@dataclass(frozen=True, slots=True)
class TilePlan:
    name: tuple[int, ...]
    region: int  # tiles of one region share their tuning
    core: Array  # cubes; each lies in the core of exactly one tile
    cubes: Array  # the core and its border
    border: float = 0.0  # its width, in cubes

    def trimmed(self, scans: Scans) -> Scans:
        """Of the scans in its `cubes`, those that are not beyond a border that ends within a cube."""
        if not self.border % 1:
            return scans
        # No wider than a cube, a box around a scan meets the core only if one of its corners does.
        corners = np.array(list(product((-self.border, self.border), repeat=3)))
        boxes = np.floor(metres_of(scans.rows)[:, None] / CUBE_M + corners).astype(np.int64)
        return scans[np.flatnonzero(np.isin(_named(boxes), self.core).any(axis=1))]


def metres_of(rows: Array) -> Array:
    """Each ROW in space, shape (n, 3): on the plane z = 0, or on the globe."""
    east, north = np.nan_to_num(rows["east"]), np.nan_to_num(rows["north"])
    flat_m = np.column_stack([east, north, np.zeros(len(rows))])
    return np.where((rows["frame"] == Frame.WGS84)[:, None], normals(north, east) * MEAN_RADIUS_M, flat_m)


def cubes_of(scans: Scans) -> Array:
    rows = scans.rows
    return np.where(rows["frame"] == Frame.NONE, NO_CUBE, _named(np.floor(metres_of(rows) / CUBE_M).astype(np.int64)))


@kernel
def homes_of(fixes: Array, tiles: Array, cubes: Array, owners: Array) -> Array:
    """For each FIX that came from one of `tiles`, the tile in whose core it lies; or that same one if there is none."""
    homes = tiles.copy()
    for at, fix in enumerate(fixes):
        metres = fix["x_m"], fix["y_m"], 0.0
        if not math.isnan(fix["lat"]):
            lat, lon = math.radians(fix["lat"]), math.radians(fix["lon"])
            across_m = MEAN_RADIUS_M * math.cos(lat)
            metres = across_m * math.cos(lon), across_m * math.sin(lon), MEAN_RADIUS_M * math.sin(lat)
        if math.isnan(metres[0]):
            continue
        cube = 0
        for axis in range(3):
            cube += (math.floor(metres[axis] / CUBE_M) + _MIDDLE) << (axis * _AXIS_BITS)
        found = np.searchsorted(cubes, cube)
        if found < len(cubes) and cubes[found] == cube:
            homes[at] = owners[found]
    return homes


def plan_tiles(cubes: Array, scans: Array, radio: Radio) -> list[TilePlan]:
    """For the distinct cubes in which `radio` was surveyed, which hold so many `scans` each.

    A campus, and so any building, is one tile.
    """
    sizes, mapped = _SIZES[radio], cubes != NO_CUBE
    rooms, cubes, scans = cubes[~mapped], cubes[mapped], scans[mapped]
    indices = (cubes[:, None] >> _SHIFTS & (1 << _AXIS_BITS) - 1) - _MIDDLE
    span = np.ptp(indices, axis=0).max() if len(cubes) else 0
    if span <= _CAMPUS or (span <= sizes.largest and scans.sum() <= _SMALL_SITE_SCANS):
        every = np.concatenate([rooms, cubes])
        return [TilePlan(_WHOLE, NO_CUBE, every, every)] if len(every) else []

    plans = []
    for face, near, own in _faces(indices, sizes.border_cubes(sizes.largest)):
        flat = np.delete(indices[near], face // 2, axis=1)
        for corner, side, core, inside in _squares(flat, own * scans[near], sizes):
            region = int(_named(np.array([*corner // (_REGION_TILES * sizes.largest), face])))
            name = face, *corner.tolist(), side
            plans.append(TilePlan(name, region, cubes[near[core]], cubes[near[inside]], sizes.border(side)))
    return [*plans, TilePlan(_WHOLE, NO_CUBE, rooms, rooms)] if len(rooms) else plans


def _faces(indices: Array, border: int) -> Iterator[tuple[int, Array, Array]]:
    """The faces of a box round the globe: each one's number, the cubes on or near it, and which are on it.

    Tiles are squares as seen from their face, since cubic tiles would cut the ground into slivers.
    """
    heights = np.stack([indices, -indices], axis=-1).reshape(-1, 6)
    homes = heights.argmax(axis=1) if indices[:, 2].any() else np.full(len(indices), _FROM_ABOVE)
    for face in np.unique(homes).tolist():
        near = np.flatnonzero((homes == face) | (heights[:, face] >= heights.max(axis=1) - 2 * border))
        yield face, near, homes[near] == face


def _squares(flat: Array, scans: Array, sizes: _Sizes) -> Iterator[tuple[Array, int, Array, Array]]:
    """Each square's corner and side, and which of the cubes at `flat` lie in its core and within its border."""

    def quartered(corner: Array, side: int, near: Array) -> Iterator[tuple[Array, int, Array, Array]]:
        outside = np.maximum(corner - flat[near], flat[near] - (corner + side - 1)).max(axis=1)
        core, near = near[(outside <= 0) & (scans[near] > 0)], near[outside <= sizes.border_cubes(side)]
        if side > sizes.smallest and scans[core].sum() > _CORE_SCANS:
            for quarter in _CORNERS:
                yield from quartered(corner + quarter * side // 2, side // 2, near)
        elif len(core):
            yield corner, side, core, near

    side, border = sizes.largest, sizes.border_cubes(sizes.largest)
    squares = ((flat[:, None] + (2 * _CORNERS - 1) * border) // side).reshape(-1, 2)
    members = np.repeat(np.arange(len(flat)), len(_CORNERS))
    pairs = group_by(*squares.T, members)[0]
    starts = group_by(*squares[pairs].T)[0]
    for first, near in zip(pairs[starts], np.split(members[pairs], starts[1:]), strict=True):
        yield from quartered(squares[first] * side, side, near)


def _named(indices: Array) -> Array:
    names: Array = ((indices + _MIDDLE) << _SHIFTS).sum(axis=-1)
    return names
