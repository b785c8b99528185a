"""Servers are killed, the database crashes and the disk fills up. What was acknowledged stays."""

import gzip
import itertools
import json
import os
import resource
import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta

import httpx
from support import RADIOFIX, run_in_process, run_process, write_lines
from support.deployment import behind_nginx, descendants
from support.servers import SITE, as_process, eventually, populate, reserved_port

from radiofix.service import Database

LOCATE = "/api/v1/locate"
ANNEX = "/api/v1/sites/annex/scans"
PART = 3  # scans an upload


class Traffic:
    """Reads of a site that stays as it is, uploads to another, and fixes for a history."""

    def __init__(self, server, scans):
        self.user, self.installer = (server.client(key=server.key(name)) for name in ("ursula", "ines"))
        self.user.put("/api/v1/me/history", json={"days": 1}).raise_for_status()
        self.scans, self.start = scans, datetime.now(UTC).replace(microsecond=0) - timedelta(hours=10)
        self.expected = [self.user.post(f"{LOCATE}?site={SITE}", json=scan).json() for scan in scans]
        self.acknowledged = {job: [] for job in (self.read, self.upload, self.follow)}
        self.refused, self.cut_short = Counter(), Counter()

    def read(self, number, query="", **fields):
        at = number % len(self.scans)
        answer = self.user.post(f"{LOCATE}?site={SITE}{query}", json=self.scans[at] | fields)
        assert answer.status_code != 200 or answer.json() == self.expected[at]
        return answer

    def follow(self, number):
        return self.read(number, "&follow=true", time=(self.start + timedelta(seconds=number)).isoformat())

    def upload(self, number):
        part = [self.scans[(number + at) % len(self.scans)] | {"trace": str(number)} for at in range(PART)]
        return self.installer.post(ANNEX, json={"scans": part})

    @contextmanager
    def running(self):
        stopping = threading.Event()

        def repeat(job):
            for number in itertools.takewhile(lambda _: not stopping.wait(0.03), itertools.count()):
                try:
                    answer = job(number)
                except httpx.RemoteProtocolError:  # the server was killed between its headers and its body
                    self.cut_short[job] += 1
                    continue
                if answer.is_success:
                    self.acknowledged[job].append(number)
                else:
                    assert answer.status_code in (502, 503), answer.text
                    self.refused[job] += 1

        with ThreadPoolExecutor(len(self.acknowledged)) as threads:
            self._jobs = [threads.submit(repeat, job) for job in self.acknowledged]
            try:
                yield
            finally:
                stopping.set()
        for each in self._jobs:
            each.result()

    def until(self, condition):
        eventually(lambda: condition() or any(each.done() and each.result() for each in self._jobs))

    def goes_on(self):
        before = {job: len(done) for job, done in self.acknowledged.items()}
        self.until(lambda: all(len(done) >= before[job] + 5 for job, done in self.acknowledged.items()))


def traces_of(answer):
    return Counter(int(json.loads(line)["trace"]) for line in gzip.decompress(answer.content).splitlines())


def test_a_killed_server_and_a_crashed_database_lose_nothing(cluster, tmp_path, tls, scans):
    populate(cluster.url)
    with ExitStack() as stack:

        def start(name, *arguments):
            return stack.enter_context(as_process(cluster.url, tmp_path / name, "--proxy", "127.0.0.1", *arguments))

        port = stack.enter_context(reserved_port())
        first, second = start("first", "--port", port), start("second")
        traffic = Traffic(stack.enter_context(behind_nginx(first, second, tmp_path, tls)), scans)
        with traffic.running():
            traffic.goes_on()
            first.process.kill()
            traffic.goes_on()
            first = start("again", "--port", port)  # as its supervisor would
            traffic.goes_on()

            cluster.crash()
            refused, read = traffic.refused.copy(), len(traffic.acknowledged[traffic.read])
            traffic.until(lambda: all((traffic.refused - refused)[job] > 1 for job in (traffic.upload, traffic.follow)))
            traffic.until(lambda: len(traffic.acknowledged[traffic.read]) > read + 1)
            cluster.start()
            traffic.goes_on()

        assert max(traffic.cut_short.values(), default=0) <= 1
        stored = traces_of(traffic.installer.get(ANNEX))
        assert set(stored) >= set(traffic.acknowledged[traffic.upload])
        assert set(stored.values()) == {PART}  # one that was cut off is there whole, or not at all
        track = traffic.user.get("/api/v1/me/devices/default/track?limit=10000").json()["items"]
        kept = {(datetime.fromisoformat(each["time"]) - traffic.start).seconds: each["fix"] for each in track}
        assert all(kept[each] == traffic.expected[each % len(scans)] for each in traffic.acknowledged[traffic.follow])

        # Each takes a write, and learns of the other's.
        for name, writer, reader in (("one", first, second), ("two", second, first)):
            writer.client("ines").post(f"/api/v1/sites/{name}/scans", json={"scans": scans}).raise_for_status()
            user = reader.client("umar")
            eventually(lambda name=name, user=user: '"ok"' in user.post(f"{LOCATE}?site={name}", json=scans[0]).text)
            assert user.get("/readyz").status_code == 200


def test_reads_do_not_queue_behind_writes_that_wait_for_an_import(sqlite_server, scans):
    user, installer = sqlite_server.client("ursula"), sqlite_server.client("ines")
    fix, arrived = user.post(LOCATE, json=scans[0]).json(), threading.Semaphore(0)
    installer.get("/api/v1/me")
    sqlite_server.app.worker.charge = lambda *_: arrived.release()
    with ThreadPoolExecutor(20) as threads:
        with Database(sqlite_server.location) as database, database.write():
            writes = [threads.submit(installer.post, "/api/v1/me/keys", json={}) for _ in range(20)]
            assert all(arrived.acquire(timeout=60) for _ in writes)
            assert user.get("/api/v1/sites", timeout=60).status_code == 200
            assert user.post(LOCATE, content=gzip.compress(json.dumps(scans[0]).encode()), timeout=60).json() == fix
        assert {each.result().status_code for each in writes} == {201}


# A limit on the size of files stands in for the disk: filling a real one needs the right to mount it.
def limit_files(pid, size_bytes):
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))


def is_whole(location):
    with closing(sqlite3.connect(location)) as connection:
        return connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def many(scans, copies):
    return [scan | {"trace": str(copy)} for copy in range(copies) for scan in scans]


def test_an_import_that_fills_the_disk_changes_nothing(tmp_path, scans):
    populate(location := tmp_path / "radiofix.db")
    command = "import", SITE, write_lines(tmp_path / "more.jsonl", many(scans, 40)), "--db", location

    def state():
        return [run_in_process(*each, "--db", location).out for each in (("export", SITE, "-"), ("imports", SITE))]

    before = state()
    refused = run_process(*RADIOFIX, *command, preexec_fn=lambda: limit_files(os.getpid(), 200_000))
    assert refused.code == 1
    assert refused.err.splitlines()[-1].startswith(f"error: database {location}: its disk is full")
    assert is_whole(location)
    assert state() == before
    assert "added 1,600 scans" in run_in_process(*command).out


def test_a_server_with_a_full_disk_says_so_and_goes_on_locating(tmp_path, scans):
    populate(location := str(tmp_path / "radiofix.db"))
    with as_process(location, tmp_path / "log") as server:
        user, installer = server.client("ursula"), server.client("ines")
        fix = user.post(f"{LOCATE}?site={SITE}", json=scans[0]).json()
        installer.post(ANNEX, json={"scans": many(scans[:PART], 1)}).raise_for_status()

        def leave_room(size_bytes):
            for pid in (server.process.pid, *descendants(server.process.pid)):
                limit_files(pid, size_bytes)

        leave_room(4096)
        for part in (scans[:1], scans):  # stored by the worker, and by its side process
            refused = installer.post(ANNEX, json={"scans": many(part, 5)})
            assert (refused.status_code, "disk is full" in refused.json()["error"]["message"]) == (503, True)
        assert user.post(f"{LOCATE}?site={SITE}", json=scans[0]).json() == fix
        leave_room(resource.RLIM_INFINITY)
        assert traces_of(installer.get(ANNEX)) == {0: PART}
        assert installer.post(ANNEX, json={"scans": many(scans, 5)}).json()["added"] == 5 * len(scans) - PART
    assert is_whole(location)
