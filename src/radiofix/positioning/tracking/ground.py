"""Keeping a track to the ground: where people walk, and not through walls."""

import math
from typing import NamedTuple

import numpy as np

from radiofix.positioning.tracking.gaussians import SIZE, condition, root, whitened
from radiofix.positioning.tracking.modes import GAITS, STILL, TEMPER
from radiofix.radiomap.ground import BLOCKED, OPEN
from radiofix.util.arrays import Array, frozen
from radiofix.util.jit import finite_kernel

_SAMPLES = 48
# No weight is 0, since a wall may be gone, or have a door that the plan lacks.
_WRONG_WALL, _BEHIND_WALL = 0.01, 0.3
_LONGEST_WAY = 200  # squares that are looked at between two points


def _normal_samples() -> Array:
    """Equally likely points of a standard normal, nearest first, on a sunflower's spiral, with its exact moments."""
    steps = np.arange(_SAMPLES)
    points = np.sqrt(-2 * np.log1p(-(steps + 0.5) / _SAMPLES)) * np.exp(1j * math.pi * (3 - math.sqrt(5)) * steps)
    axes = np.stack([points.real - points.real.mean(), points.imag - points.imag.mean()])
    return frozen(np.array([1, 1j]) @ np.linalg.solve(np.linalg.cholesky(np.cov(axes, bias=True)), axes))


_NORMAL = _normal_samples()


class View(NamedTuple):
    """One floor as a track sees it: its point p lies in the square `origin + p.real · east + p.imag · north`."""

    squares: Array
    columns: int
    origin: complex
    east: complex
    north: complex
    walled: bool


@finite_kernel
def keep_to_ground(modes: Array, view: View, motion: complex, interval_s: float, firmness: float) -> None:
    """Weigh samples of each mode's position by the ground, and give the mode their mean and covariance.

    The weight is the ground's to the power `firmness`, and small behind a wall from where the mode was.
    A device that stands still meets no new ground, so its position stays as it is.
    """
    gains, weights, total = np.empty(SIZE, np.complex128), np.empty(_SAMPLES), 0.0
    for number in range(len(modes)):
        mode, likelihood = modes[number], 0.0
        mean, covariance = mode["mean"], mode["covariance"]
        if mode["chance"] == 0:
            continue
        factor = root(covariance[0, 0], covariance[0, 1], covariance[1, 1])
        for i in range(SIZE):
            gains[i] = whitened(complex(covariance[i, 0], covariance[i, 1]), factor)
        before = complex(mean[0], mean[1]) - complex(mean[2], mean[3]) * (
            complex(interval_s) if number < GAITS else motion
        )
        sighted = view.walled and _square(view, before) != BLOCKED
        for at in range(_SAMPLES):
            point = complex(mean[0] + _dot(gains[0], _NORMAL[at]), mean[1] + _dot(gains[1], _NORMAL[at]))
            square = _square(view, point)
            weights[at] = (square / OPEN if square else _WRONG_WALL) ** firmness
            if sighted and square and _blocked(view, before, point):
                weights[at] = _BEHIND_WALL
            likelihood += weights[at]
        for at in range(_SAMPLES):
            weights[at] /= likelihood
        if number != STILL:
            condition(mean, covariance, gains, _NORMAL, weights, 0.999)
        mode["chance"] *= likelihood**TEMPER
        total += mode["chance"]
    for number in range(len(modes)):
        modes[number]["chance"] /= total


@finite_kernel
def on_ground(view: View, point: complex, radius_m: float) -> complex:
    """A mean may lie in a wall. This is a point near it that does not, if there is one within the radius."""
    if view.walled and _square(view, point) == BLOCKED:
        for at in range(4 * _SAMPLES):
            near = point + radius_m * (at + 1) / (4 * _SAMPLES) * _NORMAL[at % _SAMPLES] / abs(_NORMAL[at % _SAMPLES])
            if _square(view, near) != BLOCKED:
                return complex(near)
    return point


@finite_kernel
def _dot(one: complex, other: complex) -> float:
    return one.real * other.real + one.imag * other.imag


@finite_kernel
def _square(view: View, point: complex) -> int:
    """Beyond the grid, the ground is as at its edge."""
    at, rows = view.origin + point.real * view.east + point.imag * view.north, len(view.squares) // view.columns
    column, row = min(max(at.real, 0.0), view.columns - 1.0), min(max(at.imag, 0.0), rows - 1.0)
    return int(view.squares[int(row) * view.columns + int(column)])


@finite_kernel
def _blocked(view: View, one: complex, other: complex) -> bool:
    way = other - one
    count = int(min(abs(way.real * view.east + way.imag * view.north), _LONGEST_WAY)) + 1
    at = 0
    while at <= count and _square(view, one + way * (at / count)) != BLOCKED:
        at += 1
    return at <= count
