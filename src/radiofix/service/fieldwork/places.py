"""Listing, drawing, renaming and merging places."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from radiofix.errors import ConflictError, FrameError, InputError, NotFoundError
from radiofix.model.frames import Georeference
from radiofix.model.ids import text_key
from radiofix.model.scans import Frame, Scans
from radiofix.schemas.edits import Was
from radiofix.schemas.plans import Outline
from radiofix.service import Database
from radiofix.service.access.callers import EVENTS, Caller
from radiofix.service.fieldwork.layout import require_as_shown, survey_positions
from radiofix.service.site_access import changing, usable_site
from radiofix.service.surveys.inventory import rename_listed_place
from radiofix.store import Connection, history, inventory, plans, sites, versions, visits
from radiofix.store.survey import surveys, test_walks
from radiofix.util.arrays import group_by

MAX_OUTLINES = 5000
_LARGEST_DEGREES = 0.2  # 20 km; no zone is as small as 20 cm
_FARTHEST_M = 1e5


class Place(msgspec.Struct, frozen=True):
    name: str
    building: str | None
    floor: str | None
    scans: int


class ImportedZones(msgspec.Struct, frozen=True):
    """Of the `zones`, some `replaced` drawn ones. The `skipped` features are not polygons, or have no name."""

    zones: int
    replaced: int
    skipped: int


def list_places(database: Database, caller: Caller, name: str) -> list[Place]:
    with database.read() as connection:
        site = usable_site(connection, caller, name)
        survey, outlines = survey_positions(connection, site), plans.drawn_places(connection, site.id).outlines
        listed = [each.position for each in inventory.of_site(connection, site.id)]
    labels = survey.rows[survey.rows["place"] != 0][["place", "building", "floor"]]
    firsts, groups = group_by(labels["place"], labels["building"], labels["floor"])
    counts: Counter[tuple[str, ...]] = Counter()
    for keys, count in zip(labels[firsts].tolist(), np.bincount(groups).tolist(), strict=True):
        counts[tuple(survey.texts.get(key, "") for key in keys)] = count
    named = {(each.place, each.floor or "") for each in outlines} | {
        (at.place, at.floor or "") for at in listed if at.place
    }
    empty = named - {(place, floor) for place, _, floor in counts}
    counts.update({(place, "", floor): 0 for place, floor in empty})
    return [Place(place, building or None, floor or None, n) for (place, building, floor), n in sorted(counts.items())]


def draw_place(
    database: Database, caller: Caller, name: str, outline: Outline, *, extend: bool = False, was: Was = None
) -> None:
    """With `extend`, the outline may take the name of a place that the site has, and become part of that."""
    import shapely

    if not shapely.Polygon(outline.corners).is_valid:
        raise InputError("an outline must enclose an area, and not cross itself - at `corners`")
    with changing(database, caller, name, "place.draw", outline.place) as transaction:
        site = sites.get(connection := transaction.connection, name)
        require_as_shown(connection, site, was)
        outlines = plans.drawn_places(connection, site.id).outlines
        if not extend and text_key(outline.place) in _names(connection, site, outlines):
            raise ConflictError(
                f"there is already a place named {outline.place!r}; choose another name, or `extend=true` - at `place`"
            )
        _save_more(connection, site, [*outlines, outline])


def import_zones(
    database: Database, caller: Caller, name: str, body: bytes, floor: str | None, name_property: str | None
) -> ImportedZones:
    """From GeoJSON, all or none. A zone replaces the outlines that have its name on its floor."""
    from radiofix.formats.zones import read_zones

    outlines, skipped = read_zones(body, floor, name_property)
    with changing(database, caller, name, "place.import", f"{len(outlines):,} outlines") as transaction:
        site = sites.get(connection := transaction.connection, name)
        survey = Scans.concatenate([survey_positions(connection, site), inventory.in_map(connection, site)])
        outlines = _on_floors(_in_frame(outlines, site, survey), survey)
        labels = {(each.place, each.floor) for each in outlines}
        before = plans.drawn_places(connection, site.id).outlines
        kept = [each for each in before if (each.place, each.floor) not in labels]
        _save_more(connection, site, [*kept, *outlines])
    names = {place for place, _ in labels}
    return ImportedZones(len(names), len(names & {each.place for each in before}), skipped)


def _save_more(connection: Connection, site: sites.Site, outlines: list[Outline]) -> None:
    if len(outlines) > MAX_OUTLINES:
        raise ConflictError(f"a site holds at most {MAX_OUTLINES:,} outlines")
    plans.save_places(connection, site, outlines)


def _in_frame(outlines: list[Outline], site: sites.Site, survey: Scans) -> list[Outline]:
    """GeoJSON is in degrees, but drawing programs also write a plan's metres. The zones' size tells which."""
    corners = [np.array(each.corners) for each in outlines]
    low, high = np.min([each.min(0) for each in corners], 0), np.max([each.max(0) for each in corners], 0)
    on_globe = (np.maximum(-low, high) <= (180, 90)).all()
    small = on_globe and max(np.ptp(each, axis=0).max() for each in corners) < _LARGEST_DEGREES
    if site.frame == Frame.WGS84:
        spots = np.column_stack([survey.rows["east"], survey.rows["north"]])
        if not (small or (on_globe and ((spots >= low) & (spots <= high)).all(axis=1).any())):
            raise FrameError(f"{site.name} is in degrees, and these zones are not longitudes and latitudes near it")
    elif small:
        if not site.control_points:
            raise FrameError(f"these zones are in degrees, and {site.name} is not; georeference it, or give metres")
        plane = Georeference(site.control_points).plane
        corners = [np.column_stack(plane.to_local(each[:, 1], each[:, 0])).round(3) for each in corners]
        if not all((np.abs(each) < _FARTHEST_M).all() for each in corners):
            raise FrameError(f"these zones are far from {site.name}; GeoJSON has the longitude first")
    return [Outline(each.place, at.tolist(), each.floor) for each, at in zip(outlines, corners, strict=True)]


def _on_floors(outlines: list[Outline], survey: Scans) -> list[Outline]:
    """A zone with no floor would never be entered on a site whose scans all have one."""
    floors = [survey.texts.get(key) for key in np.unique(survey.rows["floor"]).tolist()]
    if not floors or None in floors or all(each.floor for each in outlines):
        return outlines
    if len(floors) > 1:
        raise InputError(f"say which floor the zones are on: {', '.join(sorted(map(str, floors))[:20])} - at `floor`")
    return [Outline(each.place, each.corners, each.floor or floors[0]) for each in outlines]


def require_place(connection: Connection, site: sites.Site, place: str) -> None:
    if text_key(place) not in _names(connection, site, plans.drawn_places(connection, site.id).outlines):
        raise NotFoundError(f"site {site.name} has no place named {place!r} - at `place`")


def erase_outlines(database: Database, caller: Caller, name: str, place: str) -> None:
    """The scans within them go back to their own labels."""
    with changing(database, caller, name, "place.erase", place) as transaction:
        site = sites.get(connection := transaction.connection, name)
        outlines = plans.drawn_places(connection, site.id).outlines
        if len(kept := [each for each in outlines if each.place != place]) == len(outlines):
            raise NotFoundError(f"site {name} has no outline of {place!r}")
        plans.save_places(connection, site, kept)


def rename_place(database: Database, caller: Caller, name: str, place: str, new_name: str, merge: bool) -> None:
    """In outlines, scans, the inventory, visits and rules alike. With `merge`, the new name may be another place's."""
    old_key, new_key = text_key(place), text_key(new_name)
    action = "place.merge" if merge else "place.rename"
    with changing(database, caller, name, action, f"{place} to {new_name}") as transaction:
        site = sites.get(connection := transaction.connection, name)
        outlines = plans.drawn_places(connection, site.id).outlines
        known = _names(connection, site, outlines)
        if old_key not in known:
            raise NotFoundError(f"site {name} has no place named {place!r}")
        if new_key in known - {old_key} and not merge:
            raise ConflictError(f"there is already a place named {new_name!r}; merge them instead")
        surveys.rename_place(connection, site.id, place, new_name)
        for walk_id, scans in test_walks.scans_of(connection, site.id).items():
            if (which := scans.rows["place"] == old_key).any():
                (renamed := scans.rows.copy())["place"][which] = new_key
                texts = {**scans.texts, new_key: new_name}
                test_walks.overwrite(connection, walk_id, replace(scans, rows=renamed, texts=texts))
        outlines = [Outline(new_name, each.corners, each.floor) if each.place == place else each for each in outlines]
        rename_listed_place(connection, site, place, new_name)
        plans.save_places(connection, site, outlines, rewritten=True)
        versions.advance(connection, EVENTS)  # no visit begins or ends meanwhile
        visits.rename_place(connection, site.id, place, new_name)
        history.rename_place(connection, site.id, place, new_name)


def _names(connection: Connection, site: sites.Site, outlines: Sequence[Outline]) -> set[int]:
    """The keys of the site's places, drawn, listed or surveyed."""
    named = [each.place for each in outlines] + [each.position.place for each in inventory.of_site(connection, site.id)]
    return {*surveys.positions(connection, site.id).rows["place"].tolist(), *map(text_key, filter(None, named))}
