"""`nn`, `knn` and `wknn`: equation 3 of the modular localization paper."""

import numpy as np

from radiofix.estimators.classic.costs import EUCLIDEAN, MANHATTAN, SORENSEN
from radiofix.estimators.classic.matcher import EQUAL, INVERSE_DISTANCE, Distance, side
from radiofix.estimators.classic.recipe import NEIGHBOUR_COUNTS, Parameters, Recipe
from radiofix.radiomap.observations import Observations
from radiofix.util.arrays import Array

_KINDS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "sorensen": SORENSEN}


def level_distance(parameters: Parameters) -> Distance:
    """Levels are measured from `fill_dbm`, so that an unheard transmitter is a zero."""
    kind = _KINDS[parameters.get("metric", "euclidean")]
    shared_only = parameters.get("unheard") == "shared"

    def describe(rows: Observations) -> Array:
        level = rows.entries["rssi_dbm"] - np.float32(parameters["fill_dbm"])
        if kind == SORENSEN:
            level = np.maximum(level, 0)
        return side(level, 0.0 if shared_only else np.abs(level, dtype=float) ** (2 if kind == EUCLIDEAN else 1))

    return Distance(kind, describe, describe, shared_only)


_METRICS = {"metric": tuple(_KINDS)}
_CHOICES = _METRICS | {"k": (3, *NEIGHBOUR_COUNTS)}  # the paper advises 3 or 4

NN = Recipe(level_distance, EQUAL, "scans", _METRICS)
KNN = Recipe(level_distance, EQUAL, "scans", _CHOICES, "k")
WKNN = Recipe(level_distance, INVERSE_DISTANCE, "scans", _CHOICES, "k")
