"""The algebra of one small Gaussian, whose mean and covariance change in place. The first two axes are x and y."""

import math

import numpy as np

from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel

SIZE = 6


@finite_kernel
def pull(mean: Array, covariance: Array, other_mean: Array, other_covariance: Array, share: float) -> None:
    """Take the mean and covariance of a mixture that holds this share of the other."""
    for i in range(SIZE):
        for j in range(SIZE):
            apart = (other_mean[i] - mean[i]) * (other_mean[j] - mean[j])
            covariance[i, j] += share * (other_covariance[i, j] - covariance[i, j] + (1 - share) * apart)
    for i in range(SIZE):
        mean[i] += share * (other_mean[i] - mean[i])


@finite_kernel
def assign(mean: Array, covariance: Array, other_mean: Array, other_covariance: Array) -> None:
    for i in range(SIZE):
        mean[i] = other_mean[i]
        for j in range(SIZE):
            covariance[i, j] = other_covariance[i, j]


@finite_kernel
def carry(rows: Array, reach: complex, kept: float, error_kept: float) -> None:
    """rows ← F rows, for  F: (p, u, e) → (p + reach · u, kept · u, error_kept · e),  each a complex number."""
    for j in range(rows.shape[1]):
        moved = reach * complex(rows[2, j], rows[3, j])
        rows[0, j] += moved.real
        rows[1, j] += moved.imag
        rows[2, j] *= kept
        rows[3, j] *= kept
        rows[4, j] *= error_kept
        rows[5, j] *= error_kept


@finite_kernel
def root(xx: float, xy: float, yy: float) -> tuple[float, float, float]:
    """Cholesky's factor L = [[a, 0], [b, c]] of a 2 × 2 covariance."""
    a = math.sqrt(max(xx, 1e-12))
    return a, xy / a, math.sqrt(max(yy - (xy / a) ** 2, 1e-12 + 1e-9 * yy))


@finite_kernel
def whitened(point: complex, factor: tuple[float, float, float]) -> complex:
    """L⁻¹ point."""
    x = point.real / factor[0]
    return complex(x, (point.imag - factor[1] * x) / factor[2])


@finite_kernel
def condition(mean: Array, covariance: Array, gains: Array, points: Array, weights: Array, taken: float) -> None:
    """Learn that a 2-vector y, which was standard normal, lies at one of `points`. The weights add up to one.

    With K = Cov(state, y) as `gains`:  m += K E[y],  P += K (Cov[y] − taken · I) Kᵀ.
    """
    centre, xx, xy, yy = 0j, -taken, 0.0, -taken
    for at in range(len(points)):
        centre += weights[at] * points[at]
    for at in range(len(points)):
        off = points[at] - centre
        xx += weights[at] * off.real * off.real
        xy += weights[at] * off.real * off.imag
        yy += weights[at] * off.imag * off.imag
    for i in range(SIZE):
        x, y = gains[i].real, gains[i].imag
        mean[i] += x * centre.real + y * centre.imag
        for j in range(i + 1):
            covariance[i, j] += (x * xx + y * xy) * gains[j].real + (x * xy + y * yy) * gains[j].imag
            covariance[j, i] = covariance[i, j]


@finite_kernel
def revise(mean: Array, covariance: Array, cross: Array, ahead: Array, later: Array) -> None:
    """One step of Rauch, Tung and Striebel. The prediction is `ahead`. `cross` is F P, and becomes Gᵀ = (P⁻)⁻¹ F P.

    m += G (m_later − m⁻),  P += G (P_later − P⁻) Gᵀ.
    """
    ahead_mean, ahead_covariance = ahead["mean"], ahead["covariance"]
    later_mean, later_covariance = later["mean"], later["covariance"]
    work = np.empty((SIZE, SIZE))
    for i in range(SIZE):
        for j in range(SIZE):
            work[i, j] = ahead_covariance[i, j]
        work[i, i] += 1e-12 + 1e-9 * work[i, i]
    # Gauss and Jordan, which needs no pivots for a covariance.
    for pivot in range(SIZE):
        for i in range(SIZE):
            factor = work[i, pivot] / work[pivot, pivot] if i != pivot else 0.0
            for j in range(SIZE):
                work[i, j] -= factor * work[pivot, j]
                cross[i, j] -= factor * cross[pivot, j]
    for i in range(SIZE):
        for j in range(SIZE):
            cross[i, j] /= work[i, i]
    for i in range(SIZE):
        for j in range(SIZE):
            mean[j] += cross[i, j] * (later_mean[i] - ahead_mean[i])
            work[i, j] = 0
            for k in range(SIZE):
                work[i, j] += (later_covariance[i, k] - ahead_covariance[i, k]) * cross[k, j]
    for i in range(SIZE):
        for j in range(i + 1):
            for k in range(SIZE):
                covariance[i, j] += cross[k, i] * work[k, j]
            covariance[j, i] = covariance[i, j]
