"""Fixes as the steps of their tracks, and the tracks' answers as fixes again.

Points are complex metres from the track's latest fix: east and north on the globe, or else along the site's axes.
"""

import math
from typing import Any

import numpy as np

from radiofix.model.fixes import FIX, NODES, Verdict
from radiofix.model.frames import curvature_radii_m
from radiofix.model.ids import text_key
from radiofix.model.motion import UNMEASURED
from radiofix.model.scans import NO_TIME
from radiofix.positioning.tracking.stays import observe, share_of
from radiofix.radiomap.freshness import MAX_AGE_S
from radiofix.util.arrays import Array
from radiofix.util.jit import kernel

MOTION_SOURCE = "motion"  # of a position between scans
FINEST_M = 0.01
_MOTION_KEY = text_key(MOTION_SOURCE)
_USED = int(Verdict.USED)
_USUAL_INTERVAL_S = 2.0  # between scans that have no time, and no samples to tell it by
_SHORTEST_S = 0.05
# A scan that is older than the latest is answered alone. Older than this, the clock was set back.
_LATE_S = 60.0
_FORGOTTEN_S = 3600.0
_FLOOR_MARGIN = 1.0  # for `observe`: people seldom pass through floors
_POLAR_LAT = 89.0  # beyond it east and north turn too fast to track in
_AGE_SHARE = 0.3  # of its readings' age, by which a fix lags. Those of the survey lagged too

COURSE = np.dtype(
    [
        ("fix", FIX),  # the latest
        ("time_us", "i8"),  # of the latest scan, with a fix or with motion
        ("since_s", "f8"),  # from that fix to that scan
        ("unmeasured_s", "f8"),  # since the device last gave its motion
        ("mapped", "i8"),  # whether that fix has coordinates
    ]
)
# A scan that counts for its track.
STEP = np.dtype(
    [
        ("row", "i8"),
        ("track", "i8"),
        # From the step before.
        ("stride", "c16"),  # by which the latest fix has moved
        ("interval_s", "f8"),
        ("unmeasured_s", "f8"),  # since the device gave its motion before this step
        ("begins", "?"),  # nothing ties it to the step before
        # Its fix. One that was not heard has motion alone.
        ("heard", "?"),
        ("mapped", "?"),
        ("radius_m", "f8"),
        ("age_s", "f8"),  # by which it lags
        ("spread_m2", "f8", (2, 2)),  # the covariance of its posterior
        # What the gaits make of that fix.
        ("taken", "?"),  # it was neither wild nor the first
        ("jitter", "f8"),  # the share of its variance that changes from one fix to the next
        ("noise_m2", "f8"),
        ("alike", "f8"),  # the correlation of its error with the last fix's, had the device stood still
        ("finer_m", "f8"),  # the smaller standard deviation of the two
        ("since_s", "f8"),  # between them
        ("likelihood", "f8"),
        # Their answer to the step before, and its radius or that of its fix, whichever is larger.
        ("before", "c16"),
        ("before_m", "f8"),
        # The scans so far on its floor and in its place.
        ("new_floor", "?"),
        ("on_floor", "?"),  # its fix named the floor that the track holds
        ("floor_scans", "i8"),
        ("place_scans", "i8"),
        ("place_share", "f8"),
    ],
    align=True,
)
# A radius of 0 is no answer.
ANSWER = np.dtype([("point", "c16"), ("radius_m", "f8"), ("doubt", "f8"), ("moving", "?"), ("wild", "?")], align=True)


@kernel
def lay_steps(
    states: Array, owners: Array, order: Array, times_us: Array, paths: Array, fixes: Array, steps: Array
) -> int:
    """Fill in `steps` from the fixes, taken in `order`, and return their number. Advances `states[owners]`.

    Each fix gets the floor that its track holds. A scan with a measured path and no fix gets the latest fix.
    """
    count = 0
    for row in order:
        if owners[row] < 0:
            continue
        course, floor, fix = states[owners[row]]["course"], states[owners[row]]["floor"], fixes[row]
        heard, moved = fix["reason"] == 0, len(paths) > 0 and paths[row]["kind"] != UNMEASURED
        timed = times_us[row] != NO_TIME and course["time_us"] != NO_TIME
        untimed_s = np.float64(paths[row]["span_s"]) if moved and paths[row]["span_s"] > 0 else _USUAL_INTERVAL_S
        interval_s = (times_us[row] - course["time_us"]) / 1e6 if timed else untimed_s
        # Motion may overtake the scan that it followed, which then counts as heard that long ago.
        late_s = -interval_s if heard and 0 < -interval_s < min(course["since_s"], _LATE_S) else 0.0
        interval_s += late_s
        lapsed = interval_s < 0 or course["since_s"] + interval_s >= _FORGOTTEN_S
        coasts = moved and course["mapped"] != 0 and not lapsed
        if (floor["scans"] and -_LATE_S < interval_s < 0) or not (heard or coasts):
            continue

        step, interval_s, count = steps[count], max(interval_s, _SHORTEST_S), count + 1
        course["since_s"] += interval_s
        course["unmeasured_s"] += interval_s
        step["row"], step["track"], step["heard"], step["age_s"] = row, owners[row], heard, late_s
        step["interval_s"], step["unmeasured_s"] = interval_s, course["unmeasured_s"]
        if heard:
            stride = _stride(course["fix"], fix)
            step["begins"] = lapsed or not course["mapped"] or math.isnan(stride.real)
            step["stride"] = 0j if step["begins"] else stride
            floor["scans"] *= not lapsed and fix["site"] == course["fix"]["site"]
            begun, before = floor["scans"] > 0, (floor["outer"][0], floor["inner"][0])
            observe(floor, fix["building"], fix["floor"], 1.0, course["since_s"], _FLOOR_MARGIN)
            step["new_floor"] = not begun or floor["outer"][0] != before[0] or floor["inner"][0] != before[1]
            course["fix"], course["since_s"] = fix, late_s
            course["mapped"] = fix["radius_m"] < math.inf and not math.isnan(_stride(fix, fix).real)
        else:
            floor["scans"] += 1
            fixes[row] = course["fix"]
            fix["source"], fix["transmitters"], fix["confident"] = _MOTION_KEY, 0, False
        named = fix["building"] == floor["outer"][0] and fix["floor"] == floor["inner"][0]
        if not named:
            fix["building"], fix["floor"] = floor["outer"][0], floor["inner"][0]
            fix["floor_probability"] = share_of(floor) if fix["floor"] else np.nan
            if not heard:
                fix["place"], fix["place_probability"] = 0, np.nan
        step["on_floor"], step["floor_scans"] = named or not heard, floor["scans"]
        step["mapped"], step["radius_m"] = course["mapped"] != 0, max(fix["radius_m"], FINEST_M)
        if not late_s:
            course["time_us"] = times_us[row]
        if moved:
            course["unmeasured_s"] = 0
    return count


@kernel
def describe_fixes(steps: Array, fixes: Array, offsets: Array, readings: Array, verdicts: Array) -> None:
    """Give each step the lag of its fix, from the readings that went into it, and the spread of its posterior."""
    for step in steps:
        row, used, ages_s = step["row"], 0, 0.0
        for at in range(offsets[row], offsets[row + 1] if fixes[row]["transmitters"] else 0):
            if verdicts[at] == _USED and readings[at]["age_s"] >= 0:
                used, ages_s = used + 1, ages_s + min(readings[at]["age_s"], MAX_AGE_S)
        step["age_s"] += _AGE_SHARE * ages_s / max(used, 1)
        total, x, y, xx, xy, yy = 1e-30, 0.0, 0.0, 0.0, 0.0, 0.0
        for rank in range(NODES):
            share, node = np.float64(fixes[row]["node_shares"][rank]), fixes[row]["node_offsets"][rank]
            if share > 0:
                dx, dy = share * node.real, share * node.imag
                total, x, y = total + share, x + dx, y + dy
                xx, xy, yy = xx + dx * node.real, xy + dx * node.imag, yy + dy * node.imag
        spread_m2 = step["spread_m2"]
        spread_m2[0, 0], spread_m2[1, 1] = (xx - x * x / total) / total, (yy - y * y / total) / total
        spread_m2[0, 1] = spread_m2[1, 0] = (xy - x * y / total) / total


@kernel
def move_fixes(steps: Array, answers: Array, fixes: Array) -> None:
    """On the globe only `lat` and `lon` move."""
    for at in range(len(steps)):
        fix, point, radius_m = fixes[steps[at]["row"]], answers[at]["point"], answers[at]["radius_m"]
        if not radius_m:
            continue
        # Until the next fixes tell, a wild one may be right.
        fix["radius_m"] = max(radius_m, abs(point) + fix["radius_m"]) if answers[at]["wild"] else radius_m
        if math.isnan(fix["lat"]):
            fix["x_m"], fix["y_m"] = fix["x_m"] + point.real, fix["y_m"] + point.imag
        elif point:
            east_m, north_m = _metres_per_degree(fix["lat"])
            fix["lat"] = min(max(fix["lat"] + point.imag / north_m, -90.0), 90.0)
            fix["lon"] = (fix["lon"] + point.real / east_m + 180) % 360 - 180


@kernel
def _metres_per_degree(lat: float) -> tuple[float, float]:
    across_m, along_m = curvature_radii_m(lat)
    return math.radians(across_m) * math.cos(math.radians(lat)), math.radians(along_m)


@kernel
def _stride(before: Any, fix: Any) -> complex:
    """NaN with no frame in common."""
    if abs(fix["lat"]) < _POLAR_LAT:
        east_m, north_m = _metres_per_degree(fix["lat"])
        turned = (fix["lon"] - before["lon"] + 180) % 360 - 180
        return complex(east_m * turned, north_m * (fix["lat"] - before["lat"]))
    if fix["site"] == before["site"] and math.isnan(fix["lat"]) and math.isnan(before["lat"]):
        return complex(fix["x_m"] - before["x_m"], fix["y_m"] - before["y_m"])
    return complex(np.nan, np.nan)
