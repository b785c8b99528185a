"""Located scans on their way from the workers to the transmitter monitor: a bounded sample, never stored."""

import queue
from collections import Counter
from typing import NamedTuple, Protocol

from radiofix.model.scans import Scans

HAND_OVER_S = 0.25
QUEUED_BATCHES = 64
# In each hand-over: 200 requests a second from a worker, of which one caller can fill half.
_ITEMS, _ITEMS_A_USER = 50, 25
SCANS_AN_ITEM = 1000


class Observed(NamedTuple):
    site: str | frozenset[int] | None  # where no site answered: the ids of those that were asked, or None for all
    user_id: int
    scans: Scans


class Inbox(Protocol):
    """A bounded queue, between threads or processes."""

    def put_nowait(self, batch: list[Observed], /) -> None: ...

    def get_nowait(self) -> list[Observed]: ...


class Sampler:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._batch: list[Observed] = []
        self._shares: Counter[int] = Counter()

    def wants(self, user_id: int) -> bool:
        return self._shares.get(user_id, 0) < _ITEMS_A_USER and len(self._batch) < _ITEMS

    def add(self, observed: Observed) -> None:
        self._shares[observed.user_id] += 1
        self._batch.append(observed)

    def hand_over(self) -> tuple[str, int]:
        """What became of how many scans."""
        batch, self._batch, self._shares = self._batch, [], Counter()
        count = sum(len(each.scans) for each in batch)
        try:
            if batch:
                self._inbox.put_nowait(batch)
        except queue.Full:
            return "dropped", count
        return "queued", count


def drain(inbox: Inbox) -> list[Observed]:
    """Whatever is waiting."""
    found = []
    try:
        for _ in range(QUEUED_BATCHES):
            found += inbox.get_nowait()
    except queue.Empty:
        pass
    return found
