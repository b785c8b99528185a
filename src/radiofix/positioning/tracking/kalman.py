"""One Kalman filter of a track, and a mixture of them. Beliefs change in place.

A filter holds three complex numbers (p, u, e): the position, what moves it, and the part of the fixes' error that
repeats. A fix of standard deviation σ is  y = p − lag · u + slow · σ · e + noise,  where e is standard normal.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from radiofix.positioning.tracking.steps import FINEST_M
from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel

SIZE = 6
SIGMAS_95 = 2.448  # the radius that holds 95% of a circular Gaussian
HANDOVER = 2.0  # radii that differ by more than this factor are taken to come from different sources
_LEAST_NOISE, _JITTER_NOISE = 0.02, 0.6  # in a fix's variances; chosen on survey walks
_MEDIAN_STEPS, _SOFTNESS = 5, 0.3

BELIEF = np.dtype([("chance", "f8"), ("mean", "f8", (SIZE,)), ("covariance", "f8", (SIZE, SIZE))])


class Errors(NamedTuple):
    """What a filter takes the errors of fixes to be. The first two are in a fix's standard deviations."""

    slow: float  # the size of the part that repeats
    reach: float  # the way over which it fades
    tails: float  # Student's degrees of freedom


@finite_kernel
def noise_of(radius_m: float, jitter: float) -> float:
    return (_LEAST_NOISE + _JITTER_NOISE * jitter) * (radius_m / SIGMAS_95) ** 2


@finite_kernel
def begin(belief: Any, point: complex, radius_m: float, jitter: float, errors: Errors) -> None:
    """Know only a fix at `point`, so that  p = y − slow · σ · e − noise."""
    mean, covariance = belief["mean"], belief["covariance"]
    slow_m = errors.slow * radius_m / SIGMAS_95 * math.sqrt(1 - jitter / 2)
    for i in range(SIZE):
        mean[i] = 0
        for j in range(SIZE):
            covariance[i, j] = 0
    mean[0], mean[1] = point.real, point.imag
    for axis in range(2):
        covariance[axis, axis], covariance[4 + axis, 4 + axis] = slow_m * slow_m + noise_of(radius_m, jitter), 1.0
        covariance[axis, 4 + axis] = covariance[4 + axis, axis] = -slow_m


@finite_kernel
def renew(belief: Any, u: complex, xx: float, xy: float, yy: float) -> None:
    """Forget u, and give it this mean and covariance."""
    mean, covariance = belief["mean"], belief["covariance"]
    for i in range(SIZE):
        covariance[2, i] = covariance[3, i] = covariance[i, 2] = covariance[i, 3] = 0
    mean[2], mean[3] = u.real, u.imag
    covariance[2, 2], covariance[2, 3], covariance[3, 2], covariance[3, 3] = xx, xy, xy, yy


@finite_kernel
def advance(
    belief: Any, stride: complex, reach: complex, kept: float, error_kept: float, added: tuple[float, float, float]
) -> None:
    """m ← F m,  P ← F P Fᵀ + Q,  for  F: (p, u, e) → (p + reach · u − stride, kept · u, error_kept · e).

    Along each axis Q has the `added` covariances of (p, p), (p, u) and (u, u), and keeps e standard normal.
    """
    mean, covariance = belief["mean"], belief["covariance"]
    a, b = reach.real, reach.imag
    mean[0] += a * mean[2] - b * mean[3] - stride.real
    mean[1] += b * mean[2] + a * mean[3] - stride.imag
    for i in range(SIZE):
        covariance[0, i] += a * covariance[2, i] - b * covariance[3, i]
        covariance[1, i] += b * covariance[2, i] + a * covariance[3, i]
    for i in range(SIZE):
        covariance[i, 0] += a * covariance[i, 2] - b * covariance[i, 3]
        covariance[i, 1] += b * covariance[i, 2] + a * covariance[i, 3]
    scales = 1.0, 1.0, kept, kept, error_kept, error_kept
    for i in range(SIZE):
        mean[i] *= scales[i]
        for j in range(SIZE):
            covariance[i, j] *= scales[i] * scales[j]
    for axis in range(2):
        covariance[axis, axis] += added[0]
        covariance[axis, 2 + axis] += added[1]
        covariance[2 + axis, axis] += added[1]
        covariance[2 + axis, 2 + axis] += added[2]
        covariance[4 + axis, 4 + axis] += 1 - error_kept * error_kept


@finite_kernel
def fade(belief: Any, step: Any, apart_m: float, errors: Errors) -> None:
    """A fix's error belongs to its spot and its source. The next fix, `apart_m` away, repeats only part of it."""
    exposed_m2 = (1 - step["alike"] * step["alike"]) * _rest_m2(belief, errors)
    error_kept = step["alike"] * math.exp(-apart_m / step["finer_m"] / errors.reach)
    advance(belief, 0j, 0j, 1.0, error_kept, (exposed_m2, 0.0, 0.0))


@finite_kernel
def correct(belief: Any, step: Any, lag: complex, errors: Errors) -> float:
    """Take in the step's fix, at y = 0, and return its likelihood."""
    mean, covariance, spread_m2 = belief["mean"], belief["covariance"], step["spread_m2"]
    slow_m = errors.slow * step["radius_m"] / SIGMAS_95 * math.sqrt(1 - step["jitter"] / 2)
    # Cov(state, y) = P Hᵀ,  and then  Cov(y) = H P Hᵀ + R.
    gains = np.empty(SIZE, np.complex128)
    for i in range(SIZE):
        position, error = complex(covariance[i, 0], covariance[i, 1]), complex(covariance[i, 4], covariance[i, 5])
        gains[i] = position - lag * complex(covariance[i, 2], covariance[i, 3]) + slow_m * error
    with_x = gains[0] - lag.real * gains[2] + lag.imag * gains[3] + slow_m * gains[4]
    with_y = gains[1] - lag.imag * gains[2] - lag.real * gains[3] + slow_m * gains[5]
    xx, yy = with_x.real + step["noise_m2"] + spread_m2[0, 0], with_y.imag + step["noise_m2"] + spread_m2[1, 1]
    factor = root(xx, with_x.imag + spread_m2[0, 1], yy)
    for i in range(SIZE):
        gains[i] = whitened(gains[i], factor)
    expected = complex(mean[0], mean[1]) - lag * complex(mean[2], mean[3]) + slow_m * complex(mean[4], mean[5])
    miss = whitened(-expected, factor)
    surprise = dot(miss, miss)
    believed = min((errors.tails + 2) / (errors.tails + surprise), 1.0)
    condition(belief, gains, believed * miss, -believed, 0.0, -believed)
    return max(math.pow(1 + surprise / errors.tails, -errors.tails / 2 - 1) / (factor[0] * factor[2]), 1e-200)


@finite_kernel
def condition(belief: Any, gains: Array, centre: complex, xx: float, xy: float, yy: float) -> None:
    """Learn that a 2-vector, which was standard normal, has the mean `centre`, and a covariance changed by D.

    With K = Cov(state, that vector) as `gains`:  m += K centre,  P += K D Kᵀ.
    """
    mean, covariance = belief["mean"], belief["covariance"]
    for i in range(SIZE):
        x, y = gains[i].real, gains[i].imag
        mean[i] += dot(gains[i], centre)
        for j in range(i + 1):
            covariance[i, j] += (x * xx + y * xy) * gains[j].real + (x * xy + y * yy) * gains[j].imag
            covariance[j, i] = covariance[i, j]


@finite_kernel
def absorb(belief: Any, other: Any, chance: float) -> None:
    """Take the mean and covariance of a mixture that also holds the `other`, with this chance."""
    mean, covariance, theirs = belief["mean"], belief["covariance"], other["mean"]
    belief["chance"] += chance
    share = chance / max(belief["chance"], 1e-300)
    for i in range(SIZE):
        for j in range(SIZE):
            apart = (1 - share) * (theirs[i] - mean[i]) * (theirs[j] - mean[j])
            covariance[i, j] += share * (other["covariance"][i, j] - covariance[i, j] + apart)
    for i in range(SIZE):
        mean[i] += share * (theirs[i] - mean[i])


@finite_kernel
def merge(modes: Array, merged: Array) -> None:
    """Scale the modes' chances to a sum of one, and give `merged[0]` the mean and covariance of them all."""
    merged[0] = modes[0]
    for number in range(1, len(modes)):
        absorb(merged[0], modes[number], modes[number]["chance"])
    for number in range(len(modes)):
        modes[number]["chance"] = max(modes[number]["chance"] / merged[0]["chance"], 1e-100)


@finite_kernel
def summarise(modes: Array, merged: Any, errors: Errors, answer: Any) -> None:
    """Answer with the point nearest on average to the device."""
    point = mean = complex(merged["mean"][0], merged["mean"][1])
    for _ in range(_MEDIAN_STEPS):  # of Weiszfeld's iteration
        total, pulled = 0.0, 0j
        for number in range(len(modes)):
            mode = modes[number]
            off = complex(mode["mean"][0], mode["mean"][1]) - point
            softness_m2 = _SOFTNESS * abs(mode["covariance"][0, 0] + mode["covariance"][1, 1]) + 1e-12
            weight = mode["chance"] / math.sqrt(dot(off, off) + softness_m2)
            total, pulled = total + weight, pulled + weight * off
        point += pulled * (1 / total)
    radius_m = radius_of(merged, errors)
    answer["point"], answer["radius_m"] = point, math.sqrt(radius_m * radius_m + dot(point - mean, point - mean))


@finite_kernel
def radius_of(belief: Any, errors: Errors) -> float:
    """This holds about 95% of any Gaussian, from a circle to a line."""
    covariance = belief["covariance"]
    skew_m2 = complex((covariance[0, 0] - covariance[1, 1]) / 2, covariance[0, 1])
    variance_m2 = (covariance[0, 0] + covariance[1, 1]) / 2 + math.sqrt(dot(skew_m2, skew_m2)) / 4
    return max(SIGMAS_95 * math.sqrt(max(variance_m2 + _rest_m2(belief, errors), 0.0)), FINEST_M)


@finite_kernel
def _rest_m2(belief: Any, errors: Errors) -> float:
    """A filter does best if it takes e for smaller than it is. Cov(p, e) tells how much of the rest is in p too."""
    shared = complex(belief["covariance"][0, 4], belief["covariance"][1, 5])
    return dot(shared, shared) / 2 * (1 / (errors.slow * errors.slow) - 1)


@finite_kernel
def root(xx: float, xy: float, yy: float) -> tuple[float, float, float]:
    """Cholesky's factor L = [[a, 0], [b, c]] of a 2 × 2 covariance."""
    a = math.sqrt(max(xx, 1e-12))
    return a, xy / a, math.sqrt(max(yy - xy * xy / (a * a), 1e-12 + 1e-9 * abs(yy)))


@finite_kernel
def whitened(point: complex, factor: tuple[float, float, float]) -> complex:
    """L⁻¹ point."""
    x = point.real / factor[0]
    return complex(x, (point.imag - factor[1] * x) / factor[2])


@finite_kernel
def dot(one: complex, other: complex) -> float:
    return one.real * other.real + one.imag * other.imag
