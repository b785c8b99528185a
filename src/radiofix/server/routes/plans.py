"""Drawing a site: its floor plans and places."""

import asyncio
from typing import Annotated

from litestar import Response
from litestar.params import JSONBody, QueryParameter
from msgspec import Meta

from radiofix.errors import InputError
from radiofix.model.structs import Record, Text
from radiofix.model.validation import convert
from radiofix.schemas.accounts import Page, RowId
from radiofix.schemas.edits import Was
from radiofix.schemas.plans import Attached, Outline, Plan, PlanChange, PlanSettings, Title
from radiofix.server.calls import MIB, PAGE, SITE, Call, Cursor, Limit, PathId, PathName, page_of, route
from radiofix.service.fieldwork import places, plan_changes, plans
from radiofix.service.fieldwork.layout import Layout, layout_of
from radiofix.service.fieldwork.places import ImportedZones, Place
from radiofix.service.site_access import require_site

_PLAN = SITE + "/plans/{plan:int}"
_Label = Annotated[str, QueryParameter(max_length=256)]


class PlanOrder(Record, frozen=True):
    plans: Annotated[list[RowId], Meta(max_length=plans.MAX_PLANS)]
    was: Was = None


class NewOutline(Outline, frozen=True):
    extend: Annotated[bool, Meta(description="Allow the name of another place, and become a part of it.")] = False
    was: Was = None


class Renaming(Record, frozen=True):
    place: Text
    name: Title
    merge: Annotated[bool, Meta(description="Allow the name of another place, and become one with it.")] = False


@route("GET", f"{SITE}/layout", "locate", "survey", "assets")
def layout(request: Call, site: PathName) -> Layout:
    """What it takes to draw a site: its floors, plans and drawn places."""
    return layout_of(request.database, request.caller, site)


@route(
    "POST",
    f"{SITE}/plans",
    "survey",
    status_code=201,
    body_bytes=48 * MIB,
    reads={"application/octet-stream": (bytes,)},
)
async def add_plan(
    request: Call,
    site: PathName,
    name: _Label = "Plan",
    floor: _Label = "",
    building: _Label = "",
    page: Annotated[int, QueryParameter(ge=1, le=100_000, description="Of a PDF.")] = 1,
) -> Plan:
    """Add a floor plan.

    The body is a PNG, JPEG, WebP, GIF, TIFF, BMP or PDF file.
    """
    labels = {"name": name.strip(), "floor": floor.strip() or None, "building": building.strip() or None}
    settings = convert(labels, PlanSettings)
    await asyncio.to_thread(require_site, request.database, request.caller, site)
    picture = await request.worker.side_process.run(plans.read_plan, await request.body(), page)
    if await _has_left(request):
        raise InputError("the upload was cancelled")
    return await asyncio.to_thread(plans.add_plan, request.database, request.caller, site, settings, picture)


async def _has_left(request: Call) -> bool:
    """Once a request's body has been read, all that can follow is the end of its connection."""
    try:
        return (await asyncio.wait_for(request.receive(), 0.01))["type"] == "http.disconnect"
    except TimeoutError:
        return False


@route("GET", f"{_PLAN}/picture", "locate", "survey", "assets", media_type="image/webp")
def picture(request: Call, site: PathName, plan: PathId) -> Response[bytes]:
    """A plan's picture. Browsers keep it, so add its `digest` as a query."""
    data = plans.picture_of(request.database, request.caller, site, plan)
    return Response(data, media_type="image/webp", headers={"Cache-Control": "private, max-age=86400"})


@route("PUT", _PLAN, "survey")
async def change_plan(
    request: Call,
    site: PathName,
    plan: PathId,
    data: JSONBody[PlanChange],
    preview: Annotated[bool, QueryParameter(description="Store nothing.")] = False,
) -> list[Attached]:
    """Name, scale or move a plan.

    What was drawn, tapped or aligned on it goes with it. The answer lists that, and what stayed behind.
    """
    job = plan_changes.preview_change if preview else plan_changes.change_plan
    return await asyncio.to_thread(job, request.database, request.caller, site, plan, data)


@route("DELETE", _PLAN, "survey")
def remove_plan(request: Call, site: PathName, plan: PathId) -> None:
    """Remove a plan."""
    plans.remove_plan(request.database, request.caller, site, plan)


@route("PUT", f"{SITE}/plan-order", "survey")
def order_plans(request: Call, site: PathName, data: JSONBody[PlanOrder]) -> None:
    """Put the plans in order, from the bottom up."""
    plans.order_plans(request.database, request.caller, site, data.plans, data.was)


@route("GET", f"{SITE}/places", "locate", "survey")
def list_places(request: Call, site: PathName, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Place]:
    """List a site's places, drawn or named by its survey."""
    return page_of(places.list_places(request.database, request.caller, site), cursor, limit)


@route("PATCH", f"{SITE}/places", "survey")
async def rename_place(request: Call, site: PathName, data: JSONBody[Renaming]) -> None:
    """Rename a place, or merge it into another."""
    await request.worker.side_process.run(places.rename_place, request.caller, site, data.place, data.name, data.merge)


@route("POST", f"{SITE}/outlines", "survey")
def draw_place(request: Call, site: PathName, data: JSONBody[NewOutline]) -> None:
    """Draw a place, or a further part of one."""
    outline = Outline(data.place, data.corners, data.floor)
    places.draw_place(request.database, request.caller, site, outline, extend=data.extend, was=data.was)


@route("POST", f"{SITE}/zone-imports", "survey", body_bytes=16 * MIB, reads={"application/geo+json": (bytes,)})
async def import_zones(
    request: Call,
    site: PathName,
    floor: Annotated[str | None, QueryParameter(max_length=256, description="For features that name none.")] = None,
    name_property: Annotated[str | None, QueryParameter(max_length=256, description="Default: `name`.")] = None,
) -> ImportedZones:
    """Draw places from the named polygons of a GeoJSON file.

    A zone replaces the outlines that have its name on its floor.
    """
    await asyncio.to_thread(require_site, request.database, request.caller, site)
    body = await request.body()
    return await request.worker.side_process.run(places.import_zones, request.caller, site, body, floor, name_property)


@route("DELETE", f"{SITE}/outlines", "survey")
def erase_outlines(request: Call, site: PathName, place: _Label) -> None:
    """Erase a place's outlines."""
    places.erase_outlines(request.database, request.caller, site, place)


HANDLERS = [
    layout, add_plan, picture, change_plan, remove_plan, order_plans, list_places, rename_place, draw_place,
    import_zones, erase_outlines,
]  # fmt: skip
