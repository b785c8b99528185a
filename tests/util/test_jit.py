import os
import sqlite3
import sys
from contextlib import closing
from enum import IntEnum
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numba
import numpy as np
import pytest
from support import run_process

from radiofix.util import compiler
from radiofix.util.jit import finite_kernel, kernel

SOURCE = """
@kernel
def step(x): return x + 1
@kernel
def twice(x): return step(step(x))
"""
USES = """
class Inner(NamedTuple):
    a: int
    b: int
class Outer(NamedTuple):
    inner: Inner
class Kind(IntEnum):
    ONE = 1
SIZE, TABLE, PAIR = 2, np.arange(3), (4, 5)
other.step = kernel(lambda x: x + 6)
@kernel
def total(outer: Outer | None, more=7): return other.step(outer.inner.a) + Kind.ONE + SIZE + TABLE[1] + PAIR[0] + more
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def defined(source, file="kernels.py"):
    """New kernels each time, as in a new process."""
    scope = {"kernel": kernel, "finite_kernel": finite_kernel, "other": ModuleType("other"), "np": np}
    scope |= {"__name__": __name__, "NamedTuple": NamedTuple, "IntEnum": IntEnum}
    exec(compile(source, file, "exec"), scope)
    return scope


def run(source=SOURCE, file="kernels.py"):
    """What two steps add up to, and whether the caller came from the cache."""
    twice = defined(source, file)["twice"]
    return twice(0), bool(twice.for_python.stats.cache_hits)


def test_a_cached_kernel_is_reused_until_one_that_it_calls_changes():
    assert [run(), run(), run(SOURCE.replace("+ 1", "+ 20"))] == [(2, False), (2, True), (40, False)]


def test_another_installation_uses_the_cache_whatever_its_comments():
    assert [run(), run("# a comment\n" + SOURCE, "elsewhere/kernels.py")] == [(2, False), (2, True)]


def test_another_process_uses_the_cache(cache):
    script = f"from radiofix.util.jit import kernel{SOURCE}print(twice(0), len(twice.for_python.stats.cache_hits))"
    results = [
        run_process(sys.executable, "-c", script, env=os.environ | {"NUMBA_CACHE_DIR": str(cache)}) for _ in "12"
    ]
    assert [(each.out, each.err) for each in results] == [("2 0\n", ""), ("2 1\n", "")]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a: int\n    b: int", "b: int\n    a: int"),
        ("ONE = 1", "ONE = 2"),
        ("= 2, np", "= 2.0, np"),
        ("arange(3)", "arange(3)[::-1]"),
        ("(4, 5)", "(5, 4)"),
        ("x + 6", "x - 6"),
        ("more=7", "more=8"),
        ("= kernel(", "= finite_kernel("),
    ],
)
def test_whatever_a_kernel_uses_is_in_its_digest(old, new):
    first, again, changed = (compiler._digest(defined(each)["total"]) for each in (USES, USES, USES.replace(old, new)))
    assert first == again != changed


def test_a_damaged_file_is_made_again(cache):
    for pattern, size in ("*/*.nbc", 100), ("*/*.nbi", 0):
        run()
        for path in cache.glob(pattern):
            os.truncate(path, size)
        assert [run(), run()] == [(2, False), (2, True)]


def test_a_full_cache_is_read_but_not_written(cache, monkeypatch):
    run()
    before, usage = set(cache.glob("*/*")), compiler.shutil.disk_usage
    monkeypatch.setattr(
        compiler.shutil,
        "disk_usage",
        lambda path: usage(path)._replace(free=0) if cache in path.parents else usage(path),
    )
    assert [run(), run(SOURCE.replace("+ 1", "+ 20"))] == [(2, True), (40, False)]
    assert set(cache.glob("*/*")) == before


def test_kernels_are_right_with_nowhere_to_write(cache, monkeypatch):
    cache.touch()  # permissions do not stop root, but nobody can make a folder inside a file
    assert run() == (2, False)
    monkeypatch.setattr(compiler._temporary(), "name", str(cache))
    assert run() == (2, False)


def test_no_other_process_can_save_while_one_does(cache, monkeypatch):
    def locked(folder):
        with closing(sqlite3.connect(f"{folder}/lock", timeout=0)) as other:
            try:
                other.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                return True
        return False

    seen, replace = [], os.replace
    monkeypatch.setattr(os, "replace", lambda old, new: (seen.append(locked(Path(new).parent)), replace(old, new)))
    run()
    assert set(seen) == {True}
    assert not any(map(locked, cache.iterdir()))


def test_the_cache_of_other_numba_code_is_left_alone(cache):
    run()
    assert not numba.config.CACHE_LOCATOR_CLASSES
    theirs = numba.njit(cache=True)(lambda: 1)
    assert Path(theirs.stats.cache_path).name.startswith("util_")  # Numba names it after this folder
