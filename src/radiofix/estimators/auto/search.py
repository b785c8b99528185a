"""The posterior of `model.py` over the nodes and offsets that matter, and the answer that it gives."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from radiofix.estimators.auto.blends import room_for, toward_neighbours, toward_transmitters
from radiofix.estimators.auto.model import OFFSETS_DB, SOFTNESS, offset_prior
from radiofix.estimators.auto.novelty import examine
from radiofix.estimators.auto.scores import (
    NOWHERE,
    OFFSETS,
    Scan,
    Work,
    bound_blocks,
    find_rows,
    prepare,
    score_block,
    work_for,
)
from radiofix.estimators.estimate import LOSSLESS, TWO_PHASE, Answers, note_nearest, summarise
from radiofix.radiomap.noise import NoiseModel
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.smoothed_map import ABSENT, RARITY_STEP, SmoothedMap, expected_at
from radiofix.radiomap.survey import Survey
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel, inner_kernel
from radiofix.util.lanes import LANES, greatest, load, store

WINDOW = 4.0  # a node and offset that are this many nats less likely than the best are dropped
_F: Any = np.float32
_CANDIDATE = np.dtype([("node", "i4"), ("offset", "i4"), ("score", "f4")])


class Settings(NamedTuple):
    temperature: float = 1.0  # times the noise model's
    neighbours: float = 0.0  # the share of the way to the most similar survey scans
    transmitters: float = 0.0  # the share of the way to the middle of the transmitters
    reduction: int = LOSSLESS


class _Surveyed(NamedTuple):
    scans: Observations
    spots: Array
    floors: Array
    places: int


def search(
    smoothed: SmoothedMap, survey: Survey, queries: Observations, settings: Settings, neighbours: int = 0
) -> Answers:
    """With each query's likeliest nodes, so many `neighbours`. The answers are not yet calibrated."""
    answers = Answers.blank(queries, smoothed.spots, neighbours)
    surveyed = _Surveyed(survey.scans, survey.spots, survey.floors, len(survey.places))
    _search(smoothed, surveyed, queries, _log_prior(smoothed.noise), settings, answers)
    return answers


@lru_cache(64)
def _log_prior(noise: NoiseModel) -> Array:
    return np.log(offset_prior(noise)).astype(np.float32)


@finite_kernel
def _search(
    smoothed: SmoothedMap,
    surveyed: _Surveyed,
    queries: Observations,
    log_prior: Array,
    settings: Settings,
    answers: Answers,
) -> None:
    offsets, nodes, longest = queries.offsets, len(smoothed.spots), 0
    for query in range(len(queries.partial)):
        longest = max(longest, offsets[query + 1] - offsets[query])
    work, candidates = work_for(smoothed, longest), np.empty(OFFSETS * nodes, _CANDIDATE)
    picked, weights, scratch = np.empty(nodes + 1, np.int32), np.empty(nodes, _F), np.empty((3, nodes), _F)
    tally = np.zeros(len(surveyed.floors) + surveyed.places, _F)
    room = room_for(len(smoothed.postings) if settings.neighbours else 0)

    for query in range(len(queries.partial)):
        heard, out = queries.entries[offsets[query] : offsets[query + 1]], answers.estimates[query : query + 1]
        wrong = answers.wrong[offsets[query] : offsets[query + 1]]
        scan = prepare(smoothed, heard, queries.partial[query], settings.temperature, work.terms)
        if not scan.readings:
            continue
        temperature = scan.temperature
        bound_blocks(smoothed, heard, scan, work)
        found = _likely(smoothed, heard, scan, work, log_prior, temperature, settings.reduction, candidates)
        if not found:
            continue

        # P(x | scan) ∝ P(x) Σ_b P(b) exp(L / T).
        likeliest, top, kept, total, offset_db = candidates[0], NOWHERE, 0, 0.0, 0.0
        for candidate in candidates[:found]:
            weights[candidate["node"]] = 0
            if candidate["score"] / temperature + log_prior[candidate["offset"]] > top:
                likeliest, top = candidate, candidate["score"] / temperature + log_prior[candidate["offset"]]
        for candidate in candidates[:found]:
            node, below = candidate["node"], candidate["score"] / temperature + log_prior[candidate["offset"]] - top
            if below >= -WINDOW:
                picked[kept], kept = node, kept + (weights[node] == 0)
                weight = smoothed.prior[node] * math.exp(below)
                weights[node] += weight
                total, offset_db = total + weight, offset_db + weight * OFFSETS_DB[candidate["offset"]]
        likely, shares = picked[:kept], weights[picked[:kept]]

        summarise(smoothed.spots, surveyed.floors, likely, shares, SOFTNESS * smoothed.width_m, tally, scratch, out)
        out[0]["node"], out[0]["evidence"] = likeliest["node"], likeliest["score"]
        out[0]["offset_db"] = offset_db / total
        best_db = OFFSETS_DB[likeliest["offset"]]
        examine(smoothed, heard, scan, work.terms, best_db, out, wrong)
        if settings.neighbours:
            toward_neighbours(
                smoothed, surveyed.scans, surveyed.spots, heard, wrong, best_db, likely, settings.neighbours, room, out
            )
        if settings.transmitters:
            toward_transmitters(smoothed.whereabouts, heard, settings.transmitters, out)
        note_nearest(likely, shares, answers.nearest[query])


@inner_kernel
def _likely(
    smoothed: SmoothedMap, heard: Array, scan: Scan, work: Work, log_prior: Array, temperature: float, reduction: int,
    candidates: Array,
) -> int:  # fmt: skip
    """Fill in `candidates` with all that are within the window, and a few more. Returns their number."""
    ceilings, promise, pending, scores = work.ceilings, work.promise, work.pending, work.scores
    fewest = _most_shared(smoothed, heard, ceilings) if reduction == TWO_PHASE else 0
    window, top, found = _F(WINDOW) * temperature, NOWHERE / _F(2), 0
    for first in range(0, len(promise), LANES):
        highest = load(ceilings, first) + temperature * log_prior[0]
        for offset in range(1, OFFSETS):
            highest = max(highest, load(ceilings, offset * len(promise) + first) + temperature * log_prior[offset])
        store(promise, first, highest)
    waiting = len(smoothed.spots) // LANES
    for block in range(waiting):
        pending[block] = block

    # The most promising blocks come first, since they raise the bar for the rest.
    while True:
        bar = top - window if reduction == LOSSLESS else 2 * NOWHERE
        block, waiting = _take_best(pending, waiting, promise, bar)
        if block < 0:
            return found
        rows = find_rows(smoothed, len(heard), work, block)
        for offset in range(OFFSETS):
            bonus = temperature * log_prior[offset]
            if reduction == LOSSLESS and ceilings[offset, block] + bonus < top - window:
                continue
            store(scores, 0, score_block(smoothed, scan, work, rows, offset, block))
            for lane in range(LANES if fewest else 0):
                if _shared(smoothed, heard, block * LANES + lane) < fewest:
                    scores[lane] = NOWHERE
            highest_score = greatest(load(scores, 0))
            if highest_score + bonus < top - window:
                continue
            top = max(top, highest_score + bonus)
            for lane in range(LANES):
                candidate = candidates[found]
                candidate["node"], candidate["offset"], candidate["score"] = block * LANES + lane, offset, scores[lane]
                found += scores[lane] + bonus >= top - window


@inner_kernel
def _take_best(pending: Array, waiting: int, promise: Array, bar: float) -> tuple[int, int]:
    """Take the most promising block off the list, or -1, and drop those below the bar. Also returns how many remain."""
    kept, best, highest = 0, -1, bar
    for block in pending[:waiting]:
        pending[kept] = block
        if promise[block] > highest:
            best, highest = block, promise[block]
        kept += promise[block] > bar
    if best >= 0:
        promise[best] = 3 * NOWHERE
    return best, kept


@inner_kernel
def _shared(smoothed: SmoothedMap, heard: Array, node: int) -> int:
    """How many of the query's transmitters one node hears."""
    shared = 0
    for entry in heard:
        shared += entry["share"] > 0 and expected_at(smoothed, entry["transmitter"], node)[0] < ABSENT * RARITY_STEP
    return shared


@inner_kernel
def _most_shared(smoothed: SmoothedMap, heard: Array, ceilings: Array) -> int:
    most = 0
    for node in range(len(smoothed.spots)):
        if ceilings[0, node // LANES] > NOWHERE / 2:
            most = max(most, _shared(smoothed, heard, node))
    return most
