"""Transmitters and their changes, as operators see them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from radiofix.model.structs import Position, Record

Action = Literal["trust", "ignore", "forget", "relearn"]
Pattern = Annotated[str, Meta(min_length=1, max_length=256)]


class Transmitter(Struct, frozen=True):
    id: str
    radio: str
    state: str
    moves: int = 0
    name: str | None = None
    group: str | None = None
    ssid: str | None = None
    pinned: Annotated[bool, Meta(description="The operator trusts it, and the monitor leaves it alone.")] = False
    evidence: Annotated[float, Meta(description="Against its pattern: suspect above 3, changed above 4.")] = 0.0
    squares: Annotated[int, Meta(description="Of the site's grid, that the evidence comes from.")] = 0
    offset_db: Annotated[float, Meta(description="Its change of power, which is corrected.")] = 0.0
    pattern: Annotated[
        Literal["surveyed", "listed", "learnt", "inherited"] | None,
        Meta(description="What locating uses, if anything."),
    ] = None
    replaces: Annotated[str | None, Meta(description="The transmitter whose surveyed pattern it inherited.")] = None
    moved_at: datetime | None = None
    old_position: Position | None = None
    new_position: Position | None = None
    moved_m: float | None = None
    known_position: Annotated[Position | None, Meta(description="From the inventory.")] = None
    scans: Annotated[int, Meta(description="Of the survey, that heard it.")] = 0
    strongest_dbm: float | None = None
    strongest_at: Position | None = None
    first_seen: datetime | None = None
    last_seen: datetime | None = None

    @property
    def position(self) -> Position | None:
        """The best guess at where it stands now."""
        return self.new_position or self.known_position or self.strongest_at

    @property
    def changed(self) -> bool:
        return self.state not in ("trusted", "new") or self.pattern not in ("surveyed", "listed") or self.offset_db != 0


class Change(Struct, frozen=True):
    time: datetime
    id: str
    name: str | None
    change: str
    state: str
    by: Literal["traffic", "survey", "operator"]
    summary: str
    old_position: Position | None = None
    new_position: Position | None = None


class Area(Struct, frozen=True):
    """Where to survey again, and how many transmitters have left or arrived there."""

    position: Position
    radius_m: float | None
    transmitters: int


class Health(Struct, frozen=True):
    alert: Annotated[str | None, Meta(description="Why the site needs a new survey, if it does.")]
    fitting: Annotated[float | None, Meta(description="The share of recent scans that fit the map.")]
    states: dict[str, int]
    survey_again: list[Area]
    unconfirmed: Annotated[list[str], Meta(description="Ids that seem changed, but to too few users to act on.")]
    set_aside: Annotated[int, Meta(description="Survey scans that are kept out of the map for a wrong position.")]


class Lists(Record, frozen=True, omit_defaults=False):
    """Ids or network names, with `*` and `?` as wildcards."""

    allow: Annotated[list[Pattern], Meta(max_length=10_000)] = field(default_factory=list)
    deny: Annotated[list[Pattern], Meta(max_length=10_000)] = field(default_factory=list)
