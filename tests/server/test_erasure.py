"""Erasing takes what was asked for, and nothing is erased in passing."""

import time
from urllib.parse import quote

import pytest
from support.servers import PASSWORD, SITE, events, eventually, refusal

from radiofix.integrations.find3_families import add_family
from radiofix.model.scans import DAY_US
from radiofix.model.structs import Fix
from radiofix.runtime import write_buffer
from radiofix.runtime.write_buffer import Report, WriteBuffer
from radiofix.schemas.accounts import NewKey
from radiofix.schemas.protocols import NewFamily
from radiofix.service import Database, devices
from radiofix.service.access import keys, users
from radiofix.service.access.callers import OPERATOR
from radiofix.store import clock

API, ME = "/api/v1", "/api/v1/me"


def follow(client, scan, device="phone"):
    return client.post(f"{API}/locate?follow=true", json=scan | {"device": device})


def with_history(server, scan, name="ursula", device="phone"):
    user = server.client(name)
    user.put(f"{ME}/history", json={"days": 30}).raise_for_status()
    follow(user, scan, device).raise_for_status()
    return user


def track(client, device="phone"):
    return client.get(f"{ME}/devices/{quote(device, safe='')}/track").json().get("items", [])


def store(database, caller, device, age_us=0):
    buffer, time_us = WriteBuffer(database), clock.now_us() - age_us
    buffer.report([Report(caller, device, None, time_us, time_us, None, Fix("ok"), None, None)])
    buffer.write_fixes()


def test_a_fix_can_be_read_and_erased_as_soon_as_it_is_answered(server, scans, monkeypatch):
    user, quick = server.client("ursula"), write_buffer._store
    monkeypatch.setattr(write_buffer, "_store", lambda *batch: (time.sleep(0.2), quick(*batch)))
    for device in ("phone", "tablet"):
        follow(user, scans[0], device).raise_for_status()
        time.sleep(0.05)  # so that one is being written while the other waits
    assert [each["name"] for each in user.get(f"{ME}/devices").json()["items"]] == ["phone", "tablet"]
    follow(user, scans[0], "watch").raise_for_status()
    assert user.delete(f"{ME}/devices/watch").status_code == 204


def test_erasing_a_device_voids_its_fixes_in_flight_and_no_others(server, scans):
    user = with_history(server, scans[0], device="old")
    with Database(server.location) as database:
        before = users.caller_named(database, "ursula")
        devices.forget_device(database, before, "old")
        for device in ("old", "phone"):
            store(database, before, device)
        assert (len(track(user, "old")), len(track(user))) == (0, 1)
        store(database, users.caller_named(database, "ursula"), "old")
        assert len(track(user, "old")) == 1
        devices.erase_history(database, before)
        store(database, before, "phone")
    assert user.get(f"{ME}/devices").json()["items"] == []


def test_the_command_line_erases_nothing_in_passing(server, scans):
    user = with_history(server, scans[0])
    with Database(server.location) as database:
        keys.issue_key(database, OPERATOR, "ursula", NewKey())
        add_family(database, OPERATOR, "ursula", NewFamily(SITE))
        users.reset_password(database, OPERATOR, "ursula", PASSWORD)
    assert (len(track(user)), user.get(ME).json()["history_days"]) == (1, 30)


def test_keeping_fewer_days_erases_only_once_confirmed(server, scans):
    user = with_history(server, scans[0])
    with Database(server.location) as database:
        store(database, users.caller_named(database, "ursula"), "phone", age_us=5 * DAY_US)
    assert user.put(f"{ME}/history", json={"days": 6}).status_code == 204
    asked = user.put(f"{ME}/history", json={"days": 2})
    assert refusal(asked) == (409, "confirm")
    assert "erases 1 position older than 2 days" in asked.text
    assert (len(track(user)), user.get(ME).json()["history_days"]) == (2, 6)
    assert user.put(f"{ME}/history", json={"days": 2, "confirm": True}).status_code == 204
    assert len(track(user)) == 1


def test_changing_a_temporary_password_names_the_devices_that_it_unpairs(server):
    server.client("adam").post(f"{API}/users", json={"name": "nina", "password": "adam knows it"})
    nina, change = server.client("nina", password="adam knows it"), {"current": "adam knows it", "password": PASSWORD}
    server.client().post(
        f"{API}/pair", json={"code": nina.post(f"{ME}/pairings", json={}).json()["code"], "name": "pi"}
    )
    asked = nina.put(f"{ME}/password", json=change)
    assert (refusal(asked), "unpairs pi" in asked.text) == ((409, "confirm"), True)
    assert len(nina.get(f"{ME}/stations").json()["items"]) == 1
    nina.put(f"{ME}/password", json=change | {"confirm": True}).raise_for_status()
    assert server.client("nina").get(f"{ME}/stations").json()["items"] == []


def test_saving_the_setting_keeps_a_device_whose_clock_is_old(server, scans):
    user = with_history(server, scans[0] | {"time": "2020-01-01T00:00:00Z"})
    for days in (30, 1, 366):
        user.put(f"{ME}/history", json={"days": days}).raise_for_status()
        assert user.get(f"{ME}/devices").json()["items"][0]["latest"]["time"].startswith("2020")


def test_history_can_be_erased_after_the_role_is_lost(server, scans):
    adam = server.client("adam")
    adam.put(f"{API}/users/adam/roles", json={"roles": ["administrator", "user"]})
    with_history(server, scans[0], "adam")
    assert server.client(key=server.key("adam", scopes=["account"])).delete(f"{ME}/history").status_code == 403
    adam.put(f"{API}/users/adam/roles", json={"roles": ["administrator"]})
    assert adam.get(ME).json()["has_history"]
    assert adam.delete(f"{ME}/history").status_code == 204
    assert not adam.get(ME).json()["has_history"]


def test_positions_follow_their_sites_name_and_do_not_name_a_deleted_one(server, scans):
    user, installer = with_history(server, scans[0]), server.client("ines")
    installer.patch(f"{API}/sites/{SITE}", json={"name": "hq"}).raise_for_status()
    assert user.get(f"{ME}/devices").json()["items"][0]["latest"]["fix"]["site"] == "hq"
    assert track(user)[0]["fix"]["site"] == "hq"
    installer.delete(f"{API}/sites/hq").raise_for_status()
    assert user.get(f"{ME}/devices").json()["items"] == [{"name": "phone", "latest": None}]
    assert [each["fix"].get("site") for each in track(user)] == [None]


@pytest.mark.parametrize("name", ["home/pixel", "/", "50%2F", "a?b#c", "é ü", "../me"])
def test_a_device_of_any_name_is_exported_and_forgotten(sqlite_server, scans, name):
    user, path = with_history(sqlite_server, scans[0], device=name), f"{ME}/devices/{quote(name, safe='')}"
    assert user.get(f"{path}/export").json()["features"]
    stream = sqlite_server.stream(sqlite_server.key("ursula", device=name))
    assert user.delete(path).status_code == 204
    assert user.get(f"{ME}/devices").json()["items"] == []
    eventually(lambda: events(stream, 1)[0]["type"] == "refresh")


def test_a_name_that_no_path_can_hold_is_refused(shared_server, scans):
    assert refusal(follow(shared_server.client("ursula"), scans[0], "..")) == (422, "device")
    assert shared_server.client("adam").post(f"{API}/assets", json={"assets": [{"name": "."}]}).status_code == 422
