"""The posterior of `model.py` over the nodes and offsets that matter, and the answer that it gives."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from radiofix.estimators.auto.blends import toward_neighbours, toward_transmitters
from radiofix.estimators.auto.model import OFFSETS_DB, SOFTNESS, offset_prior
from radiofix.estimators.auto.novelty import examine
from radiofix.estimators.auto.scores import (
    NOWHERE,
    OFFSETS,
    Scan,
    Work,
    bound_blocks,
    may_reach,
    prepare,
    score_block,
    work_for,
)
from radiofix.estimators.estimate import LOSSLESS, TWO_PHASE, Answers, note_nearest, summarise
from radiofix.radiomap.nodes import LANES
from radiofix.radiomap.noise import NoiseModel
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.smoothed_map import ABSENT, RARITY_STEP, SmoothedMap, expected_at
from radiofix.radiomap.survey import Survey
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel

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
    picked, weights, scratch = np.empty(nodes, np.int32), np.empty(nodes, _F), np.empty((3, nodes), _F)
    tally = np.zeros(len(surveyed.floors) + surveyed.places, _F)
    powers = np.zeros(len(smoothed.postings) if settings.neighbours else 0, _F)

    for query in range(len(queries.partial)):
        heard, out = queries.entries[offsets[query] : offsets[query + 1]], answers.estimates[query : query + 1]
        wrong = answers.wrong[offsets[query] : offsets[query + 1]]
        scan = prepare(smoothed, heard, queries.partial[query], work.terms)
        if not scan.count:
            continue
        temperature = _F(settings.temperature * smoothed.noise.temperature * math.sqrt(max(scan.count, 1.0)))
        bound_blocks(smoothed, heard, scan, work)
        found, best = _likely(smoothed, heard, scan, work, log_prior, temperature, settings.reduction, candidates)
        if not found:
            continue

        # P(x | scan) ∝ P(x) Σ_b P(b) exp(L / T).
        likeliest, kept, total, offset_db = candidates[best], 0, 0.0, 0.0
        top = likeliest["score"] / temperature + log_prior[likeliest["offset"]]
        for candidate in candidates[:found]:
            weights[candidate["node"]] = 0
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
        examine(smoothed, heard, scan, work.terms, OFFSETS_DB[likeliest["offset"]], out, wrong)
        if settings.neighbours:
            toward_neighbours(
                smoothed, surveyed.scans, surveyed.spots, heard, wrong, likely, settings.neighbours, powers, out
            )
        if settings.transmitters:
            toward_transmitters(smoothed.whereabouts, heard, settings.transmitters, out)
        note_nearest(likely, shares, answers.nearest[query])


@finite_kernel
def _likely(
    smoothed: SmoothedMap, heard: Array, scan: Scan, work: Work, log_prior: Array, temperature: float, reduction: int,
    candidates: Array,
) -> tuple[int, int]:  # fmt: skip
    """Fill in `candidates` with all that are within the window, and a few more. Returns their number and the best."""
    blocks, sums, block_sums = len(smoothed.spots) // LANES, work.sums, work.block_sums
    fewest = _most_shared(smoothed, heard, block_sums) if reduction == TWO_PHASE else 0
    # The most promising block sets the bar before the others are looked at.
    promise, first_offset, first_block = NOWHERE, 0, 0
    for offset in range(OFFSETS):
        for block in range(blocks):
            ceiling = block_sums[offset, block] + temperature * log_prior[offset]
            if ceiling > promise:
                promise, first_offset, first_block = ceiling, offset, block
    top, found, best = NOWHERE, 0, 0
    for turn in range(-1, OFFSETS * blocks):
        offset, block = (first_offset, first_block) if turn < 0 else _in_order(turn, blocks)
        bonus = temperature * log_prior[offset]
        bar = top - _F(WINDOW) * temperature - bonus
        if not may_reach(scan, block_sums, offset, block, bar if reduction == LOSSLESS else NOWHERE):
            continue
        score_block(smoothed, len(heard), scan, work, offset, block, bar)
        for lane in range(LANES):
            score, node = sums[lane], block * LANES + lane
            if score == NOWHERE or (fewest and _shared(smoothed, heard, node) < fewest):
                continue
            if score + bonus >= top:
                top, best = score + bonus, found
            if turn >= 0:
                candidates[found]["node"], candidates[found]["offset"], candidates[found]["score"] = node, offset, score
                found += 1
    return found, best


@finite_kernel
def _in_order(turn: int, blocks: int) -> tuple[int, int]:
    """Every block with no offset, which is usually best, and then with the others."""
    return (turn // blocks + OFFSETS // 2) % OFFSETS, turn % blocks


@finite_kernel
def _shared(smoothed: SmoothedMap, heard: Array, node: int) -> int:
    """How many of the query's transmitters one node hears."""
    shared = 0
    for entry in heard:
        shared += entry["share"] > 0 and expected_at(smoothed, entry["transmitter"], node)[0] < ABSENT * RARITY_STEP
    return shared


@finite_kernel
def _most_shared(smoothed: SmoothedMap, heard: Array, block_sums: Array) -> int:
    most = 0
    for node in range(len(smoothed.spots)):
        if block_sums[0, node // LANES] > 0:
            most = max(most, _shared(smoothed, heard, node))
    return most
