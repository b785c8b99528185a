"""Vehicles and tags: the OsmAnd protocol, Traccar's forwarding, and fixed receivers."""

from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qs

from litestar import Response
from litestar.handlers import HTTPRouteHandler
from litestar.params import JSONBody

from radiofix.errors import InputError
from radiofix.formats.json_values import loads
from radiofix.formats.vendors import fleets
from radiofix.formats.vendors.receivers import Advertisement, identities
from radiofix.integrations.receivers import pair_tag
from radiofix.schemas.accounts import Page
from radiofix.schemas.messages import Failure, Problem
from radiofix.schemas.protocols import Lesson, NewLesson, TagReports, TagStation
from radiofix.server.calls import API, SMALL_BODY_BYTES, Call, PathName, route
from radiofix.service.surveys import lessons

_BODY_BYTES = 2 * SMALL_BODY_BYTES


def _refusal(status: int, problem: Problem) -> Response[Failure]:
    """Trackers know 400 for a message that is of no use to send again."""
    return Response(Failure(problem), status_code=400 if status == 422 else status, media_type="application/json")


async def osmand(request: Call) -> Response[bytes]:
    body = (await request.body()).strip()
    if body.startswith(b"{"):
        message = fleets.osmand_json(loads(body))
    else:
        message = fleets.osmand(parse_qs((request.scope["query_string"] + b"&" + body).decode(errors="replace")))
    if not await request.adapters.fleet.report(request.caller, message):
        raise InputError("no asset that this key speaks for has that name - at `id`")
    return Response(b"", media_type="text/plain")  # a tracker would take any text for a command


async def traccar(request: Call) -> Response[bytes]:
    """Traccar forwards every device, and would queue and retry the positions of those that were refused."""
    enrolled = await request.adapters.fleet.report(request.caller, fleets.traccar(loads(await request.body())))
    return Response(b"", status_code=200 if enrolled else 202, media_type="text/plain")


@route("POST", f"{API}/tag-reports", "locate", settle=False, status_code=202)
async def report_tags(request: Call, data: JSONBody[TagReports]) -> dict[str, int]:
    """For a gateway key: report the BLE devices that fixed receivers have just heard.

    The answer counts those `accepted`, which are of enrolled tags. All others are dropped.
    """
    reports = [(each.receiver, Advertisement(identities(each.id), each.rssi_dbm)) for each in data.reports]
    return {"accepted": request.adapters.receivers.report(request.caller, reports)}


@route("POST", f"{API}/me/stations", "users", status_code=201)
def survey_with_tag(request: Call, data: JSONBody[TagStation]) -> TagStation:
    """Make a tag one of your stations, to survey with it."""
    pair_tag(request.database, request.caller, data)
    return data


@route("POST", f"{API}/me/lessons", "survey", status_code=201)
def start_lesson(request: Call, data: JSONBody[NewLesson]) -> Lesson:
    """Teach a room with a tag that is in it now.

    For `duration_s`, what the receivers hear of the tag is added to the site's survey under the room's name.
    """
    return lessons.start_lesson(request.database, request.caller, data)


@route("GET", f"{API}/me/lessons", "survey")
def list_lessons(request: Call) -> Page[Lesson]:
    """The latest room that you taught with each tag, and how far that has come."""
    return lessons.list_lessons(request.database, request.caller)


@route("DELETE", API + "/me/lessons/{asset:str}", "survey")
def stop_lesson(request: Call, asset: PathName) -> None:
    """Stop teaching with a tag. What it has taught stays."""
    lessons.stop_lesson(request.database, request.caller, asset)


def _foreign(method: str, path: str) -> Callable[[Any], HTTPRouteHandler]:
    rules = {"key_in_query": True, "on_error": _refusal, "direct": method == "POST", "body_bytes": _BODY_BYTES}
    return route(method, path, "locate", public=False, include_in_schema=False, **rules)


HANDLERS = [
    _foreign("GET", "/osmand")(osmand),
    _foreign("POST", "/osmand")(osmand),
    _foreign("POST", "/traccar")(traccar),
    report_tags,
    survey_with_tag,
    start_lesson,
    list_lessons,
    stop_lesson,
]
