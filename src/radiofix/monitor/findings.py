"""Weighs one tile's recent traffic, and brings the statuses of its transmitters up to date with what that shows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from radiofix.model.scans import Frame
from radiofix.monitor import transitions
from radiofix.monitor.likelihood import CHANGE_COST, FRINGE_DB, MOST_A_SQUARE, NOISE_DB, capped, softened
from radiofix.monitor.posterior import WIDE, Posterior
from radiofix.monitor.search import MARGIN, Explanation, seconded, votes_of
from radiofix.monitor.sources import apart_m, source_of
from radiofix.monitor.status import Kind, State, Status
from radiofix.monitor.traffic import FREE, GONE, Assignment, squared_errors
from radiofix.radiomap.squares import LEARNT_WIDTH, NO_SQUARES, error_of, learnt_pattern, spots_of, squares_at, updated
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array

SUSPECT = 0.75 * CHANGE_COST
MOVED_ERRORS = 2.0  # a learnt position this many errors of a fix from the old one is another place
_GROWTH = 1.2  # of its squares, before every worker is given a learnt pattern anew


def assignment_of(tile: Tile, keys: Array, statuses: Mapping[int, Status], visited: Array) -> tuple[Assignment, Array]:
    """What the statuses say of these transmitters, and each one's evidence from away from the `visited` SPOTs."""
    surveyed = tile.survey.keys
    patterns = np.where(np.arange(len(keys)) < len(surveyed), np.arange(len(keys)), FREE)
    shifts_db, carried = np.zeros(len(keys), np.float32), np.zeros(len(keys))
    for number, key in enumerate(keys.tolist()):
        if (status := statuses.get(key)) is None:
            continue
        if status.free:
            patterns[number] = FREE
        elif status.predecessor:
            at = int(surveyed.searchsorted(status.predecessor))
            patterns[number] = at if at < len(surveyed) and surveyed[at] == status.predecessor else GONE
        elif status.state is State.GONE or number >= len(surveyed):  # one from another tile should not be heard here
            patterns[number] = GONE
        shifts_db[number] = status.offset_db * (patterns[number] >= 0)
        if status.settled:
            carried[number] = np.nan
        elif len(status.squares) and not status.free and status.state is not State.GONE:
            # The same scans may have fallen in the next square last time, and must not count twice.
            apart = squared_errors(spots_of(tile, status.squares), visited, error_of(tile), np.inf)
            carried[number] = status.squares["evidence"][(apart > 1).all(axis=1)].sum()
    return Assignment(patterns, shifts_db), carried


def learnt_log_likelihoods(tile: Tile, posterior: Posterior, number: int, pattern: Array) -> tuple[Array, Array]:
    """[scan] under a learnt pattern; and which scans it claims to know anything of."""
    lattice = posterior.traffic.lattice
    rate, level_dbm = learnt_pattern(
        pattern, spots_of(tile, pattern), posterior.spots(), LEARNT_WIDTH * lattice.error_m, False
    )
    means_db, chances = softened(rate[None], level_dbm[None] - lattice.quiet_dbm)
    found = posterior.log_likelihoods_at(np.array([number]), means_db, chances, np.full_like(means_db, NOISE_DB))[0]
    concerned = np.isin(posterior.names, pattern["name"])[posterior.squares] & posterior.counted[number]
    return found, concerned & (posterior.heard[number] | (means_db[0, posterior.squares] > FRINGE_DB))


@dataclass
class Findings:
    """`statuses` are by the traffic's numbers, and None for strangers that are not followed."""

    tile: Tile
    explanation: Explanation
    statuses: list[Status | None]
    shared: bool
    time_us: int

    def __post_init__(self) -> None:
        self._posterior: Posterior = self.explanation.posterior
        self._lattice, self._geographic = self._posterior.traffic.lattice, self.tile.frame == Frame.WGS84
        self._spots = self._posterior.spots()
        self._blank = squares_at(self.tile, self._spots)
        self._blank["name"] = self._posterior.names
        self._near = squared_errors(self._spots, self._spots, self._lattice.error_m, np.inf) < WIDE**2

    def apply(self, before: Assignment) -> Iterator[tuple[Status, list[Kind]]]:
        """Yields each status that was touched, with what is to be told of it."""
        assignment, _, _, doubts, unconfirmed = self.explanation
        differs = assignment.differs(before)
        for number, status in enumerate(self.statuses):
            if status is None or status.settled:
                continue
            if differs[number]:
                yield status, self._change(number, status)
            elif number in doubts and status.state in (State.TRUSTED, State.SUSPECT) and not status.free:
                if doubts[number] is None and not (len(status.squares) or status.unconfirmed or number in unconfirmed):
                    continue
                self._doubt(number, status, doubts[number])
                yield status, []
            if status.free and not status.settled and (told := self._learn(number, status)) is not None:
                yield status, told

    def _change(self, number: int, status: Status) -> list[Kind]:
        pattern, shift_db = (each[number].item() for each in self.explanation.assignment)
        if pattern == number:
            return transitions.as_surveyed(status, shift_db)
        if pattern < 0:
            earlier = NO_SQUARES if status.state is State.GONE else status.squares
            squares = updated(earlier, self._squares(number, status, self.explanation.doubts.get(number)))
            return transitions.gone(status, squares) if pattern == GONE else self._set_free(number, status, squares)
        predecessor, now, told = int(self.tile.survey.keys[pattern]), self._home(pattern), list[Kind]()
        was = self._position(number, status)
        if not status.free and status.predecessor != predecessor and self._apart(was, now, 1.0):
            told = transitions.moved(status, was, now, self.time_us)
        elif status.surveyed and not status.moves and self._apart(was, now, 1.0):
            told = transitions.moved(status, self._home(number), now, self.time_us)
        return told if status.settled else told + transitions.inherits(status, predecessor, shift_db, now)

    def _set_free(self, number: int, status: Status, squares: Array) -> list[Kind]:
        if not squares["rate"].any():
            return transitions.gone(status, squares)
        was, (now, _, roaming) = self._position(number, status), self._source(squares)
        if roaming:
            return transitions.mobile(status)
        left = self._has_left(was, now, squares)
        told = transitions.moved(status, was, now, self.time_us) if left else transitions.changed(status)
        status.squares = NO_SQUARES if status.settled else squares
        return told

    def _has_left(self, was: Array, now: Array, squares: Array) -> bool:
        """Whether it seems to stand elsewhere, and the squares around its old place do not bear out its pattern."""
        around = [not self._apart(was, squares[at : at + 1], WIDE) for at in range(len(squares))]
        return self._apart(was, now, MOVED_ERRORS) and not squares["evidence"][around].sum() < -MOST_A_SQUARE

    def _doubt(self, number: int, status: Status, gains: Array | None) -> None:
        """Keep what speaks against its pattern, for traffic that comes when these scans are forgotten."""
        status.unconfirmed = number in self.explanation.unconfirmed
        status.squares = NO_SQUARES if gains is None else updated(status.squares, self._squares(number, status, gains))
        status.state = State.SUSPECT if status.evidence > SUSPECT and not self.shared else State.TRUSTED

    def _learn(self, number: int, status: Status) -> list[Kind] | None:
        """None if this traffic says nothing about it."""
        fresh = self._squares(number, status)
        if not len(fresh):
            return None
        if len(status.pattern) and self._outdated(number, status.pattern):
            return (
                self._set_free(number, status, fresh)
                if self._heard_loudly(fresh)
                else transitions.gone(status, NO_SQUARES)
            )
        if self._posterior.traffic.onsets[number]:  # what was learnt before no longer holds
            status.squares = status.squares[np.isin(status.squares["name"], fresh["name"])]
        known = len(status.squares)
        status.squares = squares = updated(status.squares, fresh)
        if np.count_nonzero(squares["rate"]) * MOST_A_SQUARE <= CHANGE_COST:
            return []
        now, _, roaming = self._source(squares)
        if roaming:
            return transitions.mobile(status)
        evidence = self._foresight(squares)
        if len(status.pattern):
            if evidence.sum() < 0:
                status.pattern, status.state = NO_SQUARES, State.RELEARNING
                return ["changed"]
            if squares["scans"].sum() > _GROWTH * status.pattern["scans"].sum() and self._confirmed(
                number, squares, evidence
            ):
                return self._adopt(number, status, squares, now)
            return []
        # Until it has proved to stand still, a stranger may be somebody's phone, and its position theirs.
        if evidence.sum() > CHANGE_COST and self._confirmed(number, squares, evidence):
            return [*self._adopt(number, status, squares, now), "learnt"]
        if status.state is State.MOVED and len(squares) > known:
            status.state = State.RELEARNING
        return []

    def _adopt(self, number: int, status: Status, squares: Array, now: Array) -> list[Kind]:
        """Take a learnt pattern into use. The few scans that showed a change may not have shown that it was a move."""
        told = list[Kind]()
        if status.surveyed and not status.moves and self._has_left(was := self._home(number), now, squares):
            told = transitions.moved(status, was, now, self.time_us)
        status.squares = status.pattern = squares
        status.now, status.state = now, State.TRUSTED
        return told

    def _foresight(self, squares: Array) -> Array:
        """[square] how much better the others foretell its level than their mean does: whether it tells a place."""
        spots, weights = spots_of(self.tile, squares), squares["scans"] * squares["rate"]
        rate, foretold_dbm = learnt_pattern(squares, spots, spots, LEARNT_WIDTH * self._lattice.error_m, True)
        mean_dbm = np.average(squares["rssi_dbm"], weights=weights)
        spread_db = max(np.average((squares["rssi_dbm"] - mean_dbm) ** 2, weights=weights) ** 0.5, NOISE_DB)
        learnt, plain = (
            -2.5 * np.log1p(((squares["rssi_dbm"] - level_dbm) / noise_db) ** 2 / 4) - np.log(noise_db)
            for level_dbm, noise_db in ((foretold_dbm, (NOISE_DB * spread_db) ** 0.5), (mean_dbm, spread_db))
        )
        return capped(weights * (learnt - plain) * (rate > 0.01) * (spots["floor"] >= 0))

    def _confirmed(self, number: int, squares: Array, evidence: Array) -> bool:
        """By the later of the scans that heard it, and on a shared site by a second user."""
        posterior = self._posterior
        by_name = dict(zip(squares["name"].tolist(), evidence.tolist(), strict=True))
        gains = np.array([by_name.get(name, 0.0) for name in posterior.names.tolist()])[posterior.squares]
        heard = np.flatnonzero(posterior.heard[number] & (posterior.weights > 0))
        later = heard[len(heard) // 2 :]
        return gains[later] @ posterior.weights[later] > 0 and (
            not self.shared or seconded(votes_of(posterior, gains, heard))
        )

    def _outdated(self, number: int, pattern: Array) -> bool:
        """Whether a learnt pattern is wrong in the squares that it was learnt from."""
        posterior = self._posterior
        learnt, concerned = learnt_log_likelihoods(self.tile, posterior, number, pattern)
        gains = (posterior.free_log_likelihoods(np.array([number])) - MARGIN - learnt) * concerned
        if posterior.evidence(gains)[0] <= CHANGE_COST:
            return False
        return not self.shared or seconded(votes_of(posterior, gains[0], np.flatnonzero(concerned)))

    def _squares(self, number: int, status: Status, gains: Array | None = None) -> Array:
        """Those where it was heard, or was heard before, or might have been."""
        posterior, squares = self._posterior, self._blank.copy()
        counted = posterior.counted[number]
        if self.shared and gains is not None:  # those who deny a change have voted, and do not get to place it
            votes = votes_of(posterior, gains, np.flatnonzero(counted))
            counted = counted & np.isin(posterior.traffic.users, [user for user, vote in votes.items() if vote > 0])
        squares["scans"] = np.bincount(posterior.squares, posterior.weights * counted)
        weights = posterior.weights * counted * posterior.heard[number]
        hearing = np.bincount(posterior.squares, weights)
        levels_db = np.bincount(posterior.squares, weights * posterior.heights_db[number])
        squares["rate"] = hearing / np.maximum(squares["scans"], 1e-6)
        squares["rssi_dbm"] = self._lattice.quiet_dbm + levels_db / np.maximum(hearing, 1e-6)
        telling = self._near[hearing > 0].any(axis=0)
        if len(status.squares):
            telling |= np.isin(squares["name"], status.squares["name"])
        if gains is not None:
            squares["evidence"] = capped(posterior.by_square((gains * counted)[None])[0])
            telling |= squares["evidence"] > 0.1
        return squares[telling & (squares["scans"] > 0)]

    def _heard_loudly(self, squares: Array) -> bool:
        return bool(((squares["rate"] > 0) & (squares["rssi_dbm"] > self._lattice.quiet_dbm + FRINGE_DB)).any())

    def _source(self, squares: Array) -> tuple[Array, float, bool]:
        return source_of(squares, self._geographic, self._lattice.error_m)

    def _home(self, pattern: int) -> Array:
        """One square where this tile's survey puts a transmitter, or none."""
        homes = self._lattice.homes
        known = pattern < len(homes.loudest) and homes.loudest[pattern] >= 0
        return squares_at(self.tile, homes.spots[pattern : pattern + 1]) if known else NO_SQUARES

    def _position(self, number: int, status: Status) -> Array:
        return status.now if len(status.now) else self._home(number)

    def _apart(self, was: Array, now: Array, errors: float) -> bool:
        """One that has no position here has come from another tile."""
        if not (len(was) and len(now)):
            return True
        return apart_m(was[0], now[0], self._geographic) > errors * self._lattice.error_m
