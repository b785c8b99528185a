"""`bhattacharyya` (Liang et al., 2017, section 4.2.2): MAO with a distance in place of the overlap, then WKNN.

    D = Σ_shared d_k (w_k^A + w_k^B) / 2 + c · Σ_unshared w_k

The paper gives neither c nor a floor for σ. They trade against each other, and a poor pair is ten times worse.
"""

from radiofix.estimators.classic.costs import BHATTACHARYYA as KIND
from radiofix.estimators.classic.mao import weighted_distance
from radiofix.estimators.classic.matcher import INVERSE_DISTANCE
from radiofix.estimators.classic.recipe import NEIGHBOUR_COUNTS, SIGMA_FLOORS_DB, Recipe

BHATTACHARYYA = Recipe(
    lambda parameters: weighted_distance(KIND, parameters["sigma_floor_db"], parameters["penalty"]),
    INVERSE_DISTANCE,
    "points",
    {"sigma_floor_db": SIGMA_FLOORS_DB, "penalty": (1.0, 0.25, 0.5, 2.0, 4.0), "k": (3, *NEIGHBOUR_COUNTS)},
    "k",
)
