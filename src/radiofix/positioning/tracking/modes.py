"""Where a device is and how it moves: interacting Kalman filters, one for each mode. docs/tracking.md has the model.

Each filter holds three complex numbers (p, u, e). The position p counts from the latest fix. The part of the fixes'
error that repeats is e, in proportion to their radius. In the three gaits u is the velocity. In the modes that
the device's own motion d carries, u is its scale and turn, and p moves by u d.
"""

import cmath
import math
from typing import Any

import numpy as np

from radiofix.positioning.tracking.gaussians import SIZE, assign, carry, condition, pull, revise, root, whitened
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel

STILL, WALKING, DRIVING, ALIGNED = range(4)
GAITS, _TURNS = 3, 8
MODES = GAITS + 1 + _TURNS
_SPEED_M_S = (0.04, 1.1, 10.0)  # standard deviations of velocity along one axis
_COURSE_S = (8.0, 8.0, 12.0)  # how long a velocity lasts
_GAIT_PRIOR = (0.2, 0.5, 0.3)
_TRUST = 0.9  # that a device's own motion is right
_GAIT_S, _GRIP_S = 3000.0, 300.0  # how long a gait lasts, and a way of holding the device
_SCALE_SD = 0.08  # of step lengths, and of a compass in radians, over a walk
_DRIFT = 0.01  # of the same, over a metre
_TAILS = 30.0  # degrees of freedom of a fix's error
# The rest were chosen on survey walks, and are in a fix's standard deviations or variances.
_REPEAT = 2.0  # how far its error carries
_SLOW, _SLOW_CARRIED = 0.15, 0.7  # that error's size. Without the device's motion it is hard to tell from a move
_LEAST_NOISE, _LEAST_NOISE_CARRIED, _JITTER_NOISE = 0.05, 0.15, 0.6
TEMPER, _TEMPER_CARRIED = 0.25, 0.5  # the power of a likelihood that weighs the modes
_MEDIAN_STEPS, _SOFTNESS = 5, 0.3
SIGMAS_95 = 2.448  # the radius that holds 95% of a circular Gaussian

BELIEF = np.dtype([("chance", "f8"), ("mean", "f8", (SIZE,)), ("covariance", "f8", (SIZE, SIZE))])
# What happens from one belief to the next.
LEG = np.dtype(
    [
        ("interval_s", "f8"),
        ("stride", "c16"),  # by which the origin moves, to a new fix
        ("motion", "c16"),  # in the device's frame
        ("motion_m2", "f8"),  # its variance along each axis
        ("travelled_m", "f8"),
        ("measured", "?"),  # whether the device gave its motion
        ("aligned", "f8"),  # the prior chance that its frame is the site's
        # Where it ends at a fix: the time and the device's own way since the last, in that fix's standard deviations.
        ("apart_s_m", "f8"),
        ("apart", "f8"),
        ("alike", "f8"),  # the correlation of e from the last fix to the next, had the device stood still
    ],
    align=True,
)


@finite_kernel
def start(modes: Array, sigma_m: float, jitter: float, leg: Any) -> None:
    """Begin a track at a fix, so that  p = −s e − noise."""
    slow_m = sigma_m * _slow(leg["measured"]) * math.sqrt(1 - jitter / 2)
    for number in range(len(modes)):
        mean, covariance = modes[number]["mean"], modes[number]["covariance"]
        for i in range(SIZE):
            mean[i] = 0
            for j in range(SIZE):
                covariance[i, j] = 0
        modes[number]["chance"] = _prior(number, leg)
        if modes[number]["chance"] == 0:
            continue
        for axis in range(2):
            covariance[axis, axis] = slow_m**2 + _noise_m2(sigma_m, jitter, leg["measured"])
            covariance[axis, 4 + axis] = covariance[4 + axis, axis] = -slow_m
            covariance[4 + axis, 4 + axis] = 1
        _renew(number, mean, covariance)


@finite_kernel
def merge(modes: Array, merged: Array) -> None:
    """The mean and covariance of all modes together, of which u means nothing."""
    total = 0.0
    for mode in modes:
        if mode["chance"] > 0:
            if total == 0:
                assign(merged["mean"], merged["covariance"], mode["mean"], mode["covariance"])
            total += mode["chance"]
            pull(merged["mean"], merged["covariance"], mode["mean"], mode["covariance"], mode["chance"] / total)


@finite_kernel
def predict(modes: Array, leg: Any, scratch: Array) -> None:
    """Let the mode change, then the device move. `scratch` is one BELIEF."""
    _mix(modes, leg, scratch)
    for number in range(len(modes)):
        if modes[number]["chance"] > 0:
            _advance(number, modes[number], leg, modes[ALIGNED]["chance"] > 0)


@finite_kernel
def correct(
    modes: Array, nodes: Array, shares: Array, sigma_m: float, jitter: float, brought_m: float, age_s: float,
    pace: complex,
) -> None:  # fmt: skip
    """Take in a scan that puts  y = p − lag · u + s e + noise  at one of `nodes`, each with its share of the posterior.

    It was heard `age_s` ago, at the device's own `pace`. The noise has Student's tails, and `brought_m` adds to it.
    Successive scans share more than the model says, so the likelihood that weighs the modes is tempered.
    """
    carried = modes[ALIGNED]["chance"] > 0
    slow_m = sigma_m * _slow(carried) * math.sqrt(1 - jitter / 2)
    temper = _TEMPER_CARRIED if carried else TEMPER
    noise_m2, total = _noise_m2(sigma_m, jitter, carried) + brought_m**2, 0.0
    gains, points, weights = np.empty(SIZE, np.complex128), np.empty(len(nodes), np.complex128), np.empty(len(nodes))
    for number in range(len(modes)):
        mode, lag = modes[number], complex(age_s) if number < GAITS else age_s * pace
        if mode["chance"] == 0:
            continue
        for i in range(SIZE):
            gains[i] = _seen(mode["covariance"][i], lag, slow_m)
        with_x, with_y = _seen(gains.real, lag, slow_m), _seen(gains.imag, lag, slow_m)
        factor = root(with_x.real + noise_m2, with_x.imag, with_y.imag + noise_m2)
        for i in range(SIZE):
            gains[i] = whitened(gains[i], factor)
        expected, likelihood, taken = _seen(mode["mean"], lag, slow_m), 1e-300, 0.0
        for at in range(len(nodes)):
            point = whitened(nodes[at] - expected, factor)
            surprise = point.real**2 + point.imag**2
            weights[at] = shares[at] * (1 + surprise / _TAILS) ** (-_TAILS / 2 - 1)
            believed = min((_TAILS + 2) / (_TAILS + surprise), 1.0)
            points[at], likelihood, taken = believed * point, likelihood + weights[at], taken + weights[at] * believed
        for at in range(len(nodes)):
            weights[at] /= likelihood
        condition(mode["mean"], mode["covariance"], gains, points, weights, taken / likelihood)
        mode["chance"] = max(mode["chance"] * (likelihood / (factor[0] * factor[2])) ** temper, 1e-300)
        total += mode["chance"]
    for number in range(len(modes)):
        modes[number]["chance"] /= total


@finite_kernel
def smooth(modes: Array, later: Array, leg: Any, scratch: Array) -> None:
    """Revise `modes` by the smoothed ones that follow them over `leg`. `scratch` is MODES + 2 of BELIEF."""
    mixed, ahead, switched = scratch[: len(modes)], scratch[MODES], scratch[MODES + 1]
    for number in range(len(modes)):
        mixed[number] = modes[number]
    _mix(mixed, leg, ahead)
    carried = mixed[ALIGNED]["chance"] > 0
    cross, stayed, change = np.empty((SIZE, SIZE)), np.zeros(len(modes)), _change(leg)
    for number in range(len(modes)):
        mode, after = mixed[number], later[number]
        if mode["chance"] == 0:
            continue
        assign(ahead["mean"], ahead["covariance"], mode["mean"], mode["covariance"])
        assign(ahead["mean"], cross, mode["mean"], mode["covariance"])
        reach, kept, error_kept = _advance(number, ahead, leg, carried)
        carry(cross, reach, kept, error_kept)
        revise(mode["mean"], mode["covariance"], cross, ahead, after)
        # Of a mode's later chance, this much was in it already. The rest came from any mode.
        stayed[number] = after["chance"] * min((1 - change) * modes[number]["chance"] / mode["chance"], 1.0)
        mode["chance"] = after["chance"] - stayed[number]
    merge(mixed, switched)
    switching = 0.0
    for mode in mixed:
        switching += mode["chance"]
    for number in range(len(modes)):
        mode, left = modes[number], modes[number]["chance"] * switching
        mode["chance"] = stayed[number] + left
        if mode["chance"] > 0:
            assign(mode["mean"], mode["covariance"], mixed[number]["mean"], mixed[number]["covariance"])
        if left > 0:
            _keep_own(switched, mode)
            pull(mode["mean"], mode["covariance"], switched["mean"], switched["covariance"], left / mode["chance"])


@finite_kernel
def median_of(modes: Array, centre: complex) -> complex:
    """The point nearest on average to the device, by Weiszfeld's iteration from the mean."""
    for _ in range(_MEDIAN_STEPS):
        total, pulled = 0.0, 0j
        for mode in modes:
            off, covariance = complex(mode["mean"][0], mode["mean"][1]) - centre, mode["covariance"]
            softness_m2 = _SOFTNESS * abs(covariance[0, 0] + covariance[1, 1]) + 1e-12
            weight = mode["chance"] / math.sqrt(off.real**2 + off.imag**2 + softness_m2)
            total, pulled = total + weight, pulled + weight * off
        centre += pulled / total
    return centre


@finite_kernel
def radius_of(modes: Array, belief: Array) -> float:
    """Of the merged `belief`."""
    covariance = belief["covariance"]
    mean_m2, skew_m2 = (covariance[0, 0] + covariance[1, 1]) / 2, (covariance[0, 0] - covariance[1, 1]) / 2
    rest_m2 = _rest_m2(covariance, modes[ALIGNED]["chance"] > 0)
    # This holds about 95% of any Gaussian, from a circle to a line.
    return SIGMAS_95 * math.sqrt(max(mean_m2 + math.sqrt(skew_m2**2 + covariance[0, 1] ** 2) / 4 + rest_m2, 0.0))


@finite_kernel
def _rest_m2(covariance: Array, carried: bool) -> float:
    """The filter does best if it takes e for smaller than it is. Cov(p, e) tells how much of the rest is in p too."""
    return float((covariance[0, 4] ** 2 + covariance[1, 5] ** 2) / 2 * (1 / _slow(carried) ** 2 - 1))


@finite_kernel
def _seen(state: Array, lag: complex, slow_m: float) -> complex:
    return complex(state[0], state[1]) - lag * complex(state[2], state[3]) + slow_m * complex(state[4], state[5])


@finite_kernel
def _slow(carried: bool) -> float:
    return _SLOW_CARRIED if carried else _SLOW


@finite_kernel
def _noise_m2(sigma_m: float, jitter: float, carried: bool) -> float:
    least = _LEAST_NOISE_CARRIED if carried else _LEAST_NOISE
    return float((least + _JITTER_NOISE * jitter) * sigma_m**2)


@finite_kernel
def _prior(number: int, leg: Any) -> float:
    carried = _TRUST if leg["measured"] else 0.0
    if number < GAITS:
        return (1 - carried) * _GAIT_PRIOR[number]
    return carried * float(leg["aligned"] if number == ALIGNED else (1 - leg["aligned"]) / _TURNS)


@finite_kernel
def _forget(mean: Array, covariance: Array) -> None:
    for axis in range(2, 4):
        mean[axis] = 0
        for other in range(SIZE):
            covariance[axis, other] = covariance[other, axis] = 0


@finite_kernel
def _keep_own(belief: Array, own: Array) -> None:
    """Give `belief` the u of `own`."""
    _forget(belief["mean"], belief["covariance"])
    for i in range(2, 4):
        belief["mean"][i] = own["mean"][i]
        for j in range(2, 4):
            belief["covariance"][i, j] = own["covariance"][i, j]


@finite_kernel
def _renew(number: int, mean: Array, covariance: Array) -> None:
    """Give u the prior of a mode. The turned modes share the circle between them."""
    _forget(mean, covariance)
    if number < GAITS:
        covariance[2, 2] = covariance[3, 3] = _SPEED_M_S[number] ** 2
        return
    turn = cmath.exp(2j * math.pi * max(number - ALIGNED - 1, 0) / _TURNS)
    across = 0.0 if number == ALIGNED else (math.pi / _TURNS) ** 2 - _SCALE_SD**2
    mean[2], mean[3] = turn.real, turn.imag
    covariance[2, 2], covariance[3, 3] = _SCALE_SD**2 + across * turn.imag**2, _SCALE_SD**2 + across * turn.real**2
    covariance[2, 3] = covariance[3, 2] = -across * turn.real * turn.imag


@finite_kernel
def _change(leg: Any) -> float:
    return -math.expm1(-leg["interval_s"] / (_GRIP_S if leg["measured"] else _GAIT_S))


@finite_kernel
def _mix(modes: Array, leg: Any, merged: Array) -> None:
    """With a small chance the device has drawn its mode anew. It has if it gives its motion for the first time."""
    merge(modes, merged)
    change = 1.0 if leg["measured"] and modes[ALIGNED]["chance"] == 0 else _change(leg)
    for number in range(len(modes)):
        mode, arriving = modes[number], change * _prior(number, leg)
        mode["chance"] = (1 - change) * mode["chance"] + arriving
        if arriving > 0:
            _renew(number, merged["mean"], merged["covariance"])
            pull(mode["mean"], mode["covariance"], merged["mean"], merged["covariance"], arriving / mode["chance"])


@finite_kernel
def _advance(number: int, mode: Array, leg: Any, carried: bool) -> tuple[complex, float, float]:
    """m ← F m,  P ← F P Fᵀ + Q.  Returns F, as `carry` takes it."""
    interval_s = leg["interval_s"]
    if number < GAITS:
        # The velocity wanders as an Ornstein-Uhlenbeck process.
        speed_m_s, course_s = _SPEED_M_S[number], _COURSE_S[number]
        lost = -math.expm1(-interval_s / course_s)
        reach, kept = complex(course_s * lost), 1 - lost
        pp = speed_m_s**2 * course_s * max(2 * interval_s - reach.real * (2 + lost), 0.0)
        pu, uu = speed_m_s**2 * reach.real * lost, speed_m_s**2 * lost * (2 - lost)
        apart = 0.0 if number == STILL else math.sqrt(2) * speed_m_s * leg["apart_s_m"]
    else:
        reach, kept, apart = leg["motion"], 1.0, leg["apart"]
        pp, pu, uu = leg["motion_m2"], 0.0, _DRIFT**2 * leg["travelled_m"]
    # A fix's error belongs to its spot, and fades as the device leaves it.
    error_kept = leg["alike"] * math.exp(-apart / _REPEAT)
    mean, covariance = mode["mean"], mode["covariance"]
    pp += (1 - leg["alike"] ** 2) * _rest_m2(covariance, carried)  # which another source exposes
    moved = reach * complex(mean[2], mean[3]) - leg["stride"]
    carry(covariance, reach, kept, error_kept)
    carry(covariance.T, reach, kept, error_kept)
    for axis in range(2):
        mean[axis] += moved.imag if axis else moved.real
        mean[2 + axis] *= kept
        mean[4 + axis] *= error_kept
        covariance[axis, axis] += pp
        covariance[axis, 2 + axis] += pu
        covariance[2 + axis, axis] += pu
        covariance[2 + axis, 2 + axis] += uu
        covariance[4 + axis, 4 + axis] += 1 - error_kept**2
    return reach, kept, error_kept
