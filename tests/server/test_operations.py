import dataclasses
import re
import socket
from contextlib import contextmanager

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import postgres
from support.servers import PASSWORD, SITE, eventually, in_thread, office, populate, refusal

from radiofix.client import ApiError, Client
from radiofix.errors import ConflictError, InputError
from radiofix.runtime import locate_requests
from radiofix.server.protocol import MAX_HEAD_BYTES
from radiofix.service import Database
from radiofix.service.operations.backups import back_up, restore

LOCATE = "/api/v1/locate"


def test_metrics_are_the_totals_of_every_worker(server, scans):
    with in_thread(server.location) as other:
        for each in (server, other):
            each.client("ursula").post(LOCATE, json=scans[0])
    server.client("ursula").post(LOCATE, json={"wifi": []})

    def totals():
        families = text_string_to_metric_families(server.client("adam").get("/metrics").text)
        return {
            (each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples
        }

    eventually(lambda: totals().get(("radiofix_requests_total", LOCATE, "200", "POST")) == 3)
    assert totals()["radiofix_fixes_total", "ok", "wifi"] == 2
    assert totals()["radiofix_request_duration_seconds_count", LOCATE] == 3


def test_a_failure_is_logged_by_its_place_and_not_its_message(sqlite_server, monkeypatch):
    def fail(*_):
        raise KeyError("x_m=12.5")

    monkeypatch.setattr(locate_requests, "_answer", fail)
    assert refusal(sqlite_server.client("ursula").post(LOCATE, json={})) == (500, None)
    (entry,) = eventually(lambda: sqlite_server.client("adam").get("/api/v1/errors").json()["items"])
    assert re.match(r"/api/v1/locate: KeyError in server/test_operations.py:\d+ fail", entry["message"])
    assert "12.5" not in entry["message"]


def test_unknown_paths_and_methods_have_the_same_shape(shared_server):
    assert refusal(shared_server.client().get("/api/v2/locate")) == (404, None)
    assert refusal(shared_server.client().get(LOCATE)) == (405, None)
    assert refusal(shared_server.client("ursula").post("/api/v1/me/keys", content=b"[" * 100_000))[0] == 422


def test_a_header_that_never_ends_is_cut_off(shared_server):
    with socket.create_connection(("127.0.0.1", int(shared_server.url.rpartition(":")[2])), 120) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nLong: ".ljust(MAX_HEAD_BYTES + 1, b"a"))
        assert connection.recv(100).startswith(b"HTTP/1.1 431")


@pytest.mark.parametrize(
    "start",
    [
        b"",
        b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\nGET /healthz HTTP/1.1\r\nSlow: ",
        b"POST /api/v1/locate HTTP/1.1\r\nHost: x\r\nContent-Length: 99999\r\n\r\n",
    ],
)
def test_a_stranger_who_sends_slowly_is_cut_off(shared_server, monkeypatch, start):
    def is_closed():
        try:
            slow.sendall(start[-1:] and b"x")
            return not slow.recv(10_000)
        except TimeoutError:
            return False
        except ConnectionError:
            return True

    monkeypatch.setattr("radiofix.server.protocol.MAX_HEAD_S", 0.3)
    with socket.create_connection(("127.0.0.1", httpx.URL(shared_server.url).port)) as slow:
        slow.settimeout(0.02)
        slow.sendall(start)
        eventually(is_closed, 60)


def test_the_api_page_needs_nothing_from_elsewhere(shared_server):
    client = shared_server.client()
    parts = re.findall(r'(?:src|href)="(?!data:)(.*?)"', client.get("/docs").text)
    assert [client.get(part).status_code for part in parts if part.startswith("/docs/")] == [200] * len(parts) != []
    parameters = client.get("/openapi.json").json()["paths"][LOCATE]["post"]["parameters"]
    assert {"site", "track", "method", "alpha_for"} <= {each["name"] for each in parameters}


@contextmanager
def cut_off(url):
    """The test's own database refuses connections, and drops those that it has."""
    name = postgres.name_of(url)
    postgres.administer(
        f"ALTER DATABASE {name} ALLOW_CONNECTIONS false",
        f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'",
    )
    yield
    postgres.administer(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")


def test_known_callers_are_answered_for_a_while_without_the_database(postgres_url, scans):
    populate(postgres_url)
    with in_thread(postgres_url, grace_s=3600) as server:
        user, installer, worker = server.client("ursula"), server.client("ines"), server.app.worker
        before, upload = user.post(LOCATE, json=scans[0]).json(), f"/api/v1/sites/{SITE}/scans"
        installer.get("/api/v1/me")
        with cut_off(postgres_url):
            assert refusal(installer.post(upload, json={"scans": scans})) == (503, None)
            assert user.post(LOCATE, json=scans[0]).json() == before
            assert server.client("umar").post(LOCATE, json=scans[0]).status_code == 503
            eventually(lambda: user.get("/readyz").status_code == 503)
            assert user.get("/healthz").status_code == 200
            worker.settings = dataclasses.replace(worker.settings, grace_s=2)
            assert user.post(LOCATE, json=scans[0]).status_code == 503
        eventually(lambda: user.post(LOCATE, json=scans[0]).json() == before)
        eventually(lambda: installer.post(upload, json={"scans": scans}).status_code == 201)


def test_a_backup_is_restored_under_a_running_server(server, scans, tmp_path):
    user, key, revoked = server.client("ursula"), server.key("ursula"), server.key("umar")
    user.put("/api/v1/me/history", json={"days": 1})
    fix = user.post(f"{LOCATE}?follow=true", json=scans[0]).json()
    with Database(server.location) as database:
        back_up(database, backup := tmp_path / "backup")
        assert str(fix["position"]["x_m"]).encode() + b"," not in backup.read_bytes()
        assert backup.stat().st_mode & 0o077 == 0
        server.client("ines").delete(f"/api/v1/sites/{SITE}")
        server.client("adam").delete("/api/v1/users/umar")
        restore(database, backup)
    eventually(lambda: server.client(key=key).post(LOCATE, json=scans[0]).json() == fix)
    assert server.client(key=revoked).post(LOCATE, json=scans[0]).status_code == 401
    assert server.client("ines").post("/api/v1/sites/new/scans", json={"scans": scans}).status_code == 201


def test_a_backup_moves_an_installation_to_another_kind_of_database(postgres_url, tmp_path, scans):
    populate(tmp_path / "old.db")
    with Database(tmp_path / "old.db") as old, Database(postgres_url) as new:
        with pytest.raises(ConflictError, match="empty"):
            back_up(new, tmp_path / "backup")
        back_up(old, tmp_path / "backup")
        for content in (b"", b"text" * 100, (tmp_path / "backup").read_bytes()[:100_000]):
            (tmp_path / "bad").write_bytes(content)
            with pytest.raises(InputError, match="bad"):
                restore(old, tmp_path / "bad")
        restore(new, tmp_path / "backup")
    with in_thread(postgres_url) as server:
        assert server.client("ursula").post(LOCATE, json=scans[0]).json()["status"] == "ok"
        assert (
            server.client("adam").post("/api/v1/users", json={"name": "new", "password": PASSWORD}).status_code == 201
        )


def test_the_client(sqlite_server, scans):
    url = sqlite_server.url
    with Client(url, key=sqlite_server.key("ursula")) as user, Client(url, auth=("ines", PASSWORD)) as installer:
        fix = user.locate(scans[0], method="wknn")
        assert fix.position.place == "lab"
        assert user.locate_batch(scans * 30, method="wknn")[-len(scans)] == fix
        user.call("PUT", "/me/history", type(None), {"days": 1})
        burst = user.locate_burst(scans[:2], device="my phone", follow=True)
        assert [each.name for each in user.devices()] == ["my phone"]
        assert [each.fix for each in user.track("my phone")] == [burst]
        assert list(user.assets()) == []
        stored = installer.upload("my annex", office()[0])
        assert installer.undo("my annex", stored.id) == stored.added == len(office()[0])
        with pytest.raises(ApiError) as refused:
            user.locate({"gnss": {"lat": 91, "lon": 0}})
        assert (refused.value.status, refused.value.field) == (422, "gnss.lat")
