"""What `--track` and `--smooth` gain over single scans, on real traces and in simulation, and what they cost."""

import gzip
import json
from dataclasses import replace
from functools import cache, partial

import msgspec
import numpy as np
from common import Run, cpu_seconds, data_file, fitted, hardware, percent, scans
from comparisons.drive import STRETCHES, drives, town

import radiofix
from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import measure
from radiofix.formats.geojson_walls import fitted as stretched
from radiofix.formats.geojson_walls import read_walls
from radiofix.model.ids import text_key
from radiofix.model.motion import LEGS, MOTION, ODOMETRY, path_of
from radiofix.model.scans import Frame
from radiofix.positioning.tracking import follow
from radiofix.positioning.walks import bends, way_of
from radiofix.radiomap.groups import trace_groups
from radiofix.util.arrays import owners_of, rank_in_group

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


@cache
def mall_samples():
    with gzip.open(data_file("mall", "test-imu.jsonl.gz")) as lines:
        return [msgspec.json.decode(line, type=radiofix.Scan).imu for line in lines]


@cache
def mall_walks():
    return replace(scans("mall", "test"), motion=np.array([path_of(None, imu) for imu in mall_samples()]))


def walled_mall():
    radio_map = fitted("mall")
    for folder in data_file("mall", "plans").iterdir():
        size = json.loads((folder / "floor_info.json").read_text())["map_info"]
        walls = read_walls((folder / "geojson_map.json").read_bytes(), folder.name)
        features = [
            {
                "geometry": {"type": "Polygon", "coordinates": [each.corners]},
                "properties": {"walkable": each.kind == "walkable"},
            }
            for each in stretched(walls, 0, size["width"], 1j * size["height"])
        ]
        radio_map = radio_map.with_walls({"type": "FeatureCollection", "features": features}, folder.name)
    return radio_map


def turned(walks, turns):
    motion = walks.motion.copy()
    motion["path"] *= turns[:, None]
    return replace(walks, motion=motion)


def any_turn(walks):
    return np.exp(2j * np.pi * np.random.default_rng(0).random(len(walks)))[trace_groups(walks)]


def with_odometry(walks):
    """From the truth: 2% too long, in a frame of any turn, which drifts by 0.01 radians a scan at random."""
    moves = np.diff(walks.rows["east"] + 1j * walks.rows["north"], prepend=0) * (rank_in_group(trace_groups(walks)) > 0)
    motion, drift = np.zeros(len(walks), MOTION), np.random.default_rng(1).normal(0, 0.01, len(walks)).cumsum()
    motion["path"], motion["kind"] = moves[:, None] * np.arange(1, LEGS + 1) / LEGS, ODOMETRY
    motion["accuracy_m"] = motion["span_s"] = np.nan
    return turned(replace(walks, motion=motion), 1.02 * any_turn(walks) * np.exp(1j * drift))


def motion(run):
    radio_map, walled, walks = fitted("mall"), walled_mall(), mall_walks()
    cases = {
        "`mall`, steps": (radio_map, walks),
        "`mall`, steps and walls": (walled, walks),
        "`mall`, walls alone": (walled, scans("mall", "test")),
        "`mall`, steps, north unknown": (radio_map, turned(walks, any_turn(walks))),
        "`tetam`, simulated odometry": (fitted("tetam"), with_odometry(scans("tetam", "test"))),
    }
    rows = [figures(name, three_ways(*case, always=True))[0] for name, case in cases.items()]
    since = rank_in_group(trace_groups(walks)) % 15
    single = radio_map.locate(walks, always=True)
    held = measure(replace(single, rows=single.rows[np.arange(len(walks)) - since]))
    sparse = walks.keeping((since == 0)[owners_of(walks.offsets)])
    outcomes = [held, *three_ways(radio_map, sparse, always=True)[1:]]
    rows.append(figures("`mall`, steps, Wi-Fi every 30 s", outcomes)[0])
    run.table(PAGE, "tracking-motion", ["Case", *HEADER], rows)


def faults(run):
    """Something goes wrong at each walk's eighth scan, and the scans from the thirteenth on are scored."""
    radio_map, walks = fitted("mall"), mall_walks()
    ranks = rank_in_group(trace_groups(walks))
    noise = np.random.default_rng(0).normal(0, 15, (len(walks), 50, 3))
    shaken = [shake(imu, each) for imu, each in zip(mall_samples(), noise, strict=True)]
    joined = walks.rows.copy()
    joined["trace"], joined["time_us"] = 1, 2_000_000 * np.arange(len(walks))
    cases = {
        "motion is no longer sent": replace(walks, motion=np.where(ranks < 7, walks.motion, np.zeros((), MOTION))),
        "heading turns by 90°": turned(walks, np.where(ranks < 7, 1, 1j)),
        "heading turns by 180°": turned(walks, np.where(ranks < 7, 1, -1)),
        "steps stop counting": turned(walks, np.where(ranks < 7, 1, 0)),
        "steps count half their length": turned(walks, np.where(ranks < 7, 1, 0.5)),
        "shaken": replace(walks, motion=np.where(ranks < 7, walks.motion, shaken)),
    }
    rows = [
        figures(name, [each[ranks >= 12] for each in three_ways(radio_map, case, always=True)])[0]
        for name, case in cases.items()
    ]
    jumps = three_ways(radio_map, replace(walks, rows=joined), always=True)
    rows.append(figures("jumps to another walk or floor", [each[ranks >= 5] for each in jumps])[0])
    run.table(PAGE, "tracking-faults", ["Fault (simulated)", *HEADER], rows)


def shake(imu, noise_m_s2):
    shaken = np.resize(imu.acceleration_m_s2, noise_m_s2.shape) + noise_m_s2
    return path_of(None, msgspec.structs.replace(imu, acceleration_m_s2=shaken.tolist()))


def taps(run):
    """Each of `mall`'s walks with a tap at only some scans, and the error of the positions between."""
    walks, rows = mall_walks(), []
    traces = trace_groups(walks)
    for every in (5, 10, 20):
        errors_m = []
        for walk in (walks[traces == each] for each in np.unique(traces) if (traces == each).sum() > 2):
            times_us, truth = walk.rows["time_us"], walk.rows["east"] + 1j * walk.rows["north"]
            tapped = np.union1d(np.arange(0, len(walk), every), [len(walk) - 1])
            off = np.interp(times_us, times_us[tapped], truth[tapped]) - truth
            errors_m.append(abs(np.array([off, off + bends(way_of(walk), times_us[tapped], truth[tapped], times_us)])))
        rows.append([f"{2 * every} s", *np.hstack(errors_m).mean(axis=1).tolist()])
    run.table(PAGE, "tracking-taps", ["A tap every", "Straight (m)", "Along the steps (m)"], rows)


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
    radio_map, rows = fitted("mall"), []
    for name, queries in ("no motion", scans("mall", "test")), ("steps", mall_walks()):
        fixes, singles, sites = radio_map.locate(queries), [queries[at] for at in range(300)], radio_map._locator.sites

        def stepping(singles=singles):
            state = None
            for scan in singles:
                state = radio_map.track(scan, state)[1]
            return state

        costs_s = [
            cpu_seconds(partial(follow, fixes, sites)) / len(queries),
            cpu_seconds(partial(follow, fixes, sites, smooth=True)) / len(queries),
            cpu_seconds(stepping) / len(singles),
        ]
        rows.append([name, *(1e6 * each for each in costs_s), len(stepping())])
    header = ["On `mall`", "`--track` adds (µs)", "`--smooth` adds (µs)", "Locating and tracking one scan (µs)"]
    run.table(PAGE, "tracking-speed", [*header, "State (bytes)"], rows)
    reading_us = 1e6 * cpu_seconds(lambda: [path_of(None, imu) for imu in mall_samples()]) / len(mall_samples())
    text = f"Turning a scan's samples into steps takes {reading_us:.0f} µs more. Measured on {hardware()}."
    run.publish(PAGE, "tracking-hardware", text)


PARTS = {each.__name__: each for each in (real, motion, faults, taps, handover, rooms, stands, speed)}

if __name__ == "__main__":
    with Run(__doc__, tuple(PARTS)) as run:
        for name in run.chosen:
            PARTS[name](run)
