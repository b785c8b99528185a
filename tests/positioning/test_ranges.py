"""Measured ranges, from simulated UWB anchors and by hand."""

import math
from dataclasses import replace

import numpy as np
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


def test_the_search_finds_the_median_of_the_plain_posterior():
    anchors, at = np.array(list(ROOM.values()), float), np.array([8.2, 2.7])
    errors_m = [0.1, -0.15, 3, 0.2, 0]
    points = np.stack(np.meshgrid(np.arange(0, 12, 0.03), np.arange(0, 9, 0.03)), axis=-1).reshape(-1, 2)
    ranges_m = np.linalg.norm(anchors - at, axis=1) + errors_m
    misses_m = ranges_m - np.hypot(np.linalg.norm(points[:, None] - anchors, axis=2), 0.5)
    posterior = 0
    for offset_m, chance in zip((0, -0.2, 0.2, -0.4, 0.4), (0.4, 0.225, 0.225, 0.075, 0.075), strict=True):
        z = (misses_m - offset_m) / 0.2
        posterior += chance * np.maximum((1 + z**2 / 3) ** -2, np.where(z > 0, 0.02, 0.001)).prod(axis=1)
    median = points[posterior.argmax()]
    for _ in range(20):
        median = np.average(points, axis=0, weights=posterior / (np.linalg.norm(points - median, axis=1) + 0.02))
    listed = [{"id": id_, "radio": "uwb", "x_m": x, "y_m": y, "z_m": 1.7} for id_, (x, y) in ROOM.items()]
    heard = [{"id": id_, "range_m": range_m} for id_, range_m in zip(ROOM, ranges_m.tolist(), strict=True)]
    found = RadioMap.fit(transmitters=listed).locate({"uwb": heard})[0].position
    assert (found.x_m, found.y_m) == pytest.approx(median, abs=0.04)


def test_only_the_shortest_of_many_ranges_count():
    ring = {f"a{n}": (3 * n * math.cos(n), 3 * n * math.sin(n)) for n in range(24, 0, -1)}
    too_long = {f"a{n}": 0.3 for n in range(17, 25)}
    assert fix_among(ring, (1, 1), **too_long)[0] == pytest.approx(fix_among(ring, (1, 1))[0], abs=0.005)
