"""What only a real process can show."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import RADIOFIX, at, run_in_process, run_process, write_lines

from radiofix.service.surveys.imports import survey_batches

HEAVY = {"alembic", "jinja2", "litestar", "matplotlib", "numba", "numpy", "polars", "rich", "shapely", "sklearn"}
HEAVY |= {"scipy.linalg", "scipy.sparse", "scipy.spatial", "scipy.special", "sqlalchemy"}
# The last moment of an import: its scans are stored, and the commit that shows them is next.
KILLED_BEFORE_THE_COMMIT = """
import os, signal
from radiofix.cli import main
from radiofix.store import sites
update = sites.update
sites.update = lambda *arguments, **changes: (update(*arguments, **changes), os.kill(os.getpid(), signal.SIGKILL))
main()
"""


def heavy_imports(*arguments):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); import radiofix.__main__"
    result = run_process(sys.executable, "-c", listing, *arguments)
    assert (result.code, result.err) == (0, "")
    return HEAVY.intersection(result.out.splitlines()[-1].split())


def test_a_command_loads_only_the_heavy_libraries_that_it_needs(tmp_path):
    survey, db = (
        write_lines(tmp_path / "survey.jsonl", [at(0, 0, a=-40, b=-80), at(10, 0, a=-80, b=-40)]),
        f"--db={tmp_path / 'radiofix.db'}",
    )
    assert run_in_process(db, "import", "flat", survey).code == 0
    assert heavy_imports("--help") == set()
    assert heavy_imports(db, "sites") == {"numpy", "sqlalchemy"}
    assert heavy_imports(db, "locate", survey) == {"numba", "numpy", "sqlalchemy"}


def test_a_terminal_is_told_of_compiling(tmp_path):
    script = "from radiofix import cli; cli.app = lambda **_: cli.startup.start_numba(); cli.main()"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb", buffering=0) as err:
        for _ in range(2):
            subprocess.run([sys.executable, "-c", script], stderr=err, env=environment, check=True, timeout=300)
        err.write(b"end\n")
        lines = list(iter(shown.readline, b"end\r\n"))
    assert [line.split()[0] for line in lines] == [b"Compiling"]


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
