"""Finds the changes that best explain recent traffic, by adding and taking back one or two at a time."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from radiofix.monitor.elsewhere import from_here
from radiofix.monitor.likelihood import CHANGE_COST, capped
from radiofix.monitor.posterior import Hypotheses, Posterior
from radiofix.monitor.proposals import FEW_ROUTERS, Proposals
from radiofix.monitor.traffic import FREE, GONE, Assignment, Placement, Traffic, placement_of
from radiofix.radiomap.squares import LEARNT_WIDTH
from radiofix.util.arrays import Array, group_by

TIE = 1.0  # nats between two explanations that are too close to choose from
# No survey is perfect, so a pattern that was fitted to the traffic must win by this many nats a scan.
MARGIN = 0.3
_MOST_PASSES = 12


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
    # A quiet corner of a large site hears few routers too, but among its many corners some look changed by chance.
    small_site = len(np.unique(traffic.routers[: traffic.lattice.pattern_count])) <= FEW_ROUTERS
    afresh = partial(_Search, before, carried, barred, shared, MARGIN / 2 if small_site else MARGIN)
    search = afresh()
    for passes in range(_MOST_PASSES, -1, -1):
        posterior = Posterior(traffic, search.assignment, placement, inside)
        still = inside & from_here(posterior, search.assignment, before)
        # What was found so far stands, unless it may rest on scans from elsewhere.
        if still.sum() < (0.9 if search.paid.any() else 1) * inside.sum():
            search, inside = afresh(), still
            posterior = Posterior(traffic, search.assignment, placement, inside)
        if not (passes and inside.any() and _Pass(posterior, search).take_best()):
            break
        placement = placement._replace(offsets_db=posterior.offsets_db())
        if search.assignment.differs(placed_by).sum() > traffic.lattice.pattern_count / 20:
            placed_by = search.assignment.copy()
            placement = placement_of(traffic, placed_by, placement.offsets_db)
    return Explanation(search.assignment, posterior, inside, search.doubts, search.unconfirmed)


class _Search:
    """What one pass hands to the next."""

    def __init__(self, before: Assignment, carried: Array, barred: Array, shared: bool, margin: float) -> None:
        self.before, self.carried, self.barred, self.shared, self.margin = before, carried, barred, shared, margin
        self.assignment = before.copy()
        self.settled: Array = np.isnan(carried)
        self.open: Array = ~self.settled  # [transmitter] whether it is still worth weighing
        self.paid: Array = np.zeros(len(carried))  # [transmitter] what its change since `before` has cost
        self.doubts: dict[int, Array | None] = {}
        self.unconfirmed: set[int] = set()
        self.plain: set[int] = set()  # the routers that have plainly changed


class _Pass:
    """Weighs every change to the search's assignment."""

    def __init__(self, posterior: Posterior, search: _Search) -> None:
        self.posterior, self.search, self.assignment = posterior, search, search.assignment
        patterns = search.assignment.patterns
        self._proposals = proposals = Proposals(
            posterior, search.assignment, search.before, search.open, search.settled, search.barred
        )
        self._few, self._concerned, self._surveyed = proposals.few, proposals.concerned, proposals.surveyed
        active, surveyed = proposals.active, proposals.surveyed

        self._free = np.zeros(posterior.heard.shape, np.float32)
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

        self._moves = moves = proposals.all()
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
        routers, taken, touched = self.posterior.traffic.routers, set[int](), set[int]()
        for move in np.argsort(-profits)[: np.count_nonzero(profits > 0.5)].tolist():
            transmitters, patterns = moves.transmitters[move, sides[move]], moves.patterns[move, sides[move]]
            claims = {*transmitters.tolist(), *(-1 - patterns[patterns >= 0]).tolist()}
            last = np.count_nonzero(self.assignment.patterns >= 0) == 1 and patterns[0] < 0
            # Among few routers a change moves every scan, so only the addresses of the same routers go with it.
            further = touched | set(routers[transmitters].tolist())
            crowded = bool(touched) and len(further) > (len(touched) if self._few else self._proposals.routers / 2)
            if crowded or last or claims & taken or (costs[move].any() and not self._confirmed(move)):
                continue
            taken, touched = taken | claims, further
            self.assignment.patterns[transmitters], search.paid[transmitters] = patterns, costs[move, sides[move]]
            self.assignment.shifts_db[transmitters] = moves.shifts_db[move, sides[move]]
        return bool(taken)

    def _is_tied(self, profits: Array) -> bool:
        """Whether a swap with another router explains the same fault about as well, as in a symmetrical room."""
        if not len(profits) or not self._paired[best := int(profits.argmax())]:
            return False
        routers = self.posterior.traffic.routers[self._moves.transmitters]
        rivals = self._paired & (np.isin(routers, routers[best]).sum(axis=1) == 1)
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
        margin = np.float32(self.search.margin)
        for side, counts in enumerate((True, paired)):
            free = counts & (patterns[:, side] == FREE)
            values[free] += self._free[transmitters[free, side]]
            fitted = counts & ((patterns[:, side] < 0) | (shifts_db[:, side] != 0))
            fitted &= transmitters[:, side] < self._surveyed
            values[fitted] -= margin * self._concerned[transmitters[fitted, side]]
        return values

    def _change_cost(self, evidence: Array) -> float:
        """Among many routers some look changed by chance, so it takes more unless many plainly have changed."""
        routers, moves = self.posterior.traffic.routers, self._moves
        plain = moves.transmitters[(evidence > 2 * CHANGE_COST) & (moves.patterns[:, 0] != GONE)]
        self.search.plain.update(routers[plain[plain < self._surveyed]].tolist())
        return CHANGE_COST + (
            0.0 if self._few else max(math.log(self._proposals.routers / 4 / (len(self.search.plain) + 1)), 0)
        )

    def _costs(self, change_cost: float) -> Array:
        """[move, side] the prior's part, in nats. A swap is one event."""
        transmitters, patterns, shifts_db = self._moves
        costs = np.where(self._paired[:, None], change_cost / 2, [change_cost, 0])
        own = patterns[:, 0] == transmitters[:, 0]
        costs[own & (shifts_db[:, 0] == 0), 0] = CHANGE_COST / 2  # the survey needs less to be believed again
        # That a new address hangs where one has left is no surprise. The only doubt is which.
        heirs = ~self._paired & ~own & (patterns[:, 0] >= 0) & (self.assignment.patterns[transmitters[:, 0]] == FREE)
        vacancies = self._proposals.vacancies
        costs[heirs, 0] = np.log(2 * vacancies + 1) + self.search.paid[transmitters[heirs, 0]]
        before = self.search.before
        undone = (patterns == before.patterns[transmitters]) & (shifts_db == before.shifts_db[transmitters])
        found: Array = costs * ~undone
        return found


def votes_of(posterior: Posterior, gains: Array, scans: Array) -> dict[int, float]:
    """Each user's evidence from these scans."""
    visits, firsts, numbers = np.unique(posterior.visits[scans], return_index=True, return_inverse=True)
    evidence = capped(np.bincount(numbers, (gains * posterior.weights)[scans], len(visits)))
    users, whose = np.unique(posterior.traffic.users[scans[firsts]], return_inverse=True)
    return dict(zip(users.tolist(), np.bincount(whose, evidence).tolist(), strict=True))


def seconded(votes: dict[int, float]) -> bool:
    """A vote counts for half a change at most, either way. So it takes two users, and one cannot block three."""
    return sum(min(max(vote, -CHANGE_COST / 2), CHANGE_COST / 2) for vote in votes.values()) >= CHANGE_COST
