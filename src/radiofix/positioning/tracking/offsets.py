"""A track carries its device's offset: how much higher it reads each radio than the survey did.

One scan tells little of that, so its fix takes the offset for smaller than it is. The track's earlier scans tell more.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from radiofix.model.fixes import Fixes
from radiofix.model.ids import Radio, text_key
from radiofix.model.scans import Scans
from radiofix.util.arrays import Array, frozen, owners_of, take_rows
from radiofix.util.jit import kernel

# Locates scans one by one, as those of the track were.
Locate = Callable[[Scans], Fixes]

OFFSET = np.dtype([("mean_db", "f8"), ("scans", "i8")])  # a track has one for each radio
_SOURCES = frozen(np.array([text_key(radio.label) for radio in Radio]))
_FIRST_KEYS = frozen(np.array([radio.first_key for radio in Radio]))
_MEMORY = 100  # scans
_LEAST_DB = 3.0  # a smaller offset is not worth locating again for


def without_offsets(fixes: Fixes, states: Array, owners: Array, order: Array, locate: Locate) -> Fixes:
    """Locate scans again, less the mean offset of those before them. Advances `states[owners]`."""
    carried_db = np.zeros((len(owners), len(_SOURCES)))
    if not _carry(states, owners, order, fixes.rows, _SOURCES, carried_db):
        return fixes
    which = np.flatnonzero(carried_db.any(axis=1))
    scans = fixes.queries[which]
    readings = scans.readings.copy()
    radios = _FIRST_KEYS.searchsorted(readings["key"], "right") - 1
    readings["rssi_dbm"] -= carried_db[which[owners_of(scans.offsets)], radios]
    again = locate(replace(scans, readings=readings))
    rows, verdicts, ok = fixes.rows.copy(), fixes.verdicts.copy(), np.flatnonzero(again.ok)
    rows[which[ok]] = again.rows[ok]
    verdicts[take_rows(fixes.queries.offsets, which[ok])[1]] = again.verdicts[take_rows(scans.offsets, ok)[1]]
    return Fixes(rows, fixes.queries, verdicts, fixes.texts | again.texts)


@kernel
def _carry(states: Array, owners: Array, order: Array, fixes: Array, sources: Array, carried_db: Array) -> bool:
    """Whether any scan has an offset to carry. A fused fix does not say whose offset it has, and teaches none."""
    found = False
    for row in order:
        for radio in range(len(sources) if owners[row] >= 0 else 0):
            offset, fix = states[owners[row]]["offsets"][radio], fixes[row]
            if abs(offset["mean_db"]) >= _LEAST_DB:
                carried_db[row, radio], found = offset["mean_db"], True
            if not fix["reason"] and fix["source"] == sources[radio]:
                offset["scans"] = min(offset["scans"] + 1, _MEMORY)
                offset["mean_db"] += (fix["offset_db"] - offset["mean_db"]) / offset["scans"]
    return found
