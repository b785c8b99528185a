"""From a device's fixes to its visits: a place, when it was entered and when it was left.

Each fix votes on each place, with the log-odds that the device is inside. Votes against the present state add up in
Page's cumulative sum,

    doubt = max(0, doubt + vote against)

and the state changes once the doubt passes what is needed. The change is dated to the fix at which the doubt arose.
Each change multiplies what the next one needs, and fixes that bear the change out wear that off again. So a device
that walks through is followed promptly, and one that stands on a border comes to rest on one side.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import shapely

from radiofix.model.frames import METRES_PER_DEGREE
from radiofix.model.scans import Frame
from radiofix.model.structs import Fix, Position
from radiofix.schemas.plans import Outline
from radiofix.util.arrays import Array

# Without a fix for so long, a device's visits end when it was last heard.
SILENCE_S = 300

_DEVIATIONS_A_RADIUS = 3.0  # of a fix's error along one axis
_REACH = 5.0  # deviations, beyond which a fix is surely outside
_SURE = 15.0  # the most that a fix can vote
_LEAST = 0.5  # and the least, so that a device which stays just across a border is believed in the end
_NEEDED, _MOST_NEEDED = 2.0, 600.0  # odds of 7 to 1, and 40 sure fixes
_BACKOFF = 3.0
_WEAR = 0.25  # of the votes that bear a change out, the share that lowers what the next one needs
_MOST_WEIGHT = 4.0
_NOWHERE = Position()

Place = tuple[str, str]  # a site's name, and the place's


class Visit(NamedTuple):
    site: str
    place: str
    entered_us: int
    left_us: int | None = None


class Presence(NamedTuple):
    """What is believed of one device and one place. It is outside, unless it has `entered_us`."""

    entered_us: int | None = None
    doubt: float = 0.0
    doubted_us: int = 0  # since when
    needed: float = _NEEDED


_OUTSIDE = Presence()


class Votes(NamedTuple):
    """One fix's votes for the places near it. They are positive inside."""

    near: dict[Place, float]
    drawn: Collection[Place]
    far_from_drawn: float
    far_from_named: float

    def on(self, place: Place) -> float:
        return self.near.get(place, -self.far_from_drawn if place in self.drawn else -self.far_from_named)


class Zones:
    """A site's places. A fix is in every drawn one around it, and in an undrawn one if it names it."""

    def __init__(self, site: str = "", frame: Frame = Frame.NONE, outlines: Sequence[Outline] = ()) -> None:
        self._site, self._geographic, self._scale = site, frame == Frame.WGS84, np.ones(2)
        if self._geographic and outlines:
            self._scale = METRES_PER_DEGREE * np.array([math.cos(math.radians(outlines[0].corners[0][1])), 1])
        parts = defaultdict(list)
        for each in outlines:
            parts[each.place, each.floor].append(shapely.make_valid(shapely.Polygon(each.corners * self._scale)))
        self._labels = list(parts)
        self._shapes = np.array([shapely.union_all(each) for each in parts.values()], object)
        self._borders, self._tree = shapely.boundary(self._shapes), shapely.STRtree(self._shapes)
        self._areas_m2 = defaultdict[Place, float](float)
        for (place, _), shape in zip(self._labels, self._shapes, strict=True):
            self._areas_m2[site, place] += shape.area

    def innermost(self, places: Iterable[str]) -> str:
        """The smallest. A drawn place counts as smaller than one that is only named."""
        return min(places, key=lambda place: (self._areas_m2.get((self._site, place), math.inf), place))

    def votes(self, fixes: Sequence[Fix]) -> list[Votes]:
        found = [self._by_label(fix) for fix in fixes]
        for at, zone, vote in self._by_depth(fixes):
            place, floor = self._labels[zone]
            if floor == (fixes[at].position or _NOWHERE).floor:
                found[at].near[self._site, place] = vote
        return found

    def _by_label(self, fix: Fix) -> Votes:
        place, sureness = (fix.position or _NOWHERE).place, _sureness(fix.place_probability)
        near = {(self._site, place): sureness} if place else {}
        return Votes(near, self._areas_m2, _sureness(fix.floor_probability), sureness)

    def _by_depth(self, fixes: Sequence[Fix]) -> Iterator[tuple[int, int, float]]:
        """For each fix and each shape near it: the vote, from how many deviations inside it the fix lies."""
        if not self._labels:
            return
        table: Array = np.array([(*self._coordinates(fix), fix.radius_m) for fix in fixes], float).reshape(-1, 3)
        located = np.flatnonzero(np.isfinite(table).all(axis=1))
        points = np.asarray(shapely.points(table[located, :2] * self._scale))
        deviations_m = np.maximum(table[located, 2], 0.01) / _DEVIATIONS_A_RADIUS
        which, zones = self._tree.query(points, "dwithin", _REACH * deviations_m)
        sides = np.where(shapely.intersects(self._shapes[zones], points[which]), 1.0, -1.0)
        depths = sides * shapely.distance(self._borders[zones], points[which]) / deviations_m[which]
        yield from zip(located[which].tolist(), zones.tolist(), _log_odds(depths).tolist(), strict=True)

    def _coordinates(self, fix: Fix) -> tuple[float | None, float | None]:
        at = fix.position or _NOWHERE
        return (at.lon, at.lat) if self._geographic else (at.x_m, at.y_m)


def _log_odds(depths: Array) -> Array:
    """Of being inside a straight border, z deviations from it: logit Φ(z) ≈ 1.6 z + 0.07 z³."""
    votes: Array = np.copysign(np.clip(np.abs(1.6 * depths + 0.07 * depths**3), _LEAST, _SURE), depths)
    return votes


def _sureness(probability: float | None) -> float:
    """-ln(1 - p): the log-odds of a likely label, and still positive for the best of many unlikely ones."""
    if probability is None or probability >= 1:
        return _SURE
    return min(max(-math.log1p(-probability), _LEAST), _SURE)


def advance(
    presences: Mapping[Place, Presence], heard_us: int | None, time_us: int, votes: Votes, silence_s: float = SILENCE_S
) -> tuple[dict[Place, Presence], list[Visit]]:
    """Count a fix of a device that was last heard at `heard_us`, or None if it is heard afresh.

    Returns its new presences, and the visits that this fix ended and then those that it began.
    """
    if heard_us is None or time_us - heard_us > silence_s * 1e6:
        fresh = {place: Presence(time_us) for place, vote in sorted(votes.near.items()) if vote > 0}
        return fresh, [*ended(presences, heard_us or time_us), *(Visit(*place, time_us) for place in fresh)]
    # A fix after a pause shares less of its error with the last, and there was time to walk elsewhere.
    weight = min(math.sqrt(max((time_us - heard_us) / 1e6, 1)), _MOST_WEIGHT)
    after, left, entered = {}, [], []
    for place in sorted({*presences, *(place for place, vote in votes.near.items() if vote > 0)}):
        entered_us, doubt, doubted_us, needed = presences.get(place, _OUTSIDE)
        doubted_us = doubted_us if doubt else time_us
        doubt += weight * votes.on(place) * (1 if entered_us is None else -1)
        if doubt <= 0:
            presence = Presence(entered_us, needed=max(needed + _WEAR * doubt, _NEEDED))
        elif doubt < needed:
            presence = Presence(entered_us, doubt, doubted_us, needed)
        else:
            presence = Presence(doubted_us if entered_us is None else None, needed=min(_BACKOFF * needed, _MOST_NEEDED))
            if entered_us is None:
                entered.append(Visit(*place, doubted_us))
            else:
                left.append(Visit(*place, entered_us, doubted_us))
        if presence != _OUTSIDE:
            after[place] = presence
    return after, left + entered


def ended(presences: Mapping[Place, Presence], heard_us: int) -> list[Visit]:
    """The visits of a device that has fallen silent."""
    inside = sorted((place, each.entered_us) for place, each in presences.items() if each.entered_us is not None)
    return [Visit(*place, entered_us, max(heard_us, entered_us)) for place, entered_us in inside]


def visits_of(times_us: Iterable[int], votes: Iterable[Votes], silence_s: float = SILENCE_S) -> list[Visit]:
    """Of one device's whole log, which is in the order of time. The last visits end with the log."""
    presences, heard_us, found = dict[Place, Presence](), None, list[Visit]()
    for time_us, each in zip(times_us, votes, strict=True):
        presences, changes = advance(presences, heard_us, time_us, each, silence_s)
        found += [visit for visit in changes if visit.left_us is not None]
        heard_us = time_us
    return sorted(found + ended(presences, heard_us or 0), key=lambda visit: (visit.entered_us, visit.place))
