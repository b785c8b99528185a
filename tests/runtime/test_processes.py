"""`radiofix serve` as it is deployed."""

import json
import socket
from contextlib import ExitStack, suppress

import httpx
import pytest
from support.deployment import alive, behind_nginx, descendants
from support.servers import PASSWORD, as_json, as_process, events, eventually, in_thread, office, populate
from typer.testing import CliRunner

from radiofix.cli import app
from radiofix.errors import InputError

LOCATE = "/api/v1/locate"


def run(location, *arguments, text=None):
    return (
        CliRunner()
        .invoke(app, [*map(str, arguments), "--db", str(location)], input=text, catch_exceptions=False)
        .stdout
    )


def test_from_nothing_to_a_fix_over_tls_then_kill_9(tmp_path, tls, scans):
    location, survey = str(tmp_path / "radiofix.db"), as_json(office()[0])
    pem = "--cert", tmp_path / "cert.pem", "--key", tmp_path / "key.pem"
    with as_process(location, tmp_path / "log", *pem, verify=tls) as server:
        assert server.url.startswith("https://127.0.0.1:")
        token = server.log.read_text().partition("/setup#")[2].split()[0]
        first = {"token": token, "name": "ines", "password": PASSWORD, "roles": ["user"]}
        assert server.client().post("/api/v1/setup", json=first).status_code == 201
        client = server.client(key=run(location, "key", "add", "ines").split()[-1])
        assert client.post("/api/v1/sites/office/scans", json={"scans": survey}).status_code == 201
        eventually(lambda: client.post(LOCATE, json=scans[0]).json()["status"] == "ok")
        client.put("/api/v1/me/history", json={"days": 1})
        fix = client.post(f"{LOCATE}?follow=true", json=scans[0]).json()
        others = descendants(server.process.pid)
        assert client.post("/api/v1/sites/annex/scans", json={"scans": scans[:3]}).status_code == 201
        server.process.kill()
    assert len(others) >= 2  # the background process, and the one that took the upload
    eventually(lambda: not any(map(alive, others)))
    with in_thread(location) as again:
        client = again.client("ines")
        assert [each["scans"] for each in client.get("/api/v1/sites").json()["items"]] == [3, len(survey)]
        assert [each["fix"] for each in client.get("/api/v1/me/devices/default/track").json()["items"]] == [fix]


def test_workers_finish_their_requests_before_they_stop(tmp_path, scans):
    populate(location := str(tmp_path / "radiofix.db"))
    with as_process(location, tmp_path / "log", "--workers", 2, "--access-log") as server:
        client, body, others = server.client("ursula"), json.dumps(scans[0]).encode(), descendants(server.process.pid)
        client.post(LOCATE, content=body)
        head = f"POST {LOCATE} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.key('umar')}\r\n"
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), 120) as slow:
            slow.sendall(f"{head}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode())
            assert slow.recv(1000).startswith(b"HTTP/1.1 100")
            server.process.terminate()

            def turned_away():
                with suppress(httpx.TransportError):
                    return not client.get("/healthz", timeout=1)
                return True

            eventually(turned_away)
            slow.sendall(body)
            assert b'"status":"ok"' in b"".join(iter(lambda: slow.recv(1000), b""))
        assert server.process.wait() == 0
    eventually(lambda: not any(map(alive, others)))
    logged = [json.loads(line) for line in server.log.read_text().splitlines()[1:]]
    assert [each["status"] for each in logged if each["route"] == LOCATE] == [200, 200]


def test_two_servers_behind_the_shipped_nginx_behave_as_one(postgres_url, tmp_path, tls, scans):
    populate(postgres_url)
    with ExitStack() as stack:
        first, second = (stack.enter_context(in_thread(postgres_url, proxies=["127.0.0.1"])) for _ in range(2))
        both = stack.enter_context(behind_nginx(first, second, tmp_path, tls))
        issued = both.client("ursula").post("/api/v1/me/keys", json={}, headers={"Origin": both.url}).json()
        user, stream = both.client(key=issued["secret"]), both.stream(issued["secret"])
        both.client("ines").post("/api/v1/sites/annex/scans", json={"scans": as_json(office()[0])}).raise_for_status()
        for each in (first, second):
            eventually(
                lambda each=each: "position" in each.client("umar").post(f"{LOCATE}?site=annex", json=scans[0]).text
            )
        fixes = [user.post(f"{LOCATE}?site=annex&follow=true", json=scans[0]).json() for _ in range(4)]
        heard = events(stream, 5)
        assert [each["fix"] for each in heard if each["type"] != "enter"] == fixes == fixes[:1] * 4
        assert [
            each.app.worker.write_buffer.counts["requests", "POST", LOCATE, "200"] > 1 for each in (first, second)
        ] == [True] * 2
        both.client("ursula").delete(f"/api/v1/me/keys/{issued['id']}")
        eventually(lambda: {user.get("/api/v1/me").status_code for _ in range(2)} == {401})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--host", "0.0.0.0"], "without TLS"),
        (["--cert", "cert.pem"], "go together"),
        (["--cert", "none.pem", "--key", "none.pem"], "cannot use none.pem"),
        (["--proxy", "*"], "not an address"),
    ],
)
def test_an_unsafe_or_broken_start_is_refused(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        run(tmp_path / "radiofix.db", "serve", "--port", "0", *arguments)


def test_the_account_and_backup_commands(database_location, tmp_path):
    def listed(*arguments):
        return json.loads(run(database_location, *arguments, "--format", "json"))

    run(
        database_location,
        "user",
        "add",
        "ines",
        "--role",
        "installer",
        "--role",
        "user",
        "--password-stdin",
        text=f"{PASSWORD}\r\n",
    )
    run(database_location, "user", "add", "umar", text=f"{PASSWORD}\n{PASSWORD}\n")
    run(database_location, "user", "roles", "umar", "--role", "administrator")
    assert [each["roles"] for each in listed("user", "list")] == [["user", "installer"], ["administrator"]]
    for name in ("ines", "umar"):
        assert run(database_location, "key", "add", name, "--gateway", "--scope", "locate", "--days", 1).startswith(
            "rfx_"
        )
    run(database_location, "backup", tmp_path / "backup")
    run(database_location, "key", "revoke", "ines", listed("key", "list", "ines")[0]["id"])
    run(database_location, "user", "password", "umar", "--password-stdin", text="another one")
    assert listed("key", "list", "ines") == listed("key", "list", "umar") == []
    run(database_location, "user", "remove", "umar")
    run(database_location, "restore", tmp_path / "backup", text="n\n")
    assert len(listed("user", "list")) == 1
    run(database_location, "restore", tmp_path / "backup", "--yes")
    assert listed("key", "list", "umar") == []
    assert listed("user", "list")[1]["disabled"]
    for command, disabled in (("enable", False), ("disable", True)):
        run(database_location, "user", command, "umar")
        assert listed("user", "list")[1]["disabled"] == disabled
