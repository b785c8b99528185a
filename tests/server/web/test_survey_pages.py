"""The Survey and Import pages lose nothing: in Chromium, with a real station, through dead spots and closed tabs."""

import json
import re
from datetime import datetime

import pytest
from playwright.sync_api import expect
from support.browser import Visitor
from support.relay import relay_to
from support.servers import PASSWORD, eventually
from support.stations import STATION, calls, nmcli_at, running

from radiofix.demo.scene import floor_plan

API, PAGE = "/api/v1/sites/new", "/sites/new/survey"


@pytest.fixture
def ines(sqlite_server):
    """With an empty site whose plan is 48 m wide."""
    client = sqlite_server.client("ines")
    client.post("/api/v1/sites", json={"name": "new"})
    plan = client.post(f"{API}/plans", params={"floor": "0"}, content=floor_plan("0")).json()
    settings = {"name": "ground", "floor": "0", "placement": {"width_m": 48}}
    client.put(f"{API}/plans/{plan['id']}", json=settings).raise_for_status()
    return client


@pytest.fixture
def me(browser, sqlite_server, ines):
    visitor = Visitor(browser, sqlite_server.url, "phone")
    visitor.sign_in("ines", PASSWORD, PAGE)
    yield visitor
    visitor.context.close()
    assert [each for each in visitor.errors if "ERR_INTERNET_DISCONNECTED" not in each] == []


@pytest.fixture
def network(sqlite_server, ines, scans, programs, tmp_path):
    """That of a paired laptop."""
    nmcli_at(programs, scans[0])
    code = ines.post("/api/v1/me/pairings", json={}).json()["code"]
    with relay_to(sqlite_server.url) as relay:
        agent = *STATION, "pair", relay.url, code, "--name", "laptop", "--agent", "--interval", 0.2
        with running(tmp_path / "agent.log", *agent):
            eventually(lambda: any(each["online"] for each in ines.get("/api/v1/me/stations").json()["items"]))
            yield relay


def new_tab(me):
    me.page.close()
    me.page = me.context.new_page()
    me.page.on("pageerror", lambda error: me.errors.append(str(error)))
    me.open(PAGE)


def listed(ines, kind):
    return ines.get(f"{API}/{kind}").json()["items"]


def test_a_walk_that_ends_out_of_reach_gets_all_its_scans_with_no_page_open(network, me, ines, programs):
    me.press("Walk on", "radio")
    me.tap(0.1, 0.5, "start walking")
    me.sees(re.compile(r"1 tap · [2-9] scans|\d\d scans"))
    new_tab(me)
    me.sees("Walking")
    network.in_reach = False
    before = len(calls(programs, "nmcli"))
    eventually(lambda: len(calls(programs, "nmcli")) > before + 10)
    me.tap(0.9, 0.5, "every turn")
    me.press("Finish walk")
    me.sees("Waiting for the rest from laptop")
    (early,) = eventually(lambda: listed(ines, "imports"))
    me.page.close()

    network.in_reach = True
    (log,) = eventually(
        lambda: [each for each in listed(ines, "tap-logs") if each["measurement"]["state"] == "complete"]
    )
    start, end = (datetime.fromisoformat(tap["time"]) for tap in log["taps"]["traces"][0])
    taken = ines.get(f"/api/v1/me/measurements/{log['measurement']['id']}").json()["scans"]
    walked = [scan["time"] for scan in taken if start <= datetime.fromisoformat(scan["time"]) <= end]
    (whole,) = listed(ines, "imports")
    assert [scan["time"] for scan in listed(ines, f"imports/{whole['id']}/scans")] == walked
    assert len(walked) > early["scans"] + 5


def test_points_are_undone_one_at_a_time_and_put_back(network, me, ines):
    me.press("A test walk", "radio")
    me.page.reload()
    expect(me.page.get_by_label("A test walk")).to_be_checked()
    me.press("The map", "radio")
    for number, across in enumerate((0.2, 0.8), 1):
        me.tap(across, 0.5, "where you stand")
        expect(me.page.locator("#recent li")).to_have_count(number)
    eventually(lambda: all(each["measurement"]["state"] == "complete" for each in listed(ines, "tap-logs")))
    me.open(PAGE)
    scans = listed(ines, f"imports/{listed(ines, 'imports')[1]['id']}/scans")
    (undo := me.page.locator("#recent button").first).scroll_into_view_if_needed()
    box = undo.bounding_box()
    for _ in range(2):
        me.page.touchscreen.tap(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        me.sees("Put back")
    me.settled()
    assert [each["scans"] for each in listed(ines, "imports")] == [5]
    me.press("Put back")
    expect(me.page.get_by_text("Put back")).to_have_count(0)
    assert listed(ines, f"imports/{listed(ines, 'imports')[1]['id']}/scans") == scans

    me.page.get_by_label("Scan with").select_option("")
    me.page.reload()
    me.sees("Keep a scanner app logging")


def test_stands_that_were_tapped_offline_outlive_the_tab_and_are_joined(me, ines, scans):
    def stand(across):
        me.tap(across, 0.5, "where you stand")
        me.press("Done early")

    stand(0.25)
    me.sees("1 trace · no scans yet")
    me.settled()
    me.context.set_offline(True)
    for across in (0.5, 0.75):
        stand(across)
    me.sees(re.compile("3 traces · Kept in this browser"))
    me.page.get_by_role("button", name="Undo the last trace").dblclick()
    me.sees("2 traces")
    me.press("Put back")
    me.sees("3 traces")
    me.page.close()
    me.context.set_offline(False)
    new_tab(me)
    me.sees("3 traces · no scans yet")

    (log,) = listed(ines, "tap-logs")
    heard = [
        {"time": trace[0]["time"], "wifi": scan["wifi"]}
        for trace, scan in zip(log["taps"]["traces"], scans, strict=False)
    ]
    me.press("Join log")
    me.drop("phone.jsonl", "\n".join(map(json.dumps, heard)).encode())
    me.answer("Join")
    (joined,) = listed(ines, "imports")
    placed = listed(ines, f"imports/{joined['id']}/scans")
    assert [scan["position"]["x_m"] for scan in placed] == pytest.approx([12, 24, 36], abs=0.5)


def test_two_tabs_add_to_one_log(me, ines):
    first = me.page
    for number, page in enumerate((first, me.context.new_page(), first), 1):
        me.page = page
        if page is not first:
            me.open(PAGE)
        if number > 1:
            me.sees(f"{number - 1} trace")
        me.tap(number / 4, 0.5, "where you stand")
        me.press("Done early")
        me.sees(re.compile(f"{number} traces? · no scans yet"))
        me.settled()
    eventually(lambda: [len(each["taps"]["traces"]) for each in listed(ines, "tap-logs")] == [3])


def test_each_dropped_file_is_stored_as_its_own_preview_showed_it(me, ines):
    me.open("/sites/new/import")
    files = [
        {"name": f"{x_m}.csv", "mimeType": "", "buffer": f"x,y,mac,rssi\n{x_m},2,00:00:5e:00:53:10,-50\n".encode()}
        for x_m in (1, 2, 3)
    ]
    me.page.locator("#drop input").set_input_files(files)
    me.sees("go on floor 0")
    me.sees("2 more files")
    me.page.get_by_text("How to read it").click()
    me.fill(Floor_of="7")
    expect(me.page.get_by_role("button", name="Import into the map")).to_have_count(0)
    me.press("Read again")
    me.sees("scans on floor 7 lie on no plan")
    me.settled()
    me.press("3.csv")
    me.sees("go on floor 0")
    for name in ("3.csv", "1.csv", "2.csv"):
        expect(me.page.locator("#file h2")).to_have_text(name)
        me.press("Import into the map")
    expect(me.page.locator("#file")).to_be_hidden()
    stored = {each["source"]: listed(ines, f"imports/{each['id']}/scans")[0] for each in listed(ines, "imports")}
    assert [stored[name]["position"].get("floor") for name in ("3.csv", "1.csv", "2.csv")] == ["0", "7", None]
