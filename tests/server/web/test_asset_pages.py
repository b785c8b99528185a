"""Searching, replaying and zones in a browser, on a phone; and a plan on a site in degrees."""

from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from support.browser import visiting
from support.floor_plans import picture
from support.servers import PASSWORD, refusal
from support.town import TOWN, gateway_key, town, town_server

API = "/api/v1"
MARKUP = "<b>Pump</b>"


def test_an_asset_is_found_replayed_and_counted(browser, sqlite_server, scans):
    server = sqlite_server
    assets = [{"name": "pump", "label": MARKUP, "kind": "pump"}, {"name": "bed", "kind": "bed"}]
    server.client("adam").post(f"{API}/assets", json={"assets": assets}).raise_for_status()
    with visiting(browser, server.url, "phone") as me:
        me.sign_in("adam", PASSWORD, "/history")
        me.press("Turn history on", "link")
        expect(me.page.get_by_label("Days to keep")).to_have_value("0")
        me.fill(Days_to_keep=30)
        me.press("Keep history")
        me.sees("Saved")
        # The pump stood in the lab and then in the hall, where it fell silent 17 minutes ago.
        now = datetime.now(UTC)
        walk = [
            scans[0 if ago > 30 else -1] | {"device": "pump", "time": (now - timedelta(minutes=ago)).isoformat()}
            for ago in range(50, 16, -1)
        ]
        gateway = server.client(key=server.key("adam", gateway=True))
        gateway.post(f"{API}/locate/batch", json={"scans": [*walk, scans[1] | {"device": "bed"}]}).raise_for_status()

        me.open("/live")
        me.fill(Find_an_asset="HALL")
        expect(me.page.locator("#found li")).to_have_text([f"{MARKUP}hall, floor 0 · 17 min agoMissing"])
        me.page.locator("#found button").click()
        me.press("Replay", "link")
        me.sees(f"Visits of {MARKUP}")
        me.settled()
        slider = me.page.get_by_label("Time", exact=True)
        slider.fill(str(int(slider.get_attribute("min")) + 20 * 60_000))
        me.sees("lab, floor 0 · just now")
        me.page.get_by_label("Time spent").check()
        me.sees("Time in a square")
        me.press("lab", "link")
        me.sees("Here now: 1")
        expect(me.page.get_by_role("row", name="pump")).to_contain_text("20 min")
        expect(me.page.locator(".chart i").nth(47)).to_be_attached()
        me.settled()


def test_a_site_in_degrees_takes_a_plan_and_shows_its_assets_on_it(browser, tmp_path):
    with town_server(str(tmp_path / "radiofix.db")) as server, visiting(browser, server.url, "desktop") as me:
        adam, site = server.client("adam"), f"{API}/sites/{TOWN}"
        me.sign_in("adam", PASSWORD, f"/sites/{TOWN}/plans")
        me.settled()
        me.drop("yard.png", picture())
        me.answer("Add plan")
        me.press("Align")
        me.answer("Start")
        before = adam.get(f"{site}/layout").json()["plans"][0]
        # The plan's middle half is stretched over the whole of where the plan was.
        box = me.plan_box()
        me.tap(0.25, 0.5, "first spot")
        me.tap(0.75, 0.5, "second spot")
        for across, hint in ((0, "first spot on the survey"), (1, "second spot")):
            expect(me.page.locator(".hint")).to_contain_text(hint)
            me.page.mouse.click(box["x"] + across * box["width"], box["y"] + box["height"] / 2)
        me.sees("Aligned yard")
        layout = adam.get(f"{site}/layout").json()
        placement, plan = layout["plans"][0]["placement"], f"{site}/plans/{before['id']}"
        assert placement["width_m"] == pytest.approx(2 * before["placement"]["width_m"], rel=0.25)
        assert placement["lon"] < before["placement"]["lon"]
        assert refusal(adam.put(plan, json={"placement": {"width_m": 30}})) == (422, "placement")
        west, south, *_ = layout["levels"][0]["extent"]
        assert adam.put(plan, json={"placement": {"width_m": 300, "lat": south, "lon": west}}).json() == []
        assert adam.get(f"{site}/layout").json()["levels"] == layout["levels"]

        adam.put(f"{API}/asset-history", json={"days": 1})
        adam.post(f"{API}/assets", json={"assets": [{"name": "truck"}]})
        scan = town()[1][10]  # 150 m east of the corner
        times = [(datetime.now(UTC) - timedelta(minutes=ago)).isoformat() for ago in (2, 1, 0)]
        scans = [{"wifi": scan["wifi"], "device": "truck", "time": time} for time in times]
        server.client(key=gateway_key(server).secret).post(f"{API}/locate/batch", json={"scans": scans})
        me.open("/history")
        box, mark = me.plan_box(), me.page.locator(".pin .dot").bounding_box()
        assert (mark["x"] + mark["width"] / 2 - box["x"]) / box["width"] == pytest.approx(0.5, abs=0.06)
        (square,) = adam.get(f"{API}/me/dwell-map?site={TOWN}").json()["squares"]
        assert square["point"] == pytest.approx([scan["position"]["lon"], scan["position"]["lat"]], abs=3e-4)
