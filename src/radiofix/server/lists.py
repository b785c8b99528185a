"""Lists that are asked for by query parameters, and come as pages of JSON or whole as CSV."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from litestar import Response
from litestar.params import QueryParameter

from radiofix.errors import InputError
from radiofix.formats.export.histories import COLUMNS, as_csv
from radiofix.model.validation import convert
from radiofix.schemas.accounts import Page
from radiofix.server.calls import Call, Connection, page_of
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.history.queries import MAX_ROWS

T = TypeVar("T")
S = TypeVar("S", bound=msgspec.Struct)

Format = Annotated[Literal["json", "csv"], QueryParameter(name="format", description="CSV holds the whole list.")]
Pager = Callable[[Database, Caller, S, int | None, int], Page[T]]
# The page of a list that is made whole anyway.
WHOLE = 10_000


def parameters(shape: type[msgspec.Struct]) -> dict[str, Any]:
    return {each.name: each.type for each in msgspec.structs.fields(shape)}


def asked(request: Connection, shape: type[S]) -> S:
    given = {name: request.query_params[name] for name in shape.__struct_fields__ if name in request.query_params}
    return convert(given, shape)


async def paged(
    request: Call, pager: Pager[S, T], wanted: S, cursor: int | None, limit: int, form: str, table: str
) -> Page[T]:
    if form == "json":
        return await asyncio.to_thread(pager, request.database, request.caller, wanted, cursor, limit)
    content = await request.worker.side_process.run(_csv, request.caller, pager, wanted, table)
    headers = {"Content-Disposition": f'attachment; filename="{table}.csv"'}
    return Response(content, media_type="text/csv", headers=headers)  # type: ignore[return-value]


async def listed(
    request: Call, lister: Callable[[Database, Caller, S], Sequence[T]], wanted: S, cursor: int | None, limit: int,
    form: str, table: str,
) -> Page[T]:  # fmt: skip
    return await paged(request, partial(_page, lister), wanted, cursor, limit, form, table)


def _page(
    lister: Callable[[Database, Caller, S], Sequence[T]], database: Database, caller: Caller, wanted: S,
    cursor: int | None, limit: int,
) -> Page[T]:  # fmt: skip
    return page_of(lister(database, caller, wanted), cursor, limit)


def _csv(database: Database, caller: Caller, pager: Pager[S, T], wanted: S, table: str) -> bytes:
    page = pager(database, caller, wanted, None, MAX_ROWS)
    if page.next is not None:
        raise InputError(f"this is over {MAX_ROWS:,} rows; ask for a shorter period - at `since`")
    return as_csv(page.items, COLUMNS[table])
