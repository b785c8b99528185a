"""The modular localization paper's Tables 6 and 7: the cascade with GNSS off, in simulations of its two areas."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from common import percent

import radiofix
from comparisons import PAGE, rmse, save
from comparisons.reduction import ESTIMATORS
from radiofix.evaluation import simulator
from radiofix.evaluation.figures import distribution_figure
from radiofix.evaluation.metrics import Outcomes, measure
from radiofix.model.ids import Radio
from radiofix.radiomap.bursts import pool_bursts
from radiofix.util.arrays import owners_of

WORLDS, QUERIES, SCANS_A_POINT = 5, 100, 5
# RMSE ± σ, CEP, R67 and R95.
PAPER = {
    "outdoors": {
        "NN": ("22.6 ± 23.2", 16.60, 23.44, 71.93),
        "KNN": ("36.2 ± 33.8", 22.37, 31.68, 116.52),
        "WKNN": ("25.4 ± 22.0", 19.30, 22.76, 81.06),
    },
    "indoors": {
        "NN": ("2.81 ± 2.65", 2.15, 3.58, 7.35),
        "KNN": ("2.58 ± 1.95", 1.73, 3.97, 5.84),
        "WKNN": ("2.74 ± 2.13", 1.91, 3.97, 6.87),
    },
}
PAPER_WIFI = {"outdoors": "78%", "indoors": "51%"}
# Points, those of them that hear three APs, the APs heard at those, and the cells heard at all.
PAPER_MAPS = {"outdoors": (937, 574, "15", "5"), "indoors": (50, 43, "4+", "4.5")}


def _campus(seed):
    """780 × 470 m. The routers stand in one part, because the paper had Wi-Fi at three fifths of its points."""
    built_up = simulator.town(370, 470, access_points=115, cells=0, seed=seed)
    world = simulator.town(780, 470, access_points=0, cells=5, seed=seed)
    return replace(world, transmitters=np.concatenate([built_up.transmitters, world.transmitters])), 19.8


def _office(seed):
    """15 × 8 m with brick walls. The routers are the neighbours', so that about half the points have three strong."""
    world = simulator.office(15, 8, access_points=0, cells=5, room_m=4, seed=seed)
    rng = np.random.default_rng(seed)
    routers = simulator.transmitters(Radio.WIFI, simulator.Area(-40, -40, 95, 88).sample(6, rng), rng)
    building = replace(world.buildings[0], wall_db=6)
    return replace(world, buildings=(building,), transmitters=np.concatenate([routers, world.transmitters])), 1.55


def _census(survey):
    points = pool_bursts(survey)
    is_wifi = points.readings["key"] < Radio.WIFI.end_key
    wifi, cells = (np.bincount(owners_of(points.offsets), mask, len(points)) for mask in (is_wifi, ~is_wifi))
    return len(points), (wifi >= 3).sum(), wifi[wifi >= 3].mean(), cells.mean()


def compare(run):
    maps = []
    for area, build in (("outdoors", _campus), ("indoors", _office)):
        parts, censuses = defaultdict(list), []
        for seed in range(WORLDS):
            world, spacing_m = build(seed)
            surveyed = simulator.grid(world.area, spacing_m, SCANS_A_POINT)
            survey = simulator.listen(world, surveyed, seed=100 + seed, gnss=False)
            path = simulator.scattered(world.area, QUERIES, SCANS_A_POINT, seed=200 + seed)
            test = simulator.listen(world, path, seed=300 + seed, gnss=False)
            radio_map = radiofix.RadioMap.fit(survey)
            censuses.append(_census(survey))
            for label, estimator in ESTIMATORS.items():
                parts[label].append(measure(radio_map.locate(test, preset="modular", burst=True, **estimator)))
            parts["defaults"].append(measure(radio_map.locate(test, burst=True)))

        outcomes = {label: Outcomes.concatenate(each) for label, each in parts.items()}
        rows = [[f"paper, {label}", None, *figures, PAPER_WIFI[area], None] for label, figures in PAPER[area].items()]
        for label, each in outcomes.items():
            m = each.metrics()
            wifi = percent(m.sources.get("wifi", 0), 0) if label in ESTIMATORS else None
            rows.append([f"simulated, {label}", m.mean_m, rmse(m), m.cep_m, m.r67_m, m.r95_m, wifi, m.refusals])
        header = ["", "Mean (m)", "RMSE ± σ (m)", "CEP (m)", "R67 (m)", "R95 (m)", "From Wi-Fi", "Refused"]
        run.table(PAGE, f"cascade-{area}", header, rows)
        points, with_wifi, aps, cells = np.mean(censuses, axis=0).tolist()
        maps.append([f"paper, {area}", *PAPER_MAPS[area]])
        maps.append([f"simulated, {area}", round(points), round(with_wifi), f"{aps:.1f}", f"{cells:.1f}"])
        if run.write:
            figure = distribution_figure({label: each.errors_m for label, each in outcomes.items()})
            figure.suptitle(f"Simulated, {area}, GNSS off")
            save(figure, f"cascade-{area}")
    run.table(PAGE, "cascade-maps", ["", "Points", "With three APs", "APs heard", "Cells heard"], maps)
