"""Gives positions to a log of scans, from the times at which the surveyor tapped a plan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radiofix.errors import InputError
from radiofix.model.frames import METRES_PER_DEGREE
from radiofix.model.ids import Radio
from radiofix.model.motion import UNMEASURED
from radiofix.model.records import from_records, to_datetime
from radiofix.model.scans import NO_TIME, Frame, Scans
from radiofix.model.structs import Scan
from radiofix.positioning.walks import Way, bends, tapped_way, way_of
from radiofix.radiomap.freshness import STALE_AFTER_S
from radiofix.schemas.plans import Tap
from radiofix.util.arrays import Array, offsets_of

# Android gives an app four Wi-Fi scans in two minutes, and repeats the last in between.
THROTTLED_INTERVAL_S = 20.0
_LONG_ENOUGH_S = 60.0
# Radios heard further apart than this were heard in different spots: a walker covers 2 to 3 m.
_TOGETHER_S = 2.0
_OLDEST_S = 1e6


class Placed(NamedTuple):
    scans: Scans
    outside: int  # taken before, after or between the traces
    repeats: int
    interval_s: float | None  # between new Wi-Fi scans
    throttled: bool


def place_scans(log: Scans, traces: Sequence[Sequence[Tap]], name: str, offset_s: float = 0.0) -> Placed:
    """Each scan lies where the surveyor was when it was heard: along their steps, or else straight between taps.

    `offset_s` is added to the log's times.
    """
    log = log[log.rows["time_us"] != NO_TIME]
    if not len(log):
        raise InputError("this log has no scans with a time, so none can be joined to taps")
    way = way_of(log)
    way = way and way._replace(times_us=way.times_us + round(offset_s * 1e6))
    log = _as_heard(log[(log.rows["scanned"] != 0) | (log.paths["kind"] == UNMEASURED)])
    log = log[np.lexsort((log.rows["time_us"], log.rows["device"]))]
    rows, texts = log.rows.copy(), dict(log.texts)
    rows["time_us"] += round(offset_s * 1e6)
    inside, spans_us = np.zeros(len(rows), bool), []
    for number, trace in enumerate(traces, 1):
        if len(trace) < 2:
            continue
        taps = from_records(Scan(tap.time, trace=f"{name}-{number}", position=tap.position) for tap in trace)
        times_us = taps.rows["time_us"]
        during = (rows["time_us"] >= times_us[0]) & (rows["time_us"] <= times_us[-1])
        along = np.interp(rows["time_us"][during], times_us, np.arange(len(taps)))
        points = _between(taps.rows, tapped_way(trace, times_us) or way, rows["time_us"][during])
        rows["east"][during], rows["north"][during] = points.real.round(7), points.imag.round(7)
        for label in ("frame", "building", "floor", "place", "trace"):
            rows[label][during] = taps.rows[label][np.rint(along).astype(int)]
        inside |= during
        texts.update(taps.texts)
        spans_us.append((int(times_us[0]), int(times_us[-1])))
    if not spans_us:
        raise InputError("a trace needs two taps, one where it starts and one where it ends")
    if not inside.any():
        raise InputError(
            f"no scan was taken between the taps: the log runs {_span(rows['time_us'])}, "
            f"and the taps {_span(np.array(spans_us))}; check the log's time zone and the phone's clock"
        )
    wifi = log.keeping(log.readings["key"] < Radio.WIFI.end_key)
    heard = np.diff(wifi.offsets) > 0
    repeated = np.zeros(len(log), bool)
    repeated[heard] = _repeats(wifi[heard])
    repeats, fresh = int((repeated & inside).sum()), int((heard & inside & ~repeated).sum())
    if not (inside & ~repeated).any():
        raise InputError("every scan between the taps repeats an earlier one; turn off Wi-Fi scan throttling")
    tapped_s = sum(end - start for start, end in spans_us) / 1e6
    interval_s = round(tapped_s / fresh, 1) if fresh else None
    slow = tapped_s >= _LONG_ENOUGH_S and (interval_s or 0) > THROTTLED_INTERVAL_S
    placed = replace(log, rows=rows, texts=texts)[inside & ~repeated]
    return Placed(placed, int((~inside).sum()), repeats, interval_s, slow or repeats > 2 * fresh)


def _between(taps: Array, way: Way | None, times_us: Array) -> Array:
    """East + i north at these times, in the frame of the taps' ROWs."""
    spots = taps["east"] + 1j * taps["north"]
    points: Array = np.interp(times_us, taps["time_us"], spots)
    if way is None or not taps["frame"].all():
        return points
    north_m = METRES_PER_DEGREE if taps["frame"][0] == Frame.WGS84 else 1.0  # in a unit of the frame
    east_m = north_m * np.cos(np.radians(spots[0].imag)) if taps["frame"][0] == Frame.WGS84 else 1.0
    off = bends(way, taps["time_us"], spots.real * east_m + 1j * spots.imag * north_m, times_us)
    points += off.real / east_m + 1j * off.imag / north_m
    return points


class _Sweep(NamedTuple):
    """Readings of one scan that were heard together, `age_s` before its time."""

    scan: int
    age_s: float
    radios: int  # their bits
    readings: list[int]


def _as_heard(log: Scans) -> Scans:
    """The log with each scan at the time when its readings were heard, and their ages counted from then."""
    ages_s = np.nan_to_num(log.readings["age_s"].astype(float)).clip(0, _OLDEST_S)
    if not ages_s.any():
        return log
    sweeps = [sweep for scan in range(len(log)) for sweep in _sweeps(log, scan, ages_s)]
    rows, back_s = log.rows[[each.scan for each in sweeps]], np.array([each.age_s for each in sweeps])
    rows["time_us"] -= np.rint(back_s * 1e3).astype(np.int64) * 1000
    rows["gnss_age_s"] = np.where(back_s > 0, np.abs(rows["gnss_age_s"] - back_s), rows["gnss_age_s"])
    rows["scanned"] = [each.radios for each in sweeps]
    counts = np.array([len(each.readings) for each in sweeps])
    readings = log.readings[[at for each in sweeps for at in sorted(each.readings)]]
    readings["age_s"] = np.maximum(readings["age_s"] - np.repeat(back_s, counts), 0).round(3)
    return Scans(rows, offsets_of(counts), readings, log.texts)


def _sweeps(log: Scans, scan: int, ages_s: Array) -> list[_Sweep]:
    """Old Wi-Fi beside fresh Bluetooth becomes two scans. Cells change too slowly to need their own."""
    first, end = log.offsets[scan : scan + 2]
    found: list[_Sweep] = []
    silent = int(log.rows["scanned"][scan])
    for radio in Radio:
        own = np.arange(*(first + log.readings["key"][first:end].searchsorted([radio.first_key, radio.end_key])))
        if not len(own):
            continue
        # From the second freshest: the network that a phone is joined to stays fresh in a stale cache.
        anchor_s = np.sort(ages_s[own])[1 if len(own) > 2 else 0]
        own = own[np.abs(ages_s[own] - anchor_s) <= STALE_AFTER_S]
        sweep = _Sweep(scan, float(np.sort(ages_s[own])[(len(own) - 1) // 2]), radio.bit, own.tolist())
        if found and (radio is Radio.CELL or abs(sweep.age_s - found[0].age_s) <= _TOGETHER_S):
            lead = found[0]
            found[0] = lead._replace(radios=lead.radios | radio.bit, readings=lead.readings + sweep.readings)
        else:
            found.append(sweep)
        silent &= ~radio.bit
    lead, *others = found or [_Sweep(scan, 0.0, 0, [])]
    return [lead._replace(radios=lead.radios | silent), *others]


def _repeats(scans: Scans) -> Array:
    """Which scans list exactly what the one before did. They are the phone's cache, heard somewhere else."""
    lists = np.split(np.column_stack([scans.readings["key"], scans.readings["rssi_dbm"].view("i4")]), scans.offsets[1:])
    return np.array([at > 0 and np.array_equal(lists[at], lists[at - 1]) for at in range(len(scans))], bool)


def _span(times_us: Array) -> str:
    return "from {:%Y-%m-%d %H:%M:%S} to {:%Y-%m-%d %H:%M:%S} UTC".format(
        *(to_datetime(int(each)) for each in (times_us.min(), times_us.max()))
    )
