"""From fixes to visits. The fixes are made up."""

import math

import numpy as np
import pytest

from radiofix.model.frames import METRES_PER_DEGREE
from radiofix.model.scans import Frame
from radiofix.model.structs import Fix, Position
from radiofix.positioning.visits import Zones, visits_of
from radiofix.schemas.plans import Outline


def box(place, west, south, east, north, floor=None):
    return Outline(place, [[west, south], [east, south], [east, north], [west, north]], floor)


WARD = [box("ward", 0, 0, 40, 20), box("bay", 10, 8, 14, 12), box("wing", 30, 0, 60, 20)]


def at(x_m, radius_m=1.0, **labels):
    return Fix("ok", radius_m=radius_m, position=Position(x_m, 10.0, **labels))


def visits(fixes, outlines=WARD, times_s=None, frame=Frame.LOCAL):
    times_us = [10**6 * each for each in times_s or range(len(fixes))]
    found = visits_of(times_us, Zones("site", frame, outlines).votes(fixes))
    return [(each.place, each.entered_us // 10**6, each.left_us // 10**6) for each in found]


@pytest.mark.parametrize("frame", [Frame.LOCAL, Frame.WGS84])
def test_zones_nest_and_overlap(frame):
    walk, outlines = [at(x_m + 0.5, radius_m=3.0) for x_m in range(70)], WARD
    if frame == Frame.WGS84:

        def degrees(x_m, y_m):
            return [45 + x_m / METRES_PER_DEGREE / math.cos(math.radians(60)), 60 + y_m / METRES_PER_DEGREE]

        outlines = [Outline(each.place, [degrees(*corner) for corner in each.corners]) for each in WARD]
        spots = (degrees(each.position.x_m, 10) for each in walk)
        walk = [Fix("ok", radius_m=3.0, position=Position(lon=lon, lat=lat)) for lon, lat in spots]
    assert visits(walk, outlines, frame=frame) == [("ward", 0, 40), ("bay", 10, 14), ("wing", 30, 60)]


def test_the_seam_between_a_places_outlines_is_no_border_but_another_floor_is():
    halves = [box("hall", 0, 0, 10, 20, "1"), box("hall", 10, 0, 20, 20, "1")]
    on_seam, upstairs = at(10.0, 6.0, floor="1"), at(10.0, 6.0, floor="2")
    assert visits([upstairs, on_seam, on_seam, upstairs], halves) == [("hall", 1, 3)]


@pytest.mark.parametrize("seed", range(3))
def test_a_device_on_a_border_comes_to_rest_and_is_still_seen_to_leave(seed):
    errors_m = np.random.default_rng(seed).normal(0, 1, 3600)
    assert np.count_nonzero(np.diff(errors_m > 0)) > 1500
    found = visits([at(60 + each, 3.0) for each in errors_m.tolist()] + [at(5.0, 3.0)] * 60)
    assert len(found) <= 6 and found[-1] == ("ward", 3600, 3659)
    assert all(left_s <= 3600 for _, _, left_s in found[:-1])


def test_a_device_that_stays_just_across_a_border_is_believed():
    assert visits([at(9.0, 6.0)] * 10 + [at(10.1, 6.0)] * 10) == [("ward", 0, 19), ("bay", 10, 19)]


def test_an_unsure_stray_label_ends_no_visit():
    def named(place, probability):
        return Fix("ok", position=Position(place=place), place_probability=probability)

    fixes = [named("lab", 0.9)] * 5 + [named("hall", 0.6)] + [named("lab", 0.9)] * 4 + [named("hall", 0.6)] * 5
    assert visits(fixes, ()) == [("lab", 0, 10), ("hall", 10, 14)]


def test_silence_ends_a_visit_when_the_device_was_last_heard():
    assert visits([at(5.0)] * 5, times_s=[0, 10, 310, 611, 620]) == [("ward", 0, 310), ("ward", 611, 620)]


@pytest.mark.parametrize("seed", range(5))
def test_visits_to_one_place_follow_each_other(seed):
    rng = np.random.default_rng(seed)
    times_s = np.cumsum(rng.choice([0, 1, 1, 1, 5, 400], 400)).tolist()
    found = visits([at(x_m, 4.0) for x_m in rng.uniform(-5, 65, 400).tolist()], times_s=times_s)
    for place in ("ward", "bay", "wing"):
        moments_s = [each for name, *ends in sorted(found) if name == place for each in ends]
        assert moments_s and moments_s == sorted(moments_s) and set(moments_s) <= set(times_s)
