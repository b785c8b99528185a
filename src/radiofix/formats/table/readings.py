"""Columns of readings, in any order, become `Scans`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.formats.intake import Intake
from radiofix.model.scans import READING, Scans
from radiofix.model.structs import MAX_READINGS
from radiofix.util.arrays import Array, frozen, owners_of, rank_in_group
from radiofix.util.jit import kernel
from radiofix.util.sort import sort_in_place

REPEATED = "repeats of a transmitter within one scan"
LEFT_OUT = -1
_FEW_SLOTS = 2**15  # a table that stays in the processor's cache
_ABSENT = np.empty(0, np.float32)


class Heard(NamedTuple):
    """One entry for each reading. The last five may be empty."""

    scan: Array  # an index into the rows, or LEFT_OUT
    transmitter: Array  # an index into the keys
    rssi_dbm: Array
    age_s: Array = _ABSENT
    frequency_mhz: Array = _ABSENT
    ssid: Array = np.empty(0, np.int64)
    range_m: Array = _ABSENT
    range_sd_m: Array = _ABSENT


def distinct(*columns: pl.Series) -> tuple[Array, Array]:
    """Number the distinct rows as they first appear: each row's number, and each number's first row.

    Rows are compared by a 64-bit hash, which is longer than the keys that their texts become.
    """
    hashes = frozen(_hashes(columns).to_numpy().view(np.int64))
    numbers, firsts = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int32)
    slots = _FEW_SLOTS
    while (count := _number(hashes, np.zeros((slots, 2), np.int64), numbers, firsts)) < 0:
        slots *= 8
    return numbers, firsts[:count]


def distinct_in_runs(*columns: pl.Series) -> tuple[Array, Array]:
    """As `distinct`, but quicker where equal rows mostly follow each other, as those of one scan do."""
    continued = np.ones(len(columns[0]), bool)
    for column in columns:
        start = 0
        for part in filter(len, column.get_chunks()):  # comparing across chunks would copy them
            continued[start] = False
            continued[start + 1 : start + len(part)] &= part.slice(1).eq_missing(part.head(-1)).to_numpy()
            start += len(part)
    starts = np.flatnonzero(~continued)
    numbers, firsts = distinct(*(column[starts] for column in columns))
    return numbers.repeat(np.diff(starts, append=len(continued))), starts[firsts]


@kernel
def _number(hashes: Array, table: Array, numbers: Array, firsts: Array) -> int:
    """`table` holds each hash and its number plus one, by open addressing. Returns their count, or -1 if it is full."""
    count, mask = 0, len(table) - 1
    for at, value in enumerate(hashes):
        slot = value >> 32 & mask
        while table[slot, 1] and table[slot, 0] != value:
            slot = slot + 1 & mask
        if not table[slot, 1]:
            if 2 * count > mask:
                return -1
            firsts[count], count = at, count + 1
            table[slot, 0], table[slot, 1] = value, count
        numbers[at] = table[slot, 1] - 1
    return count


def _hashes(columns: Sequence[pl.Series]) -> pl.Series:
    if len(columns) == 1:
        return columns[0].hash()
    return pl.DataFrame({str(at): column for at, column in enumerate(columns)}).hash_rows()


def build_scans(rows: Array, keys: Array, heard: Heard, texts: Mapping[int, str], intake: Intake) -> Scans:
    """Of a transmitter's repeats within a scan, the freshest is kept, then the strongest."""
    ordered, ranks = np.unique(keys, return_inverse=True)
    with np.errstate(over="ignore"):  # in the levels of readings that are left out
        columns = [np.require(column, kind, ["C", "W"]) for column, kind in zip(heard, "iifffqff", strict=True)]
    readings = np.empty(len(heard.scan), READING)
    offsets, repeats = _gather(readings, len(rows), ordered, ranks.astype(np.int32), *columns)
    intake.dropped(REPEATED, repeats)
    if np.diff(offsets).max(initial=0) > MAX_READINGS:
        raise InputError(
            f"a scan has over {MAX_READINGS:,} readings; name the column that tells scans apart with `column=scan=NAME`"
        )
    return Scans(rows, offsets, readings[: offsets[-1]], texts)


@kernel
def _gather(
    readings: Array, count: int, keys: Array, ranks: Array,
    scan: Array, transmitter: Array, rssi_dbm: Array, age_s: Array, frequency_mhz: Array, ssid: Array,
    range_m: Array, range_sd_m: Array,
) -> tuple[Array, int]:  # fmt: skip
    """Fill `readings` by scan, then by key. Returns the offsets, and the number of repeats."""
    starts = np.zeros(count + 1, np.int64)
    for owner in scan:
        starts[owner + 1] += owner >= 0
    starts = np.cumsum(starts)
    by_scan, ends = np.empty(starts[-1], np.int32), starts[:-1].copy()
    for at, owner in enumerate(scan):
        if owner >= 0:
            by_scan[ends[owner]] = at
            ends[owner] += 1
    offsets, size = np.zeros(count + 1, np.int64), 0
    buffer = np.empty(np.diff(starts).max() if count else 0, np.int64)
    spare = np.empty_like(buffer)
    for owner in range(count):
        entries = buffer[: starts[owner + 1] - starts[owner]]
        for nth in range(len(entries)):
            at = by_scan[starts[owner] + nth]
            entries[nth] = np.int64(ranks[transmitter[at]]) << 32 | at
        _sort(entries, spare)
        for entry in entries:
            key, at = keys[entry >> 32], entry & 0xFFFF_FFFF
            age = age_s[at] if len(age_s) and age_s[at] == age_s[at] else np.nan
            if size > offsets[owner] and readings[size - 1]["key"] == key:
                kept = readings[size - 1]
                if (kept["age_s"] if kept["age_s"] > 0 else 0.0, -kept["rssi_dbm"]) <= (
                    age if age > 0 else 0.0,
                    -rssi_dbm[at],
                ):
                    continue
                size -= 1
            reading = readings[size]
            reading["key"], reading["rssi_dbm"], reading["age_s"] = key, rssi_dbm[at], age
            known = len(frequency_mhz) and frequency_mhz[at] == frequency_mhz[at] != 0
            reading["frequency_mhz"] = frequency_mhz[at] if known else np.nan
            reading["ssid"] = ssid[at] if len(ssid) else 0
            ranged = len(range_m) and range_m[at] == range_m[at]
            reading["range_m"] = range_m[at] if ranged else np.nan
            reading["range_sd_m"] = range_sd_m[at] if ranged and len(range_sd_m) and range_sd_m[at] > 0 else np.nan
            size += 1
        offsets[owner + 1] = size
    return offsets, starts[-1] - size


@kernel
def _sort(values: Array, spare: Array) -> None:
    """Of distinct values. For a typical scan, counting the smaller ones beats any sort that branches."""
    if len(values) > 256:
        sort_in_place(values)
        return
    for value in values:
        smaller = 0
        for at in range(len(values)):
            smaller += values[at] < value
        spare[smaller] = value
    for at in range(len(values)):
        values[at] = spare[at]


@kernel
def mark_scanned(scanned: Array, scan: Array, bits: Array) -> None:
    for at, owner in enumerate(scan):
        scanned[owner] |= bits[at]


def split_at_repeats(group: Array, transmitter: Array) -> Array:
    """Tell apart the scans taken at one spot, in a table that has nothing else to do it by.

    In the order of recording, a transmitter that comes again starts the next scan. In a table sorted by
    transmitter that gives far too many, and a transmitter's nth reading goes to the nth scan.
    """
    order = np.argsort(group, kind="stable")
    in_sequence = np.empty(len(group), np.int64)
    in_sequence[order] = _runs_without_repeat(group[order], transmitter[order])
    by_rank = rank_in_group(distinct(pl.Series(group), pl.Series(transmitter))[0])
    fewest = len(distinct(pl.Series(group), pl.Series(by_rank))[1])
    return in_sequence if in_sequence.max(initial=0) < 1.5 * fewest else by_rank


@kernel
def _runs_without_repeat(group: Array, transmitter: Array) -> Array:
    runs, run = np.empty(len(group), np.int64), 0
    last_run = np.zeros(transmitter.max() + 1 if len(group) else 0, np.int64)
    for at, which in enumerate(transmitter):
        run += at == 0 or group[at] != group[at - 1] or last_run[which] == run
        runs[at] = last_run[which] = run
    return runs


def joined(parts: list[Scans], intake: Intake) -> Scans:
    """One scan for each time and position, from files that each hold one radio."""
    scans = Scans.concatenate(parts)
    numbers, firsts = distinct(*(pl.Series(scans.rows[name].copy()) for name in ("time_us", "gnss_lat", "gnss_lon")))
    rows, readings = scans.rows[firsts], scans.readings
    mark_scanned(scanned := np.zeros(len(rows), np.uint8), numbers, scans.rows["scanned"].copy())
    rows["scanned"] = scanned
    columns = (readings[name] for name in Heard._fields[2:])
    heard = Heard(numbers[owners_of(scans.offsets)], np.arange(len(readings)), *columns)
    return build_scans(rows, readings["key"], heard, scans.texts, intake)
