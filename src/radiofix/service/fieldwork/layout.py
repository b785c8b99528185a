"""What it takes to draw a site."""

import threading
from collections.abc import Hashable

import msgspec
import numpy as np
from cachetools import LRUCache

from radiofix.model.floors import floor_order
from radiofix.model.frames import ControlPoint
from radiofix.model.ids import NO_TEXT, text_key
from radiofix.model.scans import Frame, Scans
from radiofix.radiomap.outlines import outlined
from radiofix.schemas.edits import Was, require_unchanged
from radiofix.schemas.plans import Outline, Plan
from radiofix.service import Database
from radiofix.service.access.callers import RESTORES, Caller
from radiofix.service.site_access import usable_site
from radiofix.store import Connection, inventory, plans, sites, versions
from radiofix.store.survey import surveys
from radiofix.util.arrays import Array

_CACHED_SCANS = 2_000_000
_positions: LRUCache[Hashable, Scans] = LRUCache(_CACHED_SCANS, lambda each: min(len(each) + 1, _CACHED_SCANS))
_lock = threading.Lock()


class Floor(msgspec.Struct, frozen=True):
    """Null is no floor: outdoors, or a site of one storey.

    `extent` is the west, south, east and north of the survey and the listed transmitters.
    """

    floor: str | None
    scans: int
    extent: list[float] | None


class Layout(msgspec.Struct, frozen=True):
    name: str
    frame: str
    scans: int
    map_is_current: bool
    levels: list[Floor]  # from the bottom up
    plans: list[Plan]
    outlines: list[Outline]
    control_points: list[ControlPoint]
    listed: int  # transmitters that the map has from the inventory


class _Shown(msgspec.Struct, frozen=True):
    plans: list[Plan]
    control_points: list[ControlPoint]


def survey_positions(connection: Connection, site: sites.Site) -> Scans:
    """The survey without its readings, in its drawn places."""
    key = connection.engine, site.id, site.survey_version, versions.current(connection).get(RESTORES)
    with _lock:
        found = _positions.get(key)
    if found is None:
        found = outlined(surveys.positions(connection, site.id), plans.drawn_places(connection, site.id).outlines)
        with _lock:
            _positions[key] = found
    return found


def on_floor(scans: Array, floor: str | None) -> Array:
    """Which of these rows have coordinates there."""
    mask: Array = (scans["floor"] == (text_key(floor) if floor else NO_TEXT)) & (scans["frame"] != Frame.NONE)
    return mask


def layout_of(database: Database, caller: Caller, name: str) -> Layout:
    with database.read() as connection:
        site = usable_site(connection, caller, name)
        survey, floor_plans = survey_positions(connection, site), plans.plans_of(connection, site.id)
        outlines = plans.drawn_places(connection, site.id).outlines
        listed = inventory.in_map(connection, site)
    known = np.concatenate([survey.rows, listed.rows])
    surveyed = np.unique(known["floor"][known["frame"] != Frame.NONE]).tolist()
    planned = list(dict.fromkeys(each.floor for each in floor_plans))
    floors = sorted(
        {
            *planned,
            *(survey.texts.get(key) or listed.texts.get(key) for key in surveyed),
            *(each.floor for each in outlines),
        },
        key=lambda floor: (floor is not None, floor_order(floor or "")),
    )
    # Floors with plans take each other's turns, in the order that the installer gave them.
    turns = iter(planned)
    levels = [_floor(survey.rows, known, next(turns) if floor in planned else floor) for floor in floors]
    return Layout(
        site.name,
        site.frame.label,
        len(survey),
        site.map_is_current,
        levels,
        floor_plans,
        outlines,
        [*site.control_points],
        len(listed),
    )


def require_as_shown(connection: Connection, site: sites.Site, was: Was) -> None:
    """Points that were clicked on a plan mean nothing once that has moved. `was` holds fields of the `Layout`."""
    if was:
        shown = _Shown(plans.plans_of(connection, site.id), [*site.control_points])
        require_unchanged(f"the site {site.name}", shown, was)


def _floor(scans: Array, known: Array, floor: str | None) -> Floor:
    here = known[on_floor(known, floor)]
    extent = [float(end(here[axis])) for end in (np.min, np.max) for axis in ("east", "north")] if len(here) else None
    return Floor(floor, int(on_floor(scans, floor).sum()), extent)
