"""Geolocate beside our own endpoint, and a phone's largest batch, on a simulated town."""

import gzip
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import msgspec
import numpy as np
from common import Run
from load import RADIOFIX, flood, install, serving

from radiofix.evaluation import simulator
from radiofix.formats.export.writer import write_scans

PAGE = "docs/benchmarks.md"
BATCH, BATCHES = 950, 5
WORLD = simulator.town(800, 500, access_points=800, seed=1)


def heard(count, seed):
    return list(simulator.listen(WORLD, simulator.scattered(WORLD.area, count, seed=seed), seed=seed))


def access_points(scan, **more):
    return [{"macAddress": each.id, "signalStrength": round(each.rssi_dbm), **more} for each in scan.wifi]


def geolocate(run, server, key, folder):
    scans = [scan for scan in heard(500, seed=3) if len(scan.wifi) >= 5]
    own = [{"wifi": [{"id": each.id, "rssi_dbm": round(each.rssi_dbm)} for each in scan.wifi]} for scan in scans]
    foreign = [{"considerIp": False, "wifiAccessPoints": access_points(scan)} for scan in scans]
    with httpx.Client(base_url=server.url, params={"key": key}) as client:
        located = [client.post("/v1/geolocate", json=each).is_success for each in foreign]  # `wrk` wants no 404
    cases = {"/api/v1/locate": own, f"/v1/geolocate?key={key}": foreign}
    bodies = {path: [msgspec.json.encode(its[at]) for at in np.flatnonzero(located)] for path, its in cases.items()}
    rounds = [[flood(server, path, bodies[path], f"Bearer {key}", folder, 2) for path in cases] for _ in range(5)]
    per_s, cpu_us = np.median(rounds, axis=0).T
    readings = statistics.mean(len(scan.wifi) for scan in scans)
    rows = [
        [f"`{path.partition('?')[0]}`", readings, float(n), float(us), float(n / per_s[0])]
        for path, n, us in zip(cases, per_s, cpu_us, strict=True)
    ]
    run.table(PAGE, "geolocate", ["Endpoint", "Readings", "Requests/s", "CPU a request (µs)", "Share"], rows)


def neostumbler_report(scan):
    names = ("mobileCountryCode", "mobileNetworkCode", "locationAreaCode", "cellId")
    cells = [
        dict(zip(names, map(int, each.id.split(":")[1:]), strict=True))
        | {"radioType": "gsm", "signalStrength": round(each.rssi_dbm), "age": 700}
        for each in scan.cell
    ]
    position = {"latitude": scan.position.lat, "longitude": scan.position.lon, "accuracy": 6.0, "age": 400}
    wifi = access_points(scan, ssid="Larch", age=1500, frequency=5180, channel=36, radioType="802.11ac")
    return {"timestamp": 1_760_000_000_000, "position": position, "wifiAccessPoints": wifi, "cellTowers": cells}


def geosubmit(run, server, key, folder):
    new_s, again_s = [], []
    with httpx.Client(
        base_url=server.url, params={"key": key}, headers={"Content-Encoding": "gzip"}, timeout=120
    ) as client:
        for seed in range(10, 11 + BATCHES):
            scans = heard(BATCH, seed)
            body = gzip.compress(msgspec.json.encode({"items": list(map(neostumbler_report, scans))}))
            for times_s in (new_s, again_s):
                start_s = time.perf_counter()
                client.post("/v2/geosubmit", content=body).raise_for_status()
                times_s.append(time.perf_counter() - start_s)
                time.sleep(2)  # the map is rebuilt meanwhile
    submissions = httpx.get(f"{server.url}/api/v1/sites/town/submissions", headers={"Authorization": f"Bearer {key}"})
    added = submissions.raise_for_status().json()["added"]
    readings = sum(len(scan.wifi) + len(scan.cell) for scan in scans)
    cases = {
        "New": statistics.median(new_s[1:]),
        "Sent again": statistics.median(again_s[1:]),
        "A worker's first": new_s[0],
    }
    rows = [[name, readings, taken_s] for name, taken_s in cases.items()]
    run.table(PAGE, "geosubmit", ["Batch", "Readings", "Time (s)"], rows)
    run.expect("each report was stored once", added == BATCH * (BATCHES + 1))


def main():
    parts = {"geolocate": geolocate, "geosubmit": geosubmit}
    with Run(__doc__, list(parts)) as run, tempfile.TemporaryDirectory() as folder:
        database, survey = f"{folder}/radiofix.db", Path(folder) / "survey.jsonl"
        write_scans([simulator.listen(WORLD, simulator.streets(WORLD.area, 50), seed=2)], survey)
        subprocess.run([*RADIOFIX, "import", "town", survey, "--db", database], check=True, capture_output=True)
        key = install(database)
        with serving(*RADIOFIX, "serve", "--db", database, "--port") as server:
            for name in run.chosen:
                parts[name](run, server, key, Path(folder))


if __name__ == "__main__":
    main()
