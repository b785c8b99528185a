"""Branch and bound: the blocks of nodes and the offsets that are within a window of the likeliest."""

from typing import Any, NamedTuple

import numpy as np

from radiofix.estimators.auto.scores import GATHERED_WORDS, MATCH, OFFSETS, TERM, Scan, gains_at, gather, silence_at
from radiofix.estimators.estimate import LOSSLESS, TWO_PHASE
from radiofix.radiomap.smoothed_map import SmoothedMap
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel, inner_kernel
from radiofix.util.lanes import LANES, Lanes, Words, at_least, first_lane, floats, greatest, load, store

WINDOW = 4.0  # a node and offset that are this many nats less likely than the best are dropped
_F: Any = np.float32
_NOWHERE = _F(-1e9)
_CANDIDATE = np.dtype([("block", "i4"), ("offset", "i4")])
_CACHE_LINE = 64
_OF_NODES, _OF_BOUNDS = np.arange(2, dtype=np.uint16)  # Numba compiles a kernel anew for each literal


class Work(NamedTuple):
    """Arrays that one scan after another uses."""

    terms: Array  # [reading]
    postings: Array  # [group, match] the readings that a group of blocks hears, with their rows of bounds
    counts: Array  # [group] of those
    matches: Array  # the readings that one block hears
    gathered: Array  # [match * GATHERED_WORDS]
    ceilings: Array  # [group, offset, lane] no node of the block scores higher
    promise: Array  # [block] the highest of its ceilings, until it is scored
    group_promise: Array  # [group] the highest of its blocks'
    candidates: Array
    scores: Array  # [candidate, lane] L / T + ln P(b)


@finite_kernel
def work_for(nodes: int, readings: int) -> Work:
    groups = -(-nodes // LANES**2)
    gathered = np.empty(readings * GATHERED_WORDS + _CACHE_LINE, np.uint16)
    return Work(
        np.empty(readings, TERM),
        np.empty(groups * readings, MATCH),
        np.empty(groups, np.int64),
        np.empty(readings, MATCH),
        gathered[-gathered.ctypes.data % _CACHE_LINE // 2 :],
        np.empty(groups * OFFSETS * LANES, _F),
        np.empty(groups * LANES, _F),
        np.empty(groups, _F),
        np.empty(nodes // LANES * OFFSETS, _CANDIDATE),
        np.empty(nodes * OFFSETS, _F),
    )


@inner_kernel
def find_candidates(
    smoothed: SmoothedMap, heard: Array, scan: Scan, log_prior: Array, reduction: int, work: Work
) -> tuple[int, float]:
    """Fill in `work.candidates`, in which a block's offsets follow each other. Returns their number and best score."""
    _list_postings(smoothed.postings, smoothed.group, heard, work.postings, work.counts)
    terms, gathered, cooling, readings = work.terms, work.gathered, 1 / scan.temperature, len(heard)
    for group, count in enumerate(work.counts):
        present = gather(smoothed.bounds, work.postings[group * readings :][:count], terms, scan, _OF_BOUNDS, gathered)
        highest = floats(_NOWHERE)
        for offset in range(OFFSETS):
            ceiling = gains_at(gathered, count, present, scan, offset) * cooling + log_prior[offset]
            store(work.ceilings, (group * OFFSETS + offset) * LANES, ceiling)
            highest = max(highest, ceiling)
        highest = min(highest, _hearing(present, _F(1)))
        store(work.promise, group * LANES, highest)
        work.group_promise[group] = greatest(highest)

    fewest = _F(1)
    for block in range(len(smoothed.spots) // LANES if reduction == TWO_PHASE else 0):
        matches = work.matches[: match_block(smoothed.row, readings, work, block)]
        fewest = max(fewest, greatest(gather(smoothed.rows, matches, terms, scan, _OF_NODES, gathered)))

    # The most promising blocks come first, since they raise the bar for the rest.
    found, top, bar = 0, _NOWHERE / _F(4), _NOWHERE / _F(2)
    while True:
        block = _take_best(work.promise, work.group_promise, bar)
        if block < 0:
            return found, top
        matches = work.matches[: match_block(smoothed.row, readings, work, block)]
        present = gather(smoothed.rows, matches, terms, scan, _OF_NODES, gathered)
        for turn in range(OFFSETS):
            offset = OFFSETS // 2 + (turn // 2 + 1 if turn % 2 else -turn // 2)  # from zero outward
            if work.ceilings[(block // LANES * OFFSETS + offset) * LANES + block % LANES] < bar:
                continue
            scores = gains_at(gathered, len(matches), present, scan, offset) * cooling + log_prior[offset]
            if not at_least(scores, bar):
                continue
            silence = silence_at(smoothed, matches, terms, scan, offset, block)
            scores = min(scores - silence * cooling, _hearing(present, fewest))
            if at_least(scores, top - _F(WINDOW)):
                top = max(top, greatest(scores))
                bar = top - _F(WINDOW) if reduction == LOSSLESS else bar
                work.candidates[found]["block"], work.candidates[found]["offset"] = block, offset
                store(work.scores, found * LANES, scores)
                found += 1


@inner_kernel
def _list_postings(offsets: Array, groups: Array, heard: Array, postings: Array, counts: Array) -> None:
    for group in range(len(counts)):
        counts[group] = 0
    for at, entry in enumerate(heard):
        for posting in range(offsets[entry["transmitter"]], offsets[entry["transmitter"] + 1]):
            group = groups[posting]
            match = postings[group * len(heard) + counts[group]]
            match["reading"], match["row"] = at, posting
            counts[group] += 1


@inner_kernel
def match_block(row: Array, readings: int, work: Work, block: int) -> int:
    """Note in `work.matches` the readings that a block hears, with their rows of the map. Returns their number."""
    group, count = block // LANES, 0
    for posting in work.postings[group * readings :][: work.counts[group]]:
        match = work.matches[count]
        match["reading"], match["row"] = posting["reading"], row[posting["row"] * LANES + block % LANES]
        count += match["row"] >= 0
    return count


@inner_kernel
def _hearing(present: Words, fewest: float) -> Lanes:
    """Above any score where so many of the readings are ever heard, and below all elsewhere."""
    return (floats(present) - fewest + 0.5) * (-2 * _NOWHERE)


@inner_kernel
def _take_best(promise: Array, group_promise: Array, bar: float) -> int:
    """The most promising block that is left, or −1 if it is below the bar."""
    group = 0
    for other in range(1, len(group_promise)):
        group = other if group_promise[other] > group_promise[group] else group
    if group_promise[group] < bar:
        return -1
    block: int = group * LANES + first_lane(at_least(load(promise, group * LANES), group_promise[group]))
    promise[block] = _NOWHERE
    group_promise[group] = greatest(load(promise, group * LANES))
    return block
