"""Pairing devices, and asking them to measure."""

import asyncio
from typing import Annotated

from litestar import Response
from litestar.params import JSONBody, QueryParameter

from radiofix.runtime import station_deliveries
from radiofix.schemas.accounts import Page
from radiofix.schemas.stations import (
    MAX_SCANS,
    Claim,
    Delivery,
    Measurement,
    NewMeasurement,
    NewPairing,
    Orders,
    Paired,
    Pairing,
    Station,
)
from radiofix.server.calls import API, MIB, PAGE, Call, Cursor, Limit, PathId, PathName, address_of, route
from radiofix.service.access.authentication import network_of
from radiofix.service.stations import measurements, pairings
from radiofix.service.stations.bundle import station_archive

_STATION = API + "/me/stations/{station:str}"
_MEASUREMENT = API + "/me/measurements/{measurement:int}"
_CLAIMS_PER_S, _CLAIMS_AT_ONCE = 0.1, 10


@route("GET", "/radiofix-station.pyz", public=True, media_type="application/zip")
def download() -> Response[bytes]:
    """The station as one file, for Python 3.9 or later."""
    headers = {"Content-Disposition": 'attachment; filename="radiofix-station.pyz"'}
    return Response(station_archive(), media_type="application/zip", headers=headers)


@route("POST", f"{API}/me/pairings", "account", status_code=201, settle=False)
def start_pairing(request: Call, data: JSONBody[NewPairing]) -> Pairing:
    """Get a code that pairs one device with your account, within ten minutes."""
    return pairings.start_pairing(request.database, request.caller, data.name)


@route("POST", f"{API}/pair", public=True, status_code=201, body_bytes=4096)
async def pair(request: Call, data: JSONBody[Claim]) -> Paired:
    """Exchange a code for the device's key."""
    request.worker.buckets.take(("pairing", network_of(address_of(request))), _CLAIMS_PER_S, _CLAIMS_AT_ONCE)
    return await asyncio.to_thread(pairings.finish_pairing, request.database, data)


@route("GET", f"{API}/me/stations", "account")
def list_stations(request: Call, cursor: Cursor = None, limit: Limit = PAGE) -> Page[Station]:
    """Your paired devices."""
    return pairings.list_stations(request.database, request.caller, cursor, limit)


@route("DELETE", _STATION, "account")
def unpair(request: Call, station: PathName) -> None:
    """Unpair a device, and revoke its key."""
    pairings.unpair(request.database, request.caller, station)


@route("POST", f"{_STATION}/measurements", "account", status_code=201)
def ask(request: Call, station: PathName, data: JSONBody[NewMeasurement]) -> Measurement:
    """Ask one of your stations to measure. This stops its measurement before."""
    return measurements.ask(request.database, request.caller, station, data)


@route("GET", _MEASUREMENT, "account")
def watch(
    request: Call,
    measurement: PathId,
    skip: Annotated[int, QueryParameter(ge=0, le=MAX_SCANS, description="Scans that you have already.")] = 0,
) -> Measurement:
    """A measurement's progress and scans, until an hour after its end."""
    return measurements.measurement_of(request.database, request.caller, measurement, skip)


@route("POST", f"{_MEASUREMENT}/stop", "account")
def stop(request: Call, measurement: PathId) -> Measurement:
    """Stop a measurement. Scans that were taken before may still arrive."""
    return measurements.stop(request.database, request.caller, measurement)


@route("GET", f"{API}/station/order", "locate", "survey", "contribute", writes=True)
async def order(request: Call, wait_s: Annotated[float, QueryParameter(ge=0, le=20)] = 0) -> Orders:
    """For a station: wait to be asked to measure."""
    return Orders(await station_deliveries.next_order(request.worker, request.caller, wait_s))


@route(
    "POST", API + "/station/measurements/{measurement:int}", "locate", "survey", "contribute",
    settle=False, body_bytes=4 * MIB,
)  # fmt: skip
async def deliver(request: Call, measurement: PathId, data: JSONBody[Delivery]) -> Orders:
    """For a station: deliver scans, and learn what is left to do."""
    return Orders(await station_deliveries.deliver(request.worker, request.caller, measurement, data))


HANDLERS = [download, start_pairing, pair, list_stations, unpair, ask, watch, stop, order, deliver]
