import numpy as np
import pytest

import radiofix
from radiofix.evaluation.scenarios import swap_pairs, swapped


def loaded(measurements, name):
    survey, test = (radiofix.read_scans(measurements / name / f"{part}.jsonl.gz") for part in ("survey", "test"))
    return survey, test, radiofix.RadioMap.fit(survey)


@pytest.mark.parametrize(("name", "rounds"), [("tetam", 2), ("cetc", 1)])
def test_swaps_are_undone_and_unchanged_traffic_changes_nothing(measurements, name, rounds):
    survey, test, surveyed = loaded(measurements, name)
    pairs = swap_pairs(survey, 0)
    changed = swapped(test, pairs, survey.texts)
    repaired, blamed = surveyed, set()
    for traffic in np.array_split(np.arange(0, len(test), 2), rounds):
        repaired = repaired.observed(changed[traffic])
        blamed |= {each.id for each in repaired.changes}
    at_once = {each.id for each in surveyed.observed(changed[::2]).changes}
    assert all(set() < each <= {survey.texts[key] for key in pairs.flat} for each in (blamed, at_once))
    assert (
        repaired.evaluate(changed[1::2], always=True).mean_m < 1.03 * surveyed.evaluate(test[1::2], always=True).mean_m
    )
    assert surveyed.observed(test).changes == ()


def test_the_same_scans_again_and_again_move_nothing(measurements):
    _, test, radio_map = loaded(measurements, "dsi")
    for _ in range(5):
        radio_map = radio_map.observed(test[np.tile(np.arange(200), 3)])
        assert not [each for each in radio_map.changes if each.change == "moved"]
