"""The default estimator on cut-short scans, among moved transmitters, beyond its survey and on sparse surveys."""

from dataclasses import replace
from statistics import mean

import msgspec
import trials
from common import ELEVEN, Run, fitted, load, percent, scans
from monitor import QUIET_SETS, site_of, watch

from radiofix import RadioMap
from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import measure
from radiofix.positioning.tile_builder import fit_site

PAGE = "docs/accuracy.md"
WIFI_SETS = ELEVEN[:8]
SORENSEN = {"method": "wknn", "metric": "sorensen"}


def error_m(radio_map, queries, **options):
    return radio_map.evaluate(queries, always=True, **options).mean_m


def refused(radio_map, queries):
    return float(1 - radio_map.locate(queries).ok.mean())


def strongest_few(run):
    rows = []
    for name in ELEVEN:
        radio_map, test, row = fitted(name), trials.sample(load(name)[1], 1000), [f"`{name}`"]
        for count in (3, 6):
            unsaid = trials.strongest(test, count)
            both = unsaid, trials.said_partial(unsaid)
            ours_m = [error_m(radio_map, each) for each in both]
            theirs_m = min(error_m(radio_map, each, **SORENSEN) for each in both)
            row += [*ours_m, theirs_m]
        rows.append(row)
    header = ["Set", *(f"{count}: {what} (m)" for count in (3, 6) for what in ("unsaid", "`partial`", "kNN"))]
    run.table(PAGE, "strongest", header, rows)


def false_alarms(run):
    rows = []
    for name in QUIET_SETS:
        test = trials.sample(load(name)[1], 1000)
        found = [len(watch(site_of(name), each)[1]) for each in (test, *(trials.strongest(test, n) for n in (3, 6)))]
        rows.append([f"`{name}`", *found])
    run.table(PAGE, "alarms", ["Set", "Whole scans", "Strongest 3", "Strongest 6"], rows)


def moved(run):
    growths, shares = [], []
    for name in WIFI_SETS:
        survey, test = load(name)
        after = [trials.moved(test, survey, seed) for seed in range(3)]
        growths.append(mean(error_m(fitted(name), each) for each in after) / error_m(fitted(name), test))
        shares.append(mean(refused(fitted(name), each) for each in after))
    rows = [["Error after / before", *growths], ["Refused", *map(percent, shares)]]
    run.table(PAGE, "moved", ["", *(f"`{name}`" for name in WIFI_SETS)], rows)


def beyond(run):
    outcomes = measure(fitted("rome").locate(scans("rome", "outside")))
    honest = float(((outcomes.fixes["reason"] != 0) | (outcomes.errors_m <= outcomes.fixes["radius_m"])).mean())
    rows = [["`rome/outside`, refused or within the radius", len(outcomes.fixes), percent(honest)]]
    shares = []
    survey, test = load("mall")
    for floor in sorted(set(survey.rows["floor"].tolist()), key=survey.texts.get):
        there = test[test.rows["floor"] == floor]
        shares.append(refused(RadioMap.fit(survey[survey.rows["floor"] != floor]), there))
        rows.append([f"`mall` floor {survey.texts[floor]}, left out of the survey", len(there), percent(shares[-1])])
    run.table(PAGE, "beyond", ["Scans from", "Scans", "Refused"], rows)


def sparse(run):
    world = simulator.town(cells=0, seed=1)
    driven = simulator.listen(world, simulator.streets(world.area), gnss=False, seed=1)
    walkers = simulator.listen(world, simulator.scattered(world.area, 500, seed=2), gnss=False, seed=2)
    surveys = {
        "Simulated town, whole drive": (driven, walkers),
        "Simulated town, one reading a scan": (trials.some(driven, 1), walkers),
        "Simulated town, 60 scans": (trials.sample(driven, 60), walkers),
    }
    for name in ("jiading", "rome"):
        survey, test = load(name)
        surveys[f"`{name}`, one reading a scan"] = trials.some(survey, 1), test
        surveys[f"`{name}`, 60 scans"] = trials.sample(survey, 60), test
    rows = []
    for name, (survey, test) in surveys.items():
        site = fit_site(survey)
        [(radio, layer)] = site.layers.items()
        tile = layer.tiles[0]()
        errors_m = []
        for blend in (tile.tuning.blend, 0.0, 1.0):
            forced = replace(tile, tuning=msgspec.structs.replace(tile.tuning, blend=blend))
            layers = {radio: replace(layer, tiles=[lambda forced=forced: forced])}
            errors_m.append(error_m(RadioMap(replace(site, layers=layers)), test))
        rows.append([name, tile.tuning.blend, *errors_m, error_m(RadioMap(site), test, **SORENSEN)])
    header = ["Survey", "Blend", "`auto` (m)", "Map alone (m)", "Transmitters alone (m)", "Sørensen kNN (m)"]
    run.table(PAGE, "sparse", header, rows)


PARTS = {"strongest": strongest_few, "alarms": false_alarms, "moved": moved, "beyond": beyond, "sparse": sparse}

if __name__ == "__main__":
    with Run(__doc__, tuple(PARTS)) as run:
        for part in run.chosen:
            PARTS[part](run)
