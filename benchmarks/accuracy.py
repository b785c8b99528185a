"""The default estimator on every measurement set: errors, radii, refusals and probabilities."""

from itertools import pairwise
from statistics import geometric_mean, mean

import numpy as np
import trials
from common import FOURTEEN, ROOMS, Run, baselines, load, percent
from trials import fitted

from radiofix import RadioMap
from radiofix.estimators.methods import METHODS

PAGE = "docs/accuracy.md"
SETS = (*FOURTEEN, *ROOMS, "uminho")
ROOM_SIDES_M = {"tetam": 6, "hcxy": 8, "cetc": 6, "dsi": 8, "library": 5, "tut5": 15, "theatre": 5, "apartment": 4}
PROBABILITY_EDGES = (0.0, 0.5, 0.7, 0.9, 0.97, 0.99, 1.0)
SAMPLE = 500


def has_floors(name):
    return len(set(load(name)[0].rows["floor"].tolist())) > 1


def errors(run):
    rows, radii, summary = [], [], []
    for name in SETS:
        test, baseline = load(name)[1], baselines()[name]
        always, default = fitted(name).evaluate(test, always=True), fitted(name).evaluate(test)
        hits = [percent(each) if has_floors(name) else None for each in (always.floor_hit, baseline["best_floor_hit"])]
        rows.append([f"`{name}`", always.mean_m, baseline["wknn_m"], baseline["best_m"]])
        rows[-1] += [always.mean_m / baseline["best_m"], *hits]
        figures = always.radius_coverage, always.median_radius_m / always.mean_m, default.refusals / default.scans
        radii.append([f"`{name}`", always.r95_m, percent(figures[0]), figures[1], percent(figures[2])])
        summary += [figures] * (name in FOURTEEN)
    coverage, spread, refused = np.mean(summary, axis=0).tolist()
    radii.insert(len(FOURTEEN), ["Mean of the fourteen above", None, percent(coverage), spread, percent(refused)])
    run.table(
        PAGE,
        "accuracy",
        ["Set", "Mean (m)", "WKNN (m)", "Best (m)", "Mean / best", "Right floor", "Best right floor"],
        rows,
    )
    run.table(PAGE, "radius", ["Set", "R95 (m)", "Within radius", "Median radius / mean error", "Refused"], radii)


def papers(run):
    rows = []
    for method in [name for name, each in METHODS.items() if each.reads_survey]:
        tests = {name: trials.sample(load(name)[1], SAMPLE) for name in FOURTEEN}
        found = {name: fitted(name).evaluate(test, method=method, always=True) for name, test in tests.items()}
        coverages = {name: each.radius_coverage for name, each in found.items()}
        worst = min(coverages, key=coverages.get)
        ratio = geometric_mean(each.mean_m / baselines()[name]["best_m"] for name, each in found.items())
        spread = mean(each.median_radius_m / each.mean_m for each in found.values())
        lowest = f"{percent(coverages[worst])} on `{worst}`"
        rows.append([f"`{method}`", ratio, percent(mean(coverages.values())), lowest, spread])
    header = ["Method", "Mean error / best", "Within radius", "Lowest", "Median radius / mean error"]
    run.table(PAGE, "papers", header, rows)


def probabilities(run):
    floors, rooms, rows = [], [], []
    for name in filter(has_floors, FOURTEEN):
        test = trials.sample(load(name)[1], 2 * SAMPLE)
        floors.append(stated_and_right(fitted(name), test, "floor"))
    for name, side_m in ROOM_SIDES_M.items():
        survey, test = (trials.as_rooms(each, side_m) for each in load(name))
        test = trials.sample(test[np.isin(test.rows["place"], survey.rows["place"])], SAMPLE)
        radio_map = RadioMap.fit(survey)
        rooms.append(stated_and_right(radio_map, test, "place"))
        rows.append([f"`{name}`", side_m, percent(rooms[-1][1].mean()), percent(1 - radio_map.locate(test).ok.mean())])
    run.table(PAGE, "rooms", ["Set", "Side (m)", "Right room", "Refused"], rows)

    rows = [[f"{low:.2f} to {high:.2f}"] for low, high in pairwise(PROBABILITY_EDGES)]
    for stated, right in (np.concatenate(each, axis=1) for each in (floors, rooms)):
        for number, row in enumerate(rows):
            inside = np.digitize(stated, PROBABILITY_EDGES[1:-1]) == number
            means = [percent(each[inside].mean()) if inside.any() else None for each in (stated, right)]
            row += [int(inside.sum()), *means]
    header = ["Probability", "Floors", "Stated", "Right", "Rooms", "Stated", "Right"]
    run.table(PAGE, "probabilities", header, rows)


def stated_and_right(radio_map, test, label):
    fixes = radio_map.locate(test, always=True)
    right = (fixes.rows[label] == test.rows[label]) & (fixes.rows["building"] == test.rows["building"])
    return np.stack([fixes.rows[f"{label}_probability"], right])[:, fixes.ok]


PARTS = {"errors": errors, "probabilities": probabilities, "papers": papers}

if __name__ == "__main__":
    with Run(__doc__, tuple(PARTS)) as run:
        for part in run.chosen:
            PARTS[part](run)
