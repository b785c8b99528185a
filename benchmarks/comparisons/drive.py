"""A simulated drive from open road through a street canyon and a tunnel into a garage, under both policies."""

from dataclasses import replace

import numpy as np
from common import percent

import radiofix
from comparisons import PAGE, shares
from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import Outcomes, measure
from radiofix.evaluation.scenarios import without_gnss
from radiofix.evaluation.simulator import Area, Building
from radiofix.model.ids import Radio

ROAD = Area(0, -10, 400, 20)
CANYON = Area(400, -10, 300, 20)
TUNNEL = Building(700, -6, 300, 12, name="tunnel", room_m=1000, shell_db=30)
GARAGE = Building(1000, -10, 80, 50, name="garage", room_m=20, shell_db=20)
STRETCHES = {"open road": ROAD, "street canyon": CANYON, "tunnel": TUNNEL, "garage": GARAGE}
STREET_M = [(0, 0), (1000.5, 0)]
AISLES_M = [(1000.5, 0), (1070, 0), (1070, 15), (1010, 15), (1010, 30), (1070, 30)]
TOWNS, SURVEY_DRIVES, TEST_DRIVES = 5, 12, 10


def town(seed):
    rng = np.random.default_rng(seed)
    outside = simulator.town(1100, 100, access_points=0, cells=8, seed=seed)
    houses = np.concatenate([Area(0, 20, 400, 60).sample(6, rng), Area(400, -40, 280, 80).sample(60, rng)])
    routers = simulator.transmitters(Radio.WIFI, houses, rng)
    routers["dbm"] -= Building.shell_db
    own = simulator.transmitters(Radio.WIFI, [(x_m, y_m) for x_m in (1015, 1040, 1065) for y_m in (0, 30)], rng)
    everything = np.concatenate([outside.transmitters, routers, own])
    return replace(outside, transmitters=everything, buildings=(TUNNEL, GARAGE), canyons=(CANYON,))


def drives(count, seed):
    """Each at its own speed, so that no two stop at the same spots."""
    traces = []
    for speed_m_s in np.random.default_rng(seed).uniform(8, 14, count):
        street, aisles = simulator.drive(STREET_M, speed_m_s), simulator.drive(AISLES_M, speed_m_s / 4)
        aisles["time_s"] += street["time_s"][-1] + 1
        traces.append(np.concatenate([street, aisles]))
    return simulator.joined(traces)


def _any_module_answers(radio_map, scans):
    """Asks each module alone, so that the policy under test has no say."""
    keys = scans.readings["key"]
    alone = [without_gnss(scans.keeping((keys >= radio.first_key) & (keys < radio.end_key))) for radio in Radio]
    alone.append(scans.keeping(np.zeros(len(keys), bool)))
    return np.any([radio_map.locate(each).ok for each in alone], axis=0)


def compare(run):
    outcomes, gaps, paths = {}, 0, []
    for seed in range(TOWNS):
        world, path = town(seed), drives(TEST_DRIVES, 200 + seed)
        radio_map = radiofix.RadioMap.fit(simulator.listen(world, drives(SURVEY_DRIVES, 100 + seed), seed=300 + seed))
        test = simulator.listen(world, path, seed=400 + seed, devices=5, device_offset_db=3)
        paths.append(path)
        receivers = {"repeats its last fix": test, "reports no fix": without_gnss(test, test.rows["gnss_age_s"] > 0)}
        for receiver, scans in receivers.items():
            fixes = {policy: radio_map.locate(scans, policy=policy) for policy in ("cascade", "fuse")}
            gaps += int((_any_module_answers(radio_map, scans) & ~fixes["fuse"].ok).sum())
            for policy, each in fixes.items():
                outcomes.setdefault(receiver, {}).setdefault(policy, []).append(measure(each))

    path, rows = np.concatenate(paths), []
    for number, (receiver, parts) in enumerate(outcomes.items()):
        both = [Outcomes.concatenate(each) for each in parts.values()]
        answered = np.all([~np.isnan(each.errors_m) for each in both], axis=0)
        for stretch, area in STRETCHES.items():
            covered = isinstance(area, Building)
            if number and not covered:
                continue  # under the sky the two receivers are the same
            here = area.holds(path["x_m"], path["y_m"])
            name = f"{stretch}; GNSS {receiver}" if covered else stretch
            for policy, each in zip(parts, both, strict=True):
                mean_m = float(each.errors_m[here & answered].mean())
                m = each[here].metrics()
                label = name if policy == "cascade" else ""
                figures = percent(m.fixes / m.scans, 0), mean_m, percent(m.radius_coverage, 0), shares(m.sources)
                rows.append([label, f"`{policy}`", *figures])
    run.table(PAGE, "drive", ["Stretch", "Policy", "Answered", "Mean (m)", "Within radius", "Sources"], rows)
    run.expect("`fuse` answers every scan that a module answers", gaps == 0)
