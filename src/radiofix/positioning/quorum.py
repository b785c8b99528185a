"""A caller may be given a fix only for several routers that are heard there together.

With one, or with one and any other from elsewhere, knowing a router's address would tell where its owner is.
"""

import numpy as np

from radiofix.integrity.expecting import expectation
from radiofix.model.arrays import Array
from radiofix.model.jit import finite_kernel
from radiofix.model.scans import Scans
from radiofix.radiomap.derived import derived
from radiofix.radiomap.field import Field
from radiofix.radiomap.likeness import Levels, of_one_box
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.tile import Tile

_MOST_COMPARED = 24


def short_of_routers(
    field: Field, routers: Array, queries: Observations, spots: Array, nearest: Array, wanted: int,
    tile: Tile, scans: Scans, sources: Array,
) -> Array:  # fmt: skip
    """Which queries have too few that the map expects at their best match, or no two that are shown to be apart.

    `nearest` refers to `spots`. Entry i of `queries` came from reading `sources[i]` of `scans`.
    """
    if spots is not field.spots:
        nearest = nearest[:, :1].copy()
        _snap(field.spots, field.prior, spots, nearest)
    most = max(wanted, _MOST_COMPARED)
    offsets, counted = _expected(
        field.postings, field.group, field.row, field.rows, routers, *queries[:2], nearest, most
    )
    levels = derived(tile, "levels", lambda: Levels.of(tile.survey))
    heard = scans.readings["key"][sources[counted]]
    too_few: Array = (offsets[1:] - offsets[:-1] < wanted) | of_one_box(levels, offsets, heard, scans.texts)
    return too_few


@finite_kernel
def _snap(nodes: Array, prior: Array, spots: Array, nearest: Array) -> None:
    for query in range(len(nearest)):
        spot, least = spots[nearest[query, 0]["spot"]], 1e30
        for at, node in enumerate(nodes):
            squared = (node["x_m"] - spot["x_m"]) ** 2 + (node["y_m"] - spot["y_m"]) ** 2
            if squared < least and node["level"] == spot["level"] and prior[at] > 0:
                nearest[query, 0]["spot"], least = at, squared


@finite_kernel
def _expected(
    postings: Array, group: Array, row: Array, rows: Array, routers: Array, offsets: Array, entries: Array,
    nearest: Array, most: int,
) -> tuple[Array, Array]:  # fmt: skip
    """For each query, one entry of each router that is expected, up to `most`."""
    ends, counted, count = np.zeros(len(nearest) + 1, np.int64), np.empty(len(entries), np.int64), 0
    for query in range(len(nearest)):
        for at in range(offsets[query], offsets[query + 1]):
            transmitter = entries[at]["transmitter"]
            new = count - ends[query] < most and entries[at]["share"] > 0
            for earlier in counted[ends[query] : count]:
                new = new and routers[entries[earlier]["transmitter"]] != routers[transmitter]
            if new and expectation(postings, group, row, rows, transmitter, nearest[query, :1])[0] > 0:
                counted[count] = at
                count += 1
        ends[query + 1] = count
    return ends, counted[:count]
