"""From an empty database to a live dot with no survey, in Chromium with a real station, in a simulated office."""

import re

import pytest
from playwright.sync_api import expect
from support.browser import newcomer, visiting
from support.servers import PASSWORD, eventually
from support.stations import STATION, carry, running

from radiofix.evaluation import simulator

WORLD = simulator.office(48, 24, access_points=5, beacons=0, seed=5)
API = "/api/v1/sites/depot"


def shares_of(me, selector):
    """Where a mark is, as `tap` takes it."""
    plan, mark = me.plan_box(), me.page.evaluate(f"document.querySelector('{selector}').getBoundingClientRect()")
    across, down = (
        (mark[at] + mark[size] / 2 - plan[at]) / plan[size] for at, size in (("x", "width"), ("y", "height"))
    )
    return across, 1 - down


def test_a_newcomer_places_transmitters_sees_a_dot_and_improves_it(browser, tmp_path, programs):
    with newcomer(browser, "desktop", tmp_path, "depot") as (me, server):
        page = me.page
        me.press("Next: place transmitters", "link")
        me.sees("with no survey")
        me.press("Pair a device")
        code, nina = page.get_by_label("Pairing code").text_content(), server.client("nina")
        carry(programs, WORLD, 24, 12)
        agent = *STATION, "pair", server.url, code, "--name", "laptop", "--agent", "--interval", 0.2
        with running(tmp_path / "agent.log", *agent):
            for number, each in enumerate(WORLD.transmitters):
                row = page.locator("#heard").get_by_role("button", name=WORLD.id_of(number))
                across, up = float(each["x_m"] / 48), float(each["y_m"] / 24)
                if number:
                    row.click()
                    me.tap(across, up, "Click where")
                else:
                    row.wait_for()
                    plan, stage = me.plan_box(), page.locator("#stage").bounding_box()
                    x, y = plan["x"] + across * plan["width"], plan["y"] + (1 - up) * plan["height"]
                    row.drag_to(page.locator("#stage"), target_position={"x": x - stage["x"], "y": y - stage["y"]})
                expect(page.locator("#listed li")).to_have_count(number + 1)
            listed = {each["id"]: each["position"] for each in nina.get(f"{API}/inventory").json()["items"]}
            for number, each in enumerate(WORLD.transmitters):
                at = listed[WORLD.id_of(number)]
                assert (at["x_m"], at["y_m"]) == pytest.approx((each["x_m"], each["y_m"]), abs=0.3)
            me.sees("95% radius")
            me.settled()

            me.press("Next: survey a few points", "link")
            me.sees("Stand at 1 next")
            before_m = nina.get(f"{API}/advice").json()["expected_error_m"]
            across, up = shares_of(me, ".dot.numbered")
            carry(programs, WORLD, 48 * across, 24 * up)
            me.tap(across, up, "where you stand")
            me.sees("At the start")
            assert nina.get(f"{API}/advice").json()["expected_error_m"] < before_m
            me.settled()

            carry(programs, WORLD, 43.2, 4.8)
            me.press("See it live", "link")
            me.press("Locate laptop")
            me.press("No, I am here")
            me.tap(0.9, 0.2, "really are")
            me.sees(re.compile("Added . scans? to the survey"))
            me.press("Stop locating laptop")
            me.sees("Locate laptop")
        correction = nina.get(f"{API}/imports").json()["items"][-1]
        scan = nina.get(f"{API}/imports/{correction['id']}/scans").json()["items"][0]
        assert scan["position"] == {
            "x_m": pytest.approx(43.2, abs=0.3),
            "y_m": pytest.approx(4.8, abs=0.3),
            "floor": "1",
        }


def test_at_home_each_receiver_gets_a_room(browser, sqlite_server):
    adam = sqlite_server.client("adam")
    adam.post("/api/v1/sites", json={"name": "depot"})
    adam.post("/api/v1/assets", json={"assets": [{"name": "keys", "tag": "a7", "readers": [{"user": "adam"}]}]})
    gateway = sqlite_server.client(key=sqlite_server.key("adam", gateway=True))
    reports = [{"receiver": name, "id": "a7", "rssi_dbm": dbm} for name, dbm in (("esp-1", -82), ("esp-2", -58))]

    def reported_until(condition):
        def check():
            gateway.post("/api/v1/tag-reports", json={"reports": reports}).raise_for_status()
            me.page.wait_for_timeout(200)
            return condition()

        return eventually(check)

    with visiting(browser, sqlite_server.url, "phone") as me:
        me.sign_in("adam", PASSWORD, "/sites/depot/inventory")
        me.press("Use fixed receivers")
        me.answer("Listen")
        reported_until(lambda: me.page.locator("#heard li").count() == 2)
        for count, (name, room) in enumerate((("esp-1", "Kitchen"), ("esp-2", "Study")), 1):
            me.page.locator("#heard").get_by_role("button", name=name).click()
            me.answer("Save", Room=room)
            expect(me.page.locator("#listed li")).to_have_count(count)
        me.settled()
        reported_until(lambda: '"place":"Study"' in adam.get("/api/v1/me/assets").text)
        assert [each["name"] for each in adam.get(f"{API}/places").json()["items"]] == ["Kitchen", "Study"]
        me.press("Undo Listed esp-2")
        me.answer("Undo")
        expect(me.page.locator("#listed li")).to_have_count(1)
