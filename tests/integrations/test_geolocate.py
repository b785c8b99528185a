"""One test for each client, with requests of its shape and what it needs of the reply."""

import gzip
import json
import re

import googlemaps
import numpy as np
import pytest
from support.servers import SITE, eventually
from support.town import (
    LTE,
    NR,
    TOWN,
    access_points,
    as_firmware,
    error_m,
    gateway_key,
    towers,
    town,
    town_server,
    unread,
)

from radiofix.model.ids import IDENTIFY, Radio, text_key
from radiofix.model.records import from_records
from radiofix.model.towers import TOWER
from radiofix.service import Database
from radiofix.service.surveys.imports import Upload, import_surveys

LOCATE = "/v1/geolocate"
NOT_FOUND = {"domain": "geolocation", "reason": "notFound", "message": "Not found"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with town_server(str(tmp_path_factory.mktemp("town") / "radiofix.db")) as running:
        running.secret = running.key("ursula")
        running.ask = running.client()
        running.ask.params = {"key": running.secret}
        yield running


@pytest.fixture
def scan():
    return town()[1][10]


def near(scan, answer, limit_m=60):
    """What every client needs: numbers, and no member that it would take for a failure."""
    assert list(answer) == ["location", "accuracy"]
    assert list(answer["location"]) == ["lat", "lng"]
    assert answer["accuracy"] > 0
    return error_m(scan, *answer["location"].values()) < limit_m


def reason(response):
    error = response.json()["error"]
    assert error["code"] == response.status_code
    assert isinstance(error["message"], str)
    return response.status_code, error["errors"][0]["domain"], error["errors"][0]["reason"]


def test_the_answer_is_that_of_our_own_api(server):
    for scan in town()[1][::8]:
        body = {"wifiAccessPoints": access_points(scan), "cellTowers": towers(scan)}
        lists = {
            radio: [each | {"rssi_dbm": round(each["rssi_dbm"])} for each in scan[radio]] for radio in ("wifi", "cell")
        }
        own = server.client(key=server.secret).post("/api/v1/locate", json=lists).json()
        location = {"lat": own["position"]["lat"], "lng": own["position"]["lon"]}
        assert server.ask.post(LOCATE, json=body).json() == {"location": location, "accuracy": own["radius_m"]}


def test_geoclue(server, scan):
    cell = towers(scan)[0]
    del cell["signalStrength"]
    body = {"radioType": cell.pop("radioType"), "cellTowers": [cell]}
    assert near(scan, server.ask.post(LOCATE, json=body).json(), 400)
    body["wifiAccessPoints"] = access_points(scan, age=2000, ssid="Larch")
    assert near(scan, server.ask.post(LOCATE, json=body).json())
    assert server.ask.post(LOCATE, json={}).status_code == 404


def test_neostumbler(server, scan):
    beacons = [{"macAddress": "00:00:5e:00:53:a7", "signalStrength": None, "beaconType": 533}]
    neighbour = {"radioType": "lte", "mobileCountryCode": None, "primaryScramblingCode": 211, "signalStrength": -101}
    body = {"considerIp": False, "bluetoothBeacons": beacons, "wifiAccessPoints": access_points(scan)}
    assert near(scan, server.ask.post(LOCATE, json=body | {"cellTowers": [neighbour, *towers(scan)]}).json())


def test_microg(server, scan):
    wifi = access_points(scan, age=900, channel=36, frequency=5180, ssid="Larch")
    body = {"considerIp": False, "fallbacks": {"lacf": False, "ipf": False}, "wifiAccessPoints": wifi}
    assert near(scan, server.ask.post(LOCATE, json=body).json())
    stranger = towers({"cell": [{"id": LTE + "99", "rssi_dbm": -90}]})
    answer = server.ask.post(LOCATE, json={"fallbacks": {"lacf": True, "ipf": False}, "cellTowers": stranger}).json()
    assert (answer.pop("fallback"), answer["accuracy"]) == ("lacf", 50_000)
    assert near(scan, answer, 400)
    assert server.ask.post(LOCATE, json={"fallbacks": {"lacf": False}, "cellTowers": stranger}).status_code == 404


@pytest.mark.parametrize("age_ms", [61_000, 7_200_000, 3 * 10**9])
def test_an_old_scan_is_answered_but_not_learnt_from(server, scan, age_ms, monkeypatch):
    monkeypatch.setattr(server.app.worker.traffic, "add", (observed := []).append)
    for name, entries in (("wifiAccessPoints", access_points), ("cellTowers", towers)):
        old = server.ask.post(LOCATE, json={name: entries(scan, age=age_ms)}).json()
        assert not observed
        assert old == server.ask.post(LOCATE, json={name: entries(scan, age=2000)}).json() and near(scan, old, 400)
        assert observed.pop()
    fresh_stranger = {"macAddress": "00:00:5e:00:53:10", "signalStrength": -50, "age": 0}
    body = {"wifiAccessPoints": [fresh_stranger, *access_points(scan, age=age_ms)]}
    assert near(scan, server.ask.post(LOCATE, json=body).json()) and not observed


def test_a_gateway_keys_device_is_not_followed(server, scan):
    van = server.client(key=gateway_key(server, device="van").secret)
    assert near(scan, van.post(LOCATE, json={"wifiAccessPoints": access_points(scan, age=600_000)}).json())
    server.app.worker.write_buffer.write_fixes()
    assert not any(each["latest"] for each in server.client("ursula").get("/api/v1/me/assets").json()["items"])


def test_addresses_without_levels_are_answered_with_a_wide_radius(server):
    for scan in town()[1][::4]:
        bare = [{"macAddress": each["id"]} for each in scan["wifi"]]
        answer = server.ask.post(LOCATE, json={"wifiAccessPoints": bare}).json()
        assert near(scan, answer, answer["accuracy"]) and answer["accuracy"] >= 100
        mostly_measured = server.ask.post(LOCATE, json={"wifiAccessPoints": [bare[0], *access_points(scan)[1:]]}).json()
        assert near(scan, mostly_measured) and mostly_measured["accuracy"] < 100
    assert server.ask.post(LOCATE, json={"wifiAccessPoints": bare[:1]}).status_code == 404
    eventually(lambda: unread(server).get("Geolocate: readings without a level"))


def test_firefox(server, scan):
    headers = {"Content-Type": "application/json; charset=UTF-8"}
    empty = server.ask.post(LOCATE, content=b"", headers=headers)
    assert empty.json() == {"error": {"errors": [NOT_FOUND], "code": 404, "message": "Not found"}}
    wifi = access_points(scan, lambda mac: mac.replace(":", "-"))
    assert near(scan, server.ask.post(LOCATE, json={"wifiAccessPoints": wifi}, headers=headers).json())


def test_traccar_calls_every_cell_gsm(server, scan):
    labelled = server.ask.post(LOCATE, json={"cellTowers": towers(scan)}).json()
    untyped = [{name: value for name, value in each.items() if name != "radioType"} for each in towers(scan)]
    body = {"radioType": "gsm", "considerIp": False, "cellTowers": untyped}
    assert server.ask.post(LOCATE, json=body).json() == labelled
    levels = [each | {"signalStrength": -18} for each in untyped]
    assert near(scan, server.ask.post(LOCATE, json=body | {"cellTowers": levels}).json(), 400)
    elsewhere = {"cellTowers": [untyped[0] | {"locationAreaCode": 4100, "cellId": 7}]}
    assert server.ask.post(LOCATE, json=body | elsewhere).json()["fallback"] == "lacf"
    assert reason(server.client().post(f"{LOCATE}?key=null", json=body)) == (400, "usageLimits", "keyInvalid")


def test_googlemaps(server, scan, monkeypatch):
    # The client's own `base_url` does not reach this call, which would go to Google.
    monkeypatch.setattr(googlemaps.geolocation, "_GEOLOCATION_BASE_URL", server.url)
    client = googlemaps.Client(f"AIza{server.secret}", retry_timeout=5)
    with client.session as session:
        session.trust_env = False
        cells = [{name: str(value) for name, value in each.items()} for each in towers(scan)]
        assert near(scan, client.geolocate("244", "77", "lte", "Demo", False, cells, access_points(scan)))
        assert client.geolocate(consider_ip=True)["error"]["errors"] == [NOT_FOUND]
        client.key = "AIza-wrong"
        with pytest.raises(googlemaps.exceptions.ApiError, match="keyInvalid"):
            client.geolocate()


def test_esp_firmware(server, scan):
    wifi = access_points(scan, str.upper, channel=6, signalToNoiseRatio=0)
    quoted = [each | {"signalStrength": str(each["signalStrength"])} for each in wifi]
    for entries in (wifi, quoted):
        body = json.dumps(
            {"considerIP": False, "homeMobileCountryCode": 999, "cellTowers": [], "wifiAccessPoints": entries}
        )
        reply = as_firmware(server, f"/geolocation/v1/geolocate?key={server.secret}", body.encode()).decode()
        assert reply.startswith("HTTP/1.1 200 OK\r\n")
        assert ("chunked" in reply, "content-length" in reply) == (False, True)
        lat, lng, accuracy = (float(re.search(f'"{name}":([-\\d.]+)', reply)[1]) for name in ("lat", "lng", "accuracy"))
        assert error_m(scan, lat, lng) < 60 and accuracy > 0


def test_cells_that_say_little_give_a_wide_radius(server, scan):
    for level_dbm in (None, -33):
        answer = server.ask.post(LOCATE, json={"cellTowers": towers(scan, signalStrength=level_dbm)}).json()
        assert near(scan, answer, 400) and 1000 <= answer["accuracy"] < 50_000


def test_a_5g_cell_is_known_by_either_field(server, scan):
    (cell,) = towers({"cell": [{"id": NR, "rssi_dbm": -90}]})
    googles = {"newRadioCellId" if name == "cellId" else name: value for name, value in cell.items()}
    first, second = (server.ask.post(LOCATE, json={"cellTowers": [each]}).json() for each in (cell, googles))
    assert near(scan, first, 400) and first == second


def test_gzip_chunks_and_other_methods(server, scan):
    packed = gzip.compress(json.dumps({"wifiAccessPoints": access_points(scan)}).encode())
    headers = {"Content-Encoding": "gzip", "Origin": "https://app.example"}
    for method in ("POST", "GET"):
        response = server.ask.request(method, LOCATE, content=iter([packed[:9], packed[9:]]), headers=headers)
        assert near(scan, response.json())
        assert response.headers["Access-Control-Allow-Origin"] == "*"
    assert server.client().options(LOCATE).headers["Access-Control-Max-Age"] == "2592000"
    assert server.ask.put(LOCATE).status_code == 405


def test_errors_are_those_of_the_protocol(server):
    for body in (b"{", b"[]", b"\x1f\x8bnot gzip", b"[" * 100_000, b" " * 2**21):
        assert reason(server.ask.post(LOCATE, content=body)) == (400, "global", "parseError")
    for key in ("", "wrong", server.key("ines")):
        assert reason(server.client().post(f"{LOCATE}?key={key}")) == (400, "usageLimits", "keyInvalid")
    limited = server.client(key=server.key("umar", rate_per_s=0.01))
    assert [reason(limited.post(LOCATE)) for _ in range(2)] == [
        (404, "geolocation", "notFound"),
        (403, "usageLimits", "dailyLimitExceeded"),
    ]


def test_what_is_not_answered(server, scan):
    """One router, alone or padded; networks that opted out; a cell with no area; a site beyond the key; an address."""
    one, invented = access_points(scan)[:1], [{"macAddress": "00:00:5e:00:53:10", "signalStrength": -50}]
    for body in (
        {"wifiAccessPoints": one},
        {"wifiAccessPoints": one + invented},
        {"wifiAccessPoints": access_points(scan, ssid="Larch_nomap")},
        {"cellTowers": [each | {"locationAreaCode": None} for each in towers(scan)]},
        {"considerIp": True, "fallbacks": {"ipf": True}},
    ):
        assert server.ask.post(LOCATE, json=body).status_code == 404
    indoors_only = server.client(key=server.key("umar", sites=[SITE]))
    body = {"wifiAccessPoints": access_points(scan), "cellTowers": towers(scan)}
    assert indoors_only.post(LOCATE, json=body).status_code == 404


def test_an_indoor_site_answers_once_it_is_georeferenced(server, scans):
    body = {"wifiAccessPoints": access_points(scans[20])}
    assert server.ask.post(LOCATE, json=body).status_code == 404
    points = [{"x_m": 0, "y_m": 0, "lat": 0, "lon": 10}, {"x_m": 111.32, "y_m": 0, "lat": 0, "lon": 10.001}]
    server.client("ines").put(f"/api/v1/sites/{SITE}/georeference", json={"points": points}).raise_for_status()
    good = 0
    for scan in scans:
        answer, truth = server.ask.post(LOCATE, json={"wifiAccessPoints": access_points(scan)}).json(), scan["position"]
        on_globe = {"position": {"lat": truth["y_m"] / 110_574, "lon": 10 + truth["x_m"] / 111_320}}
        good += "location" in answer and near(on_globe, answer, 6) and answer["accuracy"] < 15
    assert good >= 0.8 * len(scans)


def test_imported_towers_give_their_area(server):
    ids = [f"wcdma:231:1:77:{number}" for number in range(1, 6)]
    found = [(IDENTIFY[Radio.CELL](each)[0], text_key("wcdma:231:1:77"), 48.0, 17.0, 900, 5) for each in ids]
    with Database(server.location) as database:
        import_surveys(database, TOWN, [Upload("towers", from_records([]), np.array(found, TOWER))])
    body = {"cellTowers": towers({"cell": [{"id": "wcdma:231:1:77:-1", "rssi_dbm": -90}]})}
    eventually(lambda: server.ask.post(LOCATE, json=body).is_success)
    expected = {"location": {"lat": 48.0, "lng": 17.0}, "accuracy": 50_000, "fallback": "lacf"}
    assert server.ask.post(LOCATE, json=body).json() == expected
