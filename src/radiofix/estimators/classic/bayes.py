"""`bayes`: equation 2 of the modular localization paper. The most probable reference point wins.

Transmitters are independent. Each is heard at a point with the rate seen there, and then with a Gaussian level.
The distance is the negative log-likelihood.
"""

import math

import numpy as np

from radiofix.estimators.classic.costs import GAUSSIAN
from radiofix.estimators.classic.matcher import EQUAL, Distance, side
from radiofix.estimators.classic.recipe import SIGMA_FLOORS_DB, Parameters, Recipe
from radiofix.radiomap.observations import Observations
from radiofix.util.arrays import Array

# A few scans cannot show that a transmitter is always heard, or never.
RATES = (0.02, 0.9)
# Heard where the survey never heard it, a transmitter may have any level in a range this wide.
LEVEL_RANGE_DB = 60.0
# Added for every reading at every point: it changes no ranking, and keeps distances above zero for any σ.
_SHIFT = 4.0


def _distance(parameters: Parameters) -> Distance:
    def of_points(rows: Observations) -> Array:
        rate = np.clip(rows.entries["share"], *RATES).astype(float)
        sd_db = np.maximum(rows.entries["sd_db"], parameters["sigma_floor_db"])
        normaliser = np.log(sd_db * math.sqrt(math.tau) / rate) + _SHIFT
        return side(rows.entries["rssi_dbm"], -np.log1p(-rate), sd_db, normaliser)

    def of_queries(rows: Observations) -> Array:
        share = rows.entries["share"]
        return side(rows.entries["rssi_dbm"], share * (math.log(LEVEL_RANGE_DB / RATES[0]) + _SHIFT), weight=share)

    return Distance(GAUSSIAN, of_points, of_queries)


BAYES = Recipe(_distance, EQUAL, "points", {"sigma_floor_db": SIGMA_FLOORS_DB})
