"""What only a real process can show."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import RADIOFIX, at, run_in_process, run_process, write_lines

from radiofix.service.surveys.imports import survey_batches

HEAVY = {"alembic", "jinja2", "litestar", "matplotlib", "numba", "numpy", "polars", "scipy", "sklearn", "sqlalchemy"}
# The last moment of an import: its scans and its tiles are written, and the commit is next.
KILLED_BEFORE_THE_COMMIT = """
import os, signal
from radiofix.cli import main
from radiofix.store import maps
publish = maps.publish
maps.publish = lambda *arguments: (publish(*arguments), os.kill(os.getpid(), signal.SIGKILL))
main()
"""


def test_help_loads_nothing_heavy():
    result = run_process(RADIOFIX[0], "-X", "importtime", *RADIOFIX[1:], "--help")
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.err.splitlines()}
    assert "locate" in result.out
    assert "typer" in loaded
    assert not loaded & HEAVY


def test_help_prints_on_a_terminal_that_lacks_greek():
    result = run_process(*RADIOFIX, "locate", "--help", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (result.code, result.err) == (0, "")


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_is_one_clear_error(unbuffered):
    with Path("/dev/full").open("wb") as full:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run([*RADIOFIX, "--version"], stdout=full, stderr=subprocess.PIPE, env=environment)
    assert (done.returncode, done.stderr) == (1, b"error: [Errno 28] No space left on device\n")


def test_export_to_an_unbuffered_pipe(tmp_path):
    scan, db = at(0, 0, "1", a=-50), tmp_path / "radiofix.db"
    run_in_process("import", "flat", write_lines(tmp_path / "flat.jsonl", [scan]), "--db", db)
    result = run_process(*RADIOFIX, "export", "flat", "-", "--db", db, env=os.environ | {"PYTHONUNBUFFERED": "1"})
    assert result.lines == [scan]


def test_kill_9_during_an_import_leaves_the_database_as_it_was(database, database_location, tmp_path):
    def state():
        commands = [("sites", "show", "flat"), ("imports", "flat"), ("locate", second)]
        results = [run_in_process(*each, "--format", "json", "--db", database_location).json for each in commands]
        return results, [scan for batch in survey_batches(database, "flat") for scan in batch]

    first = write_lines(tmp_path / "first.jsonl", [at(0, 0, a=-50)])
    second = write_lines(tmp_path / "second.jsonl", [at(9, 0, b=-50)])
    run_in_process("import", "flat", first, "--db", database_location)
    before, command = state(), ["import", "flat", second, "--db", database_location]
    assert run_process(sys.executable, "-c", KILLED_BEFORE_THE_COMMIT, *command).code == -signal.SIGKILL
    assert state() == before
    assert "added 1 scan" in run_in_process(*command).out
