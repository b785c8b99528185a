"""Quick work is tried on the event loop, and given up where it would have to load a tile or compile a kernel."""

import threading
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from numba.core import event

P = ParamSpec("P")
T = TypeVar("T")

_thread = threading.local()


class WouldBlockError(Exception):
    """Do it again, in a thread."""


def without_blocking(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    _thread.impatient = True
    try:
        return work(*args, **kwargs)
    finally:
        _thread.impatient = False


def about_to_block() -> None:
    if getattr(_thread, "impatient", False):
        raise WouldBlockError


class _Compiling(event.Listener):  # type: ignore[misc]
    """Even a cached kernel must wait for the compiler's lock, which another thread may hold for seconds."""

    def on_start(self, _: Any) -> None:
        about_to_block()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compiler_lock", _Compiling())
