"""The changes to an assignment that are worth weighing."""

import numpy as np

from radiofix.monitor.likelihood import FRINGE_DB
from radiofix.monitor.posterior import Hypotheses, Posterior
from radiofix.monitor.traffic import FREE, GONE, Assignment
from radiofix.util.arrays import Array, group_by

LEAST_CHANGE_DB, MOST_CHANGE_DB = 7.0, 20.0  # of power. Bodies, doors and other phones make smaller ones
LOUD_DB = 20.0  # above the quiet level
UNLIKE_DB = 5.0  # two patterns that differ by less are not told apart
FEW_ROUTERS = 16  # among so few, each wrong one drags every scan
_ALL_PAIRS, _PARTNERS = 32, 3  # with more addresses than this, each is tried with only so many others


class Proposals:
    """Only those in `doubted` are changed, and never the `settled`. Nobody is given a `barred` pattern."""

    def __init__(
        self, posterior: Posterior, assignment: Assignment, before: Assignment, doubted: Array, settled: Array,
        barred: Array,
    ) -> None:  # fmt: skip
        self._posterior, self._assignment, self._settled, self._barred = posterior, assignment, settled, barred
        patterns = assignment.patterns
        self.surveyed = surveyed = posterior.traffic.lattice.pattern_count
        self._own = np.where(np.arange(len(patterns)) < surveyed, np.arange(len(patterns)), FREE)
        # By pattern, with two more at the end for FREE and GONE: held by nobody, and heard nowhere.
        self._holders = np.full(surveyed + 2, -1)
        self._holders[patterns[patterns >= 0]] = np.flatnonzero(patterns >= 0)
        self._mapped_db = np.maximum(posterior.expected_db(np.append(np.arange(surveyed), [GONE, GONE])), 0)
        self.vacancies = np.count_nonzero(self._holders[:surveyed] < 0)

        self._heights_db = posterior.heights_db * posterior.heard
        expected_db = np.maximum(self._mapped_db[self._own], self._mapped_db[before.patterns])
        loudest_db = np.maximum(self._heights_db, expected_db) * posterior.counted
        self.concerned = loudest_db > FRINGE_DB / 2  # [transmitter, scan] it is heard or expected
        clear = (loudest_db > FRINGE_DB) @ posterior.weights > 0
        self.routers = len(set(posterior.traffic.routers[:surveyed][clear[:surveyed]].tolist()))
        self.few = self.routers <= FEW_ROUTERS
        # A surveyed one that is faint throughout is too erratic to judge, and among many it matters little.
        as_surveyed = (before.patterns == self._own) & (self._own != FREE)
        faint = as_surveyed & ((loudest_db > (1.5 * FRINGE_DB if self.few else LOUD_DB)) @ posterior.weights == 0)
        self.active = np.flatnonzero(clear & doubted & ~faint)

    def all(self) -> Hypotheses:
        proposed = self._leaving(), self._returning(), self._shifted(), *self._inheriting()
        return Hypotheses(*map(np.concatenate, zip(*proposed, strict=True)))

    def _leaving(self) -> Hypotheses:
        """Its pattern is wrong; or it is hardly heard where it should be."""
        patterns, weights = self._assignment.patterns, self._posterior.weights
        mapped = self.active[(self.active < self.surveyed) | (patterns[self.active] != FREE)]
        hardly = self._posterior.heard[mapped] @ weights <= self.concerned[mapped] @ weights / 10
        freed, gone = mapped[(patterns[mapped] != FREE) & ~hardly], mapped[(patterns[mapped] != GONE) & hardly]
        return Hypotheses.singly(np.concatenate([freed, gone]), np.repeat([FREE, GONE], [len(freed), len(gone)]))

    def _returning(self) -> Hypotheses:
        """It is as surveyed."""
        active = self.active[self.active < self.surveyed]
        changed = (self._assignment.patterns[active] != active) | (self._assignment.shifts_db[active] != 0)
        back = active[changed & self._available(active, active)]
        return Hypotheses.singly(back, back)

    def _shifted(self) -> Hypotheses:
        """Its power has changed."""
        patterns = self._home(self.active)
        usable = (patterns >= 0) & self._available(patterns, self.active)
        active, patterns = self.active[usable], patterns[usable]
        weights = (
            self._posterior.heard[active] & (self._mapped_db[patterns] > FRINGE_DB / 2)
        ) * self._posterior.weights
        now_db = self._assignment.shifts_db[active]
        residuals_db = self._heights_db[active] - self._mapped_db[patterns] - now_db[:, None]
        step_db = (weights * residuals_db).sum(axis=1) / (weights.sum(axis=1) + 1e-6)
        # A wrong level drags the scans its own way, which hides a part of the change.
        shifts_db = np.round(now_db + np.outer([1, 1.5, 2.5] if self.few else [1.2], step_db))
        plausible = (np.abs(shifts_db) >= LEAST_CHANGE_DB) & (np.abs(shifts_db) <= MOST_CHANGE_DB)
        tried, which = (plausible & (np.abs(shifts_db - now_db) >= 2)).nonzero()
        return Hypotheses.singly(active[which], patterns[which], shifts_db[tried, which])

    def _inheriting(self) -> tuple[Hypotheses, Hypotheses]:
        """It hangs where one has left; or it has traded places with another."""
        active, routers, weights = self.active, self._posterior.traffic.routers, self._posterior.weights
        offered = np.setdiff1d(np.flatnonzero((self._mapped_db > FRINGE_DB).any(axis=1)), self._barred)
        # A squared distance at the likeliest nodes picks the few patterns that are worth the full sum.
        mapped_db, heights_db = self._mapped_db[offered], self._heights_db[active] * weights
        counted = self._posterior.counted[active] * weights
        now_db = self._mapped_db[self._assignment.patterns[active]]
        distances = counted @ mapped_db.T**2 - 2 * heights_db @ mapped_db.T
        distances -= (counted * now_db**2 - 2 * heights_db * now_db).sum(axis=1)[:, None]
        distances[routers[active][:, None] == routers[offered]] = np.inf
        every = len(offered) <= _ALL_PAIRS  # then the likeliest nodes may all be wrong
        nearest = np.argsort(distances, axis=1)[:, : None if every else _PARTNERS]
        which, rank = (np.take_along_axis(distances, nearest, axis=1) < (np.inf if every else 0)).nonzero()
        takers, patterns = active[which], offered[nearest[which, rank]]
        holders, given = self._holders[patterns], self._home(takers)

        heirs = (holders < 0) & (self._assignment.patterns[takers] == FREE)
        swaps = (holders >= 0) & (given >= 0) & self._available(given, takers) & (routers[holders] != routers[takers])
        swaps &= ~self._settled[holders]
        if not self.few:  # among many, some are too alike to be told apart
            swaps[swaps] = self._unlike(patterns[swaps], given[swaps])
        pairs = np.column_stack([takers, holders])[swaps]
        once = group_by(*np.sort(pairs, axis=1).T)[0]
        traded = np.column_stack([patterns, given])[swaps][once]
        swapping = Hypotheses(pairs[once], traded, np.zeros(traded.shape, np.float32))
        return Hypotheses.singly(takers[heirs], patterns[heirs]), swapping

    def _unlike(self, patterns: Array, others: Array) -> Array:
        """Whether each pair of patterns differs enough, where either is loud."""
        one_db, other_db = self._mapped_db[patterns], self._mapped_db[others]
        weights = (np.maximum(one_db, other_db) > FRINGE_DB) * self._posterior.weights
        unlike: Array = (weights * ((one_db - other_db) ** 2 - UNLIKE_DB**2)).sum(axis=1) > 0
        return unlike

    def _home(self, transmitters: Array) -> Array:
        """The pattern that each has, or else its own."""
        patterns = self._assignment.patterns[transmitters]
        return np.where(patterns >= 0, patterns, self._own[transmitters])

    def _available(self, patterns: Array, transmitters: Array) -> Array:
        available: Array = (self._holders[patterns] < 0) | (self._holders[patterns] == transmitters)
        return available & ~np.isin(patterns, self._barred)
