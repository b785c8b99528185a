"""Filling a site's radio map."""

import asyncio
from collections.abc import Iterator
from typing import Annotated

from litestar.params import QueryParameter
from litestar.response import Stream

from radiofix.model.decoder import Notes
from radiofix.model.scans import Scans
from radiofix.runtime.locate_requests import observe
from radiofix.schemas.accounts import Page
from radiofix.schemas.messages import ScanList, Stored, decode_lines, decode_scans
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
from radiofix.service import site_access
from radiofix.service.surveys.contributions import MAX_UPLOAD_SCANS, contribute_bytes, require_to_contribute
from radiofix.service.surveys.imports import Import, list_imports

_JSON_LINES = ("application/x-ndjson", "application/jsonl")


def _document(body: bytes, notes: Notes) -> Scans:
    return decode_scans(body, notes, MAX_UPLOAD_SCANS)[0]


def _lines(body: bytes, notes: Notes) -> Scans:
    return decode_lines(body, notes, MAX_UPLOAD_SCANS)


@route(
    "POST", f"{SITE}/scans", "survey", "contribute", status_code=201, body_bytes=64 * MIB,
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
    """
    await asyncio.to_thread(require_to_contribute, request.database, request.caller, site)
    body = await request.body()
    job = request.caller, site, body, _lines if request.content_type[0] in _JSON_LINES else _document, source, replace
    if len(body) <= SMALL_BODY_BYTES:
        stored, sample = await asyncio.to_thread(contribute_bytes, request.database, *job)
    else:
        stored, sample = await request.worker.side_process.run(contribute_bytes, *job)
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
