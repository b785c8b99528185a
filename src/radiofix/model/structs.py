"""Scans and fixes as they appear in JSON, one object at a time. `Scans` and `Fixes` hold them in bulk."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

MAX_READINGS = 5000
MAX_TEXT_LENGTH = 256
MAX_EXTRA_BYTES = 65_536
MAX_COORDINATE_M = 1e8
MAX_MOTION_M = 1e5
MAX_IMU_SAMPLES = 12_000  # a minute at 200 Hz
LOWEST_IMU_HZ = 5  # twice the rate of quick steps

Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
Metres = Annotated[float, Meta(ge=-MAX_COORDINATE_M, le=MAX_COORDINATE_M)]
Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]
Amount = Annotated[float, Meta(ge=-1e12, le=1e12)]


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An immutable JSON object that leaves out what it does not have."""


class Reading(Record, frozen=True, gc=False):
    """One transmitter, heard once. It needs a level or a range, which is as the device reports it, bias and all."""

    id: Text
    rssi_dbm: float | None = None
    age_s: Amount | None = None
    frequency_mhz: Amount | None = None
    ssid: Text | None = None
    range_m: float | None = None
    range_sd_m: float | None = None


Readings = Annotated[list[Reading], Meta(max_length=MAX_READINGS)]


class Position(Record, frozen=True):
    """Local metres (x east or right, y north or up), WGS 84 degrees, or only a place."""

    x_m: Metres | None = None
    y_m: Metres | None = None
    lat: Latitude | None = None
    lon: Longitude | None = None
    floor: Text | None = None
    building: Text | None = None
    place: Text | None = None

    def __post_init__(self) -> None:
        if (self.x_m is None) != (self.y_m is None):
            raise ValueError("x_m and y_m go together, and each needs a finite value")
        if (self.lat is None) != (self.lon is None):
            raise ValueError("lat and lon go together, and each needs a finite value")


class Gnss(Record, frozen=True):
    """The device's own satellite fix. `accuracy_m` is the 68% radius, as Android reports it."""

    lat: Latitude
    lon: Longitude
    accuracy_m: Amount | None = None
    age_s: Amount | None = None


class Motion(Record, frozen=True):
    """The displacement since the track's previous scan, in the device's own steady frame: y is to the left of x."""

    dx_m: Annotated[float, Meta(ge=-MAX_MOTION_M, le=MAX_MOTION_M)]
    dy_m: Annotated[float, Meta(ge=-MAX_MOTION_M, le=MAX_MOTION_M)]
    accuracy_m: Annotated[float, Meta(ge=0, le=MAX_MOTION_M)] | None = None


Vectors = Annotated[list[Annotated[list[float], Meta(min_length=3, max_length=3)]], Meta(max_length=MAX_IMU_SAMPLES)]
Rotations = Annotated[list[Annotated[list[float], Meta(min_length=3, max_length=5)]], Meta(max_length=MAX_IMU_SAMPLES)]


class Imu(Record, frozen=True):
    """Samples since the previous scan, the last at this scan's time, in Android's axes. They are never stored."""

    rate_hz: Annotated[float, Meta(ge=LOWEST_IMU_HZ, le=2000)]
    acceleration_m_s2: Vectors | None = None
    rotation_vector: Rotations | None = None
    magnetic_ut: Vectors | None = None


class Scan(Record, frozen=True):
    """What one device heard at one moment. A missing list was not scanned; an empty one heard nothing."""

    time: Annotated[datetime, Meta(tz=True)] | None = None
    device: Text | None = None
    trace: Text | None = None
    position: Position | None = None
    gnss: Gnss | None = None
    wifi: Readings | None = None
    cell: Readings | None = None
    ble: Readings | None = None
    partial: bool = False
    heading_deg: Amount | None = None
    extra: dict[str, Any] | None = None
    uwb: Readings | None = None
    motion: Motion | None = None
    imu: Imu | None = None

    def __post_init__(self) -> None:
        if self.position and self.position.x_m is not None and self.position.lat is not None:
            raise ValueError("a position holds x_m and y_m, or lat and lon, not both")


class Ignored(Record, frozen=True):
    """A transmitter that was left out, and why."""

    id: str
    reason: str


class Fix(Record, frozen=True):
    """The answer to one scan. `radius_m` is meant to hold the true position 95% of the time."""

    status: Literal["ok", "no_fix"]
    reason: str | None = None
    site: str | None = None
    source: str | None = None
    radius_m: float | None = None
    position: Position | None = None
    place_probability: float | None = None
    floor_probability: float | None = None
    ignored: tuple[Ignored, ...] = ()
    explanation: "Explanation | None" = None


class Neighbour(Record, frozen=True):
    """A reference point near the scan in signal space, with its share of the estimate."""

    position: Position
    weight: float


class ModuleReport(Record, frozen=True):
    """What one module made of a scan."""

    module: str
    verdict: Literal["used", "not_used", "no_fix"]
    fix: Fix
    nearest: tuple[Neighbour, ...] = ()


class Explanation(Record, frozen=True):
    """What went into a fix. Where there is none, `cause` says why in words, and `candidates` are sites' best guesses.

    A server adds what it `dropped` from the request, by description, and the sites whose maps it is still `building`.
    """

    used: tuple[str, ...]
    ignored: tuple[Ignored, ...]
    modules: tuple[ModuleReport, ...]
    cause: str | None = None
    candidates: tuple[Fix, ...] = ()
    dropped: dict[str, int] | None = None
    building: tuple[str, ...] = ()
