"""L(x, b) of `model.py` for a block of nodes, and a ceiling on it for a group of blocks.

These loops are most of the time that locating takes, so they work in 16-bit integers. Levels are in the map's steps,
and a reading's gain is in units of 1 / (2 σ²) nats, in which Huber's loss is a whole number.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from radiofix.estimators.auto.model import DEAFNESS, LEAST_SURPRISE, LOUDNESS_DB, OFFSETS_DB, WRONG_NATS
from radiofix.radiomap.smoothed_map import (
    ABSENT,
    LIMIT_STEP_DB,
    LIMIT_STEPS,
    LIMITS,
    MEAN,
    MEAN_FLOOR_DB,
    MEAN_STEP_DB,
    MISS,
    MISS_STEP,
    RARITY,
    RARITY_STEP,
    ROW_BYTES,
    SUMMED_MISS_STEP,
    TOLERANCE,
    SmoothedMap,
    miss_cost,
)
from radiofix.radiomap.smoother import PARTIAL_SILENCE
from radiofix.util.arrays import Array
from radiofix.util.jit import inner_kernel
from radiofix.util.lanes import LANES, Lanes, Words, excess, floats, load, log, magnitude, scaled, store

_F: Any = np.float32
OFFSETS = len(OFFSETS_DB)
_LEAST_LOUDNESS_DB, _MOST_LOUDNESS_DB = LOUDNESS_DB
_WORD = 65_535
# Within these, in steps, no loss overflows a word.
_LEAST_LEVEL, _MOST_LEVEL, _MOST_KNEE, _MOST_SIGMA = -100, 355, 64, 45.0
LEVEL_RANGE = _MOST_LEVEL - _LEAST_LEVEL + 1

# What is the same at every node, for one reading. `accounted` is how much of its transmitter's silence it cancels.
TERM = np.dtype(
    [(name, "f4") for name in ("surprise", "uncut", "weight", "accounted")]
    + [("level", "i4")]
    + [(name, "u2") for name in ("surprise_units", "rarity_units", "weight_units", "counts")]
    + [("mean", "u2"), ("rarity", "u2")]  # at the best node, once that is known
)
# One reading and a row of the map, or of its bounds. `gather` puts three vectors of words beside it.
MATCH = np.dtype([("reading", "i4"), ("row", "i4")])
_RESIDUAL, _BEST_GAIN, _TOLERANCE, _WEIGHT = (part * LANES for part in range(4))
GATHERED_WORDS = 4 * LANES


class Scan(NamedTuple):
    """What is the same at every node, for one scan."""

    readings: float  # counted by their shares
    temperature: float
    limit: int  # of the map's LIMITS, for a device with no offset
    miss_step: float  # nats for each unit of `miss_cost`
    knee: int
    units_a_nat: float  # of one reading's gain: 2 σ²
    sum_step: float  # nats for each unit of a sum of gains, which is as fine as a word allows


@inner_kernel
def prepare(smoothed: SmoothedMap, heard: Array, partial: bool, site_temperature: float, terms: Array) -> Scan:
    noise, count, total_dbm, weakest_dbm = smoothed.noise, 0.0, 0.0, 1e9
    for entry in heard:
        count, total_dbm = count + entry["share"], total_dbm + entry["share"] * entry["rssi_dbm"]
        weakest_dbm = min(weakest_dbm, entry["rssi_dbm"])
    temperature = site_temperature * noise.temperature * math.sqrt(max(count, 1.0))
    zero_dbm, sigma = smoothed.quiet_dbm - MEAN_FLOOR_DB, min(noise.sigma_db / MEAN_STEP_DB, _MOST_SIGMA)
    units, mean_dbm, perfect, heaviest = 2 * sigma * sigma, total_dbm / max(count, 1e-9), 0.0, 1e-9
    for at in range(len(heard)):
        entry, term = heard[at], terms[at]
        loudness_db = min(max(entry["rssi_dbm"] - mean_dbm, _LEAST_LOUDNESS_DB), _MOST_LOUDNESS_DB)
        uncut = min(noise.surprise + noise.surprise_per_db * loudness_db, ABSENT * RARITY_STEP)
        surprise = min(uncut, max(WRONG_NATS * temperature, LEAST_SURPRISE))
        weight = entry["share"] * (1 + noise.weight_per_db * loudness_db)
        term["surprise"], term["uncut"], term["weight"] = surprise, uncut, weight
        term["accounted"] = entry["share"] if entry["share"] > 0 else 1
        term["level"] = min(
            max(math.floor((entry["rssi_dbm"] - zero_dbm) / MEAN_STEP_DB + 0.5), _LEAST_LEVEL), _MOST_LEVEL
        )
        term["surprise_units"], term["rarity_units"] = max(surprise, 0.0) * units, 256 * RARITY_STEP * units
        term["counts"] = weight > 0
        perfect, heaviest = perfect + weight * surprise, max(heaviest, weight)
    sum_step = max(heaviest / units, perfect / max(_WORD - len(heard), 1))
    for term in terms[: len(heard)]:
        term["weight_units"] = term["weight"] * (_WORD / (sum_step * units))
    # A list that was cut short may lack anything that is no stronger than its weakest.
    limit_dbm = weakest_dbm - (0.0 if partial else noise.margin_db)
    miss_step = MISS_STEP * MEAN_STEP_DB / noise.fade_db * (PARTIAL_SILENCE if partial else 1.0)
    limit, knee = math.floor((limit_dbm - zero_dbm) / LIMIT_STEP_DB + 0.5), int(noise.knee * sigma + 0.5)
    return Scan(_F(count), _F(temperature), limit, _F(miss_step), min(knee, _MOST_KNEE), _F(units), _F(sum_step))


@inner_kernel
def loss_of(distance: Words, knee: int) -> Words:
    """2 σ² H = c (2 d − c), where c is the distance d cut off at the knee."""
    cut = min(distance, knee)
    return cut * (distance + distance - cut)


@inner_kernel
def gather(rows: Array, matches: Array, terms: Array, scan: Scan, bounds: np.uint16, gathered: Array) -> Words:
    """Work out for each match what no offset changes. Returns how many of the readings each lane ever hears.

    That count is part of every sum, so a scan of nothing but wrong readings is still placed where they are heard.
    """
    present = excess(0, 0)
    for at in range(len(matches)):
        term, start, here = terms[matches[at]["reading"]], matches[at]["row"] * ROW_BYTES, at * GATHERED_WORDS
        rarity = load(rows, start + RARITY)
        store(gathered, here + _RESIDUAL, term["level"] - load(rows, start + MEAN))
        store(gathered, here + _BEST_GAIN, excess(term["surprise_units"], scaled(rarity * 256, term["rarity_units"])))
        store(gathered, here + _TOLERANCE, load(rows, start + TOLERANCE) * bounds)
        store(gathered, here + _WEIGHT, term["weight_units"])
        present += min(ABSENT - rarity, term["counts"])
    return present


@inner_kernel
def gains_at(gathered: Array, count: int, present: Words, scan: Scan, offset: int) -> Lanes:
    """Σ g, with g = max(S + ln p − H, 0)."""
    shift, summed = (offset - OFFSETS // 2) * LIMIT_STEPS, present
    for here in range(0, count * GATHERED_WORDS, GATHERED_WORDS):
        distance = excess(magnitude(load(gathered, here + _RESIDUAL) - shift), load(gathered, here + _TOLERANCE))
        gain = excess(load(gathered, here + _BEST_GAIN), loss_of(distance, scan.knee))
        summed += scaled(gain, load(gathered, here + _WEIGHT))
    return floats(summed) * scan.sum_step


@inner_kernel
def silence_at(smoothed: SmoothedMap, matches: Array, terms: Array, scan: Scan, offset: int, block: int) -> Lanes:
    """N ln(1 + u / N), where u is what hearing nothing would cost, less the part of what was heard."""
    rows, limit = smoothed.rows, min(max(scan.limit - (offset - OFFSETS // 2), 0), LIMITS - 1)
    misses = floats(load(smoothed.node_miss, (block * LIMITS + limit) * LANES)) * SUMMED_MISS_STEP
    for match in matches:
        start = match["row"] * ROW_BYTES
        cost = miss_cost(load(rows, start + MISS), load(rows, start + MEAN), limit)
        misses -= floats(cost) * terms[match["reading"]]["accounted"]
    shape = scan.readings + _F(DEAFNESS)
    return shape * log(1 + max(misses, 0) * (scan.miss_step / shape))
