"""Servers for tests, on loopback: in a thread of this process, or as `radiofix serve`."""

import atexit
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import httpx
import msgspec
import pytest
import uvicorn
from websockets.sync.client import connect

from radiofix.evaluation import simulator
from radiofix.runtime.settings import Settings
from radiofix.schemas.accounts import NewKey
from radiofix.server.app import App
from radiofix.server.running import Listening, configure
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR
from radiofix.service.access.keys import issue_key
from radiofix.service.access.users import add_user, caller_named
from radiofix.service.surveys.imports import Upload, import_surveys
from support import postgres

PASSWORD = "correct horse"
PEOPLE = {"ines": ["installer"], "adam": ["administrator"], "ursula": ["user"], "umar": ["user"]}
SITE = "office"
DEADLINE_S = 120  # a first run compiles kernels


def eventually(condition, deadline_s=DEADLINE_S):
    """Poll until `condition()` is true, and return it."""
    end_s = time.monotonic() + deadline_s
    while not (result := condition()):
        assert time.monotonic() < end_s, "the condition never held"
        time.sleep(0.02)
    return result


@contextmanager
def reserved_port():
    """For another program to listen on. It stays bound here, so that the system gives it to nobody else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@cache
def office():
    """A simulated survey as `Scans`, and test scans as JSON objects. West of x = 15 m is `lab`; the rest is `hall`."""
    from radiofix.model.records import from_records

    world = simulator.office(floors=1, access_points=8, beacons=0, seed=1)
    survey = [
        msgspec.structs.replace(
            scan, position=msgspec.structs.replace(scan.position, place="lab" if scan.position.x_m < 15 else "hall")
        )
        for scan in simulator.listen(world, simulator.grid(world.area, spacing_m=4, repeats=2), seed=2)
    ]
    test = simulator.listen(world, simulator.scattered(world.area, 40, seed=3), seed=4)
    plain = [{"position": each["position"], "wifi": each["wifi"]} for each in as_json(test)]
    return from_records(survey), sorted(plain, key=lambda scan: scan["position"]["x_m"])


def as_json(scans):
    return msgspec.json.decode(msgspec.json.encode(list(scans)))


def populate(location):
    """The `PEOPLE`, and the site `office`."""
    if "://" in str(location) and postgres.is_new(location):
        postgres.copy_database(_filled_database(), location)
    elif "://" in str(location) or Path(location).exists():
        _fill(location)
    else:
        Path(location).write_bytes(_filled_file())


@cache
def _filled_database():
    atexit.register((kept := ExitStack()).close)
    _fill(url := kept.enter_context(postgres.new_database()))
    return url


@cache
def _filled_file():
    with tempfile.TemporaryDirectory() as folder:
        _fill(path := Path(folder) / "radiofix.db")
        return path.read_bytes()


def _fill(location):
    with Database(location) as database:
        for name, roles in PEOPLE.items():
            add_user(database, OPERATOR, name, roles, PASSWORD)
        import_surveys(database, SITE, [Upload("the simulator", office()[0])])


class Server:
    """`app` is there for a server in a thread; `process` and `log` for a real one."""

    def __init__(self, url, location, stack, verify=False, **parts):
        self.url, self.location, self._stack, self._verify = url, location, stack, verify
        self.__dict__.update(parts)

    def client(self, name=None, *, key=None, password=PASSWORD, address=None):
        """Signed in with a password or a key, or anonymous. `address` is another one of 127.0.0.0/8 to call from."""
        transport = httpx.HTTPTransport(verify=self._verify, local_address=address)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        auth = (name, password) if name else None
        client = httpx.Client(base_url=self.url, auth=auth, headers=headers, timeout=DEADLINE_S, transport=transport)
        return self._stack.enter_context(client)

    def key(self, name, **wanted):
        """A key that its owner issued."""
        with Database(self.location) as database:
            return issue_key(database, caller_named(database, name), name, NewKey(**wanted)).secret

    def wait_for_map(self, site=SITE):
        """Until this server, in a thread, answers from a map that holds every change."""
        installer = self.client("ines")
        eventually(lambda: installer.get(f"/api/v1/sites/{site}/layout").json()["map_is_current"])
        self.app.worker.catch_up()

    def stream(self, key):
        """An open WebSocket, from which `events` reads."""
        url, context = self.url.replace("http", "ws", 1), self._verify or None
        socket = self._stack.enter_context(connect(f"{url}/api/v1/stream?key={key}", ssl=context))
        assert events(socket, 1) == [{"type": "listening"}]
        return socket


def events(socket, count):
    return [msgspec.json.decode(socket.recv(DEADLINE_S)) for _ in range(count)]


def refusal(response):
    """The status and the field that it names."""
    error = response.json()["error"]
    assert set(error) == {"code", "message", "field"}
    return response.status_code, error["field"]


@contextmanager
def in_thread(location, proxies=(), **settings):
    """Quick to start. The background process's jobs run in threads too."""
    app = App(Settings(database=location, **settings))
    server = uvicorn.Server(configure(lambda: app, Listening(proxies=proxies), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started or not thread.is_alive())
            assert server.started
            with ExitStack() as stack:
                # As a signal would. Or the server would sit out the long poll of a station that has gone.
                stack.callback(app.worker._loop.call_soon_threadsafe, app.worker.orders.close)
                yield Server(url, location, stack, app=app)
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def as_process(location, log: Path, *arguments, verify=False):
    """`radiofix serve` on a free port. It takes a few seconds to start."""
    command = [sys.executable, "-m", "radiofix", "serve", "--db", location, "--port", "0", *map(str, arguments)]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            eventually(lambda: "/docs)" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            url = re.search(r"Serving on (\S+)", log.read_text())[1]
            with ExitStack() as stack:
                server = Server(url, location, stack, verify, process=process, log=log)
                eventually(lambda: server.client().get("/readyz").status_code == 200)
                yield server
        finally:
            process.terminate()


@pytest.fixture
def server(database_location):
    """A populated server in a thread, on each database."""
    populate(database_location)
    with in_thread(database_location) as running:
        yield running


@pytest.fixture
def sqlite_server(tmp_path):
    """The same, for what does not depend on the database."""
    populate(location := str(tmp_path / "radiofix.db"))
    with in_thread(location) as running:
        yield running


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """One on SQLite for all the tests of a file that change nothing."""
    populate(location := str(tmp_path_factory.mktemp("server") / "radiofix.db"))
    with in_thread(location) as running:
        yield running


@pytest.fixture
def scans():
    """Test scans of the `office`, from west to east."""
    return office()[1]
