"""Surveying and proving a site: files, timed taps, heat maps and acceptance."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any, get_type_hints

from litestar.params import JSONBody, QueryParameter

from radiofix.evaluation.heat_grid import Heat
from radiofix.evaluation.metrics import Metrics
from radiofix.formats.options import ReadOptions
from radiofix.formats.preview import Preview
from radiofix.model.structs import Scan
from radiofix.schemas.accounts import Page
from radiofix.server.calls import PAGE, SITE, Call, Cursor, Limit, PathId, PathName, route
from radiofix.server.received_files import received
from radiofix.service.fieldwork import acceptance, heat_maps, taps, uploads
from radiofix.service.fieldwork.acceptance import Acceptance, Walk
from radiofix.service.fieldwork.heat_maps import ErrorHeat
from radiofix.service.fieldwork.taps import Joined, NewTaps, TapLog
from radiofix.service.fieldwork.uploads import MAX_WALK_BYTES, File, Taken, Use
from radiofix.service.site_access import require_site
from radiofix.service.surveys.contributions import MAX_UPLOAD_BYTES

_TAP_LOG = SITE + "/tap-logs/{log:int}"
_READING = get_type_hints(ReadOptions, include_extras=True)
_REPEATABLE = ("column", "country")
_TAKES_A_FILE: dict[str, Any] = {
    "reads": {"application/octet-stream": (bytes,)},
    "query": _READING,
}
_FileName = Annotated[str, QueryParameter(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f]*$")]
_Floor = Annotated[str | None, QueryParameter(max_length=256, description="Default: the scans that have none.")]


@asynccontextmanager
async def _file(request: Call, site: str, name: str, limit: int = MAX_UPLOAD_BYTES) -> AsyncIterator[File]:
    await asyncio.to_thread(require_site, request.database, request.caller, site)
    query = request.query_params
    given = {each: query.getall(each) if each in _REPEATABLE else query[each] for each in _READING if each in query}
    options = ReadOptions.of(**given)
    async with received(request, limit) as path:
        yield File(name, path, options)


@route("POST", f"{SITE}/file-previews", "survey", settle=False, **_TAKES_A_FILE)
async def preview_file(request: Call, site: PathName, name: _FileName = "upload") -> Preview:
    """What a file of scans holds, as this site would store it. Nothing is stored."""
    async with _file(request, site, name) as file:
        return await request.worker.side_process.run(uploads.preview_file, site, file)


@route("POST", f"{SITE}/files", "survey", **_TAKES_A_FILE)
async def take_file(
    request: Call, site: PathName, name: _FileName = "upload", use: Annotated[Use, QueryParameter()] = "survey"
) -> Taken:
    """Store a file of scans.

    It may have any layout that `radiofix import` reads. A `replacement` takes older scans out of the map where its own
    were taken. A `test` walk stays out of the map.
    """
    async with _file(request, site, name, MAX_WALK_BYTES if use == "test" else MAX_UPLOAD_BYTES) as file:
        return await request.worker.side_process.run(uploads.take_file, request.caller, site, file, use)


@route("GET", f"{SITE}/tap-logs", "survey")
def list_tap_logs(request: Call, site: PathName, cursor: Cursor = None, limit: Limit = PAGE) -> Page[TapLog]:
    """List the logs of timed taps, newest first."""
    return taps.list_tap_logs(request.database, request.caller, site, cursor, limit)


@route("POST", f"{SITE}/tap-logs", "survey", status_code=201, settle=False)
def add_taps(request: Call, site: PathName, data: JSONBody[NewTaps]) -> TapLog:
    """Start a log of timed taps."""
    return taps.save_taps(request.database, request.caller, site, data)


@route("GET", _TAP_LOG, "survey")
async def tap_log(request: Call, site: PathName, log: PathId) -> TapLog:
    """A log of taps, and how far its scans have come."""
    return await asyncio.to_thread(taps.tap_log, request.database, request.caller, site, log)


@route("PUT", _TAP_LOG, "survey", settle=False)
def replace_taps(request: Call, site: PathName, log: PathId, data: JSONBody[NewTaps]) -> TapLog:
    """Replace a log's taps."""
    return taps.save_taps(request.database, request.caller, site, data, log)


@route("DELETE", _TAP_LOG, "survey")
def remove_taps(request: Call, site: PathName, log: PathId) -> None:
    """Remove a log of taps. Scans that were joined to it stay."""
    taps.remove_taps(request.database, request.caller, site, log)


@route("POST", f"{_TAP_LOG}/scans", "survey", **_TAKES_A_FILE)
async def join_scans(
    request: Call,
    site: PathName,
    log: PathId,
    name: _FileName = "upload",
    offset_s: Annotated[float, QueryParameter(ge=-1e6, le=1e6, description="Added to the scans' times.")] = 0.0,
) -> Joined:
    """Give a file of timed scans their positions from a log of taps, and store them.

    Joining again replaces what the last join stored.
    """
    async with _file(request, site, name, MAX_WALK_BYTES) as file:
        return await request.worker.side_process.run(uploads.join_file, request.caller, site, log, file, offset_s)


@route("GET", f"{SITE}/heat/coverage", "survey")
def coverage(request: Call, site: PathName, floor: _Floor = None) -> Heat:
    """How many survey scans each part of a floor has, and its widest gaps."""
    return heat_maps.coverage(request.database, request.caller, site, floor)


@route("GET", f"{SITE}/heat/signal", "survey")
async def signal(
    request: Call,
    site: PathName,
    floor: _Floor = None,
    transmitter: Annotated[str | None, QueryParameter(max_length=256, description="Default: the strongest.")] = None,
) -> Heat:
    """A transmitter's mean level in dBm over a floor."""
    return await request.worker.side_process.run(heat_maps.signal, request.caller, site, floor, transmitter)


@route("GET", f"{SITE}/heat/error", "survey")
def errors(request: Call, site: PathName, floor: _Floor = None) -> ErrorHeat:
    """The mean error in metres over a floor at the last cross-validation, and its worst spots."""
    return heat_maps.errors(request.database, request.caller, site, floor)


@route("POST", f"{SITE}/cross-validation", "survey", settle=False)
async def cross_validate(request: Call, site: PathName) -> Metrics:
    """Cross-validate the survey. It takes about five times as long as building the map."""
    return await request.worker.side_process.run(heat_maps.cross_validate, request.caller, site)


@route("GET", f"{SITE}/test-walks", "survey")
def list_test_walks(request: Call, site: PathName) -> Page[Walk]:
    """List the test walks."""
    return acceptance.list_test_walks(request.database, request.caller, site)


@route("GET", SITE + "/imports/{import_id:int}/scans", "survey")
def import_scans(request: Call, site: PathName, import_id: PathId) -> Page[Scan]:
    """The scans of an import of up to 10,000."""
    return Page(list(uploads.stored_scans(request.database, request.caller, site, import_id, test=False)))


@route("GET", SITE + "/test-walks/{walk:int}/scans", "survey")
def test_walk_scans(request: Call, site: PathName, walk: PathId) -> Page[Scan]:
    """The scans of a test walk of up to 10,000."""
    return Page(list(uploads.stored_scans(request.database, request.caller, site, walk, test=True)))


@route("DELETE", SITE + "/test-walks/{walk:int}", "survey")
def remove_test_walk(request: Call, site: PathName, walk: PathId) -> None:
    """Remove a test walk."""
    acceptance.remove_test_walk(request.database, request.caller, site, walk)


@route("GET", f"{SITE}/acceptance", "survey")
async def report(
    request: Call,
    site: PathName,
    within_m: Annotated[float, QueryParameter(ge=0.01, le=100_000)] = 5.0,
    share: Annotated[float, QueryParameter(ge=0.01, le=1)] = 0.9,
    track: Annotated[bool, QueryParameter(description="Use each trace's earlier scans, as for a live device.")] = False,
) -> Acceptance:
    """Whether `share` of the test walks' scans are located within `within_m`, by floor, place and device."""
    return await request.worker.side_process.run(acceptance.acceptance, request.caller, site, within_m, share, track)


HANDLERS = [
    preview_file, take_file, list_tap_logs, tap_log, add_taps, replace_taps, remove_taps, join_scans, coverage, signal,
    errors, cross_validate, list_test_walks, import_scans, test_walk_scans, remove_test_walk, report,
]  # fmt: skip
