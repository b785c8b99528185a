"""Where a device can be: for each floor, a grid of squares that are blocked, open, or away from the survey."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from radiofix.model.frames import METRES_PER_DEGREE, Georeference, Plane
from radiofix.model.ids import NO_TEXT, text_key
from radiofix.model.scans import Frame
from radiofix.radiomap.tile import Tile
from radiofix.schemas.walls import Wall
from radiofix.util.arrays import Array

BLOCKED, OPEN = 0, 255  # a square's weight
_UNSURVEYED = 0.3  # the weight far from any survey scan: surveys leave gaps
_REACH = 0.7  # of a survey scan, in widths of the map's kernel
_DOOR_M = 0.2  # squares this small keep a door open
_MOST_SQUARES = 2**21  # on a floor
_MARGIN = 8  # squares around all that is drawn

# A floor's squares are `squares[first:end]`, row by row from the bottom left. Points are complex, in the site's frame.
GRID = np.dtype(
    [
        *((name, "i8") for name in ("site", "floor", "first", "end", "columns")),
        ("corner", "c16"),
        ("pitch", "c16"),  # a square's width + i height
        *((name, "c16") for name in ("east", "north")),  # in squares: a metre along each of a track's axes
        ("geographic", "?"),
        ("walled", "?"),
    ],
    align=True,
)


class Ground(NamedTuple):
    grids: Array
    squares: Array


_NO_GROUND = Ground(np.empty(0, GRID), np.empty(0, np.uint8))


def joined(parts: Sequence[Ground]) -> Ground:
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return _NO_GROUND
    grids = np.concatenate([each.grids for each in parts], dtype=GRID)
    sizes = grids["end"] - grids["first"]
    grids["end"] = np.cumsum(sizes)
    grids["first"] = grids["end"] - sizes
    return Ground(grids, np.concatenate([each.squares for each in parts]))


def axes_of(georeference: Georeference | None) -> tuple[complex, complex]:
    """A metre along a site's x and y, as a track counts them: east + i north, wherever the site is on the globe."""
    if georeference is None:
        return 1, 1j
    origin = georeference.points[0]
    lat, lon = georeference.plane.to_wgs84(origin.x_m + np.array([0, 1, 0]), origin.y_m + np.array([0, 0, 1]))
    east_m, north_m = Plane.tangent_at(lat[0], lon[0]).to_local(lat[1:], lon[1:])
    return complex(east_m[0], north_m[0]), complex(east_m[1], north_m[1])


def ground_of(
    site: int, frame: Frame, georeference: Georeference | None, walls: Sequence[Wall], tiles: Iterable[Tile]
) -> Ground:
    """Each floor's walls or, where it has none, its surveyed ground."""
    x_axis, y_axis = axes_of(georeference)
    east, north = [1, 1j] @ np.linalg.inv([[x_axis.real, y_axis.real], [x_axis.imag, y_axis.imag]])
    axes = complex(east), complex(north)
    drawn, surveyed, reach_m = defaultdict(list), defaultdict(list), 0.0
    for wall in walls:
        drawn[NO_TEXT if wall.floor is None else text_key(wall.floor)].append(wall)
    for tile in tiles:
        reach_m, spots = max(reach_m, _REACH * tile.tuning.width_m), tile.survey.spots[tile.survey.mapped]
        points, floors = _in_frame(tile, spots), tile.survey.floors["floor"][spots["floor"]]
        for floor in np.unique(floors).tolist():
            surveyed[floor].append(points[floors == floor])
    parts = []
    for floor in sorted({*drawn, *surveyed}):
        outlines = [np.array(each.corners) @ [1, 1j] for each in drawn[floor]]
        points = np.concatenate(outlines or surveyed[floor])
        grid = _grid_over(points, _DOOR_M if outlines else reach_m / 2, frame, axes)
        grid["site"], grid["floor"], grid["walled"] = site, floor, bool(outlines)
        if outlines:
            squares = _walled(grid, [each.kind for each in drawn[floor]], outlines)
        else:
            squares = _walked(grid, points, reach_m * abs(grid["east"] / axes[0]))
        parts.append(Ground(grid[None], squares.flatten()))
    return joined(parts)


def _in_frame(tile: Tile, spots: Array) -> Array:
    basis, x_m, y_m = tile.survey.basis, spots["x_m"].astype(float), spots["y_m"].astype(float)
    north, east = (
        Plane(basis).to_wgs84(x_m, y_m) if tile.frame == Frame.WGS84 else (y_m + basis[1, 2], x_m + basis[0, 2])
    )
    points: Array = east + 1j * north
    return points


def _grid_over(points: Array, finest_m: float, frame: Frame, axes: tuple[complex, complex]) -> Array:
    north_m = METRES_PER_DEGREE if frame == Frame.WGS84 else 1.0  # in a unit of the frame
    east_m = north_m * max(math.cos(math.radians(points[0].imag)), 0.01) if frame == Frame.WGS84 else 1.0
    width_m, height_m = np.ptp(points.real) * east_m, np.ptp(points.imag) * north_m
    pitch_m = max(finest_m, math.sqrt(width_m * height_m / _MOST_SQUARES), max(width_m, height_m) / 2**14)
    grid, pitch = np.zeros((), GRID), complex(pitch_m / east_m, pitch_m / north_m)
    columns, rows = (int(side_m / pitch_m) + 2 * _MARGIN + 1 for side_m in (width_m, height_m))
    grid["corner"], grid["pitch"] = complex(points.real.min(), points.imag.min()) - _MARGIN * pitch, pitch
    grid["east"], grid["north"] = axes[0] / pitch_m, axes[1] / pitch_m
    grid["columns"], grid["end"], grid["geographic"] = columns, columns * rows, frame == Frame.WGS84
    return grid


def _squares_of(grid: Array, points: Array) -> Array:
    """Shape (n, 2): each point's column and row."""
    off, pitch = points - grid["corner"], complex(grid["pitch"])
    return np.column_stack([off.real / pitch.real, off.imag / pitch.imag]).astype(int)


def _walled(grid: Array, kinds: Sequence[str], outlines: Sequence[Array]) -> Array:
    """Smaller areas are painted over larger ones, and lines over all."""
    from PIL import Image, ImageDraw

    columns = int(grid["columns"])
    image = Image.new("L", (columns, int(grid["end"]) // columns), BLOCKED if "walkable" in kinds else OPEN)
    pen = ImageDraw.Draw(image)
    # The shoelace formula gives twice the area.
    sizes = [
        (kind != "line") * abs(((z - z[0]).conj() * np.roll(z - z[0], -1)).imag.sum())
        for kind, z in zip(kinds, outlines, strict=True)
    ]
    for at in np.argsort(sizes, kind="stable")[::-1]:
        corners = _squares_of(grid, outlines[at]).ravel().tolist()
        if kinds[at] == "line":
            pen.line(corners, BLOCKED, width=2)  # so that no way slips between two squares that meet at a corner
        else:
            pen.polygon(corners, OPEN if kinds[at] == "walkable" else BLOCKED)
    return np.asarray(image)


def _walked(grid: Array, points: Array, reach: float) -> Array:
    """The weight falls as a Gaussian of the distance to the nearest survey scan. `reach` is its width, in squares."""
    from scipy.ndimage import distance_transform_edt

    empty = np.ones((grid["end"] // grid["columns"], grid["columns"]), bool)
    empty[tuple(_squares_of(grid, points).T[::-1])] = False
    near = np.exp(-((distance_transform_edt(empty) / reach) ** 2) / 2)
    squares: Array = np.rint(OPEN * (_UNSURVEYED + (1 - _UNSURVEYED) * near)).astype(np.uint8)
    return squares
