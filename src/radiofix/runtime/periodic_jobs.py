"""Background threads that repeat one job each and outlive its failures."""

import logging
import threading
from collections.abc import Callable

from radiofix.service.operations.logs import describe_failure

log = logging.getLogger("radiofix")

_RETRY_S = 1.0
_STOP_WAIT_S = 5.0


class PeriodicJobs:
    """`on_failure` hears of each failure once, not of its repeats."""

    def __init__(self, on_failure: Callable[[str], None]) -> None:
        self.stopping = threading.Event()
        self._on_failure = on_failure
        self._threads: list[threading.Thread] = []

    def every(self, period_s: float, job: Callable[[], object], name: str) -> None:
        thread = threading.Thread(target=self._repeat, args=(period_s, job, name), name=name, daemon=True)
        self._threads.append(thread)
        thread.start()

    def stop(self) -> None:
        self.stopping.set()
        for thread in self._threads:
            thread.join(_STOP_WAIT_S)

    def _repeat(self, period_s: float, job: Callable[[], object], name: str) -> None:
        failure = None
        while not self.stopping.is_set():
            try:
                job()
                if failure:
                    log.info("%s: working again", name)
                failure = None
            except Exception as error:
                before, failure = failure, f"{name}: {describe_failure(error)}"
                if failure != before:
                    self._on_failure(failure)
            self.stopping.wait(max(period_s, _RETRY_S) if failure else period_s)
