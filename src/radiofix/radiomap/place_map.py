"""Which place holds each position of a site: its drawn outlines, and where its survey's scans were taken."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from radiofix.model.frames import METRES_PER_DEGREE
from radiofix.model.ids import NO_TEXT, text_key
from radiofix.model.scans import Frame, Scans
from radiofix.schemas.plans import Outline
from radiofix.util.arrays import Array, frozen, group_by

# Coordinates are in the site's frame, and labels are keys. The store keeps this layout.
SURVEY_POINT = np.dtype([("building", "<i8"), ("floor", "<i8"), ("east", "<f8"), ("north", "<f8"), ("place", "<i8")])
# The points of one floor of one building are `points[first:end]`.
_FLOOR = np.dtype([(name, "i8") for name in ("building", "floor", "first", "end")])
# An outline's corners are `corners[first:end]`.
_OUTLINE = np.dtype(
    [(name, "i8") for name in ("place", "floor", "first", "end")]
    + [(name, "f8") for name in ("west", "south", "east", "north")]
)
_SPACINGS_SAMPLED = 100


class PlaceMap(NamedTuple):
    points: Array  # sorted by building, floor and then eastward
    floors: Array
    outlines: Array  # the smallest first
    corners: Array  # shape (n, 2)
    located: Array  # sorted keys of the places that are drawn, or named by a scan with coordinates
    spacing_m: float  # from a survey point to the next, typically
    texts: dict[int, str]

    @classmethod
    def of(cls, points: Array, texts: Mapping[int, str], outlines: Sequence[Outline], frame: Frame) -> Self:
        """From `survey_points`, and the texts of their places."""
        points = np.sort(points, order=("building", "floor", "east", "north"))
        drawn, corners = _packed(outlines)
        located = np.setdiff1d(np.concatenate([points["place"], drawn["place"]]), [NO_TEXT])
        names = {text_key(each.place): each.place for each in outlines}
        names |= {key: texts[key] for key in located.tolist() if key not in names}
        # A drawn place ends at its outline, whatever the scans beyond it say.
        for floor in np.unique(drawn["floor"]):
            overruled = (points["floor"] == floor) & np.isin(points["place"], drawn["place"][drawn["floor"] == floor])
            points["place"][overruled] = NO_TEXT
        firsts = group_by(points["building"], points["floor"])[0]
        floors = np.empty(len(firsts), _FLOOR)
        floors["building"], floors["floor"] = points["building"][firsts], points["floor"][firsts]
        floors["first"], floors["end"] = firsts, np.append(firsts, len(points))[1:]
        arrays = points, floors, drawn, corners, located
        return cls._make([*map(frozen, arrays), _spacing_m(points, frame), names])

    @classmethod
    def of_survey(cls, survey: Scans, outlines: Sequence[Outline] = ()) -> Self:
        return cls.of(survey_points(survey.rows, drawn=bool(outlines)), survey.texts, outlines, survey.frame)


def survey_points(rows: Array, *, drawn: bool) -> Array:
    """Each position among these survey ROWs, with the place that its scans name most often.

    Empty if the scans name no place and none is `drawn`, so that a city without places pays nothing.
    """
    rows = rows[(rows["frame"] != Frame.NONE) & (rows["scanned"] != 0)]
    if not drawn and not rows["place"].any():
        return np.empty(0, SURVEY_POINT)
    firsts, positions = group_by(rows["building"], rows["floor"], rows["east"], rows["north"])
    points = np.empty(len(firsts), SURVEY_POINT)
    for name in SURVEY_POINT.names or ():
        points[name] = rows[name][firsts]
    pairs, members = group_by(positions, rows["place"])
    votes = np.bincount(members) * (rows["place"][pairs] != NO_TEXT)
    winners = pairs[np.argsort(votes, kind="stable")]  # the most frequent is written last
    points["place"][positions[winners]] = rows["place"][winners]
    return points


def _packed(outlines: Sequence[Outline]) -> tuple[Array, Array]:
    # Of two that are alike in size the later wins, as in `outlined`.
    ordered = sorted(outlines, key=lambda each: -_area(np.array(each.corners)))[::-1]
    packed, first = np.empty(len(ordered), _OUTLINE), 0
    for at, each in enumerate(ordered):
        floor, end = NO_TEXT if each.floor is None else text_key(each.floor), first + len(each.corners)
        packed[at] = text_key(each.place), floor, first, end, *np.min(each.corners, 0), *np.max(each.corners, 0)
        first = end
    return packed, np.array([corner for each in ordered for corner in each.corners], np.float64).reshape(-1, 2)


def _area(corners: Array) -> float:
    """The shoelace formula: A = |Σ xᵢ yᵢ₊₁ - xᵢ₊₁ yᵢ| / 2."""
    x, y = (corners - corners[0]).T
    return float(abs(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2)


def _spacing_m(points: Array, frame: Frame) -> float:
    gaps_m = []
    for point in points[:: len(points) // _SPACINGS_SAMPLED + 1]:
        others = points[(points["building"] == point["building"]) & (points["floor"] == point["floor"])]
        east_m, north_m = others["east"] - point["east"], others["north"] - point["north"]
        if frame == Frame.WGS84:
            east_m *= METRES_PER_DEGREE * math.cos(math.radians(point["north"]))
            north_m *= METRES_PER_DEGREE
        apart_m = np.hypot(east_m, north_m)
        if apart_m.any():
            gaps_m.append(apart_m[apart_m > 0].min())
    return float(np.median(gaps_m)) if gaps_m else 0.0


NO_PLACES = PlaceMap.of(np.empty(0, SURVEY_POINT), {}, (), Frame.NONE)
