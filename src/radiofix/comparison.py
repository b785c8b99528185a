"""Any methods side by side, on the same scans, with the figures and files that a paper needs."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from radiofix.errors import InputError
from radiofix.evaluation.contenders import Contender, Estimator, Map, Ours, Predictions, ours_named
from radiofix.evaluation.experiment import Experiment, Results, Scenario, Site
from radiofix.evaluation.metrics import Metrics
from radiofix.evaluation.summary import Summary, by_method, remarks, summaries
from radiofix.formats.atomic_files import StrPath
from radiofix.model.options import FLOOR_HEIGHT_M, Split
from radiofix.model.scans import Scans
from radiofix.plugins import modules_by_name
from radiofix.positioning.tile_builder import fit_site

if TYPE_CHECKING:
    import polars as pl

# The name of one of ours; the path of a table of predictions; a regressor, or one and a classifier of floors.
MethodLike = str | os.PathLike[str] | Any
_HIGHEST_FLOOR_M = 100


class Comparison:
    """What `compare` found. A file's ending picks its format."""

    def __init__(self, results: Results, queries: Scans, floor_height_m: float) -> None:
        self.results, self._texts, self._floor_height_m = results, queries.texts, floor_height_m

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        return summaries(self.results, self._floor_height_m)

    @property
    def metrics(self) -> dict[str, Metrics]:
        return {label: each.metrics(self._floor_height_m) for label, each in self.results.outcomes.items()}

    @property
    def remarks(self) -> list[str]:
        return remarks(self.summaries, self._floor_height_m)

    def __repr__(self) -> str:
        rows = by_method(self.summaries)
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in rows]
        return "\n".join([*lines, *self.remarks])

    def errors(self) -> "pl.DataFrame":
        """A row for each method and scan."""
        from radiofix.formats.export.results import errors_frame

        return errors_frame(self.results, self._texts, self._floor_height_m)

    def table(self) -> "pl.DataFrame":
        """A row for each method."""
        import polars as pl

        from radiofix.formats.export.results import flat_record

        return pl.DataFrame([flat_record(label, each) for label, each in self.summaries.items()])

    def save_errors(self, path: StrPath) -> None:
        from radiofix.formats.export.results import ending_of, write_csv

        ending_of(path, "errors")
        write_csv(self.errors(), path)

    def save_cdf(self, path: StrPath) -> None:
        from radiofix.formats.export.results import write_cdf

        write_cdf({label: each.errors_m for label, each in self.results.outcomes.items()}, path)

    def save_table(self, path: StrPath) -> None:
        from radiofix.formats.export.results import write_table

        write_table(self.summaries, self.remarks, path)


def compare(
    survey: Scans,
    test: Scans | None = None,
    methods: Sequence[MethodLike] | Mapping[str, MethodLike] = ("auto",),
    *,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    split: Split = "auto",
    move: bool = False,
    offset_db: float = 0.0,
    thin: float = 1.0,
    seed: int = 0,
    splits: StrPath | None = None,
    floor_height_m: float = FLOOR_HEIGHT_M,
    **options: Any,
) -> Comparison:
    """Fit each method on the survey and score it on the test scans, or by cross-validation if there are none.

    A mapping gives the methods their labels. The other arguments are the options of `radiofix evaluate`.
    """
    if not isinstance(survey, Scans) or not isinstance(test, Scans | None):
        raise InputError("expected scans; make them with radiofix.read_scans or radiofix.scans_from_matrix")
    if not (methods := [methods] if isinstance(methods, str) else methods):
        raise InputError("name at least one method")
    site = Site(lambda: survey, lambda scans: Map(fit_site(scans)), modules_by_name)
    scenario = Scenario(split, move, offset_db, thin, seed)
    found = compared(site, test, methods, options, sweep or {}, scenario, floor_height_m, splits, lambda *_: None)
    for note in found.results.notes:
        warnings.warn(note, stacklevel=2)
    return found


def compared(
    site: Site,
    test: Scans | None,
    methods: Sequence[MethodLike] | Mapping[str, MethodLike],
    options: Mapping[str, Any],
    sweep: Mapping[str, Sequence[Any]],
    scenario: Scenario,
    floor_height_m: float,
    splits: StrPath | None,
    progress: Callable[[str, int, int], None],
) -> Comparison:
    """With no methods, it scores the default one as it answers in service."""
    if not 0 < floor_height_m <= _HIGHEST_FLOOR_M:
        raise InputError(f"a floor's height must be above 0 and at most {_HIGHEST_FLOOR_M} m; got {floor_height_m:g}")
    if test is not None and scenario.split != "auto":
        raise InputError("a split is for cross-validation; leave out the test scans")
    labelled = list(methods.items()) if isinstance(methods, Mapping) else [(None, each) for each in methods]
    ours = ours_named([each for _, each in labelled if isinstance(each, str)], options, sweep)
    shared = next(iter(ours.values())).options
    experiment = Experiment(site, test, scenario, burst=shared.burst, always=shared.always)
    contenders: dict[str, Contender] = {} if labelled else dict(ours)
    for label, method in labelled:
        for name, contender in _contenders(label, method, ours, experiment).items():
            if contenders.setdefault(name, contender) is not contender:
                raise InputError(f"two methods are named {name}; rename one")
    if splits is not None:
        from radiofix.formats.export.results import write_splits

        write_splits(experiment.folds(), splits)
    return Comparison(experiment.run(contenders, progress), experiment.queries, floor_height_m)


def _contenders(
    label: str | None, method: MethodLike, ours: Mapping[str, Ours], experiment: Experiment
) -> dict[str, Contender]:
    if isinstance(method, str):
        if method == "all":
            return dict(ours)
        mine = {name: each for name, each in ours.items() if f"{name} ".startswith(f"{method} ")}
        return {(label or method) + name.removeprefix(method): each for name, each in mine.items()}
    if isinstance(method, os.PathLike):
        from radiofix.formats.table.predictions import read_predictions

        label, queries = label or Path(method).stem, experiment.queries
        numbered = experiment.cross_validated or experiment.scenario.alters
        return {label: Predictions(label, read_predictions(method, len(queries), queries.frame, numbered=numbered))}
    parts = method if isinstance(method, tuple) and len(method) == 2 else (method,)
    if any(isinstance(each, type) or not (hasattr(each, "fit") and hasattr(each, "predict")) for each in parts):
        raise InputError(
            f"a method is a name, a Path of predictions, or an object with fit and predict; got {method!r:.80}"
        )
    label = label or type(parts[0]).__name__
    return {label: Estimator(label, *parts)}
