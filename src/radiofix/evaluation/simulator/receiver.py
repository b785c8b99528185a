"""What simulated devices report along a path."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from radiofix.evaluation.simulator.propagation import (
    MOUNTING_M,
    OUTDOORS,
    PHYSICS,
    mean_levels_dbm,
    ranges_m,
    whereabouts,
)
from radiofix.evaluation.simulator.world import World
from radiofix.model.frames import Plane
from radiofix.model.ids import IDENTIFY, Radio, text_key
from radiofix.model.listed import DEVICE_Z_M, Listed
from radiofix.model.scans import Frame, Scans, blank_rows, implied_dbm, plain_readings
from radiofix.model.structs import Position
from radiofix.util.arrays import Array, group_by, offsets_of, rank_in_group

SIMULATED = '{"simulated":true}'  # every scan's `extra`
_START_US = 1_767_225_600_000_000  # 2026-01-01
_STEPS_AT_ONCE = 5000
# A receiver's error in each axis and the accuracy that it claims. In a canyon it does not know how wrong it is.
_OPEN_SKY_M = (2.5, 4.0)
_CANYON_M = (25.0, 12.0)
_GNSS_MEMORY = 0.8  # of its error from one fix to the next


def listen(
    world: World,
    path: Array,
    *,
    seed: int = 0,
    devices: int = 1,
    device_offset_db: float = 0.0,
    dropped: float = 0.05,
    blocked: float = 0.1,
    gnss: bool = True,
    places: bool = False,
    coordinates: bool = True,
) -> Scans:
    """A scan at every step, with its true position.

    Traces take turns among `devices`, whose levels differ by offsets with this standard deviation. A share of
    readings is `dropped` at random, and a share of UWB paths is `blocked`. `places` names the rooms, and without
    `coordinates` they are all there is.
    """
    rng = np.random.default_rng(seed)
    texts: dict[int, str] = {}
    rows = _rows(world, path, f"sim{seed}", devices, places or not coordinates, texts)
    plane = world.plane
    if coordinates and plane:
        rows["frame"], (rows["north"], rows["east"]) = Frame.WGS84, plane.to_wgs84(path["x_m"], path["y_m"])
    elif coordinates:
        rows["frame"], rows["east"], rows["north"] = Frame.LOCAL, path["x_m"], path["y_m"]

    offsets_db = rng.normal(0, device_offset_db, devices)[path["trace"] % devices]
    parts = [(np.empty(0, int), plain_readings(np.empty(0), np.empty(0)))]
    for radio in Radio:
        if (world.transmitters["radio"] == radio.bit).any():
            rows["scanned"] |= radio.bit
            parts += _hear(world, radio, path, offsets_db, dropped, blocked, rng, texts)
    if gnss and plane:
        _fix(world, plane, path, rng, rows)
    owners, readings = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.lexsort((readings["key"], owners))
    return Scans(rows, offsets_of(np.bincount(owners, minlength=len(path))), readings[order], texts)


def installed(world: World) -> list[Listed]:
    """The list of a world's indoor transmitters, in local metres, as their installer would hand it over."""
    labels, buildings = {radio.bit: radio.label for radio in Radio}, whereabouts(world, world.transmitters).building
    rows = world.transmitters[["radio", "x_m", "y_m", "floor"]].tolist()
    return [
        Listed(
            world.id_of(number),
            Position(x_m, y_m, floor=str(floor), building=world.buildings[buildings[number]].name),
            labels[bit],  # type: ignore[arg-type]
            DEVICE_Z_M + MOUNTING_M,
        )
        for number, (bit, x_m, y_m, floor) in enumerate(rows)
        if buildings[number] != OUTDOORS
    ]


def _rows(world: World, path: Array, prefix: str, devices: int, places: bool, texts: dict[int, str]) -> Array:
    def keys(pattern: str, *columns: Array) -> Array:
        firsts, groups = group_by(*columns)
        names = [pattern.format(*(column[first] for column in columns)) for first in firsts]
        texts.update({text_key(name): name for name in names})
        return np.array([text_key(name) for name in names], np.int64)[groups]

    rows = blank_rows(len(path))
    rows["time_us"] = _START_US + np.round(path["time_s"] * 1e6).astype(np.int64)
    rows["trace"] = keys(prefix + "-trace-{}", path["trace"])
    rows["device"] = keys(prefix + "-device-{}", path["trace"] % devices)
    rows["extra"], texts[text_key(SIMULATED)] = text_key(SIMULATED), SIMULATED
    building, column, row = whereabouts(world, path)
    inside = building != OUTDOORS
    floors = path["floor"][inside]
    rows["building"][inside] = keys("{}", np.array([each.name for each in world.buildings])[building[inside]])
    rows["floor"][inside] = keys("{}", floors)
    if places:
        rows["place"][inside] = keys("room {}.{}.{}", floors, column[inside], row[inside])
    return rows


def _hear(
    world: World, radio: Radio, path: Array, offsets_db: Array, dropped: float, blocked: float,
    rng: np.random.Generator, texts: dict[int, str],
) -> Iterator[tuple[Array, Array]]:  # fmt: skip
    """The readings of one radio, in parts, each after the steps that they belong to."""
    physics = PHYSICS[radio]
    numbers = np.flatnonzero(world.transmitters["radio"] == radio.bit)
    sources = world.transmitters[numbers]
    named = dict(IDENTIFY[radio](world.id_of(number)) for number in numbers.tolist())
    texts.update(named)
    keys = np.array(list(named))
    tree = KDTree(np.column_stack([sources["x_m"], sources["y_m"]]))
    for start in range(0, len(path), _STEPS_AT_ONCE):
        steps = path[start : start + _STEPS_AT_ONCE]
        near = KDTree(np.column_stack([steps["x_m"], steps["y_m"]]))
        pairs = near.sparse_distance_matrix(tree, physics.range_m, output_type="ndarray")
        step, source = (pairs[side][np.lexsort((pairs["j"], pairs["i"]))] for side in "ij")
        levels = mean_levels_dbm(world, physics, sources[source], steps[step]) + offsets_db[start + step]
        levels = np.minimum(np.round(levels + rng.normal(0, physics.fading_db, len(levels))), -10)
        heard = np.flatnonzero((levels >= physics.sensitivity_dbm) & (rng.random(len(levels)) >= dropped))
        heard = heard[np.argsort(-levels[heard], kind="stable")]
        heard = heard[rank_in_group(step[heard]) < physics.most_reported]
        readings = plain_readings(keys[source[heard]], levels[heard])
        if radio is Radio.UWB:  # it reports ranges alone
            readings["range_m"] = ranges_m(world, sources[source[heard]], steps[step[heard]], blocked, rng)
            readings["rssi_dbm"] = implied_dbm(readings["range_m"])
        yield start + step[heard], readings


def _fix(world: World, plane: Plane, path: Array, rng: np.random.Generator, rows: Array) -> None:
    """Indoors a phone repeats its last fix, as sure of it as ever, while its age grows."""
    from scipy.signal import lfilter  # slow to import

    in_canyon = np.zeros(len(path), bool)
    for canyon in world.canyons:
        in_canyon |= canyon.holds(path["x_m"], path["y_m"])
    error_m, claimed_m = np.where(in_canyon[:, None], _CANYON_M, _OPEN_SKY_M).T
    drift = lfilter([np.sqrt(1 - _GNSS_MEMORY**2)], [1, -_GNSS_MEMORY], rng.normal(size=(2, len(path))))
    lat, lon = plane.to_wgs84(path["x_m"] + error_m * drift[0], path["y_m"] + error_m * drift[1])
    outdoors = whereabouts(world, path).building == OUTDOORS
    last = np.maximum.accumulate(np.where(outdoors, np.arange(len(path)), -1))
    has = (last >= 0) & (path["trace"][last] == path["trace"])
    ages_s = path["time_s"] - path["time_s"][last]
    for name, values in (("lat", lat[last]), ("lon", lon[last]), ("accuracy_m", claimed_m[last]), ("age_s", ages_s)):
        rows[f"gnss_{name}"][has] = values[has]
