"""Which scans belong together. Neighbouring scans are near copies, so validation must hold them out as one."""

import numpy as np

from radiofix.model.frames import METRES_PER_DEGREE
from radiofix.model.scans import Frame, Scans
from radiofix.util.arrays import Array, group_by, group_means, rank_in_group

# With fewer walks than this, each is cut into stretches.
_ENOUGH_WALKS = 10
_STRETCHES = 40
# A trace that stays within this distance of its middle is standing.
_STANDING_M = 1.0


def trace_groups(scans: Scans) -> Array:
    """Numbered in order of first appearance. A scan with no trace is a group of its own."""
    rows = scans.rows
    alone = np.where(rows["trace"] == 0, np.arange(len(rows)), -1)
    firsts, groups = group_by(alone, rows["device"], rows["trace"])
    numbers: Array = np.argsort(np.argsort(firsts))[groups]
    return numbers


def position_groups(scans: Scans) -> Array:
    """Scans taken at one spot. Where only the place is known, each trace is a spot."""
    rows = scans.rows
    east_m, north_m = _rough_metres(scans)
    room_only = rows["frame"] == Frame.NONE
    spot = np.round(east_m, 1), np.round(north_m, 1), rows["place"] * room_only, rows["trace"] * room_only
    return group_by(rows["building"], rows["floor"], *spot)[1]


def holdout_groups(scans: Scans) -> Array:
    """Whole walks, and whole positions for scans that were taken standing or have no trace."""
    traces = trace_groups(scans)
    east_m, north_m = _rough_metres(scans)
    away_m = np.hypot(east_m - group_means(traces, east_m)[traces], north_m - group_means(traces, north_m)[traces])
    walks = np.unique(traces[away_m > _STANDING_M])
    walking = np.isin(traces, walks)
    length = len(scans) if len(walks) >= _ENOUGH_WALKS else max(int(walking.sum()) // _STRETCHES, 1)
    stretches = rank_in_group(traces) // length
    return group_by(walking, np.where(walking, traces, position_groups(scans)), stretches * walking)[1]


def _rough_metres(scans: Scans) -> tuple[Array, Array]:
    scale = np.where(scans.rows["frame"] == Frame.WGS84, METRES_PER_DEGREE, 1.0)
    return np.nan_to_num(scans.rows["east"] * scale), np.nan_to_num(scans.rows["north"] * scale)
