"""Locating one scan, a burst or a batch."""

import asyncio
from functools import lru_cache
from typing import Annotated, Any, get_type_hints
from urllib.parse import parse_qs

import msgspec
from litestar.params import JSONBody
from msgspec import Meta
from msgspec.structs import replace

from radiofix.model.decoder import Notes
from radiofix.model.motion import path_of
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.model.structs import Fix, Imu, Scan
from radiofix.model.validation import convert
from radiofix.runtime import locate_requests
from radiofix.schemas.accounts import DeviceName, Name, Page
from radiofix.schemas.messages import FixList, ScanList, decode_scans
from radiofix.server.calls import API, MIB, SMALL_BODY_BYTES, Call, route
from radiofix.service.refusals import Refusal, list_refusals


class _Own(msgspec.Struct):
    """The query's parameters beside those of `Options`."""

    site: Annotated[Name | None, Meta(description="Default: the site that fits best.")] = None
    device: Annotated[DeviceName | None, Meta(description="Stands for any device that the scans name.")] = None
    follow: Annotated[bool, Meta(description="Make the fix the device's latest position, and stream it.")] = False
    explain: Annotated[bool, Meta(description="Show what went into each fix.")] = False


_QUERY: dict[str, Any] = get_type_hints(_Own, include_extras=True) | get_type_hints(Options, include_extras=True)
_NOTES_SHOWN = 20
_REPEATABLE = {each.name for each in msgspec.structs.fields(Options) if each.default == ()}
_FLAGS = {each.name for shape in (_Own, Options) for each in msgspec.structs.fields(shape) if each.default is False}


@lru_cache(4096)
def _request(query: bytes) -> locate_requests.Request:
    given: dict[str, Any] = {}
    for spelling, values in parse_qs(query.decode(errors="replace"), keep_blank_values=True).items():
        name = spelling.replace("-", "_")
        given[name] = values if name in _REPEATABLE else values[-1] or (name in _FLAGS) or None
    own = convert(given, _Own)
    options = Options.of(**{name: value for name, value in given.items() if name not in _Own.__struct_fields__})
    return locate_requests.Request(options, own.site, own.device, own.follow, own.explain)


async def _scans(request: Call, notes: Notes, limit: int) -> tuple[Scans, bool]:
    body = await request.body()
    if len(body) <= SMALL_BODY_BYTES:
        return decode_scans(body, notes, limit)
    return await asyncio.wrap_future(request.worker.locating_threads.submit(decode_scans, body, notes, limit))


@route(
    "POST", f"{API}/locate", "locate", direct=True, settle=False, writes=False, body_bytes=4 * MIB,
    query=_QUERY, reads={"application/json": (Scan, ScanList)}, tags=["locating"],
)  # fmt: skip
async def locate(request: Call) -> Fix:
    """Locate one scan, or a burst.

    `{"scans": [...]}` is a burst: scans taken standing still, pooled into one fix. Having no fix is also a 200.
    """
    asked, notes = _request(request.scope["query_string"]), Notes()
    scans, listed = await _scans(request, notes, locate_requests.MAX_BURST)
    if listed:
        scans, asked = locate_requests.as_burst(scans, asked)
    (fix,) = await locate_requests.locate(request.worker, request.caller, scans, asked)
    if notes and fix.explanation:
        return replace(fix, explanation=replace(fix.explanation, dropped=dict(notes.most_common(_NOTES_SHOWN))))
    return fix


@route(
    "POST", f"{API}/locate/batch", "locate", direct=True, settle=False, writes=False, body_bytes=16 * MIB,
    query=_QUERY, reads={"application/json": (ScanList,)}, tags=["locating"],
)  # fmt: skip
async def locate_batch(request: Call) -> FixList:
    """Locate many scans.

    One fix for each scan, in order; with `burst`, one for each trace.
    """
    asked = _request(request.scope["query_string"])
    scans, _ = await _scans(request, Notes(), locate_requests.MAX_BATCH)
    return FixList(await locate_requests.locate(request.worker, request.caller, scans, asked) if len(scans) else [])


@route("GET", f"{API}/me/refusals", "track", tags=["locating"])
def refusals(request: Call) -> Page[Refusal]:
    """The last scan of each of your followed devices that got no fix, for ten minutes."""
    return Page(list_refusals(request.database, request.caller), None)


class Steps(msgspec.Struct, frozen=True):
    path: list[list[float]]


@route("POST", f"{API}/steps", "locate", "survey", writes=False, body_bytes=4 * MIB, tags=["locating"])
def steps(request: Call, data: JSONBody[Imu]) -> Steps:
    """Turn inertial samples into the path that was walked, for a tap.

    It is metres east and north of the start, at equal times. Nothing is stored.
    """
    return Steps([[round(each.real, 2), round(each.imag, 2)] for each in path_of(None, data)["path"].tolist()])


HANDLERS = [locate, locate_batch, steps, refusals]
