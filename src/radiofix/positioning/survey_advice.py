"""What a site's map says to its surveyor: where to stand next, and which listed positions seem wrong.

At a distance d from the nearest survey point, with transmitters a spacing s apart, the mean error is taken to be

    e(d) = s (e_none − (e_none − e_full) exp(−2 d / s))

Each next spot is the one that lowers its mean most, over the ground where people are thought to walk.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from radiofix.model.ids import Radio
from radiofix.model.structs import Position
from radiofix.positioning.listed_tiles import ERROR_SPACINGS, disputed
from radiofix.positioning.radio import position_at
from radiofix.radiomap.prior import ground
from radiofix.radiomap.prior.sources import NOWHERE, flat_m
from radiofix.radiomap.site_map import SiteMap
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array

_SURVEYED_ERROR_SPACINGS = 0.27  # e_full, the mean of six public sites; e_none is ERROR_SPACINGS
_SAMPLED_NODES = 1000
_MOST_TILES = 16


class NextSpot(NamedTuple):
    position: Position
    expected_error_m: float  # once this spot and those before it are surveyed


class Advice(NamedTuple):
    expected_error_m: float | None  # from levels alone; None for a site with no coordinates
    spots: list[NextSpot]


class Disagreement(NamedTuple):
    key: int
    listed: Position
    surveyed: Position  # where it is loudest
    apart_m: float


def next_spots(site: SiteMap, count: int = 5) -> Advice:
    """For the radio that the survey heard most of, in the tile of it that has the least survey."""
    tiles = [(radio, tile) for radio, tile in _tiles(site, _MOST_TILES) if tile.survey.floors["mapped"].any()]
    if not tiles:
        return Advice(None, [])
    radio = max(tiles, key=lambda each: (each[0] is not Radio.CELL, each[1].surveyed))[0]
    tile = min((tile for of, tile in tiles if of is radio), key=lambda tile: tile.surveyed)
    nodes, weights = _walked(tile)
    listed, measured_m = tile.sources[tile.sources["floor"] != NOWHERE], tile.tuning.calibration.mean_error_m
    spacing_m = ground.spacing_m(listed) if len(listed) or not measured_m else measured_m / _SURVEYED_ERROR_SPACINGS
    gain = ERROR_SPACINGS - _SURVEYED_ERROR_SPACINGS
    known = np.exp(-2 * ground.nearest_m(nodes, tile.survey.spots[: tile.surveyed]) / spacing_m)
    shown = np.exp(-2 * flat_m(nodes[:, None], nodes) / spacing_m) * (nodes["floor"][:, None] == nodes["floor"])
    shares, chosen = [ERROR_SPACINGS - gain * known @ weights], []
    for _ in range(count):
        gains = np.maximum(shown - known, 0) @ weights
        if not gains.any():
            break
        chosen.append(best := int(gains.argmax()))
        known = np.maximum(known, shown[best])
        shares.append(ERROR_SPACINGS - gain * known @ weights)
    # A survey that is large enough for a map of its own has measured its error.
    scale_m = measured_m / shares[0] if measured_m and not len(tile.doubt_m) else spacing_m
    now_m, *later_m = (round(float(share * scale_m), 2) for share in shares)
    return Advice(now_m, [NextSpot(position_at(tile, nodes[at]), m) for at, m in zip(chosen, later_m, strict=True)])


def disagreements(site: SiteMap) -> list[Disagreement]:
    """The listed transmitters that the survey heard far louder somewhere else, furthest first."""
    found = {}
    for _, tile in _tiles(site):
        survey = tile.survey.take(np.arange(tile.surveyed)) if len(tile.sources) else None
        for number, spot in disputed(survey, tile.sources).items() if survey else ():
            source, key = tile.sources[number], int(tile.survey.keys[number])
            apart_m = math.dist((source["x_m"], source["y_m"]), (spot["x_m"], spot["y_m"]))
            found[key] = Disagreement(key, position_at(tile, source), position_at(tile, spot), round(apart_m, 1))
    return sorted(found.values(), key=lambda each: -each.apart_m)


def _tiles(site: SiteMap, most: int | None = None) -> Iterator[tuple[Radio, Tile]]:
    return ((radio, tile()) for radio, layer in site.layers.items() for tile in layer.tiles[:most])


def _walked(tile: Tile) -> tuple[Array, Array]:
    """Nodes drawn evenly from the map's prior, and each one's share."""
    spots = tile.smoothed.spots
    cumulative = np.cumsum(tile.smoothed.prior * tile.survey.floors["mapped"][spots["floor"]])
    drawn = cumulative.searchsorted((np.arange(_SAMPLED_NODES) + 0.5) / _SAMPLED_NODES * cumulative[-1])
    nodes, counts = np.unique(drawn, return_counts=True)
    return spots[nodes], counts / _SAMPLED_NODES
