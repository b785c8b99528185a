"""Floor plans, the outlines of places and timed taps, as they appear in JSON."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from radiofix.model.structs import Longitude, Metres, Position, Record
from radiofix.schemas.accounts import RowId
from radiofix.schemas.edits import Was

# As files' labels are read: no control character, and no space at either end.
Title = Annotated[
    str, Meta(min_length=1, max_length=256, pattern=r"^[^\x00-\x20\x7f]([^\x00-\x1f\x7f]*[^\x00-\x20\x7f])?$")
]
Corner = Annotated[list[Metres], Meta(min_length=2, max_length=2)]


class Placement(Record, frozen=True, omit_defaults=False):
    """Where a picture lies: its bottom left corner, its width, and its turn anticlockwise about that corner.

    On a site in degrees, `x_m` and `y_m` are counted east and north from `lat` and `lon`.
    """

    width_m: Annotated[float, Meta(ge=0.5, le=100_000)]
    x_m: Metres = 0.0
    y_m: Metres = 0.0
    rotation_deg: Annotated[float, Meta(ge=-360, le=360)] = 0.0
    lat: Annotated[float, Meta(ge=-85, le=85)] | UnsetType = UNSET
    lon: Longitude | UnsetType = UNSET

    def __post_init__(self) -> None:
        if (self.lat is UNSET) != (self.lon is UNSET):
            raise ValueError("lat and lon go together")

    @property
    def geographic(self) -> bool:
        return self.lat is not UNSET


class PlanSettings(Record, frozen=True, omit_defaults=False):
    """A plan with no floor shows the grounds, under every floor. One with no placement has no scale yet."""

    name: Title
    floor: Title | None = None
    building: Title | None = None
    placement: Placement | None = None
    alignment: int | None = None  # plans that were aligned with each other share this number


class Plan(Struct, frozen=True):
    id: int
    name: str
    floor: str | None
    building: str | None
    placement: Placement | None
    alignment: int | None
    width_px: int
    height_px: int
    digest: str  # of its picture


Attachment = Literal["outlines", "taps", "imported_scans", "transmitters", "control_points"]


class PlanChange(Record, frozen=True):
    """A field that is left out stays as it is."""

    name: Title | UnsetType = UNSET
    floor: Title | UnsetType | None = UNSET
    building: Title | UnsetType | None = UNSET
    placement: Placement | UnsetType | None = UNSET
    aligned_with: Annotated[RowId | None, Meta(description="The plan that the new placement was fitted to.")] = None
    carry: Annotated[dict[Attachment, bool], Meta(description="Overrules what goes with the plan.")] = field(
        default_factory=dict
    )
    carry_plans: Annotated[dict[RowId, bool], Meta(description="The same for other plans, by id.")] = field(
        default_factory=dict
    )
    was: Was = None

    @property
    def settings(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in ("name", "floor", "building", "placement")}
        return {name: value for name, value in given.items() if value is not UNSET}


class Attached(Struct, frozen=True):
    """Something that can move with a plan, or take its new labels. `taps` counts the scans that taps placed."""

    kind: Attachment | Literal["plan"]
    count: int
    carried: bool
    plan: int | None = None


class Outline(Record, frozen=True, omit_defaults=False):
    """A polygon that names the fixes and scans within it. Corners are x_m and y_m, or longitude and latitude."""

    place: Title
    corners: Annotated[list[Corner], Meta(min_length=3, max_length=1000)]
    floor: Title | None = None


class Tap(Record, frozen=True):
    time: Annotated[datetime, Meta(tz=True)]
    position: Position
    path: Annotated[
        Annotated[list[Corner], Meta(max_length=100)] | None,
        Meta(description="The way from the previous tap, in the device's own frame, at equal times."),
    ] = None


class Taps(Record, frozen=True, omit_defaults=False):
    """Within a trace the surveyor walks straight from tap to tap, or along known steps.

    Two taps at one spot are a stand."""

    name: Title
    traces: Annotated[list[Annotated[list[Tap], Meta(min_length=1, max_length=2000)]], Meta(max_length=2000)]
    test: Annotated[bool, Meta(description="Its scans become a test walk, which stays out of the map.")] = False
