"""Why there is no fix, and who may learn it."""

import re
from pathlib import Path

from support.servers import SITE, as_json, eventually, office

from radiofix import background
from radiofix.model.fixes import REASONS, Reason
from radiofix.server import web
from radiofix.service import Database
from radiofix.service.refusals import LIFETIME_US
from radiofix.store import clock, rows
from radiofix.store.tables.devices import refusals

EXPLAIN = "/api/v1/locate?explain"
REFUSALS = "/api/v1/me/refusals"


def from_afar(scans):
    """The office's access points and one other, at levels that no spot of it hears together."""
    ids = {each["id"] for scan in (scans[0], scans[-1]) for each in scan["wifi"]}
    return {"wifi": [{"id": each, "rssi_dbm": -20 if at % 2 else -90} for at, each in enumerate([*sorted(ids), "x"])]}


def test_every_reason_has_words():
    codes = {each.name.lower() for each in Reason if each}
    labels = re.search(r"const REASONS = {(.*?)}", (Path(web.__file__).parent / "static/words.js").read_text(), re.S)
    assert set(REASONS) == set(re.findall(r"(\w+): ", labels[1])) == codes


def test_a_scan_from_beyond_the_survey_gets_its_cause_and_the_best_guess(shared_server, scans):
    ursula = shared_server.client("ursula")
    fix = ursula.post(EXPLAIN, json=from_afar(scans)).json()
    assert fix["reason"] == "outside_survey"
    assert "The map knows 8 of the 9 that were heard" in fix["explanation"]["cause"]
    (guess,) = fix["explanation"]["candidates"]
    assert guess["position"] == ursula.post("/api/v1/locate?always", json=from_afar(scans)).json()["position"]


def test_an_ambiguous_scan_names_its_sites_but_one_router_names_none(sqlite_server, scans):
    ursula = sqlite_server.client("ursula")
    sqlite_server.client("ines").post("/api/v1/sites/copy/scans", json={"scans": as_json(office()[0])})
    eventually(lambda: ursula.post(EXPLAIN, json=scans[0]).json().get("reason") == "ambiguous_site")
    explanation = ursula.post(EXPLAIN, json=scans[0]).json()["explanation"]
    assert {each["site"] for each in explanation["candidates"]} == {"copy", SITE}
    lone = ursula.post(EXPLAIN, json={"wifi": scans[0]["wifi"][:1]})
    assert lone.json()["explanation"]["cause"]
    assert not re.search(f"copy|{SITE}|x_m", lone.text)


def test_one_router_of_a_private_site_is_explained_as_it_was_located(sqlite_server, scans):
    sqlite_server.client("ines").put(f"/api/v1/sites/{SITE}/policy", json={"single_transmitter": True})
    fix = sqlite_server.client("ursula").post(f"{EXPLAIN}&always", json={"wifi": scans[0]["wifi"][:1]}).json()
    assert (fix["status"], fix["explanation"]["modules"][0]["verdict"]) == ("ok", "used")


def test_dropped_readings_are_counted(shared_server):
    scan = {"wifi": [{"id": "a", "rssi_dbm": 58}, {"id": "b", "rssi_dbm": -50, "ssid": "b_nomap"}]}
    explanation = shared_server.client("ursula").post(EXPLAIN, json=scan).json()["explanation"]
    assert explanation["dropped"] == {"impossible readings": 1, "readings of networks named _nomap": 1}
    assert "no usable reading" in explanation["cause"]


def test_a_map_that_is_still_being_built_is_named(server, scans, monkeypatch):
    def building(client):
        return client.post(EXPLAIN, json=scans[0]).json()["explanation"].get("building")

    ursula, limited = server.client("ursula"), server.client(key=server.key("ursula", sites=[SITE]))
    with monkeypatch.context() as slow:
        slow.setattr(background, "_rebuild_maps", lambda *_: None)
        server.client("ines").post("/api/v1/sites/annex/scans", json={"scans": scans[:5]})
        assert (building(ursula), building(limited)) == (["annex"], None)
    eventually(lambda: not building(ursula))


def test_a_refused_scan_is_kept_briefly_for_the_owner_of_a_followed_device(server, scans):
    def refused(client):
        return [each["device"] for each in client.get(REFUSALS).json()["items"]]

    ursula, adam, scan = server.client("ursula"), server.client("adam"), from_afar(scans)
    adam.post("/api/v1/assets", json={"assets": [{"name": "cart", "readers": [{"user": "ursula"}]}]})
    gateway = server.client(key=adam.post("/api/v1/me/keys", json={"gateway": True}).json()["secret"])
    gateway.post("/api/v1/locate?device=cart", json=scan)
    ursula.post("/api/v1/locate?device=unfollowed", json=scan)
    ursula.post("/api/v1/locate?follow&device=phone", json=scans[0])
    for device in ("phone", "watch"):
        ursula.post(f"/api/v1/locate?follow&device={device}", json=scan)
    eventually(lambda: refused(ursula) == ["watch", "phone"])
    kept = ursula.get(REFUSALS).json()["items"][0]
    assert kept["reason"] == ursula.post(EXPLAIN, json=kept["scan"]).json()["reason"] == "outside_survey"
    assert ursula.get("/api/v1/me/devices").json()["items"][0]["latest"]["fix"]["status"] == "ok"

    assert refused(server.client("umar")) == refused(server.client(key=server.key("ursula", sites=[SITE]))) == []
    assert refused(server.client(key=server.key("ursula", device="watch"))) == ["watch"]
    ursula.delete("/api/v1/me/devices/watch")
    with Database(server.location) as database:
        with database.read() as connection:
            assert rows.count(connection, refusals) == 1
        background.sweep(database, clock.now_us() + LIFETIME_US)
        with database.read() as connection:
            assert rows.count(connection, refusals) == 0
