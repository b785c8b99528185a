"""A caller may be given a fix only for several routers that are heard there together.

With one, or with one and any other from elsewhere, knowing a router's address would tell where its owner is.
"""

import numpy as np

from radiofix.estimators.estimate import Answers
from radiofix.model.scans import Scans
from radiofix.radiomap.derived import derived
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.smoothed_map import is_heard
from radiofix.radiomap.tile import Tile
from radiofix.radiomap.transmitters.likeness import Levels, of_one_box
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel

_MOST_COMPARED = 24


def short_of_routers(
    tile: Tile, routers: Array, queries: Observations, answers: Answers, wanted: int, scans: Scans, sources: Array
) -> Array:
    """Which queries have too few that the map expects at their best match, or no two that are shown to be apart.

    `answers` has at least one `nearest` spot each. Entry i of `queries` came from reading `sources[i]` of `scans`.
    """
    smoothed, levels = tile.smoothed, derived(tile, "levels", lambda: Levels.of(tile.survey))

    def short_at(nodes: Array) -> Array:
        ends, heard = np.empty(len(nodes) + 1, np.int64), np.empty(len(sources), np.int64)
        _expected(
            smoothed.postings, smoothed.group, smoothed.row, smoothed.rows, routers, queries.offsets, queries.entries,
            scans.readings, sources, nodes, wanted, ends, heard,
        )  # fmt: skip
        return of_one_box(levels, ends, heard, scans.texts)

    short = short_at(answers.estimates["node"].copy())
    # A paper's method has a best match of its own, and its radius tells how far that is from the map's.
    if answers.spots is not smoothed.spots:
        short |= short_at(_nodes_at(smoothed.spots, smoothed.prior, answers.spots[answers.nearest["spot"][:, 0]]))
    return short


@finite_kernel
def _nodes_at(mapped: Array, prior: Array, spots: Array) -> Array:
    nodes = np.zeros(len(spots), np.int32)
    for query, spot in enumerate(spots):
        least = 1e30
        for at, node in enumerate(mapped):
            squared = (node["x_m"] - spot["x_m"]) ** 2 + (node["y_m"] - spot["y_m"]) ** 2
            if squared < least and node["floor"] == spot["floor"] and prior[at] > 0:
                nodes[query], least = at, squared
    return nodes


@finite_kernel
def _expected(
    postings: Array, group: Array, row: Array, rows: Array, routers: Array, offsets: Array, entries: Array,
    readings: Array, sources: Array, nodes: Array, wanted: int, ends: Array, heard: Array,
) -> None:  # fmt: skip
    """List in `heard` a key of each router that is expected at a query's node, or none if they are too few."""
    count = ends[0] = 0
    for query, node in enumerate(nodes):
        first = count
        for at in range(offsets[query], offsets[query + 1]):
            transmitter = entries[at]["transmitter"]
            new = count - first < max(wanted, _MOST_COMPARED) and entries[at]["share"] > 0
            for earlier in range(first, count if new else first):
                new = new and routers[entries[heard[earlier]]["transmitter"]] != routers[transmitter]
            if new and is_heard(postings, group, row, rows, transmitter, node):
                heard[count] = at
                count += 1
        count = ends[query + 1] = count if count - first >= wanted else first
        for at in range(first, count):
            heard[at] = readings[sources[heard[at]]]["key"]
