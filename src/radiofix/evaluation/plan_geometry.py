"""Where plans lie in a site. A point is a complex number of metres, x + iy."""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from radiofix.model.ids import NO_TEXT, text_key
from radiofix.model.scans import Frame
from radiofix.model.validation import convert
from radiofix.schemas.plans import Placement, Plan
from radiofix.util.arrays import Array


class Similarity(NamedTuple):
    """Carries z to turn · z + shift, which scales, rotates and shifts."""

    turn: complex
    shift: complex

    @classmethod
    def of(cls, placement: Placement) -> Self:
        """From a picture, with its bottom edge running from 0 to 1, to the site."""
        turn = cmath.rect(placement.width_m, math.radians(placement.rotation_deg))
        return cls(turn, complex(placement.x_m, placement.y_m))

    @classmethod
    def between(cls, before: Placement, after: Placement) -> Self:
        old, new = cls.of(before), cls.of(after)
        turn = new.turn / old.turn
        return cls(turn, new.shift - turn * old.shift)

    def applied(self, points: Array) -> Array:
        return self.turn * points + self.shift

    def undone(self, points: Array) -> Array:
        return (points - self.shift) / self.turn

    def placed(self, placement: Placement) -> Placement:
        old = self.of(placement)
        edge, corner = self.turn * old.turn, self.turn * old.shift + self.shift
        turn_deg = math.degrees(cmath.phase(edge))
        values = {"width_m": abs(edge), "x_m": corner.real, "y_m": corner.imag, "rotation_deg": turn_deg}
        return convert({name: round(value, 3) for name, value in values.items()}, Placement)


def distances_m(plan: Plan, points: Array) -> Array:
    """From the picture of a plan that has a placement; 0 on it."""
    assert plan.placement
    at = Similarity.of(plan.placement).undone(points)
    nearest = at.real.clip(0, 1) + 1j * at.imag.clip(0, plan.height_px / plan.width_px)
    away_m: Array = np.abs(at - nearest) * plan.placement.width_m
    return away_m


def overlap(one: Plan, other: Plan) -> bool:
    """Whether the middle of either lies on the other."""
    return bool(one.placement and other.placement) and any(
        not distances_m(a, _middle(b)) for a, b in ((one, other), (other, one))
    )


def _middle(plan: Plan) -> Array:
    assert plan.placement
    return Similarity.of(plan.placement).applied(np.array(complex(1, plan.height_px / plan.width_px) / 2))


def plans_under(plans: Sequence[Plan], rows: Array) -> Array:
    """For each ROW, the id of the nearest plan that shows its floor, or 0.

    A floor's own plan goes before the grounds, and an older one before one that was laid over it.
    """
    ids, least_m = np.zeros(len(rows), np.int64), np.full(len(rows), np.inf)
    local = rows["frame"] == Frame.LOCAL
    for plan in sorted((each for each in plans if each.placement), key=lambda each: (each.floor is None, each.id)):
        floor = NO_TEXT if plan.floor is None else text_key(plan.floor)
        shown = np.flatnonzero(local & ((rows["floor"] == floor) | (floor == NO_TEXT)))
        away_m = distances_m(plan, rows["east"][shown] + 1j * rows["north"][shown])
        nearer = away_m < least_m[shown]
        ids[shown[nearer]], least_m[shown[nearer]] = plan.id, away_m[nearer]
    return ids
