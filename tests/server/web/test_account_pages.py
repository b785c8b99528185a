"""Devices, Users and Assets in a browser: stale pages, confirmations, and a phone's width."""

import pytest
from playwright.sync_api import expect
from support.browser import visiting
from support.servers import PASSWORD

API, ME = "/api/v1", "/api/v1/me"


@pytest.fixture
def me(browser, sqlite_server):
    with visiting(browser, sqlite_server.url, "phone") as visitor:
        yield visitor


def on_screen(me, name, role="button"):
    box = me.page.get_by_role(role, name=name, exact=True).bounding_box()
    return box["x"] >= 0 and box["x"] + box["width"] <= me.page.viewport_size["width"]


def test_assets_are_not_overwritten_and_accounts_are_disabled(me, sqlite_server):
    adam, name = sqlite_server.client("adam"), "nina.with.a.long.name@warehouse.example"
    adam.post(f"{API}/users", json={"name": name, "password": PASSWORD})
    adam.post(f"{API}/assets", json={"assets": [{"name": "cart", "readers": [{"user": "umar"}]}]})
    me.sign_in("adam", PASSWORD, "/admin/assets")
    me.press("Edit cart")
    adam.post(f"{API}/assets", json={"assets": [{"name": "cart", "readers": []}]})
    me.answer("Save", Label="Trolley")
    me.sees("Nobody")
    me.press("New asset")
    me.fill(Name="cart", Shared_with="umar#abc")
    me.press("Save")
    me.sees("“umar#abc” is neither")
    me.fill(Shared_with="umar")
    me.press("Save")
    me.refused(409, "already an asset named")
    assert adam.get(f"{API}/assets").json()["items"] == [
        {"name": "cart", "label": "Trolley", "kind": "", "tag": None, "readers": []}
    ]

    me.open("/admin/users")
    assert all(on_screen(me, f"{verb} {name}") for verb in ("Roles of", "Disable", "Remove"))
    me.press("Disable umar")
    me.answer("Disable")
    assert sqlite_server.client("umar").get(ME).status_code == 401
    me.press("Enable umar")
    expect(me.page.get_by_role("button", name="Disable umar")).to_be_visible()
    assert sqlite_server.client("umar").get(ME).status_code == 200


def test_devices_shows_what_is_so_and_acts_for_its_own_account(me, sqlite_server, scans):
    ursula, umar = sqlite_server.client("ursula"), sqlite_server.client("umar")
    for client in (ursula, umar):
        client.put(f"{ME}/history", json={"days": 7})
        client.post(f"{API}/locate?follow=true", json=scans[0] | {"device": "home/pixel"})
    code = ursula.post(f"{ME}/pairings", json={}).json()["code"]
    key = sqlite_server.client().post(f"{API}/pair", json={"code": code, "name": "pi"}).json()["key"]
    sqlite_server.client(key=key).get(f"{API}/station/order")
    me.sign_in("ursula", PASSWORD, "/devices")
    me.sees("Online")
    me.sees("This browser")
    assert on_screen(me, "GeoJSON", "link")
    me.press("Revoke key 1")
    me.answer("Revoke")
    me.sees("No paired devices")

    me.press("New key")
    me.answer("Issue key", Label="phone")
    phone = sqlite_server.client(key=me.page.locator("dialog pre").text_content())
    assert phone.delete(f"{ME}/history").status_code == phone.get(f"{ME}/devices").status_code == 403
    me.press("Close")
    me.press("Forget home/pixel")
    me.answer("Forget")
    me.sees("No positions yet")

    me.context.request.post(
        f"{API}/session", data={"name": "umar", "password": PASSWORD}, headers={"X-Requested-With": "a test"}
    )
    me.page.get_by_label("Publish my positions").click()
    me.refused(409, "now signed in as umar")
    expect(me.page.get_by_label("Publish my positions")).not_to_be_checked()
    me.press("Erase all")
    me.press("Erase")
    me.refused(409, "now signed in as umar")
    assert umar.get(ME).json()["has_history"]
    me.errors[:] = [each for each in me.errors if "status of 409" not in each]  # the page also polls
