"""Two other opinions of the position. A site's cross-validation says how far its fixes move toward one of them."""

import math
from typing import Any, NamedTuple

import numpy as np

from radiofix.radiomap.observations import Observations
from radiofix.radiomap.smoothed_map import SmoothedMap
from radiofix.radiomap.transmitters.whereabouts import HALVING_DB
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel, inner_kernel

NEIGHBOURS = 11
SILENCE_DB = 8.0  # below the quiet level: where an unheard transmitter is taken to be
_MEDIAN_STEPS = 6
_F: Any = np.float32


class Room(NamedTuple):
    """Arrays that one scan after another uses."""

    powers: Array  # [transmitter] the query's; 0 if it was not heard, and −1 if it is left out on both sides
    distances: Array  # [NEIGHBOURS]
    nearest: Array


@finite_kernel
def room_for(postings: Array) -> Room:
    powers = np.empty(len(postings), _F)
    for transmitter in range(len(postings) - 1):
        powers[transmitter] = _unheard(postings, transmitter)
    return Room(powers, np.empty(NEIGHBOURS, _F), np.empty(NEIGHBOURS, np.int64))


@inner_kernel
def _unheard(postings: Array, transmitter: int) -> float:
    """What the monitor has taken off the map is no longer part of the survey's scans."""
    return 0.0 if postings[transmitter] < postings[transmitter + 1] else -1.0


@inner_kernel
def _power(level_dbm: float, silence_dbm: float) -> float:
    height_db: float = max(level_dbm - silence_dbm, _F(0))
    return height_db * height_db * height_db


@inner_kernel
def toward_neighbours(
    smoothed: SmoothedMap, scans: Observations, spots: Array, heard: Array, wrong: Array, offset_db: float,
    nodes: Array, share: float, room: Room, out: Array,
) -> None:  # fmt: skip
    """Move `out[0]` toward the most similar survey scans at the likely `nodes`, weighted by 1 / d².

    A smoothed map forgets which readings came together, and single scans do not. The distance is Sørensen's,
    d = 1 − 2 Σ min(a, b) / Σ (a + b), on cubed levels.
    """
    powers, distances, nearest = room
    answer, silence_dbm, own = out[0], _F(smoothed.quiet_dbm - SILENCE_DB), _F(0)
    for at, entry in enumerate(heard):
        if wrong[at] or powers[entry["transmitter"]] < 0:
            powers[entry["transmitter"]] = -1
        elif entry["transmitter"] < len(smoothed.peaks_dbm):
            powers[entry["transmitter"]] = entry["share"] * _power(_F(entry["rssi_dbm"] - offset_db), silence_dbm)
            own += powers[entry["transmitter"]]
    for rank in range(NEIGHBOURS):
        distances[rank], nearest[rank] = 1, 0
    offsets, entries = scans.offsets, scans.entries
    for node in nodes:
        for example in range(smoothed.example_offsets[node], smoothed.example_offsets[node + 1]):
            scan, common, total = smoothed.examples[example], _F(0), own
            for at in range(np.uint64(offsets[scan]), np.uint64(offsets[scan + 1])):
                asked, power = (
                    powers[np.uint32(entries[at]["transmitter"])],
                    _power(entries[at]["rssi_dbm"], silence_dbm),
                )
                if asked >= 0:
                    common, total = common + min(power, asked), total + power
            if common > 0:
                _insert(distances, nearest, _F(1) - (common + common) / total, scan)
    for entry in heard:
        powers[entry["transmitter"]] = _unheard(smoothed.postings, entry["transmitter"] + 0)

    weights = east_m = north_m = 0.0
    for rank, distance in enumerate(distances):
        weight, spot = (distance < 1) / (max(distance, 0.0) + 1e-3) ** 2, spots[nearest[rank]]
        weights += weight
        east_m += weight * (spot["x_m"] - answer["x_m"])
        north_m += weight * (spot["y_m"] - answer["y_m"])
    if weights > 0:
        answer["x_m"] += share * east_m / weights
        answer["y_m"] += share * north_m / weights


@inner_kernel
def _insert(distances: Array, nearest: Array, distance: float, scan: int) -> None:
    slot = len(distances) - 1
    if distance < distances[slot]:
        while slot > 0 and distance < distances[slot - 1]:
            distances[slot], nearest[slot] = distances[slot - 1], nearest[slot - 1]
            slot -= 1
        distances[slot], nearest[slot] = distance, scan


@inner_kernel
def toward_transmitters(whereabouts: Array, heard: Array, share: float, out: Array) -> None:
    """Move `out[0]` toward the middle of the heard transmitters, which needs no survey scan that resembles this one.

    The middle is a geometric median, so that a transmitter that has moved does not drag it far.
    """
    answer = out[0]
    x_m, y_m = np.float64(answer["x_m"]), np.float64(answer["y_m"])
    for _ in range(_MEDIAN_STEPS):
        total = east_m = north_m = 0.0
        for entry in heard:
            if entry["transmitter"] >= len(whereabouts) or not whereabouts[entry["transmitter"]]["spread_m"]:
                continue
            source = whereabouts[entry["transmitter"]]
            dx_m, dy_m, spread_m = source["x_m"] - x_m, source["y_m"] - y_m, source["spread_m"]
            strength = entry["share"] * 2.0 ** (entry["rssi_dbm"] / (2 * HALVING_DB))
            pull = strength / (spread_m * math.sqrt(dx_m**2 + dy_m**2 + 4 * spread_m**2))
            total, east_m, north_m = total + pull, east_m + pull * dx_m, north_m + pull * dy_m
        if total > 0:
            x_m, y_m = x_m + east_m / total, y_m + north_m / total
    answer["x_m"] += share * (x_m - answer["x_m"])
    answer["y_m"] += share * (y_m - answer["y_m"])
