"""Stand-ins for the programs that the station scans with, and ways to run it."""

import io
import json
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import reduce
from operator import xor

import pytest

from radiofix.evaluation import simulator
from radiofix.station.cli import main
from support import Result
from support.servers import as_json

STATION = [sys.executable, "-m", "radiofix.station"]


def stand_in(folder, program, *outputs, cycle=False):
    """An executable that prints each output in turn, then the last for ever. `(code, text)` is a failure.

    Each call's locale and arguments become a line of `PROGRAM.calls`.
    """
    base = shlex.quote(str(folder / program))

    def put(name, text):
        """In one step, since a station may be running the program."""
        (draft := folder / "draft").write_bytes(text.encode())
        draft.chmod(0o755)
        draft.replace(folder / name)

    for at, output in enumerate(outputs):
        code, text = output if isinstance(output, tuple) else (0, output)
        put(f"{program}.{at}", text if isinstance(text, str) else json.dumps(text))
        put(f"{program}.{at}.code", f"{code}\n")
    put(f"{program}.calls", "")
    count = len(outputs)
    script = f"""#!/bin/sh
PATH={os.defpath}
n=$(wc -l < {base}.calls); echo "$LC_ALL $*" >> {base}.calls
n=$(({f"n % {count}" if cycle else f"n < {count} ? n : {count - 1}"}))
read code < {base}.$n.code
cat {base}.$n >&$((code ? 2 : 1)); exit $code
"""
    put(program, script)


def calls(folder, program):
    return (folder / f"{program}.calls").read_text().splitlines()


def as_nmcli(scan, louder_db=0):
    lines = []
    for each in scan["wifi"]:
        percent = max(1, min(100, round((each["rssi_dbm"] + louder_db + 100) / 0.6)))
        lines.append(each["id"].upper().replace(":", "\\:") + f":Larch:2437 MHz:{percent}\n")
    return "".join(lines)


def nmcli_at(folder, scan):
    """An nmcli that stands where this scan was taken, and never repeats itself twice running."""
    stand_in(folder, "nmcli", *(as_nmcli(scan, louder_db) for louder_db in (0, 1, -1)), cycle=True)


def carry(folder, world, x_m, y_m):
    """Take the station to a spot of a simulated world."""
    nmcli_at(folder, as_json(simulator.listen(world, simulator.standing((x_m, y_m)), dropped=0))[0])


def sentence(text):
    return f"${text}*{reduce(xor, text.encode()):02X}\r\n".encode()


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """An empty folder that is the whole PATH, and a station with no settings yet."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("RADIOFIX_STATION_HOME", str(tmp_path / "station"))
    monkeypatch.setattr("radiofix.station.scanners.common.SYSTEM_PATH", str(folder))
    assert station("configure", "--interval", 0.01).code == 0
    return folder


def station(*arguments):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main(list(map(str, arguments)))
        except SystemExit as stopped:
            code = stopped.code or 0
    return Result(code, out.getvalue(), err.getvalue())


@contextmanager
def running(log, *command):
    with log.open("w") as output, subprocess.Popen(list(map(str, command)), stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.terminate()
