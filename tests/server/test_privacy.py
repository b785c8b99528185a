import logging
import re
from xml.etree import ElementTree

from support.servers import PASSWORD, SITE, events, eventually, in_thread, refusal

from radiofix.background import sweep
from radiofix.server.routes import HANDLERS
from radiofix.service import Database
from radiofix.store import clock, rows
from radiofix.store.tables import devices as tables

ME, FOLLOW = "/api/v1/me", "/api/v1/locate?follow=true&device=phone"
TRACK = f"{ME}/devices/phone/track"
DAY_US = 86_400 * 10**6


def stored_positions(server, after_us=None):
    with Database(server.location) as database:
        if after_us:
            sweep(database, clock.now_us() + after_us)
        with database.read() as connection:
            kept = tables.latest_fixes, tables.track_points, tables.events
            return sum(len(rows.find(connection, each, each.c.device_id.is_not(None))) for each in kept)


def with_history(server, scans, days=7):
    user = server.client("ursula")
    assert user.put(f"{ME}/history", json={"days": days}).status_code == 204
    return user, [user.post(FOLLOW, json=scan).json() for scan in scans]


def test_nothing_is_kept_unless_asked_and_no_history_unless_turned_on(server, scans):
    user = server.client("ursula")
    user.post("/api/v1/locate", json=scans[0] | {"device": "laptop"})
    fix = [user.post(FOLLOW, json=scan).json() for scan in scans[:2]][-1]
    eventually(lambda: [each["latest"]["fix"] for each in user.get(f"{ME}/devices").json()["items"]] == [fix])
    assert user.get(TRACK).json()["items"] == []
    assert stored_positions(server, after_us=30 * 10**6) == 1
    assert stored_positions(server, after_us=601 * 10**6) == 0


def test_history_is_kept_exported_and_expires(server, scans):
    points = [{"x_m": 0, "y_m": 0, "lat": 49.2, "lon": 18.75}, {"x_m": 0, "y_m": 111.2, "lat": 49.201, "lon": 18.75}]
    server.client("ines").put(f"/api/v1/sites/{SITE}/georeference", json={"points": points}).raise_for_status()
    user, fixes = with_history(server, scans[:3])
    assert [each["fix"] for each in user.get(TRACK).json()["items"]] == fixes
    where = [[fix["position"]["lon"], fix["position"]["lat"]] for fix in fixes]
    assert user.get(f"{ME}/devices/phone/export").json()["features"][-1]["geometry"]["coordinates"] == where
    gpx = ElementTree.fromstring(user.get(f"{ME}/devices/phone/export?format=gpx").content)
    assert [[float(each.get("lon")), float(each.get("lat"))] for each in gpx.findall(".//{*}trkpt")] == where
    assert stored_positions(server, after_us=6 * DAY_US) == 4
    user.put(f"{ME}/history", json={"days": 1})
    assert stored_positions(server, after_us=DAY_US) == 0


def test_gpx_of_a_site_that_is_not_on_the_globe_is_refused(sqlite_server, scans):
    user, _ = with_history(sqlite_server, scans[:1])
    assert refusal(user.get(f"{ME}/devices/phone/export?format=gpx")) == (422, "format")


def test_the_owner_can_erase_it(server, scans):
    for method, path, body in (
        ("DELETE", "history", None),
        ("DELETE", "devices/phone", None),
        ("PUT", "history", {"days": 0}),
    ):
        user, _ = with_history(server, scans[:2])
        assert stored_positions(server)
        assert user.request(method, f"{ME}/{path}", json=body).status_code == 204
        assert stored_positions(server) == 0


def test_nobody_else_sees_a_position_by_any_route_log_or_metric(server, scans, caplog):
    caplog.set_level(logging.INFO, "radiofix")
    server.client("adam").post("/api/v1/assets", json={"assets": [{"name": "phone", "readers": [{"user": "adam"}]}]})
    key = server.key("ursula")
    with in_thread(server.location, access_log=True) as logged:
        user, (fix,) = with_history(logged, scans[:1])
        logged.client().get(f"{TRACK}?key={key}")
        x_m = str(fix["position"]["x_m"])
        user.post("/api/v1/errors", json={"message": f"stuck at {x_m} near {scans[0]['wifi'][0]['id']} with {key}"})
    assert x_m in server.client("ursula").get(TRACK).text
    as_number = rf"(?<!\d){re.escape(x_m)}"  # the same digits may end a time
    names = {"site": SITE, "user": "ursula", "device": "phone"}
    paths = [
        re.sub(r"{(\w+):\w+}", lambda found: names.get(found[1], "1"), path)
        for handler in HANDLERS
        for path in handler.paths
        if "GET" in getattr(handler, "http_methods", ()) and path.startswith(("/api", "/metrics"))
    ]
    for name in ("adam", "ines", "umar"):
        client = server.client(name)
        assert [path for path in paths if re.search(as_number, client.get(path).text)] == []
    told = server.client("adam").get("/api/v1/errors").json()["items"][0]["message"]
    assert told == "stuck at … near … with …"
    watched = server.client("adam").get("/metrics").text + repr([vars(record) for record in caplog.records])
    assert "'route': '/api/v1/locate'" in watched
    assert [secret for secret in (as_number, re.escape(key), "phone", "ursula") if re.search(secret, watched)] == []


def test_a_reset_password_opens_nothing_until_its_owner_changes_it(server, scans):
    old_key = server.key("ursula")
    with_history(server, scans[:2])
    path, reset = "/api/v1/users/ursula/password", {"password": "adam knows it"}
    assert refusal(server.client("adam").put(path, json=reset)) == (409, "confirm")
    assert stored_positions(server)
    server.client("adam").put(path, json=reset | {"confirm": True}).raise_for_status()
    assert stored_positions(server) == 0
    assert server.client(key=old_key).post(FOLLOW, json=scans[0]).status_code == 401
    either = server.client("ursula", password="adam knows it")
    assert "adam reset your password" in either.get(ME).json()["notices"][0]["text"]
    assert either.get(f"{ME}/devices").status_code == either.delete(f"{ME}/notices").status_code == 403
    planted = server.client(key=either.post(f"{ME}/keys", json={}).json()["secret"])
    change = {"current": "adam knows it", "password": PASSWORD, "confirm": True}
    either.put(f"{ME}/password", json=change).raise_for_status()
    assert planted.get(ME).status_code == 401
    assert server.client("ursula").get(f"{ME}/devices").status_code == 200
    assert server.client("ursula").get(ME).json()["history_days"] == 0


def test_whoever_chose_a_password_learns_nothing_by_changing_it(sqlite_server, scans):
    administrator, nina = sqlite_server.client("adam"), "/api/v1/users/nina"
    administrator.post("/api/v1/users", json={"name": "nina", "password": "adam knows it"}).raise_for_status()
    phone = sqlite_server.client(key=administrator.post(f"{nina}/keys", json={}).json()["secret"])
    phone.post(FOLLOW, json=scans[0]).raise_for_status()
    eventually(lambda: stored_positions(sqlite_server))
    change = {"current": "adam knows it", "password": PASSWORD, "confirm": True}
    sqlite_server.client("nina", password="adam knows it").put(f"{ME}/password", json=change).raise_for_status()
    assert phone.post(FOLLOW, json=scans[1]).status_code == 401
    assert sqlite_server.client("nina").get(f"{ME}/devices").json()["items"] == []


def test_a_key_issued_by_someone_else_erases_nothing_and_cannot_watch(server, scans):
    user, _ = with_history(server, scans[:2])
    administrator = server.client("adam")
    assert administrator.post("/api/v1/users/ursula/keys", json={"scopes": ["track"]}).status_code == 403
    issued = server.client(key=administrator.post("/api/v1/users/ursula/keys", json={}).json()["secret"])
    assert len(user.get(TRACK).json()["items"]) == 2
    assert "adam issued a key" in user.get(ME).json()["notices"][0]["text"]
    assert issued.get(f"{ME}/devices").status_code == issued.post(f"{ME}/keys", json={}).status_code == 403
    # Nor does the tracker tell it where the device has just been.
    tracked = "/api/v1/locate?track=true&device=phone"
    fresh = issued.post(tracked, json=scans[-1]).json()
    user.post(tracked, json=scans[0])
    assert issued.post(tracked, json=scans[-1]).json() == fresh


def test_a_stream_has_ones_own_fixes_and_places_from_any_worker(server, scans):
    with in_thread(server.location) as other:
        own, only_watch = other.stream(server.key("ursula")), other.stream(server.key("ursula", device="watch"))
        strangers = other.stream(server.key("umar"))
        fixes = [server.client("ursula").post(FOLLOW, json=scan).json() for scan in (scans[0], scans[-1])]
        heard = events(own, 5)
        assert [(each["type"], each.get("place")) for each in heard] == [
            ("fix", None), ("enter", "lab"), ("fix", None), ("leave", "lab"), ("enter", "hall"),
        ]  # fmt: skip
        assert [each["fix"] for each in heard if "fix" in each] == fixes
        # Events come in order, so a later one arriving first shows that the earlier ones were withheld.
        for name, stream in (("ursula", only_watch), ("umar", strangers)):
            server.client(name).post("/api/v1/locate?follow=true&device=watch", json=scans[0])
            assert events(stream, 1)[0]["device"] == "watch"


def test_a_key_for_one_device_speaks_for_and_sees_no_other(sqlite_server, scans):
    with_history(sqlite_server, scans[:1])
    watch = sqlite_server.client(key=sqlite_server.key("ursula", device="watch"))
    assert refusal(watch.post(FOLLOW, json=scans[0])) == (403, "device")
    watch.post("/api/v1/locate?follow=true", json=scans[0] | {"device": "phone"})
    assert [each["name"] for each in watch.get(f"{ME}/devices").json()["items"]] == ["watch"]
    assert watch.get(TRACK).status_code == 404
    assert watch.delete(f"{ME}/history").status_code == 403
