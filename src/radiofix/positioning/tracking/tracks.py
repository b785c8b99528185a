"""Tracking whole traces, or carrying a track from one call to the next in a small state.

Given the `locate` that made the fixes, a track also carries its device's offset.
"""

import hashlib
from collections.abc import Mapping, Set
from dataclasses import replace

import msgspec
import numpy as np

from radiofix.errors import InputError
from radiofix.model.fixes import Fixes, Verdict
from radiofix.model.ids import text_key
from radiofix.model.scans import NO_TIME
from radiofix.positioning.places import confine, name_places
from radiofix.positioning.tracking.offsets import Locate, without_offsets
from radiofix.positioning.tracking.passes import MOTION_SOURCE, STATE, Inputs, hold_places, track_positions
from radiofix.radiomap.freshness import MAX_AGE_S
from radiofix.radiomap.ground import axes_of, joined
from radiofix.radiomap.site_map import SiteMap
from radiofix.util.arrays import Array, frozen, group_by
from radiofix.util.jit import kernel

# By the key of each one's name.
Sites = Mapping[int, SiteMap]

_LAYOUT = hashlib.blake2b(repr(STATE.descr).encode(), digest_size=4).digest()
_NO_TRACK = bytes(STATE.itemsize)
_ALONE = -1
_MOTION_TEXT = {text_key(MOTION_SOURCE): MOTION_SOURCE}
_USED = int(Verdict.USED)
_DECODER = msgspec.msgpack.Decoder(tuple[bytes, bytes, dict[int, str]])  # layout, STATE, the texts of its labels


class StateError(InputError):
    """These bytes are not the state of a track in this version."""


def follow(fixes: Fixes, sites: Sites, locate: Locate | None = None, *, smooth: bool = False) -> Fixes:
    """Track each device and trace from its start, by its past alone or, with `smooth`, by all of it."""
    firsts, owners = _owners(fixes.queries.rows)
    return _advance(fixes, owners, np.zeros(len(firsts), STATE), {}, sites, locate, smooth)


def step(fixes: Fixes, state: bytes | None, sites: Sites, locate: Locate | None = None) -> tuple[Fixes, bytes]:
    """Continue one track with these fixes, whatever their device and trace. A `state` of None begins one."""
    raw, texts = _opened(state)
    states = np.frombuffer(bytearray(raw), STATE)
    tracked = _advance(fixes, np.zeros(len(fixes), np.int64), states, texts, sites, locate, False)
    return tracked, _closed(states, tracked.texts)


def resume(
    fixes: Fixes, states: Mapping[tuple[int, int], bytes], sites: Sites, locate: Locate | None = None
) -> tuple[Fixes, dict[tuple[int, int], bytes]]:
    """As `follow`, for scans that arrive in parts. Returns the states that changed, by device and trace."""
    rows = fixes.queries.rows
    firsts, owners = _owners(rows)
    names = rows[["device", "trace"]][firsts].tolist()
    opened = [_opened(states.get(name)) for name in names]
    advanced = np.frombuffer(bytearray().join(raw for raw, _ in opened), STATE)
    texts = {key: text for _, each in opened for key, text in each.items()}
    tracked = _advance(fixes, owners, advanced, texts, sites, locate, False)
    return tracked, {name: _closed(advanced[at : at + 1], tracked.texts) for at, name in enumerate(names)}


def _owners(rows: Array) -> tuple[Array, Array]:
    """Each track's first scan, and each scan's track. Nothing ties a scan with no device, trace or time to another."""
    firsts, owners = group_by(rows["device"], rows["trace"])
    owners[(rows["device"] == 0) & (rows["trace"] == 0) & (rows["time_us"] == NO_TIME)] = _ALONE
    return firsts, owners


def _advance(
    fixes: Fixes, owners: Array, states: Array, texts: dict[int, str], sites: Sites,
    locate: Locate | None, smooth: bool,
) -> Fixes:  # fmt: skip
    times_us = frozen(fixes.queries.rows["time_us"].copy())
    order = _order(owners, times_us)
    if locate:
        fixes = without_offsets(fixes, states["offsets"], owners, order, locate)
    queries, keys = fixes.queries, {*fixes.rows["site"].tolist(), *states["course"]["fix"]["site"].tolist()}
    given, paths = fixes.rows.copy(), frozen(queries.motion.copy())
    ground = joined([site.ground for site in guiding(keys, sites, len(paths) > 0)])
    for key in keys & sites.keys():
        if georeference := sites[key].georeference:
            here, (x_axis, y_axis) = given["site"] == key, axes_of(georeference)
            offsets = given["node_offsets"][here]
            given["node_offsets"][here] = offsets.real * x_axis + offsets.imag * y_axis
    ages_s = _ages_s(queries.offsets, queries.readings, fixes.verdicts)
    steps, rows = track_positions(states, owners, order, Inputs(given, times_us, ages_s, paths, ground), smooth)
    present = {key: sites[key] for key in set(rows["site"].tolist()) if key in sites}
    for key, site in present.items():
        if site.georeference:
            moved = (rows["site"] == key) & ~np.isnan(rows["x_m"]) & (rows["lat"] != fixes.rows["lat"])
            local = site.georeference.plane.to_local(rows["lat"][moved], rows["lon"][moved])
            rows["x_m"][moved], rows["y_m"][moved] = local
    tracked = replace(fixes, rows=rows, texts=texts | _MOTION_TEXT | fixes.texts)
    name_places(tracked, present)
    hold_places(states["place"], owners, steps, smooth, rows)
    confine(tracked, present)
    return tracked


def guiding(keys: Set[int], sites: Sites, moving: bool) -> list[SiteMap]:
    """Those of these sites whose ground a track keeps to. The surveyed ground helps only with the device's motion."""
    return [sites[key] for key in sorted(keys & sites.keys()) if moving or sites[key].walls]


@kernel
def _ages_s(offsets: Array, readings: Array, verdicts: Array) -> Array:
    """Each scan's mean, over the readings that went into its fix."""
    ages_s = np.zeros(len(offsets) - 1)
    for scan in range(len(ages_s)):
        count = 0
        for at in range(offsets[scan], offsets[scan + 1]):
            if verdicts[at] == _USED and readings[at]["age_s"] >= 0:
                count += 1
                ages_s[scan] += (min(readings[at]["age_s"], MAX_AGE_S) - ages_s[scan]) / count
    return ages_s


def _order(owners: Array, times_us: Array) -> Array:
    """By track, then by time. A track in which some scan has no time stays in the order given."""
    if len(owners) < 2:
        return np.arange(len(owners))
    untimed = np.isin(owners, owners[times_us == NO_TIME])
    return np.lexsort((np.where(untimed, 0, times_us), owners))


def _opened(state: bytes | None) -> tuple[bytes, dict[int, str]]:
    if state is None:
        return _NO_TRACK, {}
    try:
        layout, raw, texts = _DECODER.decode(state)
    except (msgspec.DecodeError, TypeError, UnicodeDecodeError):
        layout = None
    if layout != _LAYOUT or len(raw) > STATE.itemsize:
        raise StateError("this is not a track's state from this version of radiofix; pass None to begin a new track")
    return raw.ljust(STATE.itemsize, b"\0"), texts


def _closed(states: Array, texts: Mapping[int, str]) -> bytes:
    """A held floor or room may be unknown to the tile that answers next, so its name goes with the state."""
    floor, place, fix = states[0]["floor"], states[0]["place"], states[0]["course"]["fix"]
    keys = floor["outer"][0], floor["inner"][0], place["inner"][0], fix["site"], fix["place"]
    names = {key: texts[key] for key in map(int, keys) if key in texts}
    return msgspec.msgpack.encode((_LAYOUT, states.tobytes().rstrip(b"\0"), names))
