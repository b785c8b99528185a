import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.servers import DEADLINE_S, PASSWORD, SITE, eventually, in_thread, populate, refusal
from websockets.exceptions import ConnectionClosed

from radiofix.errors import AuthenticationError
from radiofix.service import Database
from radiofix.service.access import authentication, users
from radiofix.service.access.callers import OPERATOR
from radiofix.store import clock, rows
from radiofix.store.tables import metadata

ME, USERS = "/api/v1/me", "/api/v1/users"


def test_the_three_phases_of_a_new_server(database_location):
    with Database(database_location) as database, in_thread(database_location) as server:
        users.add_user(database, OPERATOR, "early", ["user"], PASSWORD)
        assert "no installer" in server.client("early").get(ME).json()["error"]["message"]
        setup = {"token": users.start_setup(database), "name": "ines", "password": PASSWORD}
        assert server.client().post("/api/v1/setup", json=setup | {"token": "guess"}).status_code == 403
        assert server.client().post("/api/v1/setup", json=setup).json()["roles"] == ["installer"]
        assert server.client().post("/api/v1/setup", json=setup | {"name": "again"}).status_code == 403
        assert users.start_setup(database) is None
        for maker, name, role in (("ines", "adam", "administrator"), ("adam", "ursula", "user")):
            new = {"name": name, "password": PASSWORD, "roles": [role]}
            assert server.client(maker).post(USERS, json=new).status_code == 201
        assert server.client("ursula").post("/api/v1/locate", json={}).json()["status"] == "no_fix"


def test_installers_manage_administrators_and_administrators_manage_users(server, monkeypatch):
    monkeypatch.setattr(authentication, "_LOGGING_WAIT_S", DEADLINE_S)  # a refusal then waits for its entry in the log
    installer, administrator = server.client("ines"), server.client("adam")
    for client, role in ((installer, "user"), (administrator, "administrator"), (administrator, "installer")):
        assert client.post(USERS, json={"name": "new", "password": PASSWORD, "roles": [role]}).status_code == 403
    assert administrator.put(f"{USERS}/adam/roles", json={"roles": ["administrator", "installer"]}).status_code == 403
    for client, name in ((installer, "ursula"), (administrator, "ines")):
        assert client.put(f"{USERS}/{name}/password", json={"password": "taken over"}).status_code == 403
        assert client.post(f"{USERS}/{name}/keys", json={}).status_code == 403
        assert client.delete(f"{USERS}/{name}").status_code == 403
    assert installer.delete(f"{USERS}/ines").status_code == 409
    assert administrator.put(f"{USERS}/adam/roles", json={"roles": ["administrator", "user"]}).status_code == 200
    assert administrator.post("/api/v1/locate", json={}).status_code == 200
    assert administrator.delete(f"{USERS}/umar").status_code == 204
    assert server.client("umar").get(ME).status_code == 401
    audited = [(each["actor"], each["action"]) for each in administrator.get("/api/v1/audit?limit=3").json()["items"]]
    assert audited == [("(not signed in)", "user.sign_in_failed"), ("adam", "user.remove"), ("adam", "user.roles")]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"password": "short"}, (422, "password")),
        ({"name": "a:b"}, (422, "name")),
        ({"roles": []}, (422, "roles")),
        ({"name": "umar"}, (409, None)),
    ],
)
def test_a_bad_account_is_refused(shared_server, change, expected):
    assert (
        refusal(shared_server.client("adam").post(USERS, json={"name": "new", "password": PASSWORD} | change))
        == expected
    )


def test_lists_are_paged(server):
    first = server.client("adam").get(USERS, params={"limit": 3}).json()
    rest = server.client("adam").get(USERS, params={"limit": 3, "cursor": first["next"]}).json()
    assert [each["name"] for each in first["items"] + rest["items"]] == ["ines", "adam", "ursula", "umar"]
    assert rest["next"] is None
    assert refusal(server.client("adam").get(USERS, params={"limit": 0})) == (422, "limit")


def test_a_key_is_limited_to_its_scopes_and_sites(server, scans):
    installer, user = server.client("ines"), server.client("ursula")
    installer.post("/api/v1/sites/annex/scans", json={"scans": [{"position": {"place": "shed"}, "wifi": []}]})
    narrow = server.client(key=user.post(f"{ME}/keys", json={"sites": ["annex"]}).json()["secret"])
    assert narrow.post("/api/v1/locate", json=scans[0]).json()["status"] == "no_fix"
    for answer in (narrow.post(f"/api/v1/locate?site={SITE}", json=scans[0]), narrow.get(f"/api/v1/sites/{SITE}")):
        assert (answer.status_code, answer.json()["error"]["message"].split("; ")[1]) == (404, "the sites are annex")
    assert [each["name"] for each in narrow.get("/api/v1/sites").json()["items"]] == ["annex"]
    assert narrow.post(f"{ME}/keys", json={}).status_code == 403
    surveyor = server.client(key=server.key("ines", sites=["annex"]))
    for site in (SITE, "another"):
        assert surveyor.post(f"/api/v1/sites/{site}/scans", json={"scans": scans}).status_code == 404
    manager = server.client(key=server.key("ursula", scopes=["account"]))
    assert manager.post("/api/v1/locate", json={}).status_code == 403
    assert refusal(manager.post(f"{ME}/keys", json={"scopes": ["track"]})) == (403, "scopes")
    assert user.post(f"{ME}/keys", json={"gateway": True}).status_code == 403


def test_revoking_reaches_another_worker_and_its_streams(server):
    issued = server.client("ursula").post(f"{ME}/keys", json={"label": "phone"}).json()
    with in_thread(server.location) as other:
        here, there = server.client(key=issued["secret"]), other.client(key=issued["secret"])
        stream = other.stream(issued["secret"])
        assert here.get(ME).status_code == there.get(ME).status_code == 200
        assert server.client("umar").delete(f"{ME}/keys/{issued['id']}").status_code == 404
        assert server.client("ursula").delete(f"{ME}/keys/{issued['id']}").status_code == 204
        assert here.get(ME).status_code == 401
        eventually(lambda: there.get(ME).status_code == 401)
        with pytest.raises(ConnectionClosed, match="4401"):
            stream.recv(60)


def test_a_key_expires_although_it_is_cached(sqlite_server, monkeypatch):
    client = sqlite_server.client(key=sqlite_server.key("ursula", expires_in_s=3600))
    assert client.get(ME).status_code == 200
    monkeypatch.setattr(clock, "now_us", lambda: int((time.time() + 3601) * 1e6))
    assert client.get(ME).status_code == 401


def test_changing_a_password_needs_the_old_one_and_ends_it(server):
    user = server.client("ursula")
    assert refusal(user.put(f"{ME}/password", json={"current": "guess", "password": "nouveau é"})) == (403, "current")
    assert user.put(f"{ME}/password", json={"current": PASSWORD, "password": "nouveau é"}).status_code == 204
    assert user.get(ME).status_code == 401
    assert server.client("ursula", password="nouveau é").get(ME).status_code == 200


def test_no_secret_is_stored(sqlite_server):
    key = sqlite_server.key("ursula")
    with Database(sqlite_server.location) as database, database.read() as connection:
        stored = repr([rows.find(connection, table) for table in metadata.sorted_tables])
    assert "$argon2id$" in stored
    assert PASSWORD not in stored
    assert key[4:] not in stored


def test_a_password_is_hashed_once_for_many_requests(sqlite_server, monkeypatch):
    verified = []

    def counting(*arguments):
        verified.append(users.is_password(*arguments))
        return verified[-1]

    monkeypatch.setattr(authentication, "is_password", counting)
    user = sqlite_server.client("ursula")
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda _: user.get(ME).status_code, range(24))) == {200}
    user.post(f"{ME}/keys", json={})  # which makes workers forget their callers
    assert user.get(ME).status_code == 200
    assert len(verified) == 1


def guess(client, times, **headers):
    return [client.get(ME, auth=("ursula", f"guess {n}"), headers=headers).status_code for n in range(times)]


def test_guessing_is_throttled_and_locks_nobody_out(sqlite_server):
    stranger = sqlite_server.client(address="127.0.0.2")
    assert guess(stranger, 12) == [401] * 10 + [429] * 2
    assert guess(stranger, 1, **{"X-Forwarded-For": "192.0.2.1"}) == [429]
    assert guess(sqlite_server.client(), 1) == [401]
    assert sqlite_server.client("ursula").get(ME).status_code == 200
    assert sqlite_server.client("ursula", address="127.0.0.2").get(ME).status_code == 200


def test_a_named_proxy_is_believed(tmp_path):
    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location, proxies=["127.0.0.2"]) as server:
        proxy = server.client(address="127.0.0.2")
        assert guess(proxy, 11, **{"X-Forwarded-For": "192.0.2.1"})[-1] == 429
        assert guess(proxy, 1, **{"X-Forwarded-For": "192.0.2.2"}) == [401]


@pytest.mark.parametrize("value", ["Basic", "Basic !!!", "Basic /w==", "Basic AA==", "Bearer", "Bearer x", "Digest x"])
def test_malformed_credentials_are_a_401(shared_server, value):
    answer = shared_server.client().get(ME, headers={"Authorization": value})
    assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, 'Basic realm="radiofix"')


def test_another_sites_page_cannot_use_a_remembered_password(shared_server):
    user = shared_server.client("ursula")
    assert user.post("/api/v1/locate", json={}, headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert user.post("/api/v1/locate", json={}, headers={"Origin": shared_server.url}).status_code == 200


def test_authentication_can_be_replaced(tmp_path):
    class Badge:
        def __init__(self, database):
            self.caller = users.caller_named(database, "umar")

        async def authenticate(self, authorization, address):
            if authorization != b"Badge 7":
                raise AuthenticationError("no such badge")
            return self.caller

        def forget(self): ...

    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location, authenticator=Badge) as server:
        assert server.client().get(ME, headers={"Authorization": "Badge 7"}).json()["name"] == "umar"
        assert server.client("umar").get(ME).status_code == 401
