"""What the default estimator says of its own answers, and when it gives none. All simulated."""

from dataclasses import replace

import numpy as np
import pytest

from radiofix import RadioMap
from radiofix.evaluation import simulator as sim
from radiofix.evaluation.metrics import measure
from radiofix.evaluation.scenarios import swap_pairs, swapped
from radiofix.util.arrays import owners_of, rank_in_group

WORLD = sim.office(72, 18, floors=3, access_points=36, seed=4)


@pytest.fixture(scope="module")
def office():
    survey = sim.listen(WORLD, sim.grid(WORLD.area, 3, repeats=3), seed=1)
    return survey, sim.listen(WORLD, sim.scattered(WORLD.area, 600), seed=2), RadioMap.fit(survey)


def share_refused(radio_map, scans):
    assert radio_map.locate(scans, always=True).ok.mean() > 0.9
    return np.mean([fix.reason == "outside_survey" for fix in radio_map.locate(scans)])


def strongest(scans, count):
    order = np.argsort(-scans.readings["rssi_dbm"], kind="stable")
    return scans.keeping(rank_in_group(owners_of(scans.offsets)[order])[np.argsort(order)] < count)


def one_sighting_each(scans):
    chosen = scans.offsets[:-1] + (np.random.default_rng(0).random(len(scans)) * np.diff(scans.offsets)).astype(int)
    rows = scans.rows.copy()
    rows["partial"] = True
    return replace(scans.keeping(np.isin(np.arange(len(scans.readings)), chosen)), rows=rows)


def shifted(scans, offset_db):
    readings = scans.readings.copy()
    readings["rssi_dbm"] += offset_db
    return replace(scans, readings=readings)


@pytest.mark.parametrize("offset_db", [-17, -12, 12])
def test_a_device_that_reads_high_or_low_is_placed_as_well_and_told_its_offset(office, offset_db):
    _, test, radio_map = office
    other = shifted(test, offset_db)
    assert share_refused(radio_map, other) < 0.02
    assert radio_map.evaluate(other, always=True).mean_m < 1.15 * radio_map.evaluate(test, always=True).mean_m
    assert np.median(radio_map.locate(other).rows["offset_db"]) == pytest.approx(offset_db, abs=3)


def test_a_device_that_hears_more_than_the_surveys_did_is_answered(office):
    survey, test, _ = office
    weakest_dbm = np.percentile(survey.readings["rssi_dbm"], 35)
    radio_map = RadioMap.fit(survey.keeping(survey.readings["rssi_dbm"] > weakest_dbm))
    keen = shifted(test, -17)
    assert share_refused(radio_map, keen) < 0.02
    assert radio_map.evaluate(keen).radius_coverage > 0.9
    assert radio_map.evaluate(keen).mean_m < 0.5 * radio_map.evaluate(keen, method="wknn").mean_m


def test_ordinary_cut_short_and_disturbed_scans_are_answered(office):
    survey, test, radio_map = office
    assert share_refused(radio_map, test) < 0.02
    assert share_refused(radio_map, strongest(test, 3)) < 0.02
    assert share_refused(radio_map, swapped(test, swap_pairs(survey, 0), survey.texts)) < 0.1


def test_an_unsurveyed_floor_is_refused(office):
    survey, test, _ = office
    top = survey.rows["floor"][-1]
    assert share_refused(RadioMap.fit(survey[survey.rows["floor"] != top]), test[test.rows["floor"] == top]) > 0.7


def test_an_unsurveyed_wing_is_refused(office):
    survey, test, _ = office
    assert share_refused(RadioMap.fit(survey[survey.rows["east"] < 36]), test[test.rows["east"] > 48]) > 0.7


@pytest.mark.parametrize("points_a_room", [1, 9])
def test_an_unlearnt_room_is_not_named(points_a_room):
    world = sim.office(24, 12, access_points=8, seed=7)
    path = sim.grid(world.area, 6 / points_a_room**0.5, repeats=36 // points_a_room)
    radio_map = RadioMap.fit(sim.listen(world, path[path["x_m"] < 12], coordinates=False, seed=1))
    spots = sim.scattered(world.area, 400)
    learnt, unlearnt = (
        sim.listen(world, spots[inside], coordinates=False, seed=2) for inside in (spots["x_m"] < 12, spots["x_m"] > 18)
    )
    assert share_refused(radio_map, learnt) < 0.05
    assert share_refused(radio_map, unlearnt) > 0.7


def test_the_radius_holds_the_truth_and_follows_the_error(office):
    _, test, radio_map = office
    whole, cut = (measure(radio_map.locate(each, always=True)) for each in (test, strongest(test, 2)))
    assert whole.metrics().radius_coverage > 0.9
    assert whole.metrics().median_radius_m < 2 * 3  # twice the survey's spacing
    assert cut.metrics().radius_coverage > 0.9
    assert cut.metrics().median_radius_m > 1.2 * whole.metrics().median_radius_m
    wide = whole.fixes["radius_m"] > np.median(whole.fixes["radius_m"])
    assert whole.errors_m[wide].mean() > 1.15 * whole.errors_m[~wide].mean()


def test_a_floor_is_about_as_likely_as_its_probability_says(office):
    _, test, radio_map = office
    fixes = radio_map.locate(strongest(test, 1), always=True)
    right = fixes.rows["floor"] == test.rows["floor"]
    assert fixes.rows["floor_probability"].mean() == pytest.approx(right.mean(), abs=0.05)


def test_wrong_floors_are_stated_as_less_likely(office):
    # With all its access points the office gets every floor right. From the middle floor's, the other two sound alike.
    readings, floors = office[0].readings, office[0].rows["floor"][owners_of(office[0].offsets)]
    loud = readings["rssi_dbm"] > -45
    kept = np.unique(readings["key"][loud & (floors == floors[len(floors) // 2])])[::3]
    survey, test = (each.keeping(np.isin(each.readings["key"], kept)) for each in office[:2])
    fixes = RadioMap.fit(survey).locate(test, always=True)
    right, stated = (fixes.rows["floor"] == test.rows["floor"])[fixes.ok], fixes.rows["floor_probability"][fixes.ok]
    assert (~right).sum() > 20
    assert stated[right].mean() > stated[~right].mean() + 0.1


@pytest.fixture(scope="module")
def town():
    world = replace(sim.town(400, 300, access_points=120, cells=0, seed=1), origin=(49.2, 18.7))
    driven = sim.listen(world, sim.streets(world.area), gnss=False, seed=1)
    return driven, sim.listen(world, sim.scattered(world.area, 300), gnss=False, seed=2)


def test_a_log_of_one_sighting_a_line_serves_whole_scans(town):
    driven, test = town
    radio_map = RadioMap.fit(one_sighting_each(driven))
    metrics = radio_map.evaluate(test)
    assert metrics.refusals < 30
    assert metrics.radius_coverage > 0.9
    assert metrics.mean_m < 0.8 * radio_map.evaluate(test, method="wknn").mean_m


def test_vague_gnss_positions_count_for_less(town):
    driven, test = town
    rng, rows = np.random.default_rng(0), driven.rows.copy()
    vague = rng.random(len(rows)) < 0.5
    for axis in ("north", "east"):
        rows[axis] += vague * rng.normal(0, 0.0008, len(rows))
    unstated = RadioMap.fit(replace(driven, rows=rows.copy()))
    rows["gnss_lat"], rows["gnss_lon"], rows["gnss_accuracy_m"] = rows["north"], rows["east"], np.where(vague, 110, 5)
    stated = RadioMap.fit(replace(driven, rows=rows))
    assert stated.evaluate(test, always=True).mean_m < 0.85 * unstated.evaluate(test, always=True).mean_m
