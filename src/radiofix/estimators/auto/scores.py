"""L(x, b) of `model.py` for a block of nodes, and a ceiling on it for every block.

These loops are nearly all of the time that locating takes. They work in single precision and in the map's own steps.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from radiofix.estimators.auto.model import DEAFNESS, LEAST_SURPRISE, LOUDNESS_DB, OFFSETS_DB, WRONG_NATS
from radiofix.radiomap.smoothed_map import (
    ABSENT,
    BOUND_BYTES,
    HIGHEST,
    LIMIT_STEP_DB,
    LIMITS,
    MEAN,
    MEAN_FLOOR_DB,
    MEAN_STEP_DB,
    MISS,
    MISS_STEP,
    RARITY,
    RARITY_STEP,
    ROW_BYTES,
    SmoothedMap,
    limit_steps,
    miss_cost,
)
from radiofix.radiomap.smoother import PARTIAL_SILENCE
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel, inner_kernel
from radiofix.util.lanes import LANES, Lanes, load, log, store

_F: Any = np.float32
NOWHERE = _F(-1e9)
OFFSETS = len(OFFSETS_DB)
_LEAST_LOUDNESS_DB, _MOST_LOUDNESS_DB = LOUDNESS_DB
# A scan of nothing but wrong readings is still placed where its transmitters are heard.
_PRESENCE = _F(1e-5)
_STEEP = _F(1e15)
_ROUNDING = _F(0.01)  # keeps a ceiling above what it bounds

# What is the same at every node, for one reading. `accounted` is how much of its transmitter's silence it cancels.
TERM = np.dtype([(name, "f4") for name in ("level", "surprise", "weight", "accounted", "uncut")])
_ROW = np.dtype([("reading", "i8"), ("start", "i8")])


class Scan(NamedTuple):
    """What is the same at every node, for one scan."""

    readings: float  # counted by their shares
    temperature: float
    limit: int  # of the map's LIMITS, for a device with no offset
    miss_step: float  # nats for each unit of `miss_cost`
    curvature: float  # 1 / σ²
    knee: float


class Work(NamedTuple):
    """Arrays that one scan after another uses."""

    terms: Array  # [reading]
    posting_of: Array  # [group, reading], or -1
    ceilings: Array  # [offset, block] no node of the block scores higher
    misses: Array  # [offset, block] the lowest
    promise: Array  # [block] the highest ceiling, with its offset's prior
    pending: Array  # blocks that are still to be scored
    rows: Array  # [reading] of _ROW, in one block
    scores: Array  # [LANES] of one block's nodes


@finite_kernel
def work_for(smoothed: SmoothedMap, readings: int) -> Work:
    blocks = smoothed.block_miss.shape[1]
    posting_of = np.empty((blocks // LANES, readings), np.int32)
    ceilings, misses = np.empty((OFFSETS, blocks), _F), np.empty((OFFSETS, blocks), _F)
    promise, pending, rows = np.empty(blocks, _F), np.empty(blocks, np.int64), np.empty(readings, _ROW)
    return Work(np.empty(readings, TERM), posting_of, ceilings, misses, promise, pending, rows, np.empty(LANES, _F))


@inner_kernel
def prepare(smoothed: SmoothedMap, heard: Array, partial: bool, site_temperature: float, terms: Array) -> Scan:
    noise, count, total_dbm, weakest_dbm = smoothed.noise, 0.0, 0.0, 1e9
    for entry in heard:
        count, total_dbm = count + entry["share"], total_dbm + entry["share"] * entry["rssi_dbm"]
        weakest_dbm = min(weakest_dbm, entry["rssi_dbm"])
    temperature = site_temperature * noise.temperature * math.sqrt(max(count, 1.0))
    zero_dbm = smoothed.quiet_dbm - MEAN_FLOOR_DB
    for at, entry in enumerate(heard):
        loudness_db = min(max(entry["rssi_dbm"] - total_dbm / max(count, 1e-9), _LEAST_LOUDNESS_DB), _MOST_LOUDNESS_DB)
        term = terms[at]
        term["level"] = (entry["rssi_dbm"] - zero_dbm) / MEAN_STEP_DB
        term["uncut"] = min(noise.surprise + noise.surprise_per_db * loudness_db, ABSENT * RARITY_STEP)
        term["surprise"] = min(term["uncut"], max(WRONG_NATS * temperature, LEAST_SURPRISE))
        term["weight"] = entry["share"] * (1 + noise.weight_per_db * loudness_db)
        term["accounted"] = entry["share"] if entry["share"] > 0 else 1
    # A list that was cut short may lack anything that is no stronger than its weakest.
    limit_dbm = weakest_dbm - (0.0 if partial else noise.margin_db)
    miss_step = MISS_STEP * MEAN_STEP_DB / noise.fade_db * (PARTIAL_SILENCE if partial else 1.0)
    limit, sigma = math.floor((limit_dbm - zero_dbm) / LIMIT_STEP_DB + 0.5), noise.sigma_db / MEAN_STEP_DB
    return Scan(_F(count), _F(temperature), limit, _F(miss_step), _F(1 / sigma**2), _F(noise.knee * sigma))


@inner_kernel
def gain_of(scan: Scan, surprise: float, rarity: Lanes, residual: Lanes) -> Lanes:
    """g = max(S + ln p − H, 0)"""
    clipped = min(max(residual, -scan.knee), scan.knee)
    gain = surprise - rarity * RARITY_STEP - scan.curvature * clipped * (residual - 0.5 * clipped)
    return max(gain, (ABSENT - rarity) * _PRESENCE)


@inner_kernel
def _less_silence(scan: Scan, gains: Lanes, misses: Lanes) -> Lanes:
    """L = Σ g − N ln(1 + u / N). It is NOWHERE where none of the scan's transmitters is ever heard."""
    shape = scan.readings + _F(DEAFNESS)
    score = gains - shape * log(1 + max(misses, 0) * (scan.miss_step / shape))
    return min(score, NOWHERE + gains * _STEEP)


@inner_kernel
def _shifted(scan: Scan, offset: int) -> tuple[float, int]:
    """One of OFFSETS_DB in steps, and the limit as the survey's device would have read it."""
    steps = offset - OFFSETS // 2
    return limit_steps(steps), min(max(scan.limit - steps, 0), LIMITS - 1)


@inner_kernel
def bound_blocks(smoothed: SmoothedMap, heard: Array, scan: Scan, work: Work) -> None:
    """Walk the posting lists, and fill in `work.posting_of` and `work.ceilings`."""
    terms, posting_of, gains, misses = work.terms, work.posting_of, work.ceilings, work.misses
    postings, group, bounds, blocks = smoothed.postings, smoothed.group, smoothed.bounds, gains.shape[1]
    for offset in range(OFFSETS):
        for first in range(0, blocks, LANES):
            store(gains, offset * blocks + first, 0)
            store(
                misses, offset * blocks + first, load(smoothed.block_miss, _shifted(scan, offset)[1] * blocks + first)
            )
    for number in range(len(posting_of)):
        for at in range(len(heard)):
            posting_of[number, at] = -1
    for at, entry in enumerate(heard):
        level, surprise, weight, accounted = _unpacked(terms[at])
        for posting in range(postings[entry["transmitter"]], postings[entry["transmitter"] + 1]):
            posting_of[group[posting], at] = posting
            start, first = posting * BOUND_BYTES, group[posting] * LANES
            lowest, highest = load(bounds, start + MEAN), load(bounds, start + HIGHEST)
            rarity, miss = load(bounds, start + RARITY), accounted * load(bounds, start + MISS)
            for offset in range(OFFSETS):
                (shift, limit), here = _shifted(scan, offset), offset * blocks + first
                residual = level - shift - min(max(level - shift, lowest), highest)
                store(gains, here, load(gains, here) + weight * gain_of(scan, surprise, rarity, residual))
                store(misses, here, load(misses, here) - miss_cost(miss, lowest, limit_steps(limit)))
    for here in range(0, OFFSETS * blocks, LANES):
        store(work.ceilings, here, _less_silence(scan, load(gains, here), load(misses, here)) + _ROUNDING)


@inner_kernel
def find_rows(smoothed: SmoothedMap, readings: int, work: Work, block: int) -> int:
    """Note in `work.rows` the block's row for each reading that has one, and return their number."""
    posting_of, row, rows, count = work.posting_of, smoothed.row, work.rows, 0
    for at in range(readings):
        posting = posting_of[block // LANES, at]
        number = row[posting * LANES + block % LANES] if posting >= 0 else -1
        rows[count]["reading"], rows[count]["start"] = at, number * ROW_BYTES
        count += number >= 0
    return count


@inner_kernel
def score_block(smoothed: SmoothedMap, scan: Scan, work: Work, count: int, offset: int, block: int) -> Lanes:
    """From the first `count` of `work.rows`."""
    terms, found, rows, (shift, limit) = work.terms, work.rows, smoothed.rows, _shifted(scan, offset)
    misses = load(smoothed.node_miss, limit * len(smoothed.spots) + block * LANES)
    gains = 0 * misses
    for at in range(count):
        (level, surprise, weight, accounted), start = _unpacked(terms[found[at]["reading"]]), found[at]["start"]
        mean = load(rows, start + MEAN)
        gains += weight * gain_of(scan, surprise, load(rows, start + RARITY), level - shift - mean)
        misses -= miss_cost(accounted * load(rows, start + MISS), mean, limit_steps(limit))
    return _less_silence(scan, gains, misses)


@inner_kernel
def _unpacked(term: Any) -> tuple[float, float, float, float]:
    return term["level"], term["surprise"], term["weight"], term["accounted"]
