"""The geolocation API of Google and Ichnaea, with their status codes and error bodies."""

import asyncio
from collections.abc import Callable
from typing import Any

from litestar import Response
from litestar.handlers import HTTPRouteHandler

from radiofix.formats.vendors import ichnaea
from radiofix.integrations.geosubmit import geosubmit
from radiofix.integrations.unread_counts import count_unread
from radiofix.model.decoder import Notes
from radiofix.schemas.accounts import Scope
from radiofix.schemas.messages import Problem
from radiofix.server.calls import MIB, SMALL_BODY_BYTES, Call, header, route

# A browser never sends a key or a FIND3 family's name unasked, so any page may call.
OPEN = {"Access-Control-Allow-Origin": "*"}
_PREFLIGHT = OPEN | {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Content-Type, Content-Encoding",
    "Access-Control-Max-Age": str(30 * 86_400),
}


def _error(status: int, domain: str, reason: str, message: str, **more: Any) -> Response[Any]:
    error = {"errors": [{"domain": domain, "reason": reason, "message": message}], "code": status, "message": message}
    return Response({"error": error, **more}, status_code=status, headers=OPEN, media_type="application/json")


def _refusal(status: int, problem: Problem) -> Response[Any]:
    """Never 404, which microG would remember as a place without coverage."""
    if status in (401, 403, 404):
        return _error(400, "usageLimits", "keyInvalid", problem.message)
    if status == 429:
        return _error(403, "usageLimits", "dailyLimitExceeded", problem.message)
    if status < 500:
        return _error(400, "global", "parseError", "Parse Error", details={"decode": problem.message})
    return _error(503, "global", "serviceUnavailable", "Service unavailable")


def _foreign(method: str, path: str, *scopes: Scope, **options: Any) -> Callable[[Any], HTTPRouteHandler]:
    return route(method, path, *scopes, key_in_query=True, on_error=_refusal, include_in_schema=False, **options)


async def geolocate(request: Call) -> Any:
    body, notes = await request.body(), Notes()
    if len(body) <= SMALL_BODY_BYTES:
        query = ichnaea.query_of(body, notes)
    else:
        query = await asyncio.wrap_future(request.worker.locating_threads.submit(ichnaea.query_of, body, notes))
    count_unread(request.worker, "Geolocate", notes)
    if not (found := await request.adapters.geolocator.locate(request.caller, query)):
        return _error(404, "geolocation", "notFound", "Not found")
    # Firmware looks for the first "lat", "lng" and "accuracy" in the raw reply, and any "fallback" counts as one.
    answer: dict[str, Any] = {"location": {"lat": found.lat, "lng": found.lon}, "accuracy": found.radius_m}
    if found.by_area:
        answer["fallback"] = "lacf"
    return Response(answer, headers=OPEN, media_type="application/json") if header(request, b"origin") else answer


async def submit(request: Call) -> Response[dict[str, str]]:
    await geosubmit(request.worker, request.caller, request.body)
    return Response({}, headers=OPEN)


async def submit_in_old_format(request: Call) -> None:
    await geosubmit(request.worker, request.caller, request.body)


async def preflight() -> Response[bytes]:
    return Response(b"", headers=_PREFLIGHT)


_LOCATE = ("/v1/geolocate", "/geolocation/v1/geolocate")
_SUBMIT = {"/v2/geosubmit": submit, "/v1/geosubmit": submit, "/v1/submit": submit_in_old_format}

HANDLERS = [
    # First, or Litestar adds its own.
    *(_foreign("OPTIONS", path, public=True)(preflight) for path in (*_LOCATE, *_SUBMIT)),
    *(_foreign("POST", path, "locate", direct=True)(geolocate) for path in _LOCATE),
    *(_foreign("GET", path, "locate")(geolocate) for path in _LOCATE),
    *(_foreign("POST", path, "contribute", "survey", body_bytes=32 * MIB)(each) for path, each in _SUBMIT.items()),
]
