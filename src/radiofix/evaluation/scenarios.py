"""Changes made to test scans and surveys. Two transmitters that trade ids have traded places, with true propagation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from radiofix.errors import InputError
from radiofix.model.ids import Radio
from radiofix.model.scans import WEAKEST_DBM, Frame, Scans, measured_dbm
from radiofix.radiomap.groups import position_groups
from radiofix.util.arrays import Array, owners_of

# Only a transmitter that is often heard, and somewhere strongly, matters enough to move.
_HEARD_SHARE = 0.02
_PEAK_PERCENTILE = 80
MOVED_SHARE = 0.3
_SAME_DEGREES = 1e-7  # a centimetre


def swap_pairs(survey: Scans, seed: int, share: float = MOVED_SHARE) -> Array:
    """Keys of shape (pairs, 2): for each radio, this share of its prominent transmitters, and at least one pair."""
    rng = np.random.default_rng(seed)
    pairs = []
    for radio in Radio:
        readings = survey.readings[
            (survey.readings["key"] >= radio.first_key) & (survey.readings["key"] < radio.end_key)
        ]
        if not len(readings):
            continue
        keys, numbers, counts = np.unique(readings["key"], return_inverse=True, return_counts=True)
        peaks_dbm = np.full(len(keys), -np.inf, np.float32)
        np.maximum.at(peaks_dbm, numbers, readings["rssi_dbm"])
        strong = peaks_dbm > np.percentile(readings["rssi_dbm"], _PEAK_PERCENTILE)
        prominent = keys[strong & (counts > _HEARD_SHARE * len(survey))]
        if len(prominent) >= 2:
            count = max(round(share * len(prominent) / 2), 1)
            pairs.append(rng.permutation(prominent)[: 2 * count].reshape(-1, 2))
    if not pairs:
        raise InputError("this survey has no two prominent transmitters of one radio to swap")
    return np.concatenate(pairs)


def swapped(scans: Scans, pairs: Array, names: Mapping[int, str]) -> Scans:
    """The same scans with each pair's ids exchanged. `names` holds the ids of the pairs."""
    old, new = pairs.ravel(), pairs[:, ::-1].ravel()
    order = np.argsort(old)
    readings = scans.readings.copy()
    moved = np.isin(readings["key"], old)
    readings["key"][moved] = new[order[old[order].searchsorted(readings["key"][moved])]]
    by_key = np.lexsort((readings["key"], owners_of(scans.offsets)))
    texts = {key: names[key] for key in old.tolist()} | dict(scans.texts)
    return replace(scans, readings=readings[by_key], texts=texts)


def without_gnss(scans: Scans, where: Array | slice = slice(None)) -> Scans:
    rows = scans.rows.copy()
    for name in ("gnss_lat", "gnss_lon", "gnss_accuracy_m", "gnss_age_s"):
        rows[name][where] = np.nan
    return replace(scans, rows=rows)


def blinded(scans: Scans) -> Scans:
    """Leaves out each GNSS fix that is its scan's own ground truth, and would score an error of zero."""
    rows = scans.rows
    apart = np.hypot(rows["gnss_lat"] - rows["north"], rows["gnss_lon"] - rows["east"])
    return without_gnss(scans, (rows["frame"] == Frame.WGS84) & (apart < _SAME_DEGREES))


def shifted(scans: Scans, offset_db: float) -> Scans:
    """As from a device that reads every level this much higher."""
    readings, levels_dbm = scans.readings.copy(), measured_dbm(scans.readings)
    measured = ~np.isnan(levels_dbm)
    readings["rssi_dbm"][measured] = np.clip(levels_dbm[measured] + offset_db, WEAKEST_DBM, -1)
    return replace(scans, readings=readings)


def thinned(survey: Scans, share: float, seed: int) -> Scans:
    """The scans of this share of the survey's positions. With one seed, a smaller share is part of a larger one."""
    if not len(survey):
        raise InputError("there is no survey to thin")
    positions = position_groups(survey)
    count = positions.max() + 1
    return survey[np.random.default_rng(seed).permutation(count)[positions] < max(round(share * count), 1)]
