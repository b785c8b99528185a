"""Walls and walkable areas, as they appear in JSON."""

from typing import Annotated, Literal

from msgspec import Meta

from radiofix.model.structs import Record
from radiofix.schemas.plans import Corner, Title

MAX_CORNERS = 200_000  # in a site


class Wall(Record, frozen=True, omit_defaults=False):
    """A `line` that nobody crosses, or the outline of an `obstacle` or of a `walkable` area.

    Corners are x_m and y_m, or longitude and latitude. Once a floor has a walkable area, the rest of it is closed.
    """

    kind: Literal["line", "obstacle", "walkable"]
    corners: Annotated[list[Corner], Meta(min_length=2, max_length=MAX_CORNERS)]
    floor: Title | None = None

    def __post_init__(self) -> None:
        if self.kind != "line" and len(self.corners) < 3:
            raise ValueError("an area needs at least three corners")
