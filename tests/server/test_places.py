"""Every interface names the same places, and a site's new name reaches all that carry it."""

import json

import pytest
from support import run_in_process, write_lines
from support.servers import SITE, events

from radiofix import RadioMap

API = f"/api/v1/sites/{SITE}"


def draw_zone(server, scan):
    """A square metre around the scan's fix, which holds no survey scan."""
    ines = server.client("ines")
    at = server.client("ursula").post("/api/v1/locate", json=scan).json()["position"]
    corners = [[at["x_m"] + dx, at["y_m"] + dy] for dx, dy in ((-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5))]
    ines.post(f"{API}/outlines", json={"place": "zone", "floor": "0", "corners": corners}).raise_for_status()
    assert {"name": "zone", "building": None, "floor": "0", "scans": 0} in ines.get(f"{API}/places").json()["items"]
    server.wait_for_map()


@pytest.mark.parametrize("option", [None, "track", "smooth"])
def test_the_server_the_command_and_the_library_agree(sqlite_server, scans, tmp_path, option):
    draw_zone(sqlite_server, scans[20])
    walk = [scan | {"time": f"2026-03-04T09:{at:02}:00Z", "trace": "walk"} for at, scan in enumerate(scans[20:])]
    options, db = {option: True} if option else {}, ("--db", sqlite_server.location)

    def places(fixes):
        return [(fix["position"].get("place"), fix.get("place_probability")) for fix in fixes]

    served = sqlite_server.client("ursula").post("/api/v1/locate/batch", params=options, json={"scans": walk}).json()
    file = write_lines(tmp_path / "walk.jsonl", walk)
    printed = run_in_process("locate", file, "--format", "jsonl", *(f"--{each}" for each in options), *db).lines
    assert run_in_process("export", SITE, tmp_path / "site.radiofix", *db).code == 0
    opened = RadioMap.open(tmp_path / "site.radiofix").locate(walk, **options)
    assert places(served["fixes"]) == places(printed) == [(f.position.place, f.place_probability) for f in opened]
    assert option == "smooth" or places(printed)[0][0] == "zone"


def test_an_unsurveyed_zone_is_entered_and_a_renamed_site_is_not_left(server, scans):
    draw_zone(server, scans[20])
    ursula, stream = server.client("ursula"), server.stream(server.key("ursula"))

    def follow(count):
        ursula.post("/api/v1/locate?follow&device=phone", json=scans[20]).raise_for_status()
        return [(each["type"], each.get("place")) for each in events(stream, count)]

    assert follow(2) == [("fix", None), ("enter", "zone")]
    server.client("ines").patch(API, json={"name": "annex"}).raise_for_status()
    assert events(stream, 1)[0]["type"] == "refresh"
    assert SITE not in json.dumps(ursula.get("/api/v1/me/devices").json())
    assert follow(1) + follow(1) == [("fix", None)] * 2
    server.client("ines").delete("/api/v1/sites/annex").raise_for_status()
    assert events(stream, 1)[0]["type"] == "refresh"
    assert "annex" not in json.dumps(ursula.get("/api/v1/me/devices").json())
