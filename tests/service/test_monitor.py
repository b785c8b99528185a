"""The monitor with its store, through the command line."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import run_in_process
from support.changed_office import WORLD, across, first_survey, key_of, louder, moved, survey, traffic, with_another

from radiofix.errors import InputError
from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import measure
from radiofix.model.listed import Listed
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.model.structs import Position
from radiofix.monitor import monitor
from radiofix.schemas.inventory import InventoryEdit
from radiofix.service import Database
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.monitor.actions import act
from radiofix.service.monitor.reports import health, list_transmitters
from radiofix.service.monitor.reports import history as history_of
from radiofix.service.monitor.stored_monitor import StoredMonitor, amending
from radiofix.service.monitor.watcher import observe, observe_files
from radiofix.service.operations.logs import list_audit
from radiofix.service.surveys.imports import Upload, import_surveys, survey_batches, undo_import
from radiofix.service.surveys.inventory import edit_inventory
from radiofix.store import clock, rows, sites
from radiofix.store.tables.monitor import statuses

AP = WORLD.id_of(3)


@pytest.fixture
def office(database):
    import_surveys(database, "office", [Upload("first", first_survey())])
    return database


@pytest.fixture
def radiofix(tmp_path):
    with Database(tmp_path / "db") as database:
        import_surveys(database, "office", [Upload("first", first_survey())])
    return lambda *arguments: run_in_process(*arguments, "--db", tmp_path / "db")


def saved(path, scans):
    import msgspec

    path.write_bytes(msgspec.json.Encoder().encode_lines(list(scans)))
    return path


def changed(database):
    return {each.id: each for each in list_transmitters(database, "office") if each.changed}


def error_m(database, world):
    maps = Maps(database)
    maps.refresh()
    return measure(maps.locate(traffic(world, 300, seed=9), "office", Options(always=True))).metrics().mean_m


def test_a_move_is_stored_used_and_undone(office):
    before_m = error_m(office, moved(3))
    told = observe(office, "office", traffic(moved(3), 400))
    assert [kind for kind, _ in told] == ["moved", "learnt"]
    (found,) = changed(office).values()
    assert (found.id, found.state, found.moves, found.pattern) == (AP, "trusted", 1, "learnt")
    assert (found.new_position.x_m, found.new_position.y_m) == pytest.approx(across(3), abs=6)
    assert error_m(office, moved(3)) < 0.95 * before_m
    act(office, "office", "forget", [AP.upper()])
    assert (changed(office), error_m(office, moved(3))) == ({}, before_m)


def test_evidence_survives_from_one_process_to_the_next(office):
    scans = traffic(moved(3), 120)  # two at a time, a move takes 10 to 90 to find
    for start in range(0, len(scans), 2):
        observe(office, "office", scans[start : start + 2])
    assert changed(office)[AP].moves == 1


def test_no_device_trace_or_fine_time_is_stored(office):
    scans = traffic(moved(3), 400)
    observe(office, "office", scans)
    with office.read() as connection:
        stored = b"".join(row.body for row in rows.find(connection, statuses))
    for name in ("device", "trace", "time_us"):
        values = {int(each) for each in scans.rows[name] if name != "time_us" or each % 3_600_000_000}
        assert not any(each.to_bytes(8, order) in stored for each in values for order in ("little", "big"))
    assert b"sim" not in stored


def test_the_operator_beats_a_monitor_that_was_at_work(office):
    maps = Maps(office)
    maps.refresh()
    with office.read() as connection:
        stored_monitor = StoredMonitor(connection, sites.get(connection, "office"))
    stored_monitor.monitor.site = maps.locator("office").site
    stored_monitor.monitor.observe(traffic(moved(3, 7), 400), clock.now_us())
    act(office, "office", "trust", [AP])
    with office.write() as connection:
        stored_monitor.save(connection, sites.get(connection, "office", lock=True))
    assert (list(changed(office)), stored_monitor.monitor.statuses[key_of(3)].pinned) == ([WORLD.id_of(7)], True)


def test_a_new_survey_shows_a_move_and_undoing_it_takes_that_back(office):
    for seed in range(20, 24):
        import_surveys(office, "office", [Upload("more", survey(seed=seed))])
    assert changed(office) == {}
    stale_m = error_m(office, moved(3))
    (record,) = import_surveys(office, "office", [Upload("later", survey(moved(3), seed=30))])
    assert [(each.id, each.moves) for each in changed(office).values()] == [(AP, 1)]
    assert error_m(office, moved(3)) < 0.95 * stale_m
    undo_import(office, "office", record.id)
    assert changed(office) == {}


def test_one_bad_upload_changes_no_transmitter(office):
    wrong = survey(seed=30)
    mirrored = wrong.rows.copy()
    mirrored["east"] = WORLD.area.width_m - mirrored["east"]
    import_surveys(office, "office", [Upload("mirrored", replace(wrong, rows=mirrored))])
    assert not any(each.moves or each.pattern != "surveyed" for each in changed(office).values())


def test_replace_outweighs_any_amount_of_old_data_and_deletes_none(office):
    for seed in range(20, 23):
        import_surveys(office, "office", [Upload("more", survey(seed=seed))])
    world, usual_m = moved(*range(8)), error_m(office, WORLD)
    (record,) = import_surveys(office, "office", [Upload("anew", survey(world, seed=30))], replace=True)
    import_surveys(office, "fresh", [Upload("anew", survey(world, seed=30))])
    maps, test = Maps(office), traffic(world, 300, seed=9)
    maps.refresh()
    assert measure(maps.locate(test, "office")).metrics() == measure(maps.locate(test, "fresh")).metrics()
    assert sum(map(len, survey_batches(office, "office"))) == 5 * len(first_survey())
    undo_import(office, "office", record.id)
    assert error_m(office, WORLD) == pytest.approx(usual_m, rel=0.05)


def test_replace_keeps_the_old_survey_where_the_new_one_did_not_go(office):
    usual_m = error_m(office, WORLD)
    import_surveys(office, "office", [Upload("west", survey(seed=30, area=simulator.Area(0, 0, 12, 24)))], replace=True)
    assert error_m(office, WORLD) == pytest.approx(usual_m, rel=0.1)


def test_the_story_on_the_command_line(radiofix, tmp_path):
    inventory = tmp_path / "aps.csv"
    inventory.write_text(f"Our access points\r\n\r\nBSSID;Name;X;Y\r\n{AP.upper()};AP east;1,5;2\r\nspare;Spare;;\r\n")
    assert "has not heard 1" in radiofix("monitor", "inventory", "office", inventory).err
    scans = saved(tmp_path / "day.jsonl", traffic(louder(5, -200, moved(3)), 400))
    assert "AP east moved about" in radiofix("observe", "office", scans).out
    listed = {each["id"]: each for each in radiofix("transmitters", "office", "--format", "json").json}
    assert (listed[AP]["moves"], listed[AP]["old_position"]) == (1, {"x_m": 1.5, "y_m": 2})
    assert listed[WORLD.id_of(5)]["state"] == "gone"
    history = radiofix("monitor", "history", "office", AP, "--format", "json").json
    assert [each["change"] for each in history] == ["learnt", "moved"]
    assert radiofix("monitor", "health", "office", "--format", "json").json["survey_again"]

    assert radiofix("monitor", "ignore", "office", "AP east").code == 0
    ignored = {
        json.dumps(each)
        for fix in radiofix("locate", scans, "--format", "jsonl").lines
        for each in fix.get("ignored", ())
    }
    assert json.dumps({"id": AP, "reason": "ignored"}) in ignored
    assert "no transmitter 'typo'" in radiofix("monitor", "trust", "office", AP, "typo").error
    radiofix("monitor", "trust", "office", AP)
    radiofix("observe", "office", scans, "--again")
    assert AP not in radiofix("transmitters", "office", "--changed").out
    radiofix("monitor", "relearn", "office", AP)
    assert "AP east has been learnt" in radiofix("observe", "office", scans, "--again").out
    assert radiofix("monitor", "history", "office", "AP east", "--format", "json").json[0]["id"] == AP
    with Database(tmp_path / "db") as database:
        audited = [each.action for each in list_audit(database, None, 9).items]
    assert audited == [f"transmitter.{each}" for each in ("relearn", "trust", "ignore", "inventory")]


def test_allow_and_deny_lists(radiofix, tmp_path):
    def ignored():
        return {
            each["id"]
            for each in radiofix("transmitters", "office", "--format", "json").json
            if each["state"] == "ignored"
        }

    assert radiofix("monitor", "deny", "office", AP.replace(":", "-"), "*:00:b0").code == 0
    radiofix("monitor", "forget", "office", AP)
    assert ignored() == {AP}
    assert "not on the deny list" in radiofix("monitor", "deny", "office", "--remove", "typo").error
    radiofix("observe", "office", saved(tmp_path / "day.jsonl", traffic(with_another(0, x_m=30, pattern=7))))
    assert len(radiofix("transmitters", "office", "--format", "json").json) == 10
    radiofix("monitor", "deny", "office", "--remove")
    radiofix("monitor", "allow", "office", "*:00:?0")
    assert ignored() == set()
    radiofix("monitor", "allow", "office", "--remove")
    radiofix("monitor", "allow", "office", AP, WORLD.id_of(4))
    assert len(ignored()) == 8


@pytest.mark.parametrize("action", ["ignore", "relearn"])
def test_no_action_shows_where_somebodys_phone_was(office, action):
    world, phone = with_another(0, x_m=30, y_m=12, pattern=7), with_another(0).id_of(10)
    there = simulator.listen(world, simulator.scattered(simulator.Area(29, 11, 2, 2), 2, seed=1), seed=2)
    observe(office, "office", there[:1])
    with pytest.raises(InputError, match="no proven pattern"):
        act(office, "office", "trust", [phone])
    act(office, "office", action, [phone])
    observe(office, "office", there[1:])
    assert changed(office)[phone].position is None
    assert not any(each.new_position for each in history_of(office, "office", None, None, 9).items)


def test_an_archive_does_not_say_where_somebodys_phone_was(office, database_location, tmp_path):
    def squares(name):
        with office.read() as connection:
            return len(StoredMonitor(connection, sites.get(connection, name)).monitor.statuses[key_of(10)].squares)

    world = with_another(0, x_m=30, y_m=12, pattern=7)
    observe(
        office, "office", simulator.listen(world, simulator.scattered(simulator.Area(29, 11, 2, 2), 1, seed=1), seed=2)
    )
    for command in (("export", "office"), ("import", "copy")):
        assert run_in_process(*command, tmp_path / "office.radiofix", "--db", database_location).code == 0
    assert (squares("office"), squares("copy")) == (1, 0)


def test_a_file_or_a_grown_log_is_observed_once(office):
    log = Scans.concatenate([traffic(WORLD, 600, seed=5), traffic(moved(3), 400)])
    assert observe_files(office, "office", [log[:500]]) == ([], 500, 0)
    assert observe_files(office, "office", [log, log, log[:0]])[1] == 500
    before = changed(office)
    assert observe_files(office, "office", [log]) == ([], 0, 0)
    assert (changed(office), before[AP].moves) == (before, 1)


def test_undoing_a_survey_does_not_undo_an_earlier_move(office):
    observe(office, "office", traffic(moved(3), 400))
    (record,) = import_surveys(office, "office", [Upload("anew", survey(moved(3), seed=30))], replace=True)
    assert changed(office) == {}
    undo_import(office, "office", record.id)
    assert [(each.id, each.state, each.moves) for each in changed(office).values()] == [(AP, "relearning", 1)]


def test_a_transmitter_whose_survey_was_undone_is_new_again(office):
    world = with_another(0, x_m=30, y_m=5, pattern=7)
    (record,) = import_surveys(office, "office", [Upload("more", survey(world, seed=5))])
    observe(office, "office", traffic(world, 50))
    undo_import(office, "office", record.id)
    assert [kind for kind, _ in observe(office, "office", traffic(world, 300, seed=7))] == ["learnt"]


def test_only_so_many_strangers_stay_learnt(office, monkeypatch):
    monkeypatch.setattr(monitor, "MOST_LEARNT", 1)
    world = with_another(0, x_m=30, y_m=5, pattern=7)
    two = replace(world, transmitters=world.transmitters[[*range(11), 10]]).moved(11, 8, 18)
    assert [kind for kind, _ in observe(office, "office", traffic(two))] == ["learnt"]
    assert len(changed(office)) == 1


def test_an_inventory_without_coordinates_does_not_hide_how_far_it_moved(office):
    edit_inventory(office, "office", InventoryEdit([Listed(AP, Position(floor="0"), name="AP east")]))
    assert observe(office, "office", traffic(moved(3)))[0][1].startswith("AP east moved about")
    assert changed(office)[AP].moved_m == pytest.approx(24, abs=6)


def test_scans_of_another_site_are_no_clean_bill_of_health(radiofix, tmp_path):
    (path := tmp_path / "elsewhere.jsonl").write_text('{"wifi": [{"id": "far away", "rssi_dbm": -50}]}')
    assert "1 scan heard no Wi-Fi or BLE transmitter of office" in radiofix("observe", "office", path).err


def test_health_names_what_only_one_of_several_users_finds(office):
    maps, scans = Maps(office), traffic(moved(3))
    maps.refresh()
    with amending(office, "office") as (_, shared):
        shared.site = maps.locator("office").site
        shared.observe(traffic(WORLD, 12), clock.now_us(), np.zeros(12, int))
        shared.observe(scans, clock.now_us(), np.ones(len(scans), int))
    assert (changed(office), health(office, "office").unconfirmed) == ({}, [AP])
    observe(office, "office", scans)
    assert health(office, "office").unconfirmed == []
