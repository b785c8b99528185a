"""Time and peak memory of the real command line on `uji`: with compiled kernels, and on its first use."""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import Run, data_file

REPEATS = 3


def measured(arguments, database, **variables):
    """Seconds on the clock, CPU seconds and megabytes. A child's peak starts at its parent's: keep this one small."""
    command = [sys.executable, "-m", "radiofix", *map(str, arguments)]
    start_s = time.perf_counter()
    environment = os.environ | {"RADIOFIX_DB": str(database), **variables}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        complaints = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed: {complaints}")
    return time.perf_counter() - start_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main(run, folder):
    files = {"SURVEY": data_file("uji", "survey.jsonl.gz"), "TEST": data_file("uji", "test.jsonl.gz")}
    files |= {"ONE_SCAN": folder / "one.jsonl", "OUT.jsonl": folder / "out.jsonl", "OUT.html": folder / "out.html"}
    with gzip.open(files["TEST"]) as lines:
        files["ONE_SCAN"].write_bytes(lines.readline())
    commands = (
        "--help", "import uji SURVEY", "locate ONE_SCAN", "locate TEST --format jsonl", "evaluate uji TEST",
        "evaluate uji TEST --report OUT.html", "transmitters uji", "sites", "export uji OUT.jsonl",
    )  # fmt: skip
    results = {}
    for command in commands:
        arguments = [files.get(word, word) for word in command.split()]
        # Every import gets an empty database. The best of the runs leaves out the one that compiles.
        databases = [folder / f"{number if command.startswith('import') else 0}.db" for number in range(REPEATS)]
        results[command] = [min(each) for each in zip(*(measured(arguments, db) for db in databases), strict=True)]
    rows = [[f"`radiofix {command}`", *figures] for command, figures in results.items()]
    for command in "import uji SURVEY", "locate ONE_SCAN":
        arguments = [files.get(word, word) for word in command.split()]
        figures = measured(arguments, folder / "first.db", NUMBA_CACHE_DIR=str(folder / "kernels"))
        rows.append([f"`radiofix {command}`, on first use", *figures])
    run.table("docs/benchmarks.md", "commands", ["Command", "Clock (s)", "CPU (s)", "Peak (MB)"], rows)


if __name__ == "__main__":
    with Run(__doc__) as run, tempfile.TemporaryDirectory() as scratch:
        main(run, Path(scratch))
