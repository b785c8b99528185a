"""The baselines that the accuracy is quoted against: 63 kNN settings and extra trees. They share no code with ours."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import msgspec
import numpy as np

from radiofix.errors import InputError
from radiofix.evaluation.features import Features
from radiofix.evaluation.metrics import check_truth
from radiofix.model.scans import Scans
from radiofix.util.arrays import Array

_WKNN, _EXTRA_TREES = "euclidean k=5 weight=1/d", "extra trees"
_DISTANCES = ("euclidean", "manhattan", "sorensen")
_COUNTS = (1, 3, 5, 7, 11, 21, 51)
_WEIGHTS = {"1": 0, "1/d": 1, "1/d^2": 2}
_EPSILON = 1e-9  # exact matches take all the weight
_TREES = 200


class Baselines(msgspec.Struct, frozen=True):
    """Mean horizontal errors over all the test scans. The best is picked on those same scans."""

    wknn_m: float
    best_m: float
    best_method: str
    knn_m: float  # of the best setting
    extra_trees_m: float | None
    settings_m: dict[str, float]


def baselines_of(survey: Scans, test: Scans, *, trees: bool = True) -> Baselines:
    check_truth(test)
    others_m = {_EXTRA_TREES: _extra_trees_error_m(survey, test)} if trees else {}
    knn_m = _knn_errors_m(survey, test)
    every_m = knn_m | others_m
    best = min(every_m, key=every_m.__getitem__)
    return Baselines(knn_m[_WKNN], every_m[best], best, min(knn_m.values()), others_m.get(_EXTRA_TREES), knn_m)


def _knn_errors_m(survey: Scans, test: Scans) -> dict[str, float]:
    features = Features.of(survey)
    known_m, truth_m = features.xy_m(survey), features.xy_m(test)
    kept = min(max(_COUNTS), len(survey))
    nearest, apart = np.empty((3, len(test), kept), np.int64), np.empty((3, len(test), kept))
    for query, rows in enumerate(distances(features.above_unheard_db(survey), features.above_unheard_db(test))):
        for kind, row in enumerate(rows):
            # Of scans that are equally near, the first in the survey is taken.
            close = np.flatnonzero(row <= np.partition(row, kept - 1)[kept - 1])
            nearest[kind, query] = close[np.argsort(row[close], kind="stable")[:kept]]
            apart[kind, query] = row[nearest[kind, query]]
    errors_m = {}
    for (kind, name), k, (weight, power) in product(enumerate(_DISTANCES), _COUNTS, _WEIGHTS.items()):
        weights = (apart[kind, :, :k, None] + _EPSILON) ** -power
        found_m = (weights * known_m[nearest[kind, :, :k]]).sum(1) / weights.sum(1)
        errors_m[f"{name} k={k} weight={weight}"] = _mean_error_m(found_m, truth_m)
    return errors_m


def distances(survey: Any, test: Any) -> Iterator[tuple[Array, Array, Array]]:
    """From each row q of one sparse array to every row s of the other. Only shared transmitters are visited:

    Euclidean² = Σq² + Σs² − 2 Σqs
    Manhattan  = Σq + Σs − 2 Σmin(q, s)
    Sørensen   = 1 − 2 Σmin(qᵉ, sᵉ) / (Σqᵉ + Σsᵉ)
    """
    count, postings, powed = survey.shape[0], survey.T.tocsr(), survey.T.tocsr().power(np.e)
    sums, squares, powers = (survey.power(exponent).sum(axis=1) for exponent in (1, 2, np.e))
    for first, end in zip(test.indptr[:-1], test.indptr[1:], strict=True):
        heard, levels = test.indices[first:end], test.data[first:end]
        shared = postings[heard]
        scans, lengths = shared.indices.astype(np.int64), np.diff(shared.indptr)
        mine, total = np.repeat(levels, lengths), powers + (levels**np.e).sum()
        products = np.bincount(scans, mine * shared.data, count)
        minima = np.bincount(scans, np.minimum(mine, shared.data), count)
        common = np.bincount(scans, np.minimum(np.repeat(levels**np.e, lengths), powed[heard].data), count)
        yield (
            np.sqrt(np.maximum((levels**2).sum() + squares - 2 * products, 0)),
            np.maximum(levels.sum() + sums - 2 * minima, 0),
            np.maximum(1 - 2 * common / np.maximum(total, _EPSILON), 0),
        )


def _extra_trees_error_m(survey: Scans, test: Scans) -> float:
    try:
        from sklearn.ensemble import ExtraTreesRegressor
    except ImportError:
        raise InputError("extra trees need scikit-learn: install it, or the extra `radiofix[sklearn]`") from None
    features = Features.of(survey)
    trees = ExtraTreesRegressor(_TREES, max_features=0.5, min_samples_leaf=2, random_state=0, n_jobs=-1)
    # A tree reads a column at a time, and is twice as quick in this order.
    trees.fit(features.above_unheard_db(survey).astype(np.float32).toarray(order="F"), features.xy_m(survey))
    found_m = trees.predict(features.above_unheard_db(test).astype(np.float32).toarray())
    return _mean_error_m(found_m, features.xy_m(test))


def _mean_error_m(found_m: Array, truth_m: Array) -> float:
    return float(np.hypot(*(found_m - truth_m).T).mean())
