"""What can be a column of a comparison: one of our methods, a scikit-learn estimator, or a table of predictions."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, Protocol

import numpy as np

from radiofix.errors import InputError
from radiofix.evaluation.chosen import Chosen, chosen_values
from radiofix.evaluation.features import Features
from radiofix.evaluation.metrics import Outcomes, measure
from radiofix.evaluation.scenarios import without_gnss
from radiofix.model.fixes import Fixes, Reason
from radiofix.model.ids import NO_TEXT, Radio, text_key
from radiofix.model.options import ALL_PARAMETERS, PARAMETERS, Options, side_by_side
from radiofix.model.scans import Scans
from radiofix.model.towers import NO_TOWERS
from radiofix.positioning.calibrated import Factors
from radiofix.positioning.locator import Locator
from radiofix.positioning.module import Module
from radiofix.radiomap.corrections import Corrections
from radiofix.radiomap.site_map import SiteMap
from radiofix.util.arrays import Array

GNSS = "gnss"
_LABELS = ("floor", "building", "place")
_MOST_COLUMNS = 200


class Map(NamedTuple):
    site: SiteMap
    corrections: Mapping[Radio, Corrections] | None = None
    factors: Factors | None = None


@dataclass(frozen=True)
class Fold:
    """What every method is given. `numbers` says where the queries stand among those of all folds."""

    survey: Callable[[], Scans]
    queries: Scans
    numbers: Array
    build: Callable[[], Map]
    modules: Callable[[SiteMap], Mapping[str, Module]]

    @cached_property
    def map(self) -> Map:
        return self.build()


class Contender(Protocol):
    def score(self, fold: Fold) -> tuple[Outcomes, Chosen]: ...


@dataclass(frozen=True, slots=True)
class Ours:
    """Only what is named answers: the radio maps if `mapped`, and the `others`, which are GNSS or installed modules."""

    options: Options
    others: tuple[str, ...] = ()
    mapped: bool = True

    def score(self, fold: Fold) -> tuple[Outcomes, Chosen]:
        site, corrections, factors = fold.map
        names = [name for name in self.others if name != GNSS]
        installed = fold.modules(site) if names else {}
        if unknown := [name for name in names if name not in installed]:
            known = ", ".join([*PARAMETERS, GNSS, *installed])
            raise InputError(f"no method or installed module is named {unknown[0]!r:.60}; choose from {known}")
        site = site if self.mapped else replace(site, layers={}, towers=NO_TOWERS)
        locator = Locator(site, [_giving(installed[name]) for name in names], corrections, factors)
        queries = fold.queries if GNSS in self.others else without_gnss(fold.queries)
        return measure(locator.locate(queries, self.options)), chosen_values(site, queries, self.options)


def _giving(module: Module) -> Callable[[SiteMap], Module]:
    return lambda _: module


@dataclass(frozen=True, slots=True)
class Estimator:
    """Any object with `fit` and `predict`. Each fold fits a copy, so that nothing carries over."""

    name: str
    regressor: Any
    floor_classifier: Any = None

    def score(self, fold: Fold) -> tuple[Outcomes, Chosen]:
        survey = fold.survey()
        features = Features.of(survey)
        features.xy_m(fold.queries)  # refuses another frame before the fit
        known, asked = features.levels_dbm(survey), features.levels_dbm(fold.queries)
        regressor = _fitted_copy(self.regressor, known, features.xy_m(survey))
        xy_m = np.asarray(regressor.predict(asked), np.float64)
        if xy_m.shape != (len(asked), 2):
            raise InputError(f"{self.name} must predict x and y, of shape ({len(asked)}, 2), but gave {xy_m.shape}")
        columns: dict[str, Any] = features.coordinates(xy_m)
        if self.floor_classifier is not None:
            floors = np.array([survey.texts.get(key, "") for key in survey.rows["floor"].tolist()])
            columns["floor"] = list(map(str, _fitted_copy(self.floor_classifier, known, floors).predict(asked)))
        return _scored(self.name, fold.queries, columns), {"search": dict(getattr(regressor, "best_params_", {}))}


def _fitted_copy(estimator: Any, inputs: Array, targets: Array) -> Any:
    fresh = estimator.__sklearn_clone__() if hasattr(estimator, "__sklearn_clone__") else copy.deepcopy(estimator)
    fresh.fit(inputs, targets)
    return fresh


@dataclass(frozen=True, slots=True)
class Predictions:
    """Columns under the names of a fix's fields, with a row for each query of all folds."""

    name: str
    columns: Mapping[str, Array]

    def score(self, fold: Fold) -> tuple[Outcomes, Chosen]:
        return _scored(self.name, fold.queries, {name: each[fold.numbers] for name, each in self.columns.items()}), {}


def _scored(name: str, queries: Scans, columns: Mapping[str, Any]) -> Outcomes:
    """A row with neither a position nor a place is a refusal."""
    fixes = Fixes.blank(queries)
    rows = fixes.rows
    for field, values in columns.items():
        if field in _LABELS:
            keys = {word: text_key(word) for word in set(values) if word}
            fixes.texts.update({key: word for word, key in keys.items()})
            rows[field] = [keys.get(word, NO_TEXT) for word in values]
        else:
            rows[field] = np.where(np.isfinite(values), values, np.nan)
    placed = ~np.isnan(rows["x_m"] + rows["y_m"]) | ~np.isnan(rows["lat"] + rows["lon"])
    rows["reason"] = np.where(placed | (rows["place"] != NO_TEXT), Reason.OK, Reason.OUTSIDE_SURVEY)
    rows["source"], fixes.texts[text_key(name)] = text_key(name), name
    return replace(measure(fixes), lacks=tuple(label for label in _LABELS if label not in columns))


def ours_named(names: Sequence[str], given: Mapping[str, Any], sweep: Mapping[str, Sequence[Any]]) -> dict[str, Ours]:
    """By label. A name may join a method, GNSS and modules with +. Each value of a sweep gives a column of its own.

    With no names it is the default method or the preset, which GNSS joins as it does in service.
    """
    if both := [name for name in sweep if given.get(name) is not None]:
        raise InputError(f"{both[0]} is both set and swept; leave out one")
    if "method" in sweep or "burst" in sweep:
        raise InputError("neither method nor burst can be swept; name several methods, or compare twice")
    if not 0 < np.prod([len(values) for values in sweep.values()], dtype=float) <= _MOST_COLUMNS:
        raise InputError(f"a sweep needs 1 to {_MOST_COLUMNS} combinations of values")
    parts = {
        each: [part.strip() for part in each.split("+")]
        for name in names
        for each in (PARAMETERS if name == "all" else [name])
    }
    methods = [part for each in parts.values() for part in each if part in PARAMETERS]
    found: dict[str, dict[str, Ours]] = {}
    for values in product(*sweep.values()):
        swept = dict(zip(sweep, values, strict=True))
        options = side_by_side(methods, {**given, **swept})
        first = next(iter(options))
        plain = {name: _joined(name, each, options) for name, each in parts.items()}
        for name, ours in (plain or {first: Ours(options[first], (GNSS,))}).items():
            own = PARAMETERS[ours.options.method] if ours.mapped else ()
            settings = [f"{key}={value}" for key, value in swept.items() if key in own or key not in ALL_PARAMETERS]
            found.setdefault(name, {})[" ".join([name, *settings])] = ours
    return {label: ours for each in found.values() for label, ours in each.items()}


def _joined(name: str, parts: Sequence[str], options: Mapping[str, Options]) -> Ours:
    methods = [part for part in parts if part in PARAMETERS]
    if len(methods) > 1:
        raise InputError(f"{name} joins two methods; only GNSS and installed modules can join one")
    others = tuple(part for part in parts if part not in PARAMETERS)
    return Ours(options[methods[0]] if methods else next(iter(options.values())), others, bool(methods))
