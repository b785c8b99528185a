"""The hypothesis that scans come from somewhere unsurveyed.

When a few transmitters change, the others stay as mapped, and a move makes none louder than it ever was. On an
unsurveyed floor most seem changed, and those that hang there are louder than the survey ever heard them.
"""

import numpy as np

from radiofix.monitor.likelihood import FRINGE_DB, NOISE_DB
from radiofix.monitor.posterior import Posterior
from radiofix.monitor.traffic import Assignment
from radiofix.util.arrays import Array

# The chance that a loud reading is as mapped; is another's pattern; is otherwise changed; or is beyond its peak.
HERE = np.array([0.62, 0.19, 0.15, 0.04])
ELSEWHERE = np.array([0.25, 0.22, 0.28, 0.25])
EXCUSED_ROUTERS = 2  # any two may have changed in any way, which on a small site is a large share


def from_here(posterior: Posterior, assignment: Assignment, before: Assignment) -> Array:
    """Which scans were taken on surveyed ground. `assignment` holds the changes since `before` that they ask for."""
    traffic, lattice = posterior.traffic, posterior.traffic.lattice
    known = np.flatnonzero(before.patterns >= 0)
    heights_db, patterns = posterior.heights_db[known], assignment.patterns[known]
    changed = assignment.differs(before)[known]
    inherited = changed & (patterns >= 0) & (patterns != before.patterns[known])
    peaks_db = lattice.peaks_db[np.where(inherited, patterns, before.patterns[known])] + before.shifts_db[known]

    which, scan = (posterior.heard[known] & (heights_db > 2 * FRINGE_DB)).nonzero()
    beyond = heights_db[which, scan] > peaks_db[which] + NOISE_DB
    kinds = np.where(beyond, 3, np.where(inherited, 1, 2 * changed)[which])
    ratios = np.log(ELSEWHERE / HERE)[kinds] * traffic.router_shares(known)[which]
    routers = traffic.routers[known[which]]
    worst = np.argsort(-np.bincount(routers, ratios, EXCUSED_ROUTERS))[:EXCUSED_ROUTERS]
    odds = np.exp(
        np.clip(
            np.bincount(scan, np.where(np.isin(routers, worst), np.minimum(ratios, 0), ratios), len(traffic.users)),
            -20,
            20,
        )
    )

    # Each user has their own share of scans from elsewhere, which is estimated by expectation and maximisation.
    users = np.unique(traffic.users, return_inverse=True)[1]
    chances = np.full(len(users), 0.5)
    for _ in range(30):
        shares = (np.bincount(users, chances) / (np.bincount(users) + 1))[users]
        chances = shares * odds / (shares * odds + 1 - shares)
    here: Array = chances < 0.5
    return here
