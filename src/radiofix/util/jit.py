"""The one decorator through which every hot loop is compiled."""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

# Reordering sums lets loops use SIMD. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
_digests: dict[str, str] = {}


def kernel(function: F) -> F:
    """Compile `function` on first use, free of the GIL, and keep the machine code where that is possible."""
    return _compile(function, _FAST_MATH)


def finite_kernel(function: F) -> F:
    """A kernel that never meets NaN or infinity, so that `min` and `max` are one instruction each.

    It must not call `math.hypot`: Numba would go on to use that version, blind to NaN, in every other kernel.
    """
    return _compile(function, True)


def inner_kernel(function: F) -> F:
    """A finite kernel that makes no array. It counts no references, which takes as long as a short call."""
    return _compile(function, True, _nrt=False)


def _compile(function: F, fastmath: bool | set[str], **options: bool) -> F:
    compiled = numba.njit(nogil=True, fastmath=fastmath, error_model="numpy", no_cfunc_wrapper=True, **options)(
        function
    )
    compiled._cache = _Cache(function)
    return cast(F, compiled)


class _Cache(caching.NullCache):  # type: ignore[misc]
    """One file for each signature, named by all that went into it, so that any installation may use it.

    Numba's own cache goes stale when a called kernel changes, fails on a folder that is read-only or full, and loads
    the whole compiler before the first file, which is a third of a short command's time.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._folder = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("radiofix")) / _digest(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            data = self._path(signature, context).read_bytes()
            parts = pickle.loads(data)
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        rtsys.initialize(context)
        if b"_numba_hashsecret" in data:  # the only symbols that come with the compiler
            context.refresh()
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses in this process
            return
        draft = self._folder / uuid.uuid4().hex
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(serialize.dumps(result._reduce()))
                draft.replace(self._path(signature, result.target_context))
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, signature: Any, context: Any) -> Path:
        tools = sys.implementation.cache_tag, numba.__version__, np.__version__, numba.config.BOUNDSCHECK
        return self._folder / f"{self._name}-{_hashed(repr((signature, tools, context.codegen().magic_tuple())))}"


def _digest(function: Callable[..., Any]) -> str:
    """Covers a module, and the kernels, constants and named tuples that it imports."""
    module = function.__module__
    if module not in _digests:
        parts = [Path(function.__code__.co_filename).read_text(encoding="utf-8"), Path(__file__).read_text()]
        for value in function.__globals__.values():
            if numba.extending.is_jitted(value):
                parts.append(_digests[value.py_func.__module__])
            elif isinstance(value, int | float | np.number | np.dtype):
                parts.append(repr(value))
            elif isinstance(value, np.ndarray):
                parts.append(repr(value.tolist()))
            elif isinstance(value, type) and issubclass(value, tuple):
                parts.append(repr(getattr(value, "_fields", ())))
        _digests[module] = _hashed("\n".join(parts))
    return _digests[module]


def _hashed(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
