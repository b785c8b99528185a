"""A track from its fixes alone: an interacting multiple model of four gaits, in each of which u is the velocity.

It never sees the device's own motion, so it is what a track falls back on when that motion is wrong.
"""

import math
from typing import Any

import numpy as np

from radiofix.positioning.tracking.kalman import (
    BELIEF,
    HANDOVER,
    SIGMAS_95,
    Errors,
    absorb,
    advance,
    begin,
    correct,
    dot,
    fade,
    merge,
    noise_of,
    radius_of,
    renew,
    summarise,
)
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel

# Still, creeping as a trolley does, walking and driving.
_SPEED_M_S = (0.04, 0.4, 1.1, 10.0)  # standard deviations of velocity along one axis
_COURSE_S = (8.0, 10.0, 8.0, 12.0)  # how long a velocity lasts
_PRIOR = (0.2, 0.1, 0.4, 0.3)
_GAITS, _STILL = len(_PRIOR), 0
_GAIT_S = 3000.0  # how long a gait lasts
_ERRORS = Errors(slow=0.15, reach=4.0, tails=30.0)  # an error that repeats is hard to tell from a move
_TEMPER = 0.25  # the power of the likelihood that weighs the gaits: fixes share more than the model says
_SURELY_NOT = 0.1

_FIRST_JITTER = 0.17
_JITTER_FIXES = 20  # that it is averaged over
_SLIGHT_JITTER = 0.1  # with less there is little to average, and a filter would only lag behind the fixes
_STRAIGHT_S = 8.0  # how long a course can be taken for straight
# A fix is wild if no likely gait comes within its radius, the track's, and so many standard deviations of it.
_LIKELY, _GATE = 0.01, 4.0
_PATIENCE = 2  # wild fixes in a row that are passed over; only one if the next agrees with it

GAITS = np.dtype(
    [
        ("fixes", "i8"),  # since the track began; 0 for no track
        ("wild", "i8"),  # in a row
        ("jitter", "f8"),
        # The latest fix, and the stride to it from the one before.
        ("fix", "c16"),
        ("radius_m", "f8"),
        ("since_s", "f8"),
        ("stride", "c16"),
        ("stride_s", "f8"),
        # For the next step's `before`.
        ("answer", "c16"),
        ("answer_m", "f8"),
        ("modes", BELIEF, (_GAITS,)),
    ]
)


@finite_kernel
def follow_gaits(states: Array, steps: Array, answers: Array, trail: Array) -> None:
    """Answer each step, and note in it what the gaits made of its fix. Advances `states`.

    A `trail` that is not empty gets two beliefs for each step: before its fix, and after. Their chance is 0 for none.
    """
    merged = np.empty(1, BELIEF)
    for at in range(len(steps)):
        step, answer, gaits = steps[at], answers[at], states[steps[at]["track"]]["gaits"]
        modes = gaits["modes"]
        gaits["fixes"] *= not step["begins"]
        if not step["mapped"] or not (step["heard"] or gaits["fixes"]):
            continue
        if gaits["fixes"]:
            step["before"], step["before_m"] = gaits["answer"], gaits["answer_m"]
            _predict(gaits, step, merged)
            merge(modes, merged)
            if len(trail):
                trail[at, 0] = merged[0]
            if step["heard"]:
                _take_fix(gaits, step, radius_of(merged[0], _ERRORS))
        if step["heard"]:
            gaits["fix"], gaits["radius_m"], gaits["since_s"] = 0j, step["radius_m"], 0.0
        if not gaits["fixes"]:
            gaits["fixes"], gaits["wild"], gaits["jitter"], gaits["stride_s"] = 1, 0, _FIRST_JITTER, 0.0
            step["begins"], answer["radius_m"] = True, step["radius_m"]
            for number in range(_GAITS):
                begin(modes[number], 0j, step["radius_m"], _FIRST_JITTER, _ERRORS)
                renew(modes[number], 0j, _SPEED_M_S[number] ** 2, 0.0, _SPEED_M_S[number] ** 2)
                modes[number]["chance"] = _PRIOR[number]
        merge(modes, merged)
        if len(trail):
            trail[at, 1] = merged[0]
        if not step["begins"]:
            summarise(modes, merged[0], _ERRORS, answer)
            if step["taken"] and step["radius_m"] <= HANDOVER * answer["radius_m"]:
                lean = math.exp(-gaits["jitter"] / _SLIGHT_JITTER)
                answer["point"] *= 1 - lean
                answer["radius_m"] += lean * (step["radius_m"] - answer["radius_m"])
            answer["wild"] = gaits["wild"] > 0
            answer["moving"] = not answer["wild"] and modes[_STILL]["chance"] < _SURELY_NOT
        step["jitter"] = gaits["jitter"]
        gaits["answer"], gaits["answer_m"] = answer["point"], max(answer["radius_m"], gaits["radius_m"])


@finite_kernel
def _predict(gaits: Any, step: Any, merged: Array) -> None:
    """With a small chance the device draws its gait anew. Its velocity wanders as an Ornstein-Uhlenbeck process."""
    modes, interval_s = gaits["modes"], step["interval_s"]
    gaits["fix"] -= step["stride"]
    gaits["since_s"] += interval_s
    finer_m, coarser_m = min(step["radius_m"], gaits["radius_m"]), max(step["radius_m"], gaits["radius_m"])
    step["finer_m"], step["alike"] = finer_m / SIGMAS_95, min(HANDOVER * finer_m / coarser_m, 1.0)
    step["since_s"], change = gaits["since_s"], -math.expm1(-interval_s / _GAIT_S)
    merge(modes, merged)
    for number in range(_GAITS):
        mode, variance, course_s = modes[number], _SPEED_M_S[number] ** 2, _COURSE_S[number]
        mode["chance"] *= 1 - change
        renew(merged[0], 0j, variance, 0.0, variance)
        absorb(mode, merged[0], change * _PRIOR[number])
        lost = -math.expm1(-interval_s / course_s)
        reach_s = course_s * lost
        strayed_m2 = variance * course_s * max(2 * interval_s - reach_s * (2 + lost), 0.0)
        added = strayed_m2, variance * reach_s * lost, variance * lost * (2 - lost)
        advance(mode, step["stride"], complex(reach_s), 1 - lost, 1.0, added)
        if step["heard"]:
            fade(mode, step, (number != _STILL) * math.sqrt(2 * variance) * step["since_s"], _ERRORS)


@finite_kernel
def _take_fix(gaits: Any, step: Any, radius_m: float) -> None:
    """Correct the gaits, whose radius is `radius_m`, by a fix. Pass over it if it is wild, or end the track there."""
    modes, stride, since_s = gaits["modes"], -gaits["fix"], step["since_s"]
    wild = gaits["fixes"] > 1
    for number in range(_GAITS):
        mean, covariance = modes[number]["mean"], modes[number]["covariance"]
        turned_m = 2 * math.sqrt(mean[2] * mean[2] + mean[3] * mean[3]) * (since_s + abs(step["age_s"]))
        spread_m = math.sqrt(max(covariance[0, 0], covariance[1, 1], 0.0))
        reach_m = step["radius_m"] + radius_m + turned_m + _GATE * spread_m
        wild &= modes[number]["chance"] <= _LIKELY or mean[0] * mean[0] + mean[1] * mean[1] >= reach_m * reach_m
    if wild:
        gaits["wild"] += 1
        gaits["fixes"] *= gaits["wild"] <= (1 if math.sqrt(dot(stride, stride)) < 2 * step["radius_m"] else _PATIENCE)
        return

    # The jitter is how far three fixes in a row depart from steady motion. Over a long interval, turns pass for it.
    credit = 1 / (1 + (since_s / _STRAIGHT_S) ** 2)
    if gaits["fixes"] == 1:
        gaits["jitter"] *= credit
    if gaits["stride_s"] > 0 and not gaits["wild"]:
        ratio = since_s / gaits["stride_s"]
        bend = (stride - ratio * gaits["stride"]) * (SIGMAS_95 / step["radius_m"])
        seen = dot(bend, bend) / 2 / (1 + (1 + ratio) ** 2 + ratio**2)
        gaits["jitter"] += (credit * min(seen, 1.0) - gaits["jitter"]) / min(gaits["fixes"], _JITTER_FIXES)
    gaits["stride"], gaits["stride_s"] = stride, 0.0 if gaits["wild"] else since_s
    gaits["fixes"], gaits["wild"] = gaits["fixes"] + 1, 0

    # A fix that is much coarser than the track brings the whole of its error.
    brought_m2 = max(step["radius_m"] ** 2 - (HANDOVER * radius_m) ** 2, 0.0) / SIGMAS_95**2
    step["taken"], step["jitter"] = True, gaits["jitter"]
    step["noise_m2"], step["likelihood"] = noise_of(step["radius_m"], gaits["jitter"]) + brought_m2, 0.0
    for number in range(_GAITS):
        likelihood = correct(modes[number], step, complex(step["age_s"]), _ERRORS)
        step["likelihood"] += modes[number]["chance"] * likelihood
        modes[number]["chance"] *= math.pow(likelihood, _TEMPER)
