"""Which scans with a true position can test a map: its test walks, and surveys that came after the first."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal, NamedTuple

import numpy as np

from radiofix.errors import InputError
from radiofix.model.frames import Georeference
from radiofix.model.ids import Radio
from radiofix.model.scans import Frame, Scans
from radiofix.positioning.tile_builder import fit_site
from radiofix.radiomap.groups import position_groups
from radiofix.radiomap.site_map import Layer, SiteMap
from radiofix.radiomap.tile_plan import metres_of
from radiofix.util.arrays import Array, group_by, rank_in_group

Basis = Literal["survey", "test_walks", "later_survey"]

# The import that first brought a survey scan: its place in the order of imports, and its time.
ORIGIN = np.dtype([("number", "i8"), ("time_us", "i8"), ("replaces", "?"), ("contributed", "?")])
LEAST_POSITIONS = 10
_WANTED_POSITIONS = 30


class History(NamedTuple):
    """The survey scans that are in the map, each with its ORIGIN."""

    scans: Scans
    origins: Array


class KeptWalk(NamedTuple):
    time_us: int  # when it was stored
    scans: Scans


class Distinct(NamedTuple):
    """Each scan of the test walks once, without those that the survey holds."""

    scans: Scans
    stored_us: Array
    repeated: int
    also_surveyed: int


class Evidence(NamedTuple):
    basis: Basis
    scans: Scans
    surveyed: Array  # for each scan, the bits of the radios that the map knows where it was taken
    layers: Callable[[], Mapping[Radio, Layer]]  # of a map that has not learnt these scans
    earlier: Scans | None = None  # what that map was built from, unless it is the site's own


def in_frame(scans: Scans, georeference: Georeference | None) -> Scans:
    """With positions on the globe put into the local frame of a site that has both."""
    on_globe = scans.rows["frame"] == Frame.WGS84
    if not (georeference and on_globe.any()):
        return scans
    rows = scans.rows.copy()
    local = georeference.plane.to_local(rows["north"][on_globe], rows["east"][on_globe])
    (rows["east"][on_globe], rows["north"][on_globe]), rows["frame"][on_globe] = local, Frame.LOCAL
    return replace(scans, rows=rows)


def distinct_scans(walks: Sequence[KeptWalk], survey: Scans) -> Distinct:
    """A scan is known by its position and levels, whatever file, device or trace it came under.

    As in a survey, equal scans of one walk are separate scans.
    """
    scans = Scans.concatenate([walk.scans for walk in walks])
    owners = np.repeat(np.arange(len(walks)), [len(walk.scans) for walk in walks])
    contents, surveyed = np.split(_contents([scans, survey]), [len(scans)])
    once = np.sort(group_by(contents, rank_in_group(group_by(owners, contents)[1]))[0])
    kept = once[~np.isin(contents[once], surveyed)]
    stored_us = np.array([walk.time_us for walk in walks], np.int64)[owners[kept]]
    return Distinct(scans[kept], stored_us, len(scans) - len(once), len(once) - len(kept))


def of_test_walks(walks: Sequence[KeptWalk], history: History, site: SiteMap) -> Evidence | None:
    """Where a later import replaced the survey, the site has changed since the walk, which then shows nothing."""
    if not walks:
        return None
    scans, stored_us, _, _ = distinct_scans(walks, history.scans)
    rows, origins = history.scans.rows, history.origins
    current = np.isin(scans.rows["frame"], [Frame.NONE, site.frame])
    for time_us in np.unique(origins["time_us"][origins["replaces"]]):
        current &= (stored_us > time_us) | (_near(scans.rows, rows[origins["time_us"] == time_us]) == 0)
    return Evidence("test_walks", scans[current], _near(scans.rows[current], rows), lambda: site.layers)


def of_later_survey(history: History) -> Evidence | None:
    """The newest imports where they went over old ground again, with a map of the imports before them."""
    trusted = ~history.origins["contributed"]
    origins = history.origins[trusted]
    # What came before a replacement is no longer a whole survey.
    oldest = origins["number"][origins["replaces"]].max(initial=-1)
    numbers = np.unique(origins["number"][origins["number"] >= oldest])[:0:-1]
    if not len(numbers):
        return None
    scans = history.scans[trusted]
    best, most = None, LEAST_POSITIONS - 1
    # The last import, the last two, the last four, and so on; then all but the first.
    for first in dict.fromkeys([*numbers[2 ** np.arange(len(numbers).bit_length()) - 1], *numbers[-1:]]):
        is_later = origins["number"] >= first
        earlier, later = scans[~is_later], scans[is_later]
        surveyed = _near(later.rows, earlier.rows)
        later, surveyed = later[surveyed != 0], surveyed[surveyed != 0]
        if (count := len(np.unique(positions_of(later)))) > most:
            best = Evidence("later_survey", later, surveyed, _map_of(earlier), earlier)
            most = count
        if most >= _WANTED_POSITIONS:
            break
    return best


def positions_of(scans: Scans) -> Array:
    """Numbers the spots at which scans were taken. Nothing ties together those that know only their room."""
    alone = np.where(scans.rows["frame"] == Frame.NONE, np.arange(len(scans)), -1)
    return group_by(alone, position_groups(scans))[1]


def _map_of(survey: Scans) -> Callable[[], Mapping[Radio, Layer]]:
    @cache
    def layers() -> Mapping[Radio, Layer]:
        try:
            return fit_site(survey).layers
        except InputError:  # it heard nothing
            return {}

    return layers


def _near(rows: Array, survey: Array) -> Array:
    """For each ROW, the bits of the radios that `survey` scanned near it. A label that either lacks is not compared."""
    from radiofix.radiomap.overlap import covered  # SciPy is slow to import

    if not (len(rows) and len(survey)):
        return np.zeros(len(rows), int)
    rows, survey = rows.copy(), survey.copy()
    for label in ("building", "floor"):
        if not (rows[label].any() and survey[label].any()):
            rows[label] = survey[label] = 0
    return covered(rows, survey)


def _contents(parts: Sequence[Scans]) -> Array:
    """Equal numbers for scans with equal levels at one spot; or, with no coordinates, in one room at one time."""
    rows, sums = np.concatenate([part.rows for part in parts]), []
    for part in parts:
        levels = np.round(part.readings["rssi_dbm"] * 10).astype(np.int64)
        # A hash of each reading, summed over the scan. Both wrap round.
        mixed = (part.readings["key"] + levels * 0x2545F4914F6CDD1D) * 0x5851F42D4C957F2D
        sums.append(np.diff(np.append(0, np.cumsum((mixed ^ mixed >> 29) * 0x5851F42D4C957F2D))[part.offsets]))
    room_only = rows["frame"] == Frame.NONE
    spot = *metres_of(rows).round(1).T, rows["place"] * room_only, rows["time_us"] * room_only
    return group_by(np.concatenate(sums), *spot)[1]
