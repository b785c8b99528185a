"""What `auto` chooses for each site, from its survey alone: the kernel's width, the temperature and the blend."""

from collections.abc import Sequence

import numpy as np

from radiofix.estimators.auto.calibration import calibrate, uncalibrated
from radiofix.estimators.auto.search import Settings, search
from radiofix.estimators.validation import Fold, losses, make_folds, on_map, spacing_m
from radiofix.radiomap.noise import NoiseModel
from radiofix.radiomap.smoothed_map import SmoothedMap
from radiofix.radiomap.smoother import smooth
from radiofix.radiomap.survey import Survey
from radiofix.radiomap.tile import Tuning
from radiofix.util.arrays import Array

_READINGS = 60_000  # in the held-out scans, within the limits below
_QUERIES = (400, 2000)
_WIDTHS = (0.5, 0.75, 1.1)  # times √(error × gap between survey positions)
_UNVALIDATED_WIDTH = 0.25  # in gaps
# Holding out leaves holes that real scans do not meet, and which favour a wide kernel.
_NARROWER = 0.75
_TEMPERATURES = (1.0, 0.8, 1.25, 0.6, 1.6)
_SHARES = np.array([0.0, 0.25, 0.5, 0.75, 1.0])
# The same holes, and the same day and phone, flatter both blends. So a whole one must gain this share.
_BLEND_MARGIN = 0.05


def tune(survey: Survey, noise: NoiseModel) -> Tuning:
    queries = int(np.clip(_READINGS * survey.scans.rows // len(survey.scans.entries), *_QUERIES))
    folds, gap_m = make_folds(survey, queries), spacing_m(survey)
    if not folds:
        smoothed = smooth(survey, _UNVALIDATED_WIDTH * gap_m, noise)
        own = survey.scans.take(np.arange(0, survey.scans.rows, survey.scans.rows // queries + 1))
        return Tuning(smoothed.width_m, 1.0, uncalibrated(survey, search(smoothed, survey, own, Settings()).estimates))

    def fields_at(width_m: float) -> list[SmoothedMap]:
        return [smooth(fold.training, width_m, noise) for fold in folds]

    def loss(estimates: Array) -> float:
        return float(losses(survey, folds, estimates[None])[0])

    width_m = gap_m
    if on_map(survey, folds) and np.isfinite(error_m := loss(held_out(folds, fields_at(gap_m), Settings()))):
        widths_m = [share * np.sqrt(max(error_m, gap_m / 4) * gap_m) for share in _WIDTHS]
        width_m = _NARROWER * min(widths_m, key=lambda each: loss(held_out(folds, fields_at(each), Settings())))
    fields = fields_at(width_m)
    trials = {each: held_out(folds, fields, Settings(each)) for each in _TEMPERATURES}
    settings = Settings(min(trials, key=lambda each: round(loss(trials[each]), 4)))
    estimates = trials[settings.temperature]
    if on_map(survey, folds):
        blends = _blends(folds, fields, settings, estimates)
        settings = min(
            blends, key=lambda of: loss(blends[of]) * (1 + _BLEND_MARGIN * (of.neighbours + of.transmitters))
        )
        estimates = blends[settings]
    calibration = calibrate(survey, folds, estimates)
    return Tuning(float(width_m), settings.temperature, calibration, settings.neighbours, settings.transmitters)


def held_out(folds: Sequence[Fold], fields: Sequence[SmoothedMap], settings: Settings) -> Array:
    pairs = zip(folds, fields, strict=True)
    return np.concatenate(
        [search(smoothed, fold.training, fold.queries, settings).estimates for fold, smoothed in pairs]
    )


def _blends(
    folds: Sequence[Fold], fields: Sequence[SmoothedMap], settings: Settings, plain: Array
) -> dict[Settings, Array]:
    """The held-out estimates with each share of each blend."""
    blends = {}
    for name in ("neighbours", "transmitters"):
        whole = held_out(folds, fields, settings._replace(**{name: 1.0}))
        for share in _SHARES.tolist():
            blended = blends[settings._replace(**{name: share})] = plain.copy()
            for axis in ("x_m", "y_m"):
                blended[axis] += share * (whole[axis] - plain[axis])
    return blends
