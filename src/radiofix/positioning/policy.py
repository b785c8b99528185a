"""From each module's answer to one fix: the paper's cascade, or fusion by uncertainty."""

import math

import numpy as np

from radiofix.model.fixes import Reason
from radiofix.model.frames import separation_m
from radiofix.model.ids import Radio, text_key
from radiofix.model.scans import Scans
from radiofix.util.arrays import Array
from radiofix.util.jit import kernel

FUSED = "fused"
_FUSED_KEY = text_key(FUSED)
# A fix this many times coarser than the best would get under a tenth of the weight, and is left out.
_COARSER = 3.0
# A place known only by name ranks as a fix about this coarse.
_ROOM_RADIUS_M = 5.0
# One fix in twenty lies outside its circle, by up to about this many radii. Cells sound alike still further apart.
_SLIP_RADII = 3.0
_CELL_SLIP_M = 500.0
_CELL_KEY = text_key(Radio.CELL.label)
_NOTHING_HEARD, _UNKNOWN = int(Reason.NOTHING_HEARD), int(Reason.UNKNOWN_TRANSMITTERS)


def combine(answers: Array, sources: Array, gnss: int, cascade: bool, scans: Scans, site: int, fixes: Array) -> Array:
    """Write one fix for each scan from `answers` (modules in cascade order, scans); `gnss` is that module's row.

    Returns a mask, shaped like `answers`, of those that went into the fixes.
    """
    used: Array = answers["reason"] == 0
    anchors = np.empty(len(fixes), np.int64)
    fusing = not cascade and len(answers) > 1  # most sites have one radio, and never compile these two steps
    if fusing:
        _drop_contradicted(answers, sources, gnss, used)
    _choose(answers, sources, gnss, fusing, scans.rows, scans.offsets, site, used, anchors, fixes)
    if fusing:
        _fuse_all(answers, site, anchors, used, fixes)
    return used


@kernel
def _choose(
    answers: Array, sources: Array, gnss: int, finest: bool, scans: Array, offsets: Array, site: int, used: Array,
    anchors: Array, fixes: Array,
) -> None:  # fmt: skip
    """Copy each scan's first or finest answer, its anchor. Where there is none, the anchor is −1."""
    for scan in range(len(fixes)):
        fix, anchor, least_m, reason = fixes[scan], -1, np.inf, 0
        for module in range(len(answers)):
            answer = answers[module, scan]
            reason, used[module, scan] = max(reason, answer["reason"]), used[module, scan] and (finest or anchor < 0)
            if used[module, scan] and (anchor < 0 or _radius_m(answer) < least_m):
                anchor, least_m = module, _radius_m(answer)
        anchors[scan] = anchor
        if anchor >= 0:
            fixes[scan] = answers[anchor, scan]
            # A bare satellite fix is in no site's frame.
            bare = anchor == gnss and math.isnan(fix["x_m"])
            fix["source"], fix["site"] = sources[anchor], 0 if bare else site
            continue
        # Readings of a radio that no module here maps are unknown transmitters too.
        if scans[scan]["scanned"]:
            fix["reason"] = _UNKNOWN if offsets[scan + 1] > offsets[scan] else _NOTHING_HEARD
        fix["reason"] = max(fix["reason"], reason)


@kernel
def _fuse_all(answers: Array, site: int, anchors: Array, used: Array, fixes: Array) -> None:
    for scan, anchor in enumerate(anchors):
        if anchor >= 0:
            _fuse(answers[:, scan], anchor, used[:, scan], fixes[scan])
            if fixes[scan]["transmitters"]:
                fixes[scan]["site"] = site


@kernel
def _radius_m(fix: Array) -> float:
    radius_m: float = fix["radius_m"]  # type: ignore[assignment]
    return _ROOM_RADIUS_M if math.isnan(radius_m) else max(radius_m, 0.01)


@kernel
def _apart_m(one: Array, other: Array) -> float:
    """NaN if the two have no frame in common."""
    apart_m = math.hypot(one["x_m"] - other["x_m"], one["y_m"] - other["y_m"])
    return separation_m(one["lat"], one["lon"], other["lat"], other["lon"]) if math.isnan(apart_m) else apart_m  # type: ignore[arg-type]


@kernel
def _drop_contradicted(answers: Array, sources: Array, gnss: int, used: Array) -> None:
    for scan in range(answers.shape[1]):
        _settle(answers[:, scan], sources, gnss, used[:, scan])


@kernel
def _settle(answers: Array, sources: Array, gnss: int, taken: Array) -> None:
    """Of two fixes whose circles do not meet, one is wrong.

    A radio fix that fits its map well beats GNSS, which stays confident in a garage or a street canyon. GNSS
    beats one that does not: a lone router may have moved, or the device may be outside the survey. But
    a fix overrules a finer one only from further off than it could itself have slipped.
    """
    for one in range(len(answers)):
        for other in range(one):
            if not (taken[one] and taken[other]):
                continue
            apart_m = _apart_m(answers[one], answers[other])
            if math.isnan(apart_m):
                # With no common frame nothing can be checked, and the site's own frame is the one asked for.
                if gnss in (one, other):
                    taken[gnss] = False
            elif apart_m > _radius_m(answers[one]) + _radius_m(answers[other]):
                first = _standing(answers, one, gnss) < _standing(answers, other, gnss)
                loser, winner = (one, other) if first else (other, one)
                radius_m = _radius_m(answers[winner])
                slip_m = max(_SLIP_RADII * radius_m, _CELL_SLIP_M if sources[winner] == _CELL_KEY else 0.0)
                slipped = radius_m > _radius_m(answers[loser]) and apart_m < slip_m
                taken[winner if slipped else loser] = False


@kernel
def _standing(answers: Array, module: int, gnss: int) -> tuple[int, float]:
    return 1 if module == gnss else 2 * int(answers[module]["confident"]), -_radius_m(answers[module])


@kernel
def _fuse(answers: Array, anchor: int, taken: Array, fix: Array) -> None:
    """Move `fix`, a copy of the anchor, to the inverse-variance mean of the answers that are about as precise."""
    base = answers[anchor]
    total = 1 / _radius_m(base) ** 2
    dx_m = dy_m = dlat = dlon = 0.0
    for module in range(len(answers)):
        answer = answers[module]
        if module == anchor or not taken[module]:
            continue
        coarse = _radius_m(answer) > _COARSER * _radius_m(base)
        if not coarse and not (fix["building"] or fix["floor"]):
            fix["building"], fix["floor"] = answer["building"], answer["floor"]
            fix["floor_probability"] = answer["floor_probability"]
        if not coarse and not fix["place"]:
            fix["place"], fix["place_probability"] = answer["place"], answer["place_probability"]
        fix["transmitters"] += answer["transmitters"]
        if coarse or math.isnan(_apart_m(answer, base)):
            taken[module] = False
            continue
        weight = 1 / _radius_m(answer) ** 2
        total += weight
        dx_m += weight * (answer["x_m"] - base["x_m"])
        dy_m += weight * (answer["y_m"] - base["y_m"])
        dlat += weight * (answer["lat"] - base["lat"])
        dlon += weight * _wrapped(answer["lon"] - base["lon"])
        fix["source"] = _FUSED_KEY
    if fix["source"] == _FUSED_KEY:
        fix["x_m"] += dx_m / total
        fix["y_m"] += dy_m / total
        fix["lat"] += dlat / total
        fix["lon"] = _wrapped(fix["lon"] + dlon / total)
        fix["radius_m"] = 1 / math.sqrt(total)


@kernel
def _wrapped(lon: float) -> float:
    return (lon + 180) % 360 - 180
