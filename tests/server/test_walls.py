"""Walls and motion through the server, the command line and the library."""

import json
import math

import numpy as np
import pytest
from support import run_in_process, write_lines
from support.floor_plans import NEW, Site
from support.servers import SITE, eventually

from radiofix import RadioMap

API = f"/api/v1/sites/{SITE}"
# Four seconds' walk toward the north at 1 m/s.
IMU = {
    "rate_hz": 25,
    "acceleration_m_s2": [[0, 0, 9.81 + 3 * math.sin(2 * math.pi * 1.8 * at / 25)] for at in range(100)],
    "rotation_vector": [[0, 0, 0]] * 100,
}


def box(west, south, east, north):
    return {
        "type": "Polygon",
        "coordinates": [[[west, south], [east, south], [east, north], [west, north], [west, south]]],
    }


def collection(*geometries):
    return {"type": "FeatureCollection", "features": [{"type": "Feature", "geometry": each} for each in geometries]}


def test_every_interface_keeps_a_track_within_the_same_walls(server, scans, tmp_path):
    y_m, db = scans[20]["position"]["y_m"], ("--db", server.location)
    (file := tmp_path / "walls.geojson").write_text(json.dumps(box(-5, y_m - 0.5, 99, y_m + 0.5)))
    assert "1 walkable area" in run_in_process("walls", "import", SITE, file, "--floor", "0", *db).out
    server.wait_for_map()
    walk = [scans[20], {"motion": {"dx_m": 1, "dy_m": 0}}, {"imu": IMU}, scans[20]]
    walk = [scan | {"time": f"2026-03-04T09:00:{4 * at:02}Z", "trace": "walk"} for at, scan in enumerate(walk)]

    served = [server.client("ursula").post("/api/v1/locate?track", json=scan).json() for scan in walk]
    assert [fix["source"] for fix in served] == ["wifi", "motion", "motion", "wifi"]
    assert {fix["site"] for fix in served} == {SITE}
    assert [fix["position"]["y_m"] for fix in served[1:]] == pytest.approx([y_m] * 3, abs=0.8)
    printed = run_in_process("locate", write_lines(tmp_path / "walk.jsonl", walk), "--track", "--format", "jsonl", *db)
    assert run_in_process("export", SITE, archive := tmp_path / "site.radiofix", *db).code == 0
    expected = [fix["position"]["x_m"] for fix in served]
    assert [fix["position"]["x_m"] for fix in printed.lines] == expected
    assert [fix.position.x_m for fix in RadioMap.open(archive).locate(walk, track=True)] == expected
    assert run_in_process("import", "copy", archive, *db).code == 0
    assert "Erased 1 shape" in run_in_process("walls", "erase", "copy", "--floor", "0", *db).out


def test_walls_are_fitted_to_a_plan_and_go_with_it(sqlite_server):
    site = Site(sqlite_server)
    plan, line = site.add("1", width_m=40), {"type": "LineString", "coordinates": [[120.0, 30.0], [120.001, 30.0]]}
    file = collection(box(120, 30, 120.002, 30.001), box(120.001, 30.0002, 120.0015, 30.0008), line, None)
    items = site.client.put(f"{NEW}/walls", params={"floor": "1", "fit": True}, json=file).json()["items"]
    assert [each["kind"] for each in items] == ["walkable", "obstacle", "line"]
    site.change(plan, placement={"width_m": 80}, floor="G").raise_for_status()
    moved = site.client.get(f"{NEW}/walls").json()["items"][2]
    assert moved == {"kind": "line", "corners": [[0, 0], [40, 0]], "floor": "G"}


@pytest.mark.parametrize(
    ("floor", "file", "message"),
    [
        ("0", [1], "not GeoJSON"),
        ("0", {"type": "Polygon", "coordinates": "x"}, "not GeoJSON"),
        ("0", collection(), "no line or polygon"),
        ("0", box(120, 30, 120.002, 30.001), "do not lie where"),
        ("7", box(0, 0, 9, 9), "no survey or plan"),
    ],
)
def test_a_wrong_file_of_walls_changes_nothing(sqlite_server, floor, file, message):
    ines = sqlite_server.client("ines")
    assert message in ines.put(f"{API}/walls", params={"floor": floor}, json=file).json()["error"]["message"]
    assert ines.get(f"{API}/walls").json()["items"] == []


@pytest.mark.parametrize("source", ["scans", "taps"])
def test_a_survey_walk_follows_its_steps_round_a_corner(sqlite_server, source):
    """Ten metres north, then ten east, by a device whose frame is turned and whose steps are short."""
    client, moves = Site(sqlite_server).client, [(-0.9, 0)] * 10 + [(0, 0.9)] * 10
    scans = [{"time": f"2026-03-04T09:00:{at:02}Z", "wifi": [{"id": "ap", "rssi_dbm": -40 - at}]} for at in range(21)]
    taps = [{"time": scans[at]["time"], "position": {"x_m": at / 2, "y_m": at / 2}} for at in (0, 20)]
    if source == "taps":
        taps[1]["path"] = np.cumsum(moves, axis=0).tolist()
    else:
        for scan, (dx_m, dy_m) in zip(scans[1:], moves, strict=True):
            scan["motion"] = {"dx_m": dx_m, "dy_m": dy_m}
    log = client.post(f"{NEW}/tap-logs", json={"name": "walk", "traces": [taps]}).json()
    joined = client.post(f"{NEW}/tap-logs/{log['id']}/scans", content="\n".join(map(json.dumps, scans))).json()
    stored = client.get(f"{NEW}/imports/{joined['log']['import_id']}/scans").json()["items"]
    assert stored[10]["position"] == pytest.approx({"x_m": 0, "y_m": 10}, abs=0.01)
    assert not any("motion" in scan for scan in stored)


def test_motion_alone_does_not_hide_why_a_scan_was_refused(sqlite_server):
    ursula, strange = sqlite_server.client("ursula"), {"wifi": [{"id": "elsewhere", "rssi_dbm": -50}]}
    for device, scan in ("phone", strange), ("phone", {"imu": IMU}), ("later", strange):
        ursula.post(f"/api/v1/locate?track&device={device}", json=scan).raise_for_status()

    def reasons():
        found = {each["device"]: each["reason"] for each in ursula.get("/api/v1/me/refusals").json()["items"]}
        return "later" in found and found

    assert eventually(reasons)["phone"] == "unknown_transmitters"


def test_samples_are_never_stored(sqlite_server, scans):
    ursula = sqlite_server.client("ursula")
    code = ursula.post("/api/v1/me/pairings", json={}).json()["code"]
    key = ursula.post("/api/v1/pair", json={"code": code, "name": "phone"}).json()["key"]
    measurement = ursula.post("/api/v1/me/stations/phone/measurements", json={}).json()["id"]
    delivery, phone = {"scans": [{"wifi": scans[20]["wifi"], "imu": IMU}]}, sqlite_server.client(key=key)
    phone.post(f"/api/v1/station/measurements/{measurement}", json=delivery).raise_for_status()
    ursula.post("/api/v1/locate?follow&device=phone", json=delivery["scans"][0]).raise_for_status()
    latest = eventually(lambda: (found := ursula.get("/api/v1/me/devices/phone/scan")).is_success and found.json())
    for scan in latest, *ursula.get(f"/api/v1/me/measurements/{measurement}").json()["scans"]:
        assert "imu" not in scan
        assert scan["motion"]["dy_m"] == pytest.approx(4, abs=0.3)
