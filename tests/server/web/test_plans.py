"""Changing plans, drawing rooms and finding gaps, through the routes on both databases."""

import socket
import threading

import numpy as np
import pytest
from support.floor_plans import NEW, SQUARE, WALLS, Site, picture
from support.servers import DEADLINE_S, SITE, as_json, office

from radiofix.evaluation.footprint import building_on, lines_of
from radiofix.formats.pictures import read_picture
from radiofix.schemas.plans import Placement, Plan
from radiofix.service.fieldwork import plans


@pytest.fixture
def site(server):
    return Site(server)


@pytest.fixture
def sqlite_site(sqlite_server):
    return Site(sqlite_server)


def test_a_corrected_scale_takes_along_all_that_was_put_on_the_plan(site):
    first, second, _ = site.add("1", width_m=200), site.add("2"), site.add("3", width_m=30)
    site.change(second, placement={"width_m": 100, "x_m": 4, "y_m": 6, "rotation_deg": 90}, aligned_with=first)
    for floor in "123":
        site.draw(f"room {floor}", floor)
        site.tap(floor, 4 * int(floor), 6)
    site.tap("1", 8, 10, test=True)
    site.georeference(80, plan_digest=site.layout["plans"][0]["digest"])
    before = site.layout

    preview = site.client.put(f"{NEW}/plans/{first}?preview=true", json={"placement": {"width_m": 250}}).json()
    assert site.layout | {"map_is_current": None} == before | {"map_is_current": None}
    assert site.change(first, placement={"width_m": 250}).json() == preview
    assert [(each["kind"], each["count"], each["carried"]) for each in preview] == [
        ("plan", 1, True), ("plan", 1, False), ("outlines", 2, True), ("taps", 3, True), ("control_points", 2, True),
    ]  # fmt: skip
    assert site.placements == [[250, 0, 0, 0], [125, 5, 7.5, 90], [30, 0, 0, 0]]
    assert [each["corners"][2] for each in site.layout["outlines"]] == [[12.5, 10], [12.5, 10], [10, 8]]
    assert site.extents == {"1": [5, 7.5, 5, 7.5], "2": [10, 7.5, 10, 7.5], "3": [12, 6, 12, 6]}
    assert [(each["x_m"], each["y_m"]) for each in site.taps] == [(10, 12.5), (12, 6), (10, 7.5), (5, 7.5)]
    assert [each["y_m"] for each in site.layout["control_points"]] == [1.25, 101.25]
    assert site.client.get(f"{NEW}/acceptance").json()["spots"][0][:3] == ["1", 10, 12.5]


def test_fixes_stay_on_their_spot_of_the_plan_and_of_the_globe(server, scans):
    ines, ursula, api = server.client("ines"), server.client("ursula"), f"/api/v1/sites/{SITE}"
    plan = ines.post(f"{api}/plans?floor=0", content=picture()).json()["id"]
    ines.put(f"{api}/plans/{plan}", json={"placement": {"width_m": 48}})
    points = [{"x_m": 1, "y_m": y_m, "lat": lat, "lon": 18.75} for y_m, lat in ((1, 49.2), (21, 49.2002))]
    ines.put(f"{api}/georeference", json={"points": points})

    def positions():
        server.wait_for_map()
        fixes = ursula.post("/api/v1/locate/batch?method=nn", json={"scans": scans}).json()["fixes"]
        return np.array([[fix["position"][name] for name in ("x_m", "y_m", "lat", "lon")] for fix in fixes])

    before = positions()
    ines.put(f"{api}/plans/{plan}", json={"placement": {"width_m": 60}, "carry": {"imported_scans": True}})
    after = positions()
    assert after[:, :2] == pytest.approx(1.25 * before[:, :2], abs=0.01)
    assert after[:, 2:] == pytest.approx(before[:, 2:], abs=1e-7)
    assert ines.post(f"{api}/scans", json={"scans": as_json(office()[0])}).json()["added"] == 0


def test_what_was_measured_without_the_plan_or_lies_on_another_stays(sqlite_site):
    site = sqlite_site
    west = site.add("1", width_m=40)
    site.draw("west room", "1")
    site.load({"x_m": 5, "y_m": 5, "floor": "1"})
    site.georeference(100)
    # A second building begins on top of the first, and must not take its room away.
    east = site.add("1", width_m=30)
    assert [each["kind"] for each in site.change(east, placement={"width_m": 30, "x_m": 50}).json()] == [
        "plan", "control_points",
    ]  # fmt: skip
    site.draw("east room", "1", [[x + 50, y] for x, y in SQUARE])
    site.change(west, placement={"width_m": 20, "rotation_deg": 90})
    assert [each["corners"][2] for each in site.layout["outlines"]] == [[-4, 5], [60, 8]]
    assert site.extents == {"1": [5, 5, 5, 5]}
    assert [each["y_m"] for each in site.layout["control_points"]] == [1, 101]


def test_aligning_again_moves_only_that_plan_and_a_scale_that_breaks_the_georeference_nothing(sqlite_site):
    site = sqlite_site
    first, second = site.add("1", width_m=200), site.add("2", width_m=200)
    site.change(second, placement={"width_m": 200, "x_m": 3}, aligned_with=first)
    assert site.placements == [[200, 0, 0, 0], [200, 3, 0, 0]]
    site.georeference(90)
    assert "control points" in site.change(second, placement={"width_m": 2000}).json()["error"]["message"]
    assert site.placements == [[200, 0, 0, 0], [200, 3, 0, 0]]
    site.change(second, placement={"width_m": 200, "x_m": 2}, carry_plans={first: False})
    assert site.placements == [[200, 0, 0, 0], [200, 2, 0, 0]]


def test_a_new_floor_label_goes_to_the_plans_scans_taps_and_rooms(site):
    first, second = site.add("1", width_m=40), site.add("2", width_m=41)
    site.draw("kitchen", "1")
    site.tap("1", 4, 6)
    site.load({"x_m": 9, "y_m": 9, "floor": "1"}, {"place": "porch", "floor": "1"}, {"x_m": 1, "y_m": 1, "floor": "2"})
    assert site.change(first, floor="2").status_code == 409

    site.change(first, floor="G", building="annex")
    assert site.extents == {"G": [4, 6, 9, 9], "2": [1, 1, 1, 1]}
    assert site.taps == [{"x_m": 4, "y_m": 6, "floor": "G", "building": "annex"}]
    places = site.client.get(f"{NEW}/places").json()["items"]
    assert [list(each.values()) for each in places] == [["kitchen", "annex", "G", 1], ["porch", "annex", "G", 1]]

    # Imported scans have this label already, so the plan was on the wrong floor and those under it are not its own.
    site.load({"x_m": 2, "y_m": 2, "floor": "3"})
    site.change(second, floor="3")
    assert site.extents == {"G": [4, 6, 9, 9], "2": [1, 1, 1, 1], "3": [2, 2, 2, 2]}


def test_an_edit_changes_only_what_it_names_and_a_stale_one_nothing(site):
    plan, other = site.add("1"), site.add("2")
    shown = site.layout
    site.change(plan, placement={"width_m": 40})
    site.change(plan, name="Ground", was={"name": "Plan"}).raise_for_status()
    assert [site.layout["plans"][0][name] for name in ("name", "floor")] == ["Ground", "1"]
    assert site.change(plan, placement=None).status_code == 422

    was = {"plans": shown["plans"]}
    points = [{"x_m": 0, "y_m": y_m, "lat": lat, "lon": 18.75} for y_m, lat in ((0, 49.2), (111, 49.201))]
    stale = [
        site.change(plan, placement={"width_m": 50}, was={"placement": None}),
        site.draw("kitchen", "1", was=was),
        site.client.put(f"{NEW}/georeference", json={"points": points, "was": was}),
        site.client.put(f"{NEW}/plan-order", json={"plans": [other, plan], "was": was}),
    ]
    assert [each.status_code for each in stale] == [409] * 4
    now = site.layout
    assert (now["plans"][0]["placement"]["width_m"], now["outlines"], now["control_points"]) == (40, [], [])
    site.draw("kitchen", "1", was={"plans": now["plans"]}).raise_for_status()


def test_a_taken_name_is_joined_only_when_that_is_asked_for(site):
    site.load({"place": "porch"})
    site.draw("kitchen", "1").raise_for_status()
    assert [site.draw(name, "2").status_code for name in ("kitchen", "porch")] == [409, 409]
    site.draw("kitchen", "2", extend=True).raise_for_status()
    assert [(each["place"], each["floor"]) for each in site.layout["outlines"]] == [("kitchen", "1"), ("kitchen", "2")]


def test_a_plan_whose_sender_has_left_is_not_stored(sqlite_server, sqlite_site, monkeypatch):
    reading, left, read_plan = threading.Event(), threading.Event(), plans.read_plan

    def slowly(*arguments):
        picture = read_plan(*arguments)
        reading.set()
        left.wait(DEADLINE_S)
        return picture

    monkeypatch.setattr(plans, "read_plan", slowly)
    file, key = picture(WALLS), sqlite_server.key("ines")
    head = f"POST {NEW}/plans HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(file)}"
    with socket.create_connection(("127.0.0.1", int(sqlite_server.url.rpartition(":")[2]))) as connection:
        connection.sendall(f"{head}\r\n\r\n".encode() + file)
        assert reading.wait(DEADLINE_S)
    left.set()
    kept = sqlite_site.add("1", file)
    assert [each["id"] for each in sqlite_site.layout["plans"]] == [kept]


def in_the_building(points):
    x_m, y_m = np.array(points).T
    return (x_m > 2) & (y_m > 2) & (((x_m < 38) & (y_m < 9)) | ((x_m < 14) & (y_m < 18)))


@pytest.mark.parametrize("style", [{}, {"border": True}, {"tint": "#dde6ff"}, {"shade": "#203040", "tint": "white"}])
def test_the_building_is_what_its_walls_enclose(style):
    read = read_picture(picture(WALLS, **style))
    plan = Plan(1, "L", None, None, Placement(40, 100, 0, 90), None, read.width_px, read.height_px, "")
    points_m = building_on(plan, lines_of(read.data), np.array([[95.0, 5.0]])).points_m
    on_plan = np.column_stack([points_m[:, 1], 100 - points_m[:, 0]])
    assert in_the_building(on_plan).all()
    assert on_plan.min(axis=0) == pytest.approx([2, 2], abs=1.2) and on_plan.max(axis=0) == pytest.approx(
        [38, 18], abs=1.2
    )


def test_coverage_suggests_the_buildings_gaps_and_nothing_outside_it(sqlite_site):
    site = sqlite_site

    def suggested(floor, points):
        site.load(*({"x_m": x_m, "y_m": y_m, "floor": floor} for x_m, y_m in points))
        return site.client.get(f"{NEW}/heat/coverage", params={"floor": floor}).json()["suggested"]

    site.add("blank", width_m=40)
    assert len(suggested("blank", [(20, 10)])) == 5
    site.add("L", picture(WALLS), width_m=40)
    for more in ([(5, 5)], [(35, 5)]):
        assert in_the_building(spots := suggested("L", more)).all() and len(spots) >= 3
    grid = np.mgrid[3:38:3, 3:18:3].reshape(2, -1).T
    everywhere = grid[in_the_building(grid)].tolist()
    assert suggested("L", everywhere) == []
    assert suggested("no plan", everywhere) == []
