"""Cookies, other sites' pages, and what the pages may load."""

import re

import pytest
from support.servers import PASSWORD, SITE
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from radiofix.server.web.pages import PAGES

OWN = {"X-Requested-With": "radiofix"}
ELSEWHERE = "http://elsewhere.example"


def signed_in(server, name):
    client = server.client()
    answer = client.post("/api/v1/session", json={"name": name, "password": PASSWORD}, headers=OWN)
    assert answer.status_code == 204
    assert re.search("HttpOnly.*SameSite=lax", answer.headers["set-cookie"])
    return client


def test_a_cookie_works_only_for_our_own_pages(sqlite_server):
    client, change = signed_in(sqlite_server, "ursula"), {"url": "/api/v1/me/history", "json": {"days": 1}}
    assert client.get("/api/v1/me").json()["name"] == "ursula"
    assert client.get("/api/v1/me", headers={"Sec-Fetch-Site": "same-site"}).status_code == 403
    assert client.put(**change).status_code == 403
    assert client.put(**change, headers=OWN | {"Origin": ELSEWHERE}).status_code == 403
    assert client.put(**change, headers=OWN | {"Origin": sqlite_server.url}).status_code == 204
    credentials = {"name": "ursula", "password": PASSWORD}
    assert sqlite_server.client().post("/api/v1/session", json=credentials).status_code == 403

    stream = f"{sqlite_server.url.replace('http', 'ws')}/api/v1/stream"
    cookie = {"Cookie": f"radiofix_session={client.cookies['radiofix_session']}"}
    with connect(stream, origin=sqlite_server.url, additional_headers=cookie) as socket:
        assert "listening" in socket.recv()
    for origin in (ELSEWHERE, None):
        with pytest.raises(InvalidStatus):
            connect(stream, origin=origin, additional_headers=cookie)


def test_signing_out_or_changing_the_password_ends_sessions(sqlite_server):
    first, second = (signed_in(sqlite_server, "ursula") for _ in range(2))
    copied, key = first.cookies["radiofix_session"], sqlite_server.key("ursula")
    first.delete("/api/v1/session", headers=OWN)
    assert sqlite_server.client(key=copied).get("/api/v1/me").status_code == 401
    assert second.get("/api/v1/me").status_code == 200
    sqlite_server.client("ursula").put("/api/v1/me/password", json={"current": PASSWORD, "password": "another horse"})
    assert second.get("/api/v1/me").status_code == 401
    assert sqlite_server.client(key=key).get("/api/v1/me").status_code == 200


def test_each_role_gets_its_pages_under_a_strict_policy(sqlite_server):
    own, of_sites = (
        {"live", "rules", "history", "zones", "devices", "account"},
        {page.name for page in PAGES if page.path.startswith("/sites")},
    )
    expected = {
        None: set(),
        "ursula": own | {"explain"},
        "ines": own | of_sites | {"users"},
        "adam": own | of_sites | {"users", "assets", "activity", "logs", "basemap"},
    }
    for name, pages in expected.items():
        client = signed_in(sqlite_server, name) if name else sqlite_server.client()
        answers = {page.name: client.get(page.path.replace("{site:str}", SITE)) for page in PAGES}
        assert {page for page, answer in answers.items() if answer.status_code == 200} == pages
    policy = answers["live"].headers["content-security-policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy and "http" not in policy
    missing = client.get("/sites/<b>nowhere")
    assert missing.status_code == 404 and "<b>nowhere" not in missing.text
    assert client.get("/static/x/..%2Fpages.py").status_code == 404


def test_a_tile_server_joins_the_policy_and_nothing_else_does(sqlite_server):
    adam = signed_in(sqlite_server, "adam")

    def put(url):
        return adam.put("/api/v1/basemap", json={"url": url}, headers=OWN).status_code

    for bad in (
        "https://a.example; script-src */{z}/{x}/{y}",
        "https://a.example/{z}/{x}/{y}{key}",
        "https://a.example/",
    ):
        assert put(bad) == 422
    assert put("https://{s}.tiles.example:8443/{z}/{x}/{y}.png?key=1") == 204
    assert adam.get("/live").headers["content-security-policy"].endswith("'self' data: https://*.tiles.example:8443")
    assert put("") == 204
    assert adam.get("/live").headers["content-security-policy"].endswith("'self' data:")


def test_only_its_owner_gets_a_devices_last_scan_and_it_is_erased_with_the_fix(sqlite_server, scans):
    ursula, path = sqlite_server.client("ursula"), "/api/v1/me/devices/phone/scan"
    ursula.put("/api/v1/me/history", json={"days": 1})  # the answer to locating is then a receipt
    ursula.post("/api/v1/locate/batch?follow&device=phone", json={"scans": scans[:3]})
    assert ursula.get(path).json()["wifi"] == scans[2]["wifi"]
    assert sqlite_server.client("umar").get(path).status_code == 404
    ursula.delete("/api/v1/me/history")
    assert ursula.get(path).status_code == 404
