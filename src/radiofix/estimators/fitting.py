"""Readies an estimator for a tile. Parameters that were not set are chosen by cross-validation on its survey."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from radiofix.estimators.auto import Auto
from radiofix.estimators.bayes import BAYES
from radiofix.estimators.bhattacharyya import BHATTACHARYYA
from radiofix.estimators.calibration import calibrate, uncalibrated
from radiofix.estimators.estimate import REDUCTIONS, Estimator
from radiofix.estimators.kernel import KERNEL
from radiofix.estimators.mao import MAO
from radiofix.estimators.matching import Matcher, References
from radiofix.estimators.method import Method, Parameters
from radiofix.estimators.neighbours import KNN, NN, WKNN
from radiofix.estimators.validation import losses, make_folds
from radiofix.model.arrays import Array, frozen
from radiofix.model.ids import Radio
from radiofix.model.options import PARAMETERS, Options
from radiofix.radiomap.derived import derived as derived
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.points import GRID_M, Postings, reference_points
from radiofix.radiomap.survey import Survey
from radiofix.radiomap.tile import Calibration, Tile

METHODS = {
    "nn": NN,
    "knn": KNN,
    "wknn": WKNN,
    "bayes": BAYES,
    "kernel": KERNEL,
    "mao": MAO,
    "bhattacharyya": BHATTACHARYYA,
}
# Validation takes as many queries as walk this many postings, within limits.
_POSTINGS_BUDGET = 30_000_000
_QUERIES = (150, 1500)


@dataclass(frozen=True, slots=True)
class Fitted:
    """A paper's method, ready for one tile."""

    method: Method
    parameters: Parameters
    matcher: Matcher
    spots: Array
    calibration: Calibration

    def estimate(self, queries: Observations, reduction: int, nearest: Array) -> Array:
        variant = np.array([self.parameters[self.method.variant] if self.method.variant else 1])
        return self.matcher.estimate(queries, self.method.blend, variant, reduction, nearest).reshape(-1)


def estimator_for(tile: Tile, radio: Radio, options: Options) -> Estimator:
    if options.method == "auto":
        return Auto(tile)
    method = METHODS[options.method]
    given = {name: value for name in PARAMETERS[options.method] if (value := getattr(options, name)) is not None}
    if radio is not Radio.WIFI:
        given.pop("min_aps", None)
    if options.burst and method.reference == "scans":
        given.setdefault("reference", "points")
    # The lossless reduction changes no answer, so it shares its parameters with no reduction at all.
    reduction = REDUCTIONS["two-phase" if options.reduction == "two-phase" else "lossless"]
    key = options.method, options.burst, reduction, *sorted(given.items())
    return derived(tile, key, lambda: _fit(tile.survey, method, given, options.burst, reduction))


def references_of(survey: Survey, reference: str, grid_m: float = GRID_M, min_aps: int = 0) -> References:
    spots, heard, prior = survey.spots, survey.scans, np.ones(len(survey.spots))
    if reference != "scans":
        points = reference_points(survey, grid_m)
        if reference == "points":
            spots, heard, prior = points.spots, points.heard, np.ones(len(points.spots))
        else:
            spots, prior = points.spots[points.members], 1 / np.bincount(points.members)[points.members]
    rows = np.flatnonzero(np.diff(heard.offsets) >= max(min_aps, 1))
    if len(rows) < heard.rows:
        spots, heard, prior = spots[rows], heard.take(rows), prior[rows]
    return References(frozen(spots), heard, Postings.of(heard, len(survey.keys)), prior)


def _fit(survey: Survey, method: Method, given: Parameters, bursts: bool, reduction: int) -> Fitted:
    entries = survey.scans.entries
    chosen: dict[str, Any] = {name: values[0] for name, values in method.choices.items()}
    chosen |= {"fill_dbm": float(entries["rssi_dbm"].min()) - 1, "reference": method.reference, **given}
    free = {name: sorted(set(values)) for name, values in method.choices.items() if name not in given}
    layout = chosen["reference"], chosen.get("grid_m", GRID_M), chosen.get("min_aps", 0)
    references = references_of(survey, *layout)

    def matcher(of: References, parameters: Parameters) -> Matcher:
        return Matcher(of, method.distance(parameters), survey.levels, len(survey.places))

    postings_a_query = np.diff(references.postings.offsets)[entries["transmitter"]].sum() / survey.scans.rows
    folds = make_folds(survey, int(np.clip(_POSTINGS_BUDGET / (postings_a_query + 1), *_QUERIES)), bursts=bursts)
    calibration = uncalibrated(survey)
    if folds:
        training = [references_of(fold.training, *layout) for fold in folds]
        variants = free.pop(method.variant, [chosen[method.variant]]) if method.variant else [1]

        def trial(parameters: Parameters) -> Array:
            parts = [
                matcher(part, parameters).estimate(fold.queries, method.blend, np.array(variants), reduction)
                for part, fold in zip(training, folds, strict=True)
            ]
            return np.concatenate(parts, axis=1)

        chosen, estimates = _search(chosen, free, trial, lambda tried: float(losses(survey, folds, tried).min()))
        best = int(losses(survey, folds, estimates).argmin())
        if method.variant:
            chosen[method.variant] = variants[best]
        calibration = calibrate(survey, folds, estimates[best])
    elif "k" in free:
        # Averaging most of a tiny map would give every query the same answer.
        chosen["k"] = min(chosen["k"], max(len(references.spots) // 3, 1))
    return Fitted(method, chosen, matcher(references, chosen), references.spots, calibration)


def _search(
    start: dict[str, Any],
    free: dict[str, list[Any]],
    trial: Callable[[Parameters], Array],
    loss: Callable[[Array], float],
) -> tuple[dict[str, Any], Array]:
    """Try each parameter's values in turn, holding the others at the best so far, until none improves."""
    results: dict[tuple[Any, ...], tuple[float, Array]] = {}

    def result(parameters: Parameters) -> tuple[float, Array]:
        key = tuple(parameters[name] for name in free)
        if key not in results:
            estimates = trial(parameters)
            results[key] = loss(estimates), estimates
        return results[key]

    best, previous = start, None
    while best != previous:
        previous = best
        for name, values in free.items():
            best = min([best, *(best | {name: value} for value in values)], key=lambda tried: result(tried)[0])
    return dict(best), result(best)[1]
