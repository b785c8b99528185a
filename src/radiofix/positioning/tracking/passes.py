"""The forward pass over one or more tracks, and the backward pass that smooths them."""

import math
from typing import Any, NamedTuple

import numpy as np

from radiofix.model.fixes import FIX, NODES
from radiofix.model.frames import curvature_radii_m
from radiofix.model.ids import Radio, text_key
from radiofix.model.motion import LEGS, STEPS, UNMEASURED
from radiofix.model.scans import NO_TIME
from radiofix.positioning.tracking.ground import View, keep_to_ground, on_ground
from radiofix.positioning.tracking.modes import (
    ALIGNED,
    BELIEF,
    GAITS,
    LEG,
    MODES,
    SIGMAS_95,
    STILL,
    correct,
    median_of,
    merge,
    predict,
    radius_of,
    smooth,
    start,
)
from radiofix.positioning.tracking.offsets import OFFSET
from radiofix.positioning.tracking.stays import STAY, observe, share_of
from radiofix.radiomap.ground import Ground
from radiofix.util.arrays import Array
from radiofix.util.jit import kernel

MOTION_SOURCE = "motion"  # of a position between scans
_MOTION_KEY = text_key(MOTION_SOURCE)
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

_FIRST_JITTER = 0.17
_JITTER_FIXES = 20  # that it is averaged over
_STRAIGHT_S = 8.0  # how long a course can be taken for straight
# A fix is wild if no likely mode comes within its radius and so many standard deviations of it.
_LIKELY, _GATE = 0.01, 4.0
_PATIENCE = 2  # wild fixes in a row that are passed over; only one if the next agrees with it
# The variance that a metre adds, if the device does not say: over 100 m, 1 m for wheels and 2 m for steps.
_ODOMETRY_M2_M, _STEPS_M2_M = 0.01, 0.05
_HANDOVER = 2.0  # radii that differ by more than this factor are taken to come from different sources
_AGE_SHARE = 0.3  # of its readings' age, by which a fix lags. Those of the survey lagged too
_SPREAD_JITTER = 0.1  # with less jitter than this, the posterior's spread repeats from scan to scan and is no noise
_PACE_M_S = 1.0  # along each axis, for the time that motion does not cover
# The chance that the device's frame is the site's. Many plans have north at the top, and a compass knows it.
_STEPS_ALIGNED, _ODOMETRY_ALIGNED = 0.65, 0.1
_GROUND_M = 15.0  # over which the ground under a track counts once
_OVERLAP = 1.5  # samples that cover this many times the time since the last motion are not all new
_LEG_M = 4.0  # a longer path is held to the ground in parts
_SMOOTHED_AT_ONCE = 4096  # legs

# What a track knows beside its modes.
COURSE = np.dtype(
    [
        ("fix", FIX),  # the latest, from which its points count
        ("time_us", "i8"),  # of the latest scan, with a fix or with motion
        ("since_s", "f8"),  # from that fix to that scan
        ("since_m", "f8"),  # the same, by the device's own motion
        ("unmeasured_s", "f8"),  # since the device last gave its motion
        ("pace", "c16"),  # its latest velocity, in its own frame
        ("jitter", "f8"),  # the share of a fix's variance that changes from one to the next
        ("stride", "c16"),  # from the fix before the latest to the latest
        ("stride_s", "f8"),
        ("fixes", "i8"),  # since the track began; 0 for no track
        ("wild", "i8"),  # in a row
    ]
)
# The modes come last: those that a device without motion leaves at zero need not be stored.
STATE = np.dtype(
    [
        ("course", COURSE),
        ("floor", STAY),
        ("place", STAY),
        ("offsets", OFFSET, (len(Radio),)),
        ("modes", BELIEF, (MODES,)),
    ]
)
# What the later passes need to know of each scan.
_STEP = np.dtype(
    [
        *((name, "f8") for name in ("interval_s", "place_share")),
        *((name, "i8") for name in ("row", "floor_scans", "place_scans")),
        *((name, "?") for name in ("moving", "new_floor", "on_floor")),
    ]
)
# And what smoothing needs of each leg. `row` is the scan that ends it, or -1.
_TRAIL = np.dtype([("leg", LEG), ("row", "i8"), ("begins", "?"), ("wild", "?")], align=True)


class Inputs(NamedTuple):
    """The first four have an entry for each scan."""

    fixes: Array
    times_us: Array
    ages_s: Array  # of its readings
    paths: Array  # or none at all
    ground: Ground


def track_positions(states: Array, owners: Array, order: Array, inputs: Inputs, both: bool) -> tuple[Array, Array]:
    """Track the coordinates and floors of the fixes, taken in `order`, in which each track's are together.

    Advances `states[owners]`, and uses up the fixes. Returns the steps, for `hold_places`, and new rows for the fixes.
    """
    tracked, steps = inputs.fixes.copy(), np.zeros(len(order), _STEP)
    trail = np.zeros((min(LEGS * len(order), _SMOOTHED_AT_ONCE) if both else 0) + LEGS, _TRAIL)
    beliefs = np.empty((len(trail) if both else 0, MODES), BELIEF)
    parts = states["course"], states["modes"], states["floor"]
    steps = steps[: _run(*parts, owners, order, inputs, trail, beliefs, steps, tracked)]
    if both:
        _backdate_floors(steps, tracked)
    return steps, tracked


@kernel
def _run(
    courses: Array, all_modes: Array, floors: Array, owners: Array, order: Array, inputs: Inputs,
    trail: Array, beliefs: Array, steps: Array, tracked: Array,
) -> int:  # fmt: skip
    scratch, count, legs, previous = np.zeros(MODES + 2, BELIEF), 0, 0, -1
    fixes, times_us = inputs.fixes, inputs.times_us
    for row in order:
        track = owners[row]
        if track < 0:
            continue
        course, floor, heard = courses[track], floors[track], fixes[row]["reason"] == 0
        timed = times_us[row] != NO_TIME and course["time_us"] != NO_TIME
        interval_s = (times_us[row] - course["time_us"]) / 1e6 if timed else _USUAL_INTERVAL_S
        # Motion may overtake the scan that it followed, which then counts as heard that long ago.
        late_s = -interval_s if heard and 0 < -interval_s < min(course["since_s"], _LATE_S) else 0.0
        interval_s += late_s
        lapsed = interval_s < 0 or course["since_s"] + interval_s >= _FORGOTTEN_S
        coasts = _measured(inputs, row) and course["fixes"] > 0 and not lapsed
        if (floor["scans"] and -_LATE_S < interval_s < 0) or not (heard or coasts):
            continue
        if lapsed:
            course["fixes"] = floor["scans"] = 0
        if not len(beliefs) or track != previous or legs + LEGS > len(trail):
            _smooth_points(trail[: min(legs, len(beliefs))], beliefs, inputs, scratch, tracked)
            legs, previous = 0, track

        step, interval_s = steps[count], max(interval_s, _SHORTEST_S)
        step["row"], step["interval_s"] = row, interval_s
        if heard:
            floor["scans"] *= fixes[row]["site"] == course["fix"]["site"]
            _hold_floor(fixes[row], floor, course["since_s"] + interval_s, step, tracked[row])
        else:
            _stand_in(course["fix"], floor, fixes, row, step)
            tracked[row] = fixes[row]
        if math.isfinite(fixes[row]["radius_m"]) and not math.isnan(_stride(fixes[row], fixes[row]).real):
            modes, answer = all_modes[track], tracked[row]
            legs += _locate(course, modes, inputs, step, late_s, trail[legs:], beliefs[legs:], scratch[0], answer)
        else:
            course["fixes"] = 0
        course["time_us"] = course["time_us"] if late_s else times_us[row]
        course["since_s"] += interval_s
        if heard:
            course["fix"], course["since_s"], course["since_m"] = fixes[row], late_s, 0.0
        count += 1
    _smooth_points(trail[: min(legs, len(beliefs))], beliefs, inputs, scratch, tracked)
    return count


@kernel
def _locate(
    course: Any, modes: Array, inputs: Inputs, step: Any, late_s: float, trail: Array, beliefs: Array,
    scratch: Any, answer: Any,
) -> int:  # fmt: skip
    """Carry the modes to one scan, and give its `answer`. Returns the number of legs that it added to the trail."""
    row = step["row"]
    fix, view = inputs.fixes[row], _view(inputs, inputs.fixes[row], answer)
    radius_m, stride = max(fix["radius_m"], _FINEST_M), _stride(course["fix"], fix)
    begins = not course["fixes"] or math.isnan(stride.real)
    parts = _lay_legs(trail, inputs, row, step["interval_s"], course, begins)
    for part in range(parts):
        entry, leg, last = trail[part], trail[part]["leg"], part == parts - 1
        if not begins:
            predict(modes, leg, scratch)
            if last and fix["source"] != _MOTION_KEY:
                begins = not _take_fix(course, modes, inputs, row, step["interval_s"], late_s, scratch)
            if view.columns and (leg["measured"] or view.walled):
                keep_to_ground(modes, view, leg["motion"], leg["interval_s"], min(leg["travelled_m"] / _GROUND_M, 1.0))
        if begins:
            course["fixes"], course["wild"], course["jitter"], course["stride_s"] = 1, 0, _FIRST_JITTER, 0
            start(modes, radius_m / SIGMAS_95, _FIRST_JITTER, leg)
        entry["row"], entry["begins"], entry["wild"] = row if last else -1, begins, course["wild"] > 0
        for number in range(MODES if len(beliefs) else 0):
            beliefs[part, number] = modes[number]
    if not begins:
        _answer(modes, fix, view, scratch, _repeated(course, modes), answer)
        if course["wild"]:  # until the next fixes tell, it may be right
            answer["radius_m"] = max(answer["radius_m"], abs(_stride(fix, answer)) + radius_m)
        step["moving"] = not course["wild"] and _standing(modes, trail[parts - 1]["leg"]) < _SURELY_NOT
    return parts


@kernel
def _measured(inputs: Inputs, row: int) -> bool:
    return len(inputs.paths) > 0 and inputs.paths[row]["kind"] != UNMEASURED


@kernel
def _stand_in(latest: Any, floor: Array, fixes: Array, row: int, step: Any) -> None:
    """A scan with motion and no fix counts from the latest fix, on the floor that the track holds."""
    floor["scans"] += 1
    fixes[row], step["on_floor"], step["floor_scans"] = latest, True, floor["scans"]
    fix = fixes[row]
    fix["source"], fix["transmitters"], fix["confident"] = _MOTION_KEY, 0, False
    if (fix["building"], fix["floor"]) != (floor["outer"][0], floor["inner"][0]):
        fix["building"], fix["floor"], fix["floor_probability"] = floor["outer"][0], floor["inner"][0], share_of(floor)
        fix["place"], fix["place_probability"] = 0, np.nan


@kernel
def _lay_legs(trail: Array, inputs: Inputs, row: int, interval_s: float, course: Any, begins: bool) -> int:
    """Fill in the legs from the previous scan to this one, and return their number."""
    fix, measured = inputs.fixes[row], _measured(inputs, row)
    parts, length_m, variance_m2, aligned, new = 1, 0.0, (_PACE_M_S * interval_s) ** 2, 0.0, 1.0
    course["unmeasured_s"] += interval_s
    if measured:
        path = inputs.paths[row]
        # Two senders may report the same steps, as a phone's station and its browser do.
        if path["span_s"] > _OVERLAP * course["unmeasured_s"]:
            new = course["unmeasured_s"] / path["span_s"]
        course["unmeasured_s"] = 0.0
        for at in range(LEGS):
            length_m += new * abs(_along(path, (at + 1) / LEGS) - _along(path, at / LEGS))
        parts = 1 if begins else min(int(length_m / _LEG_M) + 1, LEGS)
        stepped = path["kind"] == STEPS
        variance_m2 = (_STEPS_M2_M if stepped else _ODOMETRY_M2_M) * length_m
        if not math.isnan(path["accuracy_m"]):
            variance_m2 = stepped * variance_m2 + path["accuracy_m"] ** 2
        if path["span_s"] < interval_s:
            variance_m2 += (_PACE_M_S * (interval_s - path["span_s"])) ** 2
        aligned = _STEPS_ALIGNED if stepped else _ODOMETRY_ALIGNED
    for part in range(parts):
        leg = trail[part]["leg"]
        leg["interval_s"], leg["stride"], leg["motion"] = interval_s / parts, 0j, 0j
        if measured:
            path, end = inputs.paths[row], 1 - new * (1 - (part + 1) / parts)
            leg["motion"] = _along(path, end) - _along(path, end - new / parts)
            course["pace"] = leg["motion"] / leg["interval_s"]
        leg["motion_m2"], leg["measured"], leg["aligned"] = variance_m2 / parts, measured, aligned
        leg["travelled_m"] = max(length_m, math.sqrt(variance_m2)) / parts
        leg["apart_s_m"], leg["apart"], leg["alike"] = 0.0, 0.0, 1.0
        course["since_m"] += leg["travelled_m"]
    if not begins and fix["source"] != _MOTION_KEY:
        leg = trail[parts - 1]["leg"]
        radii_m = max(fix["radius_m"], _FINEST_M), max(course["fix"]["radius_m"], _FINEST_M)
        trail[0]["leg"]["stride"] = _stride(course["fix"], fix)
        leg["apart_s_m"] = (course["since_s"] + interval_s) * SIGMAS_95 / min(radii_m)
        leg["apart"] = course["since_m"] * SIGMAS_95 / min(radii_m)
        leg["alike"] = min(_HANDOVER * min(radii_m) / max(radii_m), 1.0)
    return parts


@kernel
def _along(path: Any, share: float) -> complex:
    """Where the device was after this share of the time."""
    at = min(max(int(share * LEGS), 0), LEGS - 1)
    before = complex(path["path"][at - 1]) if at else 0j
    return before + (share * LEGS - at) * (complex(path["path"][at]) - before)


@kernel
def _take_fix(
    course: Any, modes: Array, inputs: Inputs, row: int, interval_s: float, late_s: float, merged: Any
) -> bool:
    """Correct the modes by a fix, or pass over it if it is wild. False if the track has to begin again."""
    fix, age_s = inputs.fixes[row], late_s + _AGE_SHARE * inputs.ages_s[row] * (inputs.fixes[row]["transmitters"] > 0)
    radius_m, stride = max(fix["radius_m"], _FINEST_M), _stride(course["fix"], fix)
    if course["fixes"] > 1 and _is_wild(modes, radius_m + abs(course["pace"]) * late_s, interval_s):
        course["wild"] += 1
        return bool(course["wild"] <= (1 if abs(stride) < 2 * radius_m else _PATIENCE))
    _learn_jitter(course, stride, max(course["since_s"] + interval_s - late_s, _SHORTEST_S), radius_m)
    # The nodes give the posterior's shape. The fix, which is tuned to the site, gives its middle.
    points, shares, count = np.zeros(NODES, np.complex128), np.ones(NODES), 0
    middle, total, spread = 0j, 0.0, math.sqrt(min(course["jitter"] / _SPREAD_JITTER, 1.0))
    for rank in range(NODES):
        if fix["node_shares"][rank] > 0:
            points[count], shares[count] = spread * fix["node_offsets"][rank], fix["node_shares"][rank]
            middle, total, count = middle + shares[count] * points[count], total + shares[count], count + 1
    for rank in range(count):
        points[rank] -= middle / total
    # A fix that is much coarser than the track brings the whole of its error.
    merge(modes, merged)
    count, brought_m = max(count, 1), max(radius_m - _HANDOVER * radius_of(modes, merged), 0.0) / SIGMAS_95
    sigma_m, jitter = radius_m / SIGMAS_95, course["jitter"]
    correct(modes, points[:count], shares[:count], sigma_m, jitter, brought_m, age_s, course["pace"])
    course["fixes"] += 1
    course["wild"] = 0
    return True


@kernel
def _is_wild(modes: Array, radius_m: float, interval_s: float) -> bool:
    for number in range(MODES):
        mean, covariance = modes[number]["mean"], modes[number]["covariance"]
        turned_m = 2 * math.hypot(mean[2], mean[3]) * interval_s if number < GAITS else 0.0
        reach_m = radius_m + turned_m + _GATE * math.sqrt(max(covariance[0, 0], covariance[1, 1]))
        if modes[number]["chance"] > _LIKELY and math.hypot(mean[0], mean[1]) < reach_m:
            return False
    return True


@kernel
def _learn_jitter(course: Any, stride: complex, interval_s: float, radius_m: float) -> None:
    """From how far three fixes in a row depart from steady motion."""
    # Over a long interval, turns pass for jitter.
    credit = 1 / (1 + (interval_s / _STRAIGHT_S) ** 2)
    if course["fixes"] == 1:
        course["jitter"] *= credit
    if course["stride_s"] > 0 and not course["wild"]:
        ratio = interval_s / course["stride_s"]
        bend_m2 = abs(stride - ratio * course["stride"]) ** 2 / 2
        seen = bend_m2 / (1 + (1 + ratio) ** 2 + ratio**2) / (radius_m / SIGMAS_95) ** 2
        course["jitter"] += (credit * min(seen, 1.0) - course["jitter"]) / min(course["fixes"], _JITTER_FIXES)
    course["stride"], course["stride_s"] = stride, 0.0 if course["wild"] else interval_s


@kernel
def _standing(modes: Array, leg: Any) -> float:
    """The chance that the device stands still."""
    chance = modes[STILL]["chance"]
    for number in range(GAITS, MODES if leg["travelled_m"] < _SURELY_NOT * leg["interval_s"] else GAITS):
        chance += modes[number]["chance"]
    return float(chance)


@kernel
def _view(inputs: Inputs, fix: Any, answer: Any) -> View:
    """The ground about a fix, on the answer's floor. It has no columns where there is none."""
    for grid in inputs.ground.grids:
        if grid["site"] == fix["site"] and grid["floor"] == answer["floor"]:
            at = complex(fix["lon"], fix["lat"]) if grid["geographic"] else complex(fix["x_m"], fix["y_m"])
            at, pitch = at - grid["corner"], grid["pitch"]
            if not math.isnan(at.real):
                origin = complex(at.real / pitch.real, at.imag / pitch.imag)
                squares = inputs.ground.squares[grid["first"] : grid["end"]]
                return View(squares, grid["columns"], origin, grid["east"], grid["north"], grid["walled"])
    return View(inputs.ground.squares[:0], 0, 0j, 0j, 0j, False)


@kernel
def _repeated(course: Any, modes: Array) -> float:
    """How far a fix only repeats the error of the last, so that a track with nothing else to go by can but lag it."""
    if course["wild"] or modes[ALIGNED]["chance"] > 0:
        return 0.0
    return math.exp(-course["jitter"] / _SPREAD_JITTER)


@kernel
def _answer(modes: Array, fix: Any, view: View, merged: Any, lean: float, answer: Array) -> None:
    """The answer goes the share `lean` of the way back to the fix, unless that is of a coarser source."""
    merge(modes, merged)
    mean, radius_m = complex(merged["mean"][0], merged["mean"][1]), max(radius_of(modes, merged), _FINEST_M)
    lean = lean if fix["radius_m"] <= _HANDOVER * radius_m else 0.0
    point = on_ground(view, (1 - lean) * median_of(modes, mean), radius_m)
    _move(fix, point, math.hypot(radius_m, abs(point - mean)), answer)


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
def _smooth_points(trail: Array, beliefs: Array, inputs: Inputs, scratch: Array, tracked: Array) -> None:
    jumped = True  # no fix has borne the track out since this leg
    for at in range(len(trail) - 1, -1, -1):
        entry, row = trail[at], trail[at]["row"]
        continued = at + 1 < len(trail) and not trail[at + 1]["begins"]
        jumped = entry["wild"] and (jumped or not continued)
        if continued and not jumped:
            smooth(beliefs[at], beliefs[at + 1], trail[at + 1]["leg"], scratch)
        if row < 0:
            continue
        fix, answer = inputs.fixes[row], tracked[row]
        if jumped and fix["source"] != _MOTION_KEY:
            _move(fix, 0j, fix["radius_m"], answer)
        elif continued and not jumped:
            _answer(beliefs[at], fix, _view(inputs, fix, answer), scratch[0], 0.0, answer)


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
