"""Like requests that arrive in one turn of the event loop are answered as one batch.

Most of the time for one scan goes into calling kernels, not running them. Nothing waits for company.
"""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeVar

from radiofix.runtime.event_loop import WouldBlockError, without_blocking

Item = TypeVar("Item")
Answer = TypeVar("Answer")
_Work = Callable[[Sequence[Any]], Sequence[Any]]
_Waiting = Sequence[tuple[Any, asyncio.Future[Any]]]


class Batcher:
    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._waiting: dict[Hashable, list[tuple[Any, asyncio.Future[Any]]]] = {}

    def answer(
        self, kind: Hashable, work: Callable[[Sequence[Item]], Sequence[Answer]], item: Item, *, quick: bool
    ) -> asyncio.Future[Answer]:
        """One `work` answers all the items of a kind. If it is `quick`, it is first tried on the event loop."""
        loop, waiting = asyncio.get_running_loop(), self._waiting.setdefault(kind, [])
        if not waiting:
            loop.call_soon(lambda: self._start(work, self._waiting.pop(kind), quick))
        waiting.append((item, answer := loop.create_future()))
        return answer

    def _start(self, work: _Work, waiting: _Waiting, quick: bool) -> None:
        items = [item for item, _ in waiting]
        if quick:
            self._settle(work, waiting, partial(without_blocking, work, items), quick)
        else:
            working = asyncio.wrap_future(self._threads.submit(work, items))
            working.add_done_callback(lambda _: self._settle(work, waiting, working.result, quick))

    def _settle(self, work: _Work, waiting: _Waiting, outcome: Callable[[], Sequence[Any]], quick: bool) -> None:
        try:
            results = outcome()
        except WouldBlockError:
            self._start(work, waiting, quick=False)
        except Exception as error:
            if len(waiting) > 1:  # only the one at fault may fail
                for each in waiting:
                    self._start(work, [each], quick)
            elif not (answer := waiting[0][1]).cancelled():
                answer.set_exception(error)
        else:
            for (_, answer), result in zip(waiting, results, strict=True):
                if not answer.cancelled():
                    answer.set_result(result)
