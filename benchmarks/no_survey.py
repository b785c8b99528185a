"""What a list of transmitters' positions is worth, with no survey, a short one and a whole one; and ranges."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from commands import measured
from common import Run, baselines, cpu_seconds, data_file, load, percent
from msgspec.structs import replace as replace_struct

from radiofix import RadioMap
from radiofix.evaluation import simulator
from radiofix.formats.table.inventory import inventory_csv
from radiofix.positioning import listed_tiles
from radiofix.radiomap.groups import position_groups
from radiofix.radiomap.prior import range_map
from radiofix.radiomap.prior.constants import ASSUMED

PAGE = "docs/no-survey.md"
RANGED = ("theatre", "corridor", "apartment")
SETS = ("hcxy", "cetc", "tetam", *RANGED)
UNLISTED = ("dsi", "tut5")
DRAWS = 5  # of one survey point in twenty
TRIED = {
    "slope_db": (22, 26, 30),
    "floor_db": (15, 20, 25),
    "path_spacings": (0.2, 0.35, 0.6),
    "sigma_db": (3, 4, 5.5),
}
STRETCHES = (0, 0.1, 0.2, 0.3)


def fit(name, survey=None, *, listed=True):
    return RadioMap.fit(survey, transmitters=data_file(name, "transmitters.csv") if listed else None)


def error_m(radio_map, test):
    return radio_map.evaluate(test, always=True).mean_m


def scored(radio_map, test):
    metrics = radio_map.evaluate(test, always=True)
    return f"{metrics.mean_m:.2f} ({percent(metrics.radius_coverage, 0)} in {metrics.median_radius_m:.1f})"


def levels_alone(scans):
    readings = scans.readings.copy()
    readings["range_m"] = np.nan
    return replace(scans, readings=readings)


def one_in_twenty(survey):
    points = position_groups(survey)
    count = points.max() + 1
    orders = (np.random.default_rng(seed).permutation(count) for seed in range(DRAWS))
    return [survey[np.isin(points, order[: round(count / 20)])] for order in orders]


def levels(run):
    rows = []
    for name in SETS:
        survey, test = map(levels_alone, load(name))
        bare = fit(name)
        rows.append([name, baselines()[name]["centroid_m"], scored(bare, test), error_m(bare.observed(survey), test)])
    run.table(PAGE, "levels", ["Set", "Weighted centroid", "List", "List, after traffic"], rows)


def short(run):
    rows = []
    for name in (*SETS, *UNLISTED):
        survey, test = map(levels_alone, load(name))
        draws, lists = one_in_twenty(survey), (False, True) if name in SETS else (False,)
        with patch.object(listed_tiles, "_is_sparse", return_value=False):
            row = [name, np.mean([error_m(fit(name, each, listed=False), test) for each in draws])]
        for surveys in (draws, [survey]):
            row += [np.mean([error_m(fit(name, each, listed=given), test) for each in surveys]) for given in lists]
            row += [None] * (name not in SETS)
        rows.append(row)
    header = ["Set", "1 in 20, no model", "1 in 20", "1 in 20, list", "Whole survey", "Whole survey, list"]
    run.table(PAGE, "short", header, rows)


def ranges(run):
    rows = []
    for name in RANGED:
        (survey, test), known = load(name), baselines()[name]
        maps = fit(name), fit(name, survey, listed=False), fit(name, survey)
        bare, *surveyed = (scored(each, test) for each in maps)
        rows.append([name, known["trilateration_m"], bare, known["ranged_m"], *surveyed])
    run.table(PAGE, "ranges", ["Set", "Trilateration", "List", "Best kNN or trees", "Survey", "Survey, list"], rows)


def uwb(run):
    world, rows = simulator.office(access_points=0, anchors=10, seed=1), []
    (building,), listed = world.buildings, simulator.installed(world)
    for blocked in (0, 0.1, 0.3):
        survey = simulator.listen(world, simulator.grid(building, spacing_m=4, repeats=5), seed=2, blocked=blocked)
        test = simulator.listen(world, simulator.scattered(building, 500, seed=3), seed=4, blocked=blocked)
        maps = RadioMap.fit(transmitters=listed), RadioMap.fit(survey), RadioMap.fit(survey, transmitters=listed)
        rows.append([percent(blocked, 0), *(scored(each, test) for each in maps)])
    run.table(PAGE, "uwb", ["Blocked paths (simulated)", "List", "Survey", "Survey, list"], rows)


def speed(run):
    world = simulator.office(200, 150, floors=4, access_points=250, seed=1)
    (building,), listed = world.buildings, simulator.installed(world)
    survey = simulator.listen(world, simulator.grid(building, spacing_m=4, repeats=1), seed=2)
    test, rows = simulator.listen(world, simulator.scattered(building, 500, seed=3), seed=4), []
    for label, given in (("List", {"transmitters": listed}), ("Survey", {"survey": survey})):
        made = RadioMap.fit(**given)
        fit_s = cpu_seconds(lambda given=given: RadioMap.fit(**given), 1)
        fix_us = 1e6 * cpu_seconds(lambda made=made: made.locate(test)) / len(test)
        rows.append([label, fit_s, fix_us, scored(made, test)])
    run.table(PAGE, "speed", ["1,000 transmitters (simulated)", "Build (CPU s)", "A fix (µs)", "Error"], rows)
    with tempfile.TemporaryDirectory() as scratch:
        table, scan = Path(scratch, "list.csv"), Path(scratch, "scan.jsonl")
        table.write_bytes(inventory_csv(replace_struct(each, radio=None) for each in listed))
        scan.write_text(json.dumps({"wifi": [{"id": each.id, "rssi_dbm": -60} for each in listed[:3]]}))
        commands = ["import", "site", "--transmitters", table], ["locate", scan, "--always"]
        # The better of two runs leaves out the one that compiles.
        clock_s = min(sum(measured(each, Path(scratch, name))[0] for each in commands) for name in ("a.db", "b.db"))
    text = f"From the start of `radiofix import` to the answer of `radiofix locate`, that list takes {clock_s:.1f} s."
    run.publish(PAGE, "first-fix", text)


def left_out(run):
    """Each constant is chosen, one at a time, on the other five sets."""
    tests = {name: levels_alone(load(name)[1]) for name in SETS}

    def errors_m(names, **constants):
        with patch.object(listed_tiles, "ASSUMED", ASSUMED._replace(**constants)):
            return np.array([error_m(fit(name), tests[name]) for name in names])

    def ranged_m(stretch):
        with patch.object(range_map, "WIFI_STRETCH", stretch):
            return [error_m(fit(name), load(name)[1]) for name in RANGED]

    def best_without(at, errors):
        return np.log(np.delete(errors, at, axis=1)).sum(axis=1).argmin()

    tried = {key: [errors_m(SETS, **{key: value}) for value in values] for key, values in TRIED.items()}
    by_levels = [
        errors_m([name], **{key: TRIED[key][best_without(at, tried[key])] for key in TRIED})[0]
        for at, name in enumerate(SETS)
    ]
    stretched = [ranged_m(each) for each in STRETCHES]
    by_ranges = {name: stretched[best_without(at, stretched)][at] for at, name in enumerate(RANGED)}
    rows = [["Levels", *by_levels], ["Ranges", *map(by_ranges.get, SETS)]]
    run.table(PAGE, "left-out", ["List alone, constants from the other sets", *SETS], rows)


PARTS = {"levels": levels, "short": short, "ranges": ranges, "uwb": uwb, "speed": speed, "left-out": left_out}

if __name__ == "__main__":
    with Run(__doc__, PARTS) as run:
        for part in run.chosen:
            PARTS[part](run)
