"""The place that holds a fix's position, and how likely the device is to be in it.

A position lies in the smallest outline around it, or else in the place of the nearest survey point. The device is
taken to be somewhere about the fix, by an error distribution that has 95% within the radius, so

    P(place) = P(floor) · Σ wᵢ [sample i lies in the place] / Σ wᵢ

over fixed samples of that distribution. The weights wᵢ are the prior: a fix from the survey's transmitters was not
refused, so its device is seldom beyond the surveyed and drawn ground.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from radiofix.model.fixes import Fixes
from radiofix.model.frames import METRES_PER_DEGREE
from radiofix.model.ids import NO_TEXT
from radiofix.model.scans import Frame
from radiofix.radiomap.site_map import SiteMap
from radiofix.util.arrays import Array, frozen
from radiofix.util.jit import kernel

# Errors follow a bivariate Student's t, whose median is a third of its 95th percentile, as those of fixes are.
_DEGREES_OF_FREEDOM = 4
_SAMPLES = 64
# A survey point names what is within two spacings of it, and at least the rest of an ordinary room.
_ROOM_M = 5.0
# It shows that devices go within one spacing of it, and at least a step or two.
_STEP_M = 1.0
_ASTRAY = 0.1  # the weight of a sample elsewhere
_LEAST_PROBABILITY = 0.001  # as fixes are rounded


def _error_samples() -> Array:
    """Equally likely errors in units of the radius, nearest first, on a sunflower's spiral.

    The share of errors within r is q = 1 - (1 + r² / n)^(-n/2), for n degrees of freedom.
    """
    steps = np.arange(_SAMPLES)
    shares = np.append((steps + 0.5) / _SAMPLES, 0.95)
    lengths = np.sqrt((1 - shares) ** (-2 / _DEGREES_OF_FREEDOM) - 1)
    return frozen(lengths[:-1] / lengths[-1] * np.exp(1j * math.pi * (3 - math.sqrt(5)) * steps))


_ERRORS = _error_samples()


def name_places(fixes: Fixes, sites: Mapping[int, SiteMap]) -> None:
    """Give each fix that has coordinates the place that holds them. `sites` are by the key of their names.

    A place that has no position, such as a room surveyed by name alone, stays where no other holds the fix.
    """
    _apply(fixes, sites, False)


def confine(fixes: Fixes, sites: Mapping[int, SiteMap]) -> None:
    """Move each fix into the place that a track has held for it; or name it anew, if that is far away."""
    _apply(fixes, sites, True)


def _apply(fixes: Fixes, sites: Mapping[int, SiteMap], hold: bool) -> None:
    rows = fixes.rows
    for key, site in sites.items():
        places = site.places
        if not len(places.located):
            continue
        moved = np.zeros(len(rows), np.bool_)
        if _place_all(*places[:-1], _ERRORS, site.frame == Frame.WGS84, key, hold, rows, moved):
            named = set(rows["place"].tolist())
            fixes.texts.update({place: places.texts[place] for place in named if place in places.texts})
            if site.name:
                fixes.texts[key] = site.name
        if site.georeference and moved.any():
            plane = site.georeference.plane
            rows["lat"][moved], rows["lon"][moved] = plane.to_wgs84(rows["x_m"][moved], rows["y_m"][moved])


@kernel
def _place_all(
    points: Array, floors: Array, outlines: Array, corners: Array, located: Array, spacing_m: float,
    errors: Array, geographic: bool, site: int, hold: bool, fixes: Array, moved: Array,
) -> int:  # fmt: skip
    """Returns how many fixes it named."""
    reach_m, ground_m = max(2 * spacing_m, _ROOM_M), max(spacing_m, _STEP_M)
    near, named = np.empty(len(outlines), np.int64), 0
    samples, places, weights = (
        np.empty(len(errors), np.complex128),
        np.empty(len(errors), np.int64),
        np.ones(len(errors)),
    )
    for row, fix in enumerate(fixes):
        centre = complex(fix["lon"], fix["lat"]) if geographic else complex(fix["x_m"], fix["y_m"])
        # A bare satellite fix has no site until one of a site's places holds it.
        if fix["reason"] or fix["site"] not in (site, NO_TEXT) or math.isnan(centre.real + fix["radius_m"]):
            continue
        north_m = METRES_PER_DEGREE if geographic else 1.0  # in a unit of the frame
        east_m = north_m * math.cos(math.radians(centre.imag)) if geographic else 1.0
        steps = 1e8 if geographic else 1e3  # to a unit, as positions are reported
        centre = _rounded(centre, steps)
        for at in range(len(errors)):
            error_m = errors[at] * fix["radius_m"]
            samples[at] = _rounded(centre + complex(error_m.real / east_m, error_m.imag / north_m), steps)
        around = _points_of(points, floors, fix)
        drawn = near[: _outlines_near(outlines, fix["floor"], centre, abs(errors[-1]) * fix["radius_m"] / east_m, near)]

        place = _drawn_at(outlines, corners, drawn, centre) or _nearest(around, centre, east_m, north_m, reach_m)[0]
        held, found = fix["place"], np.searchsorted(located, fix["place"])
        if held and (found == len(located) or located[found] != held) and (hold or not place):
            continue
        for at in range(len(samples) if place or (hold and held) else 0):
            places[at], weights[at] = _drawn_at(outlines, corners, drawn, samples[at]), 1.0
            if not places[at]:
                places[at], away_m = _nearest(around, samples[at], east_m, north_m, reach_m)
                weights[at] = _ASTRAY if fix["transmitters"] and away_m > ground_m else 1.0
        for at in range(len(samples) if hold and held != place else 0):
            if places[at] == held:
                place, moved[row] = held, True
                _move(fix, samples[at], geographic)
                break
        fix["place"], fix["place_probability"] = place, np.nan
        if place:
            on_floor = 1.0 if math.isnan(fix["floor_probability"]) else fix["floor_probability"]
            fix["place_probability"] = max(on_floor * _share(places, weights, place), _LEAST_PROBABILITY)
            fix["site"] = site
            named += 1
    return named


@kernel
def _rounded(point: complex, steps: float) -> complex:
    return complex(np.rint(point.real * steps), np.rint(point.imag * steps)) / steps


@kernel
def _move(fix: Any, to: complex, geographic: bool) -> None:
    if geographic:
        fix["lon"], fix["lat"] = to.real, to.imag
    else:
        fix["x_m"], fix["y_m"] = to.real, to.imag


@kernel
def _share(places: Array, weights: Array, place: int) -> float:
    within, total = 0.0, 0.5 * weights[-1]  # half a sample's worth of errors lie beyond the last
    for at in range(len(places)):
        within += weights[at] if places[at] == place else 0.0
        total += weights[at]
    return float(within / total)


@kernel
def _points_of(points: Array, floors: Array, fix: Any) -> Array:
    for floor in floors:
        if floor["building"] == fix["building"] and floor["floor"] == fix["floor"]:
            return points[floor["first"] : floor["end"]]
    return points[:0]


@kernel
def _outlines_near(outlines: Array, floor: int, centre: complex, margin: float, near: Array) -> int:
    """Lists in `near` the floor's outlines that come within `margin` of `centre`, and returns their count."""
    count = 0
    for at, outline in enumerate(outlines):
        across = outline["west"] - margin <= centre.real <= outline["east"] + margin
        along = outline["south"] - margin <= centre.imag <= outline["north"] + margin
        if outline["floor"] == floor and across and along:
            near[count] = at
            count += 1
    return count


@kernel
def _drawn_at(outlines: Array, corners: Array, which: Array, point: complex) -> int:
    for at in which:
        outline = outlines[at]
        if outline["west"] <= point.real <= outline["east"] and _holds(
            corners[outline["first"] : outline["end"]], point
        ):
            return int(outline["place"])
    return NO_TEXT


@kernel
def _holds(corners: Array, point: complex) -> bool:
    """Whether a ray east from the point crosses the outline an odd number of times. The outline itself is within."""
    inside, before = False, complex(corners[-1, 0], corners[-1, 1]) - point
    for at in range(len(corners)):
        after = complex(corners[at, 0], corners[at, 1]) - point
        left, right = before.real * after.imag, before.imag * after.real
        if left == right and before.real * after.real + before.imag * after.imag <= 0:
            return True
        if (before.imag > 0) != (after.imag > 0) and (left > right) == (after.imag > 0):
            inside = not inside
        before = after
    return inside


@kernel
def _nearest(points: Array, point: complex, east_m: float, north_m: float, reach_m: float) -> tuple[int, float]:
    """The place of the nearest of `points`, which are sorted eastward, and its distance; none beyond `reach_m`."""
    low, high = 0, len(points)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if points[middle]["east"] < point.real else (low, middle)
    place, least = NO_TEXT, reach_m * reach_m
    for step in (1, -1):
        at = low if step > 0 else low - 1
        while 0 <= at < len(points):
            dx_m, dy_m = (points[at]["east"] - point.real) * east_m, (points[at]["north"] - point.imag) * north_m
            if dx_m * dx_m >= least:
                break
            if dx_m * dx_m + dy_m * dy_m < least:
                place, least = points[at]["place"], dx_m * dx_m + dy_m * dy_m
            at += step
    return place, math.sqrt(least)
