"""A caller may be given a fix only for several routers that are heard there together.

With one, or with one and any other from elsewhere, knowing a router's address would tell where its owner is.
"""

import numpy as np

from radiofix.estimators.estimate import Answers
from radiofix.model.scans import Scans
from radiofix.radiomap.derived import derived
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.smoothed_map import ABSENT, RARITY_STEP, SmoothedMap, expected_at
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
        offsets, counted = _expected(smoothed, routers, queries, nodes, max(wanted, _MOST_COMPARED))
        heard = scans.readings["key"][sources[counted]]
        too_few: Array = (offsets[1:] - offsets[:-1] < wanted) | of_one_box(levels, offsets, heard, scans.texts)
        return too_few

    short = short_at(answers.estimates["node"].copy())
    # A paper's method has a best match of its own, and its radius tells how far that is from the map's.
    if answers.spots is not smoothed.spots:
        short |= short_at(_nodes_at(smoothed, answers.spots[answers.nearest["spot"][:, 0]]))
    return short


@finite_kernel
def _nodes_at(smoothed: SmoothedMap, spots: Array) -> Array:
    nodes = np.zeros(len(spots), np.int32)
    for query, spot in enumerate(spots):
        least = 1e30
        for at, node in enumerate(smoothed.spots):
            squared = (node["x_m"] - spot["x_m"]) ** 2 + (node["y_m"] - spot["y_m"]) ** 2
            if squared < least and node["floor"] == spot["floor"] and smoothed.prior[at] > 0:
                nodes[query], least = at, squared
    return nodes


@finite_kernel
def _expected(
    smoothed: SmoothedMap, routers: Array, queries: Observations, nodes: Array, most: int
) -> tuple[Array, Array]:
    """For each query, one entry of each router that is expected at its node, up to `most`."""
    offsets, entries = queries.offsets, queries.entries
    ends, counted, count = np.zeros(len(nodes) + 1, np.int64), np.empty(len(entries), np.int64), 0
    for query, node in enumerate(nodes):
        for at in range(offsets[query], offsets[query + 1]):
            transmitter = entries[at]["transmitter"]
            new = count - ends[query] < most and entries[at]["share"] > 0
            for earlier in counted[ends[query] : count]:
                new = new and routers[entries[earlier]["transmitter"]] != routers[transmitter]
            if new and expected_at(smoothed, transmitter, node)[0] < ABSENT * RARITY_STEP:
                counted[count] = at
                count += 1
        ends[query + 1] = count
    return ends, counted[:count]
