"""Simulated places: buildings, street canyons and the transmitters among them, in local metres."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from radiofix.model.frames import Plane
from radiofix.model.ids import Radio
from radiofix.util.arrays import Array

# `dbm` is the level at 1 m. `pattern` seeds the transmitter's own shadowing.
TRANSMITTER = np.dtype(
    [("radio", "u1"), ("x_m", "f8"), ("y_m", "f8"), ("floor", "i4"), ("dbm", "f8"), ("pattern", "u8")]
)
_DBM_AT_1_M = {Radio.WIFI: -35.0, Radio.BLE: -58.0, Radio.CELL: 12.0, Radio.UWB: -60.0}


@dataclass(frozen=True)
class Area:
    """A rectangle, by its south-west corner."""

    x_m: float
    y_m: float
    width_m: float
    depth_m: float

    def holds(self, x_m: Array, y_m: Array) -> Array:
        east_m, north_m = x_m - self.x_m, y_m - self.y_m
        return (east_m >= 0) & (east_m <= self.width_m) & (north_m >= 0) & (north_m <= self.depth_m)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Uniform points of shape (count, 2)."""
        return rng.random((count, 2)) * (self.width_m, self.depth_m) + (self.x_m, self.y_m)


@dataclass(frozen=True)
class Building(Area):
    """Floors of square rooms. No satellite is heard inside."""

    name: str = "main"
    floors: int = 1
    room_m: float = 6.0
    wall_db: float = 2.5
    shell_db: float = 12.0


@dataclass(frozen=True)
class World:
    """With an `origin` (lat, lon) the world lies on the globe, and devices have GNSS."""

    area: Area
    transmitters: Array
    buildings: tuple[Building, ...] = ()
    canyons: tuple[Area, ...] = ()
    origin: tuple[float, float] | None = None
    name: int = 0  # worlds with different names share no transmitter id

    @property
    def plane(self) -> Plane | None:
        return None if self.origin is None else Plane.tangent_at(*self.origin)

    def id_of(self, number: int) -> str:
        if self.transmitters["radio"][number] == Radio.CELL.bit:
            return f"gsm:1:1:{self.name % 65_533 + 1}:{number + 1}"  # the test network
        return (b"\x02" + (self.name % 2**16).to_bytes(2) + (number + 1 << 4).to_bytes(3)).hex(":")

    def moved(self, number: int, x_m: float, y_m: float) -> Self:
        """The same world with one transmitter elsewhere, where it casts other shadows."""
        changed = self.transmitters.copy()
        changed["x_m"][number], changed["y_m"][number] = x_m, y_m
        changed["pattern"][number] ^= np.uint64(0x5BD1E995)
        return replace(self, transmitters=changed)


def transmitters(radio: Radio, xy_m: Any, rng: np.random.Generator, floor: Any = 0) -> Array:
    xy_m = np.asarray(xy_m, float).reshape(-1, 2)
    made = np.zeros(len(xy_m), TRANSMITTER)
    made["radio"], made["floor"], (made["x_m"], made["y_m"]) = radio.bit, floor, xy_m.T
    made["dbm"] = _DBM_AT_1_M[radio] + rng.normal(0, 2, len(made))
    made["pattern"] = rng.integers(2**63, size=len(made))
    return made


def office(
    width_m: float = 48.0,
    depth_m: float = 24.0,
    *,
    floors: int = 1,
    access_points: int = 8,
    beacons: int = 0,
    cells: int = 0,
    anchors: int = 0,
    room_m: float = 6.0,
    seed: int = 0,
) -> World:
    """One building with so many access points, beacons and UWB anchors on each floor, and cell towers some way off."""
    rng = np.random.default_rng(seed)
    building = Building(0, 0, width_m, depth_m, floors=floors, room_m=room_m)
    parts = [
        transmitters(radio, _spread(building, count, rng), rng, floor)
        for radio, count in ((Radio.WIFI, access_points), (Radio.BLE, beacons))
        for floor in range(floors)
    ]
    bearings = rng.uniform(0, 2 * np.pi, cells)
    towers_m = np.column_stack([np.cos(bearings), np.sin(bearings)]) * rng.uniform(200, 700, (cells, 1))
    parts.append(transmitters(Radio.CELL, towers_m, rng))
    parts += [transmitters(Radio.UWB, _spread(building, anchors, rng), rng, floor) for floor in range(floors)]
    return World(building, np.concatenate(parts), (building,), name=seed)


def town(
    width_m: float = 800.0,
    depth_m: float = 500.0,
    *,
    access_points: int = 400,
    cells: int = 8,
    origin: tuple[float, float] = (49.2, 18.75),
    seed: int = 0,
) -> World:
    """Open streets among indoor routers, with cell towers in and around the area."""
    rng = np.random.default_rng(seed)
    area = Area(0, 0, width_m, depth_m)
    routers = transmitters(Radio.WIFI, area.sample(access_points, rng), rng)
    routers["dbm"] -= Building.shell_db / 2
    towers = transmitters(Radio.CELL, _spread(Area(-400, -400, width_m + 800, depth_m + 800), cells, rng), rng)
    return World(area, np.concatenate([routers, towers]), origin=origin, name=seed)


def _spread(area: Area, count: int, rng: np.random.Generator) -> Array:
    """Points that cover an area evenly, as an installer would place them (the R2 sequence)."""
    steps = np.arange(count)[:, None] * (0.7548776662, 0.5698402910) + rng.random(2)
    points: Array = (0.05 + 0.9 * (steps % 1)) * (area.width_m, area.depth_m) + (area.x_m, area.y_m)
    return points
