"""FIND3's protocol. Its routes are public here, since the family's name in each request is the credential."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
from litestar import Response, WebSocket, websocket
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter
from litestar.response import Redirect
from msgspec.structs import replace

from radiofix.errors import ForbiddenError, InputError, NotFoundError, RadiofixError
from radiofix.formats.json_values import loads
from radiofix.formats.vendors import find3
from radiofix.formats.vendors.find3 import Classified
from radiofix.integrations.find3 import latest
from radiofix.integrations.find3_families import plain_name
from radiofix.integrations.unread_counts import count_refusal, count_unread
from radiofix.model.decoder import Notes
from radiofix.schemas.messages import Problem
from radiofix.server.calls import API, Call, Connection, PathName, Rules, adapters_of, address_of, route, worker_of
from radiofix.server.routes.events import send_until_closed
from radiofix.server.routes.geolocation import OPEN, preflight
from radiofix.service.access.callers import Caller

Reply = dict[str, Any]
_BODY_BYTES = 256 * 1024
_DEVICE = "/{family:str}/{device:str}"


def _refusal(status: int, problem: Problem) -> Response[Reply]:
    """Its clients show the message only if the status is 200."""
    reply = {"success": False, "message": problem.message}
    return Response(reply, status_code=200 if status < 429 else status, headers=OPEN, media_type="application/json")


def _route(method: str, path: str, **options: Any) -> Callable[[Any], HTTPRouteHandler]:
    rules = {"on_error": _refusal, "body_bytes": _BODY_BYTES, "direct": method == "POST"}
    return route(method, path, public=True, include_in_schema=False, **rules, **options)


def _success(message: str, **more: Any) -> Response[Reply]:
    return Response({"success": True, "message": message, **more}, headers=OPEN, media_type="application/json")


async def _caller(connection: Connection, family: str | None) -> Caller:
    caller = await adapters_of(connection).find3.identify(family, address_of(connection))
    worker_of(connection).charge(caller)
    return caller


async def _take(request: Call, *, labelled: bool | None = None) -> Classified:
    try:
        family, scan = find3.fingerprint(loads(await request.body()), notes := Notes())
        caller = await _caller(request, family)
        count_unread(request.worker, "FIND3", notes)
        if labelled and not scan.position:
            raise InputError("a fingerprint to learn needs its location")
        scan = replace(scan, position=None) if labelled is False else scan
        return await request.adapters.find3.take(caller, scan, classify=request.query_params.get("justsave") != "1")
    except RadiofixError as error:  # the Android app reads no reply
        count_refusal(request.worker, "FIND3", error)
        raise


@_route("POST", "/data")
async def data(request: Call) -> Response[Reply]:
    await _take(request)
    return _success("inserted data")


@_route("POST", "/classify")
async def classify(request: Call) -> Response[Reply]:
    return _success("classified data", analysis=(await _take(request)).analysis)


@_route("POST", "/learn")
async def learn(request: Call) -> Response[Reply]:
    await _take(request, labelled=True)
    return _success("inserted data")


@_route("POST", "/track")
async def track(request: Call) -> Response[Reply]:
    await _take(request, labelled=False)
    return _success("inserted data")


async def passive(request: Call) -> Response[Reply]:
    raise ForbiddenError("passive scanning tracks people who have not agreed to it; enrol BLE tags as assets instead")


async def _latest(request: Call, family: str) -> list[Classified]:
    caller = await _caller(request, family)
    await request.worker.write_buffer.stored()
    return await asyncio.to_thread(latest, request.database, caller)


async def _latest_of(request: Call, family: str, device: str) -> Classified:
    for each in await _latest(request, family):
        if each.scan.device == plain_name(device):
            return each
    raise NotFoundError("this device has sent nothing lately")


@_route("GET", f"{API}/location{_DEVICE}")
async def location(request: Call, family: PathName, device: PathName) -> Response[Reply]:
    found = await _latest_of(request, family, device)
    return _success("got location", sensors=found.sensors(plain_name(family)), analysis=found.analysis)


@_route("GET", f"{API}/location_basic{_DEVICE}")
async def location_basic(request: Call, family: PathName, device: PathName) -> Response[Reply]:
    found = await _latest_of(request, family, device)
    (place, probability), seen_s = found.guess.values(), int((datetime.now(UTC) - found.received).total_seconds())
    return _success("ok", data={"loc": place, "prob": probability, "seen": seen_s, "gps": found.gps})


@_route("GET", API + "/locations/{family:str}")
async def locations(request: Call, family: PathName) -> Response[Reply]:
    found = [
        {"device": each.scan.device, "sensors": each.sensors(plain_name(family)), "prediction": each.guess}
        for each in await _latest(request, family)
    ]
    return _success("got locations", locations=found)


@_route("GET", API + "/by_location/{family:str}")
async def by_location(
    request: Call,
    family: PathName,
    history: Annotated[int, QueryParameter(ge=0, le=10**6)] = 120,
    probability: Annotated[float, QueryParameter()] = 0,
) -> Response[Reply]:
    """Its other parameters, and the fields given as constants here, are about passive scanning."""
    places, gps = defaultdict[str, list[Reply]](list), {}
    for each in await _latest(request, family):
        place, its_probability = each.guess.values()
        if datetime.now(UTC) - each.received <= timedelta(minutes=history) and its_probability >= probability:
            gps[place] = each.gps
            places[place].append(
                {"device": each.scan.device, "probability": its_probability, "timestamp": each.received}
                | {"first_seen": each.received, "vendor": "", "randomized": False, "num_scanners": 0, "active_mins": 0}
            )
    found = [{"location": name, "total": len(its), "gps": gps[name], "devices": its} for name, its in places.items()]
    return _success("got locations", locations=found)


@_route("GET", API + "/devices/{family:str}")
async def devices(request: Call, family: PathName) -> Response[Reply]:
    return _success("got devices", devices=[each.scan.device for each in await _latest(request, family)])


@_route("GET", API + "/calibrate/{family:str}")
async def calibrate(request: Call, family: PathName) -> Response[Reply]:
    await _caller(request, family)
    return _success("nothing to do: the map follows each learnt scan within seconds")


@_route("GET", "/now", media_type="text/plain", response_headers=OPEN)
async def now() -> str:
    return str(int(datetime.now(UTC).timestamp() * 1000))


@_route("GET", "/ping", media_type="text/plain", response_headers=OPEN)
async def ping() -> str:
    return "pong"


@_route("GET", f"/view/location{_DEVICE}", status_code=302)
async def view() -> Redirect:
    """The Android app links here."""
    return Redirect("/")


@websocket("/ws", opt={"rules": Rules(())})
async def push(socket: WebSocket[Any, Any, Any]) -> None:
    family, device = (plain_name(socket.query_params.get(name, "")) for name in ("family", "device"))
    try:
        await _caller(socket, family)
        if not device:
            raise InputError("name a device, or `all`")
    except RadiofixError:
        return await socket.close()

    async def send() -> None:
        async with aclosing(adapters_of(socket).find3.listen(family, address_of(socket))) as news:
            async for each in news:
                if device in ("all", each.scan.device):
                    await socket.send_text(msgspec.json.encode(each.frame(family)).decode())

    return await send_until_closed(socket, send)


_HTTP = [
    data, classify, learn, track, *(_route("POST", path)(passive) for path in ("/passive", f"{API}/settings/passive")),
    location, location_basic, locations, by_location, devices, calibrate, now, ping, view,
]  # fmt: skip
# First, or Litestar adds its own.
HANDLERS = [*(_route("OPTIONS", path)(preflight) for each in _HTTP for path in each.paths), *_HTTP, push]
