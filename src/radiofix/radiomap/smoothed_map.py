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
from radiofix.util.lanes import LANES, Words, excess, floats, load, store

MIN_RATE = 0.01  # a transmitter that is heard less often is absent
MAX_RATE = 0.8  # any transmitter may drop out of a scan
MOST_MARGIN_DB = 30.0  # or be switched off, so the silence of a louder one says no more

# A row is [mean, rarity, miss] x LANES. For a hearing rate p, the rarity is −ln p and the miss is −ln(1 − MAX_RATE p).
# A row of bounds is [middle of a block's means, its least rarity, how far its means lie from that middle] x LANES.
MEAN, RARITY, MISS = (part * LANES for part in range(3))
TOLERANCE = MISS
ROW_BYTES = 3 * LANES
MEAN_STEP_DB = 0.5
MEAN_FLOOR_DB = 30.0  # byte 0 lies this far below the quiet level
RARITY_STEP = 1 / 16
MISS_STEP = 1 / 128
SUMMED_MISS_STEP = 128  # in units of `miss_cost`
ABSENT = 255  # as a rarity
# What silence costs depends on the weakest level that the device hears, which is rounded to one of these limits.
LIMITS = 20
LIMIT_STEP_DB = 5.0
LIMIT_STEPS = round(LIMIT_STEP_DB / MEAN_STEP_DB)

_MOST_MARGIN = round(MOST_MARGIN_DB / MEAN_STEP_DB)
_F: Any = np.float32
_UNSUMMED = frozen(np.empty(0, np.uint16))


class SmoothedMap(NamedTuple):
    spots: Array  # [node]
    prior: Array  # [node]; 0 for padding
    postings: Array  # [transmitter + 1] offsets into the next three
    group: Array  # [posting]
    bounds: Array  # [posting * ROW_BYTES]
    row: Array  # [posting * LANES] of `rows` for each block, or -1
    rows: Array  # [row * ROW_BYTES]
    example_offsets: Array  # [node + 1] into the next
    examples: Array  # a few of the survey's scans in each node's square
    peaks_dbm: Array  # [surveyed transmitter] its strongest reading
    whereabouts: Array  # [surveyed transmitter]
    noise: NoiseModel
    quiet_dbm: float  # about the weakest level that the survey heard
    width_m: float
    node_miss: Array = _UNSUMMED  # [block, limit, lane] the sum of its `miss_cost`s: the cost of hearing nothing there


def index_rows(
    rows: Array, transmitter: Array, block: Array, transmitters: int
) -> tuple[Array, Array, Array, Array, Array]:
    """`postings`, `group`, `bounds`, `row` and `rows`, from each row's transmitter and block."""
    firsts, posting = group_by(transmitter, block // LANES)
    row = np.full(len(firsts) * LANES, -1, np.int32)
    row[posting * LANES + block % LANES] = np.arange(len(block))
    group = (block[firsts] // LANES).astype(np.int32)
    postings = offsets_of(np.bincount(transmitter[firsts], minlength=transmitters))
    _bound_rows(rows, row, bounds := np.empty(len(firsts) * ROW_BYTES, np.uint8))
    return postings, frozen(group), frozen(bounds), frozen(row), frozen(rows)


def with_misses(smoothed: SmoothedMap) -> SmoothedMap:
    """The map with `node_miss` summed anew from its postings."""
    sums = np.zeros(len(smoothed.spots) * LIMITS, np.float32)
    _sum_misses(smoothed.group, smoothed.row, smoothed.rows, sums)
    return smoothed._replace(node_miss=frozen(np.minimum(sums / SUMMED_MISS_STEP + 0.5, 65_535).astype(np.uint16)))


@inner_kernel
def is_heard(postings: Array, group: Array, row: Array, rows: Array, transmitter: int, node: int) -> bool:
    """Whether the map with these arrays ever hears a transmitter at a node."""
    block = node // LANES
    for posting in range(postings[transmitter], postings[transmitter + 1]):
        number = row[posting * LANES + block % LANES]
        if group[posting] == block // LANES and number >= 0:
            return bool(rows[number * ROW_BYTES + RARITY + node % LANES] != ABSENT)
    return False


@inner_kernel
def miss_cost(miss: Words, mean: Words, limit: int) -> Words:
    """Silence says more, the further above the device's limit the transmitter should be. All are in steps."""
    return miss * min(excess(mean, limit * LIMIT_STEPS), _MOST_MARGIN)


@finite_kernel
def _sum_misses(group: Array, row: Array, rows: Array, sums: Array) -> None:
    for at in range(len(row)):
        if row[at] >= 0:
            mean, miss = load(rows, row[at] * ROW_BYTES + MEAN), load(rows, row[at] * ROW_BYTES + MISS)
            for limit in range(LIMITS):
                here = ((group[at // LANES] * LANES + at % LANES) * LIMITS + limit) * LANES
                store(sums, here, load(sums, here) + floats(miss_cost(miss, mean, limit)))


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
def _bound_rows(rows: Array, row: Array, bounds: Array) -> None:
    for slot in range(len(row)):
        lowest, highest, rarity, start = 255, 0, ABSENT, row[slot] * ROW_BYTES
        for node in range(LANES if start >= 0 else 0):
            present = rows[start + RARITY + node] != ABSENT
            lowest = min(lowest, rows[start + MEAN + node] if present else 255)
            highest = max(highest, rows[start + MEAN + node])
            rarity = min(rarity, rows[start + RARITY + node])
        at, middle = slot // LANES * ROW_BYTES + slot % LANES, (lowest + highest) // 2
        bounds[at + MEAN], bounds[at + RARITY], bounds[at + TOLERANCE] = middle, rarity, max(highest - middle, 0)
