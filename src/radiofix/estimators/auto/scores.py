"""L(x, b) of `model.py` for a block of nodes, and a ceiling on it for every block.

These loops are nearly all of the time that locating takes. They work in single precision and in the map's own steps.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from radiofix.estimators.auto.model import DEAFNESS, LOUDNESS_DB, OFFSETS_DB
from radiofix.radiomap.nodes import LANES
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
from radiofix.util.jit import finite_kernel

_F: Any = np.float32
_U: Any = np.uint64
NOWHERE = _F(-1e30)
OFFSETS = len(OFFSETS_DB)
_LEAST_LOUDNESS_DB, _MOST_LOUDNESS_DB = LOUDNESS_DB
# A scan of nothing but wrong readings is still placed where its transmitters are heard.
_PRESENCE = _F(1e-5)
_ROUNDING = _F(0.01)  # keeps a ceiling above what it bounds

# What is the same at every node, for one reading. `accounted` is how much of its transmitter's silence it cancels.
TERM = np.dtype([(name, "f4") for name in ("level", "surprise", "weight", "accounted")])


class Scan(NamedTuple):
    """What is the same at every node, for one scan."""

    count: float  # of its readings, by their shares
    limit: int  # of the map's LIMITS, for a device with no offset
    miss_step: float  # nats for each unit of `miss_cost`
    curvature: float  # 1 / σ²
    knee: float


class Work(NamedTuple):
    """Arrays that one scan after another uses."""

    terms: Array  # [reading]
    posting_of: Array  # [group, reading], or -1
    block_sums: Array  # [offset, 2 * block] the highest possible gains, then the lowest misses
    sums: Array  # [2 * LANES] one block's scores, then its misses


@finite_kernel
def work_for(smoothed: SmoothedMap, readings: int) -> Work:
    blocks = smoothed.block_miss.shape[1]
    posting_of = np.empty((blocks // LANES, readings), np.int32)
    return Work(np.empty(readings, TERM), posting_of, np.empty((OFFSETS, 2 * blocks), _F), np.empty(2 * LANES, _F))


@finite_kernel
def prepare(smoothed: SmoothedMap, heard: Array, partial: bool, terms: Array) -> Scan:
    noise, count, total_dbm, weakest_dbm = smoothed.noise, 0.0, 0.0, 1e9
    for entry in heard:
        count, total_dbm = count + entry["share"], total_dbm + entry["share"] * entry["rssi_dbm"]
        weakest_dbm = min(weakest_dbm, entry["rssi_dbm"])
    zero_dbm = smoothed.quiet_dbm - MEAN_FLOOR_DB
    for at, entry in enumerate(heard):
        loudness_db = min(max(entry["rssi_dbm"] - total_dbm / max(count, 1e-9), _LEAST_LOUDNESS_DB), _MOST_LOUDNESS_DB)
        term = terms[at]
        term["level"] = (entry["rssi_dbm"] - zero_dbm) / MEAN_STEP_DB
        term["surprise"] = min(noise.surprise + noise.surprise_per_db * loudness_db, ABSENT * RARITY_STEP)
        term["weight"] = entry["share"] * (1 + noise.weight_per_db * loudness_db)
        term["accounted"] = entry["share"] if entry["share"] > 0 else 1
    # A list that was cut short may lack anything that is no stronger than its weakest.
    limit_dbm = weakest_dbm - (0.0 if partial else noise.margin_db)
    miss_step = MISS_STEP * MEAN_STEP_DB / noise.fade_db * (PARTIAL_SILENCE if partial else 1.0)
    limit, sigma = math.floor((limit_dbm - zero_dbm) / LIMIT_STEP_DB + 0.5), noise.sigma_db / MEAN_STEP_DB
    return Scan(_F(count), limit, _F(miss_step), _F(1 / sigma**2), _F(noise.knee * sigma))


@finite_kernel
def gain_of(scan: Scan, surprise: float, rarity: float, residual: float) -> float:
    """g = max(S + ln p − H, 0)"""
    clipped = min(max(residual, -scan.knee), scan.knee)
    gain = surprise - rarity * _F(RARITY_STEP) - scan.curvature * clipped * (residual - _F(0.5) * clipped)
    best: float = max(gain, (_F(ABSENT) - rarity) * _PRESENCE)
    return best


@finite_kernel
def _less_silence(scan: Scan, gains: float, misses: float) -> float:
    """L = Σ g − N ln(1 + u / N)"""
    shape = scan.count + _F(DEAFNESS)
    score: float = gains - shape * math.log(_F(1) + max(misses, _F(0)) * scan.miss_step / shape)
    return score


@finite_kernel
def _shifted(scan: Scan, offset: int) -> tuple[float, int]:
    """One of OFFSETS_DB in steps, and the limit as the survey's device would have read it."""
    return _F(OFFSETS_DB[offset] / MEAN_STEP_DB), min(max(scan.limit - (offset - OFFSETS // 2), 0), LIMITS - 1)


@finite_kernel
def bound_blocks(smoothed: SmoothedMap, heard: Array, scan: Scan, work: Work) -> None:
    """Walk the posting lists, and fill in `work.posting_of` and `work.block_sums`."""
    terms, posting_of, sums, bounds = work.terms, work.posting_of, work.block_sums, smoothed.bounds
    blocks, lanes = _U(sums.shape[1] // 2), _U(len(work.sums) // 2)
    for offset in range(OFFSETS):
        limit = _shifted(scan, offset)[1]
        for block in range(blocks):
            sums[offset, block], sums[offset, blocks + block] = 0, smoothed.block_miss[limit, block]
    for group in range(len(posting_of)):
        for at in range(len(heard)):
            posting_of[group, at] = -1
    for at in range(len(heard)):
        surprise, weight, accounted = terms[at]["surprise"], terms[at]["weight"], terms[at]["accounted"]
        for posting in range(
            smoothed.postings[heard[at]["transmitter"]], smoothed.postings[heard[at]["transmitter"] + 1]
        ):
            posting_of[smoothed.group[posting], at] = posting
            start, first = _U(posting * BOUND_BYTES), _U(smoothed.group[posting] * LANES)
            for offset in range(OFFSETS):
                shift, limit = _shifted(scan, offset)
                level, limit_level = terms[at]["level"] - shift, limit_steps(limit)
                for lane in range(lanes):
                    lowest, highest = _F(bounds[start + _U(MEAN) + lane]), _F(bounds[start + _U(HIGHEST) + lane])
                    residual = level - min(max(level, lowest), highest)
                    gain = gain_of(scan, surprise, _F(bounds[start + _U(RARITY) + lane]), residual)
                    miss = miss_cost(bounds[start + _U(MISS) + lane], lowest, limit_level)
                    sums[offset, first + lane] += weight * gain
                    sums[offset, blocks + first + lane] -= accounted * miss


@finite_kernel
def may_reach(scan: Scan, block_sums: Array, offset: int, block: int, bar: float) -> bool:
    """False if no node of the block scores as high as `bar`."""
    gains, misses = block_sums[offset, block], block_sums[offset, block_sums.shape[1] // 2 + block]
    return bool(gains > 0 and gains + _ROUNDING >= bar and _less_silence(scan, gains, misses) + _ROUNDING >= bar)


@finite_kernel
def score_block(
    smoothed: SmoothedMap, readings: int, scan: Scan, work: Work, offset: int, block: int, bar: float
) -> None:
    """Leave each node's score in `work.sums`, or NOWHERE if it is below `bar`."""
    terms, sums, rows, (shift, limit) = work.terms, work.sums, smoothed.rows, _shifted(scan, offset)
    lanes = _U(len(sums) // 2)  # a length known only at run time is what makes LLVM vectorise
    limit_level = limit_steps(limit)
    for lane in range(lanes):
        sums[lane], sums[_U(LANES) + lane] = 0, smoothed.node_miss[limit, _U(block * LANES) + lane]
    for at in range(readings):
        posting = work.posting_of[_U(block) // _U(LANES), _U(at)]
        number = smoothed.row[_U(posting * LANES) + _U(block) % _U(LANES)] if posting >= 0 else -1
        if number < 0:
            continue
        start, level = _U(number * ROW_BYTES), terms[at]["level"] - shift
        surprise, weight, accounted = terms[at]["surprise"], terms[at]["weight"], terms[at]["accounted"]
        for lane in range(lanes):
            mean = _F(rows[start + _U(MEAN) + lane])
            sums[lane] += weight * gain_of(scan, surprise, _F(rows[start + _U(RARITY) + lane]), level - mean)
            sums[_U(LANES) + lane] -= accounted * miss_cost(rows[start + _U(MISS) + lane], mean, limit_level)
    for lane in range(lanes):
        gains = sums[lane]
        score = _less_silence(scan, gains, sums[_U(LANES) + lane]) if gains > 0 and gains >= bar else NOWHERE
        sums[lane] = score if score >= bar else NOWHERE
