"""Recent scans in one tile, as a table of levels, and the nodes where each may have been."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from radiofix.monitor.lattice import Lattice, SparsePatterns
from radiofix.monitor.likelihood import NOISE_DB
from radiofix.monitor.window import Window
from radiofix.util.arrays import Array, group_by, group_means, owners_of, rank_in_group
from radiofix.util.jit import finite_kernel

# In place of a surveyed pattern's number: it is heard nowhere; or its readings have a distribution of their own.
GONE, FREE = -1, -2
SILENT = np.float32(-1000)
_DEVICE_OFFSETS_DB = np.array([0, -6, 6, -12, 12, -18, 18], np.float32)
# Limits on work. The more readings a scan has, the fewer nodes it leaves in doubt.
_LOUDEST_READINGS, _READINGS_BY_NODES, _LEAST_NODES, _MOST_NODES, _SAMPLE_SCANS = 24, 512, 16, 96, 64


class Assignment(NamedTuple):
    """Transmitter i has the surveyed pattern number `patterns[i]`, or GONE or FREE, and is `shifts_db[i]` louder."""

    patterns: Array
    shifts_db: Array

    def copy(self) -> "Assignment":
        return Assignment(self.patterns.copy(), self.shifts_db.copy())

    def differs(self, other: "Assignment") -> Array:
        mask: Array = (self.patterns != other.patterns) | (self.shifts_db != other.shifts_db)
        return mask


class Ranges(NamedTuple):
    rows: Array  # [transmitter] its row of the others, or -1 if no scan has its range
    ranges_m: Array  # [row, scan]
    rarities: Array  # [row, scan] 1 / g(r), or 0 where there is no range

    @classmethod
    def of(cls, transmitters: Array, scans: Array, ranges_m: Array, shape: tuple[int, ...], error_m: float) -> "Ranges":
        """From readings, of which those with no range have NaN."""
        measured = ~np.isnan(ranges_m)
        (ranged, rows), scans, ranges_m = (
            np.unique(transmitters[measured], return_inverse=True),
            scans[measured],
            ranges_m[measured],
        )
        found = cls(np.full(shape[0], -1), *np.zeros((2, len(ranged), shape[1]), np.float32))
        misses_m = ranges_m - group_means(rows, ranges_m)[rows]
        spreads_m = np.hypot(np.sqrt(group_means(rows, misses_m**2)), error_m)[rows]
        found.rows[ranged], found.ranges_m[rows, scans] = np.arange(len(ranged)), ranges_m
        found.rarities[rows, scans] = spreads_m * (1 + (misses_m / spreads_m) ** 2 / 4) ** 2.5 * 8 / 3
        return found


@dataclass(frozen=True)
class Traffic:
    """The transmitters are the tile's, in its order, and then those that only the traffic heard. Oldest scan first."""

    lattice: Lattice
    keys: Array  # [transmitter]
    routers: Array  # [transmitter] numbered from 0
    levels_db: Array  # [transmitter, scan] above the quiet level, or SILENT
    lowest_db: Array  # [scan] it would have reported nothing weaker
    users: Array  # [scan]
    novelty: Array  # [scan]
    devices: Array  # [scan] numbered from 0
    spots: Array | None  # [scan] where it was taken, if that is known
    onsets: Array  # [transmitter] earlier scans than this one heard it as it no longer is
    ranges: Ranges

    @classmethod
    def of(
        cls, lattice: Lattice, surveyed: Array, routers: Array, expected: list[int], window: Window, spots: Array | None
    ) -> Self:
        """Every scan holds a reading, and all are fresh and of the tile's radio. The `expected` may be missed."""
        scans, readings, users = window.scans, window.scans.readings, window.users
        keys = np.concatenate([surveyed, np.setdiff1d(np.append(readings["key"], np.array(expected, int)), surveyed)])
        order = np.argsort(keys)
        heights_db = readings["rssi_dbm"] - np.float32(lattice.quiet_dbm)
        levels_db = np.full((len(keys), len(scans)), SILENT)
        numbers, owners = order[keys[order].searchsorted(readings["key"])], owners_of(scans.offsets)
        levels_db[numbers, owners] = heights_db
        ranges = Ranges.of(numbers, owners, readings["range_m"], levels_db.shape, lattice.error_m)
        lowest_db = np.minimum.reduceat(heights_db, scans.offsets[:-1])
        routers = np.unique(np.concatenate([routers, np.arange(len(surveyed), len(keys))]), return_inverse=True)[1]
        devices = group_by(users, scans.rows["device"])[1]
        onsets = np.zeros(len(keys), int)
        return cls(lattice, keys, routers, levels_db, lowest_db, users, window.novelty, devices, spots, onsets, ranges)

    def since(self, onsets: Array) -> Self:
        """Without what each transmitter was before its onset."""
        levels_db, rarities = self.levels_db.copy() if onsets.any() else self.levels_db, self.ranges.rarities.copy()
        for number in np.flatnonzero(onsets).tolist():
            levels_db[number, : onsets[number]] = SILENT
            if (row := self.ranges.rows[number]) >= 0:
                rarities[row, : onsets[number]] = 0
        return replace(self, levels_db=levels_db, onsets=onsets, ranges=self.ranges._replace(rarities=rarities))

    def take(self, scans: Array) -> Self:
        return replace(
            self,
            levels_db=self.levels_db.take(scans, axis=1),
            lowest_db=self.lowest_db[scans],
            onsets=scans.searchsorted(self.onsets),
            users=self.users[scans],
            novelty=self.novelty[scans],
            ranges=Ranges(self.ranges.rows, *(each.take(scans, axis=1) for each in self.ranges[1:])),
            devices=self.devices[scans],
            spots=None if self.spots is None else self.spots[scans],
        )

    def router_shares(self, transmitters: Array) -> Array:
        """Among these transmitters, the addresses of one router count as one."""
        routers = self.routers[transmitters]
        shares: Array = (1 / np.bincount(routers)[routers]).astype(np.float32)
        return shares


class Placement(NamedTuple):
    """Where each scan may have been, and how much too loud its device reads."""

    nodes: Array  # [scan, k] the most promising first
    log_prior: Array  # [scan, k]
    offsets_db: Array  # [scan]

    def take(self, scans: Array) -> "Placement":
        return Placement(self.nodes[scans], self.log_prior[scans], self.offsets_db[scans])


def placement_of(traffic: Traffic, assignment: Assignment, offsets_db: Array | None = None) -> Placement:
    """Without `offsets_db`, it makes a first guess at each device's."""
    lattice, used = traffic.lattice, np.flatnonzero(assignment.patterns >= 0)
    if traffic.spots is not None:
        closeness = -2 * squared_errors(traffic.spots, lattice.spots, lattice.error_m, np.inf)
        nodes = _highest(closeness, _LEAST_NODES)
        log_prior = np.maximum(np.take_along_axis(closeness, nodes, axis=1), -100)
        return Placement(nodes, log_prior, np.zeros(len(nodes), np.float32) if offsets_db is None else offsets_db)

    levels_db = np.ascontiguousarray(traffic.levels_db[used].T) - assignment.shifts_db[used]
    readings = max(np.count_nonzero(levels_db > SILENT / 2) / len(levels_db), 1)
    loudest = _highest(levels_db, _LOUDEST_READINGS)
    levels_db = np.take_along_axis(levels_db, loudest, axis=1)
    numbers = np.where(levels_db > SILENT / 2, assignment.patterns[used][loudest], GONE)
    shares = traffic.router_shares(used)[loudest]
    if offsets_db is None:
        steps = np.bincount(traffic.devices) // _SAMPLE_SCANS + 1  # a sample of each device's scans
        some = np.flatnonzero(rank_in_group(traffic.devices) % steps[traffic.devices] == 0)
        totals = np.zeros((len(_DEVICE_OFFSETS_DB), traffic.devices.max() + 1))
        for total, offset_db in zip(totals, _DEVICE_OFFSETS_DB, strict=True):
            best = _agreement(lattice.patterns, numbers[some], levels_db[some] - offset_db, shares[some]).max(axis=1)
            np.add.at(total, traffic.devices[some], best - abs(offset_db) / 10)
        offsets_db = _DEVICE_OFFSETS_DB[totals.argmax(axis=0)][traffic.devices]
    scores = _agreement(lattice.patterns, numbers, levels_db - offsets_db[:, None], shares)
    nodes = _highest(scores, int(np.clip(_READINGS_BY_NODES / readings, _LEAST_NODES, _MOST_NODES)))
    return Placement(nodes, lattice.log_prior[nodes], offsets_db)


def squared_errors(spots: Array, others: Array, error_m: float, between_floors: float) -> Array:
    """[spot, other] the squared distances in errors of a fix, with so many errors between any two floors."""
    squared = sum((spots[axis][:, None] - others[axis]) ** 2 for axis in ("x_m", "y_m")) / np.float32(error_m**2)
    found: Array = squared + np.where(spots["floor"][:, None] == others["floor"], 0, np.float32(between_floors**2))
    return found


def _highest(values: Array, count: int) -> Array:
    """The columns of each row's highest values. The highest of all comes first."""
    count = min(count, values.shape[1])
    columns = np.argpartition(-values, count - 1, axis=1)[:, :count]
    rows, top = np.arange(len(values)), np.take_along_axis(values, columns, axis=1).argmax(axis=1)
    columns[rows, 0], columns[rows, top] = columns[rows, top], columns[rows, 0]
    return np.ascontiguousarray(columns)


@finite_kernel
def _agreement(patterns: SparsePatterns, numbers: Array, heights_db: Array, shares: Array) -> Array:
    """[scan, node] a rough likeness that no reading can lower, so that the true node stays among the best."""
    scores = np.zeros((len(numbers), patterns.node_count), np.float32)
    for scan in range(len(numbers)):
        for reading, number in enumerate(numbers[scan]):
            if number >= 0:
                height_db, share = heights_db[scan, reading], shares[scan, reading]
                for at in range(patterns.offsets[number], patterns.offsets[number + 1]):
                    likeness = np.float32(4 * NOISE_DB) - abs(height_db - patterns.means_db[at])
                    scores[scan, patterns.nodes[at]] += share * max(likeness, np.float32(0))
    return scores
