"""The three-step vote for erroneous access points (Liang et al., 2017, section 4.1), one query at a time."""

import numpy as np

from radiofix.estimators.classic.parameters import references_of
from radiofix.model.ids import IDENTIFY, Radio
from radiofix.model.options import Options
from radiofix.radiomap.derived import derived
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.points import GRID_M
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array, keep_values
from radiofix.util.jit import kernel

# Step 3: so many transmitters always remain.
_REMAINING = 3
_HALF = -1
_ONE = np.uint64(1)


def vote(tile: Tile, radio: Radio, queries: Observations, options: Options) -> Array:
    """A mask of the queries' entries that the vote finds erroneous."""
    grid_m = options.grid_m or GRID_M

    def index_means() -> tuple[Array, Array, Array, int]:
        spots, heard, postings, _ = references_of(tile.survey, "points", grid_m)
        return postings.offsets, postings.rows, heard.entries["rssi_dbm"][postings.entries], len(spots)

    # Only what the survey knows, and nothing else has ruled out, takes part.
    voting = (queries.entries["share"] > 0) & (queries.entries["transmitter"] < len(tile.survey.keys))
    offsets, entries = keep_values(queries.offsets, voting), queries.entries[voting]
    alphas_db = np.full(len(entries), options.alpha_db)
    if options.alpha_for:
        keys = tile.survey.keys[entries["transmitter"]]
        for name, alpha_db in options.alpha_for:
            alphas_db[keys == IDENTIFY[radio](name)[0]] = alpha_db
    needed = _HALF if options.votes_needed is None else options.votes_needed
    index = derived(tile, ("vote", grid_m), index_means)
    erroneous = np.zeros(len(voting), bool)
    erroneous[voting] = _vote(*index, offsets, entries, alphas_db, options.beta, needed)
    return erroneous


@kernel
def _vote(
    postings: Array, posted: Array, means_dbm: Array, points: int,
    offsets: Array, entries: Array, alphas_db: Array, beta: int, needed: int,
) -> Array:  # fmt: skip
    erroneous = np.zeros(len(entries), np.bool_)
    for query in range(len(offsets) - 1):
        first, count = offsets[query], offsets[query + 1] - offsets[query]
        flags = erroneous[first : first + count]

        # Step 1: a transmitter's candidates are the points whose mean is within α of the query's.
        candidates = np.zeros((count, (points + 63) // 64), np.uint64)
        flagged = 0
        for at in range(count):
            entry = entries[first + at]
            flags[at] = True
            for posting in range(postings[entry["transmitter"]], postings[entry["transmitter"] + 1]):
                if abs(means_dbm[posting] - entry["rssi_dbm"]) <= alphas_db[first + at]:
                    candidates[at, posted[posting] // 64] |= _ONE << np.uint64(posted[posting] % 64)
                    flags[at] = False
            flagged += flags[at]

        # Step 2, only if all have candidates: a point for each other transmitter that shares more than β.
        if flagged == 0:
            scores = np.zeros(count, np.int64)
            for at in range(count):
                for other in range(at):
                    agree = _share_more_than(candidates, at, other, beta)
                    scores[at] += agree
                    scores[other] += agree
            for at in range(count):
                flags[at] = scores[at] <= ((count + 1) // 2 if needed == _HALF else needed)
                flagged += flags[at]

        # Step 3.
        if flagged > count - _REMAINING:
            flags[:] = False
    return erroneous


@kernel
def _share_more_than(candidates: Array, one: int, other: int, beta: int) -> bool:
    shared = 0
    for word in range(candidates.shape[1]):
        both = candidates[one, word] & candidates[other, word]
        while both:
            shared += 1
            if shared > beta:
                return True
            both &= both - _ONE
    return False
