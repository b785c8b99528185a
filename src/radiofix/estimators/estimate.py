"""What every estimator returns, and the step they share: from weighted spots to one answer."""

from typing import NamedTuple, Protocol

import numpy as np

from radiofix.model.ids import Radio
from radiofix.model.options import Options
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array
from radiofix.util.jit import inner_kernel
from radiofix.util.lanes import LANES, at_least, first_lane, floats, greatest, load, quotient, root, store, total

ESTIMATE = np.dtype(
    [
        ("x_m", "f4"),
        ("y_m", "f4"),
        ("spread_m", "f4"),  # the weighted spots' mean distance from the answer
        ("radius_m", "f4"),
        ("floor", "i4"),  # of `Survey.floors`
        ("place", "i4"),
        ("place_probability", "f4"),
        ("floor_probability", "f4"),
        ("node", "i4"),  # of the smoothed map: the one that fits best
        ("evidence", "f4"),  # its log-likelihood. This and the next three are 0 but for `auto`
        ("offset_db", "f4"),
        ("misfit", "f4"),
        ("novelty", "f4"),
        ("confident", "i4"),
        ("transmitters", "i4"),  # 0 where there is no answer
    ]
)
NEAREST = np.dtype([("spot", "i4"), ("weight", "f4")])

# `Options.reduction`, for kernels.
LOSSLESS, TWO_PHASE, UNREDUCED = range(3)
REDUCTIONS = {"lossless": LOSSLESS, "two-phase": TWO_PHASE, "none": UNREDUCED}

# Where rooms known only by name overlap the mapped area, this much weight on the map earns coordinates.
_MAPPED_SHARE = 0.05
_MEDIAN_STEPS = 5


class Answers(NamedTuple):
    estimates: Array  # [query] of ESTIMATE
    wrong: Array  # [entry of the queries] whether the answer goes against this reading
    nearest: Array  # [query, rank] of NEAREST: the heaviest of `spots`
    spots: Array

    @classmethod
    def blank(cls, queries: Observations, spots: Array, neighbours: int) -> "Answers":
        count = len(queries.partial)
        estimates = np.ndarray(count, ESTIMATE, bytearray(count * ESTIMATE.itemsize))  # np.zeros visits every field
        return cls(estimates, np.zeros(len(queries.entries), bool), np.zeros((count, neighbours), NEAREST), spots)


class Method(Protocol):
    @property
    def reads_survey(self) -> bool:
        """Whether it compares with the survey's scans, and not with the smoothed map."""

    def estimate(self, tile: Tile, radio: Radio, queries: Observations, options: Options, neighbours: int) -> Answers:
        """With so many `nearest` spots for each query."""


@inner_kernel
def summarise(
    spots: Array, floors: Array, picked: Array, weights: Array, soft_m: float, tally: Array, scratch: Array, out: Array
) -> None:
    """Write the answer for spots `picked` to `out[0]`.

    The position is the weighted mean or, given `soft_m`, the geometric median with distances softened at that
    scale. `tally` is zeros, one for each floor and then each place. `scratch` has three rows, with LANES to spare.
    """
    x_m, y_m, weight = scratch[0], scratch[1], scratch[2]
    whole = mapped = np.float32(0)
    for at in range(len(picked)):
        spot = spots[picked[at]]
        tally[spot["floor"]] += weights[at]
        tally[len(floors) + spot["place"]] += weights[at]
        x_m[at], y_m[at] = spot["x_m"], spot["y_m"]
        weight[at] = weights[at] if floors[spot["floor"]]["mapped"] else 0
        whole += weights[at]
        mapped += weight[at]

    on_map = mapped >= _MAPPED_SHARE * whole
    answer = out[0]
    floor_weight = place_weight = -1.0
    for at in range(len(picked)):
        floor, place = spots[picked[at]]["floor"], spots[picked[at]]["place"]
        if tally[floor] > floor_weight and (floors[floor]["mapped"] != 0) == on_map:
            answer["floor"], floor_weight = floor, tally[floor]
        if tally[len(floors) + place] > place_weight:
            answer["place"], place_weight = place, tally[len(floors) + place]
        # The first spot of each floor and place has seen its whole weight.
        tally[floor] = tally[len(floors) + place] = 0
    answer["place_probability"] = min(place_weight / whole, 1.0)
    answer["floor_probability"] = min(floor_weight / whole, 1.0)
    if on_map:
        answer["x_m"], answer["y_m"], answer["spread_m"] = _centre(x_m, y_m, weight, len(picked), soft_m)


@inner_kernel
def _centre(x_m: Array, y_m: Array, weight: Array, count: int, soft_m: float) -> tuple[float, float, float]:
    """Weiszfeld's iteration, from the mean."""
    store(x_m, count, 0)
    store(y_m, count, 0)
    store(weight, count, 0)
    centre_x = centre_y = np.float32(0)
    for step in range(1 + _MEDIAN_STEPS * (soft_m > 0)):
        pulls = sum_x = sum_y = floats(0)
        for at in range(0, count, LANES):
            dx_m, dy_m, pull = load(x_m, at) - centre_x, load(y_m, at) - centre_y, load(weight, at)
            if step:
                pull = quotient(pull, root(dx_m * dx_m + dy_m * dy_m + soft_m * soft_m))
            pulls, sum_x, sum_y = pulls + pull, sum_x + pull * dx_m, sum_y + pull * dy_m
        centre_x, centre_y = centre_x + total(sum_x) / total(pulls), centre_y + total(sum_y) / total(pulls)
    spread = weights = floats(0)
    for at in range(0, count, LANES):
        dx_m, dy_m = load(x_m, at) - centre_x, load(y_m, at) - centre_y
        spread, weights = spread + load(weight, at) * root(dx_m * dx_m + dy_m * dy_m), weights + load(weight, at)
    return float(centre_x), float(centre_y), float(total(spread) / total(weights))


@inner_kernel
def note_nearest(picked: Array, weights: Array, nearest: Array) -> None:
    """Fill `nearest` with the heaviest spots and their shares. Uses up `weights`, which has LANES to spare."""
    count, summed = len(picked), floats(0)
    store(weights, count, 0)
    for at in range(0, count, LANES):
        summed += load(weights, at)
    store(weights, count, -1)
    for rank in range(min(len(nearest), count)):
        heaviest = load(weights, 0)
        for at in range(LANES, count, LANES):
            heaviest = max(heaviest, load(weights, at))
        best, weight = 0, greatest(heaviest)
        while not at_least(load(weights, best), weight):
            best += LANES
        best += first_lane(at_least(load(weights, best), weight))
        nearest[rank]["spot"], nearest[rank]["weight"], weights[best] = picked[best], weight / total(summed), -1
