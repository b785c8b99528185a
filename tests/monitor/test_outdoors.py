from dataclasses import replace

import numpy as np
import pytest
from support.changed_office import NOW_US, key_of

from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import measure
from radiofix.evaluation.scenarios import without_gnss
from radiofix.model.options import Options
from radiofix.monitor.monitor import Monitor
from radiofix.positioning.locator import Locator
from radiofix.positioning.tile_builder import fit_site

# A strip of town long enough for several tiles.
TOWN = simulator.town(5000, 100, access_points=500, cells=14, seed=2)
OFFICE = np.argsort(np.abs(TOWN.transmitters["x_m"][:500] - 400))[:12]
ELSEWHERE_M = 4000


def street(world, from_m, to_m, seed, y_m=0):
    return simulator.listen(world, simulator.drive([(from_m, y_m), (to_m, y_m)], 8), seed=seed)


@pytest.fixture(scope="module")
def site():
    lanes = [simulator.drive([(0, y_m), (5000, y_m)], 8) for y_m in (0, 50, 100) for _ in range(2)]
    return fit_site(simulator.listen(TOWN, simulator.joined(lanes), seed=1))


def shifted(numbers):
    world = TOWN
    for number in numbers:
        world = world.moved(number, TOWN.transmitters["x_m"][number] + ELSEWHERE_M, TOWN.transmitters["y_m"][number])
    return world


def found(site, *batches):
    monitor = Monitor(site)
    for scans in batches:
        monitor.observe(scans, NOW_US)
    return monitor, {key for key, each in monitor.statuses.items() if each.moves}


def passing(world, seeds=(3, 4, 5)):
    return [street(world, 4150, 4650, seed, y_m) for seed, y_m in zip(seeds, (0, 50, 100), strict=True)]


def test_ordinary_driving_finds_nothing(site):
    assert found(site, street(TOWN, 0, 5000, 3), street(TOWN, 5000, 0, 4, 50))[1] == set()


@pytest.mark.parametrize("gnss", [True, False])
def test_a_router_that_moves_across_town(site, gnss):
    drives = [each if gnss else without_gnss(each) for each in passing(shifted(OFFICE[:1]))]
    assert found(site, *drives)[1] == {key_of(OFFICE[0], TOWN)}


def test_a_whole_office_that_moves_into_a_quiet_street(site):
    world = shifted(OFFICE)
    neighbours = np.abs(TOWN.transmitters["x_m"] - 400 - ELSEWHERE_M) < 300
    neighbours[500:] = False
    world.transmitters["dbm"][neighbours] = -200
    monitor, moves = found(site, *passing(world))
    assert moves == {key_of(number, TOWN) for number in OFFICE}
    test = without_gnss(street(world, 4370, 4430, 9, 50))
    fixes = Locator(site, (), monitor.corrections()).locate(test, Options(always=True))
    assert (set(fixes.labels("source")), measure(fixes).errors_m.max() < 1000) == ({"cell"}, True)


def test_one_bad_gnss_fix_or_a_frozen_one_is_no_move(site):
    scans = street(TOWN, 200, 700, 3)
    rows = scans.rows.copy()
    rows["gnss_lon"][10] += 0.05
    rows["gnss_lat"][25:], rows["gnss_lon"][25:] = rows["gnss_lat"][0] + 0.03, rows["gnss_lon"][0]
    rows["scanned"] = 1
    assert found(site, replace(scans, rows=rows).keeping(scans.readings["key"] < 2 << 60))[1] == set()


def test_a_scan_cached_at_home_is_no_move(site):
    batches = []
    for seed in range(6):
        home, trip = street(TOWN, 380, 420, seed), street(TOWN, 2500, 4500, seed + 10)
        cached = home[np.full(len(trip), 2)]
        batches += [home, replace(cached.keeping(cached.readings["key"] < 2 << 60), rows=trip.rows)]
    assert found(site, *batches)[1] == set()


def test_a_bus_is_mobile(site):
    monitor = Monitor(site)
    for x_m in range(500, 4500, 400):
        monitor.observe(street(TOWN.moved(0, x_m, 5), x_m - 30, x_m + 30, x_m), NOW_US)
    assert monitor.statuses[key_of(0, TOWN)].state == "mobile"
