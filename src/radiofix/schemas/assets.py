"""What is asked about assets, and what their history answers, as it appears in JSON."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from radiofix.model.records import time_us_of
from radiofix.model.structs import Latitude, Longitude, Metres, Position, Record
from radiofix.schemas.accounts import Label

_LONGEST_S = 10**9
Time = Annotated[datetime, Meta(tz=True)]
Seconds = Annotated[float, Meta(ge=0, le=_LONGEST_S)]


class Search(Record, frozen=True):
    """With `near` or a point, the nearest come first, and those on its `floor` before the rest."""

    q: Annotated[Label | None, Meta(description="Words of its name, label, kind, tag or place.")] = None
    asset: Label | None = None
    kind: Label | None = None
    site: Label | None = None
    place: Label | None = None
    missing: bool | None = None
    min_age_s: Seconds | None = None
    max_age_s: Seconds | None = None
    near: Annotated[Label | None, Meta(description="One of your own followed devices.")] = None
    x_m: Metres | None = None
    y_m: Metres | None = None
    lat: Latitude | None = None
    lon: Longitude | None = None
    floor: Annotated[Label | None, Meta(description="Of the point; without one, only assets on this floor.")] = None
    at: Annotated[Time | None, Meta(description="Answer from the history, as of this time.")] = None


class Period(Record, frozen=True):
    """By default, all that is kept."""

    since: Time | None = None
    until: Time | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise ValueError("`since` must not be later than `until`")

    def limits_us(self, since_us: int, until_us: int) -> tuple[int, int]:
        """The arguments stand in for an end that is open."""
        return time_us_of(self.since) if self.since else since_us, time_us_of(self.until) if self.until else until_us


class OwnTrack(Period, frozen=True):
    device: str = ""


class Selection(Period, frozen=True):
    asset: Label | None = None
    kind: Label | None = None
    site: Label | None = None


class VisitQuery(Selection, frozen=True):
    place: Label | None = None


class DwellQuery(VisitQuery, frozen=True):
    by: Annotated[Literal["place", "asset"], Meta(description="A row for each place, or each asset in it.")] = "place"


class OccupancyQuery(VisitQuery, frozen=True):
    step_s: Annotated[int, Meta(ge=1, le=_LONGEST_S)] = 3600


class DwellMapQuery(Selection, frozen=True):
    side_m: Annotated[float, Meta(ge=0.5, le=10_000)] = 2.0


class Stop(Struct, frozen=True):
    """A point of a track. The asset's fixes stayed at it from `time` to `until`."""

    time: datetime
    until: datetime
    site: str | None
    position: Position
    radius_m: float | None


class Visit(Struct, frozen=True):
    """`left` is null while it goes on. `duration_s` is that of the whole visit so far."""

    asset: str
    kind: str
    site: str
    place: str
    entered: datetime
    left: datetime | None
    duration_s: float


class Dwell(Struct, frozen=True):
    """`dwell_s` adds up the parts of the visits that lie within the period."""

    site: str
    place: str
    asset: str | None
    visits: int
    dwell_s: float


class Occupancy(Struct, frozen=True):
    """How many assets were in a place during the step that begins at `time`."""

    site: str
    place: str
    time: datetime
    mean: float
    peak: int


class Square(Struct, frozen=True):
    """`point` is its middle, east and north in the site's frame."""

    floor: str | None
    point: tuple[float, float]
    dwell_s: float


class DwellMap(Struct, frozen=True):
    size: tuple[float, float]  # of a square, in the site's frame
    squares: list[Square]
