"""Keeping a track to the ground: where people walk, and not through walls."""

import math
from typing import Any, NamedTuple

import numpy as np

from radiofix.positioning.tracking.kalman import SIGMAS_95, SIZE, condition, dot, root, whitened
from radiofix.radiomap.ground import BLOCKED, OPEN, Ground
from radiofix.util.arrays import Array, frozen
from radiofix.util.jit import finite_kernel, kernel

_SAMPLES = 48
# No weight is 0, since a wall may be gone, or have a door that the plan lacks.
_WRONG_WALL, _BEHIND_WALL = 0.01, 0.3
_TEMPER = 0.25  # the power of the ground's weight that weighs the filters
_LONGEST_WAY = 200  # squares that are looked at between two points
_STRAIGHT_S = 5.0  # in a longer time a device may have gone round a wall
_MOST_STRAIN = 1.0  # nats of evidence that the device is beyond a wall, at which the answer goes through

# The latest answer, and the evidence against it.
SIDE = np.dtype([("point", "c16"), ("strain", "f8"), ("known", "i8")])


def _normal_samples() -> Array:
    """Equally likely points of a standard normal, nearest first, on a sunflower's spiral, with its exact moments."""
    steps = np.arange(_SAMPLES)
    points = np.sqrt(-2 * np.log1p(-(steps + 0.5) / _SAMPLES)) * np.exp(1j * math.pi * (3 - math.sqrt(5)) * steps)
    axes = np.stack([points.real - points.real.mean(), points.imag - points.imag.mean()])
    return frozen(np.array([1, 1j]) @ np.linalg.solve(np.linalg.cholesky(np.cov(axes, bias=True)), axes))


_NORMAL = _normal_samples()
_BEARINGS = frozen(_NORMAL / abs(_NORMAL))


class View(NamedTuple):
    """One floor as a track sees it: its point p lies in the square `origin + p.real · east + p.imag · north`."""

    squares: Array
    columns: int
    origin: complex
    east: complex
    north: complex
    walled: bool


@kernel
def view_of(ground: Ground, fix: Any) -> View:
    """The ground about a fix. It has no columns where there is none."""
    for grid in ground.grids:
        if grid["site"] == fix["site"] and grid["floor"] == fix["floor"]:
            at = complex(fix["lon"], fix["lat"]) if grid["geographic"] else complex(fix["x_m"], fix["y_m"])
            at, pitch = at - grid["corner"], grid["pitch"]
            if not math.isnan(at.real):
                origin = complex(at.real / pitch.real, at.imag / pitch.imag)
                squares = ground.squares[grid["first"] : grid["end"]]
                return View(squares, grid["columns"], origin, grid["east"], grid["north"], grid["walled"])
    return View(ground.squares[:0], 0, 0j, 0j, 0j, False)


@finite_kernel
def keep_to_ground(modes: Array, view: View, move: complex, firmness: float) -> None:
    """Weigh samples of each filter's position by the ground, and give the filter their mean and covariance.

    The weight is the ground's to the power `firmness`, and less behind a wall from where it was before its `move`.
    """
    gains = np.empty(SIZE, np.complex128)
    for number in range(len(modes)):
        mean, covariance = modes[number]["mean"], modes[number]["covariance"]
        factor = root(covariance[0, 0], covariance[0, 1], covariance[1, 1])
        for i in range(SIZE):
            gains[i] = whitened(complex(covariance[i, 0], covariance[i, 1]), factor)
        before = complex(mean[0], mean[1]) - complex(mean[2], mean[3]) * move
        sighted = view.walled and _square(view, before) != BLOCKED
        total, x, y, xx, xy, yy = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for at in range(_SAMPLES):
            sample = _NORMAL[at]
            point = complex(mean[0] + dot(gains[0], sample), mean[1] + dot(gains[1], sample))
            square = _square(view, point)
            weight = square / OPEN if square else _WRONG_WALL
            weight = math.pow(
                _BEHIND_WALL if sighted and square and _blocked(view, before, point) else weight, firmness
            )
            dx, dy = weight * sample.real, weight * sample.imag
            total, x, y = total + weight, x + dx, y + dy
            xx, xy, yy = xx + dx * sample.real, xy + dx * sample.imag, yy + dy * sample.imag
        x, y = x / total, y / total
        condition(
            modes[number], gains, complex(x, y), xx / total - x * x - 1, xy / total - x * y, yy / total - y * y - 1
        )
        modes[number]["chance"] *= math.pow(total / _SAMPLES, _TEMPER)


@finite_kernel
def keep_to_walls(states: Array, steps: Array, fixes: Array, ground: Ground, answers: Array) -> None:
    """Move each answer to open ground within its radius, in sight of the answer before. Advances `states`.

    What that strains against the track adds up, until the wall is taken to be wrong, or the earlier answers were.
    """
    for at in range(len(steps)):
        step, answer, side = steps[at], answers[at], states[steps[at]["track"]]["side"]
        view, point, radius_m = view_of(ground, fixes[step["row"]]), answer["point"], answer["radius_m"]
        if not (view.walled and radius_m):
            side["known"] = 0
            continue
        before, strain = side["point"] - step["stride"], 0.0
        sighted = side["known"] != 0 and step["interval_s"] < _STRAIGHT_S and not (step["begins"] or step["new_floor"])
        near, found = _nearest_open(view, point, radius_m, before, sighted)
        if sighted and near != point:
            strain = side["strain"] + dot(near - point, near - point) * (SIGMAS_95 / radius_m) ** 2 / 2
        if sighted and (strain > _MOST_STRAIN or not found):
            (near, found), strain = _nearest_open(view, point, radius_m, before, not sighted), 0.0
        side["point"], side["strain"], side["known"] = near, strain, found
        answer["point"], answer["radius_m"] = near, math.sqrt(radius_m * radius_m + dot(near - point, near - point))


@finite_kernel
def _nearest_open(view: View, point: complex, radius_m: float, before: complex, in_sight: bool) -> tuple[complex, bool]:
    """The first open point on a spiral about `point`, and whether there is one."""
    for at in range(4 * _SAMPLES):
        near = point + radius_m * at / (4 * _SAMPLES) * _BEARINGS[at % _SAMPLES]
        if _square(view, near) != BLOCKED and not (in_sight and _blocked(view, before, near)):
            return complex(near), True
    return point, False


@finite_kernel
def _square(view: View, point: complex) -> int:
    """Beyond the grid, the ground is as at its edge."""
    at, rows = view.origin + point.real * view.east + point.imag * view.north, len(view.squares) // view.columns
    column, row = min(max(at.real, 0.0), view.columns - 1.0), min(max(at.imag, 0.0), rows - 1.0)
    return int(view.squares[int(row) * view.columns + int(column)])


@finite_kernel
def _blocked(view: View, one: complex, other: complex) -> bool:
    way = other - one
    squares = way.real * view.east + way.imag * view.north
    count, at = int(min(math.sqrt(dot(squares, squares)), _LONGEST_WAY)) + 1, 0
    while at <= count and _square(view, one + way * (at / count)) != BLOCKED:
        at += 1
    return at <= count
