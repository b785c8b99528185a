"""A site's map: for each radio, an index from transmitters to tiles, and a way to get each tile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from radiofix.model.frames import Georeference
from radiofix.model.ids import NO_TEXT, Radio, text_key
from radiofix.model.scans import Frame
from radiofix.model.towers import NO_TOWERS
from radiofix.radiomap.ground import Ground, ground_of
from radiofix.radiomap.place_map import NO_PLACES, PlaceMap
from radiofix.radiomap.tile import Tile
from radiofix.schemas.walls import Wall
from radiofix.util.arrays import Array, frozen

# How often a transmitter was heard in a tile's core.
TALLY = np.dtype([("key", "<i8"), ("readings", "<i8")])
_GROUND_TILES = 8


class KeyIndex(NamedTuple):
    """Transmitter `keys[i]` has `shares[i]` of its survey readings in `owners[i]`. Keys are sorted and repeat."""

    keys: Array
    owners: Array
    shares: Array

    @classmethod
    def of(cls, tallies: Sequence[Array]) -> "KeyIndex":
        """From one array of TALLY for each owner."""
        joined = np.concatenate([np.empty(0, TALLY), *tallies])
        owners = np.repeat(np.arange(len(tallies), dtype=np.int32), [len(tally) for tally in tallies])
        order = np.argsort(joined["key"], kind="stable")
        keys, readings = joined["key"][order], joined["readings"][order]
        numbers = np.cumsum(np.diff(keys, prepend=keys[:1]) != 0)
        shares = readings / np.bincount(numbers, readings)[numbers]
        return cls(frozen(keys), frozen(owners[order]), frozen(shares.astype(np.float32)))


def tally_of(keys: Array) -> Array:
    distinct, counts = np.unique(keys, return_counts=True)
    tally = np.empty(len(distinct), TALLY)
    tally["key"], tally["readings"] = distinct, counts
    return tally


@dataclass(frozen=True, slots=True)
class Layer:
    """One radio's tiles. Calling `tiles[i]` loads tile i if it is not at hand."""

    index: KeyIndex
    tiles: Sequence[Callable[[], Tile]]
    homes: KeyIndex  # from each cell to the tile that has it in its core

    @classmethod
    def of(cls, tiles: Sequence[Callable[[], Tile]], tallies: Sequence[Array], cores: Sequence[Array]) -> "Layer":
        return cls(KeyIndex.of(tallies), tiles, KeyIndex.of([tally_of(core) for core in cores]))


@dataclass(frozen=True, slots=True)
class SiteMap:
    name: str | None
    frame: Frame
    layers: dict[Radio, Layer]
    georeference: Georeference | None = None
    towers: Array = field(default_factory=lambda: NO_TOWERS)
    places: PlaceMap = NO_PLACES
    walls: Sequence[Wall] = ()
    _ground: list[Ground] = field(default_factory=list, init=False, repr=False, compare=False)

    @property
    def has_ground(self) -> bool:
        return bool(self._ground)

    @property
    def ground(self) -> Ground:
        """Worked out on first use. A city has too many tiles to load for it, and its surveyed ground is left out."""
        if not self._ground:
            tiles = [load for layer in self.layers.values() for load in layer.tiles]
            surveyed = (load() for load in tiles if len(tiles) <= _GROUND_TILES)
            key = text_key(self.name) if self.name else NO_TEXT
            self._ground[:] = [ground_of(key, self.frame, self.georeference, self.walls, surveyed)]
        return self._ground[0]
