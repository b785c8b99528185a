"""The organisation's carts, vehicles and tags."""

from litestar.params import JSONBody

from radiofix.model.structs import Record
from radiofix.schemas.accounts import NewAsset, Page
from radiofix.schemas.assets import Search
from radiofix.schemas.messages import Asset
from radiofix.server.calls import API, MIB, PAGE, Call, Cursor, Limit, PathName, route
from radiofix.server.lists import Format, asked, listed, parameters
from radiofix.service import Database, assets
from radiofix.service.access.callers import Caller
from radiofix.service.asset_search import find_assets
from radiofix.service.assets import Enrolled, Enrolment


class NewAssets(Record, frozen=True):
    assets: list[NewAsset]


@route("GET", f"{API}/me/assets", "assets", query=parameters(Search))
async def shared(request: Call, cursor: Cursor = None, limit: Limit = PAGE, form: Format = "json") -> Page[Asset]:
    """Find the assets shared with you, and where they are or were."""
    return await listed(request, find_assets, asked(request, Search), cursor, limit, form, "assets")


@route("GET", f"{API}/assets", "users")
def list_assets(request: Call, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Enrolment]:
    """List every asset and its readers."""
    return assets.list_enrolments(request.database, cursor, limit)


@route("POST", f"{API}/assets", "users")
def enrol(request: Call, data: JSONBody[NewAssets]) -> Enrolled:
    """Enrol or update assets, and say who may read their positions."""
    return assets.enrol(request.database, request.caller, data.assets)


def _enrol_csv(database: Database, caller: Caller, body: bytes) -> Enrolled:
    from radiofix.formats.table.lists import read_assets

    return assets.enrol(database, caller, read_assets(body))


@route("POST", f"{API}/asset-imports", "users", body_bytes=16 * MIB, reads={"text/csv": (str,)})
async def enrol_csv(request: Call) -> Enrolled:
    """Enrol or update assets from a CSV file.

    It has a `name` column, and any of `label`, `kind`, `tag` and `readers` (user names, or `user#7` for key 7).
    """
    return await request.worker.side_process.run(_enrol_csv, request.caller, await request.body())


@route("DELETE", API + "/assets/{asset:str}", "users")
def remove(request: Call, asset: PathName) -> None:
    """Remove an asset."""
    assets.remove_asset(request.database, request.caller, asset)


HANDLERS = [shared, list_assets, enrol, enrol_csv, remove]
