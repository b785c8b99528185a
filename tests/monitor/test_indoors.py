from dataclasses import replace

import numpy as np
import pytest
from support.changed_office import (
    NOW_US,
    WORLD,
    across,
    first_survey,
    key_of,
    louder,
    moved,
    survey,
    traffic,
    with_another,
)

from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import measure
from radiofix.evaluation.scenarios import swapped
from radiofix.model.ids import IDENTIFY, Radio
from radiofix.model.options import Options
from radiofix.model.records import from_records
from radiofix.model.scans import Scans
from radiofix.model.structs import Reading
from radiofix.monitor.monitor import Monitor
from radiofix.monitor.status import State, Status
from radiofix.monitor.window import MOST_SCANS
from radiofix.positioning.locator import Locator
from radiofix.positioning.tile_builder import fit_site
from radiofix.radiomap.squares import MOST_SQUARES


@pytest.fixture(scope="module")
def site():
    return fit_site(first_survey())


def watching(site, *batches, users=None):
    monitor = Monitor(site)
    for scans in batches:
        monitor.observe(scans, NOW_US, users)
    return monitor


def kinds(monitor):
    """What was decided about each transmitter, in order."""
    found = {}
    for change in monitor.changes:
        found.setdefault(change.key, []).append(change.kind)
    return found


def error_m(site, scans, monitor=None, **options):
    locator = Locator(site, (), monitor and monitor.corrections())
    return measure(locator.locate(scans, Options(always=True, **options))).metrics().mean_m


def with_hotspot(scans, rssi_dbm=-28.0):
    from msgspec.structs import replace as changed

    return from_records(
        changed(scan, wifi=[*scan.wifi, Reading("phone", rssi_dbm - at % 5)]) for at, scan in enumerate(scans)
    )


def test_an_unchanged_site_stays_as_surveyed(site):
    monitor = watching(site, traffic(WORLD, 1500))
    assert (monitor.changes, monitor.corrections()) == ([], {})
    assert monitor.health.alarm(monitor.statuses.values()) is None


@pytest.mark.parametrize("number", [0, 3, 7])
def test_a_move_is_found_placed_and_learnt(site, number):
    world = moved(number)
    monitor, test = watching(site, traffic(world, 400)), traffic(world, 2000, seed=9)
    assert kinds(monitor) == {key_of(number): ["moved", "learnt"]}
    status, before = monitor.statuses[key_of(number)], WORLD.transmitters[number]
    assert np.hypot(status.was["east"] - before["x_m"], status.was["north"] - before["y_m"]) < 5
    assert np.hypot(*(np.array([status.now["east"][0], status.now["north"][0]]) - across(number))) < 8
    assert error_m(site, test, monitor) < min(error_m(site, test), 1.15 * error_m(site, traffic(WORLD, 2000, seed=9)))


@pytest.mark.parametrize(("world", "told"), [(moved(3), ["moved", "learnt"]), (WORLD, ["back"])])
def test_what_is_being_learnt_is_said_to_have_moved_once_its_pattern_shows_that(site, world, told):
    monitor = Monitor(site, {key_of(3): Status(key_of(3), State.RELEARNING)})
    monitor.observe(traffic(world, 400), NOW_US)
    assert kinds(monitor) == {key_of(3): told}


def test_a_site_of_six_finds_its_one_move():
    small = simulator.office(27, 10, access_points=6, seed=4)
    monitor = watching(fit_site(survey(small)), traffic(moved(0, world=small), 400))
    assert [key for key, each in monitor.statuses.items() if each.moves] == [key_of(0, small)]


def test_a_site_of_rooms_finds_a_move():
    site = fit_site(simulator.listen(WORLD, simulator.grid(WORLD.area, 2, 2), seed=2, coordinates=False))
    monitor = watching(site, traffic(moved(3), 400))
    assert [key for key, each in monitor.statuses.items() if each.moves] == [key_of(3)]
    assert monitor.statuses[key_of(3)].now["room"] != monitor.statuses[key_of(3)].was["room"]


def test_until_it_is_learnt_a_moved_transmitter_is_listed_and_left_out(site):
    monitor, scans = Monitor(site), traffic(moved(3), 400)
    for start in range(0, len(scans), 2):
        monitor.observe(scans[start : start + 2], NOW_US)
        if monitor.changes:
            break
    for method in ("auto", "wknn"):
        locator, options = Locator(site, (), monitor.corrections()), Options(always=True, method=method)
        fixes = locator.locate(scans, options)
        assert {each.id for fix in fixes for each in fix.ignored if each.reason == "moved"} == {WORLD.id_of(3)}
        shifted = scans.readings.copy()
        # Only loud readings, since a scan's weakest level also tells how keen its device is.
        shifted["rssi_dbm"][(shifted["key"] == key_of(3)) & (shifted["rssi_dbm"] > -60)] += 15
        np.testing.assert_array_equal(locator.locate(replace(scans, readings=shifted), options).xy_m, fixes.xy_m)


def test_one_that_is_put_back_is_used_as_surveyed_again(site):
    monitor = watching(site, traffic(moved(3), 300), traffic(WORLD, 1500, seed=5))
    status = monitor.statuses[key_of(3)]
    assert status.state == "trusted"
    assert (
        np.hypot(
            *(np.array([status.now["east"], status.now["north"]]).T - WORLD.transmitters[["x_m", "y_m"]][3].item()).T
        ).max(initial=0)
        < 6
    )


def test_gone_and_back(site):
    monitor = watching(site, traffic(louder(2, -200)))
    assert kinds(monitor) == {key_of(2): ["gone"]}
    # Should it return before the monitor notices, it is used.
    fixes = Locator(site, (), monitor.corrections()).locate(traffic(WORLD, 50), Options())
    assert not any(each.reason == "gone" for fix in fixes for each in fix.ignored)
    monitor.observe(traffic(WORLD, 100, seed=5), NOW_US)
    assert (kinds(monitor), monitor.statuses[key_of(2)].moves) == ({key_of(2): ["gone", "back"]}, 0)


@pytest.mark.parametrize("by_db", [-12, 12])
def test_a_change_of_power_is_corrected(site, by_db):
    world = louder(4, by_db)
    monitor, test = watching(site, traffic(world, 600)), traffic(world, 300, seed=9)
    status = monitor.statuses[key_of(4)]
    assert (status.state, status.moves, status.offset_db) == ("trusted", 0, pytest.approx(by_db, abs=3))
    assert error_m(site, test, monitor) < error_m(site, test)


def test_a_new_transmitter_is_learnt(site):
    monitor = watching(site, traffic(with_another(0, x_m=30, y_m=5, pattern=7)))
    assert kinds(monitor) == {key_of(10): ["learnt"]}
    now = monitor.statuses[key_of(10)].now[0]
    assert np.hypot(now["east"] - 30, now["north"] - 5) < 6


def test_noise_that_says_nothing_about_position_is_never_used(site):
    monitor = watching(site, with_hotspot(traffic(WORLD, 600), rssi_dbm=-70))
    assert monitor.statuses[IDENTIFY[Radio.WIFI]("phone")[0]].state == "new"


def test_a_replacement_inherits_the_surveyed_pattern(site):
    world = louder(2, -200, with_another(2))
    monitor, test = watching(site, traffic(world, 400)), traffic(world, 300, seed=9)
    assert (monitor.statuses[key_of(2)].state, monitor.statuses[key_of(10)].predecessor) == ("gone", key_of(2))
    assert error_m(site, test, monitor) < 1.05 * error_m(site, traffic(WORLD, 300, seed=9))


def test_two_that_trade_places_trade_patterns(site):
    pair, names = np.array([[key_of(1), key_of(3)]]), first_survey().texts
    monitor, test = watching(site, swapped(traffic(WORLD, 400), pair, names)), traffic(WORLD, 300, seed=9)
    assert [monitor.statuses[key].predecessor for key in pair[0]] == pair[0, ::-1].tolist()
    assert error_m(site, swapped(test, pair, names), monitor) == pytest.approx(error_m(site, test), rel=0.05)


def test_a_hotspot_is_mobile_and_leaves_no_positions(site):
    status = watching(site, with_hotspot(traffic(WORLD))).statuses[IDENTIFY[Radio.WIFI]("phone")[0]]
    assert status.state == "mobile"
    assert not any(map(len, (status.squares, status.pattern, status.was, status.now)))


def test_the_surveyors_own_phone_is_mobile():
    monitor = watching(fit_site(with_hotspot(first_survey())), traffic(WORLD, 20))
    assert kinds(monitor) == {IDENTIFY[Radio.WIFI]("phone")[0]: ["mobile"]}


def test_the_addresses_of_one_router_move_together():
    twins = with_another(3)
    elsewhere = twins.moved(3, *across(3)).moved(10, *across(3))
    monitor = watching(fit_site(survey(twins)), traffic(elsewhere))
    assert {key for key, each in monitor.statuses.items() if each.moves} == {key_of(3), key_of(10)}


@pytest.mark.parametrize("offset_db", [-15, 12])
def test_an_uncalibrated_phone_is_no_change(site, offset_db):
    world = replace(WORLD, transmitters=WORLD.transmitters.copy())
    world.transmitters["dbm"] += offset_db
    assert watching(site, traffic(world, 600, device_offset_db=0)).changes == []


def test_a_device_outside_the_survey_is_no_move():
    site = fit_site(survey(area=simulator.Area(0, 0, 20, 24)))
    outside = simulator.listen(WORLD, simulator.scattered(simulator.Area(28, 0, 20, 24), 400, seed=1), seed=2)
    monitor = watching(site, outside)
    assert not any(each.moves for each in monitor.statuses.values())


def test_a_cached_scan_counts_once(site):
    odd = traffic(moved(3), 1, seed=8)
    assert watching(site, odd[np.zeros(2000, int)]).changes == []


def test_positions_are_not_read(site):
    scans = traffic(moved(3))
    rows = scans.rows.copy()
    rows["east"], rows["north"] = rows["north"], 0
    one, other = (watching(site, each).statuses[key_of(3)] for each in (scans, replace(scans, rows=rows)))
    assert one.pattern.tobytes() == other.pattern.tobytes()


def interleaved(*parts):
    """Each part as one user's traffic."""
    order = np.argsort(np.concatenate([np.linspace(0, 1, len(part)) for part in parts]), kind="stable")
    return Scans.concatenate(parts)[order], np.repeat(np.arange(len(parts)), [len(part) for part in parts])[order]


def test_one_user_cannot_invent_a_move(site):
    scans, users = interleaved(traffic(WORLD, 30), traffic(moved(3, 7), 2000, seed=5))
    assert watching(site, scans, users=users).corrections() == {}


def test_one_user_cannot_teach_the_map_a_transmitter(site):
    scans, users = interleaved(traffic(WORLD, 30), traffic(with_another(0, x_m=30, pattern=7), 1000, seed=5))
    assert watching(site, scans, users=users).corrections() == {}


def test_one_user_cannot_hide_a_move_from_three(site):
    scans, users = interleaved(*(traffic(moved(3), 150, seed=seed) for seed in (5, 6, 7)), traffic(WORLD, 1500))
    monitor = watching(site, scans, users=users)
    assert [key for key, each in monitor.statuses.items() if each.moves] == [key_of(3)]


def test_two_users_agree_on_a_move_and_its_new_pattern(site):
    scans, users = interleaved(*(traffic(moved(3), 250, seed=seed) for seed in (5, 6)))
    assert kinds(watching(site, scans, users=users)) == {key_of(3): ["moved", "learnt"]}


def test_when_most_disagree_there_is_an_alert_and_the_site_is_not_emptied(site):
    scrambled = WORLD
    for number, spot in enumerate(WORLD.area.sample(8, np.random.default_rng(0))):
        scrambled = scrambled.moved(number, *spot)
    monitor = watching(site, traffic(scrambled, 1500))
    assert monitor.health.alarm(monitor.statuses.values())
    assert sum(each.moves > 0 for each in monitor.statuses.values()) <= 5


def test_state_is_bounded_and_the_map_does_not_drift(site):
    world = moved(3)
    monitor, test = watching(site, traffic(world, 400)), traffic(world, 300, seed=9)
    early_m = error_m(site, test, monitor)
    monitor.observe(traffic(world, 6000, seed=11), NOW_US)
    assert error_m(site, test, monitor) < 1.05 * early_m
    assert kinds(monitor) == {key_of(3): ["moved", "learnt"]}
    assert max(len(each.squares) for each in monitor.statuses.values()) <= MOST_SQUARES
    assert len(monitor.windows[Radio.WIFI].scans) <= MOST_SCANS


def test_a_stranger_that_moves_in_its_first_week_is_mobile(site):
    worlds = (with_another(0, x_m=x_m, y_m=5, pattern=7) for x_m in (5, 42))
    assert kinds(watching(site, *map(traffic, worlds))) == {key_of(10): ["learnt", "mobile"]}


def test_a_move_is_found_though_most_recent_scans_came_before_it(site):
    monitor = watching(site, traffic(WORLD, 1500, seed=5), traffic(moved(3), 250))
    assert kinds(monitor) == {key_of(3): ["moved", "learnt"]}
    monitor.observe(traffic(moved(3), 20, seed=6), NOW_US)
    assert kinds(monitor) == {key_of(3): ["moved", "learnt"]}


def test_a_change_that_later_scans_contradict_never_reaches_the_map(site):
    passing = Scans.concatenate([traffic(moved(3), 300), traffic(WORLD, 300, seed=5)])
    assert watching(site, passing).changes == []


@pytest.mark.parametrize("pair", [(0, 1), (2, 4), (1, 3)])
def test_a_site_of_five_names_the_pair_that_traded_places(pair):
    small = simulator.office(27, 10, access_points=5, seed=4)
    scans, keys = survey(small), np.array([[key_of(each, small) for each in pair]])
    monitor = watching(fit_site(scans), swapped(traffic(small), keys, scans.texts))
    found = {key: each.predecessor for key, each in monitor.statuses.items() if each.corrects}
    assert found == dict(zip(keys[0].tolist(), keys[0, ::-1].tolist(), strict=True))


def test_an_unsurveyed_floor_asks_for_a_survey_and_changes_nothing():
    world = simulator.office(floors=2, access_points=12, seed=1)
    whole, scans = survey(world), traffic(world, 600)
    upper = whole.rows["floor"][-1]
    monitor = watching(fit_site(whole[whole.rows["floor"] != upper]), scans[scans.rows["floor"] == upper])
    assert (monitor.corrections(), bool(monitor.health.alarm(monitor.statuses.values()))) == ({}, True)


def test_two_routers_of_three_addresses_each_trade_places():
    small = simulator.office(27, 10, access_points=6, seed=4)
    world = replace(small, transmitters=small.transmitters[np.tile(np.arange(6), 3)])
    scans, pairs = survey(world), np.array([[key_of(at, world), key_of(at + 2, world)] for at in (0, 6, 12)])
    site, test = fit_site(scans), traffic(world, 300, seed=9)
    monitor = Monitor(site, {(key := key_of(at, world)): Status(key, group=f"router {at % 6}") for at in range(18)})
    monitor.observe(swapped(traffic(world), pairs, scans.texts), NOW_US)
    assert {key for key, each in monitor.statuses.items() if each.corrects} == set(pairs.flat)
    assert error_m(site, swapped(test, pairs, scans.texts), monitor) < 1.05 * error_m(site, test)
