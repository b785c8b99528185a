"""Importing a zone, teaching a room and making a rule, in Chromium."""

import json

import pytest
from playwright.sync_api import expect
from support.servers import PASSWORD, SITE

TAG = "00:00:5e:00:53:a7"


@pytest.mark.parametrize("screen", ["phone"])
def test_a_zone_a_taught_room_and_a_rule(visitor, sqlite_server, scans):
    asset = {"name": "cart", "tag": TAG, "readers": [{"user": "adam"}]}
    sqlite_server.client("adam").post("/api/v1/assets", json={"assets": [asset]}).raise_for_status()
    gateway, page = sqlite_server.client(key=sqlite_server.key("adam", gateway=True)), visitor.page
    visitor.sign_in("adam", PASSWORD, f"/sites/{SITE}/places")
    visitor.settled()
    square = {"type": "Polygon", "coordinates": [[[-5, -5], [15, -5], [15, 40], [-5, 40], [-5, -5]]]}
    zone = {"type": "Feature", "properties": {"name": "<b>West</b>"}, "geometry": square}
    visitor.drop("zones.geojson", json.dumps(zone).encode())
    visitor.sees("Imported 1 zone")

    visitor.press("Teach a room with a tag")
    visitor.answer("Start", Is_now_in="store")
    gateway.post("/api/v1/tag-reports", json={"reports": [{"receiver": "door", "id": TAG, "rssi_dbm": -50}]})
    visitor.sees("Teaching store: 1 scan")
    visitor.press("Stop")
    visitor.sees("Taught store with 1 scan")
    expect(page.locator("#places b")).to_contain_text(["<b>West</b>", "store"])

    visitor.go("Rules")
    visitor.press("New rule")
    page.get_by_label("When").select_option("too_many")
    visitor.fill(Name="Crowded", Number=0)
    visitor.press("Add rule")
    visitor.refused(422, "needs a place")
    page.get_by_label("Place").select_option("<b>West</b>")
    visitor.answer("Add rule")
    visitor.sees("More than 0 assets in <b>West</b>")
    sqlite_server.wait_for_map()
    gateway.post("/api/v1/locate?device=cart", json=scans[0]).raise_for_status()
    visitor.sees("1 in <b>West</b>")
    visitor.sees("1 alert")
    visitor.press("Remove Crowded")
    visitor.answer("Remove")
    visitor.sees("No rules yet")
