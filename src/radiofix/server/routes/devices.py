"""Your own devices and their history. No route here names a user."""

from typing import Annotated, Literal

from litestar import Response
from litestar.params import JSONBody, QueryParameter
from msgspec import Meta

from radiofix.errors import FrameError
from radiofix.formats.export import histories, tracks
from radiofix.model.structs import Record, Scan
from radiofix.schemas.accounts import MAX_HISTORY_DAYS, Page
from radiofix.schemas.assets import OwnTrack, Period
from radiofix.schemas.edits import Confirm, Was
from radiofix.schemas.messages import Device, Sighting
from radiofix.server.calls import API, PAGE, Call, Cursor, Limit, PathName, route
from radiofix.server.lists import Format, asked, paged, parameters
from radiofix.service import Database, devices
from radiofix.service.access.callers import Caller

_DEVICE = API + "/me/devices/{device:str}"
_TYPES = {"geojson": tracks.GEOJSON_TYPE, "gpx": tracks.GPX_TYPE, "csv": "text/csv"}


class History(Record, frozen=True):
    days: Annotated[int, Meta(ge=0, le=MAX_HISTORY_DAYS)]
    confirm: Confirm = False
    was: Was = None


@route("GET", f"{API}/me/devices", "track")
def list_devices(request: Call, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Device]:
    """Your followed devices, with their latest positions."""
    return devices.list_devices(request.database, request.caller, cursor, limit)


@route("DELETE", _DEVICE, "track")
def forget(request: Call, device: PathName) -> None:
    """Forget a device and its history."""
    devices.forget_device(request.database, request.caller, device)


@route("GET", f"{_DEVICE}/scan", "track")
def scan(request: Call, device: PathName) -> Scan:
    """The scan that gave a device its latest fix."""
    return devices.latest_scan(request.database, request.caller, device)


def _own_track(request: Call, device: str) -> OwnTrack:
    period = asked(request, Period)
    return OwnTrack(period.since, period.until, device)


@route("GET", f"{_DEVICE}/track", "track", query=parameters(Period))
async def track(
    request: Call, device: PathName, cursor: Cursor = None, limit: Limit = PAGE, form: Format = "json"
) -> Page[Sighting]:
    """A device's history between two times, in the order of time."""
    return await paged(request, devices.track_of, _own_track(request, device), cursor, limit, form, "positions")


def _exported(database: Database, caller: Caller, wanted: OwnTrack, kind: str) -> bytes:
    found = devices.whole_track(database, caller, wanted)
    if kind == "csv":
        return histories.as_csv(found, histories.COLUMNS["positions"])
    points = [tracks.TrackPoint(each.fix, each.time, wanted.device) for each in found]
    if kind == "gpx" and points and all(each.fix.position and each.fix.position.lat is None for each in points):
        raise FrameError("GPX needs latitudes and longitudes, which these fixes lack; export GeoJSON - at `format`")
    return tracks.gpx(points) if kind == "gpx" else tracks.geojson(points)


@route("GET", f"{_DEVICE}/export", "track", media_type="application/geo+json", query=parameters(Period))
async def export(
    request: Call,
    device: PathName,
    kind: Annotated[Literal["geojson", "gpx", "csv"], QueryParameter(name="format")] = "geojson",
) -> Response[bytes]:
    """A device's history as GeoJSON, GPX or CSV."""
    content = await request.worker.side_process.run(_exported, request.caller, _own_track(request, device), kind)
    headers = {"Content-Disposition": f'attachment; filename="track.{kind}"'}
    return Response(content, media_type=_TYPES[kind], headers=headers)


@route("PUT", f"{API}/me/history", "track")
def keep_history(request: Call, data: JSONBody[History]) -> None:
    """Keep your followed devices' positions for so many days. 0 turns that off and erases them."""
    devices.keep_history(request.database, request.caller, data.days, was=data.was, confirm=data.confirm)


@route("DELETE", f"{API}/me/history", "track", "account")
def erase_history(request: Call) -> None:
    """Erase all your positions.

    `account` is enough only for someone who is no longer a user.
    """
    devices.erase_history(request.database, request.caller)


HANDLERS = [list_devices, forget, scan, track, export, keep_history, erase_history]
