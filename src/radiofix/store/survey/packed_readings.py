"""How readings are stored. A scan is known by these bytes, so one that has no range must always pack the same.

A reading with a range is followed by a second entry, whose key is 0 and whose first two numbers are the range and its
standard deviation.
"""

from dataclasses import replace

import numpy as np

from radiofix.model.ids import Radio
from radiofix.model.scans import READING, Scans, measured_dbm
from radiofix.util.arrays import Array, keep_values, offsets_of

PACKED = np.dtype([("key", "<i8"), ("rssi_dbm", "<f4"), ("age_s", "<f4"), ("frequency_mhz", "<f4"), ("ssid", "<i8")])
_SHARED = list(PACKED.names or ())


def packed_readings(scans: Scans) -> tuple[Array, Array]:
    """Each scan's offsets, and the entries."""
    readings = scans.readings
    ranged = ~np.isnan(readings["range_m"])
    starts = offsets_of(1 + ranged)
    entries, seconds = np.zeros(starts[-1], PACKED), starts[:-1][ranged] + 1
    for name in _SHARED:
        entries[name][starts[:-1]] = readings[name]
    entries["rssi_dbm"][seconds], entries["age_s"][seconds] = (
        readings["range_m"][ranged],
        readings["range_sd_m"][ranged],
    )
    return starts[scans.offsets], entries


def unpacked_readings(offsets: Array, entries: Array) -> tuple[Array, Array]:
    """Each scan's offsets, and its READINGs."""
    first = entries["key"] != 0
    seconds = np.flatnonzero(~first)
    readings = np.empty(len(entries) - len(seconds), READING)
    for name in _SHARED:
        readings[name] = entries[name][first] if len(seconds) else entries[name]
    readings["range_m"] = readings["range_sd_m"] = np.nan
    owners = seconds - 1 - np.arange(len(seconds))
    readings["range_m"][owners], readings["range_sd_m"][owners] = (
        entries["rssi_dbm"][seconds],
        entries["age_s"][seconds],
    )
    return keep_values(offsets, first), readings


def of_radio(offsets: Array, entries: Array, radio: Radio) -> tuple[Array, Array]:
    """Only this radio's entries, with their ranges."""
    keys = entries["key"].copy()
    own = (keys >= radio.first_key) & (keys < radio.end_key)
    own[1:] |= own[:-1] & (keys[1:] == 0)
    return keep_values(offsets, own), entries.take(np.flatnonzero(own))


def without_ranges(scans: Scans) -> Scans:
    """The scans as releases that knew neither ranges nor UWB stored them."""
    kept = scans.keeping(~np.isnan(measured_dbm(scans.readings)) & (scans.readings["key"] < Radio.UWB.first_key))
    rows, readings = kept.rows.copy(), kept.readings.copy()
    rows["scanned"] &= ~np.uint8(Radio.UWB.bit)
    readings["range_m"] = readings["range_sd_m"] = np.nan
    return replace(kept, rows=rows, readings=readings)
