"""Small sites cut from the real ones, and changes made to their transmitters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from common import load

from radiofix.evaluation.scenarios import swapped
from radiofix.model.scans import Scans
from radiofix.radiomap.groups import position_groups, trace_groups
from radiofix.util.arrays import owners_of

CHANGES = ("swap", "replace", "silence", "turn up")
TURNED_UP_DB = 12.0
_LEAST_TEST_SCANS, _LEAST_TEST_POSITIONS, _LEAST_SURVEY_POSITIONS = 80, 20, 20


class Site(NamedTuple):
    survey: Scans
    test: Scans


class Change(NamedTuple):
    """`apply` makes it to scans. `pair` holds the keys that traded places, if any."""

    apply: object
    guilty: set
    pair: tuple = ()


def halves(test, seed):
    """To observe, and to score on."""
    by_trace = len(set(test.rows["trace"].tolist())) > 1
    groups = trace_groups(test) if by_trace else position_groups(test)
    observed = (np.random.default_rng(seed).permutation(groups.max() + 1) % 2 == 0)[groups]
    return test[observed], test[~observed]


def derived_site(source, seed):
    """A wing of one floor, 5 to 12 of the transmitters that are heard in most of it, and half or all of its survey."""
    rng, (survey, test) = np.random.default_rng(seed), load(source)
    middle = test.rows[rng.integers(len(test))]
    for reach_m in (12, 16, 20, 25, 32, 40, 60, 100):
        wing = Site(*(each[_within(each, middle, reach_m)] for each in (survey, test)))
        positions = [position_groups(each).max(initial=-1) + 1 for each in wing]
        enough = positions[0] >= _LEAST_SURVEY_POSITIONS and positions[1] >= _LEAST_TEST_POSITIONS
        if enough and len(wing.test) >= _LEAST_TEST_SCANS:
            break
    groups = position_groups(wing.survey)
    share = rng.choice([0.5, 1.0]) if groups.max() >= 2 * _LEAST_SURVEY_POSITIONS else 1.0
    wing = wing._replace(survey=wing.survey[(rng.random(groups.max() + 1) < share)[groups]])
    kept = _distinct_transmitters(wing.survey, rng.integers(5, 13))
    wing = Site(*(each.keeping(np.isin(each.readings["key"], kept)) for each in wing))
    return Site(*(each[np.diff(each.offsets) > 0] for each in wing))


def _within(scans, middle, reach_m):
    rows = scans.rows
    apart_m = np.maximum(np.abs(rows["east"] - middle["east"]), np.abs(rows["north"] - middle["north"]))
    return (apart_m <= reach_m) & (rows["floor"] == middle["floor"]) & (rows["building"] == middle["building"])


def _distinct_transmitters(survey, count):
    """The loudest on average, with one address of each router: two whose levels go together are taken for one."""
    keys, heights_db = _heights_db(survey)
    kept = []
    for number in np.argsort(-heights_db.mean(axis=1))[:100]:
        if len(kept) < count and all(np.corrcoef(heights_db[[number, other]])[0, 1] < 0.85 for other in kept):
            kept.append(number)
    return keys[kept]


def _heights_db(scans):
    """Keys, and [transmitter, scan] levels above the weakest."""
    keys, numbers = np.unique(scans.readings["key"], return_inverse=True)
    heights_db = np.zeros((len(keys), len(scans)))
    heights_db[numbers, owners_of(scans.offsets)] = scans.readings["rssi_dbm"] - scans.readings["rssi_dbm"].min() + 1
    return keys, heights_db


def peaks_apart_m(survey, pairs):
    """Between the places where the survey heard each of two transmitters loudest."""
    rows = survey.rows[owners_of(survey.offsets)]
    keys, numbers = np.unique(survey.readings["key"], return_inverse=True)
    weights = 10 ** (survey.readings["rssi_dbm"].astype(float) / 5)
    peaks = [np.bincount(numbers, weights * rows[axis]) / np.bincount(numbers, weights) for axis in ("east", "north")]
    ends = keys.searchsorted(pairs)
    return np.hypot(*(each[ends[:, 0]] - each[ends[:, 1]] for each in peaks))


def change_of(kind, survey, seed):
    """One pair trades places; or one or two transmitters get new addresses, fall silent or are turned up."""
    rng = np.random.default_rng(seed)
    keys = rng.permutation(np.unique(survey.readings["key"]))
    if kind == "swap":
        return Change(
            lambda scans: swapped(scans, keys[None, :2], survey.texts), set(keys[:2].tolist()), tuple(keys[:2])
        )
    keys = keys[: rng.integers(1, 3) if len(keys) > 5 else 1]
    if kind == "replace":
        spares = keys ^ 0x5A5A5A5A00
        names = dict(survey.texts) | {key: f"spare {number}" for number, key in enumerate(spares.tolist())}
        return Change(lambda scans: swapped(scans, np.column_stack([keys, spares]), names), set(keys.tolist()))
    if kind == "silence":
        return Change(lambda scans: _heard(scans.keeping(~np.isin(scans.readings["key"], keys))), set(keys.tolist()))
    return Change(lambda scans: _turned_up(scans, keys), set(keys.tolist()))


def _heard(scans):
    return scans[np.diff(scans.offsets) > 0]


def _turned_up(scans, keys):
    readings = scans.readings.copy()
    readings["rssi_dbm"] += TURNED_UP_DB * np.isin(readings["key"], keys)
    return replace(scans, readings=readings)
