"""The level that a transmitter's position predicts, and its correction by a survey.

    m(x) = Σ_a P(a) (P − A log₁₀ |x − a| − F √floors) + r(x)

P, A and F are the site's, drawn toward the usual values. A listed transmitter has one position a. Any other may stand
at each of many candidates, as likely as that makes its surveyed levels. The residual r is a Gaussian process for each
transmitter, with its own power and shadowing that is alike nearby (Gudmundson, Electronics Letters 27(23), 1991):

    k(x, y) = σ²_power + σ²_shadow exp(−|x − y| / L)
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from radiofix.model.ids import Radio
from radiofix.radiomap.points import reference_points
from radiofix.radiomap.prior.constants import Assumptions
from radiofix.radiomap.prior.sources import NOWHERE, STOREY_M, Layout, flat_m
from radiofix.util.arrays import Array, owners_of

_POWERS_DBM = {Radio.WIFI: -40.0, Radio.BLE: -55.0, Radio.UWB: -40.0, Radio.CELL: 0.0}  # at 1 m
_LIMITS_DBM = {Radio.WIFI: -90.0, Radio.BLE: -97.0, Radio.UWB: -90.0, Radio.CELL: -115.0}  # heard half of the time
_DOUBTS_DB = np.array([20.0, 5.0, 3.0])  # of P, A and F
_SCATTER_DB = 12.0  # of a survey point about the site's model, counting for the errors that points share
_EDGE_DB = 4.0  # over which hearing fades
_SILENCE_DB = 8.0  # how vague a level it is that a transmitter was not heard
_USUAL_RATE = 0.9
# For rooms that are only names: the distance to a receiver in the room, and to any other, walls included.
_OWN_ROOM_M, _OTHER_ROOM_M = 3.0, 12.0
_NEAREST_M = 0.1
_AT_ONCE = 8  # transmitters
_LEAST_ODDS = -30.0  # smaller numbers would slow single precision down
_ROUNDS = 2  # of positions and then the site's constants


class Sample(NamedTuple):
    """A survey pooled into points. The others are [point, transmitter]; a level means nothing where `share` is 0."""

    spots: Array
    scans: Array  # [point]
    share: Array
    level_dbm: Array


class Candidates(NamedTuple):
    """Where the transmitters that the list lacks may stand."""

    sources: Array
    log_prior: Array  # [candidate]


def usual_reach_m(radio: Radio, assumed: Assumptions) -> float:
    return float(10 ** ((_POWERS_DBM[radio] - _LIMITS_DBM[radio]) / assumed.slope_db))


def sample_of(layout: Layout, most_points: int) -> Sample:
    """Pooled on a grid that is just coarse enough."""
    survey, grid_m = layout.survey, 1.0
    if not survey.scans.rows:
        return Sample(survey.spots, np.empty(0), *np.empty((2, 0, len(survey.keys))))
    while (
        len((points := reference_points(survey, grid_m)).spots) > max(most_points, 4 * len(survey.floors))
        and grid_m < 1e4
    ):
        grid_m *= 2
    share, level_dbm = np.zeros((2, len(points.spots), len(survey.keys)))
    entries = points.heard.entries
    at = owners_of(points.heard.offsets), entries["transmitter"]
    share[at], level_dbm[at] = entries["share"], entries["rssi_dbm"]
    return Sample(points.spots, np.bincount(points.members), share, level_dbm)


def terms(layout: Layout, sources: Array, spots: Array) -> Array:
    """What P, A and F are multiplied by, shaped [3, source, spot]."""
    mapped, found = layout.survey.floors["mapped"] != 0, np.ones((3, len(sources), len(spots)), np.float32)
    storeys = layout.storeys[sources["floor"]].astype(np.float32).take(spots["floor"], axis=1)
    squared = (STOREY_M * storeys) ** 2 + np.maximum(sources["rise_m"], _NEAREST_M)[:, None] ** 2
    for axis in ("x_m", "y_m"):
        squared += np.subtract.outer(sources[axis], spots[axis].copy()) ** 2
    if not mapped.all():
        by_name_m = np.where(sources["place"][:, None] == spots["place"], _OWN_ROOM_M, _OTHER_ROOM_M)
        squared = np.where(mapped[sources["floor"], None] & mapped[spots["floor"]], squared, by_name_m**2)
    np.multiply(np.log10(squared), -0.5, found[1])
    np.negative(np.sqrt(storeys), found[2])  # beyond the first floor, the signal finds ways round (ITU-R P.1238)
    return found


class Fit:
    """The model, fitted to a survey's `sample`, which may be empty."""

    def __init__(self, layout: Layout, sample: Sample, candidates: Candidates, radio: Radio, assumed: Assumptions):
        self._layout, self._sample, self._candidates, self._assumed = layout, sample, candidates, assumed
        self._listed, self._heard = layout.sources["floor"] != NOWHERE, sample.share > 0
        self._usual_db = np.array([_POWERS_DBM[radio], assumed.slope_db, assumed.floor_db], np.float32)
        self.limit_dbm = _limit_dbm(sample, radio)
        # Silence is a vague level below the limit.
        self._levels_dbm = np.where(self._heard, sample.level_dbm, self.limit_dbm - _EDGE_DB)
        # One scan shows less than many do, but no number of them shows the next spot's fading.
        self._fading = assumed.fading_db**2 * (1 + 1 / sample.scans)
        self._shadows = self._shadowing(sample.spots)
        self._chances = np.zeros((len(layout.sources), len(candidates.sources)), np.float32)  # P(a)

        known, tried = terms(layout, layout.sources, sample.spots), terms(layout, candidates.sources, sample.spots)
        averaged = known = known * self._listed[:, None]
        self._constants_db = self._constants(averaged, self._usual_db)
        for _ in range(_ROUNDS if len(candidates.sources) else 0):
            self._place(np.tensordot(self._constants_db, tried, 1))
            averaged = known + self._chances @ tried
            self._constants_db = self._constants(averaged, self._constants_db)
        self._expected_dbm = np.tensordot(self._constants_db, averaged, 1)  # [transmitter, point]

    def patterns(self, nodes: Array) -> Iterator[tuple[Array, Array, Array]]:
        """A few transmitters at a time: their numbers, and their hearing rates and mean levels [transmitter, node]."""
        layout, sample = self._layout, self._sample
        tried_dbm = np.tensordot(self._constants_db, terms(layout, self._candidates.sources, nodes), 1)
        toward, spreading = self._shadowing(nodes).T, np.linalg.inv(self._shadows + np.diag(self._fading))
        placed = np.flatnonzero(self._listed | self._chances.any(axis=1))
        for numbers in np.split(placed, range(_AT_ONCE, len(placed), _AT_ONCE)):
            listed, level_dbm = self._listed[numbers], self._chances[numbers] @ tried_dbm
            level_dbm[listed] = np.tensordot(
                self._constants_db, terms(layout, layout.sources[numbers[listed]], nodes), 1
            )
            if not len(sample.spots):
                yield numbers, self._rate(level_dbm), level_dbm
                continue
            weights = np.array([self._weights(number) for number in numbers], np.float32).reshape(-1, len(toward))
            power_db = self._assumed.power_sd_db**2 * weights.sum(axis=1, keepdims=True)
            level_dbm += power_db + weights @ toward
            # The rate follows the corrected level, and then what the survey heard.
            surplus = sample.share.T[numbers] - self._rate(
                self._expected_dbm[numbers] + power_db + weights @ self._shadows
            )
            rate = self._rate(level_dbm)
            yield numbers, np.clip(rate + (surplus @ spreading).astype(np.float32) @ toward, rate / 4, 1), level_dbm

    def _rate(self, level_dbm: Array) -> Array:
        rate: Array = _USUAL_RATE / 2 * (1 + np.tanh((level_dbm - self.limit_dbm) / (2 * _EDGE_DB)))
        return rate

    def _shadowing(self, spots: Array) -> Array:
        """σ²_shadow exp(−|x − y| / L), shaped [spot, point]. Floors share no shadows."""
        points, mapped = self._sample.spots, self._layout.survey.floors["mapped"][spots["floor"], None] != 0
        alike = np.exp(-flat_m(spots[:, None], points) * mapped / self._assumed.shadow_m)
        covariance: Array = self._assumed.shadow_db**2 * alike * (spots["floor"][:, None] == points["floor"])
        return covariance

    def _covariance(self, points: Array, noise: Array) -> Array:
        covariance: Array = self._assumed.power_sd_db**2 + self._shadows[points[:, None], points] + np.diag(noise)
        return covariance

    def _constants(self, averaged: Array, before_db: Array) -> Array:
        """By least squares, with the usual values as a prior. `averaged` is `terms` over P(a).

        Silence helps to place a transmitter, so it must count here too, or the slope would flatten round by round.
        """
        missed = ~self._heard.T & ~self._listed[:, None] & (np.tensordot(before_db, averaged, 1) > self._levels_dbm.T)
        design = averaged.reshape(3, -1).astype(np.float64)
        weighted = design * (self._sample.share.T + missed).ravel() / _SCATTER_DB**2
        misses_db = self._levels_dbm.T.ravel() - self._usual_db @ design
        change_db = np.linalg.solve(weighted @ design.T + np.diag(_DOUBTS_DB**-2), weighted @ misses_db)
        return (self._usual_db + change_db).astype(np.float32)

    def _place(self, tried_dbm: Array) -> None:
        """P(a | survey) ∝ P(a) exp(−χ² / 2), where χ² = eᵀ K⁻¹ e for the errors e of the levels that were heard."""
        silences = ~self._heard.T @ (np.maximum(tried_dbm.T - self.limit_dbm, 0) / _SILENCE_DB) ** 2
        for number in np.flatnonzero(~self._listed & self._heard.any(axis=0)).tolist():
            points = np.flatnonzero(self._heard[:, number])
            noise = (self._fading[points] + self._assumed.fading_db**2) / self._sample.share[points, number]
            errors_db = self._levels_dbm[points, number] - tried_dbm[:, points]
            squares = (errors_db @ np.linalg.inv(self._covariance(points, noise)) * errors_db).sum(axis=1)
            odds = self._candidates.log_prior - (squares + silences[number]) / 2
            chances = np.exp(np.maximum(odds - odds.max(), _LEAST_ODDS))
            self._chances[number] = chances / chances.sum()

    def _weights(self, number: int) -> Array:
        """K⁻¹ e, for each point. Silence says nothing where none was expected."""
        heard, errors_db = self._heard[:, number], self._levels_dbm[:, number] - self._expected_dbm[number]
        points, weights = np.flatnonzero(heard | (errors_db < 0)), np.zeros(len(heard))
        noise = np.where(heard, self._fading, _SILENCE_DB**2)[points]
        weights[points] = np.linalg.solve(self._covariance(points, noise), errors_db[points])
        return weights


def _limit_dbm(sample: Sample, radio: Radio) -> float:
    """Where something was missed, the weakest levels show the limit. Otherwise it may lie far below them."""
    heard_dbm = sample.level_dbm[sample.share > 0]
    missed = len(heard_dbm) and (sample.share[:, sample.share.any(axis=0)] < 0.5).mean() > 0.1
    return float(np.percentile(heard_dbm, 10)) if missed else _LIMITS_DBM[radio]
