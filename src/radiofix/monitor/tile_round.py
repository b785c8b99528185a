"""Weighs the recent scans of one tile."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radiofix.model.scans import Frame
from radiofix.monitor.anchors import SLACK_M
from radiofix.monitor.findings import Findings, assignment_of, learnt_log_likelihoods
from radiofix.monitor.lattice import lattice_of
from radiofix.monitor.likelihood import CHANGE_COST, FRINGE_DB
from radiofix.monitor.posterior import Hypotheses, Posterior
from radiofix.monitor.search import MARGIN, explain
from radiofix.monitor.sources import ground_m
from radiofix.monitor.status import Kind, Status
from radiofix.monitor.traffic import FREE, GONE, SILENT, Assignment, Traffic, placement_of
from radiofix.monitor.window import SCANS_A_VISIT, Window
from radiofix.radiomap.corrections import Corrections, reaches, routers_of
from radiofix.radiomap.prior.sources import flat_m
from radiofix.radiomap.squares import SQUARE, spots_of
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array, rank_in_group


class Outcome(NamedTuple):
    ranks: Array  # [scan] how many newer scans it has from its user in its square; SCANS_A_VISIT if it is of no use
    inside: Array  # [scan] 1 if it was taken on surveyed ground, 0 if not, and NaN if it was not weighed
    told: list[tuple[Status, list[Kind]]]


@dataclass(frozen=True)
class TileRound:
    tile: Tile
    statuses: Mapping[int, Status]
    corrections: Corrections
    time_us: int
    shared: bool  # then no user decides alone
    surveyed: bool  # then the scans' positions are read

    def weigh(self, window: Window) -> Outcome:
        """Notes in the window the onsets that it finds."""
        outcome = Outcome(np.full(len(window.users), SCANS_A_VISIT), np.full(len(window.users), np.nan), [])
        traffic = self._traffic(window)
        before = assignment_of(self.tile, traffic.keys, self.statuses, traffic.lattice.spots[:0])[0]
        which = np.flatnonzero((traffic.levels_db[before.patterns >= 0] > SILENT).any(axis=0))
        if not len(which):
            return outcome
        traffic = traffic.take(which)
        placement = placement_of(traffic, before)
        # A new survey's new ground disagrees with nothing.
        mapped = placement.log_prior[:, 0] > -2 if self.surveyed else np.ones(len(which), bool)
        rough = Posterior(traffic, before, placement, mapped)
        outcome.ranks[which[mapped]] = rank_in_group(rough.visits[mapped][::-1])[::-1]
        if not len(kept := np.flatnonzero(outcome.ranks[which] < SCANS_A_VISIT)):
            return outcome

        surveyed = len(self.tile.survey.keys)
        statuses = [
            self.statuses.get(key) or (Status(key) if number < surveyed else None)
            for number, key in enumerate(traffic.keys.tolist())
        ]
        onsets = np.maximum(self._onsets(rough, before, statuses), traffic.onsets)
        window.onsets.update(
            zip(traffic.keys[onsets > 0].tolist(), window.serials[which[onsets[onsets > 0] - 1]].tolist(), strict=True)
        )
        traffic = traffic.since(onsets).take(kept)
        carried = assignment_of(self.tile, traffic.keys, self.statuses, rough.spots())[1]
        carried[[status is None for status in statuses]] = np.nan

        placement = placement_of(traffic, before, rough.offsets_db()[kept])
        explanation = explain(
            traffic, before, placement, carried, self._emigrants(rough, statuses[:surveyed]), self.shared
        )
        outcome.told.extend(Findings(self.tile, explanation, statuses, self.shared, self.time_us).apply(before))
        outcome.inside[which[kept]] = explanation.inside
        return outcome

    def _traffic(self, window: Window) -> Traffic:
        tile, corrections = self.tile, self.corrections
        expected = [key for key, squares in corrections.patterns.items() if reaches(tile, squares)]
        expected += [key for key, predecessor in corrections.predecessors.items() if predecessor in tile.survey.keys]
        spots = spots_of(tile, _true_squares(window.scans.rows)) if self.surveyed else None
        routers = routers_of(tile, corrections.groups)
        traffic = Traffic.of(lattice_of(tile), tile.survey.keys, routers, expected, window, spots)
        last = [window.onsets.get(key, -1) for key in traffic.keys.tolist()]
        return traffic.since(window.serials.searchsorted(last, "right"))

    def _emigrants(self, posterior: Posterior, statuses: list[Status | None]) -> Array:
        """Those that moved far, and are not heard at their old place. Reports from the new one may have joined the
        survey, whose pattern then fits, but also still holds the old place.
        """
        found, spots = [], posterior.traffic.lattice.spots[posterior.best]
        for number, status in enumerate(statuses):
            if status and status.free and len(status.was) and len(status.now):
                far = ground_m(status.was[0], status.now[0], self.tile.frame == Frame.WGS84) > SLACK_M
                if (
                    far
                    and not (flat_m(spots[posterior.heard[number]], spots_of(self.tile, status.was)) < SLACK_M).any()
                ):
                    found.append(number)
        return np.array(found, int)

    def _onsets(self, posterior: Posterior, before: Assignment, statuses: list[Status | None]) -> Array:
        """[transmitter] when its change began. Recent scans from before that should not judge it.

        One with no pattern at all is held against being heard nowhere.
        """
        heights_db, patterns = posterior.heights_db * posterior.heard, np.maximum(before.patterns, GONE)
        concerned = (np.maximum(heights_db, posterior.expected_db(patterns)) > FRINGE_DB) & posterior.counted
        active = np.flatnonzero(concerned.any(axis=1) | (before.patterns == FREE))
        in_use = posterior.log_likelihoods(Hypotheses.singly(active, patterns[active], before.shifts_db[active]))
        for row, number in enumerate(active.tolist()):
            if (status := statuses[number]) and len(status.pattern):
                in_use[row], concerned[number] = learnt_log_likelihoods(self.tile, posterior, number, status.pattern)
        onsets = np.zeros(len(patterns), int)
        gains = posterior.free_log_likelihoods(active) - in_use - np.float32(MARGIN) * concerned[active]
        onsets[active] = _first_counting(posterior, gains)
        return onsets


def _first_counting(posterior: Posterior, gains: Array) -> Array:
    """[row] the first scan that counts, from the ratios [row, scan] against the pattern in use.

    That is where their sum to the end is greatest (Page's CUSUM), if earlier scans from the same squares said the
    opposite. Otherwise the map may only be wrong where the traffic has got to, and all scans count.
    """
    to_the_end = np.cumsum((np.clip(gains, -1, 1) * posterior.weights)[:, ::-1], axis=1)[:, ::-1]
    starts = to_the_end.argmax(axis=1)
    rows = np.flatnonzero(to_the_end.max(axis=1) > to_the_end[:, 0] + CHANGE_COST)
    later = np.arange(gains.shape[1]) >= starts[rows, None]
    revisited = (posterior.by_square(later) > 0)[:, posterior.squares]
    changed = posterior.evidence(gains[rows] * later) > CHANGE_COST
    changed &= posterior.evidence(gains[rows] * (~later & revisited)) < -CHANGE_COST
    onsets = np.zeros(len(gains), int)
    onsets[rows[changed]] = starts[rows[changed]]
    return onsets


def _true_squares(rows: Array) -> Array:
    squares = np.zeros(len(rows), SQUARE)
    for name in ("east", "north"):
        squares[name] = np.nan_to_num(rows[name])
    squares["building"], squares["floor"] = rows["building"], rows["floor"]
    squares["room"] = np.where(rows["frame"] == Frame.NONE, rows["place"], 0)
    return squares
