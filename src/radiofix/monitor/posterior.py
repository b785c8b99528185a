"""The likelihood of traffic with its positions summed out.

A hypothesis gives one or two transmitters a pattern each. It is judged by how well it foretells their readings y
from the rest of each scan, which leaves out the other addresses of their routers:

    P(y | rest) = Σₙ q(n) L(y | n),    q(n) ∝ prior(n) Π L(rest | n)^β
"""

from typing import Any, NamedTuple

import numpy as np

from radiofix.monitor.lattice import SparsePatterns, expected_at, unfold
from radiofix.monitor.likelihood import (
    FRINGE_DB,
    FRINGE_RATE,
    NOISE_DB,
    SPAN_DB,
    STRAY,
    UNHEARD_DB,
    capped,
    density,
    likelihood,
    likelihoods,
    softened,
    worth,
)
from radiofix.monitor.traffic import FREE, SILENT, Assignment, Placement, Ranges, Traffic, squared_errors
from radiofix.util.arrays import Array, group_by, offsets_of
from radiofix.util.jit import finite_kernel

INDEPENDENT_ROUTERS = 8.0  # more than these in a scan partly repeat each other: β = √(8 / routers)
WIDE = 4.0  # errors of a fix. A pattern smoothed so widely only says roughly where a transmitter is heard
_OFFSET_READINGS = 8.0  # a scan's offset is drawn toward its device's, and that toward 0, as by so many readings
_FLOOD_SCANS = 50.0
_F: Any = np.float32
_NOISE_DB, _UNHEARD_DB, _FRINGE_RATE, _SILENT = _F(NOISE_DB), _F(UNHEARD_DB), _F(FRINGE_RATE), _F(SILENT)


class Hypotheses(NamedTuple):
    """Each is [hypothesis, 2]. One about a single transmitter names it twice, and makes the second FREE."""

    transmitters: Array
    patterns: Array
    shifts_db: Array

    @classmethod
    def singly(cls, transmitters: Array, patterns: Array, shifts_db: Array | float = 0.0) -> "Hypotheses":
        shape = len(transmitters), 2
        hypotheses = cls(np.column_stack([transmitters] * 2), np.full(shape, FREE), np.zeros(shape, np.float32))
        hypotheses.patterns[:, 0], hypotheses.shifts_db[:, 0] = patterns, shifts_db
        return hypotheses


class _Scans(NamedTuple):
    heights_db: Array  # [transmitter, scan]
    cutoffs_db: Array  # [scan]
    nodes: Array  # [scan, k]
    best: Array  # [scan]
    routers: Array  # [transmitter]
    slots: Array  # [router, scan] the row of its factors; row 0, which is all ones, where it has no say
    ranges: Ranges


class Posterior:
    """Where each scan was, if an assignment is right. Only the scans `inside` count as evidence."""

    def __init__(self, traffic: Traffic, assignment: Assignment, placement: Placement, inside: Array) -> None:
        self.traffic, self._assignment, self.device_offsets_db = traffic, assignment.copy(), placement.offsets_db
        lattice, nodes = traffic.lattice, placement.nodes
        self.heights_db = traffic.levels_db - placement.offsets_db
        self.cutoffs_db = np.maximum(traffic.lowest_db - placement.offsets_db, np.float32(FRINGE_DB / 2))
        self.heard = self.heights_db >= self.cutoffs_db
        self.counted = np.arange(len(nodes)) >= traffic.onsets[:, None]
        self.heights_db[~self.counted] = -SILENT  # a stray reading whatever the pattern, which says nothing

        used = np.flatnonzero(assignment.patterns >= 0)
        patterns, routers, first = assignment.patterns[used], traffic.routers[used], nodes[:, 0].copy()
        which, scan = (self.heard[used] | (expected_at(lattice.patterns, patterns, first) > 0)).nonzero()
        slots = np.zeros((traffic.routers.max() + 1, len(nodes)), np.int32)
        slots[routers[which], scan] = 1
        scan, router = slots.T.nonzero()
        slots[router, scan] = 1 + np.arange(len(scan))
        scans = _Scans(self.heights_db, self.cutoffs_db, nodes, first, traffic.routers, slots, traffic.ranges)

        says = np.bincount(scan, minlength=len(nodes))
        beta = np.sqrt(INDEPENDENT_ROUTERS / np.maximum(says, INDEPENDENT_ROUTERS))
        logs = np.log(_factors(lattice.patterns, scans, used, patterns, assignment.shifts_db[used], 1 + len(scan)))
        logs = logs.astype(np.float32) * np.append(0, beta[scan] / np.bincount(routers)[router])[:, None].astype("f4")
        totals = np.add.reduceat(logs, np.minimum(1 + offsets_of(says)[:-1], len(scan))) * (says > 0)[:, None]
        totals += placement.log_prior
        self._q, self._undoing = np.exp(totals - totals.max(axis=1, keepdims=True)), np.exp(-logs)

        self._nodes, self.best = nodes, nodes[np.arange(len(nodes)), self._q.argmax(axis=1)]
        self._scans = scans._replace(best=self.best)
        self.names, self._firsts, self.squares = np.unique(lattice.squares[self.best], True, True)
        self.visits = group_by(self.squares, traffic.users)[1]  # [scan] one user's scans in one square
        self.weights = _evened(worth(np.bincount(self.visits, inside)[self.visits]) * inside, traffic.users)

    def expected_db(self, patterns: Array) -> Array:
        """[pattern, scan] at each scan's likeliest node."""
        return expected_at(self.traffic.lattice.patterns, patterns, self.best)

    def log_likelihoods(self, hypotheses: Hypotheses) -> Array:
        """[hypothesis, scan] of the readings of those of its transmitters that are not FREE."""
        found: Array = np.log(_foretell(self.traffic.lattice.patterns, self._scans, self._q, self._undoing, hypotheses))
        return found

    def free_log_likelihoods(self, transmitters: Array, width: float = WIDE) -> Array:
        """[transmitter, scan] if each has the pattern that this traffic shows in the *other* squares."""
        spots, heard = self.spots(), self.heard[transmitters]
        closeness = (1 + squared_errors(spots, spots, self.traffic.lattice.error_m, WIDE) / (2 * width) ** 2) ** -3
        np.fill_diagonal(closeness, 0)
        heights_db = self.heights_db[transmitters] * heard
        scans, hearing, first, second = (
            self.by_square(each) @ closeness for each in (self.counted[transmitters], heard, heights_db, heights_db**2)
        )
        # With few squares to go by, anything may be heard.
        prior, middle_db = np.float32(0.1), np.float32(SPAN_DB / 3)
        mean_db = (first + prior * middle_db) / (hearing + prior)
        variance = (second - 2 * mean_db * first + mean_db**2 * hearing + prior * middle_db**2) / (hearing + prior)
        variance += (2 * NOISE_DB) ** 2 / (hearing + 1)
        means_db, chances = softened((hearing + prior / 4) / (scans + prior), mean_db)
        noises_db = np.sqrt(
            np.maximum(0.7 * variance, self.traffic.lattice.patterns.noise_db**2)
        )  # the scale of t₄ is below its deviation
        return self.log_likelihoods_at(transmitters, means_db, chances, noises_db)

    def log_likelihoods_at(self, transmitters: Array, means_db: Array, chances: Array, noises_db: Array) -> Array:
        """[transmitter, scan] for patterns that are given by [transmitter, square]."""
        heights_db = self.heights_db[transmitters]
        found: Array = np.log(likelihoods(heights_db, self.cutoffs_db, self.squares, means_db, chances, noises_db))
        return found

    def by_square(self, values: Array) -> Array:
        """[row, square] the weighted sums of values [row, scan]."""
        return _sums(values.astype(np.float32, copy=False), self.weights, self.squares, len(self.names))

    def evidence(self, gains: Array) -> Array:
        """[hypothesis] from the log-likelihood ratios [hypothesis, scan]."""
        total: Array = capped(self.by_square(gains)).sum(axis=1)
        return total

    def spots(self) -> Array:
        """[square] the middle of its scans."""
        lattice, counts = self.traffic.lattice, np.bincount(self.squares)
        theirs = lattice.spots[self.best]
        spots: Array = theirs[self._firsts]
        for axis in ("x_m", "y_m"):
            spots[axis] = np.bincount(self.squares, theirs[axis]) / counts
        return spots

    def offsets_db(self) -> Array:
        """[scan] a better estimate of its device's offset: a robust mean of its residuals."""
        (patterns, shifts_db), traffic = self._assignment, self.traffic
        used = np.flatnonzero(patterns >= 0)
        expected_db = self.expected_db(patterns[used]) + shifts_db[used, None]
        which, scan = ((traffic.levels_db[used] > SILENT) & (expected_db > FRINGE_DB)).nonzero()
        residuals_db = traffic.levels_db[used[which], scan] - expected_db[which, scan]
        weights = (
            traffic.router_shares(used)[which] / (1 + ((residuals_db - self.device_offsets_db[scan]) / 10) ** 2) ** 2
        )
        sums_db, counts = (np.bincount(scan, each, len(self.best)) for each in (weights * residuals_db, weights))
        usual_db = np.bincount(traffic.devices, sums_db) / (np.bincount(traffic.devices, counts) + _OFFSET_READINGS)
        offsets_db: Array = (sums_db + _OFFSET_READINGS * usual_db[traffic.devices]) / (counts + _OFFSET_READINGS)
        return offsets_db.astype(np.float32)


def _evened(weights: Array, users: Array) -> Array:
    """Among several users, one who floods the site weighs no more than the next."""
    numbers = np.unique(users, return_inverse=True)[1]
    totals = np.bincount(numbers, weights)
    most = max(np.sort(totals)[-2:][0], _FLOOD_SCANS)
    evened: Array = weights * (most / np.maximum(totals, most)).astype(np.float32)[numbers]
    return evened


@finite_kernel
def _sums(values: Array, weights: Array, squares: Array, count: int) -> Array:
    sums = np.zeros((len(values), count), np.float32)
    for row in range(len(values)):
        for scan, square in enumerate(squares):
            if values[row, scan]:
                sums[row, square] += weights[scan] * values[row, scan]
    return sums


@finite_kernel
def _with_range(
    patterns: SparsePatterns, scans: _Scans, transmitter: int, number: int, scan: int, terms: Array
) -> None:
    """Multiply the terms [k] by the factor of the scan's range, if it has one and the pattern expects one."""
    row, expected = scans.ranges.rows[transmitter], patterns.range_rows[number] if number >= 0 else -1
    if expected >= 0 and scans.ranges.rarities[row, scan]:
        for k in range(len(terms)):
            miss_m = scans.ranges.ranges_m[row, scan] - patterns.ranges_m[expected, scans.nodes[scan, k]]
            fit = density(miss_m, patterns.range_noises_m[expected]) * scans.ranges.rarities[row, scan]
            terms[k] *= _F(1 - STRAY) * fit + _F(STRAY)


@finite_kernel
def _factors(
    patterns: SparsePatterns, scans: _Scans, transmitters: Array, numbers: Array, shifts_db: Array, rows: int
) -> Array:
    """[slot, k] Π L(y | n) over the addresses of each router."""
    factors = np.ones((rows, scans.nodes.shape[1]))
    means_db, chances = np.empty(patterns.node_count, np.float32), np.empty(patterns.node_count, np.float32)
    for at, transmitter in enumerate(transmitters):
        unfold(patterns, numbers[at], means_db, chances)
        for scan, slot in enumerate(scans.slots[scans.routers[transmitter]]):
            if slot:
                height_db, cutoff_db = scans.heights_db[transmitter, scan], scans.cutoffs_db[scan]
                for k, node in enumerate(scans.nodes[scan]):
                    found = likelihood(
                        height_db, cutoff_db, means_db[node] + shifts_db[at], chances[node], _F(patterns.noise_db)
                    )
                    factors[slot, k] = max(factors[slot, k] * found, 1e-200)
                if scans.ranges.rows[transmitter] >= 0:
                    _with_range(patterns, scans, transmitter, numbers[at], scan, factors[slot])
    return factors


@finite_kernel
def _foretell(patterns: SparsePatterns, scans: _Scans, q: Array, undoing: Array, hypotheses: Hypotheses) -> Array:
    """[hypothesis, scan] Σₙ q(n) L(y | n), with the say of the hypothesis's own routers taken out of q."""
    found = np.ones((len(hypotheses.patterns), len(q)), np.float32)
    means_db, chances = np.empty((2, patterns.node_count), np.float32), np.empty((2, patterns.node_count), np.float32)
    terms, unheard = np.empty(q.shape[1], np.float32), np.empty(len(q), np.float32)
    near_db, near_chances = np.empty(q.shape[1], np.float32), np.empty(q.shape[1], np.float32)
    for scan, cutoff_db in enumerate(scans.cutoffs_db):
        unheard[scan] = likelihood(_SILENT, cutoff_db, _UNHEARD_DB, _FRINGE_RATE, _F(patterns.noise_db))
    for row, numbers in enumerate(hypotheses.patterns):
        pair = hypotheses.transmitters[row]
        one, other = scans.routers[pair[0]], scans.routers[pair[1]]
        for side in range(2):
            unfold(patterns, numbers[side], means_db[side], chances[side])
        for scan, best in enumerate(scans.best):
            cutoff_db, concerned = scans.cutoffs_db[scan], False
            for side in range(2):
                if numbers[side] != FREE:
                    heard = scans.heights_db[pair[side], scan] >= cutoff_db
                    concerned |= heard or means_db[side, best] > 0
                    found[row, scan] *= unheard[scan]
            if not concerned:  # neither heard nor expected, which is the same at every node
                continue
            first, second, total = scans.slots[one, scan], scans.slots[other, scan] * (one != other), _F(0)
            for k in range(len(terms)):
                terms[k] = q[scan, k] * undoing[first, k] * undoing[second, k]
                total += terms[k]
            for side in range(2):
                if numbers[side] != FREE:
                    height_db, shift_db = scans.heights_db[pair[side], scan], hypotheses.shifts_db[row, side]
                    for k in range(len(terms)):  # gathered first, so that the next loop is vectorised
                        node = np.uint64(scans.nodes[scan, k])
                        near_db[k], near_chances[k] = means_db[side, node] + shift_db, chances[side, node]
                    for k in range(len(terms)):
                        terms[k] *= likelihood(height_db, cutoff_db, near_db[k], near_chances[k], _F(patterns.noise_db))
                    if scans.ranges.rows[pair[side]] >= 0:
                        _with_range(patterns, scans, pair[side], numbers[side], scan, terms)
            foretold = _F(0)
            for k in range(len(terms)):
                foretold += terms[k]
            found[row, scan] = foretold / total
    return found
