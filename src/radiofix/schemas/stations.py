"""Paired devices and their measurements, as they appear in JSON."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from radiofix.model.structs import Record, Scan
from radiofix.schemas.accounts import Name, Scope

MAX_SCANS = 10_000
MAX_DURATION_S = 3600


class NewPairing(Record, frozen=True):
    name: Annotated[Name | None, Meta(description="Replaces a station of this name. Default: the device's own.")] = None


class Pairing(Struct, frozen=True):
    code: str
    expires: datetime


class Claim(Record, frozen=True):
    code: Annotated[str, Meta(max_length=64)]
    name: Name = "station"
    old_key: Annotated[str, Meta(max_length=256, description="From an earlier pairing; it is revoked.")] = ""


class Paired(Struct, frozen=True):
    name: str
    user: str
    key: str
    scopes: list[Scope]


class Station(Struct, frozen=True):
    """An `online` station has lately asked for orders or delivered a scan."""

    name: str
    paired: datetime
    seen: datetime | None
    online: bool


class NewMeasurement(Record, frozen=True):
    """It ends after so many `scans` (null is no limit), after `duration_s`, or when it is stopped."""

    scans: Annotated[int, Meta(ge=1, le=MAX_SCANS)] | None = 5
    duration_s: Annotated[int, Meta(ge=1, le=MAX_DURATION_S)] = 300
    locate: Annotated[bool, Meta(description="Locate and follow the station, and keep only its latest scan.")] = False


class Measurement(Struct, frozen=True):
    """Times are on the server's clock. `repeats` are cached scans that were dropped; `problem` is the latest one."""

    id: int
    station: str
    state: Literal["waiting", "measuring", "done", "stopped", "expired"]
    started: datetime
    now: datetime
    wanted: int | None
    received: int
    repeats: int
    interval_s: float | None
    throttled: bool
    problem: str | None
    scans: list[Scan]


class Order(Struct, frozen=True):
    """What is left of a measurement."""

    id: int
    scans: int
    duration_s: float
    locate: bool


class Orders(Struct, frozen=True):
    order: Order | None


class Delivery(Record, frozen=True):
    """It is safe to send again: scans are told apart by their times, and `repeats` counts from the start."""

    scans: Annotated[list[Scan], Meta(max_length=1000)] = field(default_factory=list)
    sent: Annotated[datetime, Meta(tz=True, description="The device's clock, which corrects its times.")] | None = None
    repeats: Annotated[int, Meta(ge=0, le=10**9)] = 0
    problem: Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00]*$")] | None = None
