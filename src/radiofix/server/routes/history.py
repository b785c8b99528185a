"""The history of the assets that are shared with you."""

from litestar.params import JSONBody

from radiofix.schemas import assets as shapes
from radiofix.schemas.accounts import Page
from radiofix.schemas.assets import Dwell, DwellMap, Occupancy, Stop, Visit
from radiofix.server.calls import API, PAGE, Call, Cursor, Limit, PathName, route
from radiofix.server.lists import WHOLE, Format, asked, listed, paged, parameters
from radiofix.server.routes.devices import History
from radiofix.service.history import queries, retention
from radiofix.service.history.retention import Retention


@route("GET", f"{API}/asset-history", "assets", "users")
def days(request: Call) -> Retention:
    """For how many days assets' history is kept."""
    return retention.retention(request.database)


@route("PUT", f"{API}/asset-history", "users")
def set_days(request: Call, data: JSONBody[History]) -> None:
    """Keep assets' history for so many days. 0 turns that off and erases it."""
    retention.set_retention(request.database, request.caller, data.days, was=data.was, confirm=data.confirm)


@route("GET", API + "/me/assets/{asset:str}/track", "assets", query=parameters(shapes.Period))
async def track(
    request: Call, asset: PathName, cursor: Cursor = None, limit: Limit = PAGE, form: Format = "json"
) -> Page[Stop]:
    """Where an asset was between two times."""
    period = asked(request, shapes.Period)
    wanted = shapes.Selection(period.since, period.until, asset)
    return await paged(request, queries.track, wanted, cursor, limit, form, "track")


@route("GET", f"{API}/me/visits", "assets", query=parameters(shapes.VisitQuery))
async def visits(request: Call, cursor: Cursor = None, limit: Limit = PAGE, form: Format = "json") -> Page[Visit]:
    """Assets' visits to places between two times."""
    return await paged(request, queries.visits, asked(request, shapes.VisitQuery), cursor, limit, form, "visits")


@route("GET", f"{API}/me/dwell", "assets", query=parameters(shapes.DwellQuery))
async def dwell(request: Call, cursor: Cursor = None, limit: Limit = WHOLE, form: Format = "json") -> Page[Dwell]:
    """How long assets spent in each place."""
    return await listed(request, queries.dwell, asked(request, shapes.DwellQuery), cursor, limit, form, "dwell")


@route("GET", f"{API}/me/occupancy", "assets", query=parameters(shapes.OccupancyQuery))
async def occupancy(
    request: Call, cursor: Cursor = None, limit: Limit = WHOLE, form: Format = "json"
) -> Page[Occupancy]:
    """How many assets were in each place, step by step."""
    wanted = asked(request, shapes.OccupancyQuery)
    return await listed(request, queries.occupancy, wanted, cursor, limit, form, "occupancy")


@route("GET", f"{API}/me/dwell-map", "assets", query=parameters(shapes.DwellMapQuery))
def dwell_map(request: Call) -> DwellMap:
    """How long assets stood in each square of a site."""
    return queries.dwell_map(request.database, request.caller, asked(request, shapes.DwellMapQuery))


HANDLERS = [days, set_days, track, visits, dwell, occupancy, dwell_map]
