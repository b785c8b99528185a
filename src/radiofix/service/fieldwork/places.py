"""Listing, drawing, renaming and merging places."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from radiofix.errors import ConflictError, InputError, NotFoundError
from radiofix.model.ids import text_key
from radiofix.schemas.edits import Was
from radiofix.schemas.plans import Outline
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.fieldwork.layout import require_as_shown, survey_positions
from radiofix.service.site_access import changing, usable_site
from radiofix.store import Connection, plans, sites
from radiofix.store.survey import surveys, test_walks
from radiofix.util.arrays import group_by

MAX_OUTLINES = 5000


class Place(msgspec.Struct, frozen=True):
    name: str
    building: str | None
    floor: str | None
    scans: int


def list_places(database: Database, caller: Caller, name: str) -> list[Place]:
    with database.read() as connection:
        site = usable_site(connection, caller, name)
        survey, outlines = survey_positions(connection, site), plans.drawn_places(connection, site.id).outlines
    labels = survey.rows[survey.rows["place"] != 0][["place", "building", "floor"]]
    firsts, groups = group_by(labels["place"], labels["building"], labels["floor"])
    counts: Counter[tuple[str, ...]] = Counter()
    for keys, count in zip(labels[firsts].tolist(), np.bincount(groups).tolist(), strict=True):
        counts[tuple(survey.texts.get(key, "") for key in keys)] = count
    empty = {(each.place, each.floor or "") for each in outlines} - {(place, floor) for place, _, floor in counts}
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
        if len(outlines := plans.drawn_places(connection, site.id).outlines) >= MAX_OUTLINES:
            raise ConflictError(f"a site holds at most {MAX_OUTLINES:,} outlines")
        if not extend and text_key(outline.place) in _names(connection, site, outlines):
            raise ConflictError(
                f"there is already a place named {outline.place!r}; choose another name, or `extend=true` - at `place`"
            )
        plans.save_places(connection, site, [*outlines, outline])


def erase_outlines(database: Database, caller: Caller, name: str, place: str) -> None:
    """The scans within them go back to their own labels."""
    with changing(database, caller, name, "place.erase", place) as transaction:
        site = sites.get(connection := transaction.connection, name)
        outlines = plans.drawn_places(connection, site.id).outlines
        if len(kept := [each for each in outlines if each.place != place]) == len(outlines):
            raise NotFoundError(f"site {name} has no outline of {place!r}")
        plans.save_places(connection, site, kept)


def rename_place(database: Database, caller: Caller, name: str, place: str, new_name: str, merge: bool) -> None:
    """In outlines, survey scans and test walks alike. With `merge`, the new name may be another place's."""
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
        plans.save_places(connection, site, outlines, rewritten=True)


def _names(connection: Connection, site: sites.Site, outlines: Sequence[Outline]) -> set[int]:
    """The keys of the site's places, drawn or surveyed."""
    return {*surveys.positions(connection, site.id).rows["place"].tolist(), *(text_key(e.place) for e in outlines)}
