"""The decorators through which every hot loop is compiled. Numba is imported when the first kernel is called."""

import zlib
from collections.abc import Callable
from functools import cached_property, update_wrapper
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

# Reordering sums lets loops use SIMD. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}
# This file gives operators a meaning in any kernel. It is read now: an upgrade may replace it under a running server.
LANES_DIGEST = zlib.crc32(Path(__file__).with_name("lanes.py").read_bytes())
# Each is called once, before the first kernel that is not in the cache is compiled.
before_compiling: list[Callable[[], None]] = []


def kernel(function: F) -> F:
    """Compile `function` on first use, free of the GIL, and keep the machine code where that is possible."""
    return cast(F, Kernel(function, fastmath=_FAST_MATH))


def finite_kernel(function: F) -> F:
    """A kernel that never meets NaN or infinity, so that `min` and `max` are one instruction each.

    It must not call `math.hypot`: Numba would go on to use that version, blind to NaN, in every other kernel.
    """
    return cast(F, Kernel(function, fastmath=True))


def inner_kernel(function: F) -> F:
    """A finite kernel that makes no array. It counts no references, which takes as long as a short call."""
    return cast(F, Kernel(function, fastmath=True, _nrt=False))


class Kernel:
    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self.function = function
        self.options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}

    @cached_property
    def for_python(self) -> Any:
        from radiofix.util.compiler import dispatcher

        return dispatcher(self, from_python=True)

    @cached_property
    def for_kernels(self) -> Any:
        """Without the code that unpacks Python's objects, which takes as long to compile as a short kernel."""
        from radiofix.util.compiler import dispatcher

        return dispatcher(self, from_python=False)

    __call__ = property(attrgetter("for_python"))  # a method would add a Python frame to every call
