"""A smoothed map whose patterns come from the path-loss model, in the same form as one that comes from a survey."""

from typing import NamedTuple

import numpy as np

from radiofix.model.ids import Radio
from radiofix.radiomap.noise import USUAL_NOISE
from radiofix.radiomap.prior import ground
from radiofix.radiomap.prior.constants import Assumptions
from radiofix.radiomap.prior.path_loss import Candidates, Fit, Sample, sample_of, usual_reach_m
from radiofix.radiomap.prior.sources import NOWHERE, SOURCE, Layout
from radiofix.radiomap.smoothed_map import ROW_BYTES, SmoothedMap, index_rows, with_misses, write_row
from radiofix.radiomap.smoother import PITCH
from radiofix.radiomap.transmitters.whereabouts import WHEREABOUTS
from radiofix.util.arrays import Array, frozen, owners_of
from radiofix.util.jit import finite_kernel
from radiofix.util.lanes import LANES

MOST_POINTS = 150  # of a survey, in the model
_MOST_CANDIDATES = 600
_USUAL_RISE_M = 1.5
_FRINGE_DB = 10.0  # a pattern ends this far below the limit
_PEAK_DB = 15.0  # a reading may well exceed the highest mean by this much
_STRAY = 1e-3  # the prior far from every way
_EVEN_POINTS = 10.0  # with so many survey points, their ways count as much as the transmitters'


class Model(NamedTuple):
    """Everything that a map is drawn from."""

    layout: Layout
    listed: Array  # SPOTs
    sample: Sample
    fit: Fit
    spacing_m: float
    assumed: Assumptions

    @property
    def mapped(self) -> Array:
        mapped: Array = self.layout.survey.floors["mapped"] != 0
        return mapped


def model_of(layout: Layout, radio: Radio, assumed: Assumptions) -> Model:
    mapped, unknown = layout.survey.floors["mapped"] != 0, layout.sources["floor"] == NOWHERE
    listed, sample = ground.as_spots(layout.sources[~unknown]), sample_of(layout, MOST_POINTS)
    on_map = listed[mapped[listed["floor"]]]
    spacing_m = ground.spacing_m(on_map if len(on_map) > 1 else sample.spots[mapped[sample.spots["floor"]]])
    spacing_m = min(spacing_m, usual_reach_m(radio, assumed))  # beyond that, each transmitter stands alone
    candidates = Candidates(np.empty(0, SOURCE), np.empty(0))
    if unknown.any() and len(sample.spots):
        candidates = _candidates(np.concatenate([listed, sample.spots]), mapped, spacing_m, assumed)
    return Model(layout, listed, sample, Fit(layout, sample, candidates, radio, assumed), spacing_m, assumed)


def _candidates(landmarks: Array, mapped: Array, spacing_m: float, assumed: Assumptions) -> Candidates:
    spots, pitch_m = ground.lay_ground(landmarks, mapped, spacing_m)
    drawn = spots[np.random.default_rng(0).permutation(len(spots))[:_MOST_CANDIDATES]]
    sources: Array = np.zeros(len(drawn), SOURCE)
    sources[["x_m", "y_m", "floor", "place"]] = drawn
    # Each stands for the ground around it. Height flattens its peak, as averaging over that ground would.
    sources["rise_m"] = max(_USUAL_RISE_M, 0.4 * pitch_m * np.sqrt(len(spots) / len(drawn)))
    off_m = ground.off_ways_m(drawn, landmarks, pitch_m)
    return Candidates(sources, np.log(_near(off_m, assumed.mounted_spacings * spacing_m)))


def modelled_map(model: Model) -> SmoothedMap:
    sample, assumed, sources = model.sample, model.assumed, model.layout.sources
    spots, pitch_m = ground.lay_ground(np.concatenate([model.listed, sample.spots]), model.mapped, model.spacing_m)
    nodes, real = ground.in_blocks(spots, pitch_m)
    quiet_dbm = model.fit.limit_dbm
    rows, transmitter, block, peaks_dbm = _rows(model, nodes, real, quiet_dbm)
    smoothed = SmoothedMap(
        frozen(nodes),
        frozen((real * _prior(model, nodes, pitch_m)).astype(np.float32)),
        *index_rows(rows, transmitter, block, len(sources)),
        frozen(np.zeros(len(nodes) + 1, np.int64)),
        frozen(np.empty(0, np.int32)),
        frozen(peaks_dbm),
        frozen(np.zeros(len(sources), WHEREABOUTS)),
        USUAL_NOISE._replace(sigma_db=assumed.sigma_db),
        quiet_dbm,
        pitch_m / PITCH,
    )
    return with_misses(smoothed)


def extended(smoothed: SmoothedMap, model: Model, unreached: Array) -> tuple[SmoothedMap, float]:
    """A survey's map, with modelled nodes around the `unreached` SPOTs where it has none; and their pitch."""
    spots, pitch_m = ground.lay_ground(unreached, model.mapped, model.spacing_m)
    old = smoothed.prior > 0
    nodes, real = ground.in_blocks(spots[ground.nearest_m(spots, smoothed.spots[old]) > pitch_m], pitch_m)
    rows, transmitter, block, peaks_dbm = _rows(model, nodes, real, smoothed.quiet_dbm)
    slots = np.flatnonzero(smoothed.row >= 0)
    posting, lane = np.divmod(slots[np.argsort(smoothed.row[slots])], LANES)
    prior = real * _near(ground.off_ways_m(nodes, unreached, pitch_m), model.assumed.path_spacings * model.spacing_m)
    index = index_rows(
        np.concatenate([smoothed.rows, rows]),
        np.concatenate([owners_of(smoothed.postings)[posting], transmitter]),
        np.concatenate([smoothed.group[posting] * LANES + lane, block + len(old) // LANES]),
        len(peaks_dbm),
    )
    wider = smoothed._replace(
        spots=frozen(np.concatenate([smoothed.spots, nodes])),
        prior=frozen(np.concatenate([smoothed.prior, prior * np.median(smoothed.prior[old])]).astype(np.float32)),
        example_offsets=frozen(np.pad(smoothed.example_offsets, (0, len(nodes)), "edge")),
        peaks_dbm=frozen(np.maximum(smoothed.peaks_dbm, peaks_dbm)),
        **dict(zip(("postings", "group", "bounds", "row", "rows"), index, strict=True)),  # type: ignore[arg-type]
    )
    return with_misses(wider), pitch_m


def _near(off_m: Array, scale_m: float) -> Array:
    closeness: Array = (1 + (off_m / scale_m) ** 2) ** -2 + _STRAY
    return closeness


def _prior(model: Model, nodes: Array, pitch_m: float) -> Array:
    """People keep to the ways between transmitters and, more and more as it grows, to those of the survey."""
    points, assumed, prior = model.sample.spots, model.assumed, np.zeros(len(nodes))
    if len(model.listed):
        prior += _near(ground.off_ways_m(nodes, model.listed, pitch_m), assumed.path_spacings * model.spacing_m)
    if len(points):
        off_m, scale_m = ground.off_ways_m(nodes, points, pitch_m), assumed.walked_share * ground.spacing_m(points)
        prior += len(points) / _EVEN_POINTS * _near(off_m, max(scale_m, pitch_m))
    # A room that is only a name has one node, which stands for all of its ground.
    return np.where(model.mapped[nodes["floor"]], prior, 10.0)


def _rows(model: Model, nodes: Array, real: Array, quiet_dbm: float) -> tuple[Array, Array, Array, Array]:
    """The map's rows, each row's transmitter and block, and each transmitter's highest likely reading."""
    peaks_dbm = np.full(len(model.layout.sources), quiet_dbm, np.float32)
    parts = [(np.empty(0, np.uint8), np.empty(0, np.int64), np.empty(0, np.int64))]
    for numbers, rate, level_dbm in model.fit.patterns(nodes):
        rate *= real & (level_dbm > model.fit.limit_dbm - _FRINGE_DB)
        sums = np.stack([rate.reshape(-1, LANES), (rate * (level_dbm - quiet_dbm)).reshape(-1, LANES)], axis=1)
        rows, useful = _written(sums.ravel())
        which, blocks = np.divmod(np.flatnonzero(useful), len(nodes) // LANES)
        parts.append((rows[useful].ravel(), numbers[which], blocks))
        peaks_dbm[numbers] = level_dbm.max(axis=1, initial=quiet_dbm) + _PEAK_DB
    # An estimated position is too vague to excuse a level that the survey never heard.
    heard, unlisted = model.layout.survey.scans.entries, model.layout.sources["floor"] == NOWHERE
    peaks_dbm[unlisted] = -np.inf
    np.maximum.at(peaks_dbm, heard["transmitter"].copy(), heard["rssi_dbm"].copy())
    rows, transmitter, block = map(np.concatenate, zip(*parts, strict=True))
    return rows, transmitter, block, peaks_dbm


@finite_kernel
def _written(sums: Array) -> tuple[Array, Array]:
    """For `sums` shaped [block, 2, LANES] and then flattened: each block's row, and whether it is heard there."""
    blocks = len(sums) // (2 * LANES)
    rows, useful = np.empty(blocks * ROW_BYTES, np.uint8), np.empty(blocks, np.bool_)
    totals = np.ones((3, LANES), np.float32)
    for block in range(blocks):
        useful[block] = write_row(sums, block * 2 * LANES, totals, rows, block * ROW_BYTES)
    return rows.reshape(blocks, ROW_BYTES), useful
