"""`mao`, maximum overlap (Ledlie et al., 2012). The most similar reference point wins.

    S = Σ_shared O_k (w_k^A + w_k^B) / 2 − Σ_unshared w_k / 4

Each side's weights sum to 1, so the distance 1 − S is Σ_shared (1 − O_k)(w_k^A + w_k^B) / 2 + ¾ Σ_unshared w_k.
"""

import numpy as np

from radiofix.estimators.classic.costs import OVERLAP
from radiofix.estimators.classic.matcher import EQUAL, Distance, side
from radiofix.estimators.classic.recipe import SIGMA_FLOORS_DB, Recipe
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.points import transmitter_weights
from radiofix.util.arrays import Array


def weighted_distance(kind: int, sigma_floor_db: float, penalty: float) -> Distance:
    """Compares Gaussians, each counted by its transmitter's weight; an unshared one costs `penalty` times that."""

    def describe(rows: Observations) -> Array:
        weights = transmitter_weights(rows)
        sd_db = np.maximum(rows.entries["sd_db"], sigma_floor_db)
        return side(rows.entries["rssi_dbm"], penalty * weights, sd_db, weights)

    return Distance(kind, describe, describe)


MAO = Recipe(
    lambda parameters: weighted_distance(OVERLAP, parameters["sigma_floor_db"], 0.75),
    EQUAL,
    "points",
    {"sigma_floor_db": SIGMA_FLOORS_DB},
)
