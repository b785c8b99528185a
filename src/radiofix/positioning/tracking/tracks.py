"""Tracking whole traces, or carrying a track from one call to the next in a small state.

Given the `locate` that made the fixes, a track also carries its device's offset.
"""

import hashlib
from collections.abc import Mapping, Set
from functools import lru_cache

import msgspec
import numpy as np

from radiofix.errors import InputError
from radiofix.model.fixes import FIX, Fixes
from radiofix.model.frames import Georeference
from radiofix.model.ids import Radio, text_key
from radiofix.model.motion import MOTION
from radiofix.model.scans import NO_TIME
from radiofix.positioning.places import confine, name_places
from radiofix.positioning.tracking.gaits import GAITS, follow_gaits
from radiofix.positioning.tracking.ground import SIDE, keep_to_walls
from radiofix.positioning.tracking.kalman import BELIEF
from radiofix.positioning.tracking.offsets import OFFSET, Locate, without_offsets
from radiofix.positioning.tracking.reckoning import RECKONING, blend, reckon
from radiofix.positioning.tracking.smoothing import Pass, join, retraced, turned_about
from radiofix.positioning.tracking.stays import STAY, backdate_floors, hold_places
from radiofix.positioning.tracking.steps import (
    ANSWER,
    COURSE,
    MOTION_SOURCE,
    STEP,
    describe_fixes,
    lay_steps,
    move_fixes,
)
from radiofix.radiomap.ground import Ground, axes_of, joined
from radiofix.radiomap.site_map import SiteMap
from radiofix.util.arrays import Array

# By the key of each one's name.
Sites = Mapping[int, SiteMap]

# Each pass advances its own part. The reckoning comes last, and is stored only while there is one.
STATE = np.dtype(
    [
        ("course", COURSE),
        ("floor", STAY),
        ("place", STAY),
        ("offsets", OFFSET, (len(Radio),)),
        ("side", SIDE),
        ("gaits", GAITS),
        ("reckoning", RECKONING),
    ]
)
_LAYOUT = hashlib.blake2b(repr(STATE.descr).encode(), digest_size=4).digest()
_ALONE = -1
_MOTION_TEXT = {text_key(MOTION_SOURCE): MOTION_SOURCE}
_DECODER = msgspec.msgpack.Decoder(tuple[bytes, bytes, dict[int, str]])  # layout, STATE, the texts of its labels
_NO_TRAIL = np.empty((0, 2), BELIEF)


class StateError(InputError):
    """These bytes are not the state of a track in this version."""


def follow(fixes: Fixes, sites: Sites, locate: Locate | None = None, *, smooth: bool = False) -> Fixes:
    """Track each device and trace from its start, by its past alone or, with `smooth`, by all of it."""
    names, owners = _owners(fixes.queries.rows)
    return _advance(fixes, owners, np.zeros(len(names), STATE), {}, sites, locate, smooth)


def step(fixes: Fixes, state: bytes | None, sites: Sites, locate: Locate | None = None) -> tuple[Fixes, bytes]:
    """Continue one track with these fixes, whatever their device and trace. A `state` of None begins one."""
    states, texts = _opened([state])
    tracked = _advance(fixes, np.zeros(len(fixes), np.int64), states, texts, sites, locate, False)
    return tracked, _closed(states, tracked.texts)[0]


def resume(
    fixes: Fixes, states: Mapping[tuple[int, int], bytes], sites: Sites, locate: Locate | None = None
) -> tuple[Fixes, dict[tuple[int, int], bytes]]:
    """As `follow`, for scans that arrive in parts. Returns the states that changed, by device and trace."""
    names, owners = _owners(fixes.queries.rows)
    advanced, texts = _opened([states.get(name) for name in names])
    tracked = _advance(fixes, owners, advanced, texts, sites, locate, False)
    return tracked, dict(zip(names, _closed(advanced, tracked.texts), strict=True))


def guiding(keys: Set[int], sites: Sites, moving: bool) -> list[SiteMap]:
    """Those of these sites whose ground a track keeps to. The surveyed ground helps only with the device's motion."""
    return [sites[key] for key in sorted(keys) if key in sites and (moving or sites[key].walls)]


def _owners(rows: Array) -> tuple[list[tuple[int, int]], Array]:
    """Each track's device and trace, and each scan's track. A scan with neither, and no time, stands alone."""
    numbers: dict[tuple[int, int], int] = {}
    scans = zip(rows["device"].tolist(), rows["trace"].tolist(), rows["time_us"].tolist(), strict=True)
    owners = [
        numbers.setdefault((device, trace), len(numbers)) if device or trace or time_us != NO_TIME else _ALONE
        for device, trace, time_us in scans
    ]
    return list(numbers), np.array(owners, np.int64)


def _order(owners: Array, times_us: Array) -> Array:
    """By track, then by time. A track in which some scan has no time stays in the order given."""
    if len(owners) < 2:
        return np.arange(len(owners))
    untimed = np.zeros(owners.max() + 2, bool)
    untimed[owners[times_us == NO_TIME]] = True
    return np.lexsort((np.where(untimed[owners], 0, times_us), owners))


def _advance(
    fixes: Fixes, owners: Array, states: Array, texts: dict[int, str], sites: Sites,
    locate: Locate | None, smooth: bool,
) -> Fixes:  # fmt: skip
    times_us = fixes.queries.rows["time_us"].copy()
    order = _order(owners, times_us)
    if locate:
        fixes = without_offsets(fixes, states, owners, order, locate)
    # As bytes: NumPy copies records a field at a time.
    rows = np.frombuffer(bytearray(fixes.rows.tobytes()), FIX)
    queries, steps = fixes.queries, np.zeros(len(order), STEP)
    moving = len(queries.motion) > 0
    steps = steps[: lay_steps(states, owners, order, times_us, np.array(queries.motion), rows, steps)]
    describe_fixes(steps, rows, queries.offsets, queries.readings, fixes.verdicts)
    if smooth:
        backdate_floors(steps, rows)
    present = {key: sites[key] for key in set(rows["site"].tolist()) if key in sites}
    georeferences = {key: site.georeference for key, site in present.items() if site.georeference}
    for key, georeference in georeferences.items():
        here, axes = rows["site"][steps["row"]] == key, _axes(georeference)
        steps["spread_m2"][here] = axes @ steps["spread_m2"][here] @ axes.T

    paths = None
    if moving or np.count_nonzero(states["reckoning"]["doubt"]):
        paths = queries.motion[steps["row"]] if moving else np.zeros(len(steps), MOTION)
    guides = guiding(present.keys(), present, moving)
    ground = joined([site.ground for site in guides])
    if smooth:
        answers, *reckoned = _smoothed(len(states), steps, paths, rows, ground)
    else:
        answers, *reckoned = [each.answers for each in _filtered(states, steps, paths, rows, ground, False)]
    if reckoned:
        blend(steps, answers, *reckoned)
    if any(site.walls for site in guides):
        keep_to_walls(states, steps, rows, ground, answers)
    move_fixes(steps, answers, rows)

    for key, georeference in georeferences.items():
        moved = (rows["site"] == key) & ~np.isnan(rows["x_m"]) & (rows["lat"] != fixes.rows["lat"])
        rows["x_m"][moved], rows["y_m"][moved] = georeference.plane.to_local(rows["lat"][moved], rows["lon"][moved])
    tracked = Fixes(rows, queries, fixes.verdicts, texts | _MOTION_TEXT | fixes.texts)
    name_places(tracked, present)
    hold_places(states, steps, answers, smooth, rows)
    confine(tracked, present)
    return tracked


def _filtered(
    states: Array, steps: Array, paths: Array | None, rows: Array, ground: Ground, trails: bool
) -> list[Pass]:
    """The gaits' pass and, with `paths`, the reckoning's."""
    passes = [
        Pass(np.zeros(len(steps), ANSWER), np.zeros((len(steps), 2), BELIEF) if trails else _NO_TRAIL)
        for _ in range(1 if paths is None else 2)
    ]
    follow_gaits(states, steps, *passes[0])
    if paths is not None:
        reckon(states, steps, paths, rows, ground, *passes[1])
    return passes


def _smoothed(tracks: int, steps: Array, paths: Array | None, rows: Array, ground: Ground) -> list[Array]:
    steps_back, paths_back = turned_about(steps), None if paths is None else retraced(paths)
    forward = _filtered(np.zeros(tracks, STATE), steps, paths, rows, ground, True)
    backward = _filtered(np.zeros(tracks, STATE), steps_back, paths_back, rows, ground, True)
    # Going backward reverses a velocity, and leaves the turn of a device's frame as it is.
    return [join(*each) for each in zip(forward, backward, (-1, 1), strict=False)]


@lru_cache(256)
def _axes(georeference: Georeference) -> Array:
    """The matrix from a site's x and y to east and north."""
    axes = np.array(axes_of(georeference))
    return np.stack([axes.real, axes.imag])


def _opened(states: list[bytes | None]) -> tuple[Array, dict[int, str]]:
    opened, texts = bytearray(len(states) * STATE.itemsize), {}
    for start, state in zip(range(0, len(opened), STATE.itemsize), states, strict=True):
        try:
            layout, raw, names = (_LAYOUT, b"", {}) if state is None else _DECODER.decode(state)
        except (msgspec.DecodeError, TypeError, UnicodeDecodeError):
            layout = None
        if layout != _LAYOUT or len(raw) > STATE.itemsize:
            raise StateError(
                "this is not a track's state from this version of radiofix; pass None to begin a new track"
            )
        opened[start : start + len(raw)] = raw
        texts.update(names)
    return np.frombuffer(opened, STATE), texts


def _closed(states: Array, texts: Mapping[int, str]) -> list[bytes]:
    """A held floor or room may be unknown to the tile that answers next, so its name goes with the state."""
    raw, floors, fixes, closed = states.tobytes(), states["floor"], states["course"]["fix"], []
    labels = floors["outer"][:, 0], floors["inner"][:, 0], states["place"]["inner"][:, 0], fixes["site"], fixes["place"]
    start = 0
    for doubt, *keys in zip(states["reckoning"]["doubt"].tolist(), *map(np.ndarray.tolist, labels), strict=True):
        end, names = start + STATE.itemsize, {key: texts[key] for key in keys if key in texts}
        closed.append(msgspec.msgpack.encode((_LAYOUT, raw[start : end if doubt else end - RECKONING.itemsize], names)))
        start = end
    return closed
