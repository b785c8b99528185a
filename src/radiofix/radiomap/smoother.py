"""From a survey to its smoothed map, floor by floor.

Scans are pooled in squares. A point at distance d, in kernel widths, pulls on a node with

    K(d) = (1 − d² / REACH²) / (1 + d² / 2)²

The hearing rate is the share of that pull that heard a transmitter, and the mean level is weighted by it.
"""

from typing import NamedTuple

import numpy as np

from radiofix.radiomap.nodes import lay_nodes
from radiofix.radiomap.noise import NoiseModel
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.points import pooled_points
from radiofix.radiomap.smoothed_map import ROW_BYTES, SmoothedMap, index_rows, with_misses, write_row
from radiofix.radiomap.survey import Survey
from radiofix.radiomap.transmitters.whereabouts import whereabouts_of
from radiofix.util.arrays import Array, frozen, group_by, offsets_of, rank_in_group
from radiofix.util.jit import finite_kernel
from radiofix.util.lanes import LANES, load, store

PITCH = 1.2  # between nodes, in kernel widths
REACH = 8.0
PARTIAL_SILENCE = 0.25  # how much of a miss it is when a partial scan lacks a transmitter
# Scans from one square are far from independent, and devices are only somewhat likelier where the survey often went.
_COUNT_POWER = 1 / 3
_QUIET_PERCENTILE = 2.0
_ROOM_NODES = 4
_SCANS_A_NODE = 8
_MOST_HALVINGS = 10


class _Points(NamedTuple):
    """The survey pooled in squares, sorted by floor and then roughly by x."""

    spots: Array
    heard: Observations
    weights: Array
    visits: Array  # by different walks, or at different positions
    listening: Array  # the share of a whole scan's silence that its scans amount to


def smooth(survey: Survey, width_m: float, noise: NoiseModel) -> SmoothedMap:
    pitch_m = PITCH * width_m
    spots, mapped = survey.spots, survey.mapped
    # A place with no coordinates is laid out as a short line, so that it can look different from end to end.
    stretch = np.where(mapped, 1.0, _ROOM_NODES * pitch_m)
    squares = np.floor(np.column_stack([spots["x_m"] * stretch, spots["y_m"]]) / pitch_m).astype(np.int64)
    # Scans are pooled only with those whose positions are about as sure.
    vagueness = _vagueness(survey.accuracy_m, width_m)
    firsts, members = group_by(spots["floor"], *squares.T, vagueness)
    pooled, counts, trust = pooled_points(survey, members), np.bincount(members), 0.5 ** vagueness[firsts]
    points = _Points(
        pooled.spots.copy(),
        pooled.heard,
        trust * counts**_COUNT_POWER,
        trust ** (1 / _COUNT_POWER) * np.bincount(members[group_by(members, survey.groups)[0]]),
        1 - (1 - PARTIAL_SILENCE) * np.bincount(members, survey.scans.partial) / counts,
    )
    points.spots["x_m"] *= stretch[firsts]
    nodes, real, point_nodes = lay_nodes(points.spots, squares[firsts], mapped[firsts], pitch_m)

    entries, transmitters = survey.scans.entries, len(survey.keys)
    quiet_dbm = float(np.percentile(entries["rssi_dbm"], _QUIET_PERCENTILE))
    near = _points_near_blocks(nodes, points.spots, REACH * width_m)
    rows, owners, visited = _smooth(nodes, real, points, near, transmitters, width_m, quiet_dbm)
    on_map = survey.floors["mapped"][nodes["floor"]] != 0
    # Every place known only by name is equally likely, however many nodes it has.
    evenly = _ROOM_NODES / np.bincount(nodes["floor"], real)[nodes["floor"]]
    prior = real * np.where(on_map, (visited + 0.001) ** _COUNT_POWER, evenly)
    peaks_dbm = np.full(transmitters, -np.inf, np.float32)
    np.maximum.at(peaks_dbm, entries["transmitter"].copy(), entries["rssi_dbm"].copy())
    whereabouts = whereabouts_of(points.spots, points.heard, points.weights * mapped[firsts], transmitters, width_m)
    smoothed = SmoothedMap(
        frozen(nodes),
        frozen(prior.astype(np.float32)),
        *index_rows(rows, owners[:, 0], owners[:, 1], transmitters),
        *_examples(point_nodes[members], np.where(mapped, vagueness, _MOST_HALVINGS), len(nodes)),
        frozen(peaks_dbm),
        whereabouts,
        noise,
        quiet_dbm,
        float(width_m),
    )
    return with_misses(smoothed)


def _vagueness(accuracy_m: Array, width_m: float) -> Array:
    """How often each scan's weight is halved: it falls as the square of its position's error, beyond the usual."""
    scale_m = np.hypot(width_m, np.percentile(accuracy_m, 25))
    halvings: Array = np.minimum(np.log2(1 + (accuracy_m / scale_m) ** 2), _MOST_HALVINGS).astype(np.int64)
    return halvings


def _examples(scan_nodes: Array, vagueness: Array, nodes: int) -> tuple[Array, Array]:
    """For each node, a few of the scans in its square whose positions are sure, taken evenly."""
    scans = np.flatnonzero(vagueness <= 1)
    homes = scan_nodes[scans]
    scans = scans[rank_in_group(homes) % -(-np.bincount(homes) // _SCANS_A_NODE)[homes] == 0]
    order = np.argsort(scan_nodes[scans], kind="stable")
    return offsets_of(np.bincount(scan_nodes[scans], minlength=nodes)), frozen(scans[order].astype(np.int32))


@finite_kernel
def _points_near_blocks(nodes: Array, spots: Array, reach_m: float) -> tuple[Array, Array]:
    """For each block, the points within reach of its box: offsets, and their numbers."""
    offsets = np.zeros(len(nodes) // LANES + 1, np.int64)
    near = [0 for _ in range(0)]  # empty, with a type that Numba can infer
    for block in range(len(offsets) - 1):
        first = nodes[block * LANES]
        floor, west, east, south, north = first["floor"], first["x_m"], first["x_m"], first["y_m"], first["y_m"]
        for node in nodes[block * LANES : (block + 1) * LANES]:
            west, east = min(west, node["x_m"]), max(east, node["x_m"])
            south, north = min(south, node["y_m"]), max(north, node["y_m"])
        # Points are in order only from one column of squares to the next, so the search starts well before.
        at, end = 0, len(spots)
        while at < end:
            middle = (at + end) // 2
            spot = spots[middle]
            if spot["floor"] < floor or (spot["floor"] == floor and spot["x_m"] < west - 2 * reach_m):
                at = middle + 1
            else:
                end = middle
        while at < len(spots) and spots[at]["floor"] == floor and spots[at]["x_m"] < east + 2 * reach_m:
            x_m, y_m = spots[at]["x_m"], spots[at]["y_m"]
            if max(west - x_m, x_m - east, 0.0) ** 2 + max(south - y_m, y_m - north, 0.0) ** 2 <= reach_m**2:
                near.append(at)
            at += 1
        offsets[block + 1] = len(near)
    return offsets, np.array(near)


@finite_kernel
def _smooth(
    nodes: Array, real: Array, points: _Points, near: tuple[Array, Array], transmitters: int, width_m: float,
    quiet_dbm: float,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """The rows, each row's (transmitter, block), and the visits near each node. Also gives nodes their places."""
    (starts, nearby), offsets, entries = near, points.heard.offsets, points.heard.entries
    blocks = len(starts) - 1
    seen_in = np.full(transmitters, -1)
    most_rows = 0
    for block in range(blocks):
        for point in nearby[starts[block] : starts[block + 1]]:
            for at in range(offsets[point], offsets[point + 1]):
                most_rows += seen_in[entries[at]["transmitter"]] != block
                seen_in[entries[at]["transmitter"]] = block
    rows = np.empty(most_rows * ROW_BYTES, np.uint8)
    owners = np.empty((most_rows, 2), np.int32)
    visited = np.zeros(len(nodes))
    sums = np.zeros(transmitters * 2 * LANES, np.float32)  # for each transmitter: pull heard, then heights
    heard = np.empty(transmitters, np.int32)
    pull = np.empty(LANES, np.float32)
    row_count = 0
    for block in range(blocks):
        here = nodes[block * LANES : (block + 1) * LANES]
        totals = np.zeros((3, LANES), np.float32)  # all pull, pull that was listening, highest closeness
        distinct = 0
        for point in nearby[starts[block] : starts[block + 1]]:
            spot = points.spots[point]
            for lane in range(LANES):
                squared = ((here[lane]["x_m"] - spot["x_m"]) ** 2 + (here[lane]["y_m"] - spot["y_m"]) ** 2) / width_m**2
                closeness = max(1 - squared / REACH**2, 0.0) / (1 + squared / 2) ** 2 * real[block * LANES + lane]
                pull[lane] = closeness * points.weights[point]
                visited[block * LANES + lane] += closeness * points.visits[point]
                totals[0, lane] += pull[lane]
                totals[1, lane] += pull[lane] * points.listening[point]
                if closeness > totals[2, lane]:
                    totals[2, lane], here[lane]["place"] = closeness, spot["place"]
            pulls = load(pull, 0)
            for at in range(offsets[point], offsets[point + 1]):
                transmitter, share = entries[at]["transmitter"], entries[at]["share"]
                if seen_in[transmitter] != blocks + block:
                    seen_in[transmitter] = blocks + block
                    heard[distinct] = transmitter
                    distinct += 1
                height_db = share * np.float32(entries[at]["rssi_dbm"] - quiet_dbm)
                start = transmitter * 2 * LANES
                store(sums, start, load(sums, start) + share * pulls)
                store(sums, start + LANES, load(sums, start + LANES) + height_db * pulls)
        for transmitter in heard[:distinct]:
            if write_row(sums, transmitter * 2 * LANES, totals, rows, row_count * ROW_BYTES):
                owners[row_count, 0], owners[row_count, 1] = transmitter, block
                row_count += 1
    return rows[: row_count * ROW_BYTES], owners[:row_count], visited
