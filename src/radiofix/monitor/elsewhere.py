"""The hypothesis that scans come from somewhere unsurveyed.

A scan's log odds for it are the greater of

    changed − unchanged      among its loud routers: it takes changes to most of them to explain the scan
    4 ln novelty + louder    the estimator finds it strange, or fits it only by taking the device to read far too loud

Beneath a transmitter that the survey heard only through a floor, a scan is louder than any that was surveyed.
"""

import numpy as np

from radiofix.monitor.likelihood import FRINGE_DB, NOISE_DB
from radiofix.monitor.posterior import WIDE, Posterior
from radiofix.monitor.traffic import Assignment, squared_errors
from radiofix.util.arrays import Array

EXCUSED_ROUTERS = 2  # any two may change at once, which on a small site is most
ORDINARY_SHARE = 0.2  # of scans from elsewhere look like any other
MOST_SHARE = 0.4  # where more of a user's scans are from elsewhere, the rest probably are too
_NEIGHBOURHOOD_SCANS = 20.0  # with fewer, a neighbourhood's share is mostly that of all the traffic


def from_here(posterior: Posterior, assignment: Assignment, before: Assignment) -> Array:
    """Which scans were taken on surveyed ground. `assignment` holds the changes since `before` that they ask for."""
    traffic, visits = posterior.traffic, posterior.visits
    louder = np.clip(posterior.device_offsets_db / NOISE_DB - 1, 0, 2) * 1.5
    strange = 4 * np.log(np.maximum(traffic.novelty, 0.1)) + louder
    odds = ORDINARY_SHARE + np.exp(np.minimum(np.maximum(_changes(posterior, assignment, before), strange), 10))

    # The share of scans from elsewhere, for each user and neighbourhood, by expectation and maximisation.
    firsts = np.unique(visits, return_index=True)[1]
    spots, users = posterior.spots()[posterior.squares[firsts]], traffic.users[firsts]
    near = (squared_errors(spots, spots, traffic.lattice.error_m, np.inf) < WIDE**2) & (users[:, None] == users)
    near, chances = near.astype(float), np.full(len(odds), 0.5)
    around = near @ np.bincount(visits) + _NEIGHBOURHOOD_SCANS
    for _ in range(10):
        shares = ((near @ np.bincount(visits, chances) + _NEIGHBOURHOOD_SCANS * chances.mean()) / around)[visits]
        chances = shares * odds / (shares * odds + 1 - shares)
    here: Array = (chances < 0.5) & (shares < MOST_SHARE)
    return here


def _changes(posterior: Posterior, assignment: Assignment, before: Assignment) -> Array:
    """[scan] how many more of its loud routers have changed than not."""
    traffic, known = posterior.traffic, np.flatnonzero(before.patterns >= 0)
    loud = (posterior.heard[known] & (posterior.heights_db[known] > FRINGE_DB)) * traffic.router_shares(known)[:, None]
    signs, routers = np.where(assignment.differs(before)[known], 1.0, -1.0), traffic.routers[known]
    totals = np.bincount(routers, signs * loud.sum(axis=1), EXCUSED_ROUTERS)
    signs[np.isin(routers, np.argsort(-totals)[:EXCUSED_ROUTERS]) & (signs > 0)] = 0
    changes: Array = signs @ loud
    return changes
