"""The monitor on maps that were drawn from a list of positions, in a simulated building."""

from dataclasses import replace

import numpy as np
import pytest

from radiofix import RadioMap
from radiofix.evaluation.simulator import grid, installed, listen, office, scattered


def traffic(world, seed):
    return listen(world, scattered(world.buildings[0], 400, seed=seed), seed=seed)


def test_traffic_teaches_each_power_and_raises_no_alarm():
    world = office(access_points=10, seed=2)
    changed = world.transmitters.copy()
    changed["dbm"] += np.resize([7, -7], len(changed))
    world = replace(world, transmitters=changed)
    before = RadioMap.fit(transmitters=installed(world))
    after, test = before.observed(traffic(world, 1)), traffic(world, 2)
    assert after.changes == ()
    assert after.evaluate(test).mean_m < 0.9 * before.evaluate(test).mean_m


@pytest.mark.parametrize(("kind", "count"), [("access_points", 20), ("anchors", 20)])
def test_a_listed_transmitter_that_moves_far_is_reported(kind, count):
    world = office(60, 24, seed=2, **{"access_points": 0, kind: count})
    number = int(world.transmitters["x_m"].argmin())
    made = RadioMap.fit(transmitters=installed(world))
    (change,) = made.observed(traffic(world.moved(number, 50, 12), 1)).changes
    assert (change.id, change.change) == (world.id_of(number), "moved")
    assert change.new_position.x_m == pytest.approx(50, abs=8)


def test_a_sparse_survey_with_no_list_still_shows_a_move():
    world = office(access_points=16, seed=2)
    number = int(world.transmitters["x_m"].argmin())
    made = RadioMap.fit(listen(world, grid(world.buildings[0], spacing_m=8, repeats=5), seed=3))
    assert made.next_spots().expected_error_m < 8
    assert world.id_of(number) in {each.id for each in made.observed(traffic(world.moved(number, 44, 12), 1)).changes}


def test_among_few_transmitters_most_moves_are_found_and_nobody_else_is_blamed():
    found = 0
    for seed in range(5):
        world = office(60, 24, access_points=10, seed=seed)
        number = int(world.transmitters["x_m"].argmin())
        changes = RadioMap.fit(transmitters=installed(world)).observed(traffic(world.moved(number, 50, 12), 1)).changes
        assert {each.id for each in changes} <= {world.id_of(number)}
        found += len(changes)
    assert found >= 3
