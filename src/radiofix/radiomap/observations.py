"""One radio's readings with transmitters numbered within a tile: the form that every estimator works on."""

from typing import NamedTuple

import numpy as np

from radiofix.util.arrays import Array, frozen, group_means, keep_values, offsets_of, take_rows
from radiofix.util.jit import kernel

ENTRY = np.dtype(
    [
        ("transmitter", "<i4"),
        ("rssi_dbm", "<f4"),  # the mean, where pooled
        ("sd_db", "<f4"),  # the sample standard deviation; 0 from a single reading
        ("share", "<f4"),  # of the pooled scans that heard it; 0 leaves it out, as neither heard nor unheard
    ]
)


class Observations(NamedTuple):
    """Row i (a scan, a burst or a reference point) is `entries[offsets[i]:offsets[i + 1]]`, by transmitter."""

    offsets: Array
    entries: Array
    partial: Array

    @property
    def rows(self) -> int:
        return len(self.partial)

    def without(self, left_out: Array) -> "Observations":
        """The same rows, with these entries counting as neither heard nor unheard."""
        entries = self.entries.copy()
        entries["share"][left_out] = 0
        return self._replace(entries=frozen(entries))

    def keeping(self, kept: Array) -> "Observations":
        """The same rows, with only these entries."""
        return observations(keep_values(self.offsets, kept), self.entries[kept], self.partial)

    def take(self, rows: Array) -> "Observations":
        offsets, values = take_rows(self.offsets, rows)
        return observations(offsets, self.entries.take(values), self.partial[rows])


def observations(offsets: Array, entries: Array, partial: Array) -> Observations:
    return Observations(frozen(offsets), frozen(entries), frozen(partial))


def single_readings(offsets: Array, transmitters: Array, rssi_dbm: Array, partial: Array) -> Observations:
    entries = np.zeros(len(transmitters), ENTRY)
    entries["transmitter"], entries["rssi_dbm"], entries["share"] = transmitters, rssi_dbm, 1
    return observations(offsets, entries, partial.astype(bool))


def pool(scans: Observations, groups: Array, transmitters: int) -> Observations:
    """One row for each group of scans, numbered from 0 with no gaps: equations 2 and 3 of Liang et al."""
    members, starts = np.argsort(groups, kind="stable"), offsets_of(np.bincount(groups))
    ends, pooled = np.zeros(len(starts), np.int64), np.empty(len(scans.entries), ENTRY)
    sums, heard = np.zeros((transmitters, 3)), np.empty(transmitters, np.int32)
    _pool(scans.offsets, scans.entries, starts, members, sums, heard, ends, pooled)
    return observations(ends, pooled[: ends[-1]], group_means(groups, scans.partial) > 0)


@kernel
def _pool(
    offsets: Array, entries: Array, starts: Array, members: Array, sums: Array, heard: Array, ends: Array, pooled: Array
) -> None:
    """Fills `ends` and `pooled`. For each transmitter of the group in hand, `sums` has the count, Σ level, Σ level²."""
    for group in range(len(starts) - 1):
        distinct = 0
        for member in range(starts[group], starts[group + 1]):
            for at in range(offsets[members[member]], offsets[members[member] + 1]):
                transmitter, level = entries[at]["transmitter"], np.float64(entries[at]["rssi_dbm"])
                if sums[transmitter, 0] == 0:
                    # Later scans add few new transmitters, so inserting in order is cheap.
                    slot = distinct
                    while slot > 0 and heard[slot - 1] > transmitter:
                        heard[slot] = heard[slot - 1]
                        slot -= 1
                    heard[slot] = transmitter
                    distinct += 1
                sums[transmitter, 0] += 1
                sums[transmitter, 1] += level
                sums[transmitter, 2] += level * level
        for slot in range(distinct):
            transmitter = heard[slot]
            count, total, squares = sums[transmitter, 0], sums[transmitter, 1], sums[transmitter, 2]
            entry = pooled[ends[group] + slot]
            entry["transmitter"] = transmitter
            entry["rssi_dbm"] = total / count
            scatter = squares - total * total / count
            entry["sd_db"] = np.sqrt(scatter / (count - 1)) if scatter > 0 and count > 1 else 0.0
            entry["share"] = count / (starts[group + 1] - starts[group])
            sums[transmitter, 0] = sums[transmitter, 1] = sums[transmitter, 2] = 0.0
        ends[group + 1] = ends[group] + distinct
