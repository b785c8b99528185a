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
    """`sources[i]` is the reading that entry i of `heard` came from."""

    heard: Observations
    sources: Array


def route(scans: Scans, radio: Radio, layer: Layer, fixes: Array) -> Array:
    """Each scan's tile, or NO_TILE. Writes to `fixes` the reason that holds until a tile does better."""
    return _route(
        scans.rows, scans.offsets, scans.readings, radio.bit, radio.first_key, radio.end_key,
        *layer.index, len(layer.tiles), fixes,
    )  # fmt: skip


def select(fixes: Fixes, which: Array, radio: Radio, view: View, always: bool) -> Queries:
    """The fresh readings of queries `which` that a tile knows. Records its verdicts."""
    scans = fixes.queries
    offsets, entries, partial, sources = _select(
        scans.rows, scans.offsets, scans.readings, scans.spread, which, radio.first_key, radio.end_key,
        view.keys, view.known, always, fixes.rows, fixes.verdicts,
    )  # fmt: skip
    return Queries(observations(offsets, entries, partial), sources)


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
    keys: Array, owners: Array, shares: Array, tile_count: int, fixes: Array,
) -> Array:  # fmt: skip
    """Each reading votes for the tiles in which its transmitter was surveyed, a fresh strong one most."""
    tiles = np.full(len(rows), NO_TILE)
    votes, voter = np.empty(tile_count), np.full(tile_count, -1)
    for scan in range(len(rows)):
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
    return tiles


@kernel
def _select(
    rows: Array, offsets: Array, readings: Array, spread: Array, which: Array, first_key: int, end_key: int,
    keys: Array, known: Array, always: bool, fixes: Array, verdicts: Array,
) -> tuple[Array, Array, Array, Array]:  # fmt: skip
    most = 0
    for scan in which:
        most += offsets[scan + 1] - offsets[scan]
    ends, partial = np.zeros(len(which) + 1, np.int64), np.empty(len(which), np.bool_)
    entries, sources = np.empty(most, ENTRY), np.empty(most, np.int64)
    count = 0
    for query, scan in enumerate(which):
        partial[query] = rows[scan]["partial"] != 0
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
            if count > ends[query] or not always:
                break
        ends[query + 1] = count
    return ends, entries[:count], partial, sources[:count]
