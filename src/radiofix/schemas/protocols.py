"""Submissions, FIND3 families, receivers' reports and MQTT consent, as they appear in JSON."""

from datetime import date, datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from radiofix.model.structs import Record
from radiofix.schemas.accounts import DeviceName, Label, Name, RowId
from radiofix.schemas.plans import Title

SUBMISSION_DAYS_KEPT = 366


class SourceAccuracy(Struct, frozen=True):
    """Errors against the reports' own fixes. `within_radius` is a share; the percentiles are right to 2.5%."""

    source: str
    located: int
    mean_m: float
    median_m: float
    p95_m: float
    within_radius: float


class SubmissionDay(Struct, frozen=True):
    day: date
    reports: int
    added: int
    located: int
    median_m: float | None


class Submissions(Struct, frozen=True):
    """Each new report was located without its fix, before it was learnt. `unlocated` ones were new ground."""

    reports: int
    added: int
    repeated: int
    skipped: dict[str, int]
    unlocated: int
    accuracy: list[SourceAccuracy]
    days: list[SubmissionDay]


class NewFamily(Record, frozen=True):
    site: Name
    name: Annotated[Name | None, Meta(description="Whoever knows it sees the rooms. Default: generated.")] = None
    label: Label = ""
    mqtt: Annotated[bool, Meta(description="Also publish on FAMILY/location/DEVICE, which shows the name.")] = False


class Family(Struct, frozen=True):
    """`name` is shown once, when the family is added. `id` is that of its key."""

    id: int
    site: str
    label: str
    mqtt: bool
    created: datetime
    name: str | None = None


class TagReport(Struct, frozen=True, gc=False):
    """A fixed receiver has just heard the BLE device `id`."""

    receiver: Name
    id: Annotated[str, Meta(max_length=256)]
    rssi_dbm: float | None


class TagReports(Record, frozen=True):
    reports: Annotated[list[TagReport], Meta(max_length=10_000)]


class TagStation(Record, frozen=True):
    name: Annotated[Name, Meta(description="An asset that has a tag.")]
    key: Annotated[RowId, Meta(description="The id of your gateway key, under which receivers report.")]


class NewLesson(Record, frozen=True):
    asset: Annotated[DeviceName, Meta(description="An asset that has a tag.")]
    place: Annotated[Title, Meta(description="The room that the tag is in now.")]
    site: Annotated[Name | None, Meta(description="Default: the only site.")] = None
    duration_s: Annotated[int, Meta(ge=1, le=3600)] = 60


class Lesson(Struct, frozen=True):
    """`scans` have been stored so far. It is over when `left_s` is 0."""

    asset: str
    site: str
    place: str
    ends: datetime
    left_s: float
    scans: int


class MqttConsent(Record, frozen=True, omit_defaults=False):
    """Whoever may read or write your topics on the broker has these rights."""

    publish: Annotated[bool, Meta(description="Publish your followed devices' fixes and places.")] = False
    accept_scans: Annotated[bool, Meta(description="Locate and follow the scans sent to your devices' topics.")] = False
    assets: Annotated[bool, Meta(description="Publish the assets that are shared with you.")] = False
    gateway_key: Annotated[
        RowId | None, Meta(description="The id of your gateway key under which assets and receivers may report.")
    ] = None
    away_s: Annotated[int, Meta(ge=1, le=86_400, description="A device with no fix for so long is away.")] = 300
    teach: Annotated[bool, Meta(description="Let messages start surveying a room with a tag.")] = False


class MqttStatus(MqttConsent, frozen=True):
    broker: Literal["off", "connected", "disconnected"] = "off"
    topic: str = ""
