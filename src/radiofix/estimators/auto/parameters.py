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
_TEMPERATURES = (1.0, 0.8, 1.25, 0.6, 1.6)
_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
# Holding out leaves holes that real scans do not meet. They favour a wide kernel, and the transmitters' positions.
_NARROWER = 2 / 3
_TRANSMITTERS_MARGIN = 0.03


def tune(survey: Survey, noise: NoiseModel) -> Tuning:
    queries = int(np.clip(_READINGS * survey.scans.rows // len(survey.scans.entries), *_QUERIES))
    folds, gap_m = make_folds(survey, queries), spacing_m(survey)
    if not folds:
        smoothed = smooth(survey, _UNVALIDATED_WIDTH * gap_m, noise)
        own = survey.scans.take(np.arange(0, survey.scans.rows, survey.scans.rows // queries + 1))
        return Tuning(smoothed.width_m, 1.0, uncalibrated(survey, search(smoothed, survey, own, Settings()).estimates))

    def maps_at(width_m: float) -> list[SmoothedMap]:
        return [smooth(fold.training, width_m, noise) for fold in folds]

    def loss(estimates: Array) -> float:
        return float(losses(survey, folds, estimates[None])[0])

    width_m = gap_m
    if on_map(survey, folds) and np.isfinite(error_m := loss(held_out(folds, maps_at(gap_m), Settings()))):
        widths_m = [share * np.sqrt(max(error_m, gap_m / 4) * gap_m) for share in _WIDTHS]
        width_m = _NARROWER * min(widths_m, key=lambda each: loss(held_out(folds, maps_at(each), Settings())))
    maps = maps_at(width_m)
    trials = {each: loss(held_out(folds, maps, Settings(each))) for each in _TEMPERATURES}
    temperature = min(trials, key=lambda each: round(trials[each], 4))
    if on_map(survey, folds):
        # The more of the error the holes explain, the less the folds say about the temperature.
        temperature **= 1 - gap_m / max(trials[temperature], gap_m)
    blends = _blends(folds, maps, float(temperature), _SHARES if on_map(survey, folds) else _SHARES[:1])
    settings = min(blends, key=lambda each: loss(blends[each]) * (1 + _TRANSMITTERS_MARGIN * each.transmitters))
    calibration = calibrate(survey, folds, blends[settings])
    return Tuning(float(width_m), settings.temperature, calibration, settings.neighbours, settings.transmitters)


def held_out(folds: Sequence[Fold], maps: Sequence[SmoothedMap], settings: Settings) -> Array:
    pairs = zip(folds, maps, strict=True)
    return np.concatenate(
        [search(smoothed, fold.training, fold.queries, settings).estimates for fold, smoothed in pairs]
    )


def _blends(
    folds: Sequence[Fold], maps: Sequence[SmoothedMap], temperature: float, shares: Sequence[float]
) -> dict[Settings, Array]:
    """The held-out estimates with each share of each blend."""
    blends, plain = {}, held_out(folds, maps, Settings(temperature))
    for neighbours, transmitters in ((1.0, 0.0), (0.0, 1.0)):
        whole = held_out(folds, maps, Settings(temperature, neighbours, transmitters))
        for share in shares:
            blended = blends[Settings(temperature, share * neighbours, share * transmitters)] = plain.copy()
            for axis in ("x_m", "y_m"):
                blended[axis] += share * (whole[axis] - plain[axis])
    return blends
