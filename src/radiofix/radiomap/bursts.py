"""A burst is a standing trace pooled into one query, summarised as a reference point is."""

import numpy as np

from radiofix.model.frames import degrees_of, normals
from radiofix.model.ids import Radio
from radiofix.model.scans import SPREAD, Frame, Scans, plain_readings
from radiofix.radiomap.freshness import MAX_AGE_S, fresh_readings
from radiofix.radiomap.groups import trace_groups
from radiofix.radiomap.observations import pool, single_readings
from radiofix.util.arrays import Array, group_by, group_means, offsets_of, owners_of

_GNSS = ("gnss_lat", "gnss_lon", "gnss_accuracy_m", "gnss_age_s")


def pool_bursts(scans: Scans, *, always: bool = False) -> Scans:
    """One query for each trace, in order of first appearance, at the trace's mean position."""
    if not len(scans):
        return scans
    groups = trace_groups(scans)
    fresh = scans.keeping(fresh_readings(scans, *Radio, max_age_s=np.inf if always else MAX_AGE_S))
    keys, transmitters = np.unique(fresh.readings["key"], return_inverse=True)
    single = single_readings(fresh.offsets, transmitters, fresh.readings["rssi_dbm"], scans.rows["partial"])
    offsets, entries, partial = pool(single, groups, len(keys))
    readings = plain_readings(keys[entries["transmitter"]], entries["rssi_dbm"])
    readings["range_m"] = _median_ranges_m(fresh, groups[owners_of(fresh.offsets)], transmitters)
    spread = np.empty(len(entries), SPREAD)
    spread["sd_db"], spread["share"] = entries["sd_db"], entries["share"]
    rows = _summaries(scans, groups)
    rows["partial"] = partial
    for radio in Radio:
        # A radio's share counts only the scans that listened to it.
        listened = group_means(groups, scans.rows["scanned"] & radio.bit != 0)
        mine = (readings["key"] >= radio.first_key) & (readings["key"] < radio.end_key)
        spread["share"][mine] /= np.repeat(listened, np.diff(offsets))[mine]
        rows["scanned"][listened > 0] |= radio.bit
    return Scans(rows, offsets, readings, scans.texts, spread)


def _median_ranges_m(scans: Scans, groups: Array, transmitters: Array) -> Array:
    """For each pair of a group and a transmitter, in order. A blocked path makes a few ranges far too long."""
    ranges_m, pairs = scans.readings["range_m"], group_by(groups, transmitters)[1]
    starts, ranged = offsets_of(np.bincount(pairs))[:-1], np.bincount(pairs, ~np.isnan(ranges_m)).astype(np.int64)
    ordered_m = ranges_m[np.lexsort((ranges_m, pairs))]  # NaN sorts last
    medians_m: Array = (ordered_m[starts + np.maximum(ranged - 1, 0) // 2] + ordered_m[starts + ranged // 2]) / 2
    return medians_m


def _summaries(scans: Scans, groups: Array) -> Array:
    """Each trace's last row, with its last GNSS fix and the mean of the positions it has."""
    rows = np.empty(groups.max() + 1, scans.rows.dtype)
    rows[groups] = scans.rows
    fixed = ~np.isnan(scans.rows["gnss_lat"])
    for name in _GNSS:
        rows[name][groups[fixed]] = scans.rows[name][fixed]
    same_frame = scans.rows["frame"] == rows["frame"][groups]
    east, north = (np.where(same_frame, scans.rows[name], 0) for name in ("east", "north"))
    counts = np.bincount(groups, same_frame)
    rows["east"], rows["north"] = np.bincount(groups, east) / counts, np.bincount(groups, north) / counts
    on_globe = rows["frame"] == Frame.WGS84
    directions = np.stack([np.bincount(groups, axis * same_frame) for axis in normals(north, east).T], axis=-1)
    rows["north"][on_globe], rows["east"][on_globe] = degrees_of(directions[on_globe])
    return rows
