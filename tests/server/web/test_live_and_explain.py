"""The Live map, Explain and Activity when things go wrong or change under them."""

import io
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image
from playwright.sync_api import expect
from support.browser import visiting
from support.servers import PASSWORD, SITE, eventually
from support.stations import STATION, nmcli_at, running

API = "/api/v1"


@pytest.fixture
def me(browser, sqlite_server):
    with visiting(browser, sqlite_server.url, "desktop") as visitor:
        yield visitor


def test_the_live_map_drops_what_was_unshared_erased_or_deleted(me, sqlite_server, scans):
    page, ursula, adam = me.page, sqlite_server.client("ursula"), sqlite_server.client("adam")
    adam.post(f"{API}/assets", json={"assets": [{"name": n, "readers": [{"user": "ursula"}]} for n in ("cart", "van")]})
    gateway = sqlite_server.client(key=adam.post(f"{API}/me/keys", json={"gateway": True}).json()["secret"])
    me.sign_in("ursula", PASSWORD, "/live")
    for name in ("phone", "watch"):
        ursula.post(f"{API}/locate?follow&device={name}", json=scans[5])
    for name in ("cart", "van"):
        gateway.post(f"{API}/locate?device={name}", json=scans[20])
    marks = page.locator(".pin .tag")
    expect(marks).to_have_count(4)

    adam.post(f"{API}/assets", json={"assets": [{"name": "cart", "readers": []}]}).raise_for_status()
    expect(marks).to_have_text(["phone", "watch", "van"])
    adam.delete(f"{API}/assets/van").raise_for_status()
    expect(marks).to_have_text(["phone", "watch"])
    ursula.delete(f"{API}/me/devices/phone")
    expect(marks).to_have_text(["watch"])
    assert not re.search(r"\b(cart|van|phone)\b", page.locator("main").inner_text())

    adam.patch(f"{API}/sites/{SITE}", json={"name": "depot"}).raise_for_status()
    expect(page.locator("#site option")).to_have_text(["depot"])
    expect(marks).to_have_text(["watch"])
    adam.delete(f"{API}/sites/depot").raise_for_status()
    me.sees("Nothing to show yet")
    me.open("/live")
    me.sees("Nothing to show yet")


def test_the_live_map_works_when_a_position_names_a_site_that_is_gone(me, sqlite_server, scans):
    ursula = sqlite_server.client("ursula")
    ursula.post(f"{API}/locate?follow&device=phone", json=scans[5])
    me.page.route("**/layout", lambda route: route.fulfill(status=404, json={"error": {"message": "no such site"}}))
    me.sign_in("ursula", PASSWORD, "/live")
    me.refused(404, "Nothing to show yet")
    expect(me.page.locator("#devices b")).to_have_text(["phone"])
    me.settled()
    me.errors[:] = [each for each in me.errors if "status of 404" not in each]


def test_locate_moves_the_map_to_that_device_and_its_output_is_explained(me, sqlite_server, scans, programs, tmp_path):
    page, ursula = me.page, sqlite_server.client("ursula")
    ursula.post(f"{API}/locate?follow&device=phone", json=scans[5])
    code = ursula.post(f"{API}/me/pairings", json={}).json()["code"]
    nmcli_at(programs, scans[20])
    pair = "pair", sqlite_server.url, code, "--name", "laptop", "--agent", "--interval", 0.05
    with running(tmp_path / "agent.log", *STATION, *pair):
        eventually(lambda: ursula.get(f"{API}/me/stations").json()["items"])
        me.sign_in("ursula", PASSWORD, "/live")
        expect(page.locator("#chosen h2")).to_have_text("phone")
        me.press("Locate laptop")
        expect(page.locator("#chosen h2")).to_have_text("laptop")
        me.press("Stop locating laptop")
    with running(printed := tmp_path / "scans", *STATION, "scan", "--scans", 3, "--interval", 0.05):
        eventually(lambda: printed.read_text().count("}\n") == 3)
    me.open("/explain")
    me.fill(A_scan=printed.read_text())
    me.press("Explain")
    me.sees("3 scans, pooled")
    me.sees(f"Located in {SITE}")


def test_a_devices_refusal_is_explained_and_a_fix_shows_its_degrees(me, sqlite_server, scans):
    ursula, ids = sqlite_server.client("ursula"), sorted({each["id"] for scan in scans for each in scan["wifi"]})
    unlike_any_spot = [{"id": each, "rssi_dbm": -20 if at % 2 else -90} for at, each in enumerate(ids)]
    points = [{"x_m": 0, "y_m": 0, "lat": 49.2, "lon": 18.7}, {"x_m": 0, "y_m": 111, "lat": 49.201, "lon": 18.7}]
    sqlite_server.client("ines").put(f"{API}/sites/{SITE}/georeference", json={"points": points}).raise_for_status()
    me.sign_in("ursula", PASSWORD, "/live")
    ursula.post(f"{API}/locate?follow&device=phone", json={"wifi": unlike_any_spot})
    me.press("Why?", "link")
    me.sees("No surveyed spot hears the transmitters like this")
    me.sees("Best guess, not a fix")
    me.settled()
    me.fill(A_scan=json.dumps({"wifi": [{"id": "a", "rssi_dbm": 58}]}))
    me.press("Explain")
    me.sees("Dropped: impossible readings (1)")
    me.fill(A_scan=json.dumps(scans[0], indent=1))
    me.press("Explain")
    me.sees(re.compile(r"49\.200\d+, 18\.700\d+"))
    me.settled()


def test_the_map_says_when_its_tile_server_refuses(me, sqlite_server):
    Image.new("RGB", (256, 256), "white").save(picture := io.BytesIO(), "PNG")

    class Tiles(BaseHTTPRequestHandler):
        refusing = True

        def do_GET(self):
            self.send_response(403 if Tiles.refusing else 200)
            self.end_headers()
            self.wfile.write(b"" if Tiles.refusing else picture.getvalue())

    with ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as tiles:
        threading.Thread(target=tiles.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{tiles.server_port}"
        sqlite_server.client("adam").put(f"{API}/basemap", json={"url": origin + "/{z}/{x}/{y}.png"})
        sqlite_server.client("ursula").post(f"{API}/locate?follow", json={"gnss": {"lat": 49.2, "lon": 18.7}})
        me.sign_in("ursula", PASSWORD, "/live")
        me.sees("its tile server refused")
        expect(me.page.locator(".pin .tag")).to_have_text(["default"])
        Tiles.refusing = False
        me.press("Zoom out")
        expect(me.page.locator(".trouble")).to_be_hidden()
        tiles.shutdown()
    me.errors[:] = [each for each in me.errors if origin not in each and "status of 403" not in each]


def test_a_peak_is_as_high_in_every_period(me):
    def busy_minute(route):
        activity = route.fetch().json()
        activity["requests"] = [0] * (len(activity["requests"]) - 10) + [499] + [0] * 9
        route.fulfill(json=activity)

    me.page.route("**/api/v1/activity*", busy_minute)
    me.sign_in("adam", PASSWORD, "/admin/activity")
    for period, remark in (("60", "$"), ("360", ".* 6 minutes"), ("1440", ".* 24 minutes")):
        me.page.get_by_label("Period").select_option(period)
        me.sees(re.compile(f"Peak: 499 requests a minute{remark}"))
    me.page.unroute_all(behavior="wait")  # the page also polls


def test_a_refusal_keeps_the_case_of_names_and_calls_a_field_by_its_label(me):
    me.sign_in("adam", PASSWORD, f"/sites/{SITE}/import")
    me.settled()
    me.drop("notes.csv", b"a,b\nc,d\n")
    me.refused(422, re.compile(r"Error: notes\.csv"))
    me.open("/admin/basemap")
    me.fill(Credit="x" * 300)
    me.press("Save")
    me.refused(422, "“Credit” must have at most 256 characters")
