"""Each page is a template and a script of one name. All that it shows comes from the JSON API."""

import asyncio
import hashlib
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import jinja2
from litestar import Response
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromPath
from litestar.response import Redirect

from radiofix.errors import AuthenticationError, NotFoundError
from radiofix.schemas.accounts import Scope
from radiofix.server.calls import Call, PathName, address_of, route, session_of
from radiofix.service import site_access
from radiofix.service.access.callers import Caller
from radiofix.service.access.users import is_installed
from radiofix.service.basemap import Basemap, basemap_of

_HERE = Path(__file__).parent
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'; img-src 'self' data:"
)


class Page(NamedTuple):
    path: str
    name: str
    title: str
    scopes: tuple[Scope, ...]  # any one admits
    section: str


def _of_site(name: str, title: str) -> Page:
    return Page(f"/sites/{{site:str}}/{name}".removesuffix("/overview"), name, title, ("survey",), "site")


PAGES = (
    Page("/live", "live", "Live map", ("track", "assets"), "own"),
    Page("/rules", "rules", "Rules", ("assets",), "own"),
    Page("/history", "history", "History", ("assets",), "own"),
    Page("/zones", "zones", "Zones", ("assets",), "own"),
    Page("/devices", "devices", "Devices", ("account",), "own"),
    Page("/explain", "explain", "Explain", ("locate",), "own"),
    Page("/sites", "sites", "Sites", ("survey",), "work"),
    _of_site("overview", "Overview"),
    _of_site("plans", "Plans"),
    _of_site("inventory", "Inventory"),
    _of_site("places", "Places"),
    _of_site("survey", "Survey"),
    _of_site("import", "Import"),
    _of_site("quality", "Heat maps"),
    _of_site("transmitters", "Transmitters"),
    _of_site("acceptance", "Acceptance"),
    Page("/admin/activity", "activity", "Activity", ("monitor",), "admin"),
    Page("/admin/logs", "logs", "Logs", ("monitor",), "admin"),
    Page("/admin/users", "users", "Users", ("users", "install"), "admin"),
    Page("/admin/assets", "assets", "Assets", ("users",), "admin"),
    Page("/admin/basemap", "basemap", "Map tiles", ("monitor",), "admin"),
    Page("/account", "account", "Account", ("account",), "account"),
)


@cache
def _files() -> dict[str, bytes]:
    """Everything under /static, so that no request's path ever reaches the disk."""
    own, leaflet = _HERE / "static", Path(str(find_spec("xstatic.pkg.leaflet").origin)).parent / "data"  # type: ignore[union-attr]
    files = {path.relative_to(own).as_posix(): path for path in sorted(own.rglob("*")) if path.suffix in _TYPES}
    files |= {name: leaflet / name for name in ("leaflet.js", "leaflet.css")}
    return {name: path.read_bytes() for name, path in files.items()}


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(_HERE / "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals["ui"] = environment.get_template("parts.html").module
    # The address changes with the files, so browsers may keep them for good.
    environment.globals["static"] = f"/static/{hashlib.blake2b(b''.join(_files().values()), digest_size=6).hexdigest()}"
    return environment


def _rendered(request: Call, template: str, status: int = 200, /, **context: Any) -> Response[str]:
    basemap = basemap_of(request.database) if "me" in context else Basemap()
    context |= {"basemap": basemap, "demo": request.worker.settings.demo}
    headers = {"Content-Security-Policy": f"{_POLICY} {basemap.origin}".strip(), "Referrer-Policy": "strict-origin"}
    html = _templates().get_template(f"pages/{template}.html").render(context)
    return Response(html, status_code=status, media_type="text/html", headers=headers)


async def _signed_in(request: Call) -> Caller | None:
    try:
        return await request.worker.authenticate(session_of(request), address_of(request))
    except AuthenticationError:
        return None


async def _show(request: Call, page: Page, site: str | None = None) -> Response[Any]:
    if (caller := await _signed_in(request)) is None:
        return Redirect(f"/signin?next={quote(request.scope['path'])}")
    menu = [each for each in PAGES if not caller.scopes.isdisjoint(each.scopes)]
    context = {"me": caller, "menu": menu, "page": page, "provisional": caller.provisional and "user" in caller.roles}

    def render() -> Response[str]:
        if page not in menu:
            return _rendered(request, "refusal", 403, message="Your roles do not include this page.", **context)
        try:
            if site is not None:
                site_access.require_site(request.database, caller, site)
        except NotFoundError:
            return _rendered(request, "refusal", 404, message=f"No site is named “{site}”.", **context)
        return _rendered(request, page.name, site=site, **context)

    return await asyncio.to_thread(render)


def _handler(page: Page) -> HTTPRouteHandler:
    async def plain(request: Call) -> Response[Any]:
        return await _show(request, page)

    async def of_site(request: Call, site: PathName) -> Response[Any]:
        return await _show(request, page, site)

    declare = route("GET", page.path, public=True, include_in_schema=False)
    return declare(of_site if page.section == "site" else plain)


@route("GET", "/", public=True, include_in_schema=False, status_code=302)
async def home(request: Call) -> Redirect:
    if (caller := await _signed_in(request)) is None:
        return Redirect("/signin")
    installing = "survey" in caller.scopes and ("track" not in caller.scopes or not request.worker.maps.loaded)
    return Redirect("/sites" if installing else "/live")


@route("GET", "/signin", public=True, include_in_schema=False)
def sign_in(request: Call) -> Response[Any]:
    return _rendered(request, "signin") if is_installed(request.database) else Redirect("/setup")


@route("GET", "/setup", public=True, include_in_schema=False)
def set_up(request: Call) -> Response[Any]:
    return Redirect("/signin") if is_installed(request.database) else _rendered(request, "setup")


@route("GET", "/static/{file:path}", public=True, include_in_schema=False)
async def static(file: FromPath[str]) -> Response[bytes]:
    name = file.lstrip("/").partition("/")[2]
    if name not in _files():
        raise NotFoundException
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(_files()[name], media_type=_TYPES[Path(name).suffix], headers=headers)


HANDLERS = [home, sign_in, set_up, static, *map(_handler, PAGES)]
