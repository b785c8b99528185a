"""A paper's method, with a radius. The papers give none, and their distances say nothing of metres.

So `auto` judges the answer. The truth lies within its radius of its own fix, and this one is d from that:

    radius = √(radius of auto² + (1.5 d)²)
"""

from dataclasses import dataclass

import numpy as np

from radiofix.estimators.auto.estimator import AUTO
from radiofix.estimators.classic.parameters import fitted
from radiofix.estimators.classic.recipe import Recipe
from radiofix.estimators.estimate import REDUCTIONS, Answers
from radiofix.estimators.validation import errors_m
from radiofix.model.ids import Radio
from radiofix.model.options import DEFAULTS, Options
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.tile import Tile

_PER_DISTANCE = 1.5


@dataclass(frozen=True, slots=True)
class Classic:
    recipe: Recipe
    reads_survey = True

    def estimate(self, tile: Tile, radio: Radio, queries: Observations, options: Options, neighbours: int) -> Answers:
        matcher, variant, _ = fitted(tile, radio, self.recipe, options)
        answers = Answers.blank(queries, matcher.spots, neighbours)
        matcher.match(
            queries, self.recipe.blend, variant, REDUCTIONS[options.reduction], answers.estimates[None], answers.nearest
        )

        ours, theirs = answers.estimates, AUTO.estimate(tile, radio, queries, DEFAULTS, 0).estimates
        # Where the smoothed map gives no position, the whole survey is in question.
        placed = (theirs["transmitters"] > 0) & (tile.survey.floors["mapped"][theirs["floor"]] != 0)
        ours["radius_m"] = np.hypot(theirs["radius_m"], _PER_DISTANCE * errors_m(ours, theirs))
        if not placed.all():
            ours["radius_m"][~placed] = np.hypot(*(np.ptp(tile.smoothed.spots[axis]) for axis in ("x_m", "y_m")))
        ours["confident"], ours["node"] = theirs["confident"], theirs["node"]
        return answers
