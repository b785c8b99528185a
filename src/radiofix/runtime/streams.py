"""Hands events to the listeners in one worker. Everything here runs on the event loop."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from radiofix.service.access.callers import Caller
from radiofix.service.events import Published, Shares, may_see, published
from radiofix.store import Row

_BACKLOG = 10_000


@dataclass(eq=False)
class Listener:
    caller: Caller
    queue: asyncio.Queue[Published] = field(default_factory=lambda: asyncio.Queue(_BACKLOG))

    async def next(self, told_id: int, patience_s: float) -> Published | None:
        """None if nothing comes, or if it is a rule's event that has been told already."""
        with suppress(TimeoutError):
            async with asyncio.timeout(patience_s):
                news = await self.queue.get()
                return news if news.event.id is None or news.event.id > told_id else None
        return None


class Streams:
    def __init__(self) -> None:
        self._by_user: dict[int, set[Listener]] = {}

    def __bool__(self) -> bool:
        return bool(self._by_user)

    def count(self, user_id: int) -> int:
        return len(self._by_user.get(user_id, ()))

    @contextmanager
    def listening(self, caller: Caller) -> Iterator[Listener]:
        listener, own = Listener(caller), self._by_user.setdefault(caller.user_id, set())
        own.add(listener)
        try:
            yield listener
        finally:
            own.remove(listener)
            if not own:
                del self._by_user[caller.user_id]

    def deliver(self, found: Sequence[Row], shares: Shares) -> None:
        """A listener that falls behind loses its oldest events."""
        everyone = [listener for own in self._by_user.values() for listener in own]
        for row in found:
            if listeners := self._by_user.get(row.user_id) if row.user_id else everyone:
                news = published(row)
                for listener in listeners:
                    if may_see(listener.caller, shares, news):
                        if listener.queue.full():
                            listener.queue.get_nowait()
                        listener.queue.put_nowait(news)
