"""The mean level at a spot: log-distance path loss, walls, floors, and shadowing that is correlated in space."""

from typing import NamedTuple

import numpy as np

from radiofix.evaluation.simulator.world import World
from radiofix.model.ids import Radio
from radiofix.util.arrays import Array


class Physics(NamedTuple):
    """Textbook values for each band (Rappaport, Wireless Communications, chapter 4), not fitted to any data."""

    exponent: float
    shadowing_db: float
    shadow_size_m: float
    fading_db: float  # from scan to scan
    sensitivity_dbm: float
    range_m: float  # nothing is heard beyond it
    most_reported: int


PHYSICS = {
    Radio.WIFI: Physics(2.8, 4.0, 6.0, 3.0, -94.0, 200.0, 500),
    Radio.BLE: Physics(2.2, 4.0, 4.0, 5.0, -98.0, 80.0, 500),
    Radio.CELL: Physics(3.5, 6.0, 60.0, 2.5, -110.0, 4000.0, 7),
    Radio.UWB: Physics(2.0, 2.0, 4.0, 1.0, -103.0, 60.0, 8),
}
_STOREY_M = 3.5
_FLOOR_DB = 13.0
MOUNTING_M = 1.5  # above the device
OUTDOORS = -1
# Of a UWB range: its noise, an anchor's bias, the delay in a wall, and the mean detour of a blocked path.
_NOISE_M, _BIAS_M, _WALL_M, _DETOUR_M = 0.1, 0.15, 0.05, 3.0


class Whereabouts(NamedTuple):
    building: Array  # index, or OUTDOORS
    column: Array  # of the room
    row: Array


def whereabouts(world: World, spots: Array) -> Whereabouts:
    building, column, row = np.full(len(spots), OUTDOORS), np.zeros(len(spots), int), np.zeros(len(spots), int)
    for number, each in enumerate(world.buildings):
        inside = each.holds(spots["x_m"], spots["y_m"])
        building[inside] = number
        column[inside] = (spots["x_m"][inside] - each.x_m) // each.room_m
        row[inside] = (spots["y_m"][inside] - each.y_m) // each.room_m
    return Whereabouts(building, column, row)


def mean_levels_dbm(world: World, physics: Physics, sources: Array, spots: Array) -> Array:
    """For each pair of a transmitter `sources[i]` and a spot `spots[i]`."""
    one, other = whereabouts(world, sources), whereabouts(world, spots)
    together = one.building == other.building
    storeys = np.abs(sources["floor"] - spots["floor"])
    flat_m = np.hypot(sources["x_m"] - spots["x_m"], sources["y_m"] - spots["y_m"])
    distance_m = np.hypot(flat_m, MOUNTING_M + _STOREY_M * storeys)
    # The last entry stands for the outdoors.
    wall_db = np.array([each.wall_db for each in world.buildings] + [0.0])
    shell_db = np.array([each.shell_db for each in world.buildings] + [0.0])
    walls = np.abs(one.column - other.column) + np.abs(one.row - other.row)
    inside_db = wall_db[one.building] * walls + _FLOOR_DB * storeys
    blocked_db = np.where(together, inside_db, shell_db[one.building] + shell_db[other.building])
    seeds = sources["pattern"] + spots["floor"].astype(np.uint64)
    # Large shadows from buildings and walls, and small ones from whatever is near.
    shadow = sum(
        share
        * _smooth_noise(
            seeds * np.uint64(scale),
            spots["x_m"] * scale / physics.shadow_size_m,
            spots["y_m"] * scale / physics.shadow_size_m,
        )
        for scale, share in ((1, 0.87), (5, 0.5))
    )
    levels: Array = sources["dbm"] - 10 * physics.exponent * np.log10(distance_m) - blocked_db
    return levels + physics.shadowing_db * shadow


def ranges_m(world: World, sources: Array, spots: Array, blocked: float, rng: np.random.Generator) -> Array:
    """What UWB reports for each pair, where this share of the direct paths is blocked."""
    one, other = whereabouts(world, sources), whereabouts(world, spots)
    flat_m = np.hypot(sources["x_m"] - spots["x_m"], sources["y_m"] - spots["y_m"])
    distance_m = np.hypot(flat_m, MOUNTING_M + _STOREY_M * (sources["floor"] - spots["floor"]))
    walls = np.abs(one.column - other.column) + np.abs(one.row - other.row)
    bias_m = _BIAS_M * np.sqrt(12) * (_mixed(sources["pattern"]) / 2.0**64 - 0.5)
    detour_m = rng.exponential(_DETOUR_M, len(spots)) * (rng.random(len(spots)) < blocked)
    found_m: Array = distance_m + bias_m + _WALL_M * walls + detour_m + rng.normal(0, _NOISE_M, len(spots))
    return found_m.round(2)


def _smooth_noise(seeds: Array, x: Array, y: Array) -> Array:
    """Unit variance, correlated over about one unit. Hashed from a lattice, so a world of any size stores nothing."""
    west, south = np.floor(x), np.floor(y)
    total, power = np.zeros(len(x)), np.zeros(len(x))
    for corner_x in (west, west + 1):
        for corner_y in (south, south + 1):
            weight = (1 - np.abs(x - corner_x)) * (1 - np.abs(y - corner_y))
            bits = _mixed(
                _mixed(seeds + corner_x.astype(np.int64).view(np.uint64)) + corner_y.astype(np.int64).view(np.uint64)
            )
            total += weight * (bits / 2.0**64 - 0.5) * np.sqrt(12)
            power += weight**2
    return total / np.sqrt(power)


def _mixed(bits: Array) -> Array:
    """SplitMix64's finaliser."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    mixed: Array = bits ^ bits >> np.uint64(31)
    return mixed
