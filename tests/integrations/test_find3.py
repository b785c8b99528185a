"""One test for each of FIND3's clients, and what a family's name does not open."""

import json
import time

import pytest
from support import run_in_process
from support.servers import SITE, events, eventually, in_thread, office
from support.town import as_firmware, fingerprint, unread
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from radiofix.background import sweep
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR
from radiofix.service.access.users import set_roles
from radiofix.store import clock

FAMILIES = "/api/v1/me/families"


def family_of(server, user="ursula", site=SITE, **more):
    return server.client(user).post(FAMILIES, json={"site": site, **more}).raise_for_status().json()


def listening(server, family, device):
    return connect(f"{server.url.replace('http', 'ws')}/ws?family={family}&device={device}")


def test_the_android_app_learns_rooms_and_is_pushed_its_scans(server, scans):
    with Database(server.location) as database:
        set_roles(database, OPERATOR, "ines", ["installer", "user"])
    eventually(lambda: "user" in server.client("ines").get("/api/v1/me").json()["roles"])
    family, phone = family_of(server, "ines", "home")["name"], server.client()

    def post(scan, label=""):
        body = fingerprint(family, scan, d="Phone1", l=label, t=time.time_ns() // 10**6, gps={"lat": 1.0, "lon": 2.0})
        body["s"]["bluetooth"] = {"00:00:5e:00:53:01": -32768}
        assert phone.post(f"{server.url}//data", json=body).json()["success"]
        return body

    # The socket is on another server, and its parameters are as they were typed.
    with in_thread(server.location) as other, listening(other, family.upper(), "Phone1") as socket:
        socket.send("Hello")
        sent, (frame,) = post(scans[0]), events(socket, 1)
        assert frame["sensors"]["t"] == frame["time"] == sent["t"]
        assert frame["sensors"]["s"] == {"wifi": sent["s"]["wifi"], "bluetooth": {}}
        assert (frame["location"], frame["guesses"]) == ("?", [{"location": "?", "probability": 1}])
        for scan in (*scans[1:7], *scans[-7:-1]):
            post(scan, "Pantry" if scan in scans[:7] else "porch")
        assert [each["sensors"]["l"] for each in events(socket, 12)] == ["pantry"] * 6 + ["porch"] * 6
        eventually(lambda: post(scans[-2]) and events(socket, 1)[0]["location"] == "porch")
    imports = server.client("ines").get("/api/v1/sites/home/imports").json()["items"]
    assert [(each["source"], each["added"]) for each in imports] == [
        ("FIND3 phone1: pantry", 6),
        ("FIND3 phone1: porch", 6),
    ]
    assert server.client("ines").get("/api/v1/sites/home").json()["frame"] == "places"
    assert phone.get(f"/view/location/{family}/phone1").headers["Location"] == "/"


def test_the_command_line_scanner_and_home_assistants_queries(sqlite_server, scans):
    family, client = family_of(sqlite_server)["name"], sqlite_server.client()
    for device, scan in (("laptop", scans[0]), ("tablet", scans[-1])):
        assert client.post("/data", json=fingerprint(family, scan, d=device, gps={})).json()["success"] is True
    basic = client.get(f"/api/v1/location_basic/{family}/laptop").json()["data"]
    assert (basic["loc"], basic["gps"]) == ("lab", {"lat": -1, "lon": -1})
    assert basic["prob"] > 0.5 and basic["seen"] >= 0
    full = client.get(f"/api/v1/location/{family}/tablet").json()
    assert (full["sensors"]["f"], full["analysis"]["guesses"][0]["location"]) == (family, "hall")
    assert "is_unknown" not in full["analysis"]
    found = client.get(f"/api/v1/locations/{family}").json()["locations"]
    assert {each["device"]: each["prediction"]["location"] for each in found} == {"laptop": "lab", "tablet": "hall"}
    rooms = client.get(f"/api/v1/by_location/{family}?history=1&num_scanners=1").json()["locations"]
    assert {each["location"]: each["devices"][0]["device"] for each in rooms} == {"lab": "laptop", "hall": "tablet"}
    assert sorted(client.get(f"/api/v1/devices/{family}").json()["devices"]) == ["laptop", "tablet"]
    assert client.get(f"/api/v1/calibrate/{family}").json()["success"]
    assert (client.get("/ping").text, abs(int(client.get("/now").text) / 1000 - time.time()) < 120) == ("pong", True)
    with listening(sqlite_server, family, "all") as socket:
        assert {each["location"] for each in events(socket, 2)} == {"lab", "hall"}
    unknown = {"f": family, "d": "laptop", "s": {"wifi": {"00:00:5e:00:53:10": -50}}}
    assert client.post("/classify", json=unknown).json()["analysis"]["is_unknown"] is True
    for path, body, message in (
        ("/passive", unknown, "people who have not agreed"),
        ("/data", unknown | {"d": ""}, "device"),
        ("/data", unknown | {"s": {"wifi": {}}}, "reading"),
        ("/data", unknown | {"f": "maple"}, "no such family"),
        ("/data", unknown | {"l": "lab"}, "takes contributions"),
    ):
        response = client.post(path, json=body)
        assert (response.status_code, response.json()["success"], message in response.json()["message"]) == (
            200,
            False,
            True,
        )


def test_an_esp_keeps_its_old_family_name(sqlite_server, scans):
    added = run_in_process("family", "add", "ursula", SITE, "--keep-name", "Maple", "--db", sqlite_server.location)
    assert added.out == "maple\n"
    body = fingerprint("maple", scans[0], d="esp-1a2b3c", t=int(time.time()) - 8 * 3600)
    body["s"]["wifi"] = {mac.upper(): level for mac, level in body["s"]["wifi"].items()}
    reply = eventually(
        lambda: (
            b'"success":true' in (said := as_firmware(sqlite_server, "/data", json.dumps(body).encode(), b"\r\n\r\n"))
            and said
        )
    )
    assert reply.startswith(b"HTTP/1.1 200 OK\r\n")
    own = sqlite_server.client("ursula")
    latest = eventually(lambda: own.get("/api/v1/me/devices").json()["items"])[0]["latest"]
    assert latest["fix"]["position"]["place"] == "lab"
    assert latest["time"] > time.strftime("%Y-%m-%dT%H:%M", time.gmtime(time.time() - 3600))
    assert sqlite_server.client("umar").post(FAMILIES, json={"site": SITE, "name": "maple "}).status_code == 409
    assert (
        "maple"
        not in own.get(FAMILIES).text + run_in_process("family", "list", "ursula", "--db", sqlite_server.location).out
    )


def test_finds_older_format(sqlite_server, scans):
    family, client = family_of(sqlite_server, "ines")["name"], sqlite_server.client()
    readings = [{"mac": each["id"], "rssi": round(each["rssi_dbm"])} for each in scans[0]["wifi"]]
    body = {
        "group": family,
        "username": "zed",
        "location": "attic",
        "timestamp": 1760000000,
        "wifi-fingerprint": readings,
    }
    for path, more in (("/track", {}), ("/learn", {"location": "nook"}), ("/learn", {"location": "nook"})):
        assert client.post(path, json=body | more).json()["success"]
    assert not client.post("/learn", json=body | {"location": ""}).json()["success"]
    site = sqlite_server.client("ines").get(f"/api/v1/sites/{SITE}").json()
    assert (site["places"], site["scans"]) == (["hall", "lab", "nook"], len(office()[0]) + 1)


def test_a_phone_is_a_station_to_survey_with(sqlite_server, scans):
    family, phone, ines = family_of(sqlite_server, "ines")["name"], sqlite_server.client(), sqlite_server.client("ines")
    phone.post("/data", json=fingerprint(family, scans[0]))
    assert [(each["name"], each["online"]) for each in ines.get("/api/v1/me/stations").json()["items"]] == [
        ("phone1", True)
    ]
    measuring = ines.post("/api/v1/me/stations/phone1/measurements", json={"scans": 2}).json()["id"]
    for scan in (scans[1], scans[1], scans[2]):
        phone.post("/data", json=fingerprint(family, scan))
    done = ines.get(f"/api/v1/me/measurements/{measuring}").json()
    assert (done["state"], done["repeats"], len(done["scans"])) == ("done", 1, 2)


def test_a_name_opens_only_its_own_family(server, scans):
    first, second, client = family_of(server), family_of(server), server.client()
    client.post("/data", json=fingerprint(first["name"], scans[0]))

    def devices(family):
        return client.get(f"/api/v1/devices/{family['name']}").json().get("devices")

    assert (devices(first), devices(second), devices(family_of(server, "umar"))) == (["phone1"], [], [])
    assert server.client(key=first["name"]).get("/api/v1/me/devices").status_code == 401
    assert server.client("umar").delete(f"{FAMILIES}/{first['id']}").status_code == 404
    assert server.client("umar").post(FAMILIES, json={"site": "new"}).status_code == 404
    with Database(server.location) as database:
        sweep(database, clock.now_us() + 601 * 10**6)
    assert devices(first) == []
    client.post("/data", json=fingerprint(first["name"], scans[0]))
    server.client("ursula").delete("/api/v1/me/history").raise_for_status()
    assert devices(first) == []
    with listening(server, first["name"], "all") as socket:
        client.post("/data", json=fingerprint(second["name"], scans[0], d="other"))
        client.post("/data", json=fingerprint(first["name"], scans[0]))
        assert events(socket, 1)[0]["sensors"]["d"] == "phone1"
        server.client("ursula").delete(f"{FAMILIES}/{first['id']}").raise_for_status()
        with pytest.raises(ConnectionClosed):
            events(socket, 1)
    assert devices(first) is None
    with pytest.raises(InvalidStatus), listening(server, first["name"], "all"):
        pass


def test_guessing_names_is_slow_and_locks_no_device_out(sqlite_server):
    family, client = family_of(sqlite_server)["name"], sqlite_server.client()
    assert client.get(f"/api/v1/devices/{family}").json()["success"]
    assert 429 in [client.get(f"/api/v1/devices/wrong{number}").status_code for number in range(40)]
    assert client.get(f"/api/v1/devices/{family}").json()["success"]


def test_any_page_may_read_the_replies(sqlite_server, scans):
    family, page = family_of(sqlite_server)["name"], sqlite_server.client()
    page.headers["Origin"] = "https://dashboard.example"
    for response in (
        page.options("/classify"),
        page.post("/classify", json=fingerprint(family, scans[0])),
        page.post("/data", json=fingerprint("wrong", scans[0])),
        page.get(f"/api/v1/location/{family}/phone1"),
        page.options(f"/api/v1/locations/{family}"),
        page.get("/now"),
    ):
        assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (200, "*")
    assert "Access-Control-Allow-Origin" not in page.get("/api/v1/me").headers
    eventually(lambda: unread(sqlite_server) == {"FIND3: messages with an unknown name or key": 1})
