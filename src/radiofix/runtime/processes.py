"""Child processes, for work that must not hold a worker's interpreter lock."""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from typing import Any, Concatenate, ParamSpec, TypeVar

from radiofix.errors import StoreError
from radiofix.service import Database

P = ParamSpec("P")
T = TypeVar("T")

_SIDE_PROCESSES = 2  # the second starts only while the first is busy
SPAWN = multiprocessing.get_context("spawn")


def end_with_parent() -> None:
    """Even if it is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def become_background() -> None:
    """Give way to the workers, and leave it to the parent to say when to stop."""
    end_with_parent()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(10)


class SideProcess:
    """Runs a worker's long jobs. It starts with the first. Unless `apart`, threads stand in for it."""

    def __init__(self, database: Database, location: str | None, *, apart: bool) -> None:
        self._database, self._location, self._apart = database, location, apart
        self._pool: ProcessPoolExecutor | None = None

    async def run(self, job: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        if not self._apart:
            return await asyncio.to_thread(job, self._database, *args, **kwargs)
        pool = self._pool = self._pool or ProcessPoolExecutor(_SIDE_PROCESSES, SPAWN, become_background)
        try:
            # Submitting may start the process, which takes a while.
            done = await asyncio.to_thread(pool.submit, _run, self._location, job, args, kwargs)
            result: T = await asyncio.wrap_future(done)
        except BrokenExecutor:
            self._pool = None if self._pool is pool else self._pool
            raise StoreError("the process that does long jobs was ended, perhaps for lack of memory") from None
        return result

    async def run_if(
        self, long: bool, job: Callable[Concatenate[Database, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """A short job is done sooner in a thread."""
        return await (
            self.run(job, *args, **kwargs) if long else asyncio.to_thread(job, self._database, *args, **kwargs)
        )

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


_open = cache(Database)


def _run(location: str | None, job: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return job(_open(location), *args, **kwargs)
