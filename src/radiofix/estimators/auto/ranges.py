"""Measured ranges, as one more term of the posterior. They are sharper than the nodes, which are split to follow them.

    P(x | scan) ∝ P(x) h(x) Σ_b P(b) Π_i (t₄(z_i) + ε),    z = (range − expected(x) − b) / σ

h is what the levels said, as a heavy-tailed hill on their fix, and b is the device's own offset. ε bounds the harm of
a wrong range, and is larger for one that is too long, as a blocked path makes it. The radius follows the whole
posterior, so a mirror image across a line of transmitters widens it.
"""

import math

import numpy as np

from radiofix.radiomap.derived import derived
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.prior.range_map import RangeMap
from radiofix.radiomap.smoother import PITCH
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array, frozen
from radiofix.util.jit import kernel

_TOO_LONG, _TOO_SHORT = 0.02, 0.001  # ε
_MOST_RANGES = 16  # the shortest
_LEVEL_RADII = 1.5  # the width of h
_SEARCHED_RADII = 3.0
_NEGLIGIBLE = 1e-3  # of the likeliest square's weight
_MOST_SQUARES = 600
_RADII = 2.5  # root mean square distances; a Gaussian's 95% would take 1.73
_HELD = 0.97  # of the posterior, at the least
_ENOUGH = 3  # ranges that agree show that a scan is from here, whatever its levels
_SQUARE = np.dtype([("x_m", "f8"), ("y_m", "f8"), ("weight", "f8"), ("fit", "f8"), ("node", "i8")])
_TERM = np.dtype([("range_m", "f8"), ("scale_m", "f8"), ("transmitter", "i8")])


def apply_ranges(tile: Tile, queries: Observations, readings: Array, sources: Array, estimates: Array) -> None:
    """Sharpen the calibrated `estimates`. Entry i of `queries` came from `readings[sources[i]]`."""
    smoothed = tile.smoothed
    # Where people walk is only a guess on a modelled map: enough to steady levels, but it would drag ranges.
    prior = derived(tile, "evenly", lambda: frozen(np.sign(smoothed.prior))) if tile.tuning.modelled else smoothed.prior
    _apply(tile.ranges, smoothed.spots, prior, PITCH * smoothed.width_m, queries, readings, sources, estimates)


@kernel
def _apply(
    ranges: RangeMap, nodes: Array, prior: Array, pitch_m: float, queries: Observations, readings: Array,
    sources: Array, estimates: Array,
) -> None:  # fmt: skip
    for query, estimate in enumerate(estimates):
        first, end = queries.offsets[query], queries.offsets[query + 1]
        terms = _terms(ranges.anchors, queries.entries[first:end], readings, sources[first:end], estimate["floor"])
        if not len(terms) or not estimate["transmitters"]:
            continue
        x_m, y_m, radius_m = float(estimate["x_m"]), float(estimate["y_m"]), float(estimate["radius_m"])
        squares, count = np.empty(len(nodes), _SQUARE), 0
        for number, node in enumerate(nodes):
            near = (node["x_m"] - x_m) ** 2 + (node["y_m"] - y_m) ** 2 < (_SEARCHED_RADII * radius_m + pitch_m) ** 2
            if near and prior[number] > 0 and node["floor"] == estimate["floor"]:
                squares[count]["x_m"], squares[count]["y_m"], squares[count]["node"] = node["x_m"], node["y_m"], number
                count += 1
        if not count:
            continue
        squares, side_m, finest_m = squares[:count], pitch_m, terms["scale_m"].min()
        while True:
            _weigh(ranges, prior, terms, squares, side_m, x_m, y_m, _LEVEL_RADII * radius_m)
            squares = squares[squares["weight"] >= _NEGLIGIBLE * squares["weight"].max()]
            if side_m < finest_m or 4 * len(squares) > _MOST_SQUARES:
                break
            squares, side_m = _quartered(squares, side_m), side_m / 2
        best = squares[squares["weight"].argmax()]
        fit = best["fit"] ** (1 / len(terms))
        estimate["x_m"], estimate["y_m"], estimate["spread_m"], estimate["radius_m"] = _summary(squares, side_m)
        if len(terms) >= _ENOUGH and fit > 0.3:
            estimate["novelty"], estimate["confident"] = min(estimate["novelty"], 0.5), 1


@kernel
def _terms(anchors: Array, heard: Array, readings: Array, sources: Array, floor: int) -> Array:
    """The ranges that can be used. One through a ceiling cannot."""
    terms, count = np.empty(len(heard), _TERM), 0
    for at, entry in enumerate(heard):
        reading, number = readings[sources[at]], entry["transmitter"]
        if math.isnan(reading["range_m"]) or not entry["share"] or number >= len(anchors):
            continue
        anchor, term = anchors[number], terms[count]
        if anchor["scale_m"] and anchor["floor"] == floor:
            term["range_m"], term["transmitter"] = reading["range_m"] - anchor["bias_m"], number
            term["scale_m"] = reading["range_sd_m"] if reading["range_sd_m"] > anchor["scale_m"] else anchor["scale_m"]
            count += 1
    terms = terms[:count]
    while len(terms) > _MOST_RANGES:
        terms[terms["range_m"].argmax()] = terms[-1]
        terms = terms[:-1]
    return terms


@kernel
def _weigh(
    ranges: RangeMap, prior: Array, terms: Array, squares: Array, side_m: float, x_m: float, y_m: float, width_m: float
) -> None:
    misses_m = np.empty(len(terms))
    sharpness = 1 / (terms["scale_m"] ** 2 + side_m**2 / 6)  # a square is not a point
    for square in squares:
        for at, term in enumerate(terms):
            anchor = ranges.anchors[term["transmitter"]]
            flat = (square["x_m"] - anchor["x_m"]) ** 2 + (square["y_m"] - anchor["y_m"]) ** 2
            misses_m[at] = term["range_m"] - math.sqrt(flat + anchor["rise_m"] ** 2)
            if anchor["row"] >= 0:
                misses_m[at] -= ranges.residuals_cm[anchor["row"], square["node"]] / 100
        fit = 0.0
        for offset in range(len(ranges.offsets)):
            product = ranges.offsets[offset, 1]
            for at in range(len(terms)):
                miss_m = misses_m[at] - ranges.offsets[offset, 0]
                base = 1 / (1 + miss_m * miss_m * sharpness[at] / 4)
                product *= base * base * math.sqrt(base) + (_TOO_LONG if miss_m > 0 else _TOO_SHORT)
            fit += product
        hill = 1 / (1 + ((square["x_m"] - x_m) ** 2 + (square["y_m"] - y_m) ** 2) / width_m**2) ** 2
        square["fit"], square["weight"] = fit, fit * hill * prior[square["node"]]


@kernel
def _quartered(squares: Array, side_m: float) -> Array:
    quarters = np.empty(4 * len(squares), _SQUARE)
    for at, quarter in enumerate(quarters):
        whole = squares[at // 4]
        quarter["x_m"] = whole["x_m"] + (at % 2 - 0.5) * side_m / 2
        quarter["y_m"] = whole["y_m"] + (at // 2 % 2 - 0.5) * side_m / 2
        quarter["node"] = whole["node"]
    return quarters


@kernel
def _summary(squares: Array, side_m: float) -> tuple[float, float, float, float]:
    """The geometric median, by Weiszfeld's iteration; the mean distance from it; and the radius."""
    x_m = y_m = 0.0
    apart_m = np.ones(len(squares))
    for _ in range(8):
        total = east_m = north_m = 0.0
        for at, square in enumerate(squares):
            pull = square["weight"] / apart_m[at]
            total, east_m, north_m = total + pull, east_m + pull * square["x_m"], north_m + pull * square["y_m"]
        x_m, y_m = east_m / total, north_m / total
        for at, square in enumerate(squares):
            apart_m[at] = math.sqrt((square["x_m"] - x_m) ** 2 + (square["y_m"] - y_m) ** 2 + side_m**2 / 6)
    total = mean_m = mean_square = 0.0
    for at, square in enumerate(squares):
        total, mean_m = total + square["weight"], mean_m + square["weight"] * apart_m[at]
        mean_square += square["weight"] * apart_m[at] ** 2
    radius_m = _RADII * math.sqrt(mean_square / total)
    while (squares["weight"] * (apart_m <= radius_m)).sum() < _HELD * total:
        radius_m *= 1.1
    return x_m, y_m, mean_m / total, radius_m
