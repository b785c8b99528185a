"""Measured ranges, from simulated UWB anchors and by hand."""

import math
from dataclasses import replace

import pytest

from radiofix import RadioMap
from radiofix.evaluation.simulator import grid, installed, listen, office, scattered

WORLD = office(30, 20, access_points=0, anchors=6, seed=1)
(BUILDING,), LIST = WORLD.buildings, installed(WORLD)
ROOM = {"a": (0, 0), "b": (12, 0), "c": (12, 9), "d": (0, 9), "e": (6, 12)}


def fix_among(anchors, at, **errors_m):
    listed = [{"id": id_, "radio": "uwb", "x_m": x, "y_m": y, "z_m": 1.7} for id_, (x, y) in anchors.items()]
    heard = [{"id": id_, "range_m": math.dist(at, xy) + errors_m.get(id_, 0)} for id_, xy in anchors.items()]
    fix = RadioMap.fit(transmitters=listed).locate({"uwb": heard})[0]
    return math.dist(at, (fix.position.x_m, fix.position.y_m)), fix.radius_m


@pytest.mark.parametrize("detour_m", [0, 2, 10, 500])
def test_a_blocked_path_does_bounded_harm(detour_m):
    error_m, radius_m = fix_among(ROOM, (3.3, 5.1), b=detour_m)
    assert error_m < 0.25
    assert error_m < radius_m < 1.5


def test_a_mirror_image_widens_the_radius():
    error_m, radius_m = fix_among({"a": (0, 0), "b": (8, 0), "c": (16, 0), "d": (24, 0)}, (10, 4))
    assert radius_m > max(error_m, 4)


def test_a_survey_learns_each_bias_with_or_without_the_list():
    def biased(path, seed):
        scans = listen(WORLD, path, seed=seed)
        readings = scans.readings.copy()
        readings["range_m"] += readings["key"] // 16 % 3 - 1
        return replace(scans, readings=readings)

    survey, test = biased(grid(BUILDING, spacing_m=4, repeats=3), 2), biased(scattered(BUILDING, 100, seed=3), 4)
    assert RadioMap.fit(transmitters=LIST).evaluate(test).cep_m > 0.5
    for listed in (None, LIST):
        metrics = RadioMap.fit(survey, transmitters=listed).evaluate(test)
        assert metrics.cep_m < 0.25
        assert metrics.radius_coverage > 0.9
