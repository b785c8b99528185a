"""Changed transmitters: what a change costs, whether it is found, and how much the monitor wins back."""

import time
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np
from common import Run, baselines, load, percent, scans
from derived_sites import CHANGES, Change, change_of, derived_site, halves, peaks_apart_m

from radiofix.evaluation.metrics import measure
from radiofix.evaluation.scenarios import swap_pairs, swapped
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.monitor.monitor import Monitor
from radiofix.monitor.proposals import Proposals
from radiofix.positioning.locator import Locator
from radiofix.positioning.tile_builder import fit_site

PAGE = "docs/monitor.md"
LARGE = ("uji", "dsi", "tut1", "tut3", "tut6", "library", "hcxy", "mall", "cetc", "tut5")
SMALL = ("tetam", "theatre", "corridor", "apartment")
# The constants were chosen on the first of these, and on the sites cut from them.
DEVELOPED = ("hcxy", "dsi", "tut6", "library", "tetam", "cetc")
SOURCES = (*DEVELOPED, "tut1", "tut3", "tut5", "mall", "uji")
SITES_A_SOURCE = 6
SEEDS = range(3)
UMINHO_MOVES = {"00000028", "10000036", "00000061", "10000055", "00000071"}
NOW_US = 2 * 10**15
OFTEN = 20
FAR_ERRORS = 4  # of the best baseline on a whole set
SCORED_SCANS = 1000


class Trial(NamedTuple):
    """Errors are ratios to the error on the unchanged scans."""

    no_history: float
    observed: float
    learnt_only: float
    far: int
    found: int
    blamed: int


@cache
def site_of(name):
    return fit_site(load(name)[0])


def error_m(site, test, monitor=None):
    locator = Locator(site, (), monitor and monitor.corrections())
    return measure(locator.locate(test[:: len(test) // SCORED_SCANS + 1], Options(always=True))).metrics().mean_m


def watch(site, traffic, monitor=None):
    """As one run of `radiofix observe`: findings carry over from an earlier monitor, and its scans do not."""
    monitor = Monitor(site, monitor.statuses, monitor.health) if monitor else Monitor(site)
    monitor.observe(traffic, NOW_US)
    return monitor


def without_inheriting(site, traffic):
    offer, Proposals._inheriting = Proposals._inheriting, lambda _: ()
    try:
        return watch(site, traffic)
    finally:
        Proposals._inheriting = offer


def often_heard(traffic):
    keys, counts = np.unique(traffic.readings["key"], return_counts=True)
    return set(keys[counts >= OFTEN].tolist())


def moved(monitor):
    return {key for key, each in monitor.statuses.items() if each.moves}


def flagged(monitor):
    """Surveyed transmitters that are no longer used as surveyed, for whatever reason."""
    return {key for key, each in monitor.statuses.items() if each.surveyed and each.corrects}


def geometric_mean(values):
    return float(np.exp(np.log(list(values)).mean()))


def trial(site, test, change, far, seed):
    observed, scored = halves(test, seed)
    usual_m = error_m(site, scored)
    observed, scored = change.apply(observed), change.apply(scored)
    monitor = watch(site, observed)
    inherited = any(each.predecessor for each in monitor.statuses.values())
    monitors = None, monitor, without_inheriting(site, observed) if inherited else monitor
    far = set(far) & often_heard(observed)
    blamed = flagged(monitor) & set(observed.readings["key"].tolist()) - change.guilty  # the unheard are truly gone
    return Trial(
        *(error_m(site, scored, each) / usual_m for each in monitors), len(far), len(far & moved(monitor)), len(blamed)
    )


def summary(label, trials):
    ratios = [geometric_mean(each[at] for each in trials) for at in range(3)]
    far, found = sum(each.far for each in trials), sum(each.found for each in trials)
    share = f"{found:,} of {far:,} ({found / far:.0%})" if far else None
    return [label, len(trials), *ratios, max(each.observed / each.no_history for each in trials), share]


HEADER = [
    "Trials",
    "No history",
    "After observing",
    "Without inheriting",
    "Worst against no monitor",
    "Far moves found",
]


def large(run):
    trials = defaultdict(list)
    for name in LARGE:
        survey, test = load(name)
        for seed in SEEDS:
            pairs = swap_pairs(survey, seed)
            change = Change(lambda each, pairs=pairs, texts=survey.texts: swapped(each, pairs, texts), set(pairs.flat))
            far = pairs[peaks_apart_m(survey, pairs) > FAR_ERRORS * baselines()[name]["best_m"]].ravel().tolist()
            trials[f"`{name}`"].append(trial(site_of(name), test, change, far, seed))
    trials["All"] = [each for some in trials.values() for each in some]
    rows = [summary(*each) for each in trials.items()]
    run.table(PAGE, "large", ["Set", *HEADER], rows)
    after = [row[3] for row in rows[:-1]]
    _, _, no_history, observed, learnt_only, _, found = rows[-1]
    headline = (
        f"With 30% of the strong access points swapped, the error on ten Wi-Fi sets is {no_history:.2f} times what it "
        f"was. After ordinary\ntraffic, [the monitor](docs/monitor.md) has found {found} of those that moved far, and "
        f"the error is **{observed:.2f}** times\n({min(after):.2f} to {max(after):.2f} by set). With no vacated "
        f"pattern to inherit, as after a move to a new spot, it is {learnt_only:.2f} times."
    )
    run.publish("README.md", "moves", headline)


def small(run):
    sites = [(f"`{name}`", *load(name), site_of(name), seed) for name in SMALL for seed in SEEDS]
    for source in SOURCES:
        for seed in range(SITES_A_SOURCE):
            survey, test = derived_site(source, seed)
            sites.append((f"Cut from `{source}`", survey, test, fit_site(survey), seed))
    trials, kinds = defaultdict(list), defaultdict(list)
    for label, survey, test, site, seed in sites:
        for kind in CHANGES:
            change = change_of(kind, survey, [seed, len(survey), len(kind)])
            # On a site this small, two errors of a fix are far.
            apart = change.pair and peaks_apart_m(survey, np.array([change.pair]))[0] > 2 * error_m(site, test)
            trials[label].append(done := trial(site, test, change, change.pair if apart else (), seed))
            kinds[kind.capitalize()].append(done)
    kinds["All"] = [each for some in trials.values() for each in some]
    for name, first, groups in (("small", "Site", trials), ("small-changes", "Change", kinds)):
        rows = [[*summary(label, some), sum(each.blamed > 0 for each in some)] for label, some in groups.items()]
        run.table(PAGE, name, [first, *HEADER, "Trials that blame another"], rows)


def unchanged(run):
    rows = []
    for name in (*LARGE, *SMALL):
        site, counts, ratios, times_s = site_of(name), np.zeros(4, int), [], []
        for seed in SEEDS:
            observed, scored = halves(load(name)[1], seed)
            start_s = time.process_time()
            monitor = watch(site, observed)
            times_s.append((time.process_time() - start_s) / len(observed))
            often, repeated = often_heard(observed), None
            for _ in range(3):
                repeated = watch(site, Scans.concatenate([observed[:200]] * 3), repeated)
            counts += [
                len(often),
                *(len(often & each) for each in (moved(monitor), flagged(monitor), flagged(repeated))),
            ]
            ratios.append(error_m(site, scored, monitor) / error_m(site, scored))
        rows.append([f"`{name}`", *counts.tolist(), f"{geometric_mean(ratios):.3f}", 1000 * min(times_s)])
    totals = [sum(row[at] for row in rows) for at in range(1, 5)]
    rows.append(["All", totals[0], *(f"{each} ({percent(each / totals[0], 2)})" for each in totals[1:]), None, None])
    header = ["Set", "Often heard", "Moved", "Any finding", "… in 200 scans, repeated", "Error", "ms a scan"]
    run.table(PAGE, "unchanged", header, rows)


def left_out_parts():
    """Each floor of `mall`, one of each other set with floors, and the last third of each set along its length."""
    for name in (*LARGE, *SMALL):
        survey, test = load(name)
        floors = sorted(set(test.rows["floor"].tolist()) - {0}, key=test.texts.get)
        for floor in floors if name == "mall" else floors[1:2]:
            yield f"`{name}`, floor {test.texts[floor]}", survey, test, lambda rows, floor=floor: rows["floor"] == floor
        axis = max(("east", "north"), key=lambda axis, rows=survey.rows: np.ptp(rows[axis]))
        edge = np.percentile(test.rows[axis], 67)
        yield f"`{name}`, a wing", survey, test, lambda rows, axis=axis, edge=edge: rows[axis] >= edge


def unsurveyed(run):
    rows = []
    for label, survey, test, outside in left_out_parts():
        site, cells = fit_site(survey[~outside(survey.rows)]), []
        test = test[:: len(test) // 2000 + 1]
        # What is found on the surveyed ground alone is no fault of the traffic from beyond it.
        anyway = flagged(watch(site, test[~outside(test.rows)]))
        for traffic in (test[outside(test.rows)], test):
            monitor = watch(site, traffic)
            heard = set(traffic.readings["key"].tolist()) & set(survey[~outside(survey.rows)].readings["key"].tolist())
            alert = monitor.health.alarm(monitor.statuses.values())
            cells += [f"{len(flagged(monitor) - anyway)} of {len(heard):,}", "yes" if alert else "no"]
        rows.append([label, *cells])
    run.table(PAGE, "unsurveyed", ["Left out", "Flagged", "Alert", "Flagged, in all traffic", "Alert"], rows)


def uminho():
    site, (survey, test), errors_m, found = site_of("uminho"), load("uminho"), [], []
    for seed in SEEDS:
        observed, scored = halves(test, seed)
        monitor = watch(site, observed)
        errors_m.append([error_m(site, scored), error_m(site, scored, monitor)])
        found.append(len(UMINHO_MOVES & {survey.texts.get(key) for key in moved(monitor)}))
    return [f"`uminho`, 17 months on ({min(found)} of 5 moves found)", *np.mean(errors_m, axis=0).tolist()]


def library():
    site, monitor, errors_m = site_of("library"), None, []
    for month in range(1, 26):
        observed, scored = halves(scans("library", "test" if month == 1 else f"later/month{month:02}"), month)
        monitor = watch(site, observed, monitor)
        errors_m.append([error_m(site, scored), error_m(site, scored, monitor)])
    return ["`library`, surveyed in month 1: months 13 to 25", *np.mean(errors_m[12:], axis=0).tolist()]


def real(run):
    rows = [[*row, f"{row[2] / row[1]:.3f}"] for row in (uminho(), library())]
    run.table(PAGE, "real", ["Case", "No monitor (m)", "With it (m)", "Ratio"], rows)


if __name__ == "__main__":
    parts = {"small": small, "large": large, "unchanged": unchanged, "unsurveyed": unsurveyed, "real": real}
    with Run(__doc__, list(parts)) as run:
        for part in run.chosen:
            parts[part](run)
