"""Watching over the server."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from litestar import Response
from litestar.params import JSONBody, QueryParameter
from msgspec import Meta

from radiofix.errors import StoreError
from radiofix.model.structs import Record
from radiofix.schemas.accounts import Name, Page
from radiofix.server.calls import API, PAGE, Call, Cursor, Limit, route
from radiofix.service.basemap import Basemap, basemap_of, set_basemap
from radiofix.service.operations import logs
from radiofix.service.operations.activity import MINUTES_KEPT, Activity, activity_of
from radiofix.service.operations.logs import AuditEntry, ErrorEntry
from radiofix.service.operations.metrics import prometheus_text

_READY_WITHIN_S = 3.0
_REPORTS_PER_S, _REPORTS_AT_ONCE = 0.1, 20
_PROMETHEUS_TEXT = "text/plain; version=0.0.4"


class ErrorReport(Record, frozen=True):
    message: Annotated[str, Meta(min_length=1, max_length=4000)]
    device: Name | None = None


@route("GET", "/healthz", public=True)
async def health() -> dict[str, str]:
    """Whether the process is alive."""
    return {"status": "ok"}


@route("GET", "/readyz", public=True)
async def readiness(request: Call) -> dict[str, str]:
    """Whether the maps are loaded and the database answers."""
    if request.worker.silent_s > _READY_WITHIN_S:
        raise StoreError("the database does not answer")
    return {"status": "ok"}


@route("GET", "/metrics", "monitor", media_type="text/plain")
async def metrics(request: Call) -> Response[str]:
    """Prometheus metrics, summed over every worker of every server."""
    with suppress(TimeoutError):  # an import may hold SQLite's write lock
        await asyncio.wait_for(asyncio.to_thread(request.worker.write_buffer.write_counts), 1.0)
    return Response((await asyncio.to_thread(prometheus_text, request.database)).decode(), media_type=_PROMETHEUS_TEXT)


@route("GET", f"{API}/activity", "monitor")
def activity(request: Call, minutes: Annotated[int, QueryParameter(ge=1, le=MINUTES_KEPT)] = 60) -> Activity:
    """Requests, latency, and the sources of fixes over the last minutes."""
    return activity_of(request.database, minutes, time.time_ns() // 1000)


@route("GET", f"{API}/basemap", "monitor")
def basemap(request: Call) -> Basemap:
    """Where pages get map tiles."""
    return basemap_of(request.database)


@route("PUT", f"{API}/basemap", "monitor")
def change_basemap(request: Call, data: JSONBody[Basemap]) -> None:
    """Say where pages get map tiles. That server then learns which areas people look at."""
    set_basemap(request.database, request.caller, data)


@route("GET", f"{API}/audit", "monitor")
def audit_log(request: Call, cursor: Cursor = None, limit: Limit = PAGE) -> Page[AuditEntry]:
    """Important changes, newest first."""
    return logs.list_audit(request.database, cursor, limit)


@route("GET", f"{API}/errors", "monitor")
def error_log(request: Call, cursor: Cursor = None, limit: Limit = PAGE) -> Page[ErrorEntry]:
    """The server's failures and the errors that devices reported, newest first."""
    return logs.list_errors(request.database, cursor, limit)


@route("POST", f"{API}/errors", "locate", "survey", "contribute", settle=False)
async def report_error(request: Call, data: JSONBody[ErrorReport]) -> None:
    """Report a device's error. Keys, transmitters' addresses and coordinates in it are blanked."""
    request.worker.buckets.take(("errors", request.caller.user_id), _REPORTS_PER_S, _REPORTS_AT_ONCE)
    await asyncio.to_thread(logs.report_error, request.database, request.caller, data.device, data.message)


HANDLERS = [health, readiness, metrics, activity, basemap, change_basemap, audit_log, error_log, report_error]
