"""The level that a transmitter's position predicts, and its correction by a survey.

    m(x) = P − A log₁₀ d − F floors + r(x)

P, A and F are the site's, drawn toward the usual values. The residual r is a Gaussian process for each transmitter,
with its own power, its own slope and shadowing that is alike nearby (Gudmundson, Electronics Letters 27(23), 1991):

    k(x, y) = σ²_power + σ²_slope u(x) u(y) + σ²_shadow exp(−|x − y| / L),    u = log₁₀ d − 1
"""

from typing import NamedTuple

import numpy as np

from radiofix.model.ids import Radio
from radiofix.radiomap.points import reference_points
from radiofix.radiomap.prior.constants import Assumptions
from radiofix.radiomap.prior.sources import NOWHERE, STOREY_M, Layout, flat_m
from radiofix.util.arrays import Array, owners_of

_POWERS_DBM = {Radio.WIFI: -40.0, Radio.BLE: -55.0, Radio.UWB: -40.0, Radio.CELL: 0.0}  # at 1 m
_LIMITS_DBM = {Radio.WIFI: -90.0, Radio.BLE: -97.0, Radio.UWB: -90.0, Radio.CELL: -115.0}  # heard half of the time
_DOUBTS_DB = np.array([20.0, 3.0, 3.0])  # of P, A and F
_SCATTER_DB = 12.0  # of a survey point about the site's model, counting for the errors that points share
_EDGE_DB = 4.0  # over which hearing fades
_SILENCE_DB = 8.0  # how vague a level it is that a transmitter was not heard
_USUAL_RATE = 0.9
# For rooms that are only names: the distance to a receiver in the room, and to any other, walls included.
_OWN_ROOM_M, _OTHER_ROOM_M = 3.0, 12.0
_USUAL_RISE_M = 1.5


class Sample(NamedTuple):
    """A survey pooled into points. The others are [point, transmitter]; a level means nothing where `share` is 0."""

    spots: Array
    scans: Array  # [point]
    share: Array
    level_dbm: Array


class PathLoss(NamedTuple):
    power_dbm: float
    slope_db: float
    floor_db: float
    limit_dbm: float

    def level_dbm(self, decades: Array, storeys: Array) -> Array:
        # Beyond the first floor, the signal finds ways round (ITU-R P.1238).
        level_dbm: Array = self.power_dbm - self.slope_db * decades - self.floor_db * np.sqrt(storeys)
        return level_dbm

    def rate(self, level_dbm: Array) -> Array:
        rate: Array = _USUAL_RATE / 2 * (1 + np.tanh((level_dbm - self.limit_dbm) / (2 * _EDGE_DB)))
        return rate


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


def paths(layout: Layout, sources: Array, spots: Array) -> tuple[Array, Array]:
    """log₁₀ d and the storeys between sources and spots, broadcast."""
    mapped, storeys = layout.survey.floors["mapped"] != 0, layout.storeys[sources["floor"], spots["floor"]]
    distance_m = np.sqrt(flat_m(sources, spots) ** 2 + sources["rise_m"] ** 2 + (STOREY_M * storeys) ** 2)
    if not mapped.all():
        by_name_m = np.where(sources["place"] == spots["place"], _OWN_ROOM_M, _OTHER_ROOM_M)
        distance_m = np.where(mapped[sources["floor"]] & mapped[spots["floor"]], distance_m, by_name_m)
    return np.log10(distance_m), storeys


def fit_path_loss(layout: Layout, sample: Sample, radio: Radio, assumed: Assumptions) -> PathLoss:
    """By least squares over the transmitters whose positions are known, with the usual values as a prior."""
    point, number = ((sample.share > 0) & (layout.sources["floor"] != NOWHERE)).nonzero()
    decades, storeys = paths(layout, layout.sources[number], sample.spots[point])
    usual = np.array([_POWERS_DBM[radio], assumed.slope_db, assumed.floor_db])
    design = np.column_stack([np.ones(len(point)), -decades, -np.sqrt(storeys)])
    weighted = design.T * sample.share[point, number] / _SCATTER_DB**2
    misses_db = sample.level_dbm[point, number] - design @ usual
    fitted = usual + np.linalg.solve(weighted @ design + np.diag(_DOUBTS_DB**-2), weighted @ misses_db)
    heard_dbm = sample.level_dbm[sample.share > 0]
    # Where something was missed, the weakest levels show the limit. Otherwise it may lie far below them.
    missed = len(heard_dbm) and (sample.share[:, sample.share.any(axis=0)] < 0.5).mean() > 0.1
    limit_dbm = float(np.percentile(heard_dbm, 10)) if missed else _LIMITS_DBM[radio]
    return PathLoss._make([*fitted.tolist(), limit_dbm])


def likely_sources(layout: Layout, sample: Sample, model: PathLoss, candidates: Array, assumed: Assumptions) -> Array:
    """Where the survey alone puts each transmitter: its posterior mean over the `candidates`, on its likeliest floor.

    The doubt that remains is added to its height, which flattens its peak as averaging over positions would.
    """
    tried = np.zeros(len(candidates), layout.sources.dtype)
    for name in candidates.dtype.names or ():
        tried[name] = candidates[name]
    tried["rise_m"] = _USUAL_RISE_M
    expected_dbm = model.level_dbm(*paths(layout, tried[:, None], sample.spots))  # [candidate, point]
    # With errors e = level − expected and the power summed out:  χ² = Σ w e² − (Σ w e)² / (Σ w + σ⁻²_power).
    weights = sample.share / (assumed.shadow_db**2 + assumed.fading_db**2)
    sums = (weights * sample.level_dbm).sum(axis=0) - expected_dbm @ weights
    squares = expected_dbm**2 @ weights - 2 * expected_dbm @ (weights * sample.level_dbm)
    squares -= sums**2 / (weights.sum(axis=0) + assumed.power_sd_db**-2)
    squares += (np.maximum(expected_dbm - model.limit_dbm, 0) / _SILENCE_DB) ** 2 @ (sample.share == 0)
    posterior = np.exp((squares.min(axis=0) - squares) / 2)  # [candidate, transmitter]
    found: Array = tried[posterior.argmax(axis=0)]
    posterior *= tried["floor"][:, None] == found["floor"]
    posterior /= posterior.sum(axis=0)
    for axis in ("x_m", "y_m"):
        found[axis] = tried[axis] @ posterior
    found["rise_m"] = np.sqrt(_USUAL_RISE_M**2 + (flat_m(tried[:, None], found) ** 2 * posterior).sum(axis=0))
    found["floor"][~sample.share.any(axis=0)] = NOWHERE
    return found


class Corrector:
    """Gives one transmitter's pattern after another, at the same nodes."""

    def __init__(self, layout: Layout, sample: Sample, model: PathLoss, nodes: Array, assumed: Assumptions) -> None:
        self._layout, self._sample, self._model, self._nodes, self._assumed = layout, sample, model, nodes, assumed
        self._among, self._toward = self._likeness(sample.spots), self._likeness(nodes)
        # One scan shows less than many do, but no number of them shows the next spot's fading.
        self._noise = assumed.fading_db**2 * (1 + 1 / sample.scans)
        among = assumed.shadow_db**2 * self._among + np.diag(self._noise)
        self._spreading = assumed.shadow_db**2 * np.linalg.inv(among)

    def _likeness(self, spots: Array) -> Array:
        """exp(−|x − y| / L), shaped [spot, point]. Floors share no shadows."""
        points, mapped = self._sample.spots, self._layout.survey.floors["mapped"][spots["floor"], None]
        alike = np.exp(-flat_m(spots[:, None], points) * mapped / self._assumed.shadow_m).astype(np.float32)
        return alike * (spots["floor"][:, None] == points["floor"])  # type: ignore[no-any-return]

    def pattern(self, number: int, at: Array) -> tuple[Array, Array]:
        """The hearing rate and the mean level at `nodes[at]`."""
        sample, model, assumed, source = self._sample, self._model, self._assumed, self._layout.sources[number]
        decades, storeys = paths(self._layout, source, self._nodes[at])
        level_dbm = model.level_dbm(decades, storeys)
        if not len(sample.spots):
            return model.rate(level_dbm), level_dbm
        own_decades, own_storeys = paths(self._layout, source, sample.spots)
        expected_dbm, share = model.level_dbm(own_decades, own_storeys), sample.share[:, number]
        # Silence is a vague level below the limit, and says nothing where none was expected.
        misses_db = np.where(share > 0, sample.level_dbm[:, number], model.limit_dbm - _EDGE_DB) - expected_dbm
        used = np.flatnonzero((share > 0) | (misses_db < 0))
        trend, own_trend = self._trend(decades, storeys), self._trend(own_decades, own_storeys)
        among = own_trend @ own_trend[used].T + assumed.shadow_db**2 * self._among[:, used]
        noise = np.where(share > 0, self._noise, _SILENCE_DB**2)[used]
        weights = np.linalg.solve(among[used] + np.diag(noise), misses_db[used])
        # The rate follows the corrected level, and then what the survey heard.
        pulls = np.zeros((len(share), 2), np.float32)
        pulls[used, 0] = assumed.shadow_db**2 * weights
        pulls[:, 1] = self._spreading @ (share - model.rate(expected_dbm + among @ weights))
        shadow_db, more_often = (self._toward[at] @ pulls).T
        level_dbm += trend @ (own_trend[used].T @ weights) + shadow_db
        rate = model.rate(level_dbm)
        return np.clip(rate + more_often, rate / 4, 1), level_dbm

    def _trend(self, decades: Array, storeys: Array) -> Array:
        power_db, slope_db = self._assumed.power_sd_db, self._assumed.slope_sd_db
        return np.column_stack([np.full(len(decades), power_db), slope_db * (decades - 1), power_db * np.sqrt(storeys)])
