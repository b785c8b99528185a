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

from radiofix.station.cli import main
from support import Result

STATION = [sys.executable, "-m", "radiofix.station"]


def stand_in(folder, program, *outputs, cycle=False):
    """An executable that prints each output in turn, then the last for ever. `(code, text)` is a failure.

    Each call's locale and arguments become a line of `PROGRAM.calls`.
    """
    base = shlex.quote(str(path := folder / program))
    for at, output in enumerate(outputs):
        code, text = output if isinstance(output, tuple) else (0, output)
        (folder / f"{program}.{at}").write_bytes((text if isinstance(text, str) else json.dumps(text)).encode())
        (folder / f"{program}.{at}.code").write_text(f"{code}\n")
    (folder / f"{program}.calls").write_text("")
    count = len(outputs)
    path.write_text(f"""#!/bin/sh
PATH={os.defpath}
n=$(wc -l < {base}.calls); echo "$LC_ALL $*" >> {base}.calls
n=$(({f"n % {count}" if cycle else f"n < {count} ? n : {count - 1}"}))
read code < {base}.$n.code
cat {base}.$n >&$((code ? 2 : 1)); exit $code
""")
    path.chmod(0o755)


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
