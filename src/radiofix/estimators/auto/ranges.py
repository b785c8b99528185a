"""Measured ranges, as one more term of the posterior. Where they are sharper than the nodes, those are split.

    P(x | scan) ∝ P(x) h(x) Σ_b P(b) Π_i max(t₃(z_i), ε),    z = (range − expected(x) − b) / σ

h is what the levels said, as a heavy-tailed hill on their fix, and b is the device's own offset. ε bounds the harm of
a wrong range, and is larger for one that is too long, as a blocked path makes it. The radius follows the whole
posterior, so a mirror image across a line of transmitters widens it.
"""

import math
from typing import Any

import numpy as np

from radiofix.radiomap.observations import Observations
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array
from radiofix.util.jit import inner_kernel, kernel
from radiofix.util.lanes import LANES, Lanes, greatest, load, quotient, root, store, total

_F: Any = np.float32
# With u = z / √3, Student's t₃ is (1 + u²)⁻². It has fallen to ε = 0.02 and 0.001 at these u.
_TOO_LONG, _TOO_SHORT = 2.46, -5.53
_MOST_RANGES = 16  # the shortest
_WORST = 1e12  # of Π (1 + u²), whose inverse square must fit single precision
_LEVEL_RADII = 1.5  # the width of h
_SEARCHED_RADII = 3.0
_NEGLIGIBLE = 1e-3  # of the likeliest square's weight
_WIDEST_SQUARE = 1.5  # in scales of the sharpest range
_MOST_SPLIT = 128
_RADII = 2.5  # root mean square distances; a Gaussian's 95% would take 1.73
_HELD = 0.97  # of the posterior, at the least
_ENOUGH = 3  # ranges that agree show that a scan is from here, whatever its levels
_TERM = np.dtype(
    [(name, "f4") for name in ("range_m", "scale_m", "sharpness", "x_m", "y_m", "rise_m", "stretch")] + [("row", "i4")]
)
_PARENT = np.dtype([("x_m", "f4"), ("y_m", "f4"), ("node", "i8")])
# Squares come in batches of LANES: a block of nodes, or the parts of one square. A batch is [x, y, weight] x LANES.
_X, _Y, _WEIGHT, _BATCH = (part * LANES for part in range(4))
# The middles of a unit square's parts, on a lattice that keeps them well apart.
_PARTS = ((np.arange(LANES) * np.array([[1], [7]]) % LANES + 0.5) / LANES - 0.5).astype(np.float32)


def apply_ranges(tile: Tile, queries: Observations, readings: Array, sources: Array, estimates: Array) -> None:
    """Sharpen the calibrated `estimates`. Entry i of `queries` came from `readings[sources[i]]`."""
    _apply(*tile.ranges, tile.smoothed.spots, _PARTS, queries.offsets, queries.entries, readings, sources, estimates)


@kernel
def _apply(
    anchors: Array, residuals_m: Array, offsets: Array, ground: Array, nodes: Array, parts: Array, starts: Array,
    entries: Array, readings: Array, sources: Array, estimates: Array,
) -> None:  # fmt: skip
    most = max(len(nodes) // LANES, _MOST_SPLIT)
    batches, firsts, misses = np.empty(most * _BATCH, _F), np.empty(most, np.int64), np.empty(_MOST_RANGES * LANES, _F)
    room, parents = np.empty(_MOST_RANGES, _TERM), np.empty(_MOST_SPLIT, _PARENT)
    for query, estimate in enumerate(estimates):
        if not estimate["transmitters"]:
            continue
        first, end = starts[query], starts[query + 1]
        terms = room[: _terms(anchors, entries[first:end], readings, sources[first:end], estimate["floor"], room)]
        side_m, whole = ground[3, estimate["node"]], True
        count = _blocks_near(ground, nodes, estimate, side_m, batches, firsts) if len(terms) else 0
        finest_m = _unstretch(terms)
        while count:
            fit, top = _weigh(residuals_m, offsets, terms, estimate, side_m, whole, firsts[:count], batches, misses)
            if side_m > _WIDEST_SQUARE * finest_m:
                split = _split(firsts, count, whole, _NEGLIGIBLE * top, side_m, ground, parts, parents, batches)
                if split:
                    count, side_m, whole = split, side_m / _F(math.sqrt(LANES)), False
                    continue
            _summarise(batches, _likely(batches, count, top), side_m, estimate)
            if len(terms) >= _ENOUGH and fit > 0.3 ** len(terms):
                estimate["novelty"], estimate["confident"] = min(estimate["novelty"], 0.5), 1
            break


@kernel
def _terms(anchors: Array, heard: Array, readings: Array, sources: Array, floor: int, terms: Array) -> int:
    """Fill in the ranges that can be used, and return their number. One through a ceiling cannot."""
    count = 0
    for at in range(len(heard)):
        reading, number = readings[sources[at]], heard[at]["transmitter"]
        if math.isnan(reading["range_m"]) or not heard[at]["share"] or number >= len(anchors):
            continue
        anchor = anchors[number]
        if not anchor["scale_m"] or anchor["floor"] != floor:
            continue
        range_m = reading["range_m"] - anchor["bias_m"]
        term = terms[count if count < len(terms) else terms["range_m"].argmax()]
        if count == len(terms) and range_m > term["range_m"]:
            continue
        count = min(count + 1, len(terms))
        scale_m = math.sqrt(anchor["scale_m"] ** 2 + (anchor["stretch"] / 2 * range_m) ** 2)
        term["range_m"] = range_m
        term["scale_m"] = reading["range_sd_m"] if reading["range_sd_m"] > scale_m else scale_m
        term["x_m"], term["y_m"], term["rise_m"] = anchor["x_m"], anchor["y_m"], anchor["rise_m"]
        term["stretch"], term["row"] = anchor["stretch"], anchor["row"]
    return count


@inner_kernel
def _unstretch(terms: Array) -> float:
    """Reflections lengthen a long path more than a short one; what all share is in b. Returns the least scale."""
    ranges_m, finest_m = 0.0, 1e9
    for term in terms:
        ranges_m, finest_m = ranges_m + term["range_m"], min(finest_m, term["scale_m"])
    for term in terms:
        term["range_m"] = (term["range_m"] + term["stretch"] * ranges_m / len(terms)) / (1 + term["stretch"])
    return finest_m


@inner_kernel
def _squared_m(batches: Array, start: int, x_m: float, y_m: float) -> Lanes:
    """The square of each distance from a batch to a point."""
    east_m, north_m = load(batches, start + _X) - x_m, load(batches, start + _Y) - y_m
    return east_m * east_m + north_m * north_m


@inner_kernel
def _blocks_near(ground: Array, nodes: Array, estimate: Any, side_m: float, batches: Array, firsts: Array) -> int:
    """Fill in a batch for each, weighted by the prior, and its first node. Returns their number."""
    count, reach_m = 0, _SEARCHED_RADII * estimate["radius_m"] + side_m
    for first in range(0, len(nodes), LANES):
        if nodes[first]["floor"] == estimate["floor"]:
            for part in range(3):
                store(batches, count * _BATCH + part * LANES, load(ground, part * len(nodes) + first))
            firsts[count] = first
            count += greatest(reach_m**2 - _squared_m(batches, count * _BATCH, estimate["x_m"], estimate["y_m"])) > 0
    return count


@inner_kernel
def _weigh(
    residuals_m: Array, offsets: Array, terms: Array, estimate: Any, side_m: float, whole: bool, firsts: Array,
    batches: Array, misses: Array,
) -> tuple[float, float]:  # fmt: skip
    """Turn each prior into the posterior. Returns the best fit of the ranges alone, and the greatest weight."""
    best, top, steepness = _F(0), _F(0), _F(1 / (_LEVEL_RADII * estimate["radius_m"]) ** 2)
    for term in terms:
        term["sharpness"] = 1 / math.sqrt(3 * (term["scale_m"] ** 2 + side_m**2 / 6))  # a square is not a point
    for batch, first in enumerate(firsts):
        start = batch * _BATCH
        for at, term in enumerate(terms):
            miss_m = term["range_m"] - root(_squared_m(batches, start, term["x_m"], term["y_m"]) + term["rise_m"] ** 2)
            if term["row"] >= 0 and whole:
                miss_m -= load(residuals_m, term["row"] * residuals_m.shape[1] + first)
            elif term["row"] >= 0:
                miss_m -= residuals_m[term["row"], first]
            store(misses, at * LANES, miss_m * term["sharpness"])
        hill = quotient(1, 1 + steepness * _squared_m(batches, start, estimate["x_m"], estimate["y_m"]))
        fit = 0 * hill
        for offset in range(len(offsets)):
            product = 0 * hill + 1
            for at, term in enumerate(terms):
                u = min(max(load(misses, at * LANES) - offsets[offset, 0] * term["sharpness"], _TOO_SHORT), _TOO_LONG)
                product = product * (1 + u * u)
            inverse = quotient(1, min(product, _WORST))
            fit += offsets[offset, 1] * inverse * inverse
        weight = load(batches, start + _WEIGHT) * fit * hill * hill
        store(batches, start + _WEIGHT, weight)
        best, top = max(best, greatest(fit)), max(top, greatest(weight))
    return best, top


@inner_kernel
def _split(
    firsts: Array, count: int, whole: bool, least: float, side_m: float, ground: Array, parts: Array, parents: Array,
    batches: Array,
) -> int:  # fmt: skip
    """Make a batch of each square that matters, and return their number. If they are too many, do nothing."""
    split = 0
    for batch in range(count):
        for lane in range(LANES):
            at = batch * _BATCH + lane
            if batches[at + _WEIGHT] > least:
                if split == _MOST_SPLIT:
                    return 0
                parent = parents[split]
                parent["x_m"], parent["y_m"] = batches[at + _X], batches[at + _Y]
                parent["node"], split = firsts[batch] + lane * whole, split + 1
    for batch, parent in enumerate(parents[:split]):
        firsts[batch] = parent["node"]
        store(batches, batch * _BATCH + _X, parent["x_m"] + side_m * load(parts, 0))
        store(batches, batch * _BATCH + _Y, parent["y_m"] + side_m * load(parts, LANES))
        store(batches, batch * _BATCH + _WEIGHT, ground[2, parent["node"]])
    return split


@inner_kernel
def _likely(batches: Array, count: int, top: float) -> int:
    """Scale the weights to the `top` one, and keep the batches that matter. Returns their number."""
    kept = 0
    for start in range(0, count * _BATCH, _BATCH):
        weight = max(load(batches, start + _WEIGHT) * (1 / top) - _NEGLIGIBLE, 0)
        store(batches, kept * _BATCH + _X, load(batches, start + _X))
        store(batches, kept * _BATCH + _Y, load(batches, start + _Y))
        store(batches, kept * _BATCH + _WEIGHT, weight)
        kept += greatest(weight) > 0
    return kept


@inner_kernel
def _summarise(batches: Array, count: int, side_m: float, estimate: Any) -> None:
    """The geometric median, by Weiszfeld's iteration from the mean; the mean distance from it; and the radius."""
    x_m, y_m, blur, zero = _F(0), _F(0), side_m**2 / 6, 0 * load(batches, _X)
    for step in range(4):
        pulls = east_m = north_m = zero
        for start in range(0, count * _BATCH, _BATCH):
            pull = load(batches, start + _WEIGHT)
            if step:
                pull = quotient(pull, root(_squared_m(batches, start, x_m, y_m) + blur))
            pulls += pull
            east_m += pull * load(batches, start + _X)
            north_m += pull * load(batches, start + _Y)
        x_m, y_m = total(east_m) / total(pulls), total(north_m) / total(pulls)
    weights = distances_m = squares = zero
    for start in range(0, count * _BATCH, _BATCH):
        weight, squared = load(batches, start + _WEIGHT), _squared_m(batches, start, x_m, y_m) + blur
        weights += weight
        distances_m += weight * root(squared)
        squares += weight * squared
    radius_m = _RADII * math.sqrt(total(squares) / total(weights))
    while True:
        held = zero
        for start in range(0, count * _BATCH, _BATCH):
            within = min(max((radius_m**2 - blur - _squared_m(batches, start, x_m, y_m)) * 1e6, 0), 1)
            held += load(batches, start + _WEIGHT) * within
        if not total(held) < _HELD * total(weights):
            break
        radius_m *= 1.1
    estimate["x_m"], estimate["y_m"] = x_m, y_m
    estimate["spread_m"], estimate["radius_m"] = total(distances_m) / total(weights), radius_m
