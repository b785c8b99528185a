"""No credential reaches further, or lasts longer, than it was meant to."""

import pytest
from support.servers import DEADLINE_S, PASSWORD, SITE, events, eventually, refusal

from radiofix.service import Database
from radiofix.service.access import authentication
from radiofix.service.access.callers import holders_of
from radiofix.service.webhooks import NewWebhook, add_webhook

API, ME, USERS = "/api/v1", "/api/v1/me", "/api/v1/users"
FOLLOW = f"{API}/locate?follow=true&device=phone"
OWN = {"X-Requested-With": "radiofix"}
FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
CHROME = "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0 Mobile Safari/537.36"


def sign_in(server, name, agent=FIREFOX, password=PASSWORD):
    client = server.client()
    client.headers.update(OWN | {"User-Agent": agent})
    client.post(f"{API}/session", json={"name": name, "password": password})
    return client


def pair(server, owner, name="pi"):
    code = owner.post(f"{ME}/pairings", json={}).json()["code"]
    return server.client(key=server.client().post(f"{API}/pair", json={"code": code, "name": name}).json()["key"])


def audited(server, count):
    found = server.client("adam").get(f"{API}/audit", params={"limit": count}).json()["items"]
    return [(each["actor"], each["action"], each["subject"], each["detail"]) for each in found[::-1]]


def test_a_station_sends_scans_and_locates_and_does_nothing_else(server, scans):
    owner = server.client("adam")
    owner.put(f"{USERS}/adam/roles", json={"roles": ["administrator", "user"]}).raise_for_status()
    station, site = pair(server, owner), f"{API}/sites/{SITE}"
    assert station.post(f"{API}/locate?track=true", json=scans[0]).json()["status"] == "ok"
    for name in (SITE, "new"):
        assert station.post(f"{API}/sites/{name}/scans", json={"scans": scans[:2]}).json()["id"]
    for method, path in (
        ("GET", f"{site}/scans"), ("PATCH", site), ("DELETE", site), ("DELETE", f"{site}/imports/1"),
        ("GET", f"{ME}/devices/pi/export"), ("DELETE", f"{ME}/devices/pi"), ("DELETE", f"{ME}/history"),
    ):  # fmt: skip
        assert station.request(method, path).status_code == 403, path
    assert station.post(f"{site}/scans?replace=true", json={"scans": scans[:2]}).status_code == 403


def test_a_key_that_follows_carries_a_track_on_and_reads_none(sqlite_server, scans):
    follows, locates = (
        sqlite_server.client(key=sqlite_server.key("ursula", scopes=each))
        for each in (["locate", "follow"], ["locate"])
    )
    for client, remembers in ((follows, True), (locates, False)):
        first, second = (client.post(f"{API}/locate?track=true&device=phone", json=scans[0]).json() for _ in range(2))
        assert (first != second) == remembers
        assert client.get(f"{ME}/devices").status_code == 403


def test_whatever_an_expiring_key_makes_expires_with_it(server):
    owner = server.client("adam")
    issued = owner.post(f"{ME}/keys", json={"expires_in_s": 3600}).json()
    short = server.client(key=issued["secret"])
    for path, wanted in ((ME, {}), (ME, {"expires_in_s": 10**6}), (ME, {"gateway": True}), (f"{USERS}/umar", {})):
        assert short.post(f"{path}/keys", json=wanted).json()["expires"] == issued["expires"]
    assert short.post(f"{ME}/keys", json={"expires_in_s": 60}).json()["expires"] < issued["expires"]
    pair(server, short)
    short.post(f"{ME}/families", json={"site": SITE}).raise_for_status()
    assert [each["expires"] for each in owner.get(f"{ME}/keys").json()["items"][-2:]] == [issued["expires"]] * 2
    assert short.put(f"{ME}/mqtt", json={"assets": True}).status_code == 403
    with Database(server.location) as database:  # to the server itself, so that the URL is nobody else's
        with database.read() as connection:
            holder = holders_of(connection, [issued["id"]])[issued["id"]]
        add_webhook(database, holder, NewWebhook(server.url), ["127.0.0.0/8"])
    assert len(owner.get(f"{API}/webhooks").json()["items"]) == 1
    assert short.post(USERS, json={"name": "new", "password": PASSWORD}).status_code == 403
    assert short.put(f"{USERS}/umar/password", json={"password": PASSWORD}).status_code == 403
    owner.delete(f"{ME}/keys/{issued['id']}")
    assert owner.get(f"{API}/webhooks").json()["items"] == []


def test_a_session_issues_lasting_keys_and_a_label_makes_no_session(sqlite_server):
    assert sign_in(sqlite_server, "ursula").post(f"{ME}/keys", json={}).json()["expires"] is None
    named = sqlite_server.client(key=sqlite_server.key("ursula", label="Browser session", expires_in_s=7 * 86_400))
    assert named.post(f"{ME}/keys", json={}).json()["expires"]


def test_a_key_for_one_site_reads_and_erases_nothing_outside_it(sqlite_server, scans):
    user = sqlite_server.client("ursula")
    user.put(f"{ME}/history", json={"days": 1})
    user.post(FOLLOW, json=scans[0])
    assert user.post(FOLLOW, json={"gnss": {"lat": 49.2, "lon": 18.75, "accuracy_m": 5}}).json()["status"] == "ok"
    narrow = sqlite_server.client(key=sqlite_server.key("ursula", sites=[SITE]))
    assert [each["fix"]["site"] for each in narrow.get(f"{ME}/devices/phone/track").json()["items"]] == [SITE]
    assert narrow.get(f"{ME}/devices").json()["items"][0]["latest"] is None
    assert narrow.delete(f"{ME}/devices/phone").status_code == 403
    assert len(user.get(f"{ME}/devices/phone/track").json()["items"]) == 2


def test_a_key_for_one_device_manages_no_site_and_sees_no_other_asset(sqlite_server):
    adam, readers = sqlite_server.client("adam"), [{"user": "adam"}]
    adam.post(f"{API}/assets", json={"assets": [{"name": name, "readers": readers} for name in ("cart", "van")]})
    assert sqlite_server.client(key=sqlite_server.key("adam", device="cart")).delete(f"{API}/sites/{SITE}").is_error
    assert refusal(adam.post(f"{ME}/keys", json={"device": "cart", "scopes": ["survey"]})) == (403, "scopes")
    narrow = sqlite_server.client(key=sqlite_server.key("adam", device="cart", scopes=["assets"]))
    assert [each["name"] for each in narrow.get(f"{ME}/assets").json()["items"]] == ["cart"]


def test_a_password_that_someone_else_chose_never_becomes_ones_own(server):
    server.client("adam").post(USERS, json={"name": "nina", "password": "adam knows it"}).raise_for_status()

    def change(current, password):
        body = {"current": current, "password": password}
        return server.client("nina", password=current).put(f"{ME}/password", json=body)

    assert refusal(change("adam knows it", "adam knows it")) == (422, "password")
    assert change("adam knows it", PASSWORD).status_code == 204
    assert refusal(change(PASSWORD, "adam knows it")) == (422, "password")


@pytest.mark.parametrize("name", ["Ursula", "URSULA", "\uff55rsula"])
def test_names_differ_by_more_than_case(shared_server, name):
    assert shared_server.client("adam").post(USERS, json={"name": name, "password": PASSWORD}).status_code == 409


def test_a_disabled_account_stops_working_and_loses_nothing(server, scans):
    adam, user = server.client("adam"), server.client("ursula")
    user.put(f"{ME}/history", json={"days": 1})
    user.post(FOLLOW, json=scans[0])
    family = user.post(f"{ME}/families", json={"site": SITE}).json()["name"]
    code = user.post(f"{ME}/pairings", json={}).json()["code"]
    clients = user, server.client(key=server.key("ursula")), sign_in(server, "ursula")
    assert adam.patch(f"{USERS}/ursula", json={"disabled": True}).json()["disabled"]
    assert [each.get(ME).status_code for each in clients] == [401] * 3
    assert not server.client().get(f"{API}/locations/{family}").json()["success"]
    assert server.client().post(f"{API}/pair", json={"code": code}).status_code == 422
    adam.patch(f"{USERS}/ursula", json={"disabled": False})
    assert [len(each.get(f"{ME}/devices/phone/track").json()["items"]) for each in clients] == [1] * 3
    assert server.client().get(f"{API}/locations/{family}").json()["success"]
    assert adam.patch(f"{USERS}/ines", json={"disabled": True}).status_code == 403
    assert server.client("ines").patch(f"{USERS}/ines", json={"disabled": True}).status_code == 409


def test_sessions_are_told_apart_and_logged_as_what_they_are(server, monkeypatch):
    monkeypatch.setattr(authentication, "_LOGGING_WAIT_S", DEADLINE_S)  # a refusal then waits for its entry in the log
    sign_in(server, "ursula", password="guessing")
    sign_in(server, "my password")
    desk, phone = sign_in(server, "ursula"), sign_in(server, "ursula", CHROME)
    listed = [(each["label"], each["session"], each["current"]) for each in desk.get(f"{ME}/keys").json()["items"]]
    assert listed == [("Firefox on Linux", True, True), ("Chrome on Android", True, False)]
    phone.delete(f"{API}/session")
    assert audited(server, 5) == [
        ("(not signed in)", "user.sign_in_failed", "ursula", "wrong password"),
        ("(not signed in)", "user.sign_in_failed", "", "no such account"),
        ("ursula", "user.sign_in", "ursula", "session 1: Firefox on Linux"),
        ("ursula", "user.sign_in", "ursula", "session 2: Chrome on Android"),
        ("ursula", "user.sign_out", "ursula", "session 2: Chrome on Android"),
    ]


def test_a_session_has_the_roles_of_the_moment(sqlite_server):
    adam = sign_in(sqlite_server, "adam")
    adam.put(f"{USERS}/adam/roles", json={"roles": ["administrator", "user"]})
    assert adam.get(f"{ME}/devices").status_code == 200
    assert "Someone else chose" not in adam.get("/devices").text


def test_a_stale_edit_overwrites_nothing(server):
    adam = server.client("adam")

    def save(**asset):
        return adam.post(f"{API}/assets", json={"assets": [{"name": "cart", **asset}]})

    both, one = [{"user": "ursula"}, {"user": "umar"}], [{"user": "ursula"}]
    save(label="Cart", readers=both, new=True).raise_for_status()
    assert refusal(save(new=True, readers=[])) == (409, "name")
    stream = server.stream(server.key("umar"))
    save(readers=one, was={"readers": both}).raise_for_status()
    assert events(stream, 1)[0]["type"] == "refresh"
    assert audited(server, 1) == [("adam", "asset.unshare", "cart", "umar")]
    assert save(readers=[*both, {"user": "ines"}], was={"readers": both}).status_code == 409
    save(label="Trolley", was={"label": "Cart"}).raise_for_status()
    assert adam.get(f"{API}/assets").json()["items"] == [
        {"name": "cart", "label": "Trolley", "kind": "", "tag": None, "readers": one}
    ]
    adam.delete(f"{API}/assets/cart")
    assert save(label="Cart", was={"label": "Trolley"}).status_code == 409
    roles = {"roles": ["administrator", "user"], "was": {"roles": ["user"]}}
    assert adam.put(f"{USERS}/adam/roles", json=roles).status_code == 409
    assert server.client("umar").put(f"{ME}/history", json={"days": 0, "was": {"days": 7}}).status_code == 409


def test_a_page_of_one_account_cannot_act_for_another(sqlite_server, scans):
    browser = sign_in(sqlite_server, "ursula")
    browser.post(FOLLOW, json=scans[0])
    eventually(lambda: browser.get(f"{ME}/devices").json()["items"])
    assert browser.delete(f"{ME}/history", headers={"X-Radiofix-User": "umar"}).status_code == 409
    assert browser.get(f"{ME}/devices", headers={"X-Radiofix-User": "ursula"}).json()["items"]
