"""Filling a site's radio map."""

import asyncio
from collections.abc import Iterator
from typing import Annotated

from litestar.params import QueryParameter
from litestar.response import Stream

from radiofix.runtime.locate_requests import observe
from radiofix.schemas.accounts import Page
from radiofix.schemas.messages import ScanList, Stored
from radiofix.server.calls import (
    MIB,
    PAGE,
    SITE,
    SMALL_BODY_BYTES,
    Call,
    Cursor,
    Limit,
    PathId,
    PathName,
    page_of,
    route,
)
from radiofix.server.received_files import received
from radiofix.service import site_access
from radiofix.service.surveys.contributions import (
    MAX_PIECE_BYTES,
    MAX_UPLOAD_BYTES,
    contribute_bytes,
    import_lines,
    require_to_contribute,
)
from radiofix.service.surveys.imports import Import, list_imports

_JSON_LINES = ("application/x-ndjson", "application/jsonl")
_FEW_LINES_BYTES = SMALL_BODY_BYTES // 8  # they may be gzipped


@route(
    "POST", f"{SITE}/scans", "survey", "contribute", status_code=201, body_bytes=MAX_PIECE_BYTES,
    reads={"application/json": (ScanList,)},
)  # fmt: skip
async def upload(
    request: Call,
    site: PathName,
    source: Annotated[str, QueryParameter(description="Names the import.")] = "",
    replace: Annotated[bool, QueryParameter(description="Stop using older scans where these were taken.")] = False,
) -> Stored:
    """Store survey scans.

    They are stored durably before the answer, all or none, and used within seconds. A surveyor's upload creates the
    site if it is new. The body may also be JSON Lines, as `application/x-ndjson`, and either may be gzipped.
    A surveyor's JSON Lines may be 4 GiB, and any other body 64 MiB.
    """
    await asyncio.to_thread(require_to_contribute, request.database, request.caller, site)
    job, lines = (request.caller, site, source, replace), request.content_type[0] in _JSON_LINES
    side_process = request.worker.side_process
    if lines and "upload" in request.caller.scopes:
        async with received(request, MAX_UPLOAD_BYTES) as path:
            return await side_process.run_if(path.stat().st_size > _FEW_LINES_BYTES, import_lines, *job, path)
    body = await request.body()
    stored, sample = await side_process.run_if(len(body) > SMALL_BODY_BYTES, contribute_bytes, *job, body, lines)
    observe(request.worker, request.caller, site, sample)
    return stored


@route("GET", f"{SITE}/scans", "survey", media_type="application/gzip")
async def export(request: Call, site: PathName) -> Stream:
    """A site's survey scans, as gzipped JSON Lines."""
    path = await request.read_site(site_access.export, site)

    def parts() -> Iterator[bytes]:
        try:
            with path.open("rb") as file:
                while part := file.read(MIB):
                    yield part
        finally:
            path.unlink()

    headers = {"Content-Disposition": 'attachment; filename="survey.jsonl.gz"'}
    return Stream(parts(), media_type="application/gzip", headers=headers)


@route("GET", f"{SITE}/imports", "survey")
def imports(request: Call, site: PathName, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Import]:
    """List a site's imports."""
    site_access.require_site(request.database, request.caller, site)
    return page_of(list_imports(request.database, site), cursor, limit)


@route("DELETE", SITE + "/imports/{import_id:int}", "survey")
async def undo(request: Call, site: PathName, import_id: PathId) -> dict[str, int]:
    """Undo an import.

    Scans that another import also holds stay. The answer counts those `removed`.
    """
    return {"removed": await request.worker.side_process.run(site_access.undo, request.caller, site, import_id)}


HANDLERS = [upload, export, imports, undo]
