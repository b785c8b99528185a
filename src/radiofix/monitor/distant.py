"""Evidence from readings that were taken far beyond their transmitter's range."""

from collections.abc import Iterator, Mapping

import numpy as np

from radiofix.model.ids import Radio
from radiofix.model.options import DEFAULTS
from radiofix.model.scans import DAY_US, Frame, Scans
from radiofix.monitor import transitions
from radiofix.monitor.anchors import SLACK_M, Sightings
from radiofix.monitor.likelihood import CHANGE_COST, MOST_A_SQUARE
from radiofix.monitor.search import seconded
from radiofix.monitor.sources import ground_m, source_of
from radiofix.monitor.status import Kind, Status
from radiofix.monitor.voices import voice_of
from radiofix.positioning.radio import RadioModule
from radiofix.radiomap.site_map import SiteMap
from radiofix.radiomap.squares import NO_SQUARES, SQUARE, error_of, named, updated
from radiofix.util.arrays import Array, owners_of


def distant_findings(
    site: SiteMap, radio: Radio, scans: Scans, anchors: Array, sightings: Sightings, users: Array | None,
    statuses: Mapping[int, Status], time_us: int,
) -> Iterator[tuple[Status, list[Kind]]]:  # fmt: skip
    """The scans have times. `users` is None where one may decide alone."""
    keys, owners = scans.readings["key"], owners_of(scans.offsets)
    squares = _squares(site, radio, scans, anchors, sightings)
    doubted = {key for key in set(keys[sightings.near].tolist()) & statuses.keys() if statuses[key].evidence > 0}
    geographic = site.frame == Frame.WGS84
    for key in sorted(doubted | set(keys[sightings.far].tolist())):
        status, own = statuses[key], np.flatnonzero((keys == key) & (sightings.near | sightings.far))
        home = sightings.homes[own[-1:]]
        is_far = np.array([ground_m(home[0], each, geographic) > SLACK_M for each in status.squares], bool)
        far, near = status.squares[is_far], status.squares[~is_far]
        for reading in own.tolist():
            voice = None if users is None else voice_of(key, int(users[owners[reading]]))
            far, status.votes = _weighed(far, status.votes, squares[reading : reading + 1], voice)
        status.squares, status.unconfirmed = updated(near, far), bool(far["evidence"].sum() > CHANGE_COST)
        told: list[Kind] = []
        if status.unconfirmed and (users is None or seconded(status.votes)):
            now, _, roaming = source_of(far, geographic, error_of(site.layers[radio].tiles[sightings.tiles[own[-1]]]()))
            told = transitions.mobile(status) if roaming else transitions.moved(status, home, now, time_us)
        yield status, told


def _weighed(far: Array, votes: dict[int, float], square: Array, voice: int | None) -> tuple[Array, dict[int, float]]:
    """A square with no evidence heard it at home, which clears it unless other users still say otherwise."""
    if not (evidence := float(square["evidence"][0])):
        votes = {} if voice is None else votes | {voice: -CHANGE_COST / 2}
        return (far, votes) if sum(min(vote, CHANGE_COST / 2) for vote in votes.values()) > 0 else (NO_SQUARES, {})
    if square["rssi_dbm"][0] in far["rssi_dbm"] and (voice is None or voice in votes):
        return far, votes  # a cached reading repeats its level all along a journey, and counts once
    return updated(far, square), votes if voice is None else votes | {voice: max(votes.get(voice, 0), 0) + evidence}


def _squares(site: SiteMap, radio: Radio, scans: Scans, anchors: Array, sightings: Sightings) -> Array:
    """[reading] with evidence only for the far ones."""
    owners, squares = owners_of(scans.offsets), np.zeros(len(scans.readings), SQUARE)
    squares["north"], squares["east"] = anchors["lat"][owners], anchors["lon"][owners]
    if site.georeference:
        squares["east"], squares["north"] = site.georeference.plane.to_local(squares["north"], squares["east"])
    for axis in ("east", "north"):
        squares[axis] = np.nan_to_num(squares[axis])
    squares["scans"], squares["rate"], squares["rssi_dbm"] = 1, 1, scans.readings["rssi_dbm"]
    squares["evidence"] = MOST_A_SQUARE * sightings.far
    for number in set(sightings.tiles[sightings.far].tolist()):
        own = sightings.far & (sightings.tiles == number)
        squares[own] = named(squares[own], site.layers[radio].tiles[number]())
    # A fix that nothing bears out may be wrong all day, so the day is one square. Levels that fit the old home as
    # they stand make a wrong fix likelier still.
    if (doubtful := sightings.far & ~sightings.confirmed[owners]).any():
        at_home = RadioModule(radio, site.layers[radio]).locate(scans, DEFAULTS).rows["confident"] != 0
        squares["name"][doubtful] = scans.rows["time_us"][owners[doubtful]] // DAY_US
        squares["evidence"][doubtful & at_home[owners]] /= 2
    return squares
