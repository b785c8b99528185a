"""Most of a short command's time goes to imports. These make them quicker."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from radiofix.util.jit import kernel

# Numba imports these as it starts, if it can, which takes a sixth of the time for one scan. No kernel uses them.
_OPTIONAL = ("cffi", "scipy.linalg.cython_blas")


@contextmanager
def collector_paused() -> Iterator[None]:
    """Imports make many objects and little garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # and back, which makes them old without looking at them
        gc.unfreeze()
        gc.enable()


def start_numba() -> None:
    """Call it while no other thread is importing."""
    hidden = [name for name in _OPTIONAL if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        with collector_paused():
            _nothing()
    finally:
        for name in hidden:
            del sys.modules[name]


@kernel
def _nothing() -> None:
    pass
