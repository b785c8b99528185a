"""A simulated square city of any size, at one density, and the indoor sites beside it."""

from functools import cache

import msgspec
import numpy as np
from scipy.spatial import KDTree

from radiofix.evaluation import simulator
from radiofix.evaluation.simulator.paths import STEP
from radiofix.evaluation.simulator.propagation import PHYSICS, mean_levels_dbm
from radiofix.model.ids import IDENTIFY, Radio, text_key
from radiofix.model.scans import Frame, Scans, blank_rows, plain_readings
from radiofix.util.arrays import offsets_of

SCANS, ACCESS_POINTS, CELLS, SIDE_M, INDOOR_SITES = 2_000_000, 499_000, 1000, 20_000, 50  # at size 1
BLOCK_M = 200
# Each street is driven in stretches this long, so many times.
_TRACE_M, _PASSES = 1000, 2
# Only so many of the nearest transmitters are tried, which is what makes this faster than `simulator.listen`.
_NEAREST = {Radio.WIFI: 36, Radio.CELL: 7}
_BATCH = 5000


class City:
    def __init__(self, size):
        self.scans, self.side_m = round(SCANS * size), SIDE_M * size**0.5
        counts = {"access_points": round(ACCESS_POINTS * size), "cells": max(round(CELLS * size), 10)}
        self.world = simulator.town(self.side_m, self.side_m, **counts)
        self.texts, self._radios = {}, {}
        for radio in _NEAREST:
            numbers = np.flatnonzero(self.world.transmitters["radio"] == radio.bit)
            named = dict(IDENTIFY[radio](self.world.id_of(number)) for number in numbers.tolist())
            self.texts |= named
            sources = self.world.transmitters[numbers]
            self._radios[radio] = sources, np.array(list(named)), KDTree(np.c_[sources["x_m"], sources["y_m"]])

    def survey(self):
        for start in range(0, self.scans, _BATCH):
            yield self.listen(self._driven(np.arange(start, min(start + _BATCH, self.scans)) / self.scans), start)

    def anywhere(self, count, seed):
        """Steps at random spots on the streets."""
        return self._driven(np.random.default_rng(seed).random(count))

    def _driven(self, shares):
        """Where the survey is at each share of its way."""
        streets = round(self.side_m / BLOCK_M)
        lap, along = np.divmod(shares * 2 * streets * _PASSES, 1)
        northward, street = np.divmod(lap % (2 * streets), streets)
        along_m, across_m = along * self.side_m, (street + 0.5) * self.side_m / streets + 3 * (lap // (2 * streets))
        path = np.zeros(len(shares), STEP)
        path["x_m"], path["y_m"] = np.where(northward, (across_m, along_m), (along_m, across_m))
        path["trace"] = lap * 1000 + along_m // _TRACE_M
        return path

    def listen(self, path, seed):
        rng, rows, columns = np.random.default_rng(seed), blank_rows(len(path)), []
        names = [f"sim{seed % 2}-{trace}" for trace in path["trace"].tolist()]
        self.texts |= {text_key(name): name for name in {*names, '{"simulated":true}'}}
        rows["trace"], rows["extra"] = list(map(cache(text_key), names)), text_key('{"simulated":true}')
        rows["frame"], (rows["north"], rows["east"]) = Frame.WGS84, self.world.plane.to_wgs84(path["x_m"], path["y_m"])
        for radio, (sources, keys, tree) in self._radios.items():
            physics, near = PHYSICS[radio], tree.query(np.c_[path["x_m"], path["y_m"]], _NEAREST[radio])[1]
            levels = mean_levels_dbm(self.world, physics, sources[near.ravel()], path.repeat(near.shape[1]))
            levels = np.minimum(np.round(rng.normal(levels, physics.fading_db)), -10).reshape(near.shape)
            columns.append((keys[near], np.where(levels >= physics.sensitivity_dbm, levels, np.nan)))
            rows["scanned"] |= radio.bit
        keys, levels = (np.hstack(each) for each in zip(*columns, strict=True))
        order = keys.argsort(axis=1)
        keys, levels = np.take_along_axis(keys, order, 1), np.take_along_axis(levels, order, 1)
        heard = ~np.isnan(levels)
        return Scans(rows, offsets_of(heard.sum(axis=1)), plain_readings(keys[heard], levels[heard]), self.texts)


def indoor_site(number):
    """The survey of a two-floor office, and scans to locate in it."""
    world = simulator.office(floors=2, access_points=12, seed=number + 1)
    paths = simulator.grid(world.buildings[0], 3, 3), simulator.scattered(world.buildings[0], 20)
    return [simulator.listen(world, path, seed=seed) for seed, path in enumerate(paths)]


def write_survey(size):
    """As JSON Lines, to standard output."""
    with open(1, "wb") as output:
        output.writelines(map(msgspec.json.Encoder().encode_lines, City(size).survey()))
