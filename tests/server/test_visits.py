"""Zones, visits and rules on a server, and the same visits from a log."""

import json
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from support import run_in_process, write_lines
from support.servers import SITE, events, eventually, in_thread, populate, refusal

from radiofix.background import sweep
from radiofix.positioning.visits import SILENCE_S
from radiofix.service import Database
from radiofix.service.rules import check_rules
from radiofix.service.visits import end_silent_visits
from radiofix.store import clock, devices, sites, visits

API, RULES = f"/api/v1/sites/{SITE}", "/api/v1/rules"
ZONES = f"{API}/zone-imports"


def ring(west, south, east, north):
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def geojson(properties=None, **rings):
    features = [
        {"type": "Feature", "properties": {"Name": name, **(properties or {})}}
        | {"geometry": {"type": "Polygon", "coordinates": its}}
        for name, its in rings.items()
    ]
    return {"type": "FeatureCollection", "features": [*features, {"type": "Feature", "geometry": None}]}


def settled(server):
    eventually(lambda: server.client("ines").get(f"{API}/layout").json()["map_is_current"])
    server.app.worker.catch_up()


def enrol(server):
    """Returns a gateway's key."""
    kinds = {"pump-1": ("pump", "ursula"), "pump-2": ("pump", "umar"), "bed": ("bed", "ursula")}
    assets = [{"name": name, "readers": [{"user": user}]} for name, (kind, user) in kinds.items()]
    server.client("adam").post("/api/v1/assets", json={"assets": assets}).raise_for_status()
    with Database(server.location) as database, database.write() as connection:
        devices.save_assets(
            connection, {row.id: {"kind": kinds[row.name][0]} for row in devices.assets(connection)}, []
        )
    return server.key("adam", gateway=True)


def report(client, asset, *scans):
    client.post("/api/v1/locate/batch", json={"scans": [each | {"device": asset} for each in scans]}).raise_for_status()


def next_of(stream, count, *types):
    found = []
    while len(found) < count:
        found += [each for each in events(stream, 1) if each["type"] in types]
    return found


def timed(scans, step_s=1):
    """They end an hour ago, as a backlog or a slow clock would have it."""
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=1, seconds=step_s * len(scans))
    return [scan | {"time": (start + timedelta(seconds=step_s * at)).isoformat()} for at, scan in enumerate(scans)]


def test_the_server_and_the_command_find_the_same_nested_visits(server, scans, tmp_path):
    zones = geojson(building=[ring(-50, -50, 150, 150)], west=[ring(-9, -9, 15, 99)], east=[ring(15, -9, 99, 99)])
    assert server.client("ines").post(ZONES, json=zones).json() == {"zones": 3, "replaced": 0, "skipped": 1}
    settled(server)
    walk, stream = timed([scans[0]] * 4 + [scans[-1]] * 8, 20), server.stream(server.key("ursula"))
    ursula = server.client("ursula")
    for scan in walk:
        ursula.post("/api/v1/locate?track=true&device=phone", json=scan).raise_for_status()
    devices = partial(ursula.get, "/api/v1/me/devices")
    eventually(lambda: [each["latest"]["time"][:19] for each in devices().json()["items"]] == [scan["time"][:19]])
    with Database(server.location) as database:
        end_silent_visits(database, clock.now_us() + (SILENCE_S - 60) * 10**6)  # the device's clock does not count
        ursula.post("/api/v1/locate?follow=true&device=marker", json=scans[0]).raise_for_status()
        heard = next_of(stream, 6, "enter", "leave")
        assert [each["device"] for each in heard] == ["phone"] * 4 + ["marker"] * 2
        end_silent_visits(database, clock.now_us() + SILENCE_S * 10**6)
    left = [
        each for each in heard + next_of(stream, 4, "leave") if (each["type"], each["device"]) == ("leave", "phone")
    ]
    assert [each.get("data") for each in left] == [None, {"reason": "silence"}, {"reason": "silence"}]
    log = write_lines(tmp_path / "walk.jsonl", [each | {"device": "phone", "trace": "round"} for each in walk])
    arguments = "visits", log, "--site", SITE, "--format", "jsonl", "--db", server.location
    printed = run_in_process(*arguments, "--track").lines
    assert [(e["device"], e["trace"], e["place"]) for e in printed] == [
        ("phone", "round", e) for e in ("building", "west", "east")
    ]
    assert {(e["place"], e["entered"], e["left"]) for e in printed} == {
        (e["place"], e["entered"], e["time"]) for e in left
    }
    assert len(run_in_process(*arguments, "--silence-s", 19).lines) == 2 * len(walk)
    write_lines(log, scans[:1])
    assert "scan 1 has none" in run_in_process(*arguments).err


def test_zones_come_from_geojson_whole_or_not_at_all(sqlite_server):
    ines = sqlite_server.client("ines")

    def outlines():
        return ines.get(f"{API}/layout").json()["outlines"]

    in_degrees = geojson(dock=[ring(45.0, 12.0, 45.0001, 12.0001)])
    crossed = geojson(fine=[ring(0, 0, 5, 5)], crossed=[[[0, 0], [5, 5], [5, 0], [0, 5], [0, 0]]])
    bad = {"georeference": in_degrees, "feature 2": crossed, "not GeoJSON": [], "none of the": geojson()}
    bad |= {"feature 1": geojson(odd=[[[0], [1, "a"]]]), "x and y": geojson(odd=[[[0], [1]]])}
    for cause, body in bad.items():
        assert cause in ines.post(ZONES, json=body).json()["error"]["message"]
    assert outlines() == []
    ines.post(ZONES, json=geojson(yard=[ring(0, 0, 10, 10), ring(2, 2, 8, 8)])).raise_for_status()
    assert [(each["place"], each["floor"]) for each in outlines()] == [("yard", "0")] * 2  # cut through its hole
    assert (
        ines.post(ZONES, json=geojson({"level": 0}, yard=[ring(0, 0, 9, 9)])).json()["replaced"] == len(outlines()) == 1
    )
    points = [{"x_m": 0, "y_m": 0, "lat": 12, "lon": 45}, {"x_m": 0, "y_m": 110.6, "lat": 12.001, "lon": 45}]
    ines.put(f"{API}/georeference", json={"points": points}).raise_for_status()
    ines.post(ZONES, json=in_degrees).raise_for_status()
    assert outlines()[-1]["corners"][2] == pytest.approx([10.9, 11.06], abs=0.05)
    assert "longitude first" in ines.post(ZONES, json=geojson(dock=[ring(12.0, 45.0, 12.0001, 45.0001)])).text


def test_each_occurrence_is_told_once_by_two_servers_and_across_a_restart(database_location, scans):
    populate(database_location)
    lab, hall, there = scans[0], scans[-1], {"site": SITE, "place": "lab"}
    rules = {
        "in": {"when": "entered", **there, "kind": "pump"},
        "out": {"when": "left", **there},
        "few": {"when": "too_few", **there, "kind": "pump", "count": 1},
        "many": {"when": "too_many", **there, "count": 1},
    }

    def told(count):
        return [(each["rule"], each.get("asset")) for each in next_of(stream, count, "rule")]

    with in_thread(database_location) as one, in_thread(database_location) as other:
        key, ursula, stream = enrol(one), one.client("ursula"), other.stream(one.key("ursula"))
        for name, rule in rules.items():
            ursula.post(RULES, json={"name": name, **rule}).raise_for_status()
        assert told(1) == [("few", None)]
        gateway = one.client(key=key)
        report(gateway, "pump-2", lab)  # someone else's
        ursula.post("/api/v1/locate?follow=true&device=phone", json=lab).raise_for_status()  # a person never counts
        report(gateway, "pump-1", lab)
        assert told(1) == [("in", "pump-1")]
        eventually(lambda: not any(each["alerts"] for each in ursula.get(RULES).json()["items"]))
        report(gateway, "bed", lab)
        assert told(1) == [("many", None)]
    with in_thread(database_location) as again, Database(again.location) as database:
        stream, gateway, ursula = again.stream(again.key("ursula")), again.client(key=key), again.client("ursula")
        again.client("ines").patch(f"{API}/places", json={"place": "lab", "name": "laboratory"}).raise_for_status()
        settled(again)
        for rule in ({"when": "stayed", "asset": "pump-1"}, {"when": "not_heard", "kind": "bed"}):
            ursula.post(RULES, json={"name": rule["when"], "duration_s": 1, **rule}).raise_for_status()
        assert sorted(told(2)) == [("not_heard", "bed"), ("stayed", "pump-1")]
        check_rules(database, clock.now_us())
        report(gateway, "pump-1", *[hall] * 5)
        assert told(2) == [("out", "pump-1"), ("few", None)]


def test_a_stream_resumes_with_the_rule_events_that_it_missed(server, scans):
    gateway, key = server.client(key=enrol(server)), server.key("ursula")
    server.client("ursula").post(RULES, json={"name": "in", "when": "entered"}).raise_for_status()
    report(gateway, "pump-1", scans[0])
    (first,) = next_of(server.stream(f"{key}&after=0"), 1, "rule")
    report(gateway, "bed", scans[0])
    server.client("ursula").get("/api/v1/me/assets")  # which waits for the fix to be stored
    with Database(server.location) as database:
        sweep(database, clock.now_us() + 600 * 10**6)
    resumed, strangers = server.stream(f"{key}&after={first['id']}"), server.stream(f"{server.key('umar')}&after=0")
    report(gateway, "pump-1", *[scans[-1]] * 5)
    report(gateway, "pump-2", scans[0])
    told = [(each["asset"], each["place"]) for each in (first, *next_of(resumed, 2, "rule"))]
    assert told == [("pump-1", "lab"), ("bed", "lab"), ("pump-1", "hall")]
    assert events(strangers, 1)[0]["asset"] == "pump-2"
    server.client("adam").post("/api/v1/assets", json={"assets": [{"name": "pump-1", "readers": []}]})
    assert next_of(server.stream(f"{key}&after=0"), 1, "rule")[0]["asset"] == "bed"


def test_a_rule_reaches_only_its_owner_and_their_webhooks(tmp_path, scans, receiver):
    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location, webhook_networks=("127.0.0.0/8", "::1/128")) as server:
        gateway, ursula, umar = server.client(key=enrol(server)), server.client("ursula"), server.client("umar")
        for user in (ursula, umar):
            user.post("/api/v1/webhooks", json={"url": receiver.url, "types": ["rule"]}).raise_for_status()
        long = {"name": "long", "when": "stayed", "site": SITE, "place": "lab", "duration_s": 120}
        rule, strangers = ursula.post(RULES, json=long).json(), server.stream(server.key("umar"))
        backlog = timed([scans[0]] * 4 + [scans[-1]] * 2, 60)  # the stay is over before anyone looks
        report(gateway, "pump-1", *backlog)
        (event,) = json.loads(eventually(lambda: receiver.posts)[0][1])["events"]
        assert (event["asset"], event["data"]) == ("pump-1", {"rule_id": rule["id"], "when": "stayed"})
        assert [event["entered"][:19], event["time"][:19]] == [backlog[at]["time"][:19] for at in (0, 2)]
        report(gateway, "pump-2", scans[0])
        assert events(strangers, 1)[0]["asset"] == "pump-2" and len(receiver.posts) == 1

        for change, expected in (
            ({"duration_s": None}, (422, "duration_s")),
            ({"count": 2}, (422, "count")),
            ({"site": None}, (422, "site")),
            ({"place": "labb"}, (404, "place")),
            ({"asset": "pump-2"}, (404, "asset")),
        ):
            assert refusal(ursula.post(RULES, json=long | change)) == expected
        assert server.client(key=server.key("ursula", device="bed", scopes=["assets"])).get(RULES).status_code == 403
        assert (umar.get(RULES).json()["items"], umar.delete(f"{RULES}/{rule['id']}").status_code) == ([], 404)
        assert ursula.delete(f"{RULES}/{rule['id']}").status_code == 204 and ursula.get(RULES).json()["items"] == []


def test_a_site_that_is_being_changed_holds_up_no_visit_and_a_deleted_one_has_none(server, scans):
    gateway, stream = server.client(key=enrol(server)), server.stream(server.key("ursula"))
    server.client("adam").put("/api/v1/asset-history", json={"days": 1}).raise_for_status()
    with Database(server.location) as database:
        with database.write() if "://" in server.location else database.read() as connection:
            sites.get(connection, SITE, lock=True)  # as an import does; SQLite has one lock for everything
            report(gateway, "bed", scans[0])
            assert next_of(stream, 1, "enter")[0]["place"] == "lab"
        server.client("ines").delete(API).raise_for_status()
        with database.read() as connection:
            assert visits.open_visits(connection) == []
