"""Outdoors, GNSS and cells say roughly where a scan was, whatever its routers claim.

A router that is heard far beyond its range has moved, or the fix is wrong, or the list of routers is a cached one.
A fix that other routers or cells bear out is right. Any other may be wrong for a whole day.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radiofix.model.frames import separations_m
from radiofix.model.ids import Radio
from radiofix.model.options import DEFAULTS
from radiofix.model.scans import Frame, Scans
from radiofix.monitor.lattice import lattice_of
from radiofix.monitor.status import Status
from radiofix.monitor.window import contents_of
from radiofix.positioning.gnss import GnssModule
from radiofix.positioning.radio import RadioModule
from radiofix.radiomap.site_map import SiteMap
from radiofix.radiomap.squares import NO_SQUARES, SQUARE, squares_at
from radiofix.util.arrays import Array, group_by, owners_of

SLACK_M = 300.0  # beyond a router's surveyed range and the anchor's own radius. A worse fix is no anchor
COPY_M = 50.0  # two fixes of a device that stands still are closer than this
ANCHOR = np.dtype([("lat", "f8"), ("lon", "f8"), ("radius_m", "f8"), ("confirmed", "?")])


class Sightings(NamedTuple):
    """What the anchors say of one radio's readings. Those of unknown transmitters are neither near nor far."""

    near: Array  # [reading]
    far: Array  # [reading]
    homes: Array  # [reading] a square where its transmitter should be
    tiles: Array  # [reading] the tile that knows its transmitter best
    confirmed: Array  # [scan] cells or other routers bear out its anchor


def with_positions_as_gnss(survey: Scans) -> Scans:
    """A survey on the globe, as the traffic of a device that had those fixes."""
    rows = survey.rows.copy()
    placed = rows["frame"] == Frame.WGS84
    rows["gnss_lat"][placed], rows["gnss_lon"][placed] = rows["north"][placed], rows["east"][placed]
    rows["gnss_accuracy_m"][placed] = np.nan_to_num(rows["gnss_accuracy_m"][placed], nan=10.0)
    rows["gnss_age_s"][placed] = 0
    return replace(survey, rows=rows)


def anchors_of(site: SiteMap, scans: Scans) -> Array:
    """NaN where there is none, or the two disagree."""
    anchors = np.full(len(scans), np.nan, ANCHOR)
    anchors["confirmed"] = False
    if site.frame != Frame.WGS84 and site.georeference is None:
        return anchors
    if (gnss := GnssModule().locate(scans, DEFAULTS)) is not None:
        usable = gnss.ok & (gnss.rows["radius_m"] <= SLACK_M)
        for name in ("lat", "lon", "radius_m"):
            anchors[name][usable] = gnss.rows[name][usable]
    if site.frame == Frame.WGS84 and Radio.CELL in site.layers:
        cells = RadioModule(Radio.CELL, site.layers[Radio.CELL]).locate(scans, DEFAULTS).rows
        apart_m = separations_m(*(each[name].copy() for each in (anchors, cells) for name in ("lat", "lon")))
        vague_m = 3 * cells["radius_m"] + 5 * SLACK_M  # cells are heard far beyond any survey
        alone = np.isnan(anchors["lat"]) & (cells["confident"] != 0)
        anchors["confirmed"] = alone | (apart_m <= cells["radius_m"] + SLACK_M)
        anchors["lat"][apart_m > vague_m] = np.nan
        for name, values in (("lat", cells["lat"]), ("lon", cells["lon"]), ("radius_m", vague_m)):
            anchors[name][alone] = values[alone]
    return anchors


def sightings_of(
    site: SiteMap, radio: Radio, scans: Scans, anchors: Array, statuses: Mapping[int, Status]
) -> Sightings:
    """`scans` hold only fresh readings of this radio."""
    layer, owners, count = site.layers[radio], owners_of(scans.offsets), len(scans.readings)
    index, keys = layer.index, scans.readings["key"]
    found = Sightings(
        np.zeros(count, bool),
        np.zeros(count, bool),
        np.zeros(count, SQUARE),
        np.full(count, -1),
        anchors["confirmed"].copy(),
    )
    anchored = np.flatnonzero(~np.isnan(anchors["lat"][owners]))
    firsts, ends = (index.keys.searchsorted(keys[anchored], side) for side in ("left", "right"))
    anchored, firsts, ends = (each[ends > firsts] for each in (anchored, firsts, ends))
    # Its home is where most of its survey lies, whatever a few reports from elsewhere have added.
    main = firsts
    for step in range(1, int((ends - firsts).max(initial=0))):
        other = np.minimum(firsts + step, ends - 1)
        main = np.where(index.shares[other] > index.shares[main], other, main)
    found.tiles[anchored], reach_m = index.owners[main], np.zeros(count)
    for number in set(found.tiles[anchored].tolist()):
        tile, own = layer.tiles[number](), found.tiles == number
        homes, numbers = lattice_of(tile).homes, tile.survey.keys.searchsorted(keys[own])
        found.homes[own], reach_m[own] = squares_at(tile, homes.spots[numbers]), homes.reach_m[numbers]
        found.tiles[own] = np.where((homes.loudest[numbers] >= 0) & (found.homes["room"][own] == 0), number, -1)

    known = found.tiles >= 0
    found.near[known] = _within(site, found.homes[known], reach_m[known], anchors[owners[known]])
    for key in set(keys[known & ~found.near].tolist()) & statuses.keys():
        own, status = np.flatnonzero((keys == key) & known & ~found.near), statuses[key]
        known[own] = not status.settled
        if len(now := status.now if status.changed else NO_SQUARES):
            found.homes[own] = now[0]
            found.near[own] = _within(site, found.homes[own], reach_m[own], anchors[owners[own]])
    found.far[:] = known & ~found.near
    found.confirmed[owners[found.near]] = True
    return found


def misplaced(site: SiteMap, radio: Radio, scans: Scans, statuses: Mapping[int, Status]) -> Array:
    """Which scans of a new survey mostly hear what stands far from their position, and nothing that stands there."""
    sightings = sightings_of(site, radio, scans, anchors_of(site, with_positions_as_gnss(scans)), statuses)
    far = np.bincount(owners_of(scans.offsets), sightings.far, len(scans))
    wrong: Array = (2 * far > np.diff(scans.offsets)) & ~sightings.confirmed
    return wrong


def cached_copies(survey: Scans) -> Array:
    """Which scans on the globe repeat an earlier one to the decibel, far from where that was taken."""
    firsts, copies = group_by(contents_of(survey))
    rows, originals = survey.rows, survey.rows[firsts[copies]]
    apart_m = separations_m(*(each[axis].copy() for each in (rows, originals) for axis in ("north", "east")))
    copied: Array = (apart_m > COPY_M) & (np.diff(survey.offsets) >= 3)  # fewer levels are often equal by chance
    return copied


def _within(site: SiteMap, homes: Array, reach_m: Array, anchors: Array) -> Array:
    lat, lon = homes["north"].copy(), homes["east"].copy()
    if site.georeference:
        lat, lon = site.georeference.plane.to_wgs84(homes["east"], homes["north"])
    apart_m = separations_m(lat, lon, anchors["lat"].copy(), anchors["lon"].copy())
    near: Array = apart_m <= reach_m + anchors["radius_m"] + SLACK_M
    return near
