"""Keeps scans with a wrong position out of the map: those with a spoofed fix, or a cached list of routers.

They stay stored and exported, like scans that a later survey has replaced.
"""

from collections.abc import Callable

import numpy as np

from radiofix.model.scans import Frame, Scans
from radiofix.monitor.anchors import cached_copies, misplaced
from radiofix.monitor.monitor import RADIOS, Monitor
from radiofix.radiomap.freshness import fresh_readings
from radiofix.store import sites, statuses
from radiofix.store.database import Transactions
from radiofix.store.survey import replacements, surveys

_SCANS_AT_ONCE = 20_000
_EARLIER_SCANS = 500  # that a new scan may be a copy of


def screen(database: Transactions, name: str, monitor: Callable[[], Monitor]) -> sites.Snapshot | None:
    """Look at the scans that came since the last time. Returns the survey that is now fit to be built.

    `monitor` loads the monitor, with the map as it stands.
    """
    with database.read() as connection:
        site = sites.find(connection, name)
        if site is None or site.frame != Frame.WGS84:
            return None
        done = statuses.health_of(connection, site.id)[0].screened_scan
        snapshot = sites.Snapshot(site.survey_version, surveys.newest_scan(connection, site.id))
    while done < snapshot.newest_scan:
        with database.read() as connection:
            earlier = surveys.scans_up_to(connection, site.id, done, _EARLIER_SCANS)
            ids, scans = surveys.scans_between(connection, site.id, done, snapshot.newest_scan, _SCANS_AT_ONCE)
        wrong = _wrong_radios(earlier, scans, monitor()).tolist()
        done = ids[-1] if ids else snapshot.newest_scan
        with database.write() as connection:
            if (now := sites.find(connection, name, lock=True)) is None or now.id != site.id:
                return None
            if statuses.advance_screening(connection, now, done):  # or another server has done it
                replacements.hold_back(connection, {id_: bits for id_, bits in zip(ids, wrong, strict=True) if bits})
    return snapshot


def _wrong_radios(earlier: Scans, scans: Scans, monitor: Monitor) -> np.ndarray:
    """For each scan, the bits of the radios that cannot have been heard at its position."""
    both, bits = Scans.concatenate([earlier, scans]), np.zeros(len(scans), int)
    for radio in RADIOS:
        fresh = both.keeping(fresh_readings(both, radio))
        wrong = cached_copies(fresh)[len(earlier) :]
        if radio in monitor.site.layers:
            wrong |= misplaced(monitor.site, radio, fresh[len(earlier) :], monitor.statuses)
        bits[wrong] |= radio.bit
    return bits
