"""Heat maps of scans on a square grid, and the spots most worth surveying next."""

import math
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from radiofix.evaluation.footprint import Ground, surrounded_by
from radiofix.model.frames import METRES_PER_DEGREE
from radiofix.model.scans import Frame
from radiofix.util.arrays import Array, group_by

_MAX_SPOTS = 4000  # a phone draws them at once
_SQUARES_ACROSS = 60  # at most; more are too small to tell apart
SUGGESTIONS = 5
_SIZES_M = [step * 10.0**power for power in range(7) for step in (1, 1.5, 2, 3, 4, 5, 7.5)][2:]
_APART_SQUARES = 4  # between two suggestions
_GAP_SQUARES = 1.5
_GAP_M = 6.0  # indoors, a spot this far from any scan is in another room


class Heat(msgspec.Struct, frozen=True):
    """Columns, with a row for each square that holds scans. Coordinates are in the site's frame.

    A square's `value` is null where it has none: nothing was heard there, or no scan got a fix.
    """

    cell_m: float = 0.0
    cell: tuple[float, float] = (0.0, 0.0)  # its size east and north
    east: list[float] = []
    north: list[float] = []
    scans: list[int] = []
    value: list[float | None] = []
    suggested: list[tuple[float, float]] = []
    spots: list[tuple[float, float]] = []  # for coverage: where the scans were taken, or an even sample of that


class Grid:
    """The squares of scans that have coordinates: about as wide as the survey's points are apart."""

    def __init__(self, rows: Array) -> None:
        from scipy.spatial import KDTree

        self._metres = np.ones(2)  # in a unit of the frame
        if rows["frame"][0] == Frame.WGS84:
            self._metres = METRES_PER_DEGREE * np.array([max(math.cos(math.radians(rows["north"].mean())), 0.01), 1])
        xy_m = np.column_stack([rows["east"], rows["north"]]) * self._metres
        self.spots_m = spots = xy_m[group_by(*np.round(xy_m, 1).T)[0]]
        apart_m = np.median(KDTree(spots).query(spots, [2])[0]) if len(spots) > 1 else 0.0
        least_m = min(max(0.9 * apart_m, np.ptp(xy_m, axis=0).max() / _SQUARES_ACROSS), _SIZES_M[-1])
        self.size_m = next(size_m for size_m in _SIZES_M if size_m >= least_m)
        indices = np.floor(xy_m / self.size_m)
        firsts, self._squares = group_by(*indices.T)
        self.centres_m = (indices[firsts] + 0.5) * self.size_m
        self.scans = np.bincount(self._squares)

    @classmethod
    def of(cls, rows: Array) -> Self | None:
        return cls(rows) if len(rows) else None

    def means(self, values: Array) -> Array:
        """Of each square's values that are not NaN."""
        known = ~np.isnan(values)
        counts = np.bincount(self._squares, known)
        means: Array = np.bincount(self._squares, np.where(known, values, 0)) / np.where(counts, counts, np.nan)
        return means

    def gaps(self, grounds: Sequence[Ground], more: Array) -> Array:
        """The middles of the widest gaps: on `grounds`, or else within the survey; and among `more`, in its frame."""
        from scipy.spatial import KDTree

        gap_m = _GAP_SQUARES * self.size_m
        # A survey of a few points has wide squares, which must not excuse it on a plan.
        gap_m, grounds = (min(gap_m, _GAP_M), grounds) if grounds else (gap_m, [surrounded_by(self.spots_m, gap_m)])
        points_m = np.concatenate([*(each.points_m for each in grounds), more.reshape(-1, 2) * self._metres])
        depths_m = np.concatenate([*(each.depths_m for each in grounds), np.full(len(more), np.inf)])
        away_m = KDTree(self.spots_m).query(points_m)[0]
        chosen: list[int] = []
        while len(chosen) < SUGGESTIONS and away_m.max(initial=0) > gap_m:
            # A scan covers a circle, which is half wasted against a wall.
            chosen.append(int((np.minimum(away_m, 2 * depths_m) * (away_m > gap_m)).argmax()))
            away_m = np.minimum(away_m, np.linalg.norm(points_m - points_m[chosen[-1]], axis=1))
        gaps_m: Array = points_m[chosen]
        return gaps_m

    def worst(self, errors_m: Array) -> Array:
        """The squares whose neighbourhoods have the largest errors. One bad scan does not make a bad spot."""
        from scipy.spatial import KDTree

        errors_m = np.nan_to_num(
            errors_m, nan=np.nanmax(errors_m, initial=1.0)
        )  # a square with no fix is among the worst
        around = KDTree(self.centres_m).query_ball_point(self.centres_m, 2.5 * self.size_m)
        smooth_m = np.array([np.median(errors_m[near]) for near in around])
        chosen: list[int] = []
        while len(chosen) < SUGGESTIONS and smooth_m.max() > np.median(errors_m):
            chosen.append(int(smooth_m.argmax()))
            away_m = np.linalg.norm(self.centres_m - self.centres_m[chosen[-1]], axis=1)
            smooth_m[away_m < _APART_SQUARES * self.size_m] = 0
        # A square's middle may be beyond a wall, and a surveyed spot is not.
        worst_m: Array = self.spots_m[KDTree(self.spots_m).query(self.centres_m[chosen])[1]]
        return worst_m

    def coverage(self, grounds: Sequence[Ground], more: Array) -> Heat:
        spots = self._in_frame(self.spots_m[:: len(self.spots_m) // _MAX_SPOTS + 1])
        return msgspec.structs.replace(self.heat(self.scans, self.gaps(grounds, more)), spots=spots)

    def _in_frame(self, xy_m: Array) -> list[tuple[float, float]]:
        return list(map(tuple, np.round(xy_m / self._metres, 7).tolist()))

    def heat(self, values: Array, suggested_m: Array | None = None) -> Heat:
        east, north = np.round(self.centres_m / self._metres, 7).T.tolist()
        suggested = [] if suggested_m is None else self._in_frame(suggested_m)
        shown = [value if value == value else None for value in np.round(values, 1).tolist()]
        size = tuple((self.size_m / self._metres).tolist())
        return Heat(self.size_m, size, east, north, self.scans.tolist(), shown, suggested)
