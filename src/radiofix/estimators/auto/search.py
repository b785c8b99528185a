"""The posterior of `model.py` over the nodes and offsets that matter, and the answer that it gives."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from radiofix.estimators.auto.blends import room_for, toward_neighbours, toward_transmitters
from radiofix.estimators.auto.candidates import WINDOW, Work, find_candidates, match_block, work_for
from radiofix.estimators.auto.model import OFFSETS_DB, SOFTNESS, offset_prior
from radiofix.estimators.auto.novelty import examine
from radiofix.estimators.auto.scores import prepare
from radiofix.estimators.estimate import LOSSLESS, Answers, note_nearest, summarise
from radiofix.radiomap.noise import NoiseModel
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.smoothed_map import SmoothedMap
from radiofix.radiomap.survey import Survey
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel, inner_kernel
from radiofix.util.lanes import LANES, at_least, exp, first_lane, floats, load, store, total

_F: Any = np.float32
_STEEP = _F(1e15)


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
    offsets, nodes, longest = queries.offsets, len(smoothed.spots), int(np.int64(0))
    for query in range(len(queries.partial)):
        longest = max(longest, offsets[query + 1] - offsets[query])
    work, room = (
        work_for(nodes, longest),
        room_for(smoothed.postings[: len(smoothed.postings) * (settings.neighbours > 0)]),
    )
    picked, weights = np.empty(nodes, np.int64), np.empty(nodes + LANES, _F)
    tally, scratch = np.empty(len(surveyed.floors) + surveyed.places, _F), np.empty((3, nodes + LANES), _F)
    for at in range(len(tally)):
        tally[at] = 0

    for query in range(len(queries.partial)):
        heard, out = queries.entries[offsets[query] : offsets[query + 1]], answers.estimates[query : query + 1]
        wrong, nearest = answers.wrong[offsets[query] : offsets[query + 1]], answers.nearest[query]
        scan = prepare(smoothed, heard, queries.partial[query], settings.temperature, work.terms)
        if not scan.readings:
            continue
        found, top = find_candidates(smoothed, heard, scan, log_prior, settings.reduction, work)
        if not found:
            continue
        kept, offset = _posterior(work, found, top, smoothed.prior, picked, weights, out[0])
        summarise(
            smoothed.spots, surveyed.floors, picked[:kept], weights, SOFTNESS * smoothed.width_m, tally, scratch, out
        )
        note_nearest(picked[:kept], weights, nearest)
        out[0]["evidence"] = (top - log_prior[offset]) * scan.temperature
        matches = work.matches[: match_block(smoothed.row, len(heard), work, out[0]["node"] // LANES)]
        examine(smoothed, heard, scan, work.terms, matches, OFFSETS_DB[offset], out, wrong)
        if settings.neighbours:
            toward_neighbours(
                smoothed,
                surveyed.scans,
                surveyed.spots,
                heard,
                wrong,
                OFFSETS_DB[offset],
                picked[:kept],
                settings.neighbours,
                room,
                out,
            )
        if settings.transmitters:
            toward_transmitters(smoothed.whereabouts, heard, settings.transmitters, out)


@inner_kernel
def _posterior(
    work: Work, found: int, top: float, prior: Array, picked: Array, weights: Array, answer: Any
) -> tuple[int, int]:
    """P(x | scan) ∝ P(x) Σ_b P(b) exp(L / T), within the window. Returns how many nodes, and the best offset."""
    kept, best_offset, least = 0, -1, top - _F(WINDOW)
    of_block, likely, summed, offsets_db = floats(0), 0, floats(0), floats(0)
    for at in range(found):
        scores, block, offset = (
            load(work.scores, at * LANES),
            work.candidates[at]["block"],
            work.candidates[at]["offset"],
        )
        if at_least(scores, least):
            weight = min(exp(max(scores, least) - top), max(scores - least, 0) * _STEEP) * load(prior, block * LANES)
            of_block, likely = of_block + weight, likely | at_least(scores, least)
            summed, offsets_db = summed + weight, offsets_db + weight * OFFSETS_DB[offset]
            if best_offset < 0 and at_least(scores, top):
                answer["node"], best_offset = block * LANES + first_lane(at_least(scores, top)), offset
        if likely and (at + 1 == found or work.candidates[at + 1]["block"] != block):
            first = kept
            store(weights, first, of_block)
            while likely:
                lane, likely = first_lane(likely), likely & (likely - 1)
                picked[kept], weights[kept] = block * LANES + lane, weights[first + lane]
                kept += 1
            of_block = floats(0)
    answer["offset_db"] = total(offsets_db) / total(summed)
    return kept, best_offset
