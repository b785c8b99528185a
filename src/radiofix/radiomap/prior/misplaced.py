"""Listed positions that scans contradict: the transmitter is far louder somewhere else than where it should be."""

import numpy as np

from radiofix.radiomap.observations import Observations, pool
from radiofix.radiomap.points import Postings
from radiofix.radiomap.prior.sources import NOWHERE, flat_m
from radiofix.util.arrays import Array, group_by, group_means

_LOUDER_DB = 15.0  # twice the usual shadowing
_SQUARES_A_SPACING = 3


def misplaced(
    sources: Array, spots: Array, scans: Observations, spacing_m: float, *, surveyed: bool
) -> dict[int, Array]:
    """By transmitter, the SPOT where it is loudest. Scan i was taken at `spots[i]`, which has coordinates.

    Unless they were `surveyed`, the spots are fixes. A move must then be longer, and shown in more squares.
    """
    if not len(spots):
        return {}
    side_m, (least_m, enough) = spacing_m / _SQUARES_A_SPACING, (spacing_m, 1) if surveyed else (1.5 * spacing_m, 3)
    firsts, members = group_by(spots["floor"], spots["x_m"] // side_m, spots["y_m"] // side_m)
    squares, heard = spots[firsts], pool(scans, members, len(sources))
    for axis in ("x_m", "y_m"):
        squares[axis] = group_means(members, spots[axis])
    postings, quiet_dbm = Postings.of(heard, len(sources)), scans.entries["rssi_dbm"].min(initial=0)
    upper_dbm = heard.entries["rssi_dbm"] + heard.entries["sd_db"]  # a square also gathers fixes from around it
    found, unvisited, usual_dbm = {}, {}, []
    for number in np.flatnonzero((sources["floor"] != NOWHERE) & (np.diff(postings.offsets) >= enough)).tolist():
        own, source = slice(*postings.offsets[number : number + 2]), sources[number]
        levels_dbm = np.full(len(squares), quiet_dbm)
        levels_dbm[postings.rows[own]] = upper_dbm[postings.entries[own]]
        apart_m = np.where(squares["floor"] == source["floor"], flat_m(source, squares), np.inf)
        near_dbm, far = levels_dbm[apart_m < least_m / 2], np.flatnonzero(apart_m > least_m)
        loudest = far[np.argsort(-levels_dbm[far])[:enough]]
        if len(near_dbm) >= enough:
            usual_dbm.append(near_dbm.max())
            if len(loudest) == enough and levels_dbm[loudest[-1]] > near_dbm.max() + _LOUDER_DB:
                middle = flat_m(squares[loudest, None], squares[loudest]).sum(axis=1).argmin()
                found[number] = levels_dbm[loudest[0]], squares[loudest[middle]]
        elif surveyed and len(loudest) and levels_dbm[loudest[0]] == levels_dbm.max():  # nobody went there
            unvisited[number] = levels_dbm.max(), squares[loudest[0]]
    # One that was off when its listed spot was passed is loudest elsewhere too, but not as others are from close by.
    close_dbm = np.median(usual_dbm) if len(usual_dbm) > len(unvisited) else np.inf
    return {
        number: spot
        for suspects, least_dbm in ((found, close_dbm - _LOUDER_DB), (unvisited, close_dbm))
        for number, (level_dbm, spot) in suspects.items()
        if level_dbm > least_dbm
    }
