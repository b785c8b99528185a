"""What `--track` and `--smooth` gain over single scans, on real traces and in simulation, and what they cost."""

from dataclasses import replace

import numpy as np
from common import Run, cpu_seconds, fitted, hardware, percent, scans
from comparisons.drive import STRETCHES, drives, town

import radiofix
from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import measure
from radiofix.model.ids import text_key
from radiofix.model.scans import Frame
from radiofix.positioning.tracking import follow
from radiofix.positioning.tracking.motion import CONSTANTS, TUNED
from radiofix.radiomap.groups import trace_groups

PAGE = "docs/tracking.md"
MOVING = ("tetam", "mall", "jiading")
# `rome` is one drive with no times; the scans of `hcxy` and `library` stand still.
OTHERS = ("rome", "hcxy", "library")
WAYS = ({}, {"track": True}, {"smooth": True})
THINNED = 5


def three_ways(radio_map, queries, **options):
    return [measure(radio_map.locate(queries, **options, **way)) for way in WAYS]


def thinned(queries):
    """Each trace dealt out into several, whose scans lie further apart."""
    rows = queries.rows.copy()
    rows["device"] = np.arange(len(rows)) % THINNED + 1
    return replace(queries, rows=rows)


def figures(name, outcomes):
    metrics = [each.metrics() for each in outcomes]
    ratios = [each.mean_m / metrics[0].mean_m for each in metrics[1:]]
    within = " / ".join(percent(each.radius_coverage, 0) for each in metrics)
    return [name, metrics[0].mean_m, *ratios, within], ratios


HEADER = ["Single scan (m)", "`--track` ÷ single", "`--smooth` ÷ single", "Within radius (single / track / smooth)"]


def real(run):
    rows, ratios = [], {}
    for name in (*MOVING, *OTHERS):
        row, ratios[name] = figures(f"`{name}`", three_ways(fitted(name), scans(name, "test"), always=True))
        rows.append(row)
    means = np.exp(np.log([ratios[name] for name in MOVING]).mean(axis=0)).tolist()
    rows.insert(len(MOVING), ["geometric mean of these", None, *means, None])
    for name in MOVING:
        outcomes = three_ways(fitted(name), thinned(scans(name, "test")), always=True)
        rows.append(figures(f"`{name}`, every fifth scan", outcomes)[0])
    run.table(PAGE, "tracking-real", ["Set", *HEADER], rows)


def handover(run):
    world, path = town(0), drives(30, 2)
    radio_map = radiofix.RadioMap.fit(simulator.listen(world, drives(12, 1), seed=3))
    outcomes = three_ways(radio_map, simulator.listen(world, path, seed=4, devices=5, device_offset_db=3))
    rows = [
        figures(name, [each[area.holds(path["x_m"], path["y_m"])] for each in outcomes])[0]
        for name, area in STRETCHES.items()
    ]
    whole = figures("whole drive", outcomes)[0]
    run.table(PAGE, "tracking-drive", ["Stretch (simulated)", *HEADER], [*rows, whole])


def rooms(run):
    world = simulator.office(floors=3, seed=1)
    building, rows = world.buildings[0], []
    paths = {"still": simulator.scattered(building, 40, 200), "walking": simulator.walks(building, 30)}
    for site, labels in (("coordinates", {"places": True}), ("places only", {"coordinates": False})):
        radio_map = radiofix.RadioMap.fit(simulator.listen(world, simulator.grid(building, 2, 4), seed=2, **labels))
        for name, path in paths.items():
            outcomes = three_ways(radio_map, simulator.listen(world, path, seed=3, **labels))
            same_trace = np.diff(path["trace"]) == 0
            changes = [100 * (np.diff(each.fixes["place"]) != 0)[same_trace].mean() for each in outcomes]
            hits = " / ".join(percent(each.metrics().place_hit) for each in outcomes)
            rows.append([site, name, hits, " / ".join(f"{each:.1f}" for each in changes)])
    header = ["Site (simulated)", "Device", "Right room (single / track / smooth)", "Changes in 100 scans"]
    run.table(PAGE, "tracking-rooms", header, rows)


def quartered(heard, receivers, coordinates):
    """What some receivers heard, with the four quarters of `tetam`'s floor as rooms."""
    heard, names = heard.keeping(np.isin(heard.readings["key"], receivers)), {text_key(name): name for name in "ABCD"}
    rows = heard.rows.copy()
    rows["place"] = np.array(list(names))[2 * (rows["east"] > 10.3) + (rows["north"] > 8.8)]
    if not coordinates:
        rows["frame"], rows["east"], rows["north"] = Frame.NONE, np.nan, np.nan
    return replace(heard, rows=rows, texts={**heard.texts, **names})[np.diff(heard.offsets) > 0]


def stands(run):
    survey, rows = scans("tetam", "survey"), []
    for site, coordinates in (("coordinates", True), ("places only", False)):
        changes, hits = [], []
        for fold in range(4):
            receivers = np.random.default_rng(fold).choice(np.unique(survey.readings["key"]), 4, replace=False)
            heard = quartered(survey, receivers, coordinates)
            traces = trace_groups(heard)
            held = traces % 4 == fold
            outcomes = three_ways(radiofix.RadioMap.fit(heard[~held]), heard[held], always=True)
            for trace in np.unique(traces[held]):
                named = [each.fixes["place"][traces[held] == trace] for each in outcomes]
                changes.append([np.count_nonzero(np.diff(each)) for each in named])
            hits.append([each.metrics().place_hit for each in outcomes])
        columns = map(percent, np.mean(hits, axis=0)), np.count_nonzero(changes, axis=0), np.sum(changes, axis=0)
        rows.append([site, len(changes), *(" / ".join(map(str, column)) for column in columns)])
    header = ["Site", "Stands", "Right room (single / track / smooth)", "Stands that change room", "Changes"]
    run.table(PAGE, "tracking-stands", header, rows)


def speed(run):
    radio_map, queries = fitted("mall"), scans("mall", "test")
    fixes, singles = radio_map.locate(queries), [queries[at] for at in range(300)]

    def stepping():
        state = None
        for scan in singles:
            state = radio_map.track(scan, state)[1]
        return state

    costs_us = {
        "locating a batch": cpu_seconds(lambda: radio_map.locate(queries)) / len(queries),
        "added by `--track`": cpu_seconds(lambda: follow(fixes, {})) / len(queries),
        "added by `--smooth`": cpu_seconds(lambda: follow(fixes, {}, smooth=True)) / len(queries),
        "locating one scan": cpu_seconds(lambda: [radio_map.locate(scan) for scan in singles]) / len(singles),
        "`track` of one scan, with its state": cpu_seconds(stepping) / len(singles),
    }
    rows = [[name, 1e6 * each] for name, each in costs_us.items()]
    run.table(PAGE, "tracking-speed", ["On `mall`", "CPU time a scan (µs)"], rows)
    run.publish(PAGE, "tracking-hardware", f"A state is {len(stepping())} bytes. Measured on {hardware()}.")


def tune(run):
    """Choose the motion model's constants on all sets, and show what each set gets from those chosen without it."""
    from scipy.optimize import minimize

    located = {name: fitted(name).locate(scans(name, "test"), always=True) for name in (*MOVING, *OTHERS)}
    sparse = {name: replace(fixes, queries=thinned(fixes.queries)) for name, fixes in located.items()}
    single_m = {name: np.nanmean(measure(fixes).errors_m) for name, fixes in located.items()}
    # Round figures: a search that began at TUNED would start from what the set left out helped to choose.
    first = np.log([2.0, 0.03, 0.3, 0.4, 1.0])

    def ratios(fixes, name, logs):
        constants = np.array([tuple(np.exp(logs))], CONSTANTS)
        constants.setflags(write=False)
        both = (follow(fixes[name], {}, smooth=smooth, constants=constants) for smooth in (False, True))
        return np.array([np.nanmean(measure(each).errors_m) for each in both]) / single_m[name]

    def chosen(names):
        def loss(logs):
            whole, thin = (np.array([ratios(fixes, name, logs) for name in names]) for fixes in (located, sparse))
            harm = 10 * np.maximum(whole - 0.995, 0)  # costs more than the same gain earns
            return np.mean(np.log(whole) + harm + np.log(thin) / 2) + 0.005 * np.sum((logs - first) ** 2)

        return minimize(loss, first, method="L-BFGS-B", options={"maxfun": 70, "eps": 0.01}).x

    rows = [[f"`{name}`", *ratios(located, name, chosen(set(located) - {name})).tolist()] for name in MOVING]
    rows.append(["geometric mean", *np.exp(np.log([row[1:] for row in rows]).mean(axis=0)).tolist()])
    run.table(PAGE, "tracking-left-out", ["Set left out", *HEADER[1:3]], rows)
    print(f"{CONSTANTS.names}: chosen {np.exp(chosen(located)).round(3).tolist()}, in use {TUNED.item()}")


PARTS = {"real": real, "handover": handover, "rooms": rooms, "stands": stands, "speed": speed}


def configure(parser):
    parser.add_argument("--tune", action="store_true", help=tune.__doc__)


if __name__ == "__main__":
    with Run(__doc__, tuple(PARTS), configure) as run:
        for part in [tune] if run.arguments.tune else map(PARTS.get, run.chosen):
            part(run)
