"""Finds the changes that best explain recent traffic, by adding and taking back one or two at a time."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from radiofix.monitor.elsewhere import from_here
from radiofix.monitor.likelihood import CHANGE_COST, FRINGE_DB, capped
from radiofix.monitor.posterior import Hypotheses, Posterior
from radiofix.monitor.traffic import FREE, GONE, Assignment, Placement, Traffic, placement_of
from radiofix.radiomap.squares import LEARNT_WIDTH
from radiofix.util.arrays import Array, group_by

LEAST_CHANGE_DB = 7.0  # bodies, doors and other phones make smaller ones
MOST_CHANGE_DB = 20.0  # of power: the range of an access point's settings
LOUD_DB = 20.0  # above the quiet level
TIE = 1.0  # nats
UNLIKE_DB = 5.0  # two patterns that differ by less are not told apart
# No survey is perfect, so a pattern that was fitted to the traffic must win by this many nats a scan.
MARGIN = 0.3
# Among so few transmitters each change moves every scan: all pairs are tried, and one change is made at a time.
_FEW = 16
_MOST_PASSES, _PARTNERS = 12, 3  # limits on work


class Explanation(NamedTuple):
    assignment: Assignment
    posterior: Posterior
    inside: Array  # [scan] it was taken on surveyed ground
    doubts: dict[int, Array | None]  # by transmitter: the ratios [scan] against its pattern, or None if that is sound
    unconfirmed: set[int]  # the transmitters whose change too few users bear out


def explain(
    traffic: Traffic, before: Assignment, placement: Placement, carried: Array, barred: Array, shared: bool
) -> Explanation:
    """`carried` is each transmitter's earlier evidence against its pattern; NaN keeps it as it is.

    Nobody is given one of the `barred` patterns. If the site is `shared`, no user decides alone.
    """
    inside, placed_by = np.ones(len(traffic.users), bool), before
    search = _Search.starting(before, carried, barred, shared)
    for passes in range(_MOST_PASSES, -1, -1):
        posterior = Posterior(traffic, search.assignment, placement, inside)
        still = inside & from_here(posterior, search.assignment, before)
        if (
            still.sum() < (0.9 if search.paid.any() else 1) * inside.sum()
        ):  # what was found so far rests on scans from elsewhere
            search, inside = _Search.starting(before, carried, barred, shared), still
            posterior = Posterior(traffic, search.assignment, placement, inside)
        if not (passes and inside.any() and _Pass(posterior, search).take_best()):
            break
        placement = placement._replace(offsets_db=posterior.offsets_db())
        if search.assignment.differs(placed_by).sum() > traffic.lattice.pattern_count / 20:
            placement, placed_by = (
                placement_of(traffic, search.assignment, placement.offsets_db),
                search.assignment.copy(),
            )
    return Explanation(search.assignment, posterior, inside, search.doubts, search.unconfirmed)


@dataclass
class _Search:
    """What one pass hands to the next."""

    before: Assignment
    carried: Array
    barred: Array
    shared: bool
    assignment: Assignment
    paid: Array  # [transmitter] what its change since `before` has cost
    open: Array  # [transmitter] whether it is still worth weighing
    doubts: dict[int, Array | None] = field(default_factory=dict)
    unconfirmed: set[int] = field(default_factory=set)
    plain: set[int] = field(default_factory=set)  # the routers that have changed beyond doubt

    @classmethod
    def starting(cls, before: Assignment, carried: Array, barred: Array, shared: bool) -> Self:
        return cls(before, carried, barred, shared, before.copy(), np.zeros(len(carried)), ~np.isnan(carried))


class _Pass:
    """Weighs every change to the search's assignment."""

    def __init__(self, posterior: Posterior, search: _Search) -> None:
        self.posterior, self.search, self.assignment = posterior, search, search.assignment
        patterns = search.assignment.patterns
        self._surveyed = surveyed = posterior.traffic.lattice.pattern_count
        self._own = np.where(np.arange(len(patterns)) < surveyed, np.arange(len(patterns)), FREE)
        self._holders = np.full(surveyed + 2, -1)  # [pattern], with FREE and GONE held by nobody
        self._holders[patterns[patterns >= 0]] = np.flatnonzero(patterns >= 0)
        self._heights_db = posterior.heights_db * posterior.heard
        # [pattern, scan], with two rows of zeros at the end for FREE and GONE.
        self._mapped_db = np.maximum(posterior.expected_db(np.append(np.arange(surveyed), [GONE, GONE])), 0)
        expected_db = np.maximum(self._mapped_db[self._own], self._mapped_db[search.before.patterns])
        loudest_db = np.maximum(self._heights_db, expected_db) * posterior.counted
        self._concerned = loudest_db > FRINGE_DB / 2
        loud = (loudest_db > FRINGE_DB) @ posterior.weights > 0
        self._routers = len(set(posterior.traffic.routers[:surveyed][loud[:surveyed]].tolist()))
        self._few = np.count_nonzero(loud[:surveyed]) <= _FEW
        # Among many, one that is faint throughout is too erratic to judge, and matters little.
        plain = self._few | ((loudest_db > LOUD_DB) @ posterior.weights > 0) | (search.before.patterns != self._own)
        self._active = active = np.flatnonzero(loud & search.open & (plain | (self._own == FREE)))
        self._room = 1 if self._few else np.count_nonzero(loud) // 4

        self._free = np.zeros(self._heights_db.shape, np.float32)
        self._free[active] = posterior.free_log_likelihoods(active)
        # What does not help to place the scans can be given a sharp pattern without flattering itself.
        unused = active[patterns[active] < 0]
        sharp = posterior.free_log_likelihoods(unused, LEARNT_WIDTH)
        better = (sharp - self._free[unused]) @ posterior.weights > 0
        self._free[unused[better]] = sharp[better]
        # Where a surveyed transmitter is neither heard nor expected, it is as silent without its pattern as with it.
        known = active[active < surveyed]
        silent = posterior.log_likelihoods(Hypotheses.singly(known, np.full(len(known), GONE)))
        self._free[known] = np.where(self._concerned[known], self._free[known], silent)

        proposed = self._leaving(), self._returning(), self._shifted(), *self._inheriting()
        self._moves = moves = Hypotheses(*map(np.concatenate, zip(*proposed, strict=True)))
        self._paired = moves.transmitters[:, 0] != moves.transmitters[:, 1]
        firsts, same = group_by(*moves.transmitters.T)
        involved = moves.transmitters[firsts]
        now = Hypotheses(involved, patterns[involved], self.assignment.shifts_db[involved])
        now.patterns[~self._paired[firsts], 1] = FREE
        self._gains = self._values(moves) - self._values(now)[same]

    def take_best(self) -> bool:
        """Make the changes that are worth their cost, and that do not concern each other. False if there are none."""
        search, moves, sides = self.search, self._moves, np.column_stack([np.ones_like(self._paired), self._paired])
        first = moves.transmitters[:, 0]
        leaving = (moves.patterns[:, 0] < 0) & (self.assignment.patterns[first] == search.before.patterns[first])
        squares = capped(self.posterior.by_square(self._gains))
        # A map is often wrong in a corner, and seldom right by chance: a square that bears it out counts double.
        evidence = squares.sum(axis=1) + (np.minimum(squares, 0).sum(axis=1) + search.carried[first]) * leaving
        costs = self._costs(self._change_cost(evidence))
        profits = evidence - ((costs - search.paid[moves.transmitters]) * sides).sum(axis=1)
        for move in np.flatnonzero(leaving).tolist():
            search.doubts[int(first[move])] = self._gains[move].copy() if evidence[move] > 0 else None
        if not self._few:
            search.open &= self.assignment.patterns < 0
            search.open[moves.transmitters[squares.sum(axis=1) > 1]] = True

        if self._few and self._is_tied(profits):
            return False
        room, taken = self._room, set[int]()
        for move in np.argsort(-profits)[: np.count_nonzero(profits > 0.5)].tolist():
            transmitters, patterns = moves.transmitters[move, sides[move]], moves.patterns[move, sides[move]]
            claims = {*transmitters.tolist(), *(-1 - patterns[patterns >= 0]).tolist()}
            last = np.count_nonzero(self.assignment.patterns >= 0) == 1 and patterns[0] < 0
            if not room or last or claims & taken or (costs[move].any() and not self._confirmed(move)):
                continue
            room, taken = room - 1, taken | claims
            self.assignment.patterns[transmitters], search.paid[transmitters] = patterns, costs[move, sides[move]]
            self.assignment.shifts_db[transmitters] = moves.shifts_db[move, sides[move]]
        return bool(taken)

    def _is_tied(self, profits: Array) -> bool:
        """Whether a change to other transmitters explains the same fault about as well, as in a symmetrical room."""
        if not len(profits) or not self._paired[best := int(profits.argmax())]:
            return False
        rivals = self._paired & (np.isin(self._moves.transmitters, self._moves.transmitters[best]).sum(axis=1) == 1)
        return bool((profits[rivals] > profits[best] - TIE).any())

    def _confirmed(self, move: int) -> bool:
        """Whether later scans bear out what the earlier ones suggest, and on a shared site a second user does."""
        posterior, gains, transmitters = self.posterior, self._gains[move], self._moves.transmitters[move]
        concerned = np.flatnonzero(self._concerned[transmitters].any(axis=0) & (posterior.weights > 0))
        telling = np.cumsum(np.minimum(np.abs(gains), 1)[concerned] * posterior.weights[concerned])
        later = concerned[telling > telling.max(initial=0) / 2]
        if gains[later] @ posterior.weights[later] <= 0:
            return False
        if not self.search.shared or seconded(votes_of(posterior, gains, concerned)):
            return True
        self.search.unconfirmed.update(transmitters.tolist())
        return False

    def _values(self, hypotheses: Hypotheses) -> Array:
        """[hypothesis, scan] log-likelihoods, less the margin."""
        values = self.posterior.log_likelihoods(hypotheses)
        (transmitters, patterns, shifts_db), paired = hypotheses, np.not_equal(*hypotheses.transmitters.T)
        for side, counts in enumerate((True, paired)):
            free = counts & (patterns[:, side] == FREE)
            values[free] += self._free[transmitters[free, side]]
            fitted = counts & ((patterns[:, side] < 0) | (shifts_db[:, side] != 0))
            fitted &= transmitters[:, side] < self._surveyed
            values[fitted] -= (
                np.float32(MARGIN / 2 if self._few else MARGIN) * self._concerned[transmitters[fitted, side]]
            )
        return values

    def _change_cost(self, evidence: Array) -> float:
        """Among many routers some look changed by chance, so it takes more unless many plainly have changed."""
        routers, moves = self.posterior.traffic.routers, self._moves
        plain = moves.transmitters[(evidence > 2 * CHANGE_COST) & (moves.patterns[:, 0] != GONE)]
        self.search.plain.update(routers[plain[plain < self._surveyed]].tolist())
        return CHANGE_COST + (0.0 if self._few else max(math.log(self._routers / 4 / (len(self.search.plain) + 1)), 0))

    def _costs(self, change_cost: float) -> Array:
        """[move, side] the prior's part, in nats. A swap is one event."""
        transmitters, patterns, shifts_db = self._moves
        costs = np.where(self._paired[:, None], change_cost / 2, [change_cost, 0])
        own = patterns[:, 0] == transmitters[:, 0]
        costs[own & (shifts_db[:, 0] == 0), 0] = CHANGE_COST / 2  # the survey needs less to be believed again
        # That a new address hangs where one has left is no surprise. The only doubt is which.
        heirs = ~self._paired & ~own & (patterns[:, 0] >= 0) & (self.assignment.patterns[transmitters[:, 0]] == FREE)
        vacancies = np.count_nonzero(self._holders[: self._surveyed] < 0)
        costs[heirs, 0] = np.log(2 * vacancies + 1) + self.search.paid[transmitters[heirs, 0]]
        before = self.search.before
        undone = (patterns == before.patterns[transmitters]) & (shifts_db == before.shifts_db[transmitters])
        found: Array = costs * ~undone
        return found

    def _leaving(self) -> Hypotheses:
        """Its pattern is wrong; or it is hardly heard where it should be."""
        patterns, weights = self.assignment.patterns, self.posterior.weights
        mapped = self._active[(self._active < self._surveyed) | (patterns[self._active] != FREE)]
        hardly = self.posterior.heard[mapped] @ weights <= self._concerned[mapped] @ weights / 10
        freed, gone = mapped[(patterns[mapped] != FREE) & ~hardly], mapped[(patterns[mapped] != GONE) & hardly]
        return Hypotheses.singly(np.concatenate([freed, gone]), np.repeat([FREE, GONE], [len(freed), len(gone)]))

    def _returning(self) -> Hypotheses:
        """It is as surveyed."""
        active = self._active[self._active < self._surveyed]
        changed = (self.assignment.patterns[active] != active) | (self.assignment.shifts_db[active] != 0)
        back = active[changed & self._available(active, active)]
        return Hypotheses.singly(back, back)

    def _shifted(self) -> Hypotheses:
        """Its power has changed."""
        patterns = self._home(self._active)
        usable = (patterns >= 0) & self._available(patterns, self._active)
        active, patterns = self._active[usable], patterns[usable]
        weights = (self.posterior.heard[active] & (self._mapped_db[patterns] > FRINGE_DB / 2)) * self.posterior.weights
        now_db = self.assignment.shifts_db[active]
        residuals_db = self._heights_db[active] - self._mapped_db[patterns] - now_db[:, None]
        step_db = (weights * residuals_db).sum(axis=1) / (weights.sum(axis=1) + 1e-6)
        # A wrong level drags the scans its own way, which hides a part of the change.
        shifts_db = np.round(now_db + np.outer([1, 1.5, 2.5] if self._few else [1.2], step_db))
        plausible = (np.abs(shifts_db) >= LEAST_CHANGE_DB) & (np.abs(shifts_db) <= MOST_CHANGE_DB)
        tried, which = (plausible & (np.abs(shifts_db - now_db) >= 2)).nonzero()
        return Hypotheses.singly(active[which], patterns[which], shifts_db[tried, which])

    def _inheriting(self) -> tuple[Hypotheses, Hypotheses]:
        """It hangs where one has left; or it has traded places with another."""
        active, routers, weights = self._active, self.posterior.traffic.routers, self.posterior.weights
        offered = np.setdiff1d(np.flatnonzero((self._mapped_db > FRINGE_DB).any(axis=1)), self.search.barred)
        # A squared distance at the likeliest nodes picks the few patterns that are worth the full sum.
        mapped_db, heights_db = self._mapped_db[offered], self._heights_db[active] * weights
        counted = self.posterior.counted[active] * weights
        now_db = self._mapped_db[self.assignment.patterns[active]]
        distances = counted @ mapped_db.T**2 - 2 * heights_db @ mapped_db.T
        distances -= (counted * now_db**2 - 2 * heights_db * now_db).sum(axis=1)[:, None]
        distances[routers[active][:, None] == routers[offered]] = np.inf
        few = self._few
        nearest = np.argsort(distances, axis=1)[:, : None if few else _PARTNERS]
        which, rank = (np.take_along_axis(distances, nearest, axis=1) < (np.inf if few else 0)).nonzero()
        takers, patterns = active[which], offered[nearest[which, rank]]
        holders, given = self._holders[patterns], self._home(takers)

        heirs = (holders < 0) & (self.assignment.patterns[takers] == FREE)
        swaps = (holders >= 0) & (given >= 0) & self._available(given, takers) & (routers[holders] != routers[takers])
        swaps &= ~np.isnan(self.search.carried[holders])
        if not few:  # among many, some are too alike to be told apart
            swaps[swaps] = self._unlike(patterns[swaps], given[swaps])
        pairs = np.column_stack([takers, holders])[swaps]
        once = group_by(*np.sort(pairs, axis=1).T)[0]
        traded = np.column_stack([patterns, given])[swaps][once]
        return Hypotheses.singly(takers[heirs], patterns[heirs]), Hypotheses(
            pairs[once], traded, np.zeros(traded.shape, "f4")
        )

    def _unlike(self, patterns: Array, others: Array) -> Array:
        """Whether each pair of patterns differs by the least change, where either is loud."""
        one_db, other_db = self._mapped_db[patterns], self._mapped_db[others]
        weights = (np.maximum(one_db, other_db) > FRINGE_DB) * self.posterior.weights
        unlike: Array = (weights * ((one_db - other_db) ** 2 - UNLIKE_DB**2)).sum(axis=1) > 0
        return unlike

    def _home(self, transmitters: Array) -> Array:
        """The pattern that each has, or else its own."""
        patterns = self.assignment.patterns[transmitters]
        return np.where(patterns >= 0, patterns, self._own[transmitters])

    def _available(self, patterns: Array, transmitters: Array) -> Array:
        available: Array = (self._holders[patterns] < 0) | (self._holders[patterns] == transmitters)
        return available & ~np.isin(patterns, self.search.barred)


def votes_of(posterior: Posterior, gains: Array, scans: Array) -> dict[int, float]:
    """Each user's evidence from these scans."""
    visits, firsts, numbers = np.unique(posterior.visits[scans], return_index=True, return_inverse=True)
    evidence = capped(np.bincount(numbers, (gains * posterior.weights)[scans], len(visits)))
    users, whose = np.unique(posterior.traffic.users[scans[firsts]], return_inverse=True)
    return dict(zip(users.tolist(), np.bincount(whose, evidence).tolist(), strict=True))


def seconded(votes: dict[int, float]) -> bool:
    """A vote counts for half a change at most, either way. So it takes two users, and one cannot block three."""
    return sum(min(max(vote, -CHANGE_COST / 2), CHANGE_COST / 2) for vote in votes.values()) >= CHANGE_COST
