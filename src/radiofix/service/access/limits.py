"""Token buckets. Each worker counts for itself."""

from collections.abc import Hashable
from time import monotonic

from radiofix.errors import RateLimitError

_BUCKETS = 100_000


class Buckets:
    def __init__(self) -> None:
        self._levels: dict[Hashable, tuple[float, float]] = {}

    def take(self, who: Hashable, rate_per_s: float, burst: float, cost: float = 1) -> None:
        """A large request may overdraw its bucket; the next then waits for the refill."""
        now_s = monotonic()
        level, then_s = self._levels.get(who) or (burst, now_s)
        level = min(burst, level + (now_s - then_s) * rate_per_s)
        if level < 1:
            raise RateLimitError(f"over the limit of {rate_per_s:g} a second", (1 - level) / rate_per_s)
        if len(self._levels) >= _BUCKETS:
            self._levels.clear()
        self._levels[who] = level - cost, now_s
