"""The server on loopback, with one worker and authentication on: request rate, parallel requests, and latency."""

import base64
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from common import Run, data_file
from load import LOCATE, RADIOFIX, Connections, flood, install, queries, serving

PAGE = "docs/benchmarks.md"
PEERS = [sys.executable, Path(__file__).with_name("http_peers.py")]
PACE_PER_S = 200
# Table 5 of the modular localization paper: seconds for 1, 10 and 100 requests, without and with map reduction.
PAPER_S = {
    ("uji", True): ((4.31, 23.14, 289.86), (0.76, 3.96, 45.79)),
    ("uji", False): ((4.49, 24.15, 308.78), (0.014, 0.053, 0.505)),
    ("jiading", True): ((0.68, 3.44, 30.76), (0.55, 2.84, 25.79)),
    ("jiading", False): ((0.86, 4.32, 39.15), (0.006, 0.017, 0.220)),
}
SYSTEMS = ("preset=modular&reduction=none", "preset=modular", "reduction=none", "")


def rate(run, server, bearer, folder):
    basic = "Basic " + base64.b64encode(b"bench:benchmark").decode()
    with serving(*PEERS, "empty") as empty, serving(*PEERS, "faiss") as faiss:
        cases = {
            "Empty validated endpoint": (empty, LOCATE, bearer),
            "FastAPI and FAISS": (faiss, LOCATE, bearer),
            "radiofix, with a key": (server, f"{LOCATE}?site=uji", bearer),
            "radiofix, with a password": (server, f"{LOCATE}?site=uji", basic),
            "radiofix, choosing between two sites": (server, LOCATE, bearer),
            "radiofix, tracked": (server, f"{LOCATE}?site=uji&track=true", bearer),
            "Empty endpoint, one connection": (empty, LOCATE, bearer),
            "radiofix, one connection": (server, f"{LOCATE}?site=uji", bearer),
        }
        bodies = queries("uji")
        rounds = [
            [
                flood(at, path, bodies, sign, folder, connections=1 if "one connection" in name else 16)
                for name, (at, path, sign) in cases.items()
            ]
            for _ in range(3)
        ]
    per_s, cpu_us = np.median(rounds, axis=0).T
    shares = per_s / [per_s[-2 if "one connection" in name else 0] for name in cases]
    rows = [[name, *map(float, figures)] for name, *figures in zip(cases, per_s, cpu_us, shares, strict=True)]
    run.table(PAGE, "rate", ["Service", "Requests/s", "CPU a request (µs)", "Share of empty"], rows)


def monitor(run, server, bearer, folder):
    bodies, path = queries("uji"), f"{LOCATE}?site=uji"
    with serving(*RADIOFIX, "serve", "--db", folder / "radiofix.db", "--no-monitor", "--port") as without:
        # The first round lets the monitor load its kernels and maps.
        rounds = np.array(
            [[flood(each, path, bodies, bearer, folder, seconds=3) for each in (without, server)] for _ in range(6)]
        )[1:]
    share = float(np.median(rounds[:, 1, 0] / rounds[:, 0, 0]))
    off, on = np.median(rounds, axis=0).tolist()
    header = ["Monitor", "Requests/s", "CPU a request (µs)", "Share of the rate"]
    run.table(PAGE, "monitor", header, [["Off", *off, 1.0], ["On", *on, share]])


def parallel(run, server, bearer, folder):
    rows = []
    with Connections(server, 100, bearer) as connections:
        for (site, valid), paper_s in PAPER_S.items():
            bodies = queries(site)
            # As in the paper, an invalid request names transmitters that the map does not know.
            bodies = bodies if valid else [body.replace(b'","rssi', b'-unknown","rssi') for body in bodies]
            for at, count in enumerate((1, 10, 100)):
                times_ms = [
                    _median_ms(connections, f"{LOCATE}?site={site}&{each}", bodies, count, valid) for each in SYSTEMS
                ]
                kind = f"{'Wi-Fi' if site == 'uji' else 'GSM'}, {'valid' if valid else 'invalid'}"
                rows.append([kind, count, *(1000.0 * each[at] for each in paper_s), *times_ms])
    header = [
        "Requests",
        "At once",
        "Paper",
        "Paper, reduced",
        "`modular`",
        "`modular`, reduced",
        "`auto`",
        "`auto`, reduced",
    ]
    run.table(PAGE, "parallel", header, rows)


def _median_ms(connections, path, bodies, count, valid):
    connections.exchange(path, bodies[:1])  # fits the method
    rng, times_s, located = np.random.default_rng(0), [], []
    for _ in range(5 if count == 100 else 15):
        taken_s, answers = connections.exchange(path, [bodies[at] for at in rng.integers(len(bodies), size=count)])
        times_s.append(taken_s)
        located += [b'"status":"ok"' in answer for answer in answers]
    if any(located) != valid:
        sys.exit(f"{path}: {'no valid' if valid else 'an invalid'} request was located")
    return 1000 * statistics.median(times_s)


def latency(run, server, bearer, folder):
    bodies, path = queries("uji"), f"{LOCATE}?site=uji"
    survey = data_file("uji", "survey.jsonl.gz").read_bytes()
    client = httpx.Client(base_url=server.url, headers={"Authorization": bearer}, timeout=300)

    def import_and_wait():
        for site in ("first", "second"):
            upload = f"/api/v1/sites/{site}/scans"
            client.post(upload, content=survey, headers={"Content-Type": "application/x-ndjson"}).raise_for_status()
            while client.post(f"{LOCATE}?site={site}", content=bodies[1]).json()["status"] != "ok":
                time.sleep(0.5)

    with client, Connections(server, 1, bearer) as connection, ThreadPoolExecutor(1) as thread:
        end_s = time.monotonic() + 15
        idle_s = connection.paced(path, bodies, PACE_PER_S, lambda: time.monotonic() > end_s)
        importing = thread.submit(import_and_wait)
        busy_s = connection.paced(path, bodies, PACE_PER_S, importing.done)
        importing.result()
    rows = [
        [name, len(times_s), *map(float, 1000 * np.percentile(times_s, [50, 99, 100]))]
        for name, times_s in (("Idle", idle_s), ("Importing and building", busy_s))
    ]
    run.table(PAGE, "latency", ["Server", "Requests", "Median (ms)", "p99 (ms)", "Slowest (ms)"], rows)


def main():
    parts = {"rate": rate, "monitor": monitor, "parallel": parallel, "latency": latency}
    with Run(__doc__, list(parts)) as run, tempfile.TemporaryDirectory() as folder:
        database = f"{folder}/radiofix.db"
        bearer = f"Bearer {install(database, 'uji', 'jiading')}"
        with serving(*RADIOFIX, "serve", "--db", database, "--port") as server:
            for name in run.chosen:
                parts[name](run, server, bearer, Path(folder))


if __name__ == "__main__":
    main()
