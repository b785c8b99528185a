"""The conditions under which the default estimator is studied: each set's test scans, as they are and made harder."""

from dataclasses import replace
from functools import cache

import numpy as np
from common import load

from radiofix import RadioMap
from radiofix.evaluation.scenarios import swap_pairs, swapped
from radiofix.model.frames import Plane
from radiofix.model.ids import text_key
from radiofix.model.scans import Frame
from radiofix.radiomap.freshness import fresh_readings
from radiofix.radiomap.groups import holdout_groups
from radiofix.radiomap.observations import single_readings
from radiofix.util.arrays import frozen, owners_of, rank_in_group


def asked(survey, radio, scans):
    """The scans that hear anything of a tile's survey, as queries, and their true positions on its plane."""
    known = scans.keeping(fresh_readings(scans, radio) & np.isin(scans.readings["key"], survey.keys))
    known = known[np.diff(known.offsets) > 0]
    rows, numbers, basis = known.rows, survey.keys.searchsorted(known.readings["key"]), survey.basis
    flat = rows["east"] - basis[0, 2], rows["north"] - basis[1, 2]
    if scans.frame == Frame.WGS84:
        flat = Plane(basis).to_local(rows["north"], rows["east"])
    return single_readings(known.offsets, numbers, known.readings["rssi_dbm"], rows["partial"]), np.column_stack(flat)


def levels_alone(scans):
    readings = scans.readings.copy()
    readings["range_m"] = np.nan
    return replace(scans, readings=readings)


@cache
def fitted(name):
    """The map of a set's survey, without the ranges that some sets have."""
    return RadioMap.fit(levels_alone(load(name)[0]))


def sample(scans, most, seed=0):
    return scans[np.sort(np.random.default_rng(seed).permutation(len(scans))[:most])]


def strongest(scans, count):
    """As a tracker would send them, without saying so. It would send no stale reading first."""
    readings = scans.readings
    return _first(scans, np.where(readings["age_s"] > 10, np.inf, -readings["rssi_dbm"]), count)


def some(scans, count):
    """Any few of each scan's readings, as a war-driving log keeps them."""
    return said_partial(_first(scans, np.random.default_rng(0).random(len(scans.readings)), count))


def _first(scans, order_by, count):
    order = np.argsort(order_by, kind="stable")
    keep = np.empty(len(order), bool)
    keep[order] = rank_in_group(owners_of(scans.offsets)[order]) < count
    return scans.keeping(keep)


def said_partial(scans):
    rows = scans.rows.copy()
    rows["partial"] = True
    return replace(scans, rows=frozen(rows))


def shifted(scans, offset_db):
    """From a device that reads higher or lower. It loses what falls below the weakest level that any scan had."""
    readings = scans.readings.copy()
    readings["rssi_dbm"] = np.minimum(readings["rssi_dbm"] + offset_db, -1)
    return heard_above(replace(scans, readings=readings), scans.readings["rssi_dbm"].min())


def heard_above(scans, weakest_dbm):
    kept = scans.keeping(scans.readings["rssi_dbm"] >= weakest_dbm)
    return kept[np.diff(kept.offsets) > 0]


def as_rooms(scans, side_m):
    """With no coordinates: each square of this side is a room that is known only by name."""
    rows = scans.rows.copy()
    squares = zip(rows["building"], rows["floor"], rows["east"] // side_m, rows["north"] // side_m, strict=True)
    names = [" ".join(map(str, square)) for square in squares]
    rows["place"] = [text_key(name) for name in names]
    rows["frame"], rows["east"], rows["north"], rows["building"], rows["floor"] = Frame.NONE, np.nan, np.nan, 0, 0
    return replace(scans, rows=rows, texts={**scans.texts, **{text_key(name): name for name in names}})


def moved(scans, survey, seed=0):
    """After 30% of the prominent transmitters have traded places."""
    return swapped(scans, swap_pairs(survey, seed), survey.texts)


def thinned(survey, share=0.25):
    """A hastier survey: a part of the walks or positions."""
    groups = holdout_groups(survey)
    return survey[(np.random.default_rng(0).random(groups.max() + 1) < share)[groups]]
