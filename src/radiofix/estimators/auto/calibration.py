"""From held-out survey scans to what a fix of n readings says of itself: its radius, and whether to give it at all.

    size    = (spread + 2 × median held-out error) × exp(3 × (misfit − usual misfit)) × max(usual n / n, 1)^¼
    radius  = √((scale × size)² + (3 m)²)
    refused if novelty − usual novelty > 0.15 + 1 / √n

The scale is the 90th percentile of the held-out errors over their sizes, times a margin: a survey agrees with itself
better than with another day or phone. Real scans take over from these defaults once a site has a test walk.
A site of room names alone also refuses a misfit above twice the usual plus 0.15.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from radiofix.estimators.validation import MIN_QUERIES, Fold, errors_m, spacing_m
from radiofix.radiomap.survey import Survey
from radiofix.radiomap.tile import Calibration
from radiofix.util.arrays import Array
from radiofix.util.jit import kernel

_MEDIAN_ERRORS = 2.0
_PER_MISFIT = 3.0
_QUANTILE = 0.9
_MARGIN = 1.35
_FEW_GROUPS = 8.0  # so few walks or positions double the margin
_PER_HOLES = 0.25  # and it shrinks by this where the holes that holding out leaves are as large as the error
_DRIFT_M = 3.0  # people, doors and furniture move any fix by this much, however fine the survey

_TOLERANCE = 0.15  # of novelty, for another day or phone
_CHANCE = 1.0  # of novelty, for the luck of a single reading
_ROOMS_TOLERANCE = 0.15  # of misfit
_SURE = 0.99
_USUAL_LAPSE = 0.02
_CONFIDENT_NOVELTY = 0.7
_CONFIDENT_READINGS = 3
# Scans fit a map that holds them better than new scans will.
_OWN_NOVELTY = 0.1


def calibrate(survey: Survey, folds: Sequence[Fold], estimates: Array) -> Calibration:
    """From the estimates for the folds' queries."""
    truth = np.concatenate([fold.truth for fold in folds])
    answered, mapped = estimates["transmitters"] > 0, survey.floors["mapped"] != 0
    usual = _usual(survey, estimates, 0.0)._replace(held_out=int(answered.sum()))
    sure = answered & (estimates["floor_probability"] > _SURE)
    usual = usual._replace(
        lapse=_lapse(survey, int(sure.sum()), int((estimates["floor"] != truth["floor"])[sure].sum()))
    )
    located = answered & mapped[truth["floor"]] & mapped[estimates["floor"]]
    if located.sum() < MIN_QUERIES:
        return usual
    estimates = estimates[located]
    misses_m = errors_m(estimates, truth[located])
    usual = usual._replace(median_error_m=max(float(np.median(misses_m)), 0.05), mean_error_m=float(misses_m.mean()))
    scale = np.quantile(misses_m / _sizes_m(estimates, usual), _QUANTILE)
    margin = _MARGIN * (1 + _FEW_GROUPS / len(np.unique(survey.groups[survey.mapped])))
    margin *= 1 - _PER_HOLES * min(spacing_m(survey) / max(float(misses_m.mean()), 0.05), 1)
    return usual._replace(radius_scale=float(scale * margin))


def uncalibrated(survey: Survey, own_estimates: Array) -> Calibration:
    """With nothing to hold out, from the estimates for the map's own scans."""
    return _usual(survey, own_estimates, _OWN_NOVELTY)


def _usual(survey: Survey, estimates: Array, flattery: float) -> Calibration:
    """A fix is trusted no further than the gaps between survey positions."""
    answered = estimates[estimates["transmitters"] > 0]
    misfit, novelty, count = 1.0, 1.0, 1.0
    if len(answered):
        misfit, count = float(np.median(answered["misfit"])), float(np.median(answered["transmitters"]))
        # A survey with gaps has many held-out scans that are rather novel, and so will its users.
        novelty = float(np.quantile(answered["novelty"], [0.5, 0.9]).mean())
    rooms_only = not survey.mapped.any()
    return Calibration(_MARGIN, spacing_m(survey), misfit, novelty + flattery, count, rooms_only, _lapse(survey, 0, 0))


def _lapse(survey: Survey, sure: int, wrong: int) -> float:
    """How often a floor or room that seems certain is wrong, as where the survey has left a gap."""
    return (wrong + 1) / (sure + 1 / _USUAL_LAPSE) if len(survey.floors) > 1 else 0.0


@kernel
def _tempered(probability: float, readings: int, lapse: float) -> float:
    """Readings err together more about the floor than about the spot, so its odds get the power ½ + 1 / n."""
    if probability > 0.5:
        probability = 1 / (1 + max(1 / probability - 1, 0.0) ** (0.5 + 1 / readings))
    return probability * (1 - lapse)


@kernel
def _excused(readings: int, calibration: Calibration) -> float:
    """A survey of cut-short scans leaves every node ignorant of most of what a whole scan hears there."""
    return min(max(0.6 * (math.log((readings + 1) / (calibration.usual_count + 1)) - 1), 0.0), 0.6)


@kernel
def _excess(estimate: Any, calibration: Calibration) -> float:
    """How much more novel than usual a scan is, as a share of what is allowed."""
    excused, luck = _excused(estimate["transmitters"], calibration), 1 / math.sqrt(estimate["transmitters"])
    share: float = (estimate["novelty"] - calibration.usual_novelty - excused) / (_TOLERANCE + _CHANCE * luck)
    # A fix near the survey's edge is still of use, but the name of the next room is simply wrong.
    if calibration.rooms_only:
        usual = calibration.usual_misfit
        share = max(share, (estimate["misfit"] - usual - excused) / (usual + _ROOMS_TOLERANCE))
    return share


@kernel
def _sizes_m(estimates: Array, calibration: Calibration) -> Array:
    sizes_m = np.empty(len(estimates))
    for at, estimate in enumerate(estimates):
        excess = estimate["misfit"] - calibration.usual_misfit - _excused(estimate["transmitters"], calibration)
        sizes_m[at] = (estimate["spread_m"] + _MEDIAN_ERRORS * calibration.median_error_m) * math.exp(
            _PER_MISFIT * excess
        )
        # Few readings fit almost anywhere, so their good fit is no comfort.
        sizes_m[at] *= max(calibration.usual_count / max(estimate["transmitters"], 1), 1.0) ** 0.25
    return sizes_m


@kernel
def apply_calibration(estimates: Array, calibration: Calibration) -> None:
    """Fill in `radius_m` and `confident`, temper the probabilities, and scale `novelty` so that 1 is the limit."""
    sizes_m = _sizes_m(estimates, calibration)
    for at, estimate in enumerate(estimates):
        readings = estimate["transmitters"]
        if readings:
            estimate["radius_m"] = math.hypot(calibration.radius_scale * sizes_m[at], _DRIFT_M)
            estimate["novelty"] = math.exp(_excess(estimate, calibration) - 1)
            for_floor = _tempered(float(estimate["floor_probability"]), readings, calibration.lapse)
            for_place = _tempered(float(estimate["place_probability"]), readings, calibration.lapse)
            estimate["floor_probability"], estimate["place_probability"] = for_floor, for_place
            estimate["confident"] = readings >= _CONFIDENT_READINGS and estimate["novelty"] < _CONFIDENT_NOVELTY
