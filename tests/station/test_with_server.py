"""The station against a real server on loopback, through a relay that can fail."""

import gzip
import json
import ssl
import stat
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import trustme
from support import run_in_process, run_process
from support.servers import PASSWORD, SITE, eventually
from support.stations import STATION, calls, nmcli_at, running, stand_in, station

from radiofix.station import settings

API = "/api/v1"


class Relay(BaseHTTPRequestHandler):
    """`server.fault` is None, "down", "deaf" (the server's answer is lost), "portal" or "redirect"."""

    def do_POST(self):
        fault, body = self.server.fault, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(self.path)
        status, content = (302 if fault == "redirect" else 200), b"<h1>Welcome</h1>"
        if fault in (None, "deaf"):
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            with httpx.HTTPTransport(verify=False) as transport:
                url = self.server.target + self.path.replace("wait_s=20", "wait_s=0.2")
                answer = transport.handle_request(httpx.Request(self.command, url, headers=headers, content=body))
                status, content = answer.status_code, answer.read()
        if fault not in ("down", "deaf"):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def relay(sqlite_server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.target, relay.fault, relay.paths = sqlite_server.url, None, []
        relay.url, relay.daemon_threads = f"http://127.0.0.1:{relay.server_port}", False
        relay.handle_error = lambda *_: None  # a station may hang up
        threading.Thread(target=relay.serve_forever, args=(0.02,)).start()
        yield relay
        relay.shutdown()


def pair(server, name, url=None, *more):
    code = (owner := server.client(name)).post(f"{API}/me/pairings", json={}).json()["code"]
    result = station("pair", url or server.url, code, "--name", "pi", *more)
    assert result.code == 0, result.err
    return owner


def surveyed(owner, site):
    return [json.loads(line) for line in gzip.decompress(owner.get(f"{API}/sites/{site}/scans").content).splitlines()]


def errors(server):
    return " ".join(each["message"] for each in server.client("adam").get(f"{API}/errors").json()["items"])


def test_pair_locate_and_pipe(programs, sqlite_server, scans):
    nmcli_at(programs, scans[0])
    assert "not paired" in station("locate").err
    assert "wrong, used or expired" in station("pair", sqlite_server.url, "AAAA-AAAA").err
    owner = pair(sqlite_server, "ursula")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (settings.home(), settings.home() / "settings.json")]
    assert modes == [0o700, 0o600]
    assert settings.load().key not in station("configure").out
    assert station("locate", "--json", "--scans", 2).json["position"]["place"] == "lab"
    assert not owner.get(f"{API}/me/devices").json()["items"]
    assert station("locate", "--follow", "--site", SITE).out.startswith("office, ")
    assert eventually(lambda: owner.get(f"{API}/me/devices").json()["items"])[0]["name"] == "pi"
    lines = station("scan", "--scans", 2).out
    fixes = run_in_process("locate", "-", "--db", sqlite_server.location, "--format", "jsonl", stdin=lines).lines
    assert [each["position"]["place"] for each in fixes] == ["lab", "lab"]
    stand_in(programs, "nmcli", "00:00:5e:00:53:ff:x:2437 MHz:50\n")
    assert station("locate")[:2] in [(3, f"no fix: {why} transmitters\n") for why in ("unknown", "too few")]
    stand_in(programs, "nmcli", (8, "NetworkManager is not running"))
    assert station("locate").code == 1
    assert errors(sqlite_server).count("NetworkManager is not running") == 1


def test_pairing_by_password_or_key_and_over_tls(programs, sqlite_server, relay, tmp_path, monkeypatch):
    monkeypatch.setattr("radiofix.station.commands.getpass", lambda _: PASSWORD)
    for _ in range(2):
        assert "as pi." in station("pair", sqlite_server.url, "--user", "ines", "--name", "pi").err
    assert station("pair", sqlite_server.url, "--key").code == 1
    key = sqlite_server.key("ursula")
    monkeypatch.setattr("radiofix.station.commands.getpass", lambda _: key)
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    accept = relay.get_request
    relay.get_request = lambda: (context.wrap_socket((pending := accept())[0], server_side=True), pending[1])
    address = relay.url.removeprefix("http://")
    assert "--ca FILE" in station("pair", address, "--key").err
    assert station("pair", address, "--key", "--ca", ca).code == 0
    assert settings.load().key == key


def test_surveys_outlast_every_failure_and_arrive_once(programs, sqlite_server, relay, scans):
    nmcli_at(programs, scans[0])
    owner = pair(sqlite_server, "ines", relay.url)
    for x_m, relay.fault in enumerate(["down", "portal", "redirect", "deaf"]):
        result = station("survey", "new site", "--x", -x_m, "--y", 2, "--floor", "B1")
        assert (result.code, f"{5 * x_m + 5} scans queued" in result.err) == (0, True)
    assert "/elsewhere" not in relay.paths
    assert len(surveyed(owner, "new site")) == 5
    relay.fault = None
    assert station("upload").code == 0
    stored = surveyed(owner, "new site")
    assert sorted(each["position"]["x_m"] for each in stored) == sorted([0, -1, -2, -3] * 5)
    assert len({each["trace"] for each in stored}) == 4
    assert station("queue").out == ""


def test_a_refused_survey_is_kept_and_holds_up_no_other(programs, sqlite_server, scans):
    nmcli_at(programs, scans[0])
    owner = pair(sqlite_server, "ines")
    assert station("survey", SITE, "--lat", 1, "--lon", 2, "--scans", 2).code == 1
    assert "Stored 5 scans in home" in station("survey", "home", "--place", "Küche").err
    assert {each["position"]["place"] for each in surveyed(owner, "home")} == {"Küche"}
    assert station("queue").out.startswith("office: 2 scans queued, refused")
    assert "a survey was refused" in errors(sqlite_server)
    assert station("upload").code == 1
    assert "Discarded 2" in station("queue", "--discard", SITE).err


@pytest.mark.parametrize(
    "where", [[], ["--x", 1], ["--x", 1, "--lat", 2], ["--floor", 1], ["--outdoors", "--x", 1, "--y", 1]]
)
def test_a_survey_needs_one_whole_position(programs, where):
    assert "say where you are" in station("survey", "home", *where).err


def test_the_downloaded_file_is_an_agent(programs, sqlite_server, relay, scans, tmp_path):
    nmcli_at(programs, scans[0])
    (archive := tmp_path / "station.pyz").write_bytes(sqlite_server.client().get("/radiofix-station.pyz").content)
    bare = [sys.executable, "-I", "-S", archive]  # with nothing but the standard library
    assert run_process(*bare, "survey", "home", "--place", "hall", "--wifi", "nmcli").code == 0
    owner = sqlite_server.client("ines")
    code = owner.post(f"{API}/me/pairings", json={"name": "pi"}).json()["code"]

    def measuring(**wanted):
        path = f"{API}/me/measurements/" + str(
            owner.post(f"{API}/me/stations/pi/measurements", json=wanted).json()["id"]
        )
        return path, lambda: owner.get(path).json()

    with running(tmp_path / "log", *bare, "pair", relay.url, code, "--agent", "--interval", 0.05) as agent:
        eventually(lambda: owner.get(f"{API}/sites/home").is_success)  # the queue goes once the agent is idle
        assert len(calls(programs, "nmcli")) == 5
        path, seen = measuring()
        eventually(lambda: seen()["state"] == "done")
        assert (len(seen()["scans"]), len(calls(programs, "nmcli"))) == (5, 10)

        path, seen = measuring(scans=None)
        eventually(lambda: seen()["received"])
        relay.fault, before = "deaf", len(calls(programs, "nmcli"))
        eventually(lambda: len(calls(programs, "nmcli")) > before + 5)
        taken = len(calls(programs, "nmcli")) - 11
        owner.post(f"{path}/stop")
        relay.fault = None
        eventually(lambda: (tmp_path / "log").read_text().count("Delivered") == 2)
        times = [each["time"] for each in seen()["scans"]]
        assert taken <= len(times) == len(set(times)) <= len(calls(programs, "nmcli")) - 10

        stand_in(programs, "nmcli", (8, "NetworkManager is not running"))
        path, seen = measuring()
        assert "NetworkManager is not running" in eventually(lambda: seen()["problem"])
        eventually(lambda: "NetworkManager is not running" in errors(sqlite_server))
        owner.delete(f"{API}/me/stations/pi")
        assert agent.wait(60) == 1
    assert "pair it again" in (tmp_path / "log").read_text()


def test_locating_goes_on_through_an_outage(programs, sqlite_server, relay, scans, tmp_path):
    nmcli_at(programs, scans[0])
    owner, log = pair(sqlite_server, "ursula", relay.url), tmp_path / "log"
    relay.fault = "down"
    with running(log, *STATION, "locate", "--continuous", "--interval", 0.1) as process:
        eventually(lambda: "cannot reach" in log.read_text())
        relay.fault = None
        eventually(lambda: log.read_text().count("lab, x ") >= 2)
    assert process.returncode == 0
    owner.delete(f"{API}/me/history")
    with running(log, *STATION, "agent", "--interval", 0.1):
        owner.post(f"{API}/me/stations/pi/measurements", json={"scans": 2, "locate": True})
        eventually(lambda: "Delivered 2" in log.read_text())
    (device,) = eventually(lambda: owner.get(f"{API}/me/devices").json()["items"])
    assert device["latest"]["fix"]["position"]["place"] == "lab"


def test_a_site_name_that_no_server_takes_is_refused_before_scanning(programs):
    result = station("survey", "a/b", "--place", "hall")
    assert (result.code, "has no /" in result.err) == (2, True)
