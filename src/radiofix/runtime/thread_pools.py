"""The threads of a worker's requests. Writers may wait a minute for an import's lock, so readers have their own."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# With the threads of the loops, of locating and of signing in, these fit in SQLAlchemy's 15 connections.
READERS, WRITERS = 3, 4
only_reading = ContextVar("only_reading", default=False)


class ThreadPools(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(WRITERS, "writing")
        self._readers = ThreadPoolExecutor(READERS, "reading")

    def submit(self, job: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        submit = self._readers.submit if only_reading.get() else super().submit
        return submit(job, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._readers.shutdown(wait, cancel_futures=cancel_futures)
        super().shutdown(wait, cancel_futures=cancel_futures)
