"""A site's walls, which tracks do not cross."""

import asyncio
from typing import Annotated, Any

from litestar.params import JSONBody, QueryParameter

from radiofix.formats.geojson_walls import MAX_GEOJSON_BYTES
from radiofix.schemas.accounts import Page
from radiofix.schemas.edits import Was
from radiofix.schemas.walls import Wall
from radiofix.server.calls import SITE, Call, PathName, route
from radiofix.service.fieldwork import walls

_WALLS = f"{SITE}/walls"
_Floor = Annotated[str, QueryParameter(max_length=256, description="Default: ground that has no floor.")]


class NewWall(Wall, frozen=True):
    was: Was = None


@route("GET", _WALLS, "locate", "survey")
def list_walls(request: Call, site: PathName) -> Page[Wall]:
    """List a site's walls, obstacles and walkable areas."""
    return Page(walls.list_walls(request.database, request.caller, site), None)


@route("POST", _WALLS, "survey")
def draw_wall(request: Call, site: PathName, data: JSONBody[NewWall]) -> None:
    """Add a wall, an obstacle or a walkable area."""
    walls.draw_wall(request.database, request.caller, site, Wall(data.kind, data.corners, data.floor), data.was)


@route("PUT", _WALLS, "survey", body_bytes=MAX_GEOJSON_BYTES, reads={"application/geo+json": (dict[str, Any],)})
async def import_walls(
    request: Call,
    site: PathName,
    floor: _Floor = "",
    fit: Annotated[bool, QueryParameter(description="Stretch them over the floor's plan.")] = False,
    obstacles: Annotated[bool, QueryParameter(description="No polygon is walkable.")] = False,
) -> Page[Wall]:
    """Replace a floor's walls with those of a GeoJSON file."""
    given = request.database, request.caller, site, await request.body(), floor
    return Page(await asyncio.to_thread(walls.import_walls, *given, fit=fit, obstacles=obstacles), None)


@route("DELETE", _WALLS, "survey")
def erase_walls(
    request: Call,
    site: PathName,
    floor: _Floor = "",
    last: Annotated[bool, QueryParameter(description="Only the one that was added last.")] = False,
) -> None:
    """Erase a floor's walls."""
    walls.erase_walls(request.database, request.caller, site, floor, last=last)


HANDLERS = [list_walls, draw_wall, import_walls, erase_walls]
