"""A tile's surveyed patterns on as few nodes as the monitor needs."""

from typing import NamedTuple

import numpy as np

from radiofix.monitor.likelihood import FRINGE_RATE, UNHEARD_DB, softened
from radiofix.monitor.sources import Sources, sources_of
from radiofix.radiomap.derived import derived
from radiofix.radiomap.patterns import patterns_of
from radiofix.radiomap.prior.sources import flat_m
from radiofix.radiomap.squares import error_of, squares_at
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array, frozen, group_by, offsets_of
from radiofix.util.jit import finite_kernel

_TRANSMITTERS_AT_ONCE = 256
_WIDENING = 1.15  # of the map's noise, since a scan lies between these nodes


class SparsePatterns(NamedTuple):
    """Pattern i has these means and chances at `nodes[offsets[i]:offsets[i + 1]]`, and is unheard at the others."""

    offsets: Array
    nodes: Array
    means_db: Array
    chances: Array
    node_count: int
    noise_db: float  # σ
    range_rows: Array  # [pattern] its row of the next two, or -1 if it expects no ranges
    ranges_m: Array  # [row, node]
    range_noises_m: Array  # [row] s


class Lattice(NamedTuple):
    """Patterns have the numbers of the tile's transmitters."""

    error_m: float
    quiet_dbm: float
    spots: Array  # [node]
    log_prior: Array  # [node]
    squares: Array  # [node] the name of its square
    patterns: SparsePatterns
    homes: Sources

    @property
    def pattern_count(self) -> int:
        return len(self.patterns.offsets) - 1


def lattice_of(tile: Tile) -> Lattice:
    return derived(tile, "lattice", lambda: _lattice(tile))


def _lattice(tile: Tile) -> Lattice:
    smoothed, error_m, count = tile.smoothed, error_of(tile), len(tile.survey.keys)
    # The likeliest node in each half of an error: finer detail is lost in the doubt about a scan's position.
    nodes = np.argsort(-smoothed.prior, kind="stable")[: np.count_nonzero(smoothed.prior)]
    spots = smoothed.spots[nodes]
    nodes = nodes[group_by(spots["floor"], spots["x_m"] // (error_m / 2), spots["y_m"] // (error_m / 2))[0]]
    spots = smoothed.spots[nodes]

    parts = []
    for first in range(0, count, _TRANSMITTERS_AT_ONCE):
        rate, level_dbm = patterns_of(smoothed, np.arange(first, min(first + _TRANSMITTERS_AT_ONCE, count)), nodes)
        heard = rate.nonzero()
        parts.append((first + heard[0], heard[1].astype(np.int32), rate[heard], level_dbm[heard]))
    owners, at, rate, level_dbm = map(np.concatenate, zip(*parts, strict=True))
    means_db, chances = softened(rate, level_dbm - smoothed.quiet_dbm)
    offsets = offsets_of(np.bincount(owners, minlength=count))
    patterns = SparsePatterns(
        offsets,
        frozen(at),
        frozen(means_db),
        frozen(chances),
        len(nodes),
        _WIDENING * smoothed.noise.sigma_db,
        *_ranges(tile, nodes, error_m),
    )

    # The kernel's tail carries a level far beyond where it was heard, but not its rate.
    most = np.zeros(count, np.float32)
    np.maximum.at(most, owners, rate)
    steady = rate >= FRINGE_RATE * most[owners]
    homes = sources_of(owners[steady], count, spots[at[steady]], smoothed.quiet_dbm + means_db[steady], error_m)
    names = squares_at(tile, spots)["name"].copy()
    return Lattice(error_m, smoothed.quiet_dbm, spots, np.log(smoothed.prior[nodes]), names, patterns, homes)


def _ranges(tile: Tile, nodes: Array, error_m: float) -> tuple[Array, Array, Array]:
    anchors, spots, rows = tile.ranges.anchors, tile.smoothed.spots[nodes], np.full(len(tile.survey.keys), -1)
    ranged = np.flatnonzero(anchors["scale_m"])
    anchors, rows[ranged] = anchors[ranged], np.arange(len(ranged))
    ranges_m = np.hypot(flat_m(anchors[:, None], spots), anchors["rise_m"][:, None]) + anchors["bias_m"][:, None]
    if (walled := anchors["row"] >= 0).any():
        ranges_m[walled] += tile.ranges.residuals_m[anchors["row"][walled]][:, nodes]
    noises_m = np.hypot(anchors["scale_m"], error_m / 4)  # a scan lies between the nodes
    return frozen(rows), frozen(ranges_m.astype(np.float32)), frozen(noises_m.astype(np.float32))


@finite_kernel
def unfold(patterns: SparsePatterns, number: int, means_db: Array, chances: Array) -> None:
    """Write one pattern out for every node. A negative number is the pattern of something that is heard nowhere."""
    for node in range(len(means_db)):
        means_db[node], chances[node] = UNHEARD_DB, FRINGE_RATE
    if number >= 0:
        for at in range(patterns.offsets[number], patterns.offsets[number + 1]):
            means_db[patterns.nodes[at]], chances[patterns.nodes[at]] = patterns.means_db[at], patterns.chances[at]


@finite_kernel
def expected_at(patterns: SparsePatterns, numbers: Array, nodes: Array) -> Array:
    """The heights [pattern, node]."""
    found = np.empty((len(numbers), len(nodes)), np.float32)
    means_db, chances = np.empty(patterns.node_count, np.float32), np.empty(patterns.node_count, np.float32)
    for row, number in enumerate(numbers):
        unfold(patterns, number, means_db, chances)
        for column, node in enumerate(nodes):
            found[row, column] = means_db[node]
    return found
