"""The default estimator on real measurements: small sets of each radio, and those on which it once did worst."""

import json
from dataclasses import replace

import numpy as np
import pytest

from radiofix import RadioMap, read_scans

# The highest mean error, as a share of the best baseline's: about 3% above what docs/accuracy.md reports.
RATIOS = {"dsi": 0.87, "tut5": 0.95, "cetc": 1.0, "siping": 0.96, "tetam": 1.0, "theatre": 1.05}


def levels_of(path):
    scans = read_scans(path)
    readings = scans.readings.copy()
    readings["range_m"] = np.nan
    return replace(scans, readings=readings)


@pytest.mark.parametrize("name", RATIOS)
def test_accuracy_coverage_and_refusals_have_not_slipped(measurements, name):
    survey, test = (levels_of(measurements / name / f"{part}.jsonl.gz") for part in ("survey", "test"))
    radio_map, best_m = RadioMap.fit(survey), json.loads((measurements / "baselines.json").read_text())[name]["best_m"]
    metrics = radio_map.evaluate(test, always=True)
    assert metrics.mean_m <= RATIOS[name] * best_m
    assert metrics.radius_coverage >= 0.87
    assert metrics.median_radius_m < 3.5 * metrics.mean_m
    assert radio_map.evaluate(test, method="nn").radius_coverage >= 0.87

    readings = test.readings.copy()
    readings["rssi_dbm"] -= 12
    for scans in (test, replace(test, readings=readings)):
        assert radio_map.locate(scans).ok.mean() >= 0.97
