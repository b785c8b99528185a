"""How far apart two positions are."""

import math

from radiofix.model.frames import separation_m
from radiofix.model.structs import Position


def distance_m(a: Position, b: Position) -> float | None:
    """In plan. Metres must be those of one site. None if the two have no kind of coordinates in common."""
    if a.x_m is not None and a.y_m is not None and b.x_m is not None and b.y_m is not None:
        return math.hypot(a.x_m - b.x_m, a.y_m - b.y_m)
    if a.lat is not None and a.lon is not None and b.lat is not None and b.lon is not None:
        return separation_m(a.lat, a.lon, b.lat, b.lon)
    return None
