"""What a paper's method must say about itself. `parameters.py` does the rest."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from radiofix.estimators.classic.matcher import Distance

Parameters = Mapping[str, Any]

NEIGHBOUR_COUNTS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 21, 31)
SIGMA_FLOORS_DB = (3.0, 1.0, 2.0, 4.5, 7.0)


@dataclass(frozen=True, slots=True)
class Recipe:
    distance: Callable[[Parameters], Distance]
    blend: int
    # "scans", "points", or "scans at points": each survey scan, standing at its reference point.
    reference: Literal["scans", "points", "scans at points"]
    # Values that cross-validation tries for each parameter. The first is used where the survey is too small.
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    # The parameter that only the last step reads, so that one search tries all its values. Without one, k is 1.
    variant: str | None = None
