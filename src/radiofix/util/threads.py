"""Spreading work over the cores. Kernels release the interpreter lock, so threads are enough."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from radiofix.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

# Beyond this, the steps that hold the interpreter lock leave little to gain, and each thread holds a tile's scans.
_MOST_THREADS = 8
_NAME = "radiofix-spread"


def thread_count() -> int:
    """RADIOFIX_THREADS, or the cores that this process may use. Work that is spread already gets one."""
    if threading.current_thread().name.startswith(_NAME):
        return 1
    if given := os.environ.get("RADIOFIX_THREADS"):
        if not given.isdecimal() or not int(given):
            raise InputError(f"RADIOFIX_THREADS must be a whole number from 1, not {given!r}")
        return int(given)
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, _MOST_THREADS)


def spread(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`. The calling thread draws the items, only a few ahead of the results."""
    count = thread_count()
    if count == 1:
        yield from map(work, items)
        return
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(count, _NAME) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
