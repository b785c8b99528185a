"""Readies a paper's method for a tile. Parameters that were not set are chosen by cross-validation on its survey."""

from collections.abc import Callable
from typing import Any

import numpy as np

from radiofix.estimators.classic.matcher import Matcher, References
from radiofix.estimators.classic.recipe import Parameters, Recipe
from radiofix.estimators.estimate import ESTIMATE, NEAREST, REDUCTIONS
from radiofix.estimators.validation import losses, make_folds
from radiofix.model.ids import Radio
from radiofix.model.options import PARAMETERS, Options
from radiofix.radiomap.derived import derived
from radiofix.radiomap.points import GRID_M, Postings, reference_points
from radiofix.radiomap.survey import Survey
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array, frozen

# Validation takes as many queries as walk this many postings, within limits.
_POSTINGS_BUDGET = 30_000_000
_QUERIES = (150, 1500)


def fitted(tile: Tile, radio: Radio, method: Recipe, options: Options) -> tuple[Matcher, Array, Parameters]:
    """The matcher, the one variant to ask it for, and the parameters that were not given."""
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


def _fit(
    survey: Survey, method: Recipe, given: Parameters, bursts: bool, reduction: int
) -> tuple[Matcher, Array, Parameters]:
    entries = survey.scans.entries
    chosen: dict[str, Any] = {name: values[0] for name, values in method.choices.items()}
    chosen |= {"fill_dbm": float(entries["rssi_dbm"].min()) - 1, "reference": method.reference, **given}
    free = {name: sorted(set(values)) for name, values in method.choices.items() if name not in given}
    layout = chosen["reference"], chosen.get("grid_m", GRID_M), chosen.get("min_aps", 0)
    references = references_of(survey, *layout)

    def matcher(of: References, parameters: Parameters) -> Matcher:
        return Matcher(of, method.distance(parameters), survey.floors, len(survey.places))

    postings_a_query = np.diff(references.postings.offsets)[entries["transmitter"]].sum() / survey.scans.rows
    folds = make_folds(survey, int(np.clip(_POSTINGS_BUDGET / (postings_a_query + 1), *_QUERIES)), bursts=bursts)
    if folds:
        training = [references_of(fold.training, *layout) for fold in folds]
        variants = free.pop(method.variant, [chosen[method.variant]]) if method.variant else [1]

        def trial(parameters: Parameters) -> Array:
            parts = [np.zeros((len(variants), fold.queries.rows), ESTIMATE) for fold in folds]
            for of, fold, out in zip(training, folds, parts, strict=True):
                nearest = np.empty((fold.queries.rows, 0), NEAREST)
                matcher(of, parameters).match(fold.queries, method.blend, np.array(variants), reduction, out, nearest)
            return np.concatenate(parts, axis=1)

        chosen, estimates = _search(chosen, free, trial, lambda tried: float(losses(survey, folds, tried).min()))
        best = int(losses(survey, folds, estimates).argmin())
        if method.variant:
            chosen[method.variant] = variants[best]
    elif "k" in free:
        # Averaging most of a tiny map would give every query the same answer.
        chosen["k"] = min(chosen["k"], max(len(references.spots) // 3, 1))
    variant = np.array([chosen[method.variant] if method.variant else 1])
    return matcher(references, chosen), variant, {name: value for name, value in chosen.items() if name not in given}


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
