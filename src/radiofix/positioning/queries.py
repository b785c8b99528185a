"""From scans to an estimator's queries: which tile each belongs to, and which of its readings count."""

from typing import NamedTuple

import numpy as np

from radiofix.model.fixes import Fixes, Reason, Verdict
from radiofix.model.ids import Radio
from radiofix.model.scans import WEAKEST_DBM, Scans
from radiofix.radiomap.corrections import View
from radiofix.radiomap.freshness import MAX_AGE_S, age_limit_s, radio_span
from radiofix.radiomap.observations import ENTRY, Observations, observations
from radiofix.radiomap.site_map import Layer
from radiofix.util.arrays import Array
from radiofix.util.jit import kernel

NO_TILE = -1
_NOTHING_HEARD, _UNKNOWN, _ALL_STALE = map(
    int, (Reason.NOTHING_HEARD, Reason.UNKNOWN_TRANSMITTERS, Reason.STALE_READINGS)
)
_TOO_FEW = int(Reason.TOO_FEW_TRANSMITTERS)
_USED, _STALE = int(Verdict.USED), int(Verdict.STALE)


class Queries(NamedTuple):
    heard: Observations
    which: Array  # [query] its scan
    sources: Array  # [entry of `heard`] the reading that it came from


def route(scans: Scans, radio: Radio, layer: Layer, fixes: Array) -> Array:
    """Each scan's tile, or NO_TILE. Writes to `fixes` the reason that holds until a tile does better."""
    tiles = np.empty(len(fixes), np.int64)
    _route(
        scans.rows, scans.offsets, scans.readings, radio.bit, radio.first_key, radio.end_key,
        *layer.index, len(layer.tiles), fixes, tiles,
    )  # fmt: skip
    return tiles


def select(fixes: Fixes, tiles: Array, tile: int, radio: Radio, view: View, always: bool) -> Queries:
    """The scans that were routed to one tile, with the fresh readings that it knows. Records its verdicts."""
    scans = fixes.queries
    count, most = len(tiles), len(scans.readings)
    which, offsets, partial = np.empty(count, np.int64), np.empty(count + 1, np.int64), np.empty(count, bool)
    entries, sources = np.empty(most, ENTRY), np.empty(most, np.int64)
    count, most = _select(
        scans.rows, scans.offsets, scans.readings, scans.spread, tiles, tile, radio.first_key, radio.end_key,
        view.keys, view.known, always, fixes.rows, fixes.verdicts, which, offsets, entries, partial, sources,
    )  # fmt: skip
    return Queries(observations(offsets[: count + 1], entries[:most], partial[:count]), which[:count], sources[:most])


@kernel
def first_at_least(keys: Array, key: int) -> int:
    """Binary search with no branch to mispredict."""
    first, span = np.uint64(0), np.uint64(len(keys))
    while span > 1:
        half = span >> np.uint64(1)
        first += half * np.uint64(keys[first + half - np.uint64(1)] < key)
        span -= half
    return int(np.int64(first) + (len(keys) > 0 and keys[first] < key))


@kernel
def _route(
    rows: Array, offsets: Array, readings: Array, bit: int, first_key: int, end_key: int,
    keys: Array, owners: Array, shares: Array, tile_count: int, fixes: Array, tiles: Array,
) -> None:  # fmt: skip
    """Each reading votes for the tiles in which its transmitter was surveyed, a fresh strong one most."""
    votes, voter = np.empty(tile_count), np.empty(tile_count, np.int64)
    for tile in range(tile_count):
        voter[tile] = -1
    for scan in range(len(rows)):
        tiles[scan] = NO_TILE
        if not rows[scan]["scanned"] & bit:
            continue
        first, end = radio_span(readings, offsets[scan], offsets[scan + 1], first_key, end_key)
        fixes[scan]["reason"] = _UNKNOWN if end > first else _NOTHING_HEARD
        if tile_count == 1 and end > first:
            tiles[scan] = 0
            continue
        limit_s = age_limit_s(readings, first, end, MAX_AGE_S)
        for reading in readings[first:end]:
            weight = (reading["rssi_dbm"] - WEAKEST_DBM + 1) * (1e-4 if reading["age_s"] > limit_s else 1.0)
            at = first_at_least(keys, reading["key"])
            while at < len(keys) and keys[at] == reading["key"]:
                tile = owners[at]
                votes[tile] = (votes[tile] if voter[tile] == scan else 0.0) + weight * shares[at]
                voter[tile] = scan
                if tiles[scan] == NO_TILE or votes[tile] > votes[tiles[scan]]:
                    tiles[scan] = tile
                at += 1


@kernel
def _select(
    rows: Array, offsets: Array, readings: Array, spread: Array, tiles: Array, tile: int, first_key: int, end_key: int,
    keys: Array, known: Array, always: bool, fixes: Array, verdicts: Array,
    which: Array, ends: Array, entries: Array, partial: Array, sources: Array,
) -> tuple[int, int]:  # fmt: skip
    """Fills the last five, and returns the numbers of queries and entries."""
    queries = count = ends[0] = 0
    for scan in range(len(tiles)):
        if tiles[scan] != tile:
            continue
        which[queries], partial[queries] = scan, rows[scan]["partial"] != 0
        first, end = radio_span(readings, offsets[scan], offsets[scan + 1], first_key, end_key)
        # With `always`, stale readings are a last resort.
        for limit_s in (age_limit_s(readings, first, end, MAX_AGE_S), np.inf):
            for at in range(first, end):
                transmitter = first_at_least(keys, readings[at]["key"])
                if transmitter == len(keys) or keys[transmitter] != readings[at]["key"]:
                    continue
                if readings[at]["age_s"] > limit_s:
                    verdicts[at], fixes[scan]["reason"] = _STALE, _ALL_STALE
                    continue
                rule, entry = known[transmitter], entries[count]
                verdicts[at], sources[count] = rule["verdict"], at
                entry["transmitter"], entry["rssi_dbm"] = rule["number"], readings[at]["rssi_dbm"] - rule["offset_db"]
                entry["sd_db"] = spread[at]["sd_db"] if len(spread) else 0.0
                entry["share"] = rule["weight"] * (spread[at]["share"] if len(spread) else 1.0)
                if rule["verdict"] != _USED:
                    entry["share"], fixes[scan]["reason"] = 0.0, _TOO_FEW
                count += 1
            if count > ends[queries] or not always:
                break
        queries += 1
        ends[queries] = count
    return queries, count
