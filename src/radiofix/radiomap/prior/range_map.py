"""What range each transmitter should report at each node: the distance, its own bias, and what walls add nearby.

    range(x) = √(|x − a|² + rise²) + bias + r(x)

The position a and the bias are fitted to the survey's ranges, with the list as their prior. The residual r is a
Gaussian process, whose length and noise are those that predict each left-out survey point best.
"""

from typing import NamedTuple

import numpy as np
import scipy

from radiofix.model.ids import Radio
from radiofix.radiomap.prior.sources import NOWHERE, Layout, flat_m, xy_m
from radiofix.util.arrays import Array, frozen, group_by, group_means, offsets_of, owners_of

# `scale_m` is that of a range's error, or 0 where ranges are of no use. `row` is of `residuals_m`, or -1.
ANCHOR = np.dtype(
    [(name, "<f4") for name in ("x_m", "y_m", "rise_m", "bias_m", "scale_m", "stretch")]
    + [("floor", "<i4"), ("row", "<i4")]
)


class RangeMap(NamedTuple):
    anchors: Array  # [transmitter], or empty
    residuals_m: Array  # [row, node]
    offsets: Array  # [few, 2] what a device may add to all its ranges, in metres, and how likely that is
    ground: Array  # [4, node] x, y, the prior, and the side of the node's square


NO_RANGES = RangeMap(frozen(np.empty(0, ANCHOR)), *[frozen(np.empty((0, 0), np.float32))] * 3)
# A range's error before anything is learnt, biases included. UWB's is Qorvo's 10 cm and a hand-placed anchor's.
_USUAL_SCALES_M = dict.fromkeys(Radio, 1.0) | {Radio.UWB: 0.2, Radio.CELL: 100.0}
# Until a survey shows otherwise, reflections add this share to a Wi-Fi range, give or take half of it. That explains
# a part of the usual error.
WIFI_STRETCH, _WIFI_SCALE_M = 0.2, 0.6
_SAME_DEVICE = 0.9
_MOST_POINTS = 300
_LEAST_POINTS = 4  # to place a transmitter that is not listed
_IMAGINED_POINTS = 2  # of the usual error, which keep a short survey's scale near it
_LISTED_SD_M = 0.5
_USUAL_RISE_M = 1.0
_LENGTHS_M = (1.5, 5.0)
_NOISES = (0.2, 1.0, 5.0)  # as shares of the residual's variance
_GUESSES = np.linspace(-1, 1, 31)


def range_map_of(layout: Layout, nodes: Array, prior: Array, sides_m: Array, radio: Radio) -> RangeMap:
    """`prior` and the sides of their squares are those of the `nodes`."""
    survey, sources, usual_m = layout.survey, layout.sources, _USUAL_SCALES_M[radio]
    mapped = survey.floors["mapped"] != 0
    anchors = np.zeros(len(sources), ANCHOR)
    for name in ("x_m", "y_m", "rise_m", "floor"):
        anchors[name] = sources[name]
    anchors["scale_m"], anchors["row"] = usual_m * ((sources["floor"] != NOWHERE) & mapped[sources["floor"]]), -1
    ranged = np.flatnonzero(~np.isnan(layout.ranges_m))
    spots = survey.spots[survey.scans.offsets.searchsorted(ranged, "right") - 1]
    numbers, rows = survey.scans.entries["transmitter"][ranged], list[Array]()
    for number in np.unique(numbers[mapped[spots["floor"]]]).tolist():
        anchor, own = anchors[number], np.flatnonzero((numbers == number) & mapped[spots["floor"]])
        ranges_m = layout.ranges_m[ranged[own]]
        if not anchor["scale_m"]:
            anchor["floor"] = np.bincount(spots["floor"][own], 1 / np.maximum(ranges_m, 1)).argmax()
        on_floor = spots["floor"][own] == anchor["floor"]
        points, medians_m, scatter_m = _pooled(spots[own[on_floor]], ranges_m[on_floor])
        if len(points) >= (1 if anchor["scale_m"] else _LEAST_POINTS):
            _place(anchor, points, medians_m, usual_m)
            distances_m = np.hypot(flat_m(anchor, points), anchor["rise_m"])
            residuals_m, misses_m = _residuals(points, medians_m - distances_m - anchor["bias_m"], nodes)
            # The scale of Student's t with few degrees of freedom is about its mean absolute value.
            squares = len(points) * (np.abs(misses_m).mean() ** 2 + scatter_m**2)
            anchor["scale_m"] = np.sqrt((squares + _IMAGINED_POINTS * usual_m**2) / (len(points) + _IMAGINED_POINTS))
            anchor["row"] = len(rows)
            rows.append(residuals_m)
    if not anchors["scale_m"].any():
        return NO_RANGES
    if radio is Radio.WIFI:
        unsurveyed = (anchors["row"] < 0) & (anchors["scale_m"] > 0)
        anchors["stretch"][unsurveyed], anchors["scale_m"][unsurveyed] = WIFI_STRETCH, _WIFI_SCALE_M
    same = _SAME_DEVICE if rows else 0.4
    offsets = np.column_stack(
        [usual_m * np.array([0, -1, 1, -2, 2]), [same, *((1 - same) * np.array([3, 3, 1, 1]) / 8)]]
    )
    arrays = np.reshape(rows, (-1, len(nodes))), offsets, [nodes["x_m"], nodes["y_m"], prior, sides_m]
    return RangeMap(frozen(anchors), *(frozen(np.array(each, np.float32, order="C")) for each in arrays))


def _pooled(spots: Array, ranges_m: Array) -> tuple[Array, Array, float]:
    """Points on a grid that is just coarse enough, the median range at each, and the scatter about those."""
    if not len(spots):
        return spots, ranges_m, 0.0
    grid_m = 0.25
    while len((grouped := group_by(*np.rint(xy_m(spots) / grid_m).T))[0]) > _MOST_POINTS:
        grid_m *= 1.5
    points, members = spots[grouped[0]], grouped[1]
    for axis in ("x_m", "y_m"):
        points[axis] = group_means(members, spots[axis])
    offsets, ordered_m = offsets_of(np.bincount(members)), ranges_m[np.lexsort((ranges_m, members))].astype(np.float64)
    medians_m = (ordered_m[(offsets[:-1] + offsets[1:] - 1) // 2] + ordered_m[(offsets[:-1] + offsets[1:]) // 2]) / 2
    return points, medians_m, 1.48 * float(np.median(np.abs(ordered_m - medians_m[owners_of(offsets)])))


def _place(anchor: Array, points: Array, ranges_m: Array, usual_m: float) -> None:
    """Fit the position and bias with Cauchy's loss, under which neither a blocked path nor a wrong list pulls far."""
    listed, points_m = bool(anchor["scale_m"]), xy_m(points)
    given_m = np.array([anchor["x_m"], anchor["y_m"]], np.float64)
    rise_m = anchor["rise_m"] = anchor["rise_m"] if listed else _USUAL_RISE_M

    def misses(fitted_m: Array) -> Array:
        expected_m = np.hypot(np.linalg.norm(points_m - fitted_m[:2], axis=1), rise_m) + fitted_m[2]
        priors = [fitted_m[2] / usual_m, *(listed * (fitted_m[:2] - given_m) / _LISTED_SD_M)]
        return np.append((ranges_m - expected_m) / usual_m, priors)

    nearest = ranges_m.argmin()
    steps_m = _GUESSES * (max(ranges_m[nearest], 0) + 3 * usual_m)
    guesses_m = points_m[nearest] + np.stack(np.meshgrid(steps_m, steps_m), axis=-1).reshape(-1, 2)
    off_m = np.abs(np.linalg.norm(guesses_m[:, None] - points_m, axis=2) - ranges_m).sum(axis=1)
    starts_m = [given_m] * listed + [guesses_m[off_m.argmin()]]
    fits = [
        scipy.optimize.least_squares(misses, [*start_m, 0], loss="cauchy", xtol=1e-4, ftol=1e-4) for start_m in starts_m
    ]
    anchor["x_m"], anchor["y_m"], anchor["bias_m"] = min(fits, key=lambda fit: fit.cost).x


def _residuals(points: Array, misses_m: Array, nodes: Array) -> tuple[Array, Array]:
    """r at each node, and the errors at the points when each is left out: [K⁻¹ y]ᵢ / [K⁻¹]ᵢᵢ."""
    apart_m, tried = flat_m(points[:, None], points).astype(np.float64), []
    for length_m in _LENGTHS_M:
        for noise in _NOISES:
            inverse = np.linalg.inv(np.exp(-apart_m / length_m) + noise * np.eye(len(points)))
            tried.append((inverse @ misses_m / inverse.diagonal(), inverse @ misses_m, length_m))
    left_out_m, weights, length_m = min(tried, key=lambda each: np.abs(each[0]).sum())
    residuals_m, on_floor = np.zeros(len(nodes)), nodes["floor"] == points["floor"][0]
    residuals_m[on_floor] = np.exp(-flat_m(nodes[on_floor, None], points) / length_m) @ weights.astype(np.float32)
    return residuals_m, left_out_m
