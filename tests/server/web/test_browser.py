"""The newcomer's path and each role, at desktop and phone width. Any console error fails its test."""

import json
import re
import signal
import subprocess
import sys
from datetime import datetime

import pytest
from playwright.sync_api import expect
from support.browser import newcomer, visiting
from support.servers import PASSWORD, SITE, eventually
from support.stations import STATION, carry, running

from radiofix.demo.scene import floor_plan
from radiofix.evaluation import simulator
from radiofix.server.web.pages import PAGES

MARKUP = "<img src=x onerror=alert(1)>"
WORLD = simulator.office(48, 24, access_points=10, seed=5)
API = f"/api/v1/sites/{SITE}"


def add_plan(client, floor="0", width_m=48):
    plan = client.post(f"{API}/plans", params={"floor": floor, "name": MARKUP}, content=floor_plan("0")).json()
    client.put(f"{API}/plans/{plan['id']}", json={"name": MARKUP, "floor": floor, "placement": {"width_m": width_m}})


def lines(scans):
    return "".join(f"{json.dumps(scan)}\n" for scan in scans).encode()


def test_a_newcomer_gets_from_a_picture_to_a_live_dot_and_a_report(browser, screen, tmp_path, programs):
    with newcomer(browser, screen, tmp_path, "Head office #1") as (me, server):
        page = me.page
        me.press("Next: survey", "link")

        me.press("Pair a device")
        code = page.get_by_label("Pairing code").text_content()
        me.settled()
        agent = *STATION, "pair", server.url, code, "--name", "laptop", "--agent", "--interval", 0.05
        carry(programs, WORLD, 0, 0)
        with running(tmp_path / "agent.log", *agent):
            me.sees("Paired laptop")
            spots = [(0.1, 0.2), (0.1, 0.8), (0.5, 0.2), (0.5, 0.8), (0.9, 0.2), (0.9, 0.8)]
            for number, (across, up) in enumerate(spots, 1):
                me.sees("Tap where you stand")  # the stand before is over
                carry(programs, WORLD, 48 * across, 24 * up)
                me.tap(across, up, "where you stand")
                expect(page.locator("#recent li")).to_have_count(number)
            me.press("Survey a room by name")
            me.answer("Start", Name="Porch")
            me.press("Undo Room “Porch”")
            me.sees("Put back")
            me.settled()

            me.press("Walk on", "radio")
            me.press("A test walk", "radio")
            carry(programs, WORLD, 43.2, 19.2)
            me.tap(0.88, 0.8, "start walking")
            me.sees(re.compile(r"1 tap · [1-9]\d* scans"))
            page.reload()  # the walk goes on
            me.tap(0.92, 0.8, "every turn")
            me.sees("2 taps")
            me.settled()
            me.press("Finish walk")
            me.sees("between the taps")

            me.press("See it live", "link")
            me.press("Locate laptop")
            me.sees("95% radius")
            me.settled()
            plan, dot = me.plan_box(), page.evaluate("document.querySelector('.pin .dot').getBoundingClientRect()")
            assert (dot["x"] + 8 - plan["x"]) / plan["width"] == pytest.approx(0.9, abs=0.15)
            assert (dot["y"] + 8 - plan["y"]) / plan["height"] == pytest.approx(0.2, abs=0.3)
            me.press("Stop locating laptop")
            me.sees("Locate laptop")
        page.locator("#chosen").get_by_role("link", name="Explain").click()
        me.sees("Located in Head office #1")
        me.settled()
        me.open("/sites/Head%20office%20%231/acceptance")
        me.sees("Acceptance report")
        me.sees("a map of 30 survey scans")


def test_a_user_sees_their_own_device_and_what_is_shared(visitor, sqlite_server, scans):
    me, page, ursula, adam = visitor, visitor.page, sqlite_server.client("ursula"), sqlite_server.client("adam")
    add_plan(adam)
    assets = [{"name": "cart", "label": MARKUP, "readers": [{"user": "ursula"}]}, {"name": "secret-van"}]
    adam.post("/api/v1/assets", json={"assets": assets})
    gateway = sqlite_server.client(key=adam.post("/api/v1/me/keys", json={"gateway": True}).json()["secret"])
    sqlite_server.client("umar").post("/api/v1/locate?follow&device=umars-phone", json=scans[9])

    page.goto("/devices")
    me.fill(Name="ursula", Password="wrong horse")
    me.press("Sign in")
    me.refused(401, "Wrong name, password or key")
    me.sign_in("ursula", PASSWORD, "/devices")
    me.sees("No positions yet")
    me.fill(Days_to_keep=7)
    me.press("Save")
    me.sees("Saved")
    me.press("New key")
    me.answer("Issue key", Label="my phone")
    phone = sqlite_server.client(key=page.locator("dialog pre").text_content())
    me.press("Close")
    me.press("New family")
    me.answer("Add family", Label="home")
    family = page.locator("dialog pre").last.text_content()
    assert sqlite_server.client().get(f"/api/v1/devices/{family}").json()["success"]
    me.press("Close")
    page.get_by_label("Publish my positions").click()
    eventually(lambda: ursula.get("/api/v1/me/mqtt").json()["publish"])
    for scan in scans[:3]:
        phone.post("/api/v1/locate?follow&device=phone", json=scan)

    me.go("Live map")
    me.sees("lab (")
    phone.post("/api/v1/locate?follow&device=phone", json=scans[-1])
    for name in ("cart", "secret-van"):
        gateway.post(f"/api/v1/locate?device={name}", json=scans[20])
    me.sees("hall (")
    expect(page.locator(".pin .tag")).to_have_text(["phone", MARKUP])
    me.press("Show track")
    me.sees("Hide track")
    me.settled()
    assert not re.search("umars-phone|secret-van", page.content())

    me.go("Explain")
    me.fill(A_scan=json.dumps({"wifi": [*scans[0]["wifi"], {"id": "stranger", "rssi_dbm": -40, "ssid": MARKUP}]}))
    me.press("Explain")
    me.sees("Not in the map")
    me.sees(MARKUP)
    me.settled()
    me.fill(A_scan="{")
    me.press("Explain")
    me.refused(422, "JSON")

    me.open("/admin/users")
    me.refused(403, "Your roles do not include this page")
    me.open("/devices")
    me.press("Forget phone")
    me.answer("Forget")
    me.sees("No positions yet")
    assert ursula.get("/api/v1/me/devices").json()["items"] == []
    me.go("Sign out")
    page.wait_for_url("**/signin")
    page.goto("/live")
    expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_an_installer_aligns_plans_and_draws_places(visitor, sqlite_server):
    me, page, ines = visitor, visitor.page, sqlite_server.client("ines")
    add_plan(ines)
    me.sign_in("ines", PASSWORD, f"/sites/{SITE}/plans")
    me.settled()
    me.drop("notes.png", b"not a picture")
    me.press("Add plan")
    me.refused(422, "this is none of them")
    me.press("Cancel")
    me.drop("upstairs.png", floor_plan("1"))
    me.answer("Add plan", Floor="1")
    me.press("Align")
    me.answer("Start")
    me.tap(0.1, 0.5, "first spot on upstairs")
    me.tap(0.9, 0.5, "second spot")
    me.tap(0.5, 0.1, "first spot on <img")
    me.tap(0.5, 0.9, "second spot")
    me.sees("Aligned upstairs")
    placement = ines.get(f"{API}/layout").json()["plans"][1]["placement"]
    assert placement == pytest.approx({"width_m": 24, "x_m": 30, "y_m": 0, "rotation_deg": 90}, abs=1)
    me.press("Move upstairs down")
    expect(page.locator(".floors button")).to_have_text(["0", "1"])

    page.locator("#plans").get_by_text(MARKUP).click()
    expect(page.locator("#chosen h2")).to_have_text(MARKUP)
    me.press("Georeference")
    me.tap(0.1, 0.5, "Click a spot")
    me.answer("Next", Latitude="49.2, 18.75")
    me.tap(0.9, 0.5, "second spot")
    me.answer("Georeference", Latitude="49.2, 18.750527")
    me.sees("Fixes now also give latitude")

    me.press("Places", "link")
    me.press("Draw a place")
    page.keyboard.press("Enter")  # the middle of the map
    for corner in ((0.9, 0.5), (0.9, 0.9), (0.5, 0.9)):
        me.tap(*corner, "corner")
    me.press("Finish")
    me.answer("Save", Name=MARKUP)
    me.press(f"Rename {MARKUP}")
    me.answer("Save", Name="atrium")
    me.press("Merge lab")
    me.answer("Merge")
    expect(page.locator("#places b")).to_have_text(["atrium", "hall"])
    me.settled()


def test_an_installer_imports_joins_a_log_and_proves_the_site(visitor, sqlite_server, scans):
    me, page, ines = visitor, visitor.page, sqlite_server.client("ines")
    add_plan(ines)
    me.sign_in("ines", PASSWORD, f"/sites/{SITE}/import")
    me.settled()
    me.drop("extra.csv", b"x;y;floor;mac;rssi\n1,5;2;0;00:00:5e:00:53:10;-50\n9,5;2;0;00:00:5e:00:53:10;-70\n")
    me.sees("Import into the map")
    me.settled()
    assert len(ines.get(f"{API}/imports").json()["items"]) == 1
    me.press("Import into the map")
    me.sees("Imported 2 scans")
    expect(page.locator("#imports tbody tr")).to_have_count(2)
    me.press("Undo")
    me.answer("Undo import")
    me.drop("walk.jsonl", lines(scans))
    me.press("Keep as a test walk")
    me.sees("Kept 40 scans")

    me.press("Acceptance", "link")
    me.sees("By floor")
    for within_m, verdict in ((0.1, "Fail"), (30, "Pass")):
        me.fill(Within=within_m)
        me.press("Update report")
        me.sees(f"within {within_m} m")
        expect(page.locator("#report .badge").first).to_have_text(verdict)
    me.settled()
    page.emulate_media(media="print")
    me.sees("Accepted by")
    expect(page.locator(".rail")).to_be_hidden()
    page.emulate_media(media="screen")

    me.press("Survey", "link")
    me.press("Walk on", "radio")
    me.tap(0.1, 0.5, "start walking")
    me.tap(0.9, 0.5, "every turn")
    me.press("Finish walk")
    me.press("Stand still", "radio")
    me.tap(0.5, 0.5, "where you stand")
    me.press("Done early")
    me.sees("2 traces")
    me.press("Undo the last trace")
    me.sees("1 trace ·")
    me.press("Join log")
    (trace,) = ines.get(f"{API}/tap-logs").json()["items"][0]["taps"]["traces"]
    first, last = (datetime.fromisoformat(tap["time"]) for tap in trace)
    cached = [{"time": (first + (last - first) * at / 6).isoformat(), "wifi": scans[0]["wifi"]} for at in range(1, 6)]
    me.drop("phone.jsonl", lines(cached))
    me.answer("Join")
    me.sees("scans are throttled")
    me.press("Close")

    me.press("Heat maps", "link")
    for kind, legend in (("Signal", "dBm"), ("Error", "Mean error"), ("Coverage", "Scans in a square")):
        me.press(kind, "radio")
        expect(page.locator(".legend")).to_contain_text(legend)
        me.settled()

    me.press("Transmitters", "link")
    page.locator("#transmitters .item").first.click()
    me.press("Ignore")
    me.answer("Ignore")
    expect(page.locator("#chosen .badge")).to_have_text("Ignored")
    me.settled()


def test_an_administrator_watches_the_server_and_manages_accounts(visitor, sqlite_server, scans):
    me, page, ursula = visitor, visitor.page, sqlite_server.client("ursula")
    for scan in (*scans[:3], {"wifi": []}):
        ursula.post("/api/v1/locate?follow&device=ursulas-phone", json=scan)
    ursula.post("/api/v1/errors", json={"message": MARKUP})
    eventually(lambda: sqlite_server.client("adam").get("/api/v1/activity").json()["refusals"])
    me.sign_in("adam", PASSWORD)
    for each in PAGES:
        if not {"account", "assets", "survey", "monitor", "users"}.isdisjoint(each.scopes):
            me.open(each.path.replace("{site:str}", SITE))
            assert "ursulas-phone" not in page.content()

    me.go("Activity")
    expect(page.locator(".bars").nth(0)).to_have_text("Wi-Fi75%")
    expect(page.locator(".bars").nth(1)).to_have_text("Nothing was heard25%")
    me.go("Logs")
    me.sees(MARKUP)
    me.go("Assets")
    me.press("New asset")
    me.answer("Save", Name="cart", Shared_with="ursula")
    me.sees("cart")
    assert ursula.get("/api/v1/me/assets").json()["items"][0]["name"] == "cart"
    me.go("Users")
    me.press("New account")
    me.answer("Add account", Name="nils", Temporary_password="for the moment")
    me.press("Keys of nils")
    me.press("New key")
    me.answer("Issue key", Label="tracker")
    me.press("Close")
    me.sees("tracker")

    me.go("Sign out")
    page.wait_for_url("**/signin")
    me.sign_in("nils", "for the moment")
    me.sees("issued a key for your account")
    me.press("Change it", "link")
    me.fill(Current_password="for the moment", New_password=PASSWORD)
    me.press("Change password")
    me.refused(409, "This revokes key")
    me.answer("Change password")
    me.sees("My devices")
    me.settled()


def test_the_demo_shows_a_walker_and_notices_a_moved_access_point(browser, tmp_path):
    command = [sys.executable, "-m", "radiofix", "demo", "--serve", "--db", str(tmp_path / "demo.db")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = next(line.strip() for line in process.stdout if "/signin#" in line)
            with visiting(browser, link.partition("/signin")[0], "desktop") as me:
                me.page.goto(link)
                me.sees("Simulated data")
                expect(me.page.locator("#chosen h2")).to_have_text("Simulated phone")
                me.press("Move an access point")
                me.sees("moved about")
                me.press("See the evidence", "link")
                me.page.wait_for_url("**/transmitters?*")
                # The first estimate rests on a few scans, and may be on the other floor. Later ones make no event.
                eventually(lambda: me.open(me.page.url) or me.page.locator(".pin .head").count() == 1)
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
