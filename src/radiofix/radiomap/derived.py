"""What is worked out from a tile on first use. It is kept beside the tile, which never changes, and goes with it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from radiofix.radiomap.survey import Survey
from radiofix.radiomap.tile import Tile

T = TypeVar("T")

_KEPT_PER_TILE = 12
# By survey, which a tile shares with its corrected copies. A result that held the survey would never be freed.
_results: WeakKeyDictionary[Survey, dict[Hashable, Any]] = WeakKeyDictionary()


def derived(tile: Tile, key: Hashable, derive: Callable[[], T]) -> T:
    """Threads may derive one result twice, and get equal ones."""
    kept = _results.get(tile.survey) or _results.setdefault(tile.survey, {})
    result: T | None = kept.get(key)
    if result is None:
        if len(kept) >= _KEPT_PER_TILE:
            kept.clear()
        result = kept[key] = derive()
    return result
