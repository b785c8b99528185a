"""A pattern is the hearing rate and mean level of one transmitter at each node. They are read and replaced here."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from radiofix.radiomap.smoothed_map import (
    ABSENT,
    MEAN_FLOOR_DB,
    MEAN_STEP_DB,
    MIN_RATE,
    MISS,
    RARITY_STEP,
    ROW_BYTES,
    SmoothedMap,
    index_rows,
    with_misses,
)
from radiofix.util.arrays import Array, frozen, offsets_of, owners_of, take_rows
from radiofix.util.lanes import LANES


class Patterns(NamedTuple):
    """Both are float32 [transmitter, node]. Where `rate` is 0, `level_dbm` means nothing."""

    rate: Array
    level_dbm: Array


def patterns_of(smoothed: SmoothedMap, transmitters: Array, nodes: Array) -> Patterns:
    offsets, postings = take_rows(smoothed.postings, transmitters)
    rows = np.full((len(transmitters), -(-len(smoothed.spots) // LANES**2), LANES), -1, np.int32)
    rows[owners_of(offsets), smoothed.group[postings]] = smoothed.row.reshape(-1, LANES)[postings]
    rows = rows[:, nodes // LANES**2, nodes // LANES % LANES]
    which, at = (rows >= 0).nonzero()
    mean, rarity, _ = smoothed.rows.reshape(-1, 3, LANES)[rows[which, at], :, nodes[at] % LANES].T
    patterns = Patterns(np.zeros(rows.shape, np.float32), np.full(rows.shape, smoothed.quiet_dbm, np.float32))
    patterns.rate[which, at] = np.exp(rarity * np.float32(-RARITY_STEP)) * (rarity != ABSENT)
    patterns.level_dbm[which, at] = mean * np.float32(MEAN_STEP_DB) + np.float32(smoothed.quiet_dbm - MEAN_FLOOR_DB)
    return patterns


def with_patterns(
    smoothed: SmoothedMap,
    dropped: Array,
    excused: Sequence[int],
    added: Iterable[tuple[int, Array, Array]],
    transmitters: int,
) -> SmoothedMap:
    """The map without the `dropped` transmitters, and where the silence of the `excused` costs nothing.

    Each of `added` is a number after the survey's and below `transmitters`, with a rate and a level for every node.
    It may leave as it came, so its silence costs nothing either.
    """
    real = smoothed.prior > 0
    owners = owners_of(smoothed.postings)
    old_rows, blameless = smoothed.rows.copy(), smoothed.row.reshape(-1, LANES)[np.isin(owners, excused)]
    old_rows.reshape(-1, ROW_BYTES)[blameless[blameless >= 0], MISS : MISS + LANES] = 0

    parts = [(np.empty(0, np.uint8), np.empty(0, np.int64), np.empty(0, np.int64))]
    for number, rate, level_dbm in added:
        rows, blocks = _rows(rate * real, level_dbm - smoothed.quiet_dbm)
        parts.append((rows, blocks, np.full(len(blocks), number)))
    rows, block, transmitter = (np.concatenate(column) for column in zip(*parts, strict=True))
    postings, group, bounds, row, _ = index_rows(rows, transmitter, block, transmitters)
    row = np.where(row < 0, row, row + len(smoothed.rows) // ROW_BYTES)

    all_owners = np.concatenate([owners, owners_of(postings)])
    kept = np.flatnonzero(np.concatenate([~np.isin(owners, dropped), np.ones(len(group), bool)]))
    kept = kept[np.argsort(all_owners[kept], kind="stable")]
    corrected = smoothed._replace(
        postings=offsets_of(np.bincount(all_owners[kept], minlength=transmitters)),
        group=frozen(np.concatenate([smoothed.group, group])[kept]),
        bounds=frozen(np.concatenate([smoothed.bounds, bounds]).reshape(-1, ROW_BYTES)[kept].ravel()),
        row=frozen(np.concatenate([smoothed.row, row]).reshape(-1, LANES)[kept].ravel()),
        rows=frozen(np.concatenate([old_rows, rows])),
    )
    return with_misses(corrected)


def _rows(rate: Array, height_db: Array) -> tuple[Array, Array]:
    """One transmitter's rows of the map, and their blocks."""
    blocks = np.flatnonzero((rate.reshape(-1, LANES) > MIN_RATE).any(axis=1))
    rate, height_db = (each.reshape(-1, LANES)[blocks] for each in (rate, height_db))
    heard = rate > MIN_RATE
    mean = np.clip((height_db + MEAN_FLOOR_DB) / MEAN_STEP_DB, 0, 255) * heard
    rarity = np.where(heard, -np.log(np.clip(rate, MIN_RATE, 1)) / RARITY_STEP, ABSENT)
    return np.rint(np.stack([mean, rarity, np.zeros_like(mean)], axis=1)).astype(np.uint8).ravel(), blocks
