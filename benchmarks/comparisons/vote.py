"""Liang et al., section 5.2: NN with and without the vote, after access points have moved."""

from collections import defaultdict

import numpy as np
from common import fitted, load, percent

import radiofix
from comparisons import PAGE
from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import measure
from radiofix.evaluation.scenarios import swap_pairs, swapped
from radiofix.model.fixes import Verdict
from radiofix.model.ids import IDENTIFY, Radio
from radiofix.util.arrays import owners_of

NN = {"method": "nn", "metric": "euclidean"}
HEADER = ["NN (m)", "With vote (m)", "Gain", "Moved flagged", "Others flagged", "`auto` (m)"]

ROOM = simulator.Building(0, 0, 27, 10, room_m=100)
ACCESS_POINTS_M = [(x_m, y_m) for x_m in (4.5, 13.5, 22.5) for y_m in (2.5, 7.5)]
ROOMS, POINTS, SCANS_A_POINT, TEST_POINTS, SCANS_A_BURST = 10, 118, 60, 33, 30
# Which access points move and how far, and the paper's means without and with the vote. It gives no distances for
# one access point, and its first two means only as percentages of the others.
MOVES = {
    "none": ((), 0, "2.43"),
    "one AP, 6 m": ((5,), 6, "2.98"),
    "one AP, 12 m": ((5,), 12, "3.63 → 3.15 (+13%)"),
    "one AP, 18 m": ((5,), 18, "3.98 → 2.71 (+32%)"),
    "two APs, 5 m": ((0, 1), 5, "3.64 → 3.19 (+12%)"),
    "two APs, 15 m": ((3, 4), 15, "4.78 → 3.39 (+29%)"),
}

REAL_SETS = ("hcxy", "library")
TRIALS = 10
# How many access points move, and the quantiles of all possible moves between which their distances lie.
REAL_MOVES = {
    "one AP, near": (1, 0, 1 / 3),
    "one AP, middling": (1, 1 / 3, 2 / 3),
    "one AP, far": (1, 2 / 3, 1),
    "two APs, near": (2, 0, 1 / 3),
    "two APs, far": (2, 2 / 3, 1),
}


def _trial(radio_map, test, moved_keys):
    """Mean errors of NN, NN with the vote and `auto`; then flagged and known readings, moved and not."""
    fixes = [radio_map.locate(test, burst=True, always=True, **each) for each in (NN, NN | {"vote": True}, {})]
    verdicts, moved = fixes[1].verdicts, np.isin(fixes[1].queries.readings["key"], moved_keys)
    flagged, known = verdicts == Verdict.VOTE, verdicts != Verdict.UNKNOWN
    counts = [(mask & which).sum() for which in (moved, ~moved) for mask in (flagged, known)]
    return [*(measure(each).metrics().mean_m for each in fixes), *counts]


def _cells(trials):
    plain_m, voted_m, auto_m, caught, moved, wronged, others = np.mean(trials, axis=0).tolist()
    rates = percent(caught / moved if moved else None, 0), percent(wronged / others, 0)
    return [plain_m, voted_m, f"{1 - voted_m / plain_m:+.0%}", *rates, auto_m]


def _moved(world, number, distance_m, rng):
    """In a random direction that stays in the room."""
    angles = rng.uniform(0, 2 * np.pi, 10_000)
    x_m, y_m = np.array(ACCESS_POINTS_M[number])[:, None] + distance_m * np.array([np.cos(angles), np.sin(angles)])
    first = np.flatnonzero(ROOM.holds(x_m, y_m))[0]
    return world.moved(number, x_m[first], y_m[first])


def in_simulated_room(run):
    trials = defaultdict(list)
    crossings_m = np.array([(x_m, y_m) for x_m in range(28) for y_m in range(11)])
    middles_m = np.array([(x_m + 0.5, y_m + 0.5) for x_m in range(27) for y_m in range(10)])
    for seed in range(ROOMS):
        rng = np.random.default_rng(seed)
        world = simulator.World(ROOM, simulator.transmitters(Radio.WIFI, ACCESS_POINTS_M, rng), (ROOM,))
        surveyed = simulator.standing(rng.permutation(crossings_m)[:POINTS], SCANS_A_POINT)
        radio_map = radiofix.RadioMap.fit(simulator.listen(world, surveyed, seed=100 + seed))
        path = simulator.standing(rng.permutation(middles_m)[:TEST_POINTS], SCANS_A_BURST)
        for name, (numbers, distance_m, _) in MOVES.items():
            after = world
            for number in numbers:
                after = _moved(after, number, distance_m, rng)
            keys = [IDENTIFY[Radio.WIFI](world.id_of(number))[0] for number in numbers]
            trials[name].append(_trial(radio_map, simulator.listen(after, path, seed=200 + seed), keys))
    rows = [[name, MOVES[name][2], *_cells(each)] for name, each in trials.items()]
    run.table(PAGE, "vote-room", ["Moved", "Paper (m)", *HEADER], rows)


def _peak_m(survey, key):
    """The middle of the twenty survey scans that heard a transmitter best."""
    mine = np.flatnonzero(survey.readings["key"] == key)
    rows = survey.rows[owners_of(survey.offsets)[mine[np.argsort(-survey.readings["rssi_dbm"][mine])[:20]]]]
    return rows["east"].mean(), rows["north"].mean()


def _without(scans, keys):
    return scans.keeping(~np.isin(scans.readings["key"], keys))


def _single_moves(name):
    """Half the prominent APs are kept out of the map. Another AP moves to one of them by taking over its readings."""
    survey, test = load(name)
    movers, donors = swap_pairs(survey, seed=0, share=1).T
    radio_map = radiofix.RadioMap.fit(_without(survey, donors))
    peaks_m = {key: np.array(_peak_m(survey, key)) for key in (*movers, *donors)}
    pairs = np.array([(mover, donor) for mover in movers for donor in donors])
    distances_m = np.array([np.linalg.norm(peaks_m[mover] - peaks_m[donor]) for mover, donor in pairs])
    rng = np.random.default_rng(0)
    yield [f"`{name}`", "none", *_cells([_trial(radio_map, _without(test, donors), [])])]
    for label, (count, *quantiles) in REAL_MOVES.items():
        low_m, high_m = np.quantile(distances_m, quantiles)
        eligible = np.flatnonzero((distances_m >= low_m) & (distances_m <= high_m))
        trials, moved_m = [], []
        while len(trials) < TRIALS:
            picked = rng.choice(eligible, count, replace=False)
            if len(np.unique(pairs[picked])) == 2 * count:
                after = _without(swapped(test, pairs[picked], survey.texts), donors)
                trials.append(_trial(radio_map, after, pairs[picked, 0]))
                moved_m.append(distances_m[picked].mean())
        yield ["", f"{label} ({np.mean(moved_m):.0f} m)", *_cells(trials)]


def _many_swaps(name):
    survey, test = load(name)
    swaps = [swap_pairs(survey, seed) for seed in range(TRIALS)]
    trials = [_trial(fitted(name), swapped(test, pairs, survey.texts), pairs) for pairs in swaps]
    return ["", f"{swaps[0].size} APs swapped, whole map", *_cells(trials)]


def on_real_data(run):
    rows = [row for name in REAL_SETS for row in (*_single_moves(name), _many_swaps(name))]
    run.table(PAGE, "vote-real", ["Set", "Moved", *HEADER], rows)
