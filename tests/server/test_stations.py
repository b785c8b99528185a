"""Pairing and measuring, with the test in the station's place."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import msgspec
from support.servers import eventually, in_thread, refusal

from radiofix.background import sweep
from radiofix.model.structs import Scan
from radiofix.runtime import station_deliveries
from radiofix.service import Database
from radiofix.service.stations import measurements, pairings
from radiofix.store import clock, rows
from radiofix.store.tables.stations import measured_scans

API = "/api/v1"


def code_of(owner, **wanted):
    return owner.post(f"{API}/me/pairings", json=wanted).json()["code"]


def claim(server, code, address=None, **more):
    return server.client(address=address).post(f"{API}/pair", json={"code": code, "name": "pi", **more})


def paired(server, name="ursula"):
    owner = server.client(name)
    return owner, server.client(key=claim(server, code_of(owner)).json()["key"])


def ask(owner, **wanted):
    return owner.post(f"{API}/me/stations/pi/measurements", json=wanted).json()["id"]


def watch(owner, measurement, **query):
    return owner.get(f"{API}/me/measurements/{measurement}", params=query).json()


def deliver(station, measurement, **delivery):
    return station.post(f"{API}/station/measurements/{measurement}", json=delivery)


def names(owner):
    return [each["name"] for each in owner.get(f"{API}/me/stations").json()["items"]]


def test_a_code_works_once_however_it_is_typed(server):
    code = code_of(owner := server.client("ursula"))
    typed = code.lower().replace("-", " ").replace("0", "o").replace("1", "l")
    with ThreadPoolExecutor(4) as threads:
        answers = sorted(threads.map(lambda _: claim(server, typed), range(4)), key=lambda each: each.status_code)
    assert [each.status_code for each in answers] == [201, 422, 422, 422]
    assert answers[0].json()["scopes"] == ["locate", "follow", "contribute"]
    station = server.client(key=answers[0].json()["key"])
    assert station.post(f"{API}/me/pairings", json={}).status_code == 403
    assert station.post(f"{API}/me/stations/pi/measurements", json={}).status_code == 403
    assert owner.delete(f"{API}/me/stations/pi").status_code == 204
    assert station.get(f"{API}/station/order").status_code == 401


def test_codes_expire_die_with_a_reset_and_cannot_be_guessed_quickly(sqlite_server, monkeypatch):
    server, owner = sqlite_server, sqlite_server.client("ursula")
    good, before_reset = code_of(owner), code_of(server.client("umar"))
    server.client("adam").put(f"{API}/users/umar/password", json={"password": "another one"}).raise_for_status()
    monkeypatch.setattr(pairings, "CODE_LIFETIME_S", 0)
    assert [claim(server, each).status_code for each in (code_of(owner), before_reset)] == [422, 422]
    guesser = server.client(address="127.0.0.2")
    assert 429 in {guesser.post(f"{API}/pair", json={"code": "AAAA-AAAA"}).status_code for _ in range(20)}
    assert claim(server, good).status_code == 201


def test_only_the_owner_or_the_device_itself_replaces_a_station(sqlite_server):
    server, owner = sqlite_server, sqlite_server.client("ursula")
    first, second = (claim(server, code_of(owner)).json()["key"] for _ in range(2))
    assert names(owner) == ["pi", "pi-2"]
    claim(server, code_of(owner), old_key=first)
    claim(server, code_of(owner, name="pi-2"))
    assert names(owner) == ["pi", "pi-2"]
    assert {server.client(key=key).get(f"{API}/me/devices").status_code for key in (first, second)} == {401}


def test_an_order_reaches_a_station_that_waits_on_another_server(server, scans):
    owner = server.client("ines")
    with in_thread(server.location) as other, ThreadPoolExecutor(1) as thread:
        station = other.client(key=claim(server, code_of(owner)).json()["key"])
        waiting = thread.submit(station.get, f"{API}/station/order?wait_s=20")
        eventually(lambda: owner.get(f"{API}/me/stations").json()["items"][0]["online"])
        measurement = ask(owner, scans=2)
        assert waiting.result().json()["order"]["id"] == measurement
        assert watch(owner, measurement)["state"] == "measuring"
        assert deliver(station, measurement, scans=scans[:1]).json()["order"]["scans"] == 1
        assert deliver(station, measurement, scans=scans[1:4]).json() == {"order": None}
        assert station.get(f"{API}/station/order?wait_s=0.05").json() == {"order": None}
    done = watch(owner, measurement, skip=1)
    assert (done["state"], done["received"]) == ("done", 2)
    assert [(each["wifi"], each.get("position")) for each in done["scans"]] == [(scans[1]["wifi"], None)]


def test_late_and_repeated_deliveries_count_once_on_the_servers_clock(server, scans):
    owner, station = paired(server)
    measurement, wrong = ask(owner, scans=None), timedelta(days=-400)
    taken = datetime.now(UTC)
    assert owner.post(f"{API}/me/measurements/{measurement}/stop").json()["state"] == "stopped"
    timed = [scans[0] | {"time": (taken + wrong + timedelta(hours=hours)).isoformat()} for hours in (-1, 0, 1)]
    assert refusal(deliver(station, measurement, scans=timed, sent="2026-03-04T09:00:00")) == (422, "sent")
    for _ in range(2):
        answer = deliver(station, measurement, scans=timed, sent=(datetime.now(UTC) + wrong).isoformat())
        assert answer.json() == {"order": None}
    (scan,) = watch(owner, measurement)["scans"]
    assert abs(datetime.fromisoformat(scan["time"]) - taken) < timedelta(seconds=3)
    with Database(server.location) as database:
        sweep(database, clock.now_us() + (measurements.KEPT_S + 1) * 10**6)
        with database.read() as connection:
            assert not rows.count(connection, measured_scans)


def test_nobody_else_reaches_a_station_or_its_scans(sqlite_server, scans):
    owner, station = paired(sqlite_server)
    measurement = ask(owner)
    for other, others_station in (paired(sqlite_server, "adam"), paired(sqlite_server, "umar")):
        assert other.get(f"{API}/me/measurements/{measurement}").status_code == 404
        assert other.post(f"{API}/me/measurements/{measurement}/stop").status_code == 404
        assert deliver(others_station, measurement, scans=scans[:1]).status_code == 404
    assert watch(owner, measurement)["state"] == "waiting"
    deliver(station, measurement, scans=scans[:1]).raise_for_status()
    owner.delete(f"{API}/me/history").raise_for_status()
    assert owner.get(f"{API}/me/measurements/{measurement}").status_code == 404


def test_locating_follows_the_station_and_keeps_no_scan(sqlite_server, scans):
    owner, station = paired(sqlite_server)
    measurement = ask(owner, scans=None, locate=True)
    deliver(station, measurement, scans=[{"wifi": [{"id": "stranger", "rssi_dbm": -50}]}])
    assert watch(owner, measurement)["problem"].startswith("no fix: ")
    deliver(station, measurement, scans=scans[:1])
    (device,) = eventually(lambda: [each for each in owner.get(f"{API}/me/devices").json()["items"] if each["latest"]])
    assert (device["name"], device["latest"]["fix"]["position"]["place"]) == ("pi", "lab")
    seen = watch(owner, measurement)
    assert (seen["received"], seen["scans"], seen["problem"]) == (2, [], None)


def test_a_device_that_posts_by_itself_joins_a_measurement_and_is_seen_to_be_throttled(
    sqlite_server, scans, monkeypatch
):
    owner, worker = sqlite_server.client("ines"), sqlite_server.app.worker
    key = claim(sqlite_server, code_of(owner)).json()["key"]

    async def post(*which):
        caller = await worker.authenticate(f"Bearer {key}".encode(), "")
        for at in which:
            await station_deliveries.offer(worker, caller, "pi", msgspec.convert(scans[at], Scan))

    asyncio.run(post(5))
    measurement = ask(owner)
    monkeypatch.setattr(measurements, "_THROTTLED_S", 0)
    asyncio.run(post(0))
    assert not watch(owner, measurement)["throttled"]
    asyncio.run(post(0, 0, 1))
    seen = watch(owner, measurement)
    assert (seen["received"], seen["repeats"], seen["throttled"]) == (2, 2, True)
