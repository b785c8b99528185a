"""Single scans that arrive in one turn of the event loop are located as one batch.

Most of the time for one scan goes into calling kernels, not running them. Nothing waits for company, and since no
query's fix depends on its batch, the answers are those that each would get alone.
"""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import accumulate

import numpy as np

from radiofix.estimators.methods import reads_survey
from radiofix.model.fixes import Fixes
from radiofix.model.options import Options
from radiofix.model.scans import READING, ROW, Scans
from radiofix.runtime.event_loop import on_loop_or_thread
from radiofix.service.maps.stored_maps import Maps, Where

_Question = tuple[Maps, Where, Options]
_Waiting = list[tuple[Scans, asyncio.Future[Fixes]]]


class Batcher:
    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._waiting: dict[_Question, _Waiting] = {}

    def locate(self, maps: Maps, scan: Scans, where: Where, options: Options) -> asyncio.Future[Fixes]:
        loop, question = asyncio.get_running_loop(), (maps, where, options)
        waiting = self._waiting.setdefault(question, [])
        if not waiting:
            loop.call_soon(self._start, question)
        waiting.append((scan, answer := loop.create_future()))
        return answer

    def _start(self, question: _Question) -> None:
        waiting = self._waiting.pop(question)
        work, options = partial(_together, question, [scan for scan, _ in waiting]), question[2]
        # The default method takes less time than handing it to a thread. Others may first have to be fitted.
        located = on_loop_or_thread(None if reads_survey(options) else work, work, self._threads)
        if located.done():  # a callback would cost a turn of the loop
            _settle(waiting, located)
        else:
            located.add_done_callback(partial(_settle, waiting))


def _settle(waiting: _Waiting, located: asyncio.Future[list[Fixes]]) -> None:
    error = located.exception()
    for at, (_, answer) in enumerate(waiting):
        if answer.done():  # cancelled
            continue
        if error:
            answer.set_exception(error)
        else:
            answer.set_result(located.result()[at])


def _together(question: _Question, scans: Sequence[Scans]) -> list[Fixes]:
    maps, where, options = question
    if len(scans) == 1:
        return [maps.locate(scans[0], where, options)]
    ends, texts = [0, *accumulate(len(each.readings) for each in scans)], dict[int, str]()
    for each in scans:
        texts.update(each.texts)
    # Joined as bytes: NumPy would compare every array's fields first.
    rows = np.frombuffer(b"".join([each.rows.tobytes() for each in scans]), ROW)
    readings = np.frombuffer(b"".join([each.readings.tobytes() for each in scans]), READING)
    found = maps.locate(Scans(rows, np.array(ends), readings, texts), where, options)
    return [
        Fixes(found.rows[at : at + 1], each, found.verdicts[ends[at] : ends[at + 1]], found.texts)
        for at, each in enumerate(scans)
    ]
