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


class _Work(NamedTuple):
    """The sums of the block in hand."""

    seen_in: Array  # [transmitter] the last block that heard it
    heard: Array  # the transmitters so far
    sums: Array  # [transmitter, 2, lane] pull heard, then heights
    totals: Array  # [3, lane] all pull, pull that was listening, highest closeness
    pull: Array  # [lane] of the point in hand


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
    rows, owners, visited = _smooth(nodes, real, points, transmitters, width_m, quiet_dbm)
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


def _points_near_blocks(nodes: Array, spots: Array, reach_m: float) -> tuple[Array, Array]:
    """For each block, the points within reach of its box: offsets, and their numbers."""
    x_m, y_m = nodes["x_m"].reshape(-1, LANES), nodes["y_m"].reshape(-1, LANES)
    boxes = np.column_stack([x_m.min(axis=1), x_m.max(axis=1), y_m.min(axis=1), y_m.max(axis=1)])
    starts = np.zeros(len(boxes) + 1, np.int64)
    _list_near(nodes, boxes, spots, reach_m, starts, np.empty(0, np.int64))  # only counts them
    _list_near(nodes, boxes, spots, reach_m, starts, nearby := np.empty(starts[-1], np.int64))
    return starts, nearby


@finite_kernel
def _list_near(nodes: Array, boxes: Array, spots: Array, reach_m: float, starts: Array, nearby: Array) -> None:
    count = 0
    for block in range(len(boxes)):
        floor = nodes[block * LANES]["floor"]
        west, east, south, north = boxes[block, 0], boxes[block, 1], boxes[block, 2], boxes[block, 3]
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
            dx_m = west - x_m if x_m < west else x_m - east if x_m > east else 0.0
            dy_m = south - y_m if y_m < south else y_m - north if y_m > north else 0.0
            if dx_m * dx_m + dy_m * dy_m <= reach_m * reach_m:
                if count < len(nearby):
                    nearby[count] = at
                count += 1
            at += 1
        starts[block + 1] = count


def _smooth(
    nodes: Array, real: Array, points: _Points, transmitters: int, width_m: float, quiet_dbm: float
) -> tuple[Array, Array, Array]:
    """The rows, each row's (transmitter, block), and the visits near each node. Also gives nodes their places."""
    starts, nearby = _points_near_blocks(nodes, points.spots, REACH * width_m)
    most = _most_rows(starts, nearby, points.heard.offsets, points.heard.entries, np.full(transmitters, -1))
    rows, owners, visited = np.empty(most * ROW_BYTES, np.uint8), np.empty((most, 2), np.int32), np.zeros(len(nodes))
    work = _Work(
        np.full(transmitters, -1),
        np.empty(transmitters, np.int32),
        np.zeros(transmitters * 2 * LANES, np.float32),
        np.empty((3, LANES), np.float32),
        np.empty(LANES, np.float32),
    )
    count = _fill_rows(nodes, real, points, starts, nearby, width_m, quiet_dbm, work, rows, owners, visited)
    return rows[: count * ROW_BYTES], owners[:count], visited


@finite_kernel
def _most_rows(starts: Array, nearby: Array, offsets: Array, entries: Array, seen_in: Array) -> int:
    most = 0
    for block in range(len(starts) - 1):
        for near in range(starts[block], starts[block + 1]):
            for at in range(offsets[nearby[near]], offsets[nearby[near] + 1]):
                most += seen_in[entries[at]["transmitter"]] != block
                seen_in[entries[at]["transmitter"]] = block
    return most


@finite_kernel
def _fill_rows(
    nodes: Array, real: Array, points: _Points, starts: Array, nearby: Array, width_m: float, quiet_dbm: float,
    work: _Work, rows: Array, owners: Array, visited: Array,
) -> int:  # fmt: skip
    (seen_in, heard, sums, totals, pull), offsets, entries = work, points.heard.offsets, points.heard.entries
    row_count = 0
    for block in range(len(starts) - 1):
        here = nodes[block * LANES : (block + 1) * LANES]
        for part in range(len(totals)):
            store(totals, part * LANES, 0)
        distinct = 0
        for near in range(starts[block], starts[block + 1]):
            point = nearby[near]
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
                if seen_in[transmitter] != block:
                    seen_in[transmitter] = block
                    heard[distinct] = transmitter
                    distinct += 1
                height_db = share * np.float32(entries[at]["rssi_dbm"] - quiet_dbm)
                start = transmitter * 2 * LANES
                store(sums, start, load(sums, start) + share * pulls)
                store(sums, start + LANES, load(sums, start + LANES) + height_db * pulls)
        for slot in range(distinct):
            transmitter = heard[slot]
            if write_row(sums, transmitter * 2 * LANES, totals, rows, row_count * ROW_BYTES):
                owners[row_count, 0], owners[row_count, 1] = transmitter, block
                row_count += 1
    return row_count
