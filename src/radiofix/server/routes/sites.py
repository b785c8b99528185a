"""Looking at and managing sites."""

from functools import partial
from typing import Annotated

from litestar.params import JSONBody
from msgspec import Meta

from radiofix.model.frames import ControlPoint
from radiofix.model.structs import Record
from radiofix.schemas.accounts import Name, Page
from radiofix.schemas.edits import Was
from radiofix.server.calls import API, PAGE, SITE, Call, Cursor, Limit, PathName, page_of, route
from radiofix.service import site_access
from radiofix.service.fieldwork import plans
from radiofix.service.fieldwork.plans import Georeferencing
from radiofix.service.maps.details import SiteDetails, describe_site
from radiofix.service.site_access import Policy
from radiofix.service.sites import SiteSummary


class NewName(Record, frozen=True):
    name: Name


class ControlPoints(Record, frozen=True):
    points: Annotated[list[ControlPoint], Meta(min_length=2, max_length=1000)]
    was: Was = None


@route("GET", f"{API}/sites", "locate", "survey", "upload")
def list_sites(request: Call, cursor: Cursor = None, limit: Limit = PAGE) -> Page[SiteSummary]:
    """List the sites."""
    return page_of(site_access.list_sites(request.database, request.caller), cursor, limit)


@route("POST", f"{API}/sites", "survey", status_code=201)
def create(request: Call, data: JSONBody[NewName]) -> NewName:
    """Make an empty site."""
    site_access.create(request.database, request.caller, data.name)
    return data


@route("GET", SITE, "locate", "survey")
async def show(request: Call, site: PathName) -> SiteDetails:
    """Describe a site and its map."""
    return await request.read_site(partial(describe_site, build=False), site)


@route("PATCH", SITE, "survey")
def rename(request: Call, site: PathName, data: JSONBody[NewName]) -> None:
    """Rename a site."""
    site_access.rename(request.database, request.caller, site, data.name)


@route("DELETE", SITE, "survey")
def delete(request: Call, site: PathName) -> None:
    """Delete a site with all its survey scans."""
    site_access.delete(request.database, request.caller, site)


@route("PUT", f"{SITE}/georeference", "survey")
def georeference(request: Call, site: PathName, data: JSONBody[ControlPoints]) -> Georeferencing:
    """Tie a local site to the globe, so that it answers in both frames."""
    fit = plans.georeference(request.database, request.caller, site, data.points, data.was)
    assert fit is not None
    return fit


@route("DELETE", f"{SITE}/georeference", "survey")
def clear_georeference(request: Call, site: PathName) -> None:
    """Remove a site's georeference."""
    plans.georeference(request.database, request.caller, site, [])


@route("GET", f"{SITE}/policy", "survey")
def policy(request: Call, site: PathName) -> Policy:
    """What a site allows."""
    return site_access.policy_of(request.database, request.caller, site)


@route("PUT", f"{SITE}/policy", "install")
def set_policy(request: Call, site: PathName, data: JSONBody[Policy]) -> None:
    """Say what a site allows."""
    site_access.set_policy(request.database, request.caller, site, data)


HANDLERS = [
    list_sites,
    create,
    show,
    rename,
    delete,
    georeference,
    clear_georeference,
    policy,
    set_policy,
]
