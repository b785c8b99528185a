"""What a list of transmitters' positions is worth, with no survey, a short one and a whole one; and ranges."""

from dataclasses import replace

import numpy as np
from common import Run, baselines, cpu_seconds, data_file, load, percent

from radiofix import RadioMap
from radiofix.evaluation import simulator
from radiofix.positioning import listed_tiles
from radiofix.radiomap.groups import position_groups
from radiofix.radiomap.prior.constants import ASSUMED

PAGE = "docs/no-survey.md"
RANGED = ("theatre", "corridor", "apartment")
SETS = ("hcxy", "cetc", "tetam", *RANGED)
DRAWS = 5  # of one survey point in twenty
TRIED = {
    "slope_db": (22, 26, 30),
    "floor_db": (15, 20, 25),
    "path_spacings": (0.2, 0.35, 0.6),
    "sigma_db": (3.5, 4.5, 6),
    "weight_per_db": (0.012, 0.04),
    "temperature": (0.5, 0.8, 1.2),
}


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
        bare, short = fit(name), one_in_twenty(survey)
        row = [name, baselines()[name]["centroid_m"], scored(bare, test), error_m(bare.observed(survey), test)]
        row += [np.mean([error_m(fit(name, each, listed=listed), test) for each in short]) for listed in (False, True)]
        rows.append(row + [error_m(fit(name, survey, listed=listed), test) for listed in (False, True)])
    header = ["Set", "Weighted centroid", "List", "List, after traffic", "1 in 20", "1 in 20, list", "Survey"]
    run.table(PAGE, "levels", [*header, "Survey, list"], rows)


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
        fix_ms = 1000 * cpu_seconds(lambda made=made: made.locate(test)) / len(test)
        rows.append([label, fit_s, fix_ms, scored(made, test)])
    run.table(PAGE, "speed", ["1,000 transmitters (simulated)", "Build (CPU s)", "A fix (ms)", "Error"], rows)


def left_out(run):
    """Each constant is chosen, one at a time, on the other five sets."""
    tests = {name: levels_alone(load(name)[1]) for name in SETS}

    def errors_m(names, **constants):
        listed_tiles.ASSUMED = ASSUMED._replace(**constants)
        return np.array([error_m(fit(name), tests[name]) for name in names])

    logs = {key: np.log([errors_m(SETS, **{key: value}) for value in values]) for key, values in TRIED.items()}
    together, single = ["All constants at once"], ["The one change that gains most"]
    variants = np.concatenate(list(logs.values()))
    for at, name in enumerate(SETS):
        chosen = {key: TRIED[key][np.delete(logs[key], at, axis=1).sum(axis=1).argmin()] for key in TRIED}
        together.append(errors_m([name], **chosen)[0])
        single.append(np.exp(variants[np.delete(variants, at, axis=1).sum(axis=1).argmin(), at]))
    run.table(PAGE, "left-out", ["List alone, chosen on the other five", *SETS], [together, single])
    listed_tiles.ASSUMED = ASSUMED


PARTS = {"levels": levels, "ranges": ranges, "uwb": uwb, "speed": speed, "left-out": left_out}

if __name__ == "__main__":
    with Run(__doc__, PARTS) as run:
        for part in run.chosen:
            PARTS[part](run)
