"""The default estimator, with no parameters, from a flat to a valley of towns. All of it is simulated."""

from dataclasses import replace

import numpy as np
import pytest
from support import at, heard

from radiofix import InputError, RadioMap, Scans
from radiofix.evaluation import simulator as sim
from radiofix.positioning.tile_builder import fit_site


def test_a_flat_with_four_access_points_and_one_scan_a_point():
    world = sim.office(7, 6, access_points=4, room_m=3.5, seed=5)
    radio_map = RadioMap.fit(sim.listen(world, sim.grid(world.area, 1), seed=1))
    metrics = radio_map.evaluate(sim.listen(world, sim.scattered(world.area, 200), seed=2))
    assert metrics.refusals < 10
    assert metrics.mean_m < 1.7  # the middle of the flat is 2.5 m off
    assert metrics.radius_coverage > 0.9


def test_hundreds_of_scans_at_a_few_points():
    world = sim.office(12, 8, access_points=4, seed=6)
    radio_map = RadioMap.fit(sim.listen(world, sim.grid(world.area, 4, repeats=300), seed=1))
    metrics = radio_map.evaluate(sim.listen(world, sim.scattered(world.area, 200), seed=2), always=True)
    assert metrics.mean_m < 2.8  # the middle is 3.9 m off
    assert metrics.radius_coverage > 0.85


@pytest.mark.parametrize("method", ["auto", "wknn", "bayes"])
@pytest.mark.parametrize("points_a_room", [1, 9])
def test_a_site_of_room_names_answers_with_a_place_and_no_radius(method, points_a_room):
    world = sim.office(18, 12, access_points=6, seed=7)
    path = sim.grid(world.area, 6 / points_a_room**0.5, repeats=36 // points_a_room)
    radio_map = RadioMap.fit(sim.listen(world, path, coordinates=False, seed=1))
    test = sim.listen(world, sim.scattered(world.area, 150), coordinates=False, seed=2)
    metrics = radio_map.evaluate(test, method=method, always=True)
    assert metrics.place_hit > 0.6  # of six rooms
    assert metrics.mean_m is None
    for fix in radio_map.locate(test, method=method, always=True):
        assert (fix.radius_m, fix.position.x_m, fix.position.lat) == (None, None, None)
        assert 0 < fix.place_probability <= 1


def test_a_room_known_only_by_name_beside_a_mapped_floor():
    cellar = {"position": {"place": "cellar"}, **heard(c=-50, d=-55, e=-60)}
    radio_map = RadioMap.fit([*[cellar] * 4, *(at(x_m, 0, a=-40 - 3 * x_m, b=-70 + 3 * x_m) for x_m in range(10))])
    below, above = radio_map.locate([cellar, heard(a=-55, b=-55)])
    assert (below.position.place, below.position.x_m, below.radius_m) == ("cellar", None, None)
    assert (above.position.place, above.position.x_m) == (None, pytest.approx(5, abs=1))


@pytest.mark.parametrize(("radio", "worst_m"), [("ble", 4), ("cell", 12)])
def test_beacons_or_cells_alone(radio, worst_m):
    world = sim.office(36, 18, access_points=0, beacons=12 * (radio == "ble"), cells=7 * (radio == "cell"), seed=8)
    radio_map = RadioMap.fit(sim.listen(world, sim.grid(world.area, 2, repeats=2), seed=1))
    metrics = radio_map.evaluate(sim.listen(world, sim.scattered(world.area, 100), seed=2), always=True)
    assert metrics.sources == {radio: 1}
    assert metrics.mean_m < worst_m


def errors_in_town(origin, **size):
    world = sim.town(**size, cells=0, seed=9)
    world = replace(world, origin=origin)
    survey, test = (sim.listen(world, sim.streets(world.area), gnss=False, seed=seed) for seed in (1, 2))
    site = fit_site(survey)
    return site, survey, RadioMap(site).evaluate(test, always=True)


@pytest.mark.parametrize("origin", [(-16.8, 179.999), (78.2, 15.6), (89.9995, 0.0), (-0.001, -0.001)])
def test_a_town_is_served_as_well_anywhere_on_the_globe(origin):
    size = {"width_m": 300, "depth_m": 200, "access_points": 60}
    flat, (_, survey, metrics) = errors_in_town(None, **size)[2], errors_in_town(origin, **size)
    assert metrics.mean_m == pytest.approx(flat.mean_m, rel=0.2)
    assert metrics.radius_coverage > 0.9
    assert np.abs(survey.rows["east"]).max() <= 180


@pytest.mark.parametrize("origin", [None, (65.0, 179.95)], ids=["local", "date line"])
def test_a_long_town_is_cut_into_tiles_with_no_seams(origin):
    site, _, long = errors_in_town(origin, width_m=7000, depth_m=100, access_points=700)
    short = errors_in_town(origin, width_m=1500, depth_m=100, access_points=150)[2]
    (layer,) = site.layers.values()
    assert len(layer.tiles) >= 4
    assert long.mean_m < 1.3 * short.mean_m
    assert long.rmse_m < 1.5 * short.rmse_m  # a wrong tile would be kilometres off


def test_one_site_holds_towns_on_two_continents():
    worlds = [
        sim.town(200, 200, access_points=40, cells=4, origin=origin, seed=seed)
        for seed, origin in enumerate([(49.2, 18.75), (-41.3, 174.8)])
    ]
    survey, test = (
        Scans.concatenate([sim.listen(world, sim.streets(world.area), gnss=False, seed=seed) for world in worlds])
        for seed in (1, 2)
    )
    assert RadioMap.fit(survey).evaluate(test, always=True).rmse_m < 25


@pytest.mark.parametrize(
    ("survey", "message"),
    [
        ([at(0, 0, a=-50), {"position": {"lat": 1, "lon": 1}, **heard(a=-50)}], "cannot mix"),
        ([at(0, 0, a=-50), heard(a=-50)], "scan 2 has neither"),
        ([at(0, 0)], "no usable"),
        ([], "no usable"),
    ],
)
def test_a_survey_that_cannot_make_a_map_is_refused(survey, message):
    with pytest.raises(InputError, match=message):
        RadioMap.fit(survey)
