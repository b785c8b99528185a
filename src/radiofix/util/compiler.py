"""Hands kernels to Numba, and gives its cache a folder for each.

Left to itself, that cache goes stale when a called kernel changes, and raises on a folder that is read-only or full
and on a file that a power cut has left short.
"""

import atexit
import hashlib
import os
import pickle
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from enum import EnumType
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, get_args

import numba
import numpy as np
import platformdirs
from numba.core import event
from numba.core.compiler import Compiler
from numba.extending import typeof_impl

from radiofix.util.jit import LANES_DIGEST, Kernel, before_compiling

_ROOM_BYTES = 20_000_000  # many times the largest kernel
_NUMBAS_LOCATORS = "UserProvidedCacheLocator,InTreeCacheLocator,UserWideCacheLocator"
_configuring = threading.Lock()
_folders: dict[Callable[..., Any], Path] = {}
_saving = threading.local()

typeof_impl.register(Kernel)(lambda kernel, _: numba.typeof(kernel.for_kernels))


def dispatcher(kernel: Kernel, *, from_python: bool) -> Any:
    tools = numba.__version__, np.__version__, numba.config.BOUNDSCHECK, LANES_DIGEST
    folder = _folder(f"{kernel.function.__name__}-{_hashed(tools, _digest(kernel), from_python)}")
    # Numba reads this setting as it decorates. It is put back, and meanwhile serves another thread's functions too.
    with _configuring:
        theirs = numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.Locator,{theirs or _NUMBAS_LOCATORS}"
        try:
            if folder:
                _folders[kernel.function] = folder
            options = {"cache": bool(folder), "no_cpython_wrapper": not from_python, "pipeline_class": _Pipeline}
            return numba.njit(**options, **kernel.options)(kernel.function)
        finally:
            numba.config.CACHE_LOCATOR_CLASSES = theirs


class _Pipeline(Compiler):  # type: ignore[misc]
    """Numba's own, under one frame so large that CPython gives it a megabyte of stack, half of which is left over.

    Otherwise CPython maps and unmaps 16 KB each time that a call crosses the end of a piece of its stack, which at
    some depths is a third of the time that compiling takes.
    """

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        return super().compile_extra(function)

    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=1 << 16)


class Locator:
    """A cache locator, as NUMBA_CACHE_LOCATOR_CLASSES takes them. The folder's name already says all about the code."""

    def __init__(self, folder: Path, file: str) -> None:
        self._folder, self._py_file = folder, file  # Numba names the file in its warnings

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> "Locator | None":
        return cls(_folders.pop(function), file) if function in _folders else None

    def get_cache_path(self) -> str:
        return str(self._folder)

    def get_source_stamp(self) -> str:
        return ""

    get_disambiguator = get_source_stamp

    def ensure_cache_path(self) -> None:
        """Called before saving. Two processes that saved at once could give two signatures the same file."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with suppress(sqlite3.Error):  # the standard library's only file lock that works on every system
            _saving.lock = sqlite3.connect(self._folder / "lock", timeout=60)
            _saving.lock.execute("BEGIN EXCLUSIVE")


class _Events(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        while started.kind == "numba:compile" and before_compiling:
            before_compiling.pop()()

    def on_end(self, _: Any) -> None:
        if lock := vars(_saving).pop("lock", None):  # Numba lets go of its own lock as soon as it has saved
            lock.close()


event.register("numba:compile", _Events())
event.register("numba:compiler_lock", _Events())


def _folder(name: str) -> Path | None:
    """In the cache or, where that cannot be written, a temporary copy of what it has."""
    kept = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("radiofix")) / name
    with suppress(OSError):
        return _ready(kept)
    with suppress(OSError):
        copy = Path(tempfile.mkdtemp(dir=_temporary().name))
        for path in kept.glob("*.nb[ic]"):
            shutil.copyfile(path, copy / path.name)
        return _ready(copy)
    return None


@cache
def _temporary() -> "tempfile.TemporaryDirectory[str]":
    folder = tempfile.TemporaryDirectory(prefix="radiofix-kernels-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


def _ready(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK) or shutil.disk_usage(folder).free < _ROOM_BYTES:
        raise OSError(f"cannot write to {folder}")
    files = list(folder.glob("*.nb[ic]"))
    if not all(path.read_bytes().endswith(pickle.STOP) for path in files):
        for path in files:
            path.unlink()
    return folder


@cache
def _digest(kernel: Kernel) -> str:
    """Covers its code, the named tuples that it is declared to take, and the constants and kernels that it uses."""
    function = kernel.function
    options = {name: sorted(value) if isinstance(value, set) else value for name, value in kernel.options.items()}
    parts = [function.__code__, function.__defaults__, *function.__annotations__.values()]
    return _hashed(function.__module__, options, [_essence(part, function.__globals__) for part in parts])


def _essence(value: Any, scope: dict[str, Any], names: tuple[str, ...] = ()) -> Any:
    """What the machine code depends on, with no address, path or line number. `names` are those that the code uses."""
    if isinstance(value, Kernel):
        return _digest(value)
    if isinstance(value, CodeType):
        used = [*value.co_consts, *map(scope.get, value.co_names)]
        return value.co_code, value.co_names, [_essence(each, scope, value.co_names) for each in used]
    if isinstance(value, ModuleType):
        return value.__name__, [_essence(vars(value).get(name), scope) for name in names]
    if isinstance(value, np.ndarray):
        return value.dtype, value.tolist()
    if isinstance(value, EnumType):
        return list(value)
    if callable(value) and hasattr(value, "_fields"):  # the class of a named tuple
        kinds = [_essence(each, scope) for each in value.__annotations__.values()]
        return value, value._fields, value._field_defaults, kinds
    if parts := get_args(value):
        return [_essence(each, scope) for each in parts]
    return getattr(value, "__name__", None) if callable(value) else value


def _hashed(*parts: Any) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()
