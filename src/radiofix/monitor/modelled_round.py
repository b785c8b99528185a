"""Weighs the recent scans of a tile whose map was drawn from transmitters' positions.

Such a map is off by many decibels over whole rooms, which the usual round would take for changes. So this one asks
less of traffic: each transmitter's power, and whether it is loudest far from where it is listed.
Both are worked out afresh against the uncorrected map, so that no error feeds on itself.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from radiofix.estimators.auto.parameters import tune
from radiofix.estimators.auto.search import Settings, search
from radiofix.model.scans import Scans
from radiofix.monitor import transitions
from radiofix.monitor.status import Kind, State, Status
from radiofix.monitor.window import SCANS_A_VISIT, Window
from radiofix.radiomap.derived import derived
from radiofix.radiomap.noise import noise_of
from radiofix.radiomap.observations import Observations, single_readings
from radiofix.radiomap.patterns import patterns_of
from radiofix.radiomap.prior import ground
from radiofix.radiomap.prior.misplaced import misplaced
from radiofix.radiomap.prior.sources import NOWHERE, flat_m, xy_m
from radiofix.radiomap.smoother import smooth
from radiofix.radiomap.squares import squares_at
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array, group_by, owners_of, rank_in_group

_IMAGINED_VISITS = 2.0  # with no residual, so that a device that stands still teaches little
_LEAST_USERS = 3  # on a shared site
_STEP_DB = 0.5  # a smaller change of power is not worth storing
_LOUD = 0.9  # the quantile of a transmitter's levels that shows its power
_NEAR_SPACINGS = 0.75
_MISLED_DB = 2.0  # the spread of powers that the errors of the model and the fixes alone would show
_SUSPECTS = 3
_AT_ONCE = 256


def as_surveyed(tile: Tile) -> Tile:
    """Where no list vouches for the model, traffic is weighed against the map that the survey alone gives."""
    estimated = tile.tuning.modelled and not len(tile.doubt_m)
    return derived(tile, "as surveyed", lambda: _smoothed(tile)) if estimated else tile


def _smoothed(tile: Tile) -> Tile:
    survey, ranges = replace(tile.survey), tile.ranges  # a copy, under which other results are derived
    noise = noise_of(survey)
    tuning = tune(survey, noise)
    smoothed = smooth(survey, tuning.width_m, noise)
    if len(ranges.anchors):
        nodes = ground.nearest(smoothed.spots, tile.smoothed.spots)
        ranges = ranges._replace(residuals_m=ranges.residuals_m[:, nodes], ground=ranges.ground[:, nodes])
    return replace(tile, survey=survey, smoothed=smoothed, tuning=tuning, ranges=ranges)


def on_surveyed_ground(tile: Tile, scans: Scans) -> Array:
    """Which scans were taken where the tile's map comes from its survey."""
    if not len(tile.doubt_m):
        return np.ones(len(scans), bool)
    estimates = search(tile.smoothed, tile.survey, _heard(tile, scans), Settings()).estimates
    surveyed: Array = tile.doubt_m[estimates["node"]] == 0
    return surveyed


def weigh_modelled(
    tile: Tile, window: Window, statuses: Mapping[int, Status], time_us: int, *, shared: bool
) -> tuple[Array, list[tuple[Status, list[Kind]]]]:
    """The `ranks` and `told` of an `Outcome`."""
    known = [statuses.get(key) or Status(key) for key in tile.survey.keys.tolist()]
    heard = _heard(tile, window.scans)
    heard = heard.keeping(np.array([each.state is State.TRUSTED for each in known])[heard.entries["transmitter"]])
    estimates = search(tile.smoothed, tile.survey, heard, Settings()).estimates
    spots, located = ground.as_spots(estimates), estimates["transmitters"] > 0
    visits = group_by(window.users, spots["floor"], *(xy_m(spots) // tile.smoothed.width_m).T)[1]
    ranks = np.where(located, rank_in_group(visits[::-1])[::-1], SCANS_A_VISIT)
    rows = np.flatnonzero((ranks < SCANS_A_VISIT) & (tile.survey.floors["mapped"][spots["floor"]] != 0))
    users = np.unique(window.users[rows], return_inverse=True)[1]
    if not len(rows) or (shared and users.max() + 1 < _LEAST_USERS):
        return ranks, []
    weights = np.full(len(rows), 1 / SCANS_A_VISIT)
    if shared:  # no user counts for more than the typical one
        totals = np.bincount(users, weights)
        weights *= np.minimum(np.median(totals) / totals, 1)[users]

    moved = _moved(tile, heard.take(rows), users, shared=shared)
    told: list[tuple[Status, list[Kind]]] = []
    offsets_db = _offsets_db(tile, heard.take(rows), estimates[rows], weights)
    for number, status in enumerate(known):
        if status.settled or status.state is not State.TRUSTED:
            continue
        if number in moved:
            was, now = squares_at(tile, ground.as_spots(tile.sources[[number]])), squares_at(tile, moved[number][None])
            told.append((status, transitions.moved(status, was, now, time_us)))
        elif abs(offsets_db[number] - status.offset_db) >= _STEP_DB:  # false for NaN
            status.offset_db = round(float(offsets_db[number]), 1)
            told.append((status, []))
    return ranks, told


def _moved(tile: Tile, heard: Observations, users: Array, *, shared: bool) -> dict[int, Array]:
    """A moved transmitter drags fixes to where it is listed. So scans are located without their loudest reading.

    Among few transmitters any reading drags, so those that fixes go against most are also left out in turn.
    """
    numbers = heard.entries["transmitter"]
    loudest = np.lexsort((-heard.entries["rssi_dbm"], owners_of(heard.offsets)))[heard.offsets[:-1]]
    moved = _loudest_elsewhere(tile, heard, loudest, users if shared else None)
    wrong = np.bincount(numbers, search(tile.smoothed, tile.survey, heard, Settings()).wrong)
    for suspect in np.argsort(-wrong)[:_SUSPECTS].tolist():
        found = _loudest_elsewhere(tile, heard, numbers == suspect, users if shared else None)
        moved |= {suspect: found[suspect]} if suspect in found else {}
    return moved


def _loudest_elsewhere(tile: Tile, heard: Observations, left_out: Array, voters: Array | None) -> dict[int, Array]:
    estimates = search(tile.smoothed, tile.survey, heard.without(left_out), Settings()).estimates
    spots, spacing_m = ground.as_spots(estimates), ground.spacing_m(tile.sources[tile.sources["floor"] != NOWHERE])
    located = (estimates["transmitters"] > 0) & (tile.survey.floors["mapped"][spots["floor"]] != 0)

    def among(wanted: Array) -> dict[int, Array]:
        return misplaced(tile.sources, spots[wanted], heard.take(np.flatnonzero(wanted)), spacing_m, surveyed=False)

    moved = among(located)
    for user in np.unique(voters) if voters is not None and moved else ():  # no user decides alone
        moved = {number: moved[number] for number in moved.keys() & among(located & (voters != user))}
    return moved


def _heard(tile: Tile, scans: Scans) -> Observations:
    scans = scans.keeping(np.isin(scans.readings["key"], tile.survey.keys))
    numbers = tile.survey.keys.searchsorted(scans.readings["key"])
    return single_readings(scans.offsets, numbers, scans.readings["rssi_dbm"], scans.rows["partial"])


def _offsets_db(tile: Tile, heard: Observations, estimates: Array, weights: Array) -> Array:
    """Each transmitter's power against the typical one's; what all share is the device's. NaN where traffic is mute.

    It is the mean of two estimates. The residuals on its own floor are too small, since a loud transmitter draws the
    fixes toward it. Its loud levels owe nothing to the fixes, but are too low unless devices pass near it.
    """
    smoothed, count = tile.smoothed, len(tile.sources)
    real = np.flatnonzero(smoothed.prior)
    nodes = real[ground.nearest(estimates, smoothed.spots[real])]
    scan, number = owners_of(heard.offsets), heard.entries["transmitter"]
    residuals_db = heard.entries["rssi_dbm"] - estimates["offset_db"][scan]
    pulls = weights[scan] * (tile.sources["floor"][number] == estimates["floor"][scan])
    spacing_m = ground.spacing_m(tile.sources[tile.sources["floor"] != NOWHERE])
    near = flat_m(tile.sources[number], estimates[scan]) < _NEAR_SPACINGS * spacing_m
    for first in range(0, count, _AT_ONCE):
        rate, level_dbm = patterns_of(smoothed, np.arange(first, min(first + _AT_ONCE, count)), nodes)
        own = np.flatnonzero(number // _AT_ONCE == first // _AT_ONCE)
        residuals_db[own] -= level_dbm[number[own] - first, scan[own]]
        pulls[own] *= rate[number[own] - first, scan[own]] > 0
    totals, passes = np.bincount(number, pulls, count), np.bincount(number, pulls * near, count)
    means_db: Array = np.bincount(number, pulls * residuals_db, count) / np.where(totals > 0, totals, np.nan)
    if not totals.any():
        return means_db
    loud_dbm, levels_dbm = np.full(count, np.nan), heard.entries["rssi_dbm"]
    for each in np.flatnonzero(passes >= 1).tolist():
        own = np.flatnonzero(number == each)
        loud_dbm[each] = np.quantile(levels_dbm[own], _LOUD, weights=weights[scan[own]], method="inverted_cdf")
    means_db -= np.nanmedian(means_db)
    if (passed := passes >= 1).any():
        means_db[passed] = (means_db[passed] + loud_dbm[passed] - np.nanmedian(loud_dbm)) / 2
    # As in James and Stein's estimator, only the spread that errors cannot explain is believed.
    spread = np.maximum(means_db**2 / 4, max(np.nanmean(means_db**2), _MISLED_DB**2))
    offsets_db: Array = means_db * (1 - _MISLED_DB**2 / spread) * totals / (totals + _IMAGINED_VISITS)
    return offsets_db
