"""Where simulated devices go."""

from typing import Any

import numpy as np

from radiofix.evaluation.simulator.world import Area, Building
from radiofix.util.arrays import Array

STEP = np.dtype([("x_m", "f8"), ("y_m", "f8"), ("floor", "i4"), ("trace", "i8"), ("time_s", "f8")])
_WALKING_M_S = 1.2
_PAUSE_S = 60.0  # between traces


def standing(xy_m: Any, repeats: int = 1, floor: Any = 0) -> Array:
    """A trace of so many scans, a second apart, at each point."""
    xy_m = np.asarray(xy_m, float).reshape(-1, 2)
    points = np.zeros(len(xy_m), STEP)
    (points["x_m"], points["y_m"]), points["floor"], points["trace"] = xy_m.T, floor, np.arange(len(xy_m))
    steps = points.repeat(repeats)
    steps["time_s"] = np.arange(len(steps)) + _PAUSE_S * steps["trace"]
    return steps


def grid(area: Area, spacing_m: float, repeats: int = 1) -> Array:
    """Standing at the middle of every square, on every floor."""
    east_m, north_m = (np.arange(spacing_m / 2, size_m, spacing_m) for size_m in (area.width_m, area.depth_m))
    floor, x_m, y_m = (axis.ravel() for axis in np.meshgrid(range(_floors(area)), east_m, north_m, indexing="ij"))
    return standing(np.column_stack([x_m + area.x_m, y_m + area.y_m]), repeats, floor)


def scattered(area: Area, count: int, repeats: int = 1, *, seed: int = 0) -> Array:
    """Standing at random points."""
    rng = np.random.default_rng(seed)
    return standing(area.sample(count, rng), repeats, rng.integers(_floors(area), size=count))


def drive(waypoints_m: Any, speed_m_s: float = 10.0, interval_s: float = 1.0) -> Array:
    """One trace along straight lines."""
    waypoints_m = np.asarray(waypoints_m, float)
    along_m = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(waypoints_m, axis=0), axis=1))])
    times_s = np.arange(0, along_m[-1] / speed_m_s, interval_s)
    steps = np.zeros(len(times_s), STEP)
    steps["time_s"] = times_s
    steps["x_m"], steps["y_m"] = (np.interp(times_s * speed_m_s, along_m, axis) for axis in waypoints_m.T)
    return steps


def walks(area: Area, count: int, *, turns: int = 4, interval_s: float = 2.0, seed: int = 0) -> Array:
    """Traces between random waypoints, each on one floor."""
    rng = np.random.default_rng(seed)
    traces = [drive(area.sample(turns + 2, rng), _WALKING_M_S, interval_s) for _ in range(count)]
    for number, trace in enumerate(traces):
        trace["floor"] = number % _floors(area)
    return joined(traces)


def streets(area: Area, block_m: float = 100.0, *, speed_m_s: float = 8.0) -> Array:
    """A trace along every street of a grid."""
    west, south, east, north = area.x_m, area.y_m, area.x_m + area.width_m, area.y_m + area.depth_m
    across = [[(west, y_m), (east, y_m)] for y_m in np.arange(south, north + 1, block_m)]
    along = [[(x_m, south), (x_m, north)] for x_m in np.arange(west, east + 1, block_m)]
    return joined([drive(ends, speed_m_s) for ends in across + along])


def joined(traces: list[Array]) -> Array:
    """Single traces, numbered and run one after the other."""
    steps = np.concatenate(traces)
    lengths = [len(trace) for trace in traces]
    steps["trace"] = np.repeat(np.arange(len(traces)), lengths)
    durations_s = np.array([trace["time_s"].max(initial=0) + _PAUSE_S for trace in traces])
    steps["time_s"] += np.repeat(np.cumsum(durations_s) - durations_s, lengths)
    return steps


def _floors(area: Area) -> int:
    return area.floors if isinstance(area, Building) else 1
