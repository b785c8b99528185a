"""The search that all the papers' methods share.

Each method's distance is a sum over transmitters: a `pair_cost` where both sides hear one, and a cost of its
own where one side hears it alone. So the distance to a point is the sum of both sides' lone costs, corrected
along the posting lists of the query's transmitters; points on none of those lists need not be visited.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radiofix.estimators.classic.costs import EUCLIDEAN, SORENSEN, pair_cost
from radiofix.estimators.estimate import TWO_PHASE, UNREDUCED, note_nearest, summarise
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.points import Postings
from radiofix.util.arrays import Array, frozen, owners_of
from radiofix.util.jit import kernel
from radiofix.util.lanes import LANES

# How the best points become one answer: the mean of k, the same weighted by 1/(ε+d), or a Gaussian kernel.
EQUAL, INVERSE_DISTANCE, POSTERIOR = range(3)
_EPSILON = 1e-9
_KERNEL_WINDOW = 12.0  # scans whose kernel is below e^-12 of the best one's are dropped

SIDE = np.dtype([("level", "f4"), ("sd", "f4"), ("weight", "f4"), ("alone", "f8")])


def side(level: Array, alone: Array | float, sd: Array | float = 0.0, weight: Array | float = 0.0) -> Array:
    """For each entry of a fingerprint: what `pair_cost` takes, and the cost if the other side lacks it."""
    terms = np.empty(len(level), SIDE)
    terms["level"], terms["sd"], terms["weight"], terms["alone"] = level, sd, weight, alone
    return terms


@dataclass(frozen=True, slots=True)
class Distance:
    kind: int
    of_points: Callable[[Observations], Array]  # gives SIDE
    of_queries: Callable[[Observations], Array]
    shared_only: bool = False  # a point that shares nothing has no distance at all


class References(NamedTuple):
    """What a query is compared with. `prior` weighs each row's kernel."""

    spots: Array
    heard: Observations
    postings: Postings
    prior: Array


class _Index(NamedTuple):
    kind: int
    shared_only: bool
    postings: Array  # [transmitter + 1] offsets into the next two
    posted: Array  # the points that hear it
    terms: Array  # their SIDE
    totals: Array  # [point] its lone costs
    order: Array  # the points by their totals
    ranks: Array  # [point] its place in that order
    spots: Array
    prior: Array
    floors: Array
    places: int


class _Asked(NamedTuple):
    queries: Observations
    terms: Array  # [entry] its SIDE
    blend: int
    variants: Array
    reduction: int


class Matcher:
    """References under one distance."""

    def __init__(self, references: References, distance: Distance, floors: Array, places: int) -> None:
        spots, heard, postings, prior = references
        terms = distance.of_points(heard)
        totals = np.bincount(owners_of(heard.offsets), terms["alone"], len(spots))
        # Ties go to the point that comes first here, whatever the order of the survey.
        order = np.lexsort((spots["y_m"], spots["x_m"], spots["place"], spots["floor"], totals))
        self._distance = distance
        self.spots = frozen(spots)
        self._index = _Index(
            distance.kind, distance.shared_only, postings.offsets, postings.rows, terms.take(postings.entries),
            totals, order, np.argsort(order), self.spots, prior, floors, places,
        )  # fmt: skip

    def match(
        self, queries: Observations, blend: int, variants: Array, reduction: int, out: Array, nearest: Array
    ) -> None:
        """Fill in `out` [variant, query] and `nearest`. A variant is k, or the kernel's width; they ascend."""
        asked = _Asked(queries, self._distance.of_queries(queries), blend, variants.astype(np.float64), reduction)
        _match(self._index, asked, out, nearest)


@kernel
def _match(index: _Index, asked: _Asked, out: Array, nearest: Array) -> None:
    kind, totals, order, spots = index.kind, index.totals, index.order, index.spots
    (offsets, entries, partial), blend, variants, reduction = (
        asked.queries,
        asked.blend,
        asked.variants,
        asked.reduction,
    )
    sums = np.zeros((len(spots), 4))  # correction, twice the common level (Sørensen), shared count, visited
    points, costs = np.empty(len(spots) + 1, np.int32), np.empty(len(spots))
    picked, distances = np.empty(len(spots), np.int32), np.empty(len(spots))
    weights, scratch = np.empty(len(spots) + LANES, np.float32), np.empty((3, len(spots) + LANES), np.float32)
    tally = np.zeros(len(index.floors) + index.places, np.float32)
    most = 1 if blend == POSTERIOR else int(variants[-1])
    window = 2 * _KERNEL_WINDOW * variants[-1] ** 2 if blend == POSTERIOR else -np.inf

    for query in range(len(partial)):
        first, end = offsets[query], offsets[query + 1]
        # A partial scan says nothing by what it lacks.
        complete = 0.0 if partial[query] else 1.0
        heard, mine = entries[first:end], asked.terms[first:end]
        visited, used, own = _walk(index, heard, mine, complete, sums, points)
        fewest = 1.0 if index.shared_only else 0.0
        most_shared = 0.0
        for point in points[:visited]:
            most_shared = max(most_shared, sums[point, 2])
        if reduction == TWO_PHASE:
            fewest = most_shared

        # Points off the lists differ only by their totals, so just the first few in `order` can matter.
        count, unvisited, lowest_total = visited, 0, np.inf
        for point in order[: len(order) if used and fewest == 0 else 0]:
            if sums[point, 3] == 0:
                lowest_total = min(lowest_total, totals[point])
                if reduction != UNREDUCED and unvisited >= most and complete * (totals[point] - lowest_total) > window:
                    break
                points[count] = point
                count, unvisited = count + 1, unvisited + 1

        found = 0
        for point in points[:count]:
            if sums[point, 2] >= fewest:
                cost = max(own + complete * totals[point] + sums[point, 0], 0.0)
                if kind == SORENSEN:
                    cost = cost / (cost + sums[point, 1]) if cost > 0 else 0.0
                points[found], costs[found] = point, cost
                found += 1
            sums[point, 0] = sums[point, 1] = sums[point, 2] = sums[point, 3] = 0.0
        if most_shared == 0:
            continue

        best = _lowest(points[:found], costs, index.ranks, min(most, found), picked, distances)
        for variant in range(len(variants)):
            if blend == POSTERIOR:
                kept = _kernel_weights(
                    points[:found], costs, distances[0], variants[variant], index.prior, picked, weights
                )
            else:
                kept = min(int(variants[variant]), best)
                for at in range(kept):
                    distance = math.sqrt(distances[at]) if kind == EUCLIDEAN else distances[at]
                    weights[at] = 1.0 if blend == EQUAL else 1 / (_EPSILON + distance)
            answer = out[variant, query : query + 1]
            summarise(spots, index.floors, picked[:kept], weights, 0.0, tally, scratch, answer)
            answer[0]["transmitters"] = used
            note_nearest(picked[:kept], weights, nearest[query])


@kernel
def _walk(
    index: _Index, heard: Array, asked: Array, complete: float, sums: Array, points: Array
) -> tuple[int, int, float]:
    """Visit the query's posting lists. Returns the points visited, the readings used, and their lone costs."""
    kind, postings, posted, terms = index.kind, index.postings, index.posted, index.terms
    visited, used, own = 0, 0, 0.0
    for at in range(len(heard)):
        mine = asked[at]
        level, sd, weight, alone = np.float64(mine["level"]), np.float64(mine["sd"]), mine["weight"], mine["alone"]
        counts = heard[at]["share"] > 0
        used += counts
        own += alone * counts
        transmitter = heard[at]["transmitter"]
        for posting in range(np.uint64(postings[transmitter]), np.uint64(postings[transmitter + 1])):
            point, theirs = posted[posting], terms[posting]
            points[visited] = point
            visited += sums[point, 3] == 0
            sums[point, 3] = 1.0
            sums[point, 0] -= complete * theirs["alone"]
            if counts:
                other, other_sd = np.float64(theirs["level"]), np.float64(theirs["sd"])
                sums[point, 0] += pair_cost(kind, level, sd, weight, other, other_sd, theirs["weight"]) - alone
                sums[point, 1] += 2 * min(level, other)
                sums[point, 2] += 1.0
    return visited, used, own


@kernel
def _lowest(points: Array, costs: Array, ranks: Array, wanted: int, picked: Array, distances: Array) -> int:
    """The `wanted` lowest costs in ascending order, by insertion."""
    kept = 0
    for at in range(len(points)):
        slot = kept
        while slot > 0 and (
            costs[at] < distances[slot - 1]
            or (costs[at] == distances[slot - 1] and ranks[points[at]] < ranks[picked[slot - 1]])
        ):
            if slot < wanted:
                picked[slot], distances[slot] = picked[slot - 1], distances[slot - 1]
            slot -= 1
        if slot < wanted:
            picked[slot], distances[slot] = points[at], costs[at]
            kept = min(kept + 1, wanted)
    return kept


@kernel
def _kernel_weights(
    points: Array, costs: Array, lowest: float, width_db: float, prior: Array, picked: Array, weights: Array
) -> int:
    kept = 0
    for at in range(len(points)):
        exponent = (costs[at] - lowest) / (2 * width_db**2)
        if exponent <= _KERNEL_WINDOW:
            picked[kept], weights[kept] = points[at], prior[points[at]] * math.exp(-exponent)
            kept += 1
    return kept
