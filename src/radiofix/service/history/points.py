"""Which of an asset's fixes become points of its history. The others only prolong the point before them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from radiofix.model.distances import distance_m
from radiofix.model.structs import Fix, Position
from radiofix.positioning.visits import SILENCE_S
from radiofix.store import Connection, history
from radiofix.store.history import LONGEST_POINT_US, Period, Point

# How often a still asset's point is prolonged in the database, and the least time between points at a border.
SETTLE_US = 60 * 10**6
_LEAST_RADIUS_M = 0.5


class AssetFix(NamedTuple):
    device_id: int
    site_id: int | None
    time_us: int
    fix: Fix
    before_us: int  # the time of the asset's newest fix until this one came


def keep_fixes(connection: Connection, fixes: Sequence[AssetFix]) -> None:
    """In any order: a gateway's backlog goes where it belongs."""
    if not fixes or not history.days(connection):
        return
    by_asset = defaultdict(list)
    for each in sorted(fixes, key=lambda each: each.time_us):
        by_asset[each.device_id].append(each)
    last, changed = history.points_at(connection, list(by_asset)), list[Point]()
    for device_id, own in by_asset.items():
        stored = [last[device_id]] if device_id in last else []
        if stored and own[0].time_us < stored[0].time_us:
            stored = history.track(connection, device_id, Period(own[0].time_us - SILENCE_S * 10**6, own[-1].time_us))
        changed += _changed_points(stored, own)
    history.keep_points(connection, changed)


def position_of(point: Point) -> Position:
    return Position(point.x_m, point.y_m, point.lat, point.lon, point.floor, point.building, point.place)


def heard_until_us(point: Point, newest_us: int | None) -> int:
    """The end of an asset's last point, given its newest fix, which may not have been written into it yet."""
    return newest_us if newest_us and point.until_us < newest_us < point.until_us + SETTLE_US else point.until_us


def _changed_points(stored: Sequence[Point], fixes: Iterable[AssetFix]) -> list[Point]:
    """Both are one asset's, in the order of time."""
    points, changed = list(stored), dict[int, Point]()
    for each in fixes:
        at = bisect_right(points, each.time_us, key=lambda point: point.time_us)
        if at:
            point = points[at - 1]
            if each.time_us <= point.until_us:
                continue
            if _holds(point, each):
                # The newest fix needs no writing yet, since it is stored as the asset's latest.
                if each.time_us - point.until_us >= SETTLE_US:
                    points[at - 1] = changed[point.time_us] = _averaged(point, each)
                elif each.time_us < each.before_us:
                    points[at - 1] = changed[point.time_us] = point._replace(until_us=each.time_us)
                continue
            if point.until_us < heard_until_us(point, each.before_us) < each.time_us:
                points[at - 1] = changed[point.time_us] = point._replace(until_us=each.before_us)
        points.insert(at, changed.setdefault(each.time_us, _point(each)))
    return list(changed.values())


def _holds(point: Point, heard: AssetFix) -> bool:
    """A fix says nothing new while its circle holds the point. Another place counts once the point is a minute old."""
    position, age_us = heard.fix.position or Position(), heard.time_us - point.time_us
    heard_us = heard_until_us(point, heard.before_us)
    if heard.time_us - heard_us > SILENCE_S * 10**6 or age_us > LONGEST_POINT_US:
        return False
    if (point.site_id, point.building, point.floor) != (heard.site_id, position.building, position.floor):
        return False
    if (moved_m := distance_m(position_of(point), position)) is None:
        return position == position_of(point)
    radius_m = max(heard.fix.radius_m or 0, _LEAST_RADIUS_M)
    return moved_m <= radius_m and (age_us < SETTLE_US or position.place == point.place)


def _averaged(point: Point, heard: AssetFix) -> Point:
    """Prolonged, at the running mean of about one fix a minute: m += (x - m) / n."""
    share = (heard.time_us - point.until_us) / (heard.time_us - point.time_us + SETTLE_US)
    means = {}
    for axis, digits in (("x_m", 3), ("y_m", 3), ("lat", 8), ("lon", 8)):
        mean, new = getattr(point, axis), getattr(heard.fix.position, axis, None)
        if mean is not None and new is not None and (axis != "lon" or abs(new - mean) < 180):
            means[axis] = round(mean + share * (new - mean), digits)
    return point._replace(until_us=heard.time_us, **means)


def _point(heard: AssetFix) -> Point:
    at = heard.fix.position or Position()
    return Point(
        heard.device_id, heard.time_us, heard.time_us, heard.site_id, heard.fix.radius_m,
        at.x_m, at.y_m, at.lat, at.lon, at.floor, at.building, at.place,
    )  # fmt: skip
