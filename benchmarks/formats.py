"""Reading tables against Polars, and importing a large wardriving log. The files are simulated."""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl
from common import Run, cpu_seconds, hardware

from radiofix.formats.options import ReadOptions
from radiofix.formats.reader import Reader

PAGE = "docs/benchmarks.md"
START_MS = 1_760_000_000_000
WIGLE_ROWS = 1_300_000


def macs(random, count):
    return pl.Series([bytes(each).hex(":") for each in random.integers(0, 256, (count, 6), np.uint8)])


def wide(scans=20_000, transmitters=520):
    """The shape of UJIIndoorLoc."""
    random = np.random.default_rng(1)
    shape = scans, transmitters
    levels = np.where(random.random(shape) < 0.035, random.integers(-100, -30, shape), 100)
    return pl.DataFrame(levels, [f"WAP{n:03}" for n in range(transmitters)]).with_columns(
        x=random.uniform(0, 400, scans).round(3),
        y=random.uniform(0, 300, scans).round(3),
        floor=random.integers(0, 5, scans),
        timestamp=START_MS // 1000 + np.arange(scans),
    )


def long(scans=40_000, heard=25):
    random = np.random.default_rng(2)
    scan, nth = np.divmod(np.arange(scans * heard), heard)
    return pl.DataFrame(
        {
            "time": pl.Series(START_MS + 2500 * scan).cast(pl.Datetime("ms", "UTC")).dt.to_string("%FT%T%.3fZ"),
            "x": random.uniform(0, 400, scans).round(3)[scan],
            "y": random.uniform(0, 300, scans).round(3)[scan],
            "floor": scan * 5 // scans,
            "bssid": macs(random, 2000)[(scan // 20 + 7 * nth) % 2000],
            "rssi": random.integers(-100, -30, len(scan)),
        }
    )


def wigle(rows):
    """A drive at 10 m/s that logs eight networks a second, and sights each network about five times."""
    random = np.random.default_rng(3)
    second, nth = np.divmod(np.arange(rows), 8)
    network = second // 5 * 8 + nth
    turn = np.cumsum(random.normal(0, 0.05, second[-1] + 1))
    names = pl.Series([f"Network {n:x}" + (", café ☕" if n % 50 == 7 else "") for n in range(network[-1] // 2 + 1)])
    columns = {
        "MAC": macs(random, network[-1] + 8)[network],
        "SSID": names[np.minimum(network // 2, len(names) - 1)],
        "AuthMode": "[WPA2-PSK-CCMP][ESS]",
        "FirstSeen": pl.Series(START_MS + 1000 * second).cast(pl.Datetime("ms")).dt.to_string("%F %T"),
        "Channel": 6,
        "Frequency": 2437,
        "RSSI": random.integers(-95, -45, rows),
        "CurrentLatitude": (49 + np.cumsum(np.sin(turn)) * 9e-5).round(7)[second],
        "CurrentLongitude": (18 + np.cumsum(np.cos(turn)) * 14e-5).round(7)[second],
        "AltitudeMeters": 340,
        "AccuracyMeters": 4.5,
        "RCOIs": None,
        "MfgrId": None,
        "Type": "WIFI",
    }
    return b"WigleWifi-1.6,appRelease=simulated\n" + pl.DataFrame(columns).write_csv().encode()


def towers(rows=1_000_000):
    random = np.random.default_rng(4)
    columns = {
        "radio": "LTE",
        "mcc": 200 + np.arange(rows) * 50 // rows,
        "net": random.integers(1, 5, rows),
        "area": random.integers(1, 500, rows),
        "cell": random.integers(1, 2**27, rows),
        "unit": -1,
        "lon": random.uniform(-10, 30, rows).round(6),
        "lat": random.uniform(35, 65, rows).round(6),
        **{"range": 1000, "samples": 5, "changeable": 1, "created": 1700000000, "updated": 1760000000},
        "averageSignal": 0,
    }
    return pl.DataFrame(columns)


def read_workbook(path):
    return fastexcel.read_excel(path).load_sheet(0).to_polars()


def tables(run, folder):
    rows = []

    def compare(label, name, write, peer, **options):
        write(path := folder / name)

        def read():
            return Reader(path, ReadOptions.of(**options), purpose="survey").whole()

        read()
        ours_s, polars_s = cpu_seconds(read), cpu_seconds(partial(peer, path))
        waits_s = [min(timeit.repeat(work, number=1, repeat=3)) for work in (read, partial(peer, path))]
        ratios = ours_s / polars_s, waits_s[0] / waits_s[1]
        rows.append([label, path.stat().st_size / 1e6, 1000 * polars_s, 1000 * ours_s, *ratios])

    for shape, table, sheet_rows in (("Wide", wide(), 500), ("Long", long(), 40_000)):
        compare(f"{shape} CSV", "a.csv", table.write_csv, pl.read_csv)
        compare(f"{shape} Parquet", "a.parquet", table.write_parquet, pl.read_parquet)
        compare(f"{shape} xlsx", "a.xlsx", table.head(sheet_rows).write_excel, read_workbook)
    compare("WiGLE", "a.csv", lambda path: path.write_bytes(wigle(400_000)), partial(pl.read_csv, skip_lines=1))
    compare("Towers, one country of 50", "a.csv", towers().write_csv, pl.read_csv, country=[244])
    run.table(PAGE, "readers", ["File", "MB", "Polars (ms)", "radiofix (ms)", "Ratio", "On the clock"], rows)


def imported(path, database):
    """CPU seconds and peak megabytes of the whole command."""
    # A child's peak counts what it shared at birth, so a small process stands between this one and the command.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    command = [sys.executable, "-m", "radiofix", "import", "city", path, "--db", database]
    seconds, kibibytes = subprocess.check_output([sys.executable, "-c", measure, *command]).split()
    return float(seconds), int(kibibytes) * 1024 / 1e6


def large_log(run, folder):
    rows = []
    for count in (WIGLE_ROWS // 500, WIGLE_ROWS // 10, WIGLE_ROWS):  # the first compiles whatever needs it
        (path := folder / "WigleWifi.csv").write_bytes(wigle(count))
        rows.append([count, path.stat().st_size / 1e6, *imported(path, folder / f"{count}.db")])
    _, small, large = rows
    run.table(PAGE, "large-log", ["Rows", "File (MB)", "CPU (s)", "Peak memory (MB)"], [small, large])


if __name__ == "__main__":
    parts = {"tables": tables, "large-log": large_log}
    with Run(__doc__, list(parts)) as run, tempfile.TemporaryDirectory() as scratch:
        for name in run.chosen:
            parts[name](run, Path(scratch))
        run.publish(PAGE, "hardware", f"Measured on: {hardware()}.")
