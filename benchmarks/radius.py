"""How well the radius holds, and how many ordinary scans are refused, once a site has real evidence."""

import tempfile
from pathlib import Path

import numpy as np
from common import Run, fitted, percent, scans

from radiofix.evaluation.metrics import measure
from radiofix.evaluation.scenarios import without_gnss
from radiofix.model.options import PARAMETERS
from radiofix.radiomap.groups import position_groups, trace_groups
from radiofix.service import Database
from radiofix.service.maps.details import describe_site
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.surveys.imports import Upload, import_surveys, undo_import

PAGE = "docs/radius.md"
SETS = (
    "uji", "dsi", "tut1", "tut3", "tut5", "tut6", "library", "hcxy", "cetc", "mall", "uminho",
    "theatre", "corridor", "apartment", "tetam", "jiading", "siping", "rome",
)  # fmt: skip
WALKED = ("mall", "tetam", "jiading", "siping")
PAPERS = [method for method in PARAMETERS if method != "auto"]
POSITIONS, MOST_OTHERS = 30, 1000
DRAWS, PAPERS_DRAWS, SURVEY_DRAWS = 40, 10, 4


def test_scans(name):
    return without_gnss(scans(name, "test"))


def thinned(others):
    return others[:: len(others) // MOST_OTHERS + 1]


def scattered(test, seed):
    """The scans at 30 positions, or at half of them in a small set; and the scans at the others."""
    positions = position_groups(test)
    count = positions.max() + 1
    chosen = np.random.default_rng(seed).choice(count, POSITIONS if count > 1.5 * POSITIONS else count // 2, False)
    return test[np.isin(positions, chosen)], thinned(test[~np.isin(positions, chosen)])


def walked(test, seed):
    """The first 30 positions of the walks, taken in random order; and the scans of the walks not begun."""
    traces = trace_groups(test)
    order = np.argsort(np.random.default_rng(seed).permutation(traces.max() + 1)[traces], kind="stable")
    walk = order[: np.sort(np.unique(position_groups(test)[order], return_index=True)[1])[POSITIONS]]
    return test[walk], thinned(test[~np.isin(traces, traces[walk])])


def shares(metrics):
    return metrics.radius_coverage, metrics.refusals / metrics.scans


def drawn(name, split, draws, method="auto"):
    """For each draw: the share of the other scans within their radius, and the share refused."""
    parts = (split(test_scans(name), seed) for seed in range(draws))
    return np.array([shares(fitted(name).calibrated(walk).evaluate(others, method=method)) for walk, others in parts]).T


def figures(name, split):
    before, (within, refused) = shares(fitted(name).evaluate(test_scans(name))), drawn(name, split, DRAWS)
    spread = " to ".join(percent(each, 0) for each in np.percentile(within, [10, 90]))
    near = percent(np.mean((within >= 0.9) & (within <= 0.98)), 0)
    row = [f"`{name}`", percent(before[0]), percent(within.mean()), spread, near]
    return [*row, percent(before[1]), percent(refused.mean())]


HEADER = [
    "Set", "Within, survey alone", "Within, calibrated", "Middle 80% of draws", "Draws at 90 to 98%",
    "Refused, survey alone", "Refused, calibrated",
]  # fmt: skip


def positions(run):
    run.table(PAGE, "radius-positions", HEADER, [figures(name, scattered) for name in SETS])


def walks(run):
    run.table(PAGE, "radius-walks", HEADER, [figures(name, walked) for name in WALKED])


def papers(run):
    rows = []
    for name in SETS:
        before = [fitted(name).evaluate(thinned(test_scans(name)), method=each).radius_coverage for each in PAPERS]
        after = [drawn(name, scattered, PAPERS_DRAWS, method)[0].mean() for method in PAPERS]
        rows.append([f"`{name}`", *(f"{100 * a:.0f} → {100 * b:.0f}" for a, b in zip(before, after, strict=True))])
    run.table(PAGE, "radius-papers", ["Set", *(f"`{method}`" for method in PAPERS)], rows)


def surveys(run):
    rows = []
    for name in SETS:
        found, test = [], test_scans(name)
        with tempfile.TemporaryDirectory() as folder, Database(Path(folder) / "radiofix.db") as database:
            import_surveys(database, name, [Upload("survey", scans(name, "survey"))])
            for seed in range(SURVEY_DRAWS):
                later, others = scattered(test, seed)
                (record,) = import_surveys(database, name, [Upload("later", later)])
                (maps := Maps(database, name)).refresh()
                used = describe_site(database, name).maps[0].radius_rests_on == "later_survey"
                found.append([*shares(measure(maps.locate(others, name)).metrics()), used])
                undo_import(database, name, record.id, build=False)
        within, refused, used = np.mean(found, axis=0)
        before = fitted(name).evaluate(test).radius_coverage
        rows.append([f"`{name}`", percent(before), percent(within), percent(refused), percent(used, 0)])
    header = [*HEADER[:3], HEADER[-1], "Draws with enough on surveyed ground"]
    run.table(PAGE, "radius-surveys", header, rows)


PARTS = {"positions": positions, "walks": walks, "papers": papers, "surveys": surveys}

if __name__ == "__main__":
    with Run(__doc__, tuple(PARTS)) as run:
        for part in run.chosen:
            PARTS[part](run)
