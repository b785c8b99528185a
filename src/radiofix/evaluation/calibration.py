"""What a site's radius and refusals rest on, and the factors that its evidence puts on them. See docs/radius.md."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache

import msgspec
import numpy as np

from radiofix.estimators.methods import reads_survey
from radiofix.evaluation.conformal import novelty_limit, radius_scale
from radiofix.evaluation.evidence import LEAST_POSITIONS, Basis, Evidence, in_frame, positions_of
from radiofix.evaluation.metrics import measure
from radiofix.model.fixes import Fixes, Reason
from radiofix.model.ids import Radio
from radiofix.model.options import DEFAULTS, Options
from radiofix.model.scans import Scans
from radiofix.positioning.radio import RadioModule
from radiofix.radiomap.corrections import NO_CORRECTIONS, Corrections
from radiofix.radiomap.groups import position_groups, trace_groups
from radiofix.radiomap.site_map import Layer, SiteMap
from radiofix.util.arrays import Array

_MOST_SCANS = 2000  # more would hardly change a quantile
_COMPARED_SCANS = 200
_FOLDS, _NO_FOLD = 5, -1
_KEPT_SCORES = 32  # by source, radio and method

# `miss` is the error in units of the fix's radius. A scan is `ordinary` if the survey has been where it was taken.
_SCORE = np.dtype([("position", "i8"), ("fold", "i8"), ("miss", "f8"), ("novelty", "f8"), ("ordinary", "?")])


class Adjustment(msgspec.Struct, frozen=True):
    """For one radio. Radii are `radius_scale` times the map's own, and scans are refused above `novelty_limit`."""

    rests_on: Basis = "survey"
    positions: int = 0
    radius_scale: float = 1.0
    novelty_limit: float = 1.0


class Calibration:
    """Works out each method's adjustment when it is first needed. Threads may do so twice, with equal results.

    The first of `sources` that has enough scans of a radio decides for it. `stored` holds the adjustments of `auto`.
    """

    def __init__(
        self,
        site: SiteMap,
        sources: Sequence[Callable[[], Evidence | None]],
        corrections: Mapping[Radio, Corrections],
        stored: Mapping[Radio, Adjustment] | None = None,
    ) -> None:
        self._site, self._corrections, self._stored = site, corrections, stored
        self._sources = [cache(source) for source in sources]
        self._scores = lru_cache(_KEPT_SCORES)(self._score)
        self._adjustment = lru_cache(_KEPT_SCORES)(self._adjust)

    def adjustment(self, radio: Radio, options: Options = DEFAULTS) -> Adjustment:
        if self._stored is not None and (not reads_survey(options) or radio not in self._stored):
            return self._stored.get(radio) or Adjustment()
        return self._adjustment(radio, _method_of(options), _NO_FOLD)

    def factors(self, radio: Radio, _: Scans, options: Options) -> tuple[float, float] | None:
        found = self.adjustment(radio, options)
        return (found.radius_scale, found.novelty_limit) if found.positions else None

    def held_out_factors(self, radio: Radio, scans: Scans, options: Options) -> tuple[Array, Array]:
        """For scoring: a scan that was taken where the evidence was gets the factors of the other folds."""
        whole = self.adjustment(radio, options)
        folds = np.full(len(scans), _NO_FOLD)
        if whole.rests_on == "test_walks" and (walks := self._sources[0]()):
            folds = _folds_at(scans, walks.scans, self._site)
        factors = np.empty((2, len(scans)))
        for fold in np.unique(folds).tolist():
            found = whole if fold == _NO_FOLD else self._adjustment(radio, _method_of(options), fold)
            factors[:, folds == fold] = [[found.radius_scale], [found.novelty_limit]]
        return factors[0], factors[1]

    def _adjust(self, radio: Radio, options: Options, without_fold: int) -> Adjustment:
        for source in self._sources:
            if evidence := source():
                scores = self._scores(source, radio, options)
                scores = scores[scores["fold"] != without_fold] if evidence.basis == "test_walks" else scores
                if found := _adjustment_of(scores, evidence):
                    return found
        return Adjustment()

    def _score(self, source: Callable[[], Evidence], radio: Radio, options: Options) -> Array:
        evidence = source()
        scans = evidence.scans
        order = np.lexsort((scans.rows["time_us"], trace_groups(scans)))
        order = order[scans.rows["scanned"][order] & radio.bit != 0]
        order = order[:: len(order) // _MOST_SCANS + 1]
        if len(order) < LEAST_POSITIONS or not (layer := evidence.layers().get(radio)):
            return np.empty(0, _SCORE)
        fixes = self._locate(scans[order], radio, layer, options)
        scores = np.empty(len(order), _SCORE)
        scores["position"], scores["fold"] = positions_of(scans)[order], _folds(scans)[order]
        scores["miss"], scores["novelty"] = measure(fixes).errors_m / fixes.radius_m, fixes.rows["novelty"]
        scores["ordinary"] = evidence.surveyed[order] & radio.bit != 0
        if evidence.earlier is not None and radio in self._site.layers:
            # A map that has since learnt these scans may have grown warier by itself. That must not count twice.
            known = evidence.earlier[:: len(evidence.earlier) // _COMPARED_SCANS + 1]
            then, now = (self._locate(known, radio, each, options).rows for each in (layer, self._site.layers[radio]))
            scores["miss"] /= _growth(then["radius_m"], now["radius_m"])
            scores["novelty"] /= _growth(now["novelty"], then["novelty"])
        located: Array = scores[fixes.ok]
        return located

    def _locate(self, scans: Scans, radio: Radio, layer: Layer, options: Options) -> Fixes:
        """With no refusals for novelty. A moved transmitter may have stood on either spot, and is left out."""
        fixes = RadioModule(radio, layer, self._corrections.get(radio, NO_CORRECTIONS).unlearnt).locate(scans, options)
        fixes.rows["reason"][fixes.rows["reason"] == Reason.OUTSIDE_SURVEY] = Reason.OK
        return fixes


def _growth(before: Array, after: Array) -> float:
    """The median ratio, and at least 1."""
    both = (before > 0) & (after > 0)
    return max(float(np.median(after[both] / before[both])), 1.0) if both.any() else 1.0


def _adjustment_of(scores: Array, evidence: Evidence) -> Adjustment | None:
    """The limit comes from the ordinary scans, and the radius from all that are answered under it."""
    ordinary, limit, scale = scores[scores["ordinary"]], 1.0, 1.0
    if count := _position_count(ordinary):
        limit = novelty_limit(ordinary["novelty"], ordinary["position"])
    answered = scores[(scores["novelty"] <= limit) & np.isfinite(scores["miss"])]
    if _position_count(answered):
        count, scale = _position_count(answered), radius_scale(answered["miss"], answered["position"])
    # A later survey tested another map than today's, and may be the same visit as the first. It can only widen.
    scale = scale if evidence.basis == "test_walks" else max(scale, 1.0)
    return Adjustment(evidence.basis, count, scale, limit) if count else None


def _position_count(scores: Array) -> int:
    """Zero if they are too few to go by."""
    count = len(np.unique(scores["position"]))
    return count if count >= LEAST_POSITIONS else 0


def _method_of(options: Options) -> Options:
    """Without the options that leave a single scan's position and radius as they are."""
    if not reads_survey(options):
        return DEFAULTS
    return msgspec.structs.replace(
        options.untracked, preset=None, always=False, burst=False, policy="fuse", min_routers=1
    )


def _folds(scans: Scans) -> Array:
    """Whole traces and whole positions. Each fold is one run of them, since a walk may come with no trace."""
    _, firsts, positions = np.unique(position_groups(scans), return_index=True, return_inverse=True)
    distinct, groups = np.unique(trace_groups(scans)[firsts][positions], return_inverse=True)
    folds: Array = groups * _FOLDS // len(distinct)
    return folds


def _folds_at(queries: Scans, walks: Scans, site: SiteMap) -> Array:
    """For each query, the fold of the walks' scans at its true position."""
    both = Scans.concatenate([walks, in_frame(queries, site.georeference)])
    positions = position_groups(both)
    folds = np.full(positions.max() + 1, _NO_FOLD)
    folds[positions[: len(walks)]] = _folds(walks)
    found: Array = folds[positions[len(walks) :]]
    return found
