"""What the protocols keep in one worker, and their periodic work."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from radiofix.integrations.find3 import Find3
from radiofix.integrations.fleets import Fleet
from radiofix.integrations.geolocate import Geolocator
from radiofix.integrations.receivers import MERGE_S, Receivers
from radiofix.runtime.worker import Worker
from radiofix.service.operations.logs import describe_failure

_LEARN_S = 2.0


class Adapters:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self.geolocator = Geolocator(worker)
        self.fleet = Fleet(worker)
        self.receivers = Receivers(worker)
        self.find3 = Find3(worker)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Within the worker's own `running`. Each job has a last turn on leaving."""
        stopping = asyncio.Event()
        jobs = asyncio.gather(
            self._repeat(_LEARN_S, self.fleet.learn, "learning from fleets", stopping),
            self._repeat(MERGE_S, self.receivers.merge, "merging receivers' reports", stopping),
        )
        try:
            yield
        finally:
            stopping.set()
            await jobs

    async def _repeat(
        self, period_s: float, job: Callable[[], Awaitable[None]], name: str, stopping: asyncio.Event
    ) -> None:
        failure, last = None, False
        while not last:
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), period_s)
            last = stopping.is_set()
            try:
                await job()
                failure = None
            except Exception as error:
                before, failure = failure, f"{name}: {describe_failure(error)}"
                if failure != before:
                    self._worker.write_buffer.error(failure)
