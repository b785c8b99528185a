"""The smoothed map: for each node and transmitter, how often and how strongly it is heard.

It is an inverted index in two tiers. A transmitter's posting list names groups of LANES blocks, with bounds
over each block; each bound points to a row of values for that block's LANES nodes. Values are single bytes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from radiofix.radiomap.noise import NoiseModel
from radiofix.util.arrays import Array, frozen, group_by, offsets_of
from radiofix.util.jit import finite_kernel, inner_kernel
from radiofix.util.lanes import LANES, Lanes, load, store

MIN_RATE = 0.01  # a transmitter that is heard less often is absent
MAX_RATE = 0.8  # any transmitter may drop out of a scan
MOST_MARGIN_DB = 30.0  # or be switched off, so the silence of a louder one says no more

# A row is [mean, rarity, miss] x LANES; a row of bounds is [lowest mean, rarity, miss, highest mean] x LANES.
# For a hearing rate p, the rarity is −ln p and the miss is −ln(1 − MAX_RATE p).
MEAN, RARITY, MISS, HIGHEST = (part * LANES for part in range(4))
ROW_BYTES = 3 * LANES
BOUND_BYTES = 4 * LANES
MEAN_STEP_DB = 0.5
MEAN_FLOOR_DB = 30.0  # byte 0 lies this far below the quiet level
RARITY_STEP = 1 / 16
MISS_STEP = 1 / 128
ABSENT = 255  # as a rarity
# What silence costs depends on the weakest level that the device hears, which is rounded to one of these limits.
LIMITS = 20
LIMIT_STEP_DB = 5.0

_F: Any = np.float32
_UNSUMMED = frozen(np.empty((0, 0), np.float32))


class SmoothedMap(NamedTuple):
    spots: Array  # [node]
    prior: Array  # [node]; 0 for padding
    postings: Array  # [transmitter + 1] offsets into the next three
    group: Array  # [posting]
    bounds: Array  # [posting * BOUND_BYTES]
    row: Array  # [posting * LANES] of `rows` for each block, or -1
    rows: Array  # [row * ROW_BYTES]
    example_offsets: Array  # [node + 1] into the next
    examples: Array  # a few of the survey's scans in each node's square
    peaks_dbm: Array  # [surveyed transmitter] its strongest reading
    whereabouts: Array  # [surveyed transmitter]
    noise: NoiseModel
    quiet_dbm: float  # about the weakest level that the survey heard
    width_m: float
    node_miss: Array = _UNSUMMED  # [limit, node] the sum of its `miss_cost`s: the cost of hearing nothing there
    block_miss: Array = _UNSUMMED  # [limit, block] the least that this can be in a block


def index_rows(
    rows: Array, transmitter: Array, block: Array, transmitters: int, real: Array
) -> tuple[Array, Array, Array, Array, Array]:
    """`postings`, `group`, `bounds`, `row` and `rows`, from each row's transmitter and block."""
    firsts, posting = group_by(transmitter, block // LANES)
    row = np.full(len(firsts) * LANES, -1, np.int32)
    row[posting * LANES + block % LANES] = np.arange(len(block))
    group = (block[firsts] // LANES).astype(np.int32)
    postings = offsets_of(np.bincount(transmitter[firsts], minlength=transmitters))
    bounds = bound_rows(rows, row, group, real)
    return postings, frozen(group), frozen(bounds), frozen(row), frozen(rows)


def with_misses(smoothed: SmoothedMap) -> SmoothedMap:
    """The map with `node_miss` and `block_miss` summed anew from its postings."""
    node_miss, block_miss = _sum_misses(smoothed)
    return smoothed._replace(node_miss=frozen(node_miss), block_miss=frozen(block_miss))


@inner_kernel
def expected_at(smoothed: SmoothedMap, transmitter: int, node: int) -> tuple[float, float]:
    """A transmitter's rarity and mean level at one node. Where it is absent, the level is the quiet one."""
    block = node // LANES
    for posting in range(smoothed.postings[transmitter], smoothed.postings[transmitter + 1]):
        number = smoothed.row[posting * LANES + block % LANES]
        if smoothed.group[posting] == block // LANES and number >= 0:
            start = number * ROW_BYTES + node % LANES
            if smoothed.rows[start + RARITY] != ABSENT:
                height_db = smoothed.rows[start + MEAN] * MEAN_STEP_DB - MEAN_FLOOR_DB
                return smoothed.rows[start + RARITY] * RARITY_STEP, smoothed.quiet_dbm + height_db
    return ABSENT * RARITY_STEP, smoothed.quiet_dbm


@inner_kernel
def limit_steps(limit: int) -> float:
    """One of the LIMITS, in the steps of a mean."""
    steps: float = _F(limit * LIMIT_STEP_DB / MEAN_STEP_DB)
    return steps


@inner_kernel
def miss_cost(miss: Lanes, mean: Lanes, limit: float) -> Lanes:
    """Silence says more, the further above the device's limit the transmitter should be. All are in steps."""
    return miss * min(max(mean - limit, 0.0), MOST_MARGIN_DB / MEAN_STEP_DB)


@finite_kernel
def _sum_misses(smoothed: SmoothedMap) -> tuple[Array, Array]:
    nodes, row, rows, bounds = len(smoothed.spots), smoothed.row, smoothed.rows, smoothed.bounds
    node_miss = np.zeros((LIMITS, nodes), np.float32)
    block_miss = np.zeros((LIMITS, -(-nodes // LANES**2) * LANES), np.float32)
    for posting, group in enumerate(smoothed.group):
        lowest, least = load(bounds, posting * BOUND_BYTES + MEAN), load(bounds, posting * BOUND_BYTES + MISS)
        for limit in range(LIMITS):
            here = limit * block_miss.shape[1] + group * LANES
            store(block_miss, here, load(block_miss, here) + miss_cost(least, lowest, limit_steps(limit)))
        for lane, number in enumerate(row[posting * LANES : (posting + 1) * LANES]):
            if number >= 0:
                mean, miss = load(rows, number * ROW_BYTES + MEAN), load(rows, number * ROW_BYTES + MISS)
                for limit in range(LIMITS):
                    here = limit * nodes + (group * LANES + lane) * LANES
                    store(node_miss, here, load(node_miss, here) + miss_cost(miss, mean, limit_steps(limit)))
    return node_miss, block_miss


@inner_kernel
def write_row(sums: Array, start: int, totals: Array, rows: Array, at: int) -> bool:
    """Turn one transmitter's sums into a row and clear them. False if no node hears it often enough."""
    useful = False
    for lane in range(LANES):
        heard, heights_db = sums[start + lane], sums[start + LANES + lane]
        sums[start + lane] = sums[start + LANES + lane] = 0
        mean, rarity, miss = 0, ABSENT, 0
        if heard > MIN_RATE * totals[1, lane]:
            useful = True
            mean = int(min(max((heights_db / heard + MEAN_FLOOR_DB) / MEAN_STEP_DB, 0.0), 255.0) + 0.5)
            rarity = int(-math.log(min(heard / totals[1, lane], _F(1))) / RARITY_STEP + 0.5)
            miss = int(-math.log(_F(1 - MAX_RATE * heard / totals[0, lane])) / MISS_STEP + 0.5)
        rows[at + MEAN + lane], rows[at + RARITY + lane], rows[at + MISS + lane] = mean, rarity, miss
    return useful


@finite_kernel
def bound_rows(rows: Array, row: Array, group: Array, real: Array) -> Array:
    """The most favourable value over each block's nodes."""
    bounds = np.zeros(len(group) * BOUND_BYTES, np.uint8)
    for posting in range(len(group)):
        for lane in range(LANES):
            block = group[posting] * LANES + lane
            lowest, highest, rarity, miss = 255, 0, ABSENT, 0
            if row[posting * LANES + lane] >= 0:
                start, miss = row[posting * LANES + lane] * ROW_BYTES, 255
                for node in range(LANES):
                    present = rows[start + RARITY + node] != ABSENT
                    lowest = min(lowest, rows[start + MEAN + node] if present else 255)
                    highest = max(highest, rows[start + MEAN + node])
                    rarity = min(rarity, rows[start + RARITY + node])
                    miss = min(miss, rows[start + MISS + node] if real[block * LANES + node] else 255)
            at = posting * BOUND_BYTES + lane
            bounds[at + MEAN], bounds[at + RARITY] = lowest, rarity
            bounds[at + MISS], bounds[at + HIGHEST] = miss, highest
    return bounds
