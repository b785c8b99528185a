"""Ten minutes of mixed traffic at a steady pace. No process of the server may keep growing."""

import itertools
import re
import statistics
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import msgspec
from common import Run, scans
from load import LOCATE, RADIOFIX, Connections, children, install, queries, serving, stat
from websockets.sync.client import connect

PAGE = "docs/benchmarks.md"
WORKERS, DEVICES = 2, 50
# Shares of the run. Growth counts from the second: until then, a process may meet a kind of job for the first time.
WINDOWS = ((0.2, 0.4), (0.4, 0.6), (0.6, 0.8), (0.8, 1.0))
CHANGING = "/api/v1/sites/dsi"


class Traffic:
    """Each job makes one round of its requests. Uploads are undone, so that the survey itself does not grow."""

    def __init__(self, server, key):
        self.server, self.key, self.done = server, key, Counter()
        self.bodies, self.others, self.extra = queries("uji"), queries("dsi"), list(scans("dsi", "test"))
        # Every call is a new connection, and so may reach either worker.
        headers = {"Authorization": f"Bearer {key}", "Connection": "close"}
        self.client = httpx.Client(base_url=server.url, headers=headers, timeout=300)
        self.call("PUT", "/api/v1/me/history", json={"days": 1})
        self.periods_s = {self.locate: 0.5, self.track: 1, self.batch: 5, self.listen: 10, self.read: 15}
        self.periods_s[self.upload] = 10

    def call(self, method, path, **options):
        return self.client.request(method, path, **options).raise_for_status()

    def locate(self, turn):
        with Connections(self.server, 1, f"Bearer {self.key}") as connection:
            for at in range(turn * 25, turn * 25 + 25):
                connection.exchange(LOCATE, [self.bodies[at % len(self.bodies)]])
                connection.exchange(LOCATE, [self.others[at % len(self.others)]])
        self.done["scans located"] += 50

    def track(self, turn):
        with Connections(self.server, 1, f"Bearer {self.key}") as connection:
            for at in range(turn * 10, turn * 10 + 10):
                path = f"{LOCATE}?site=uji&track=true&device=cart-{at % DEVICES}"
                connection.exchange(path, [self.bodies[at % len(self.bodies)]])
        self.done["tracked"] += 10

    def batch(self, turn):
        part = self.bodies[turn % 10 :: 10]
        self.call("POST", f"{LOCATE}/batch?site=uji", content=b'{"scans":[%s]}' % b",".join(part))
        self.done["scans located"] += len(part)

    def listen(self, _):
        with connect(f"{self.server.url.replace('http', 'ws')}/api/v1/stream?key={self.key}") as stream:
            end_s = time.monotonic() + 8
            with suppress(TimeoutError):
                while stream.recv(end_s - time.monotonic()):
                    self.done["events streamed"] += 1

    def read(self, _):
        for path in ("/metrics", "/api/v1/me/devices", CHANGING, f"{CHANGING}/transmitters", f"{CHANGING}/scans"):
            self.call("GET", path)

    def upload(self, turn):
        """Small ones are stored by the worker, large ones by its side process."""
        part = self.extra[turn % 3 :: 3][: 100 if turn % 2 else 2]
        stored = self.call("POST", f"{CHANGING}/scans", content=msgspec.json.encode({"scans": part})).json()
        time.sleep(5)
        self.call("DELETE", f"{CHANGING}/imports/{stored['id']}")
        self.done["uploads stored and undone"] += 1

    def repeat(self, job, stopping):
        start_s = time.monotonic()
        for turn in itertools.count():
            if stopping.wait(max(0, start_s + turn * self.periods_s[job] - time.monotonic())):
                return
            job(turn)

    def metric(self, name):
        text = self.call("GET", "/metrics").text
        return int(sum(map(float, re.findall(rf"^radiofix_{name}\S* (\S+)$", text, re.MULTILINE))))


def roles(main):
    """Background processes are those that have lowered their priority."""
    yield "Main", main
    for child in children(main):
        if b"resource_tracker" not in Path(f"/proc/{child}/cmdline").read_bytes():
            yield "Background process" if int(stat(child)[16]) > int(stat(main)[16]) else "Worker", child
            yield from (("Side process", each) for each in children(child))


def held(pid):
    """Megabytes of its own, without the files that it maps; and open files."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024 / 1e6, len(list(Path(f"/proc/{pid}/fd").iterdir()))


def soak(traffic, seconds):
    """For each process, samples of (share of the run, megabytes, open files)."""
    samples, stopping, start_s = defaultdict(list), threading.Event(), time.monotonic()
    with ThreadPoolExecutor(len(traffic.periods_s)) as threads:
        jobs = {job: threads.submit(traffic.repeat, job, stopping) for job in traffic.periods_s}
        while (share := (time.monotonic() - start_s) / seconds) < 1 and not any(each.done() for each in jobs.values()):
            with suppress(FileNotFoundError):  # a thread or a socket came and went
                for role, pid in roles(traffic.server.pid):
                    samples[role, pid].append((share, *held(pid)))
            time.sleep(1)
        stopping.set()
    for each in jobs.values():
        each.result()
    return samples


def report(run, samples):
    rows = []
    for (role, _), own in sorted(samples.items()):
        windows = [[each[1:] for each in own if start <= each[0] < end] for start, end in WINDOWS]
        if not any(windows):
            continue  # the background process before it lowered its priority
        megabytes = [statistics.median(mb for mb, _ in each) if each else None for each in windows]
        files = [min(count for _, count in each) for each in windows if each]
        first = next((each for each in megabytes[1:] if each), None)
        growth = megabytes[-1] and megabytes[-1] / first
        rows.append([role, *megabytes, growth, f"{files[0]}, {files[-1]}"])
    minutes = run.arguments.minutes
    header = ["Process", *(f"Minutes {start * minutes:g} to {end * minutes:g} (MB)" for start, end in WINDOWS)]
    run.table(PAGE, "soak", [*header, "Last / second", "Open files, first and last"], rows)


def main():
    def configure(parser):
        parser.add_argument("--minutes", type=float, default=10)

    with Run(__doc__, configure=configure) as run, tempfile.TemporaryDirectory() as folder:
        key = install(database := f"{folder}/radiofix.db", "uji", "dsi")
        with serving(*RADIOFIX, "serve", "--db", database, "--workers", WORKERS, "--port") as server:
            traffic = Traffic(server, key)
            report(run, soak(traffic, 60 * run.arguments.minutes))
            done = traffic.done | Counter({"maps built": traffic.metric("map_builds_total")})
            done["scans sent to the monitor"] = traffic.metric("observed_scans_total")
            run.publish(PAGE, "soak-work", f"In that run: {', '.join(f'{n:,} {what}' for what, n in done.items())}.")
            run.expect("the server logged no error", traffic.metric("errors_total") == 0)


if __name__ == "__main__":
    main()
