import gzip
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import run_in_process
from support.servers import SITE, eventually
from support.town import TIME_MS, TOWN, access_points, error_m, report, towers, town, town_server

from radiofix.formats import quality
from radiofix.formats.vendors import ichnaea
from radiofix.integrations import geosubmit
from radiofix.integrations.geosubmit import BAD_REQUESTS, FIRST_SITE
from radiofix.service import Database
from radiofix.service.surveys.imports import survey_batches

SUBMIT = "/v2/geosubmit"
MIDNIGHT_MS = TIME_MS // 86_400_000 * 86_400_000


@pytest.fixture
def outdoors(database_location):
    with town_server(database_location) as running:
        yield running


def stored(server, site=FIRST_SITE):
    with Database(server.location) as database:
        return [scan for batch in survey_batches(database, site) for scan in batch]


def summary(server, site):
    return server.client("ines").get(f"/api/v1/sites/{site}/submissions").json()


def as_neostumbler(client, items):
    """Always gzipped, and with no length."""
    packed = gzip.compress(json.dumps({"items": items}).encode())
    return client.post(SUBMIT, content=iter([packed[:100], packed[100:]]), headers={"Content-Encoding": "gzip"})


def test_neostumbler_maps_a_new_town_and_uploads_it_again(server):
    phone, (survey, drive) = server.client(), town()
    phone.params = {"key": server.key("ines")}
    items = [report(scan, TIME_MS + 1000 * at, source="gps", speed=8.2, heading=91.0) for at, scan in enumerate(survey)]
    response = as_neostumbler(phone, items)
    assert (response.status_code, response.content) == (200, b"{}")
    assert len(stored(server)) == len(survey)
    reduced = [report(scan, MIDNIGHT_MS, source="gps", speed=8.0, heading=90.0) for scan in survey]
    random.Random(0).shuffle(reduced)
    for again in (items, reduced[:100], reduced):
        assert as_neostumbler(phone, again).status_code == 200
    kept = stored(server)
    assert len(kept) == len(survey)
    assert {(scan.time.timestamp() * 1000, scan.heading_deg) for scan in kept} == {(MIDNIGHT_MS, None)}
    counts = summary(server, FIRST_SITE)
    assert (counts["added"], counts["repeated"], counts["accuracy"]) == (len(survey), 2 * len(survey) + 100, [])
    asking, body = server.client(key=server.key("ursula")), {"wifiAccessPoints": access_points(drive[10])}
    eventually(lambda: asking.post("/v1/geolocate", json=body).is_success)


def test_the_running_accuracy_is_that_of_new_reports_without_their_fix(outdoors):
    drive, asking = town()[1], outdoors.client(key=outdoors.key("ursula"))
    answers = [asking.post("/v1/geolocate", json=report(scan)).json() for scan in drive]
    errors_m = np.array([error_m(scan, *each["location"].values()) for scan, each in zip(drive, answers, strict=True)])
    new_ground = report(drive[0]) | {
        "cellTowers": [],
        "wifiAccessPoints": [{"macAddress": "00005e005310", "signalStrength": -60}],
    }
    for _ in range(2):
        as_neostumbler(outdoors.client(key=outdoors.key("ines", sites=[TOWN])), [*map(report, drive), new_ground])
    counts = summary(outdoors, TOWN)
    (day,), sources = counts["days"], counts["accuracy"]
    assert (counts["unlocated"], day["located"], day["added"]) == (1, len(drive), len(drive) + 1)
    assert sum(each["mean_m"] * each["located"] for each in sources) / len(drive) == pytest.approx(
        errors_m.mean(), abs=0.1
    )
    assert day["median_m"] == pytest.approx(np.percentile(errors_m, 50, method="inverted_cdf"), rel=0.04)
    within = sum(error <= each["accuracy"] for error, each in zip(errors_m, answers, strict=True))
    assert round(sum(each["within_radius"] * each["located"] for each in sources)) == within


def test_bad_entries_never_fail_a_batch_and_are_shown(sqlite_server):
    good, *others = town()[1][:5]
    items = [
        None, 7, {}, {"position": {"latitude": "north"}},
        report(others[0], accuracy=5000),
        report(others[1], age=600_000),
        report(others[2], latitude=float("nan")),
        report(good, TIME_MS // 1000) | {"bluetoothBeacons": [{"macAddress": "?"}, []], "carrier": "\ud800\0"},
    ]  # fmt: skip
    phone = sqlite_server.client(key=sqlite_server.key("ines"))
    assert as_neostumbler(phone, items).status_code == as_neostumbler(phone, []).status_code == 200
    for body in (b"", b'{"items": {}}'):
        assert phone.post(SUBMIT, content=body).json()["error"]["errors"][0]["reason"] == "parseError"
    counts = summary(sqlite_server, FIRST_SITE)
    assert (counts["reports"], counts["added"], len(stored(sqlite_server))) == (8, 1, 1)
    skipped, heard = counts["skipped"], [len(each["wifi"]) + len(each["cell"]) for each in others]
    assert (skipped[ichnaea.NO_POSITION], skipped[ichnaea.NO_ADDRESS], skipped[BAD_REQUESTS]) == (5, 1, 2)
    assert [skipped[quality.POOR_FIX], skipped[quality.STALE_FIX]] == heard[:2]
    shown = run_in_process("submissions", FIRST_SITE, "--db", sqlite_server.location).out
    assert "8 reports in 30 days: 1 added" in shown and quality.STALE_FIX in shown


def test_tower_collector_and_geoclue(sqlite_server):
    first, second, third, fourth = town()[1][:4]
    phone = sqlite_server.client()
    phone.params = {"key": sqlite_server.key("ines")}
    cells = towers(first, signalStrength=None, asu=45, serving=1, arfcn=1650)
    cells_only = {"timestamp": TIME_MS, "position": report(first)["position"], "cellTowers": cells}
    assert phone.post(SUBMIT, json={"items": [cells_only]}).status_code == 200
    geoclue = report(second, altitude=40.0) | {"wifiAccessPoints": access_points(second, frequency=2437, age=1000)}
    assert phone.post(SUBMIT, json={"items": [geoclue]}, headers={"X-Nickname": "laptop7"}).status_code == 200
    for scan, path, status in ((third, SUBMIT, 200), (fourth, "/v1/submit", 204)):
        wifi = [{"key": each["id"], "signal": each["rssi_dbm"], "frequency": 2437} for each in scan["wifi"]]
        old = {"lat": scan["position"]["lat"], "lon": scan["position"]["lon"], "time": "2025-10-09T08:53:20Z"}
        assert phone.post(path, json={"items": [old | {"radioType": "gsm", "wifi": wifi}]}).status_code == status
    by_lon = {scan.position.lon: scan for scan in stored(sqlite_server)}
    kept = [by_lon[scan["position"]["lon"]] for scan in (first, second, third, fourth)]
    assert {(each.id, each.rssi_dbm) for each in kept[0].cell} == {(each["id"], -95) for each in first["cell"]}
    assert [len(each.wifi) for each in kept[1:]] == [len(each["wifi"]) for each in (second, third, fourth)]


def test_a_key_submits_only_to_its_one_geographic_site(outdoors):
    def refusal(name, **limits):
        response = as_neostumbler(outdoors.client(key=outdoors.key(name, **limits)), [report(town()[1][0])])
        return response.status_code == 400 and response.json()["error"]["message"]

    assert "no geographic site" in refusal("ines", sites=[SITE])
    assert "scope" in refusal("ursula", scopes=["locate"])
    assert "takes contributions" in refusal("ursula")
    assert len(stored(outdoors, TOWN)) == len(town()[0])
    installer = outdoors.client("ines")
    installer.put(f"/api/v1/sites/{TOWN}/policy", json={"contributions": True}).raise_for_status()
    assert not refusal("ursula")
    assert run_in_process("sites", "add", "village", "--db", outdoors.location).code == 0
    assert not refusal("ines", sites=[SITE, "village"])
    assert "town, village" in refusal("ines")
    assert (len(stored(outdoors, TOWN)), len(stored(outdoors, "village"))) == (len(town()[0]) + 1, 1)


def test_simultaneous_first_submissions_all_arrive(server, monkeypatch):
    """Each finds no site before any has made it, and the first then fills it."""
    phone, survey = server.client(key=server.key("ines")), town()[0]
    monkeypatch.setattr(geosubmit, "named_site", lambda *_: None)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda scan: phone.post(SUBMIT, json={"items": [report(scan)]}), survey[:8])
        assert [each.status_code for each in answers] == [200] * 8
    assert len(stored(server)) == 8


def test_reports_from_home_do_not_make_its_own_site_ambiguous(server, scans):
    phone, at_home = server.client(key=server.key("ines")), {"position": {"lat": 12.5, "lon": 45.25}, "cell": []}
    items = [report(scan | at_home, time.time() * 1000 - 1024 * 7 * 86_400_000) for scan in scans[::4]]
    phone.post(SUBMIT, json={"items": items}).raise_for_status()
    ursula, body = server.client("ursula"), {"wifiAccessPoints": access_points(scans[0])}
    eventually(lambda: ursula.post("/v1/geolocate", json=body).is_success)
    fixes = [ursula.post("/api/v1/locate", json=scan).json() for scan in scans[::4]]
    assert {each.get("site") for each in fixes} == {SITE}
    assert all(time.time() - each.time.timestamp() < 2 * 86_400 for each in stored(server))  # despite the rollover
