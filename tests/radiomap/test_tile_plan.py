import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import at, heard, scans_of

from radiofix import RadioMap
from radiofix.model.fixes import Fixes
from radiofix.model.frames import Plane
from radiofix.model.ids import Radio
from radiofix.model.scans import Frame
from radiofix.radiomap.tile_plan import cubes_of, homes_of, plan_tiles


def plans_for(scans, radio=Radio.WIFI):
    cubes = cubes_of(scans_of(scans))
    return cubes, plan_tiles(*np.unique(cubes, return_counts=True), radio)


def on_globe(lat, lon):
    return {"position": {"lat": lat, "lon": lon}, **heard(a=-50)}


@pytest.mark.parametrize(
    "scans",
    [
        [at(-900, -900, a=-50), at(900, 900, a=-50)],
        [at(-7_500_000, 4_800_000, a=-50), at(-7_500_400, 4_800_300, a=-50)],
        [on_globe(-16.8, 179.999), on_globe(-16.8, -179.999)],
        [on_globe(89.999, lon) for lon in (-120, 0, 120)],
        [at(0, 0, a=-50), {"position": {"place": "cellar"}}],
    ],
    ids=["around the origin", "far from it", "date line", "pole", "with a room"],
)
def test_a_campus_is_one_tile(scans):
    assert len(plans_for(scans)[1]) == 1


@given(st.lists(st.tuples(*[st.integers(-60, 60)] * 2), min_size=1, max_size=30), st.sampled_from(Radio))
def test_each_scan_has_one_home_which_also_holds_its_neighbours(spots, radio):
    xy_m = np.array(spots) * (1000 if radio is Radio.CELL else 100)
    reach_m = 4000 if radio is Radio.CELL else 250
    cubes, plans = plans_for([at(*each, a=-50) for each in xy_m.tolist()], radio)
    for cube, spot_m in zip(cubes, xy_m, strict=True):
        (home,) = [plan for plan in plans if cube in plan.core]
        assert np.isin(cubes[np.hypot(*(xy_m - spot_m).T) <= reach_m], home.cubes).all()


def test_distant_towns_are_tuned_apart():
    _, plans = plans_for([on_globe(49.2, 18.75), on_globe(48.1, 17.1), on_globe(-41.3, 174.8)])
    assert len({plan.region for plan in plans}) == 3


@pytest.mark.parametrize(("radio", "reach_m"), [(Radio.WIFI, 250), (Radio.CELL, 500)])
@pytest.mark.parametrize("origin", [(49.2, 18.75), (35.2644, 45.0), (0.0, -135.0)], ids=["face", "corner", "edge"])
def test_a_dense_city_gets_small_tiles_whose_borders_hold_anywhere_on_the_globe(origin, radio, reach_m):
    xy_m = np.random.default_rng(0).uniform(-4000, 4000, (1500, 2))
    cubes = cubes_of(scans_of(map(on_globe, *(each.tolist() for each in Plane.tangent_at(*origin).to_wgs84(*xy_m.T)))))
    distinct, counts = np.unique(cubes, return_counts=True)
    sparse, dense = (plan_tiles(distinct, counts * factor, radio) for factor in (1, 1000))
    assert len(dense) > 3 * len(sparse)
    assert len({plan.name for plan in dense}) == len(dense)
    assert sorted(np.concatenate([plan.core for plan in dense])) == distinct.tolist()
    homes = {cube: set(plan.cubes.tolist()) for plan in dense for cube in plan.core.tolist()}
    for cube, spot_m in zip(cubes.tolist(), xy_m, strict=True):
        assert homes[cube].issuperset(cubes[np.hypot(*(xy_m - spot_m).T) <= reach_m].tolist())


@pytest.mark.parametrize("origin", [None, (49.2, 18.75), (35.2644, 45.0)], ids=["local", "face", "corner"])
def test_a_dense_tile_keeps_the_scans_within_half_a_cube_of_its_own(origin):
    xy_m = np.random.default_rng(0).uniform(-1500, 1500, (600, 2))
    degrees = origin and np.transpose(Plane.tangent_at(*origin).to_wgs84(*xy_m.T)).tolist()
    scans = scans_of([on_globe(*each) for each in degrees] if origin else [at(*each, a=-50) for each in xy_m.tolist()])
    distinct, counts = np.unique(cubes := cubes_of(scans), return_counts=True)
    kept = held = 0
    for plan in plan_tiles(distinct, counts * 1000, Radio.WIFI):
        trimmed = plan.trimmed(whole := scans[np.isin(cubes, plan.cubes)])
        near = np.linalg.norm(xy_m[:, None] - xy_m[np.isin(cubes, plan.core)], axis=2).min(axis=1) <= 125
        assert np.isin(scans.rows["east"][near], trimmed.rows["east"]).all()
        kept, held = kept + len(trimmed), held + len(whole)
    assert kept < 0.7 * held


@pytest.mark.parametrize("place", [lambda x: at(x, -100, a=-50), lambda x: on_globe(-16.8, 179.9 + x / 1e5)])
def test_a_fix_is_at_home_where_a_survey_scan_would_be(place):
    scans = scans_of([place(x_m) for x_m in range(-5000, 5000, 70)])
    cubes, fixes = cubes_of(scans), Fixes.blank(scans).rows
    fixes["reason"] = 0
    east, north = ("lon", "lat") if scans.frame == Frame.WGS84 else ("x_m", "y_m")
    fixes[east], fixes[north] = scans.rows["east"], scans.rows["north"]
    known = np.unique(cubes)
    assert known[homes_of(fixes, np.zeros(len(fixes), int), known, np.arange(len(known)))].tolist() == cubes.tolist()


def test_a_far_heard_tower_does_not_hold_a_scan_in_a_tile_that_ends_short_of_it():
    def scan(x_m):
        return {"position": {"x_m": x_m, "y_m": 0}, "cell": [{"id": "tower", "rssi_dbm": -40 - x_m / 400}]}

    radio_map = RadioMap.fit([scan(x_m) for x_m in [*range(0, 16_000, 50), *range(16_000, 28_000, 100)]])
    assert radio_map.locate(scan(24_000), method="nn")[0].position.x_m == 24_000
