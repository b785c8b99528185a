from dataclasses import replace

import numpy as np
import pytest
from support.changed_office import WORLD, first_survey, key_of, moved, survey, traffic

import radiofix
from radiofix.evaluation import simulator


def listed(fixes):
    return [each.id for fix in fixes for each in fix.ignored if each.reason == "inconsistent"]


def test_a_reading_that_is_far_off_is_listed_and_has_no_say():
    world = simulator.office(access_points=20, seed=1)
    radio_map, scans = radiofix.RadioMap.fit(survey(world)), traffic(world, 200)
    assert listed(radio_map.locate(scans)) == []
    faint = (scans.readings["key"] == key_of(0, world)) & (scans.readings["rssi_dbm"] < -70)
    answers = []
    for rssi_dbm in (-30, -20):
        readings = scans.readings.copy()
        readings["rssi_dbm"][faint] = rssi_dbm
        answers.append(radio_map.locate(replace(scans, readings=readings), always=True))
    assert listed(answers[0]).count(world.id_of(0)) == pytest.approx(faint.sum(), rel=0.05)
    assert np.linalg.norm(answers[0].xy_m - answers[1].xy_m, axis=1).mean() < 0.1


def test_a_site_of_six_names_the_one_that_moved_and_beats_wknn():
    world = simulator.office(27, 10, access_points=6, seed=4)
    radio_map, scans = radiofix.RadioMap.fit(survey(world)), traffic(moved(0, world=world))
    names = listed(radio_map.locate(scans, always=True))
    assert names.count(world.id_of(0)) > max(0.7 * len(names), 30)
    assert len(listed(radio_map.locate(traffic(world)))) < 10
    assert radio_map.evaluate(scans, always=True).mean_m < 0.8 * radio_map.evaluate(scans, method="wknn").mean_m


def test_one_scan_gets_the_same_answer_alone_as_in_a_batch():
    radio_map, scans = radiofix.RadioMap.fit(first_survey()), traffic(moved(3, world=WORLD), 40)
    assert list(radio_map.locate(scans)) == [radio_map.locate(scans[at])[0] for at in range(len(scans))]
