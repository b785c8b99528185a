"""The Plans and Places pages in Chromium, at desktop and phone width."""

import pytest
from playwright.sync_api import expect
from support.floor_plans import NEW, WALLS, Site, picture
from support.servers import PASSWORD, eventually


@pytest.fixture
def site(sqlite_server):
    return Site(sqlite_server)


@pytest.fixture
def me(visitor):
    visitor.sign_in("ines", PASSWORD)
    return visitor


def choose_floor(me, floor):
    me.front.get_by_role("group", name="Floor").get_by_role("button", name=floor).click()


def test_a_scale_is_corrected_after_aligning_georeferencing_and_surveying(me, site):
    site.add("1", picture(WALLS), width_m=32), site.add("2", picture(WALLS, tint="#dde6ff"))
    site.draw("kitchen", "1")
    site.tap("1", 4, 4)
    me.open("/sites/new/plans")
    me.press("Georeference")
    me.tap(0.25, 0.3, "latitude and longitude")
    me.fill(Latitude="149.2, 18.75")
    me.press("Next")
    me.sees("The latitude comes first")
    me.answer("Next", Latitude="49.2, 18.75")
    me.tap(0.75, 0.3, "second spot")
    me.answer("Georeference", Latitude="49.2, 18.750274")  # 20 m east
    me.sees("off the ground's")

    choose_floor(me, "2")
    me.press("Align")
    me.answer("Start")
    for hint in ("first spot", "second spot") * 2:
        me.tap(0.25 if hint == "first spot" else 0.75, 0.3, hint)
    me.sees("Aligned")

    choose_floor(me, "1")
    me.press("Set scale")
    me.tap(0.25, 0.3, "one end")
    choose_floor(me, "2")
    me.sees("the floor changed")
    expect(me.page.locator(".hint")).to_be_empty()

    choose_floor(me, "1")
    me.measure_plan()
    expect(me.front.get_by_role("checkbox", checked=True)).to_have_count(4)
    me.answer("Set scale", Length=20)
    assert [each[0] for each in site.placements] == pytest.approx([40, 40], rel=0.03)
    assert [each["x_m"] for each in site.layout["control_points"]] == pytest.approx([10, 30], rel=0.03)
    assert site.layout["outlines"][0]["corners"][2] == pytest.approx([12.5, 10], rel=0.03)
    assert site.extents["1"] == pytest.approx([5] * 4, rel=0.03)

    me.press("Edit plan")
    me.fill(Floor="G")
    me.front.get_by_label("1 drawn outline").uncheck()
    me.settled()
    me.answer("Save")
    assert (list(site.extents), site.layout["outlines"][0]["floor"]) == (["G"], "1")
    me.open("/sites/new/quality?kind=coverage")
    choose_floor(me, "G")
    me.sees("Survey next")


def test_a_stale_page_and_a_cancelled_upload_change_nothing_else(me, site):
    plan = site.add("1")
    me.open("/sites/new/plans")
    site.change(plan, placement={"width_m": 40})
    me.press("Edit plan")
    me.answer("Save", Name="Ground")
    assert (site.layout["plans"][0]["name"], site.placements) == ("Ground", [[40, 0, 0, 0]])

    me.sees("40")
    me.measure_plan()
    me.settled()
    site.change(plan, placement={"width_m": 44})
    me.fill(Length=30)
    me.press("Set scale")
    me.refused(409, "changed elsewhere")
    me.press("Cancel")

    held = []
    me.page.route(f"**{NEW}/plans?*", lambda route: held.append(route))
    me.drop("wrong.png", picture(WALLS))
    me.press("Add plan")
    eventually(lambda: me.page.wait_for_timeout(10) or held)
    me.page.get_by_role("button", name="Cancel").click()
    with me.page.expect_response(lambda response: response.request.method == "DELETE"):
        held[0].continue_()
    assert site.placements == [[44, 0, 0, 0]]


def test_a_room_joins_another_of_its_name_only_when_asked(me, site):
    site.add("1", picture(WALLS), width_m=40), site.add("2", width_m=40)
    site.draw("kitchen", "1")
    me.open("/sites/new/places")
    me.page.locator("#draw").click()
    me.tap(0.1, 0.9, "corner")
    choose_floor(me, "2")
    for across, up in ((0.3, 0.2), (0.6, 0.2), (0.6, 0.6)):
        me.tap(across, up, "corner")
    me.press("Finish")
    me.fill(Name="kitchen")
    expect(me.front.get_by_label("Add to that place")).to_be_hidden()
    me.press("Save")
    me.refused(409, "already a place named")
    me.front.get_by_label("Add to that place").check()
    me.answer("Save")
    assert [(each["floor"], len(each["corners"])) for each in site.layout["outlines"]] == [("1", 4), ("2", 3)]


@pytest.mark.parametrize("screen", ["phone"])
def test_a_page_that_is_still_loading_loses_no_click_and_no_file(me, site):
    held, page = [], me.page
    for pattern in ("**/pages/plans.js", "**/layout"):
        page.route(pattern, lambda route: held.append(route), times=1)
    page.goto("/sites/new/plans", wait_until="commit")
    expect(page.locator("#drop")).to_be_attached()
    expect(page.locator("#drop")).to_be_hidden()
    eventually(lambda: page.wait_for_timeout(10) or held).pop().continue_()
    expect(page.locator("#drop")).to_be_visible()
    page.locator("#drop input").set_input_files({"name": "ground.png", "mimeType": "", "buffer": picture()})
    eventually(lambda: page.wait_for_timeout(10) or held).pop().continue_()
    me.answer("Add plan")
    assert [each["name"] for each in site.layout["plans"]] == ["ground"]
