from dataclasses import replace

import numpy as np
import pytest

from radiofix.errors import InputError
from radiofix.evaluation import simulator
from radiofix.evaluation.splits import split_folds
from radiofix.model.scans import NO_TIME

DAY_US = 86_400_000_000
WORLD = simulator.office(seed=1)


def changed(scans, **columns):
    rows = scans.rows.copy()
    for name, values in columns.items():
        rows[name] = values
    return replace(scans, rows=rows)


@pytest.fixture(scope="module")
def walks():
    path = simulator.walks(WORLD.area, 12)
    scans = simulator.listen(WORLD, path, devices=3)
    return changed(scans, time_us=scans.rows["time_us"] + path["trace"] // 3 * DAY_US)


@pytest.mark.parametrize(("split", "count"), [("auto", 5), ("trace", 5), ("device", 3), ("date", 4)])
def test_each_scan_is_held_out_once_with_its_whole_group(walks, split, count):
    groups = walks.rows["time_us"] // DAY_US if split == "date" else walks.rows["trace" if split == "auto" else split]
    folds = split_folds(walks, split)
    assert len(folds) == count
    assert (np.sum(folds, axis=0) == 1).all()
    assert not any(np.isin(groups[fold], groups[~fold]).any() for fold in folds)


@pytest.mark.parametrize("split", ["auto", "position"])
def test_two_visits_to_one_spot_stay_together(split):
    spots_m = np.tile([(x_m, 3.0) for x_m in range(10)], (2, 1))
    scans = simulator.listen(WORLD, simulator.standing(spots_m, 3))
    east = scans.rows["east"]
    assert not any(np.isin(east[fold], east[~fold]).any() for fold in split_folds(scans, split))


def test_the_seed_decides_the_folds(walks):
    assert np.array_equal(split_folds(walks, "trace", 1), split_folds(walks, "trace", 1))
    assert not np.array_equal(split_folds(walks, "trace", 1), split_folds(walks, "trace", 2))


@pytest.mark.parametrize(
    ("split", "columns", "message"),
    [
        ("date", {"time_us": NO_TIME}, "have no `time`"),
        ("device", {"device": 0}, "have no `device`"),
        ("date", {"time_us": 1}, "more than one date"),
    ],
)
def test_a_split_that_the_survey_cannot_give_is_refused(walks, split, columns, message):
    with pytest.raises(InputError, match=message):
        split_folds(changed(walks, **columns), split)


def test_rooms_surveyed_once_cannot_be_cross_validated():
    rooms = simulator.listen(WORLD, simulator.grid(WORLD.area, 6, 4), coordinates=False)
    with pytest.raises(InputError, match="each place surveyed more than once"):
        split_folds(rooms, "auto")
