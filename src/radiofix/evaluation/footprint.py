"""The ground that a survey should cover: the building that a plan shows, or else what the survey itself surrounds."""

import io
from typing import NamedTuple

import numpy as np

from radiofix.evaluation.plan_geometry import Similarity
from radiofix.schemas.plans import Plan
from radiofix.util.arrays import Array

_PIXELS = 256  # along the longer side of a raster
_FINER = 4  # lines are looked for in a picture with this many times as many, since walls are thin
_CONTRAST = 24  # of 255; a photograph's shading changes by less from one pixel to the next
_OPENINGS_M = (2.5, 6.0)  # in a wall: double doors, and a loading gate
_HALL_SHARE = 0.2
_WALL_M = 0.5  # nobody stands nearer, and what is narrower than two of these is lettering
# The drawing within a sheet's border fills this share of it at least, and one room of a building less.
_DRAWING_SHARE = 0.25


class Ground(NamedTuple):
    """Points on a fine grid, shape (n, 2), and how far each lies from the edge of the ground."""

    points_m: Array
    depths_m: Array


def lines_of(picture: bytes) -> Array:
    """Where a plan's picture has lines, as a raster whose first row is the bottom one."""
    from PIL import Image
    from scipy import ndimage

    with Image.open(io.BytesIO(picture)) as image:
        image.thumbnail((_PIXELS * _FINER,) * 2)
        white = Image.new("RGBA", image.size, "white")
        colours = np.asarray(Image.alpha_composite(white, image.convert("RGBA")))[::-1, :, :3]
    contrast = ndimage.morphological_gradient(colours, size=(3, 3, 1)).max(axis=2)
    step = -(-max(contrast.shape) // _PIXELS)
    lines: Array = ndimage.maximum_filter(contrast, step)[step // 2 :: step, step // 2 :: step] > _CONTRAST
    return lines


def building_on(plan: Plan, lines: Array, spots_m: Array) -> Ground:
    """What the walls around the survey's spots enclose; or the whole picture, if no walls hold most of them."""

    assert plan.placement
    pixel_m, placed = plan.placement.width_m / lines.shape[1], Similarity.of(plan.placement)
    at = placed.undone(spots_m @ [1, 1j]) * lines.shape[1]
    at = at[(at.real >= 0) & (at.real < lines.shape[1]) & (at.imag >= 0) & (at.imag < lines.shape[0])]
    surveyed = np.zeros(lines.shape, bool)
    surveyed[at.imag.astype(int), at.real.astype(int)] = True

    found = [_drawing(lines, surveyed, opening_m / 2 / pixel_m, _WALL_M / pixel_m) for opening_m in _OPENINGS_M]
    found = [each for each in found if each.any()] or [np.ones(lines.shape, bool)]
    # Bridging wide openings also bridges alleys, so it is done only where a hall would otherwise be lost.
    inside = found[-1] if found[0].sum() < (1 - _HALL_SHARE) * found[-1].sum() else found[0]
    rows, columns, depths_m = _interior(inside, pixel_m)
    points = placed.applied((columns + 0.5 + 1j * (rows + 0.5)) / lines.shape[1])
    return Ground(np.column_stack([points.real, points.imag]), depths_m)


def surrounded_by(spots_m: Array, reach_m: float) -> Ground:
    """The holes in a survey whose spots are linked where they lie within twice `reach_m`."""
    least_m = spots_m.min(axis=0)
    pixel_m = max(np.ptp(spots_m, axis=0).max() / _PIXELS, reach_m / _FINER)
    columns, rows = ((spots_m - least_m) / pixel_m).astype(int).T
    surveyed = np.zeros((rows.max() + 1, columns.max() + 1), bool)
    surveyed[rows, columns] = True
    rows, columns, depths_m = _interior(_enclosed(surveyed, reach_m / pixel_m), pixel_m)
    return Ground(least_m + (np.column_stack([columns, rows]) + 0.5) * pixel_m, depths_m)


def _drawing(lines: Array, surveyed: Array, reach_px: float, wall_px: float) -> Array:
    """The building, allowing that the outermost line may be the sheet's border, which no wall touches."""
    from scipy import ndimage

    whole = _building(lines, surveyed, reach_px, wall_px)
    strokes = ndimage.label(lines, np.ones((3, 3)))[0]
    outermost = strokes[whole & ~ndimage.binary_erosion(whole, iterations=2)]
    within = _building(lines & ~np.isin(strokes, outermost), surveyed, reach_px, wall_px)
    return within if within.sum() > _DRAWING_SHARE * whole.sum() else whole


def _building(lines: Array, surveyed: Array, reach_px: float, wall_px: float) -> Array:
    """The enclosed parts that hold a survey spot; nothing if most spots lie in none."""
    from scipy import ndimage

    enclosed = _enclosed(lines, reach_px)
    solid = ndimage.distance_transform_edt(np.pad(enclosed, 1))[1:-1, 1:-1] > wall_px + 1
    if not solid.any():
        return np.zeros(lines.shape, bool)
    parts = ndimage.label(solid)[0]
    away_px, nearest = ndimage.distance_transform_edt(~solid, return_indices=True)
    parts = np.where(away_px <= wall_px + 1, parts[tuple(nearest)], 0)
    held = parts[surveyed]
    return np.isin(parts, held[held > 0] if 2 * np.count_nonzero(held) > len(held) else [])


def _enclosed(marks: Array, reach_px: float) -> Array:
    """What cannot be reached from outside by a disc of this radius: dilate, fill the holes, and erode."""
    from scipy import ndimage

    if not marks.any():
        return marks
    reach_px = min(reach_px, _PIXELS / _FINER)
    margin = int(reach_px) + 2
    clear = ~np.pad(marks, margin)
    grown = ndimage.binary_fill_holes(ndimage.distance_transform_edt(clear) <= reach_px)
    outside = ndimage.distance_transform_edt(grown) <= reach_px
    # The disc fits no inner corner of a building, so the outside seeps a little further, as far as the marks.
    outside = ndimage.binary_dilation(outside, iterations=margin // 2, mask=clear)
    enclosed: Array = ~outside[margin:-margin, margin:-margin]
    return enclosed


def _interior(inside: Array, pixel_m: float) -> tuple[Array, Array, Array]:
    from scipy import ndimage

    depths_m = (ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1] - 0.5) * pixel_m
    rows, columns = np.nonzero(depths_m > _WALL_M)
    return rows, columns, depths_m[rows, columns]
