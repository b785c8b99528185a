"""The default estimator with other devices, cut-short scans, moved transmitters, and little or no survey."""

from dataclasses import replace
from statistics import geometric_mean, mean

import numpy as np
import trials
from common import FOURTEEN, ROOMS, Run, load, percent, scans
from derived_sites import derived_site
from trials import fitted

from radiofix import RadioMap
from radiofix.evaluation.metrics import measure
from radiofix.util.arrays import owners_of

PAGE = "docs/accuracy.md"
SORENSEN = {"method": "wknn", "metric": "sorensen"}
INDOOR_WIFI = (*FOURTEEN[:8], "tut5", "cetc")
SAMPLE = 1000


def error_m(radio_map, queries, **options):
    return radio_map.evaluate(queries, always=True, **options).mean_m


def refused(radio_map, queries):
    return float(1 - radio_map.locate(queries).ok.mean())


def with_means(names, rows, label, shares):
    """Labelled rows, and a last one of means. The columns in `shares` are shown as percentages; the rest are ratios."""
    means = [(mean if at in shares else geometric_mean)(column) for at, column in enumerate(zip(*rows, strict=True))]
    labelled = zip([*(f"`{name}`" for name in names), label], [*rows, means], strict=True)
    return [[name, *(percent(each) if at in shares else each for at, each in enumerate(row))] for name, row in labelled]


def devices(run):
    rows = []
    for name in FOURTEEN:
        survey, test = load(name)[0], trials.sample(load(name)[1], SAMPLE)
        others = [trials.shifted(test, offset_db) for offset_db in (-12, 12)]
        row = [error_m(fitted(name), each) / error_m(fitted(name), test) for each in others]
        row.append(mean(refused(fitted(name), each) for each in others))
        # The survey's device is made deaf to its weakest third, so that the test's hears half as much again.
        weakest_dbm = np.percentile(survey.readings["rssi_dbm"], 100 / 3)
        deaf, readings = RadioMap.fit(trials.heard_above(survey, weakest_dbm)), test.readings.copy()
        readings["rssi_dbm"] -= 17
        keen = replace(test, readings=readings)[
            np.unique(owners_of(test.offsets)[test.readings["rssi_dbm"] >= weakest_dbm])
        ]
        rows.append(
            [*row, error_m(deaf, keen) / error_m(deaf, trials.heard_above(test, weakest_dbm)), refused(deaf, keen)]
        )
    header = ["Set", "12 dB low", "12 dB high", "Refused", "17 dB low, hears more", "Refused"]
    run.table(PAGE, "devices", header, with_means(FOURTEEN, rows, "Mean", (2, 4)))


def strongest_few(run):
    rows = []
    for name in FOURTEEN:
        radio_map, test, row = fitted(name), trials.sample(load(name)[1], SAMPLE // 2), [f"`{name}`"]
        for count in (3, 6):
            unflagged = trials.strongest(test, count)
            both = unflagged, trials.said_partial(unflagged)
            row += [error_m(radio_map, each) for each in both]
            row.append(min(error_m(radio_map, each, **SORENSEN) for each in both))
        rows.append(row)
    header = ["Set", *(f"{count}: {what} (m)" for count in (3, 6) for what in ("no flag", "`partial`", "kNN"))]
    run.table(PAGE, "strongest", header, rows)


def moved(run):
    for table, names in (("moved", INDOOR_WIFI), ("moved-small", ("tetam", *ROOMS))):
        rows = []
        for name in names:
            survey, test = load(name)[0], trials.sample(load(name)[1], SAMPLE)
            after = [trials.moved(test, survey, seed) for seed in range(4)]
            growth = mean(error_m(fitted(name), each) for each in after) / error_m(fitted(name), test)
            rows.append([growth, mean(refused(fitted(name), each) for each in after)])
        columns = zip(*with_means(names, rows, "Mean", (1,)), strict=True)
        header, *rows = (
            [label, *each] for label, each in zip(("", "Error after / before", "Refused"), columns, strict=True)
        )
        run.table(PAGE, table, header, rows)


def beyond(run):
    outcomes = measure(fitted("rome").locate(scans("rome", "outside")))
    honest = float(((outcomes.fixes["reason"] != 0) | (outcomes.errors_m <= outcomes.fixes["radius_m"])).mean())
    rows = [["`rome/outside`, refused or within the radius", percent(honest), None]]
    for name in ("mall", "library", "cetc", "tut5", "tut1", "tut3"):
        survey, test = load(name)
        shares = [
            refused(RadioMap.fit(survey[survey.rows["floor"] != floor]), test[test.rows["floor"] == floor])
            for floor in np.unique(test.rows["floor"])
        ]
        extremes = f"{percent(min(shares), 0)} to {percent(max(shares), 0)}"
        rows.append([f"`{name}`, each floor in turn left out of the survey", percent(mean(shares)), extremes])
    run.table(PAGE, "beyond", ["Scans from", "Refused", "Range over the floors"], rows)


def small(run):
    sources = ("uji", "dsi", "tut1", "tut3", "tut6", "library", "hcxy", "mall", "cetc", "tut5")
    kinds = {
        "A wing with 5 to 12 transmitters": [derived_site(name, seed) for name in sources for seed in range(2)],
        "An eighth of the walks or positions": [
            _cut(name, lambda survey: trials.thinned(survey, 1 / 8)) for name in FOURTEEN
        ],
        "One reading a scan, outdoors": [
            _cut(name, lambda survey: trials.some(survey, 1)) for name in ("jiading", "rome", "siping")
        ],
    }
    rows = []
    for kind, sites in kinds.items():
        ratios, coverages, refusals = [], [], []
        for survey, test in sites:
            radio_map = RadioMap.fit(survey)
            metrics = radio_map.evaluate(test, always=True)
            ratios.append(metrics.mean_m / error_m(radio_map, test, method="wknn"))
            coverages.append(metrics.radius_coverage)
            refusals.append(np.mean([fix.reason == "outside_survey" for fix in radio_map.locate(test)]))
        rows.append([kind, len(sites), geometric_mean(ratios), max(ratios)])
        rows[-1] += map(percent, (mean(coverages), min(coverages), mean(refusals), max(refusals)))
    header = ["Survey", "Sites", "Error / WKNN's", "Worst", "Within radius", "Worst", "Refused", "Worst"]
    run.table(PAGE, "small", header, rows)


def _cut(name, cut):
    return cut(load(name)[0]), trials.sample(load(name)[1], SAMPLE // 2)


PARTS = {"devices": devices, "moved": moved, "beyond": beyond, "small": small, "strongest": strongest_few}

if __name__ == "__main__":
    with Run(__doc__, tuple(PARTS)) as run:
        for part in run.chosen:
            PARTS[part](run)
