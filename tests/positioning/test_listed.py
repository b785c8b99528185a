"""Maps from a list of transmitters' positions, alone and beside a survey, in simulated buildings."""

import math
import pickle

import numpy as np
import pytest
from msgspec.structs import replace

from radiofix import InputError, RadioMap
from radiofix.evaluation.simulator import grid, installed, listen, office, scattered
from radiofix.positioning import listed_tiles

WORLD = office(floors=2, access_points=10, seed=3)
(BUILDING,), LIST = WORLD.buildings, installed(WORLD)


@pytest.fixture(scope="module")
def test():
    return listen(WORLD, scattered(BUILDING, 200, seed=1), seed=2)


@pytest.fixture(scope="module")
def survey():
    return listen(WORLD, grid(BUILDING, spacing_m=3, repeats=2), seed=4)


@pytest.fixture(scope="module")
def bare():
    return RadioMap.fit(transmitters=LIST)


def test_a_list_alone_gives_a_floor_and_an_honest_radius(bare, test):
    metrics, fixes = bare.evaluate(test), bare.locate(test)
    assert fixes.ok.mean() > 0.97
    assert metrics.mean_m < 5
    assert metrics.radius_coverage > 0.9
    assert np.mean(fixes.rows["floor"] == test.rows["floor"]) > 0.9
    assert list(pickle.loads(pickle.dumps(bare)).locate(test[:5])) == list(fixes)[:5]
    assert bare.evaluate(test, method="wknn").mean_m < 10


def test_a_map_needs_a_survey_or_a_list():
    with pytest.raises(InputError, match="a survey, or `transmitters`"):
        RadioMap.fit()


def test_a_short_survey_and_a_list_beat_either(bare, survey, test):
    short = survey[np.arange(0, len(survey), 17)]
    both, alone = RadioMap.fit(short, transmitters=LIST), RadioMap.fit(short)
    assert both.evaluate(test).mean_m < min(each.evaluate(test, always=True).mean_m for each in (bare, alone))


def test_a_sparse_survey_gains_from_estimating_the_positions(monkeypatch, survey, test):
    short = survey[np.random.default_rng(0).permutation(len(survey))[:24]]
    made = RadioMap.fit(short)
    metrics = made.evaluate(test)
    assert metrics.radius_coverage > 0.9
    assert metrics.refusals < 0.05 * len(test)
    assert made.observed(test).changes == ()
    monkeypatch.setattr(listed_tiles, "_LEAST_POINTS", 1000)
    assert metrics.mean_m < 0.9 * RadioMap.fit(short).evaluate(test).mean_m


def test_a_whole_survey_keeps_its_own_map(survey, test):
    both = RadioMap.fit(survey, transmitters=LIST)
    assert list(both.locate(test)) == list(RadioMap.fit(survey).locate(test))
    assert not both.disagreements


def test_the_list_covers_the_floor_that_the_survey_left_out(survey, test):
    ground = survey.rows["floor"][0]
    upstairs = test[test.rows["floor"] != ground]
    made = RadioMap.fit(survey[survey.rows["floor"] == ground], transmitters=LIST)
    assert np.mean(made.locate(upstairs).rows["floor"] == upstairs.rows["floor"]) > 0.8
    assert made.evaluate(upstairs).radius_coverage > 0.9


def test_a_list_that_names_no_floor_or_radio_joins_the_survey(survey, test):
    plain = [{"id": each.id, "x_m": each.position.x_m, "y_m": each.position.y_m} for each in LIST]
    fixes = RadioMap.fit(survey[np.arange(0, len(survey), 17)], transmitters=plain).locate(test)
    assert np.mean(fixes.rows["floor"] == test.rows["floor"]) > 0.85


def test_a_position_that_the_survey_contradicts_is_named(survey):
    corner = min(LIST, key=lambda each: each.position.x_m)
    wrong = [replace(each, position=replace(each.position, x_m=45.0)) if each is corner else each for each in LIST]
    found = RadioMap.fit(survey, transmitters=wrong).disagreements
    assert list(found) == [corner.id]
    assert abs(found[corner.id].surveyed.x_m - corner.position.x_m) < 6


def test_rooms_need_only_their_receivers_names():
    rooms = {"r1": "kitchen", "r2": "hall", "r3": "study", "r4": "study"}
    home = RadioMap.fit(transmitters=[{"id": id_, "place": place} for id_, place in rooms.items()])
    heard = [{"r1": -62, "r2": -75, "r3": -88}, {"r1": -93, "r2": -85}, {"r4": -45, "r2": -60, "r3": -66}, {"r3": -80}]
    fixes = home.locate([{"ble": [{"id": id_, "rssi_dbm": dbm} for id_, dbm in each.items()]} for each in heard])
    assert [fix.position.place for fix in fixes] == ["kitchen", "hall", "study", "study"]


def test_a_list_may_be_in_degrees():
    listed = [{"id": f"ap{n}", "lat": 49.2 + n % 2 * 1e-4, "lon": 18.75 + n // 2 * 2e-4} for n in range(4)]
    scan = {"wifi": [{"id": f"ap{n}", "rssi_dbm": dbm} for n, dbm in enumerate((-75, -72, -68, -45))]}
    at = RadioMap.fit(transmitters=listed).locate(scan)[0].position
    assert (at.lat, at.lon) == pytest.approx((49.2001, 18.7502), abs=5e-5)


def test_advised_spots_spread_out_and_lower_the_expected_error(bare, survey):
    advice = bare.next_spots(8)
    errors_m = [advice.expected_error_m, *(each.expected_error_m for each in advice.spots)]
    assert errors_m == sorted(errors_m, reverse=True)
    assert len({each.position for each in advice.spots}) == 8
    assert {each.position.floor for each in advice.spots} == {"0", "1"}
    one_more = RadioMap.fit(survey[:2], transmitters=LIST).next_spots(0)
    assert one_more.expected_error_m <= advice.expected_error_m


def _at(x_m, y_m, **labels):
    return {"x_m": x_m, "y_m": y_m, **labels}


ODD_LISTS = {
    "one": [{"id": "a", **_at(3, 4)}],
    "one spot": [{"id": id_, **_at(3, 4)} for id_ in "ab"],
    "far apart": [{"id": "a", **_at(3, 4)}, {"id": "b", **_at(9000, 4)}],
    "a wide hall": [{"id": "a", **_at(3, 4)}, {"id": "b", **_at(400, 4)}],
    "with a room": [{"id": "a", **_at(3, 4, floor="G")}, {"id": "b", "place": "shed"}],
    "rooms": [{"id": "a", "place": "hall"}, {"id": "b", "place": "shed"}],
}
HEARD = {"wifi": [{"id": "a", "rssi_dbm": -45, "range_m": 2}, {"id": "c", "rssi_dbm": -70, "range_m": 9}]}
ODD_SURVEYS = {
    "none": None,
    "one scan": [{"position": _at(4, 4), **HEARD}],
    "silence": [{"position": _at(90, 4), "wifi": []}],
    "a room": [{"position": {"place": "hall"}, **HEARD}] * 3,
    "strangers": [{"position": _at(50 + n, 4), "wifi": [{"id": "z", "rssi_dbm": -50 - n}]} for n in range(12)],
}


@pytest.mark.parametrize("surveyed", ODD_SURVEYS)
@pytest.mark.parametrize("listed", ODD_LISTS)
def test_odd_lists_and_surveys_still_answer(listed, surveyed):
    made = RadioMap.fit(ODD_SURVEYS[surveyed], transmitters=[each | {"radio": "wifi"} for each in ODD_LISTS[listed]])
    fix = made.observed([HEARD]).locate(HEARD, always=True)[0]
    assert fix.position.place == "hall" or np.hypot(fix.position.x_m - 3, fix.position.y_m - 4) < fix.radius_m + 2
    assert not made.disagreements
    assert len(made.next_spots(2).spots) <= 2


def test_ranges_show_swapped_axes_where_levels_say_nothing():
    anchors = {"a": (3, 1), "b": (3, 5), "c": (9, 6), "d": (6, 3)}
    survey = [
        {
            "position": _at(x, y),
            "wifi": [{"id": id_, "rssi_dbm": -50, "range_m": math.dist((x, y), at)} for id_, at in anchors.items()],
        }
        for x in range(0, 10, 2)
        for y in range(0, 7, 2)
    ]
    RadioMap.fit(survey, transmitters=[{"id": id_, **_at(x, y)} for id_, (x, y) in anchors.items()])
    with pytest.raises(InputError, match="swapped"):
        RadioMap.fit(survey, transmitters=[{"id": id_, **_at(y, x)} for id_, (x, y) in anchors.items()])
