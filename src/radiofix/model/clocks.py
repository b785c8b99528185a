"""Devices whose dates are wrong although their positions are right."""

from dataclasses import replace

import numpy as np

from radiofix.model.scans import DAY_US, NO_TIME, Scans

# GPS counts weeks in ten bits. A receiver that misses the count's rollover is wrong by this much from then on.
_ROLLOVER_US = 1024 * 7 * DAY_US
_LONGEST_BACKLOG_US = 366 * DAY_US


def without_rollovers(scans: Scans, now_us: int) -> Scans:
    """For scans that a device has just sent. A date is put right if whole rollovers bring it into the last year."""
    if all(abs(now_us - each) < _LONGEST_BACKLOG_US or each == NO_TIME for each in scans.rows["time_us"].tolist()):
        return scans
    times_us = np.where(scans.rows["time_us"] == NO_TIME, now_us, scans.rows["time_us"])
    rollovers, age_us = np.divmod(now_us + DAY_US - times_us, _ROLLOVER_US)
    wrong = (rollovers != 0) & (age_us < _LONGEST_BACKLOG_US)
    rows = scans.rows.copy()
    rows["time_us"] += wrong * rollovers * _ROLLOVER_US
    return replace(scans, rows=rows)
