"""Dead reckoning: filters that the device's own motion d carries. In each, u is its scale and turn, and p moves by u d.

Each filter begins from another guess of the turn. The doubt is the chance that the motion says nothing, as when a phone
is pocketed. It weighs the gaits' answer against the reckoning's, and lets the filters begin again from that answer.
"""

import math
from typing import Any

import numpy as np

from radiofix.model.motion import LEGS, STEPS, UNMEASURED
from radiofix.positioning.tracking.ground import keep_to_ground, view_of
from radiofix.positioning.tracking.kalman import (
    BELIEF,
    HANDOVER,
    Errors,
    absorb,
    advance,
    begin,
    correct,
    dot,
    fade,
    merge,
    radius_of,
    renew,
    summarise,
)
from radiofix.radiomap.ground import Ground
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel, kernel

# The first filter takes the device's frame for the site's. The others share the circle between them.
_TURNS = 8
# The chance of the first. Many plans have north at the top, and a compass knows it.
_STEPS_ALIGNED, _ODOMETRY_ALIGNED = 0.65, 0.1
# Standard deviations of u: of step lengths, and in radians of a compass over a walk and of a guessed turn.
_SCALE_SD, _COMPASS_SD, _TURN_SD = 0.06, 0.04, 0.25
_DRIFT, _SCALE_DRIFT = 0.004, 0.015  # over a metre: of u, and of its scale besides
# The variance that a metre adds, if the device does not say: over 100 m, 1 m for wheels and 1.4 m for steps.
_ODOMETRY_M2_M, _STEPS_M2_M = 0.01, 0.02
_PACE_M_S = 1.0  # along each axis, at the least, for the time that motion does not cover
_STANDING_M_S = 0.1
_SILENT_S = 10.0  # of scans without motion, which end the reckoning
_OVERLAP = 1.5  # samples that cover this many times the time since the last motion are not all new
_LEG_M = 4.0  # a longer path is held to the ground in parts

# The rest were chosen on survey walks, with and without faults.
_ERRORS = Errors(slow=0.45, reach=2.0, tails=8.0)
_GROUND_M = 8.0  # over which the ground under a track counts once
_TEMPER, _DOUBT_TEMPER = 0.7, 0.2  # the powers of the likelihoods that weigh the filters, and them against the gaits
_HANDICAP = 0.7  # on the gaits' odds at each fix: they foresee a wandering error well, by following it
_FIRST_DOUBT, _MOST_DOUBT = 0.1, 0.99
_GRIP_S = 150.0  # how long a way of holding the device lasts
_SWERVE = 0.2  # the chance that a right-angled turn, or a sudden stop, was the device's and not its bearer's
_REGAIN_M = 30.0  # over which motion that was wrong comes right again
# At each fix, the odds that a device has moved though it says not: a phone in a lift or a bag, and a cart.
_RIDING, _CARRIED_OFF = 2.0, 0.05
_CAUTION = 2.0  # the odds of the doubt count this many times in an answer

RECKONING = np.dtype(
    [
        ("doubt", "f8"),  # 0 for no reckoning
        ("pace", "c16"),  # the device's latest velocity, in its own frame
        ("since_m", "f8"),  # its way since the latest fix
        ("stepped", "i8"),
        # The shares of the filters that are to begin again at the next step: with any turn, and with their own.
        ("regained", "f8"),
        ("ridden", "f8"),
        ("modes", BELIEF, (1 + _TURNS,)),
    ]
)


@kernel
def reckon(
    states: Array, steps: Array, paths: Array, fixes: Array, ground: Ground, answers: Array, trail: Array
) -> None:
    """As `follow_gaits`, and after it. Each step has one of `paths`."""
    merged = np.empty(1, BELIEF)
    for at in range(len(steps)):
        step, path, answer, own = steps[at], paths[at], answers[at], states[steps[at]["track"]]["reckoning"]
        modes, measured = own["modes"], path["kind"] != UNMEASURED
        answer["doubt"] = 1.0
        if not step["before_m"] or step["begins"] or not (measured or step["unmeasured_s"] < _SILENT_S):
            own["doubt"] = 0.0
            continue
        if not (own["doubt"] or measured):
            continue
        if measured:
            own["stepped"] = path["kind"] == STEPS

        # Two senders may report the same steps, as a phone's station and its browser do.
        span_s, interval_s = path["span_s"] if measured else 0.0, step["interval_s"]
        new = step["unmeasured_s"] / span_s if span_s > _OVERLAP * step["unmeasured_s"] else 1.0
        length_m = 0.0
        for leg in range(LEGS):
            move = _along(path, (leg + 1) / LEGS) - _along(path, leg / LEGS)
            length_m += new * math.sqrt(dot(move, move))
        variance_m2 = (_STEPS_M2_M if own["stepped"] else _ODOMETRY_M2_M) * length_m
        if not math.isnan(path["accuracy_m"]):
            variance_m2 = own["stepped"] * variance_m2 + path["accuracy_m"] ** 2
        if span_s < interval_s:
            variance_m2 += max(dot(own["pace"], own["pace"]), _PACE_M_S**2) * (interval_s - span_s) ** 2
        parts = int(min(length_m / _LEG_M + 1, LEGS))
        pace = (_along(path, 1.0) - _along(path, 1 - new / parts)) * (parts / interval_s) if measured else own["pace"]

        if not own["doubt"]:
            own["doubt"], own["pace"], own["since_m"], own["regained"], own["ridden"] = _FIRST_DOUBT, pace, 0, 1, 0
        _begin_again(own, step, merged[0])
        _change_pace(own, pace, length_m, interval_s)

        view, travelled_m = view_of(ground, fixes[step["row"]]), max(length_m, math.sqrt(variance_m2)) / parts
        for part in range(parts):
            end = 1 - new * (1 - (part + 1) / parts)
            move, added = _along(path, end) - _along(path, end - new / parts), _DRIFT**2 * travelled_m
            for number in range(len(modes)):
                advance(modes[number], step["stride"] * (part == 0), move, 1.0, 1.0, (variance_m2 / parts, 0.0, added))
            if view.columns and length_m:
                keep_to_ground(modes, view, move, min(length_m / parts / _GROUND_M, 1.0))
        standing = own["since_m"] < _STANDING_M_S * step["since_s"]
        for number in range(len(modes) if step["heard"] else 0):
            fade(modes[number], step, own["since_m"] + _STANDING_M_S * step["since_s"], _ERRORS)
        merge(modes, merged)
        if len(trail):
            trail[at, 0] = merged[0]
        if step["taken"]:
            _take_fix(own, step, standing, radius_of(merged[0], _ERRORS))
        if step["heard"]:
            own["since_m"] = 0.0
        merge(modes, merged)
        if len(trail):
            trail[at, 1] = merged[0]
        summarise(modes, merged[0], _ERRORS, answer)
        answer["doubt"], answer["moving"] = 1 - (1 - own["doubt"]) * (1 - own["ridden"]), not standing


def blend(steps: Array, answers: Array, reckoned: Array) -> None:
    """Move the gaits' `answers` toward the reckoned ones, as far as those are trusted."""
    doubt, radii_m, reckoned_m = reckoned["doubt"], answers["radius_m"], reckoned["radius_m"]
    # Between fixes, and where they are coarse, the gaits know little to fall back on.
    reach_m = np.where(steps["heard"], HANDOVER, 1.0) * reckoned_m
    odds = doubt * _CAUTION * np.divide(reach_m, radii_m, np.ones(len(steps)), where=radii_m > reach_m) ** 2
    trust = np.divide(1 - doubt, 1 - doubt + odds, np.zeros(len(steps)), where=doubt < 1)
    apart = reckoned["point"] - answers["point"]
    answers["point"] += trust * apart
    answers["radius_m"] = np.sqrt(trust * reckoned_m**2 + (1 - trust) * (radii_m**2 + trust * abs(apart) ** 2))
    answers["moving"] = np.where(trust > 0.5, reckoned["moving"], answers["moving"])


@finite_kernel
def _along(path: Any, share: float) -> complex:
    """Where the device was after this share of the time."""
    at = min(max(int(share * LEGS), 0), LEGS - 1)
    before = complex(path["path"][at - 1]) if at else 0j
    return before + (share * LEGS - at) * (complex(path["path"][at]) - before)


@finite_kernel
def _begin_again(own: Any, step: Any, fresh: Any) -> None:
    """Mix in filters that begin at the gaits' last answer."""
    modes, regained, ridden = own["modes"], own["regained"], own["ridden"]
    # A device that has been turned is less likely than a new one to point north.
    aligned = _STEPS_ALIGNED if own["stepped"] and regained == 1 else _ODOMETRY_ALIGNED
    for number in range(len(modes) if regained or ridden else 0):
        mode, angle = modes[number], 2 * math.pi * max(number - 1, 0) / _TURNS
        x, y, across = math.cos(angle), math.sin(angle), (_TURN_SD if number else _COMPASS_SD) ** 2 - _SCALE_SD**2
        turn, prior = complex(x, y), (1 - aligned) / _TURNS if number else aligned
        belief = mode if regained == 1 else fresh
        begin(belief, step["before"] + step["age_s"] * own["pace"] * turn, step["before_m"], step["jitter"], _ERRORS)
        renew(belief, turn, _SCALE_SD**2 + across * y * y, -across * x * y, _SCALE_SD**2 + across * x * x)
        mode["chance"] *= 1 - regained
        absorb(mode, belief, regained * prior)
        if ridden:
            mean, covariance, chance = mode["mean"], mode["covariance"], mode["chance"]
            renew(fresh, complex(mean[2], mean[3]), covariance[2, 2], covariance[2, 3], covariance[3, 3])
            mode["chance"] *= 1 - ridden
            absorb(mode, fresh, ridden * chance)
    own["regained"] = own["ridden"] = 0.0


@finite_kernel
def _change_pace(own: Any, pace: complex, length_m: float, interval_s: float) -> None:
    """A device that is taken another way seems to swerve. The length of its steps drifts as it goes."""
    modes, now, before = own["modes"], dot(pace, pace), dot(own["pace"], own["pace"])
    # The swerve is 1 for a right angle or a stop, and 2 for a turn about.
    swerve = dot(pace - own["pace"], pace - own["pace"]) / (now + before + 0.1)
    own["doubt"] -= (1 - own["doubt"]) * math.expm1(-(interval_s if length_m else 0.0) / _GRIP_S - _SWERVE * swerve)
    own["pace"], own["since_m"] = pace, own["since_m"] + length_m
    for number in range(len(modes)):
        mean, covariance = modes[number]["mean"], modes[number]["covariance"]
        for i in range(2, 4):
            for j in range(2, 4):
                covariance[i, j] += _SCALE_DRIFT**2 * length_m * mean[i] * mean[j]


@finite_kernel
def _take_fix(own: Any, step: Any, standing: bool, radius_m: float) -> None:
    """Correct the filters, whose radius is `radius_m`, and weigh how well they foresaw the fix against the gaits."""
    modes, total = own["modes"], 0.0
    for number in range(len(modes)):
        likelihood = correct(modes[number], step, step["age_s"] * own["pace"], _ERRORS)
        total += modes[number]["chance"] * likelihood
        modes[number]["chance"] *= math.pow(likelihood, _TEMPER)
    doubt, ratio = own["doubt"], step["likelihood"] / total
    # A coarse fix is no place to begin again.
    fineness = min(HANDOVER * radius_m / step["radius_m"], 1.0) ** 2
    if standing:  # says nothing of the turn
        odds = ratio * (_RIDING if own["stepped"] else _CARRIED_OFF)
        own["ridden"] = fineness * odds / (1 + odds)
        return
    wrong = _HANDICAP * doubt * math.pow(ratio, _DOUBT_TEMPER)
    doubt = min(max(wrong / (wrong + 1 - doubt), 1e-9), _MOST_DOUBT)
    back = -doubt * math.expm1(-own["since_m"] / _REGAIN_M) * fineness
    own["doubt"], own["regained"] = max(doubt - back, 1e-9), back / (back + 1 - doubt)
