"""Small scans to write by hand, and ways to run the command line."""

import io
import json
import subprocess
import sys
from typing import NamedTuple
from unittest import mock

from radiofix.cli import main
from radiofix.model.decoder import Notes, convert_scan
from radiofix.model.options import PARAMETERS
from radiofix.model.records import from_records

METHODS = list(PARAMETERS)
RADIOFIX = [sys.executable, "-m", "radiofix"]


def readings(levels, **fields):
    return [{"id": name, "rssi_dbm": rssi_dbm, **fields} for name, rssi_dbm in levels.items()]


def heard(**levels):
    return {"wifi": readings(levels)}


def at(x_m, y_m, floor=None, **levels):
    return {"position": {"x_m": x_m, "y_m": y_m, "floor": floor}, **heard(**levels)}


def scans_of(dicts):
    return from_records(convert_scan(each, Notes()) for each in dicts)


def write_lines(path, dicts):
    path.write_text("".join(json.dumps(each) + "\n" for each in dicts), encoding="utf-8")
    return path


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def lines(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def error(self):
        """The one message of a refused command."""
        assert (self.code, self.out) == (1, ""), self
        (message,) = self.err.splitlines()
        assert message.startswith("error: ")
        return message


def run_in_process(*arguments, stdin=""):
    """The real entry point, without the second or two that a new interpreter takes."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    source = io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin.encode())), "utf-8")
    code = 0
    with mock.patch.multiple(sys, argv=["radiofix", *map(str, arguments)], stdin=source, stdout=out, stderr=err):
        try:
            main()
        except SystemExit as stopped:
            code = stopped.code or 0
    return Result(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def run_process(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, check=False, **options)
    return Result(done.returncode, done.stdout, done.stderr)
