import gzip
import json

import pytest
from support.servers import SITE, as_json, eventually, in_thread, office, refusal

from radiofix.client import ApiError, Client
from radiofix.server.routes import surveys as routes
from radiofix.service.surveys import contributions

OFFICE = f"/api/v1/sites/{SITE}"


def exported(client, site=SITE):
    return [
        json.loads(line) for line in gzip.decompress(client.get(f"/api/v1/sites/{site}/scans").content).splitlines()
    ]


def test_an_upload_reaches_every_worker_with_no_further_step_and_can_be_undone(server, scans):
    installer, survey = server.client("ines"), as_json(office()[0])
    with in_thread(server.location) as other:
        stored = installer.post("/api/v1/sites/annex/scans?source=monday", json={"scans": survey})
        assert (stored.status_code, stored.json()["added"]) == (201, len(survey))

        def statuses():
            answers = (
                each.client("ursula").post("/api/v1/locate?site=annex", json=scans[0]) for each in (server, other)
            )
            return {answer.json()["status"] for answer in answers}

        eventually(lambda: statuses() == {"ok"})
        assert exported(installer, "annex") == survey
        (listed,) = installer.get("/api/v1/sites/annex/imports").json()["items"]
        assert (listed["id"], listed["source"]) == (stored.json()["id"], "monday")
        assert installer.delete(f"/api/v1/sites/annex/imports/{listed['id']}").json() == {"removed": len(survey)}
        eventually(lambda: statuses() == {"no_fix"})


def test_a_bad_upload_stores_nothing_and_a_repeated_one_adds_nothing(server, scans):
    installer, count = server.client("ines"), len(office()[0])
    assert refusal(installer.post(f"{OFFICE}/scans", json={"scans": [scans[0], {}]})) == (422, "scans[1].position")
    assert installer.post(f"{OFFICE}/scans", json={"scans": [{"position": {"lat": 1, "lon": 1}}]}).status_code == 422
    assert installer.get(OFFICE).json()["scans"] == count
    odd = scans[0] | {"wifi": [{"id": "a", "rssi_dbm": 0}, {"id": "b", "rssi_dbm": -50, "ssid": "x_nomap"}]}
    lines = gzip.compress("\n".join(map(json.dumps, [*scans[:2], odd])).encode())
    headers = {"Content-Type": "application/x-ndjson"}
    first, again = (installer.post(f"{OFFICE}/scans", content=lines, headers=headers).json() for _ in range(2))
    assert (first["added"], again["added"], sum(first["dropped"].values())) == (3, 0, 2)
    assert exported(installer)[-1]["wifi"] == []


def test_an_upload_is_read_in_parts_and_is_still_all_or_none(sqlite_server, monkeypatch):
    survey = as_json(office()[0])[:40]
    monkeypatch.setattr(contributions, "_BLOCK_BYTES", 1000)
    with Client(sqlite_server.url, key=sqlite_server.key("ines")) as client:
        for bad, field in (({}, "scans[40].position"), ({"gnss": {"lat": 91, "lon": 0}}, "scans[40].gnss.lat")):
            with pytest.raises(ApiError) as refused:
                client.upload("annex", [*survey, bad])
            assert refused.value.field == field
        for module, size in ((contributions, 10_000), (routes, 100)):  # once inflated, and as sent
            with monkeypatch.context() as patch:
                patch.setattr(module, "MAX_UPLOAD_BYTES", size)
                with pytest.raises(ApiError) as refused:
                    client.upload("annex", survey)
            assert refused.value.status == 413
        assert client.upload("annex", iter(survey)).added == 40
    assert exported(sqlite_server.client("ines"), "annex") == survey


def test_a_survey_may_be_larger_than_any_body_that_is_held_in_memory(sqlite_server, scans):
    installer = sqlite_server.client("ines")
    for route, scan in (("scans", scans[0]), ("files", scans[1])):
        body = [b" " * 2**20 + b"\n"] * 65 + [json.dumps(scan).encode()]
        answer = installer.post(f"{OFFICE}/{route}", content=body, headers={"Content-Type": "application/x-ndjson"})
        assert answer.json()["added"] == 1


def test_contributions_are_nobodys_track(server, scans):
    user, installer = server.client("ursula"), server.client("ines")
    walk = [
        scan | {"time": f"2026-03-04T09:15:{at:02}Z", "device": "phone", "trace": "walk", "extra": {"user": "ursula"}}
        for at, scan in enumerate(scans[:12])
    ]
    assert user.post(f"{OFFICE}/scans", json={"scans": walk}).status_code == 403
    installer.put(f"{OFFICE}/policy", json={"contributions": True})
    for scan in walk:
        assert user.post(f"{OFFICE}/scans", json={"scans": [scan]}).status_code == 201
    assert user.post("/api/v1/sites/mine/scans", json={"scans": walk}).status_code == 403
    kept = exported(installer)[len(office()[0]) :]
    assert {(*sorted(scan), scan["time"]) for scan in kept} == {("position", "time", "wifi", "2026-03-04T00:00:00Z")}
    order = [scan["position"]["x_m"] for scan in kept]
    assert order != sorted(order) == [scan["position"]["x_m"] for scan in walk]
    pooled = installer.get(f"{OFFICE}/imports").json()["items"][1:]
    assert sum(each["scans"] for each in pooled) == 12
    assert all(each["time"].endswith("T00:00:00Z") for each in pooled)
    assert "survey.import" not in server.client("adam").get("/api/v1/audit").text


def test_a_site_is_described_georeferenced_renamed_and_deleted(server, scans):
    installer, user = server.client("ines"), server.client("ursula")
    assert [each["name"] for each in user.get(f"{OFFICE}/places").json()["items"]] == ["hall", "lab"]
    transmitters = installer.get(f"{OFFICE}/transmitters?limit=2").json()
    assert (len(transmitters["items"]), transmitters["next"]) == (2, 2)
    points = [{"x_m": 0, "y_m": 0, "lat": 49.2, "lon": 18.75}, {"x_m": 0, "y_m": 111.2, "lat": 49.201, "lon": 18.75}]
    assert abs(installer.put(f"{OFFICE}/georeference", json={"points": points}).json()["scale"] - 1) < 0.01
    assert installer.patch(OFFICE, json={"name": "tête à tête"}).status_code == 204
    fix = user.post("/api/v1/locate", json=scans[0]).json()
    assert (fix["site"], round(fix["position"]["lat"], 2)) == ("tête à tête", 49.2)
    assert installer.delete("/api/v1/sites/tête à tête").status_code == 204
    assert user.post("/api/v1/locate", json=scans[0]).json()["status"] == "no_fix"
    actions = [each["action"] for each in server.client("adam").get("/api/v1/audit?limit=3").json()["items"]]
    assert actions == ["site.delete", "site.rename", "site.georeference"]
