"""Where a surveyor was between two taps: along their own steps, bent to meet both."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from radiofix.model.motion import LEGS, UNMEASURED
from radiofix.model.scans import Scans
from radiofix.schemas.plans import Tap
from radiofix.util.arrays import Array

_SCALES = (0.5, 2.0)  # of steps against the taps; beyond these they do not describe the same walk
_MOST_MISS = 0.5  # of the way walked, by which steps may miss the next tap
_MOST_GAP_S = 2.0  # of a scan's interval that its samples need not cover


class Way(NamedTuple):
    """Points in a device's own frame, as x + iy in metres. `lost_s` adds up the time for which it gave no motion."""

    times_us: Array
    points: Array
    lost_s: Array


def way_of(log: Scans) -> Way | None:
    """From the motion of one device's scans."""
    if not len(log.motion) or len(np.unique(log.rows["device"])) > 1:
        return None
    log = log[np.argsort(log.rows["time_us"], kind="stable")]
    times_us, paths = log.rows["time_us"], log.motion[1:]
    intervals_s = np.diff(times_us) / 1e6
    lost = (paths["kind"] == UNMEASURED) | (paths["span_s"] < intervals_s - _MOST_GAP_S)
    moves = np.diff(paths["path"].astype(complex), prepend=0)
    legs_s = np.repeat(intervals_s / LEGS, LEGS)
    sums = (np.append(0, np.cumsum(each)) for each in (legs_s * 1e6, moves, legs_s * lost.repeat(LEGS)))
    return Way(times_us[0] + next(sums), *sums)


def tapped_way(trace: Sequence[Tap], taps_us: Array) -> Way | None:
    """From the paths that a browser gave the taps."""
    if not any(tap.path for tap in trace):
        return None
    times_us, points, lost_s = [taps_us[0]], [0j], [0.0]
    for tap, start_us, end_us in zip(trace[1:], taps_us[:-1], taps_us[1:], strict=True):
        path, origin = tap.path or [[0, 0]], points[-1]
        times_us += np.linspace(start_us, end_us, len(path) + 1)[1:].tolist()
        points += [origin + complex(*each) for each in path]
        lost_s += [lost_s[-1] + (not tap.path) * (end_us - start_us) / 1e6] * len(path)
    return Way(np.array(times_us), np.array(points), np.array(lost_s))


def bends(way: Way, taps_us: Array, taps: Array, times_us: Array) -> Array:
    """For each time between the taps, how far the surveyor was from a straight walk at an even pace. Taps are metres.

    One scale and turn c fits the steps P to all taps. Each stretch then spreads what it misses over the way walked:
    z(t) = z₀ + c (P(t) − P₀) + s(t) (Δz − c ΔP), where s is the share of the stretch that is walked by then.
    """
    distances_m = np.append(0, np.cumsum(abs(np.diff(way.points))))
    points, walked_m, lost_s = (
        np.interp(taps_us, way.times_us, each) for each in (way.points, distances_m, way.lost_s)
    )
    moves, lengths_m, strides = np.diff(points), np.diff(walked_m), np.diff(taps)
    beyond_s = np.diff(taps_us - taps_us.clip(way.times_us[0], way.times_us[-1])) / 1e6
    known = (np.diff(lost_s) + beyond_s <= _MOST_GAP_S) & (lengths_m > 0)
    fit = np.vdot(moves[known], strides[known]) / max(np.vdot(moves[known], moves[known]).real, 1e-9)
    misses = strides - fit * moves
    known &= (abs(misses) <= _MOST_MISS * lengths_m) & (_SCALES[0] < abs(fit) < _SCALES[1])
    at = (taps_us.searchsorted(times_us, "right") - 1).clip(0, len(taps) - 2)
    shares = (np.interp(times_us, way.times_us, distances_m) - walked_m[at]) / np.maximum(lengths_m[at], 1e-9)
    bent = taps[at] + fit * (np.interp(times_us, way.times_us, way.points) - points[at]) + shares * misses[at]
    return np.where(known[at], bent - np.interp(times_us, taps_us, taps), 0)
