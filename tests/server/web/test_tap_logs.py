"""Taps that wait for a station's scans, with the test in the station's place. On both databases."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from support.servers import SITE, eventually

from radiofix.background import sweep
from radiofix.service import Database
from radiofix.service.fieldwork.taps import join_measurements
from radiofix.store import clock

API = "/api/v1"
LOGS = f"{API}/sites/{SITE}/tap-logs"


class Walk:
    """Ten metres east on floor 9. It is laid just before the measurement's start, where scans still count."""

    def __init__(self, server, scans, test=False):
        self.server, self.scans, self.ines = server, scans, server.client("ines")
        code = self.ines.post(f"{API}/me/pairings", json={}).json()["code"]
        key = server.client().post(f"{API}/pair", json={"code": code, "name": "pi"}).json()["key"]
        self.station, asked = server.client(key=key), self.ask()
        self.id, self.start = asked["id"], datetime.fromisoformat(asked["started"]) - timedelta(seconds=1)
        trace = [{"time": self.time(x_m), "position": {"x_m": x_m, "y_m": 0, "floor": "9"}} for x_m in (0, 10)]
        self.taps = {"name": "walk", "traces": [trace], "test": test, "measurement": self.id}
        self.route = f"{LOGS}/{self.ines.post(LOGS, json=self.taps).raise_for_status().json()['id']}"

    def ask(self):
        return self.ines.post(f"{API}/me/stations/pi/measurements", json={"scans": None}).json()

    def time(self, x_m):
        return (self.start + timedelta(seconds=x_m / 10)).astimezone(UTC).isoformat()

    def deliver(self, *places_m):
        scans = [{"time": self.time(x_m), "wifi": self.scans[x_m]["wifi"]} for x_m in places_m]
        self.station.post(f"{API}/station/measurements/{self.id}", json={"scans": scans}).raise_for_status()

    def stop(self):
        self.ines.post(f"{API}/me/measurements/{self.id}/stop").raise_for_status()

    def reaches(self, state):
        return eventually(lambda: (log := self.ines.get(self.route).json())["measurement"]["state"] == state and log)

    def stored(self, log):
        route = f"imports/{log['import_id']}" if log["import_id"] else f"test-walks/{log['test_walk_id']}"
        return f"{API}/sites/{SITE}/{route}", self.ines.get(f"{API}/sites/{SITE}/{route}/scans").json()["items"]

    def pass_a_month(self):
        with Database(self.server.location) as database:
            sweep(database, clock.now_us() + 30 * 86_400 * 10**6)


@pytest.mark.parametrize("test", [False, True])
def test_scans_join_their_taps_however_late_they_come(server, scans, test):
    walk = Walk(server, scans, test)
    assert walk.ines.post(LOGS, json=walk.taps).json()["id"] == walk.ines.get(walk.route).json()["id"]
    walk.deliver(1, 2)
    walk.stop()
    assert walk.reaches("waiting")["measurement"]["placed"] == 2
    for _ in range(21):
        walk.ask()
    walk.pass_a_month()
    walk.deliver(2, 5, 9)
    walk.station.get(f"{API}/station/order")
    route, stored = walk.stored(walk.reaches("complete"))
    assert [scan["position"]["x_m"] for scan in stored] == [1, 2, 5, 9]
    listed = walk.ines.get(route.rpartition("/")[0]).json()["items"]
    assert [each["scans"] for each in listed if each["source"] == "walk"] == [4]

    walk.pass_a_month()
    assert walk.ines.get(LOGS).json()["items"] == []
    assert walk.ines.get(f"{API}/me/measurements/{walk.id}").status_code == 404
    assert len(walk.ines.get(f"{route}/scans").json()["items"]) == 4


def test_taps_join_their_scans_however_late_they_come(server, scans):
    walk = Walk(server, scans)
    walk.ines.put(walk.route, json=walk.taps | {"traces": [walk.taps["traces"][0][:1]], "walking": True})
    walk.deliver(3)
    walk.stop()
    walk.station.get(f"{API}/station/order")
    assert "two taps" in walk.reaches("complete")["measurement"]["problem"]
    walk.pass_a_month()
    walk.ines.put(walk.route, json=walk.taps)
    log = walk.reaches("complete")
    assert (log["measurement"]["problem"], walk.stored(log)[1][0]["position"]["x_m"]) == (None, 3)


def test_late_scans_do_not_revive_an_undone_walk_until_it_is_put_back(sqlite_server, scans):
    walk = Walk(sqlite_server, scans)
    walk.deliver(1)
    walk.stop()
    route, stored = walk.stored(walk.reaches("waiting"))
    walk.ines.delete(route).raise_for_status()
    walk.deliver(4)
    with Database(sqlite_server.location) as database:
        join_measurements(database)
    assert walk.reaches("undone")["import_id"] is None
    walk.ines.post(f"{walk.route}/scans", content=json.dumps(stored[0])).raise_for_status()
    assert [scan["position"]["x_m"] for scan in walk.stored(walk.reaches("waiting"))[1]] == [1, 4]


def test_nobody_else_gets_at_a_measurement_through_taps(sqlite_server, scans):
    walk = Walk(sqlite_server, scans)
    taps = walk.taps | {"measurement": walk.ask()["id"]}
    assert sqlite_server.client("adam").post(LOGS, json=taps).status_code == 404
    assert walk.station.post(LOGS, json=taps).status_code == 403
    assert len(walk.ines.get(LOGS).json()["items"]) == 1
