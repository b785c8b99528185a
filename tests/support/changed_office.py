"""A simulated office whose transmitters change."""

from dataclasses import replace
from functools import cache

import numpy as np

from radiofix.evaluation import simulator
from radiofix.model.ids import IDENTIFY, Radio

WORLD = simulator.office(access_points=10, seed=1)
NOW_US = 1_800_000_000_000_000


def key_of(number, world=WORLD):
    one_more = replace(world, transmitters=world.transmitters[[0] * (number + 1)])
    return IDENTIFY[Radio.WIFI](one_more.id_of(int(number)))[0]


def across(number, world=WORLD):
    """The far end of the office from this access point."""
    one = world.transmitters[number]
    return (one["x_m"] + world.area.width_m / 2) % world.area.width_m, world.area.depth_m - one["y_m"]


def moved(*numbers, world=WORLD):
    for number in numbers:
        world = world.moved(number, *across(number, world))
    return world


def louder(number, by_db, world=WORLD):
    changed = world.transmitters.copy()
    changed["dbm"][number] += by_db
    return replace(world, transmitters=changed)


def with_another(like, **fields):
    """One more access point, numbered after the others."""
    added = WORLD.transmitters[like : like + 1].copy()
    for name, value in fields.items():
        added[name] = value
    return replace(WORLD, transmitters=np.concatenate([WORLD.transmitters, added]))


def survey(world=WORLD, seed=2, area=None):
    return simulator.listen(world, simulator.grid(area or world.area, spacing_m=2, repeats=2), seed=seed)


@cache
def first_survey():
    return survey()


def traffic(world, count=300, seed=3, **options):
    options = {"devices": 5, "device_offset_db": 3.0} | options
    return simulator.listen(world, simulator.scattered(world.area, count, seed=seed), seed=seed + 100, **options)
