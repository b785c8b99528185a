"""A simulated city with 50 indoor sites beside it, against one a hundredth of the full size: import, locating, serving.

At `--size 1` it has 2 million scans and 500,000 transmitters, and needs about 15 GB of free disk. Linux only.
"""

import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import httpx
import msgspec
import numpy as np
from common import Run, cpu_seconds, hardware
from simulated_city import BLOCK_M, INDOOR_SITES, City, indoor_site

from radiofix.evaluation import simulator
from radiofix.evaluation.metrics import measure
from radiofix.model.frames import separations_m
from radiofix.model.options import DEFAULTS
from radiofix.model.scans import Scans
from radiofix.positioning.radio import RadioModule
from radiofix.radiomap.tile_plan import cubes_of
from radiofix.service import Database
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.maps.tile_files import TileFiles
from radiofix.service.surveys.imports import Upload, import_surveys
from radiofix.store import maps, sites

PAGE = "docs/benchmarks.md"
SMALL = 0.01
QUERIES, SINGLES, NEW_SCANS, WORKERS = 20_000, 3000, 5, 2
DEADLINE_S = 600
MB = 1e6


def command(location, *arguments):
    return [sys.executable, "-m", "radiofix", *arguments, "--db", str(location)]


def imported(size, location):
    """The survey is piped to `radiofix import` as JSON Lines."""
    writing = [sys.executable, "-c", f"import simulated_city; simulated_city.write_survey({size})"]
    with subprocess.Popen(writing, stdout=subprocess.PIPE, cwd=Path(__file__).parent) as source:
        importing = subprocess.Popen(command(location, "import", "city", "-"), stdin=source.stdout)
        source.stdout.close()
        _, importing.returncode, usage = os.wait4(importing.pid, 0)
    if importing.returncode or source.returncode:
        sys.exit("the import failed")
    return {
        "Import: CPU time (s)": usage.ru_utime + usage.ru_stime,
        "Import: peak memory (MB)": usage.ru_maxrss * 1024 / MB,
        "Database (MB)": location.stat().st_size / MB,
    }


def add_indoor_sites(database):
    """Returns scans to locate, and the site of each."""
    queries, names = [], []
    for number in range(INDOOR_SITES):
        survey, test = indoor_site(number)
        import_surveys(database, f"office-{number}", [Upload("the simulator", survey)])
        queries.append(test)
        names += [f"office-{number}"] * len(test)
    return Scans.concatenate(queries), names


def clock_seconds(work, threads):
    times_s = []
    with mock.patch.dict(os.environ, RADIOFIX_THREADS=str(threads)):
        for _ in range(5):
            start_s = time.perf_counter()
            work()
            times_s.append(time.perf_counter() - start_s)
    return min(times_s)


def locating(city, reader, indoor):
    """Queries name no site, and come from all over the city in no order."""
    queries = city.listen(city.anywhere(QUERIES, 1), 1)
    outcomes, singles = measure(reader.locate(queries)), [queries[at] for at in range(SINGLES)]
    with mock.patch.dict(os.environ, RADIOFIX_THREADS="1"):
        batch_s = cpu_seconds(lambda: reader.locate(queries))
    one_s, two_s = (clock_seconds(lambda: reader.locate(queries), threads) for threads in (1, 2))
    return {
        "Mean error (m)": outcomes.metrics().mean_m,
        "Indoor scans given their own site (%)": 100
        * np.mean(np.equal(reader.locate(indoor[0]).labels("site"), indoor[1])),
        "One scan (µs)": cpu_seconds(lambda: [reader.locate(scan) for scan in singles]) / SINGLES * 1e6,
        "A batch, on one core (µs a scan)": batch_s / QUERIES * 1e6,
        "A batch: speed on two cores ÷ one": one_s / two_s,
    }


def seams(city, reader):
    """How far two tiles' answers to a scan on their border lie apart, beside the answers to two scans 5 m apart."""
    streets = round(city.side_m / BLOCK_M)
    across_m = np.random.default_rng(0).permutation(np.arange(streets) + 0.5)[:20] * city.side_m / streets
    ends = [[(0, at_m), (city.side_m, at_m)] for at_m in across_m]
    path = simulator.joined([simulator.drive(each, 5) for each in (*ends, *np.flip(ends, 2))])
    scans, figures = city.listen(path, 3), {}
    for radio, layer in reader.locator("city").site.layers.items():
        homes = layer.homes.owners[layer.homes.keys.searchsorted(cubes_of(scans)).clip(max=len(layer.homes.keys) - 1)]
        along = np.flatnonzero(np.diff(path["trace"]) == 0)
        crossings = along[homes[along] != homes[along + 1]]
        whole = RadioModule(radio, layer).locate(scans, DEFAULTS).lat_lon
        alone = [RadioModule(radio, replace(layer, tiles=[tile])) for tile in layer.tiles]
        sides = [
            [alone[homes[at + side]].locate(scans[at], DEFAULTS).lat_lon[0] for at in crossings] for side in (0, 1)
        ]
        figures[f"Tiles, {radio.label}"] = len(layer.tiles)
        figures[f"Jump at a border ÷ usual step, {radio.label}"] = (
            mean_apart_m(*sides) / mean_apart_m(whole[along], whole[along + 1]) if len(crossings) else None
        )
    return figures


def mean_apart_m(one, other):
    return float(np.nanmean(separations_m(*np.transpose(one).copy(), *np.transpose(other).copy())))


def until(condition):
    end_s = time.monotonic() + DEADLINE_S
    while not (result := condition()):
        if time.monotonic() > end_s:
            sys.exit("the server did not get there in time")
        time.sleep(0.05)
    return result


@contextmanager
def served(location):
    """A client, the server's process id, and how long it took to answer."""
    adding = command(location, "user", "add", "surveyor", "--role", "installer", "--role", "user", "--password-stdin")
    subprocess.run(adding, input=b"for the benchmark only", check=True, capture_output=True)
    key = subprocess.run(command(location, "key", "add", "surveyor"), check=True, capture_output=True, text=True)
    log, start_s = location.with_suffix(".log"), time.monotonic()
    serving = command(location, "serve", "--port", "0", "--workers", str(WORKERS))
    with log.open("w") as output, subprocess.Popen(serving, stdout=output, stderr=output) as server:
        try:
            url = until(lambda: re.search(r"Serving on (\S+)", log.read_text()))[1]
            headers = {"Authorization": f"Bearer {key.stdout.split()[-1]}", "Connection": "close"}
            with httpx.Client(base_url=url, headers=headers, timeout=DEADLINE_S) as client:
                until(lambda: client.get("/readyz").is_success)
                yield client, server.pid, time.monotonic() - start_s
        finally:
            server.terminate()


def children_of(pid):
    return [each for task in Path(f"/proc/{pid}/task").iterdir() for each in (task / "children").read_text().split()]


def workers_of(pid):
    return [each for each in children_of(pid) if "uvloop" in Path(f"/proc/{each}/maps").read_text()]


def cpu_so_far_s(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])) / os.sysconf(
        "SC_CLK_TCK"
    )


def memory_mb(pid):
    """A process's own memory at present; and of tiles, what it has touched and its share of that."""
    tiles = [
        part
        for part in re.split(r"\n(?=[0-9a-f]+-)", Path(f"/proc/{pid}/smaps").read_text())
        if "radiofix-tiles" in part
    ]
    touched, share = (sum(int(re.search(rf"\n{name}: +(\d+)", part)[1]) for part in tiles) for name in ("Rss", "Pss"))
    own = int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    return np.array([own, touched, share]) * 1024 / MB


def signatures(database):
    with database.read() as connection:
        return {entry.signature for entry in maps.entries(connection, sites.get(connection, "city").id)}


def new_scan(client, database, scan, number):
    """Seconds until two new access points in it are located, and how many tiles were built for it."""
    fresh = [{"id": f"new-{number}-{name}", "rssi_dbm": -50} for name in "ab"]
    before, start_s = signatures(database), time.monotonic()
    client.post("/api/v1/sites/city/scans", json={"scans": [scan | {"wifi": scan["wifi"] + fresh}]}).raise_for_status()
    until(lambda: client.post("/api/v1/locate?always", json={"wifi": fresh}).json()["status"] == "ok")
    return time.monotonic() - start_s, len(signatures(database) - before)


def serving(city, database, location):
    scans = msgspec.to_builtins(list(city.listen(city.anywhere(QUERIES, 5), 5)))
    with served(location) as (client, pid, ready_s):
        starting_s = max(map(cpu_so_far_s, workers_of(pid)))
        # Each request has a new connection, so that every worker comes to use every tile.
        for start in range(0, QUERIES, 500):
            client.post("/api/v1/locate/batch", json={"scans": scans[start : start + 500]}).raise_for_status()
        others = set(children_of(pid)) - set(workers_of(pid))
        before_s = sum(map(cpu_so_far_s, others))
        waits_s, built = zip(*(new_scan(client, database, scans[at], at) for at in range(NEW_SCANS)), strict=True)
        keeping_s = (sum(map(cpu_so_far_s, others)) - before_s) / NEW_SCANS
        own, touched, share = np.transpose([memory_mb(each) for each in workers_of(pid)])
    return {
        "Server ready (s)": ready_s,
        "A worker's CPU time until then (s)": starting_s,
        "A worker's own memory (MB)": own.max(),
        "Tiles touched by the workers, summed (MB)": touched.sum(),
        "Tiles in the host's memory (MB)": share.sum(),
        "New scan used: median (s)": float(np.median(waits_s)),
        "New scan used: slowest (s)": max(waits_s),
        "The background process's CPU time for each (s)": keeping_s,
        "Tiles rebuilt for it, at most": max(built),
    }


def figures_for(size, folder):
    location, city = folder / "radiofix.db", City(size)
    figures = {"Scans": city.scans, "Transmitters": len(city.world.transmitters)} | imported(size, location)
    with Database(location) as database:
        indoor, files = add_indoor_sites(database), TileFiles(folder / "tiles")
        reader = Maps(database, files=files)
        reader.refresh()
        figures |= seams(city, reader) | locating(city, reader, indoor)
        figures["Map, unpacked (MB)"] = sum(each.stat().st_size for each in files.folder.iterdir()) / MB
        with closing(sqlite3.connect(location)) as stored:
            figures["Map, stored (MB)"] = stored.execute("SELECT sum(length(data)) FROM tiles").fetchone()[0] / MB
        del reader
        files.clear()
        return figures | serving(city, database, location)


def configure(parser):
    parser.add_argument("--size", type=float, default=0.1, help="as a share of the full city (default: 0.1)")


if __name__ == "__main__":
    with Run(__doc__, configure=configure) as run:
        size, columns = run.arguments.size, []
        with tempfile.TemporaryDirectory() as folder:
            imported(SMALL / 10, Path(folder) / "radiofix.db")  # so that no figure includes compiling
        for each in SMALL, size:
            with tempfile.TemporaryDirectory() as folder:
                columns.append(figures_for(each, Path(folder)))
        small, large = columns
        run.write &= size == 1
        rows = [[figure, small[figure], large[figure]] for figure in large]
        run.table(PAGE, "city-full", ["Simulated city", f"Size {SMALL:g}", f"Size {size:g}"], rows)
        run.publish(PAGE, "city-full-hardware", f"Measured on {hardware()}, with SQLite.")
