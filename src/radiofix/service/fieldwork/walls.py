"""Giving a floor its walls, from a file or by drawing."""

from collections.abc import Sequence

import numpy as np

from radiofix.errors import InputError
from radiofix.evaluation.plan_geometry import Similarity
from radiofix.formats.geojson_walls import fitted, read_walls
from radiofix.model.decoder import tidy_label
from radiofix.model.scans import Frame
from radiofix.schemas.edits import Was
from radiofix.schemas.walls import MAX_CORNERS, Wall
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.fieldwork.layout import on_floor, require_as_shown, survey_positions
from radiofix.service.site_access import changing, usable_site
from radiofix.store import Connection, plans, sites, walls

_MARGIN = 1.0  # in widths of the floor's survey: walls further off than this are in another frame


def list_walls(database: Database, caller: Caller, name: str) -> list[Wall]:
    with database.read() as connection:
        return walls.of_site(connection, usable_site(connection, caller, name).id)


def draw_wall(database: Database, caller: Caller, name: str, wall: Wall, was: Was = None) -> None:
    with changing(database, caller, name, "walls.draw", wall.floor or "") as transaction:
        site = sites.get(connection := transaction.connection, name)
        require_as_shown(connection, site, was)
        _save(connection, site, [*walls.of_site(connection, site.id), wall])


def import_walls(
    database: Database, caller: Caller, name: str, geojson: bytes, floor: str | None,
    *, fit: bool = False, obstacles: bool = False,
) -> list[Wall]:  # fmt: skip
    """In place of the floor's. With `fit`, they are stretched over its plan."""
    floor = _label(floor)
    found = read_walls(geojson, floor, obstacles=obstacles)
    with changing(database, caller, name, "walls.import", floor or "") as transaction:
        site = sites.get(connection := transaction.connection, name)
        if fit:
            found = _on_plan(connection, site, found, floor)
        else:
            _require_near_survey(connection, site, found, floor)
        _save(connection, site, [each for each in walls.of_site(connection, site.id) if each.floor != floor] + found)
    return found


def erase_walls(database: Database, caller: Caller, name: str, floor: str | None, *, last: bool = False) -> int:
    """All of the floor's, or only the `last` that it was given. Returns how many."""
    floor = _label(floor)
    with changing(database, caller, name, "walls.erase", floor or "") as transaction:
        site = sites.get(connection := transaction.connection, name)
        before = walls.of_site(connection, site.id)
        erased = set([at for at, each in enumerate(before) if each.floor == floor][-1 if last else 0 :])
        _save(connection, site, [each for at, each in enumerate(before) if at not in erased])
    return len(erased)


def _label(floor: str | None) -> str | None:
    return tidy_label(floor or "") or None


def _save(connection: Connection, site: sites.Site, shapes: Sequence[Wall]) -> None:
    if sum(len(each.corners) for each in shapes) > MAX_CORNERS:
        raise InputError(f"a site's walls have at most {MAX_CORNERS:,} corners; simplify them")
    walls.save(connection, site, shapes)


def _on_plan(connection: Connection, site: sites.Site, found: list[Wall], floor: str | None) -> list[Wall]:
    placed = [each for each in plans.plans_of(connection, site.id) if each.floor == floor and each.placement]
    if len(placed) != 1 or not (plan := placed[0]).placement or site.frame == Frame.WGS84:
        raise InputError(f"fitting needs a site in metres and one plan with a scale on that floor, not {len(placed)}")
    across, corner = Similarity.of(plan.placement)
    return fitted(found, corner, across, 1j * across * plan.height_px / plan.width_px)


def _require_near_survey(connection: Connection, site: sites.Site, found: list[Wall], floor: str | None) -> None:
    """A mistyped floor, or degrees on a site in metres, would otherwise be taken without a word."""
    rows = survey_positions(connection, site).rows
    here, mapped = rows[on_floor(rows, floor)], (rows["frame"] != Frame.NONE).any()
    if not len(here):
        if mapped and floor not in {each.floor for each in plans.plans_of(connection, site.id)}:
            where = f"floor {floor!r}" if floor else "ground without a floor; name the floor"
            raise InputError(f"site {site.name} has no survey or plan of {where} - at `floor`")
        return
    surveyed, corners = np.column_stack([here["east"], here["north"]]), np.concatenate([e.corners for e in found])
    width = np.ptp(surveyed, axis=0).max()
    apart = np.maximum(corners.min(axis=0) - surveyed.max(axis=0), surveyed.min(axis=0) - corners.max(axis=0)).max()
    if width and (apart > _MARGIN * width or np.ptp(corners, axis=0).max() < width / 1000):
        raise InputError(
            f"these walls do not lie where the floor was surveyed; give them in {site.frame.description}, "
            "or stretch them over the floor's plan with `fit=true`"
        )
