"""The routes behind the installer's pages, on both databases."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from support.servers import SITE, as_json, office

from radiofix.demo.scene import floor_plan

API = f"/api/v1/sites/{SITE}"
START = datetime(2026, 3, 4, 9, tzinfo=UTC)


def lines(scans):
    return "".join(f"{json.dumps(scan)}\n" for scan in scans)


def at(seconds):
    return (START + timedelta(seconds=seconds)).isoformat()


def test_plans_are_ordered_by_floor_and_keep_an_empty_sites_georeference(server, scans):
    ines, site = server.client("ines"), "/api/v1/sites/new"
    assert [ines.post("/api/v1/sites", json={"name": "new"}).status_code for _ in range(2)] == [201, 409]
    picture = floor_plan("0")
    ids = [ines.post(f"{site}/plans", params={"floor": floor}, content=picture).json()["id"] for floor in ("2", "B1")]

    def floors():
        return [level["floor"] for level in ines.get(f"{site}/layout").json()["levels"]]

    assert floors() == ["B1", "2"]
    assert ines.put(f"{site}/plan-order", json={"plans": ids[:1]}).status_code == 422
    ines.put(f"{site}/plan-order", json={"plans": ids})
    assert floors() == ["2", "B1"]
    assert server.client("ursula").get(f"{site}/plans/{ids[0]}/picture").content[8:12] == b"WEBP"
    assert ines.get(f"{API}/plans/{ids[0]}/picture").status_code == 404
    assert server.client(key=server.key("ursula", sites=[SITE])).get(f"{site}/layout").status_code == 404

    points = [{"x_m": 0, "y_m": 0, "lat": 49.2, "lon": 18.75}, {"x_m": 0, "y_m": 111, "lat": 49.201, "lon": 18.75}]
    assert ines.put(f"{site}/georeference", json={"points": points}).status_code == 200
    stored = ines.post(f"{site}/scans", json={"scans": scans[:2]}).json()
    ines.delete(f"{site}/imports/{stored['id']}")
    assert ines.get(f"{site}/layout").json()["control_points"] == points
    assert ines.delete(site).status_code == 204


def test_fixes_name_places_as_they_are_drawn_renamed_merged_and_erased(server, scans):
    ines, ursula = server.client("ines"), server.client("ursula")

    def place_of(scan):
        server.wait_for_map()
        return ursula.post("/api/v1/locate", json=scan).json()["position"]["place"]

    def places():
        return {place["name"]: place["scans"] for place in ines.get(f"{API}/places").json()["items"]}

    east = {"place": "dock", "floor": "0", "corners": [[32, -1], [50, -1], [50, 25], [32, 25]]}
    crossed = [[0, 0], [9, 9], [9, 0], [0, 9]]
    assert ines.post(f"{API}/outlines", json=east | {"corners": crossed}).status_code == 422
    ines.post(f"{API}/outlines", json=east)
    ines.post(f"{API}/outlines", json=east | {"place": "roof", "floor": "1"})
    assert places() == {"dock": 48, "hall": 48, "lab": 48, "roof": 0}
    assert place_of(scans[-1]) == "dock"

    assert ines.patch(f"{API}/places", json={"place": "lab", "name": "dock"}).status_code == 409
    ines.patch(f"{API}/places", json={"place": "lab", "name": "wet lab"})
    assert place_of(scans[0]) == "wet lab"
    assert ines.post(f"{API}/scans", json={"scans": as_json(office()[0])}).json()["added"] == 0
    ines.patch(f"{API}/places", json={"place": "dock", "name": "wet lab", "merge": True})
    assert places() == {"wet lab": 96, "hall": 48, "roof": 0}
    ines.delete(f"{API}/outlines", params={"place": "wet lab"})
    assert place_of(scans[-1]) == "hall"


def test_a_log_is_joined_to_taps_and_joining_again_replaces_it(server, scans):
    ines = server.client("ines")
    trace = [{"time": at(s), "position": {"x_m": x_m, "y_m": 1, "floor": "9"}} for s, x_m in ((0, 0), (10, 20))]
    assert ines.post(f"{API}/tap-logs", json={"name": "walk", "traces": [trace[::-1]]}).status_code == 422
    log = ines.post(f"{API}/tap-logs", json={"name": "walk", "traces": [trace]}).json()
    file = lines({"time": at(s), "wifi": scan["wifi"]} for s, scan in zip((2, 4, 60), scans, strict=False))

    def join(offset_s):
        answer = ines.post(f"{API}/tap-logs/{log['id']}/scans", params={"offset_s": offset_s}, content=file).json()
        return answer, ines.get(f"{API}/layout").json()["levels"][-1]

    joined, level = join(0)
    assert (joined["scans"], joined["outside"], level["extent"]) == (2, 1, [4, 1, 8, 1])
    assert join(5)[1] == {"floor": "9", "scans": 2, "extent": [14, 1, 18, 1]}
    refusal, level = join(3600)
    assert "time zone" in refusal["error"]["message"] and level["scans"] == 2


def test_acceptance_counts_as_a_reference_does_and_leaves_out_surveyed_scans(server, scans):
    ines = server.client("ines")
    assert ines.get(f"{API}/acceptance").status_code == 409
    test = [scan | {"device": "ab"[number % 2]} for number, scan in enumerate(scans)]
    test[0]["wifi"] = []
    test[1]["position"] = test[1]["position"] | {"floor": "7"}
    walk = ines.post(f"{API}/files?use=test", content=lines([*test, *as_json(office()[0][:3])])).json()
    assert ines.get(f"{API}/layout").json()["scans"] == len(office()[0])

    fixes = server.client("ursula").post("/api/v1/locate/batch", json={"scans": test}).json()["fixes"]
    met = np.array([
        (found := fix.get("position", {})).get("floor") == scan["position"]["floor"]
        and np.hypot(*(found[axis] - scan["position"][axis] for axis in ("x_m", "y_m"))) <= 3
        for scan, fix in zip(test, fixes, strict=True)
    ])  # fmt: skip
    report = ines.get(f"{API}/acceptance", params={"within_m": 3, "share": 0.99}).json()
    assert 0 < met.mean() < 0.96 and not report["overall"]["passed"] and report["also_surveyed"] == 3
    assert [each["within"] for each in report["devices"]] == pytest.approx([met[::2].mean(), met[1::2].mean()])
    assert [spot[-1] for spot in report["spots"]] == met.tolist()
    ines.delete(f"{API}/test-walks/{walk['id']}")
    assert ines.get(f"{API}/test-walks").json()["items"] == []


def test_heat_maps_show_a_hole_a_transmitter_and_errors_that_go_out_of_date(server):
    ines, site = server.client("ines"), "/api/v1/sites/holed"
    survey = [s for s in as_json(office()[0]) if np.hypot(s["position"]["x_m"] - 30, s["position"]["y_m"] - 12) > 8]
    stored = ines.post(f"{site}/scans", json={"scans": survey}).json()

    def heat(kind, **query):
        return ines.get(f"{site}/heat/{kind}", params={"floor": "0", **query}).json()

    coverage = heat("coverage")
    assert (coverage["cell_m"], set(coverage["value"]), sum(coverage["scans"])) == (4, {2}, len(survey))
    assert coverage["suggested"][0] == pytest.approx([30, 12], abs=3)
    assert heat("coverage", floor="none")["east"] == []

    router = survey[0]["wifi"][0]["id"]
    levels_dbm = [each["rssi_dbm"] for scan in survey[:2] for each in scan["wifi"] if each["id"] == router]
    assert heat("signal", transmitter=router.upper())["value"][0] == np.mean(levels_dbm)
    assert "never heard" in heat("signal", transmitter="stranger")["error"]["message"]

    assert heat("error")["metrics"] is None
    mean_m = ines.post(f"{site}/cross-validation").json()["mean_m"]
    errors = heat("error")
    assert errors["current"] and errors["heat"]["suggested"]
    assert 1 < mean_m == pytest.approx(np.mean(errors["heat"]["value"]), abs=0.1)
    ines.delete(f"{site}/imports/{stored['id']}")
    assert not heat("error")["current"]
