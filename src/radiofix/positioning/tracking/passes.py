"""The forward pass over one or more tracks, and the backward pass that smooths them."""

import math
from typing import Any

import numpy as np

from radiofix.model.frames import curvature_radii_m
from radiofix.model.ids import Radio
from radiofix.model.scans import NO_TIME
from radiofix.positioning.tracking.motion import (
    DRIFT,
    GAITS,
    GAUSSIAN,
    MOTION,
    STILL,
    radius_of,
    smooth,
    start,
    update,
)
from radiofix.positioning.tracking.offsets import OFFSET
from radiofix.positioning.tracking.stays import STAY, observe, share_of
from radiofix.util.arrays import Array
from radiofix.util.jit import kernel

_USUAL_INTERVAL_S = 2.0  # between scans that have no time
_SHORTEST_S = 0.05
# A scan that is older than the latest is answered alone. Older than this, the clock was set back.
_LATE_S = 60.0
_FORGOTTEN_S = 3600.0
# For `observe`. People pass through rooms and seldom through floors; a device that is seen to move may be in any room.
_FLOOR_MARGIN, _ROOM_MARGIN, _PASSING_MARGIN = 1.0, -0.7, -100.0
_SURELY_NOT = 0.1
_FINEST_M = 0.01
_POLAR_LAT = 89.0  # beyond it east and north turn too fast to track in

# A track's latest fix, from which its points count.
LATEST = np.dtype([("time_us", "i8"), ("site", "i8"), *((name, "f8") for name in ("x_m", "y_m", "lat", "lon"))])
STATE = np.dtype(
    [
        ("latest", LATEST),
        ("motion", MOTION),
        ("gaits", GAUSSIAN, (GAITS,)),
        ("level", STAY),
        ("place", STAY),
        ("offsets", OFFSET, (len(Radio),)),
    ]
)
# What the later passes need to know of each step.
_STEP = np.dtype(
    [
        ("row", "i8"),
        ("stride", "c16"),
        *((name, "f8") for name in ("interval_s", "slow_m", "jitter", "place_share")),
        *((name, "i8") for name in ("fixes", "wild", "floor_scans", "place_scans")),
        *((name, "?") for name in ("moving", "new_floor", "on_floor")),
    ]
)


def track_positions(
    states: Array, owners: Array, order: Array, times_us: Array, fixes: Array, both: bool, constants: Array
) -> tuple[Array, Array]:
    """Track the coordinates and floors of `fixes`, taken in `order`, in which each track's are together.

    Advances `states[owners]`. Returns the steps, for `hold_places`, and new rows for `fixes`.
    """
    tracked, steps = fixes.copy(), np.zeros(len(order), _STEP)
    parts = states["latest"], states["motion"], states["gaits"], states["level"]
    return steps[: _run(*parts, owners, order, times_us, fixes, both, constants, steps, tracked)], tracked


@kernel
def _run(
    latests: Array, motions: Array, all_gaits: Array, floors: Array, owners: Array, order: Array,
    times_us: Array, fixes: Array, both: bool, constants: Array, steps: Array, tracked: Array,
) -> int:  # fmt: skip
    beliefs, drifts = np.empty(len(order), GAUSSIAN), np.empty(len(order), DRIFT)
    scratch, count = np.empty(GAITS, DRIFT), 0
    for row in order:
        fix, answer, track = fixes[row], tracked[row], owners[row]
        if fix["reason"] or track < 0:
            continue
        latest, motion, floor = latests[track], motions[track], floors[track]
        timed = times_us[row] != NO_TIME and latest["time_us"] != NO_TIME
        interval_s = (times_us[row] - latest["time_us"]) / 1e6 if timed else _USUAL_INTERVAL_S
        if floor["scans"] and -_LATE_S < interval_s < 0:
            continue
        if not 0 <= interval_s < _FORGOTTEN_S:
            motion["fixes"] = floor["scans"] = 0
        if fix["site"] != latest["site"]:
            floor["scans"] = 0
        interval_s = max(interval_s, _SHORTEST_S)

        step, belief = steps[count], beliefs[count]
        stride, radius_m, moving = _stride(latest, fix), max(fix["radius_m"], _FINEST_M), False
        if not math.isfinite(fix["radius_m"]) or math.isnan(_stride(fix, fix).real):
            motion["fixes"] = 0
        elif not motion["fixes"] or math.isnan(stride.real):
            start(motion, all_gaits[track], radius_m, constants[0], belief)
        else:
            lean = update(
                motion, all_gaits[track], stride, interval_s, radius_m, constants[0], scratch, belief, drifts[count]
            )
            moving = not motion["wild"] and motion["chances"][STILL] < _SURELY_NOT
            if motion["fixes"] > 1:
                radius_m = radius_of(belief, motion["slow_m"], motion["jitter"], constants[0])
                # Until the next fixes tell, a wild one may be right.
                radius_m = max(radius_m, abs(belief["at"]) + fix["radius_m"]) if motion["wild"] else radius_m
                _move(fix, (1 - lean) * belief["at"], radius_m, answer)

        _hold_floor(fix, floor, interval_s, step, answer)
        latest["time_us"], latest["site"] = times_us[row], fix["site"]
        latest["x_m"], latest["y_m"], latest["lat"], latest["lon"] = fix["x_m"], fix["y_m"], fix["lat"], fix["lon"]
        step["row"], step["stride"], step["fixes"], step["wild"] = row, stride, motion["fixes"], motion["wild"]
        step["slow_m"], step["jitter"] = motion["slow_m"], motion["jitter"]
        step["interval_s"], step["moving"] = interval_s, moving
        count += 1
    if both:
        _smooth_points(steps[:count], beliefs, drifts, fixes, constants, tracked)
        _backdate_floors(steps[:count], tracked)
    return count


@kernel
def _hold_floor(fix: Any, floor: Array, interval_s: float, step: Array, answer: Array) -> None:
    begun, before = floor["scans"] > 0, (floor["outer"][0], floor["inner"][0])
    observe(floor, fix["building"], fix["floor"], 1.0, interval_s, _FLOOR_MARGIN)
    held = floor["outer"][0], floor["inner"][0]
    answer["building"], answer["floor"] = held
    step["new_floor"], step["floor_scans"] = not begun or held != before, floor["scans"]
    step["on_floor"] = held == (fix["building"], fix["floor"])
    if not step["on_floor"]:
        answer["floor_probability"] = share_of(floor) if answer["floor"] else np.nan


@kernel
def hold_places(places: Array, owners: Array, steps: Array, both: bool, fixes: Array) -> None:
    """Let each fix vote for its own place, and give it that of its stay. Advances `places[owners]`."""
    held = np.empty(len(steps), np.int64)
    for at, step in enumerate(steps):
        fix, place = fixes[step["row"]], places[owners[step["row"]]]
        vote = fix["place_probability"] if fix["place_probability"] > 0 else 1.0
        if step["new_floor"]:
            place["scans"] = 0
            observe(place, 0, fix["place"], vote, step["interval_s"], _ROOM_MARGIN)
            place["scans"] = step["floor_scans"]
        elif step["on_floor"]:
            margin = _PASSING_MARGIN if step["moving"] else _ROOM_MARGIN
            observe(place, 0, fix["place"], vote, step["interval_s"], margin)
        else:
            # A room on a floor that is not believed gets no vote.
            place["scans"] += 1
        held[at], step["place_share"], step["place_scans"] = place["inner"][0], share_of(place), place["scans"]
    # Smoothing gives every scan of a stay the place that the stay ended with.
    end = len(steps) - 1
    for at in range(len(steps) - 1, -1, -1):
        end = at if not both or end - at >= steps[end]["place_scans"] else end
        fix = fixes[steps[at]["row"]]
        if fix["place"] != held[end]:
            fix["place"], fix["place_probability"] = held[end], steps[end]["place_share"] if held[end] else np.nan


@kernel
def _smooth_points(steps: Array, beliefs: Array, drifts: Array, fixes: Array, constants: Array, tracked: Array) -> None:
    jumped = True  # no fix has borne the track out since this step
    for at in range(len(steps) - 1, -1, -1):
        step, fix = steps[at], fixes[steps[at]["row"]]
        continued = at + 1 < len(steps) and steps[at + 1]["fixes"] > 1
        jumped = step["wild"] > 0 and (jumped or not continued)
        if jumped:
            _move(fix, 0j, fix["radius_m"], tracked[step["row"]])
        elif continued or step["fixes"] > 1:
            if continued:
                smooth(beliefs[at], beliefs[at + 1], steps[at + 1]["stride"], drifts[at + 1])
            radius_m = radius_of(beliefs[at], step["slow_m"], step["jitter"], constants[0])
            _move(fix, beliefs[at]["at"], radius_m, tracked[step["row"]])


@kernel
def _backdate_floors(steps: Array, tracked: Array) -> None:
    """Give every scan of a stay the floor that the stay ended with."""
    end = len(steps) - 1
    for at in range(len(steps) - 1, -1, -1):
        end = at if end - at >= steps[end]["floor_scans"] else end
        answer, last = tracked[steps[at]["row"]], tracked[steps[end]["row"]]
        if (answer["building"], answer["floor"]) != (last["building"], last["floor"]):
            answer["floor_probability"] = last["floor_probability"]
        answer["building"], answer["floor"] = last["building"], last["floor"]


@kernel
def _metres_per_degree(lat: float) -> tuple[float, float]:
    across_m, along_m = curvature_radii_m(lat)
    return math.radians(across_m) * math.cos(math.radians(lat)), math.radians(along_m)


@kernel
def _stride(before: Any, fix: Any) -> complex:
    """East and north where the fix is on the globe, or else along its site's axes. NaN with no frame in common."""
    if abs(fix["lat"]) < _POLAR_LAT:
        east_m, north_m = _metres_per_degree(fix["lat"])
        turned = (fix["lon"] - before["lon"] + 180) % 360 - 180
        return complex(east_m * turned, north_m * (fix["lat"] - before["lat"]))
    if fix["site"] == before["site"] and math.isnan(fix["lat"]) and math.isnan(before["lat"]):
        return complex(fix["x_m"] - before["x_m"], fix["y_m"] - before["y_m"])
    return complex(np.nan, np.nan)


@kernel
def _move(fix: Any, offset: complex, radius_m: float, answer: Array) -> None:
    """On the globe only `lat` and `lon` move."""
    answer["radius_m"] = radius_m
    if math.isnan(fix["lat"]):
        answer["x_m"], answer["y_m"] = fix["x_m"] + offset.real, fix["y_m"] + offset.imag
    else:
        east_m, north_m = _metres_per_degree(fix["lat"])
        answer["lat"] = min(max(fix["lat"] + offset.imag / north_m, -90.0), 90.0)
        answer["lon"] = (fix["lon"] + offset.real / east_m + 180) % 360 - 180
