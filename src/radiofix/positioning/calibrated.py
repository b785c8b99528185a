"""A radio's module, with the radius and refusals that real scans have shown it to need."""

from collections.abc import Callable

from radiofix.model.fixes import Fixes, Reason
from radiofix.model.ids import Radio
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.positioning.radio import RadioModule
from radiofix.util.arrays import Array

# The factor on the radius and the highest novelty that is answered, for all scans or for each; or None for no change.
Factors = Callable[[Radio, Scans, Options], tuple[float | Array, float | Array] | None]


class CalibratedModule:
    def __init__(self, radio: Radio, module: RadioModule, factors: Factors | None) -> None:
        self.name, self.rank, self.nearest = module.name, module.rank, module.nearest
        self._radio, self._module, self._factors = radio, module, factors

    def locate(self, scans: Scans, options: Options) -> Fixes:
        fixes = self._module.locate(scans, options)
        if self._factors and (factors := self._factors(self._radio, scans, options)):
            rows = fixes.rows
            rows["radius_m"] *= factors[0]
            rows["novelty"] /= factors[1]
            # A refused row has kept its position.
            rows["reason"][(rows["reason"] == int(Reason.OUTSIDE_SURVEY)) & (rows["novelty"] <= 1)] = 0
        return fixes
