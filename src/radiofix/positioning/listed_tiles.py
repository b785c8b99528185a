"""Which map a tile gets: the survey's, the one that transmitters' positions give, or the first beside the second."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from radiofix.estimators.auto.calibration import calibrate, uncalibrated
from radiofix.estimators.auto.parameters import held_out, tune
from radiofix.estimators.auto.search import Settings, search
from radiofix.estimators.validation import make_folds, on_map
from radiofix.model.ids import Radio
from radiofix.radiomap.noise import noise_of
from radiofix.radiomap.observations import observations, single_readings
from radiofix.radiomap.patterns import patterns_of
from radiofix.radiomap.prior import ground
from radiofix.radiomap.prior.constants import ASSUMED
from radiofix.radiomap.prior.misplaced import misplaced
from radiofix.radiomap.prior.modelled_map import MOST_POINTS, Model, extended, model_of, modelled_map
from radiofix.radiomap.prior.path_loss import usual_reach_m
from radiofix.radiomap.prior.range_map import RangeMap, range_map_of
from radiofix.radiomap.prior.sources import NOWHERE, Layout
from radiofix.radiomap.smoothed_map import SmoothedMap
from radiofix.radiomap.smoother import PITCH, smooth
from radiofix.radiomap.survey import Survey
from radiofix.radiomap.tile import NO_DOUBT, Calibration, Tuning
from radiofix.util.arrays import Array, frozen, group_by, offsets_of

_RADIUS_SCALE, _USUAL_MISFIT, _USUAL_NOVELTY = 0.5, 0.1, 0.35
_RADIUS_SPACINGS = 1.25  # with no survey, the least radius: nearly three mean errors
_LAPSE = 0.05
ERROR_SPACINGS = 0.45  # the mean error with no survey
_LEAST_REACH_M = 10.0  # a transmitter that is this near a survey point is the survey's business
_MOST_VALIDATED = 400  # transmitters; the model takes too long to fit for each fold of more
_POINTS_A_SPOT = 5  # with so many for each listed position, a survey has sampled all that the model could tell it
_QUERIES = 400
# Holding out leaves holes, which the model fills better than the survey's map. It must gain more than that explains.
_MARGIN = 0.15
_FEW_POINTS = 20.0  # and so few that the comparison is mostly luck speak for the model
_LEAST_POINTS = 4  # to tell a transmitter's position and power
_LEAST_GAP_M = 3.5  # nearer points leave the model nothing to fill in


class Mapped(NamedTuple):
    survey: Survey
    smoothed: SmoothedMap
    tuning: Tuning
    doubt_m: Array = NO_DOUBT
    modelled_pitch_m: float = 0.0  # of the nodes in doubt, where they stand beside a survey's own

    def ranges(self, layout: Layout, radio: Radio) -> RangeMap:
        smoothed = self.smoothed
        sides_m = np.full(len(smoothed.spots), PITCH * smoothed.width_m)
        if self.modelled_pitch_m:
            sides_m[self.doubt_m > 0] = self.modelled_pitch_m
        # Where people walk is only a guess on a modelled map: enough to steady levels, but it would drag ranges.
        prior = np.sign(smoothed.prior) if self.tuning.modelled else smoothed.prior
        return range_map_of(layout, smoothed.spots, prior, sides_m, radio)


def best_map(layout: Layout, radio: Radio, tuning: Tuning | None) -> Mapped:
    """`tuning` is that of the region's surveyed tiles, if one has been tuned."""
    sources = layout.sources.copy()
    sources["floor"][list(disputed(layout.survey, sources))] = NOWHERE
    layout = layout._replace(sources=sources)
    survey, listed = layout.survey, ground.as_spots(layout.sources[layout.sources["floor"] != NOWHERE])
    if not len(survey.scans.entries):
        return _modelled(model_of(layout, radio, ASSUMED), None)
    noise = noise_of(survey)
    inherited = tuning if tuning and not tuning.modelled else None
    tuning, points = inherited or tune(survey, noise), _count(survey.spots)
    whole = points > MOST_POINTS or (tuning.calibration.held_out and points >= _POINTS_A_SPOT * _count(listed))
    if survey.mapped.all() and (not whole if len(listed) else not inherited and _is_sparse(survey, radio)):
        loss, calibration = _validated(layout, radio)
        luck = 1 + (_FEW_POINTS / points) ** 2
        if not loss or loss * (1 + _MARGIN) < (tuning.calibration.mean_error_m or np.inf) * luck:
            return _modelled(model_of(layout, radio, ASSUMED), calibration)
    smoothed = smooth(survey, tuning.width_m, noise)
    if not len(listed):
        return Mapped(survey, smoothed, tuning)
    heard = np.bincount(survey.scans.entries["transmitter"], minlength=len(sources))[sources["floor"] != NOWHERE] > 0
    reach_m = np.maximum(heard * ground.spacing_m(listed), _LEAST_REACH_M)
    unreached = listed[ground.nearest_m(listed, survey.spots) > reach_m]
    if not len(unreached):
        return Mapped(survey, smoothed, tuning)
    model = model_of(layout, radio, ASSUMED)
    wider, pitch_m = extended(smoothed, model, unreached)
    doubt_m = _doubt_m(model, wider) * (np.arange(len(wider.spots)) >= len(smoothed.spots))
    return Mapped(_with_imagined(survey, wider, unreached), wider, tuning, frozen(doubt_m), pitch_m)


def _count(spots: Array) -> int:
    """How many different ones there are, to the metre."""
    return len(group_by(spots["floor"], np.rint(spots["x_m"]), np.rint(spots["y_m"]))[0])


def _is_sparse(survey: Survey, radio: Radio) -> bool:
    """Whether it is a few points with gaps between, which the transmitters' estimated positions can fill."""
    if radio is Radio.CELL or len(survey.keys) > _MOST_VALIDATED:  # towers stand far outside a survey
        return False
    most = min(_FEW_POINTS * len(survey.floors), MOST_POINTS)
    few = _LEAST_POINTS <= _count(survey.spots) <= most
    return few and _LEAST_GAP_M < ground.spacing_m(survey.spots) < usual_reach_m(radio, ASSUMED)


def disputed(survey: Survey, sources: Array) -> dict[int, Array]:
    """By transmitter, the SPOT where the survey heard it loudest, if that contradicts the list."""
    on_map = sources.copy()
    on_map["floor"][survey.floors["mapped"][sources["floor"]] == 0] = NOWHERE
    if not len(listed := on_map[on_map["floor"] != NOWHERE]):
        return {}
    survey = survey.take(np.flatnonzero(survey.mapped))
    return misplaced(on_map, survey.spots, survey.scans, ground.spacing_m(listed), surveyed=True)


def _validated(layout: Layout, radio: Radio) -> tuple[float | None, Calibration | None]:
    survey = layout.survey
    folds = make_folds(survey, _QUERIES) if len(survey.keys) <= _MOST_VALIDATED else []
    if not folds or not on_map(survey, folds):
        return None, None
    maps = [modelled_map(model_of(layout._replace(survey=fold.training), radio, ASSUMED)) for fold in folds]
    estimates = held_out(folds, maps, Settings())
    calibration = calibrate(survey, folds, estimates)
    return (calibration.mean_error_m, calibration) if calibration.mean_error_m else (None, None)


def _modelled(model: Model, validated: Calibration | None) -> Mapped:
    smoothed, survey = modelled_map(model), model.layout.survey
    if not len(model.listed):
        calibration = validated or uncalibrated(survey, search(smoothed, survey, survey.scans, Settings()).estimates)
        return Mapped(survey, smoothed, Tuning(smoothed.width_m, 1.0, calibration, modelled=True))
    survey = _with_imagined(survey, smoothed, model.listed)
    if validated:
        calibration = validated._replace(usual_novelty=max(validated.usual_novelty, _USUAL_NOVELTY))
    else:
        lapse, count = _LAPSE * (len(survey.floors) > 1), float(np.median(np.diff(survey.scans.offsets)))
        error_m = ERROR_SPACINGS * model.spacing_m
        calibration = Calibration(_RADIUS_SCALE, error_m, _USUAL_MISFIT, _USUAL_NOVELTY, count, False, lapse)
    tuning = Tuning(smoothed.width_m, 1.0, calibration, modelled=True)
    return Mapped(survey, smoothed, tuning, frozen(_doubt_m(model, smoothed)))


def _doubt_m(model: Model, smoothed: SmoothedMap) -> Array:
    """What the radius must allow for at each node, beyond what was validated: up to that of a site with no survey."""
    away = np.clip(ground.nearest_m(smoothed.spots, model.layout.survey.spots) / model.spacing_m - 0.5, 0, 1)
    return (away * _RADIUS_SPACINGS * model.spacing_m).astype(np.float32)


def _with_imagined(survey: Survey, smoothed: SmoothedMap, spots: Array) -> Survey:
    """With the scans that the map expects near `spots`, for all that reads scans: the papers' methods, the monitor."""
    real = np.flatnonzero(smoothed.prior)
    nodes = np.unique(real[ground.nearest(spots, smoothed.spots[real])])
    rate, level_dbm = patterns_of(smoothed, np.arange(len(survey.keys)), nodes)
    scan, number = ((rate > 0.5) | ((rate > 0) & (rate == rate.max(axis=1, keepdims=True, initial=0)))).T.nonzero()
    offsets = offsets_of(np.bincount(scan, minlength=len(nodes)))
    own, more = survey.scans, single_readings(offsets, number, level_dbm[number, scan], np.zeros(len(nodes), bool))
    scans = observations(
        np.concatenate([own.offsets[:-1], own.offsets[-1] + more.offsets]),
        np.concatenate([own.entries, more.entries]),
        np.concatenate([own.partial, more.partial]),
    )
    return replace(
        survey,
        scans=scans,
        spots=frozen(np.concatenate([survey.spots, smoothed.spots[nodes]])),
        groups=np.append(survey.groups, survey.groups.max(initial=-1) + 1 + np.arange(len(nodes))),
        accuracy_m=np.pad(survey.accuracy_m, (0, len(nodes))),
    )
