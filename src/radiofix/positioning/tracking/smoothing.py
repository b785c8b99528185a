"""Smoothing by two filters: a track is followed again from its end, and each step joins what both ways knew of it."""

from typing import NamedTuple

import numpy as np

from radiofix.positioning.tracking.kalman import SIZE
from radiofix.util.arrays import Array

_GATE = 30.0  # squared standard deviations between the two ways, beyond which the device has jumped


class Pass(NamedTuple):
    """What one set of filters made of each step."""

    answers: Array
    trail: Array


def turned_about(steps: Array) -> Array:
    """Whole tracks as they would be if time ran backward. What led to a step now leads away from it."""
    steps = steps[::-1].copy()
    for field in "stride", "interval_s", "unmeasured_s", "begins":
        steps[field] = np.roll(steps[field], 1)
    steps["stride"] *= -1
    steps["age_s"] *= -1
    return steps


def retraced(paths: Array) -> Array:
    """The paths of the steps that `turned_about` gives."""
    paths = np.roll(paths[::-1], 1)
    points = np.insert(paths["path"], 0, 0, axis=1)
    paths["path"] = points[:, -2::-1] - points[:, -1:]
    return paths


def join(forward: Pass, backward: Pass, sign: int) -> Array:
    """The answers of both ways together. Going backward changes u by `sign`.

    The belief (m, P) from the past and the step's own fix meets (n, Q) from its future:  m + P (P + Q)⁻¹ (n − m).
    """
    backward = Pass(backward.answers[::-1], backward.trail[::-1])
    ahead, behind = forward.answers, backward.answers
    answers = np.where(ahead["radius_m"] > 0, ahead, behind)
    both = np.flatnonzero((forward.trail["chance"][:, 1] > 0) & (backward.trail["chance"][:, 0] > 0))
    past, future, signs = forward.trail[both, 1], backward.trail[both, 0], np.array([1, 1, sign, sign, 1, 1])
    apart = future["mean"] * signs - past["mean"]
    spread = past["covariance"] + future["covariance"] * np.outer(signs, signs)
    spread += (1e-12 + 1e-9 * spread) * np.eye(SIZE)
    points = past["mean"][:, :2] + (past["covariance"][:, :2] @ np.linalg.solve(spread, apart[..., None]))[..., 0]
    ahead, behind = ahead[both], behind[both]
    joined, odds = ahead.copy(), ahead["doubt"] * behind["doubt"]
    joined["point"], nearer_m = points @ [1, 1j], np.minimum(ahead["radius_m"], behind["radius_m"])
    joined["radius_m"] = np.hypot(nearer_m, abs(ahead["point"] - behind["point"]))
    joined["doubt"], joined["wild"] = odds / (odds + (1 - ahead["doubt"]) * (1 - behind["doubt"])), False
    jumped = 2 * (apart[:, :2] ** 2).sum(axis=1) > _GATE * (spread[:, 0, 0] + spread[:, 1, 1])
    answers[both] = np.where(jumped, np.where(abs(ahead["point"]) <= abs(behind["point"]), ahead, behind), joined)
    return answers
