"""A site's list of transmitters and fixed receivers."""

from typing import Annotated

from litestar import Response
from litestar.params import JSONBody, QueryParameter

from radiofix.model.listed import Listed
from radiofix.schemas.accounts import Page
from radiofix.schemas.inventory import InventoryEdit, Stocked
from radiofix.server.calls import MIB, PAGE, SITE, Call, Cursor, Limit, PathName, page_of, route
from radiofix.service.fieldwork import uploads
from radiofix.service.fieldwork.advice import Advice, advice_for
from radiofix.service.surveys.inventory import inventory_of

_INVENTORY = f"{SITE}/inventory"
_TABLE = {"text/csv": (str,), "application/octet-stream": (bytes,)}
_FileName = Annotated[str, QueryParameter(min_length=1, max_length=256, description="Names the import.")]


@route("POST", f"{SITE}/transmitters", "survey", status_code=201, body_bytes=16 * MIB, reads=_TABLE)
async def import_list(
    request: Call, site: PathName, name: _FileName = "upload",
    replace: Annotated[bool, QueryParameter(description="Take off the list what the file lacks.")] = False,
) -> Stocked:  # fmt: skip
    """Locate from a list of transmitters or fixed receivers, creating the site if it is new.

    The table has `id`, a position, and any of `radio`, `floor`, `building`, `z_m`, `name`, `group` and `place`. It is
    stored whole or not at all, as an import that can be undone.
    """
    body = await request.body()
    return await request.worker.side_process.run(uploads.take_list, request.caller, site, name, body, replace)


@route("POST", _INVENTORY, "survey", body_bytes=16 * MIB, reads=_TABLE)
async def stock(request: Call, site: PathName) -> Stocked:
    """Add a table to the inventory, in which a row may give only a name or a group."""
    return await request.worker.side_process.run(uploads.take_names, request.caller, site, await request.body())


@route("GET", _INVENTORY, "survey")
async def inventory(request: Call, site: PathName, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Listed]:
    """The inventory, by id."""
    return page_of(await request.read_site(inventory_of, site), cursor, limit)


@route("GET", f"{_INVENTORY}.csv", "survey", media_type="text/csv")
async def export(request: Call, site: PathName) -> Response[bytes]:
    """The inventory as a table, to edit and send again."""
    headers = {"Content-Disposition": 'attachment; filename="transmitters.csv"'}
    return Response(await request.read_site(uploads.exported_list, site), media_type="text/csv", headers=headers)


@route("PATCH", _INVENTORY, "survey", body_bytes=16 * MIB)
async def edit(request: Call, site: PathName, data: JSONBody[InventoryEdit]) -> Stocked:
    """Add, change or remove lines of the inventory, as an import that can be undone."""
    return await request.worker.side_process.run(uploads.edit_list, request.caller, site, data)


@route("GET", f"{SITE}/advice", "survey")
async def advice(request: Call, site: PathName) -> Advice:
    """The error to expect, where to survey next, and the listed transmitters that seem to be somewhere else."""
    return await request.read_site(advice_for, site)


HANDLERS = [import_list, stock, inventory, export, edit, advice]
