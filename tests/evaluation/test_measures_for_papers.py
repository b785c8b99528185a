"""The bootstrap, the measures with floors, and the baselines, each against a plain reference."""

import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsRegressor
from support import at, scans_of

from radiofix import Fix, Fixes, Position, read_scans
from radiofix.evaluation.baselines import baselines_of, distances
from radiofix.evaluation.bootstrap import DRAWS, interval, trace_numbers
from radiofix.evaluation.features import Features
from radiofix.evaluation.metrics import measure


@pytest.mark.parametrize("quantile", [None, 0.5, 0.95])
def test_an_interval_is_that_of_drawing_whole_traces(quantile):
    rng = np.random.default_rng(1)
    values, traces = rng.exponential(size=60), rng.integers(8, size=60)
    rng, found = np.random.default_rng(0), []
    for _ in range(DRAWS):
        drawn = np.concatenate([values[traces == each] for each in rng.integers(8, size=8)])
        found.append(drawn.mean() if quantile is None else np.quantile(drawn, quantile))
    assert interval(values, traces, quantile) == pytest.approx(np.quantile(found, [0.025, 0.975]))


def test_copies_of_a_scan_do_not_narrow_an_interval():
    values = np.arange(6.0)
    copies = scans_of([at(x_m, 0, a=-50) for x_m in values.repeat(20)])
    assert interval(values.repeat(20), trace_numbers(copies)) == interval(values, np.arange(6))
    assert interval(values[:4], np.arange(4)) is None


@pytest.mark.parametrize(
    ("true", "found", "floors_off"),
    [("3", "3", 0), ("3", "5", 2), ("B1", "F1", 1), ("-1", "0", 1), ("roof", "2", 1), ("2", None, 1), (None, "2", 0)],
)
def test_floors_count_in_the_3d_error_and_the_ipin_score(true, found, floors_off):
    answers = [Fix("ok", radius_m=1, position=Position(x_m, 0, floor=found)) for x_m in (1, 2, 3, 4, 5)]
    fixes = Fixes.of(scans_of([at(0, 0, true, a=-50)] * 5), answers)
    fixes.rows["source"], fixes.texts[1] = 1, "wifi"
    metrics = measure(fixes).metrics(floor_height_m=3)
    assert metrics.ipin_m == 4 + 15 * floors_off
    assert metrics.mean_3d_m == pytest.approx(np.hypot([1, 2, 3, 4, 5], 3 * floors_off).mean())


def test_the_baselines_are_those_of_scipy_and_scikit_learn(simulated_office):
    survey, test = simulated_office.survey, simulated_office.test
    features = Features.of(survey)
    known, asked = features.above_unheard_db(survey), features.above_unheard_db(test)
    found = np.array(list(distances(known, asked)))
    known, asked = known.toarray(), asked.toarray()
    for kind, (name, power) in enumerate([("euclidean", 1), ("cityblock", 1), ("braycurtis", np.e)]):
        assert np.allclose(found[:, kind], cdist(asked**power, known**power, name))
    xy_m = KNeighborsRegressor(5, weights="distance").fit(known, features.xy_m(survey)).predict(asked)
    mean_m = np.hypot(*(xy_m - features.xy_m(test)).T).mean()
    assert baselines_of(survey, test, trees=False).wknn_m == pytest.approx(mean_m, rel=0.005)


@pytest.mark.parametrize(("name", "trees"), [("rome", False), ("corridor", True)])
def test_the_quoted_baselines_are_reproduced(measurements, name, trees):
    quoted = json.loads((measurements / "baselines.json").read_text())[name]
    survey, test = (read_scans(measurements / name / f"{part}.jsonl.gz") for part in ("survey", "test"))
    found = baselines_of(survey, test, trees=trees)
    assert (found.wknn_m, found.best_m) == pytest.approx((quoted["wknn_m"], quoted["best_m"]), rel=0.02)
