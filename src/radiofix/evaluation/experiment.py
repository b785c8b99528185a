"""One experiment: the folds that every method is given, and what each makes of them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from radiofix.errors import InputError
from radiofix.evaluation.bootstrap import trace_numbers
from radiofix.evaluation.chosen import Chosen, merged
from radiofix.evaluation.contenders import Contender, Fold, Map
from radiofix.evaluation.metrics import Outcomes, check_truth
from radiofix.evaluation.scenarios import blinded, shifted, swap_pairs, swapped, thinned
from radiofix.evaluation.splits import Split, split_folds
from radiofix.model.ids import Radio
from radiofix.model.scans import Scans
from radiofix.positioning.module import Module
from radiofix.radiomap.bursts import pool_bursts
from radiofix.radiomap.site_map import SiteMap
from radiofix.util.arrays import Array

_MOST_OFFSET_DB = 50


@dataclass(frozen=True, slots=True)
class Scenario:
    split: Split = "auto"
    move: bool = False  # strong transmitters trade places in the queries
    offset_db: float = 0.0  # the queries come from a device that reads this much higher
    thin: float = 1.0  # the share of the survey's positions that is kept
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.thin <= 1:
            raise InputError(f"thin is the share of the survey to keep, above 0 and at most 1; got {self.thin:g}")
        if not abs(self.offset_db) <= _MOST_OFFSET_DB:
            raise InputError(f"a device's offset must be within ±{_MOST_OFFSET_DB} dB; got {self.offset_db:g}")

    @property
    def alters(self) -> bool:
        return self.move or self.offset_db != 0 or self.thin < 1


class Site(NamedTuple):
    survey: Callable[[], Scans]  # a stored site is tested without reading its survey, if nothing needs it
    fit: Callable[[Scans], Map]
    modules: Callable[[SiteMap], Mapping[str, Module]]
    whole: Map | None = None  # the map of the whole survey, if there is one already


class Results(NamedTuple):
    """Each method's outcomes are of the same queries, in the same order."""

    outcomes: dict[str, Outcomes]
    traces: Array
    chosen: dict[str, Chosen]
    notes: list[str]
    seed: int


class Experiment:
    """With no `test`, each fold of the survey is located by methods that were fitted and tuned without it."""

    def __init__(
        self, site: Site, test: Scans | None, scenario: Scenario, *, burst: bool = False, always: bool = False
    ) -> None:
        self._site, self.scenario, self.cross_validated = site, scenario, test is None
        self._survey = cache(site.survey)
        if test is None:
            self._held_out: list[Array | None] = list(split_folds(self._survey(), scenario.split, scenario.seed))
        else:
            check_truth(test)
            self._held_out = [None]
        self._queries: list[Scans] = []
        numbers: list[Array] = []
        for held_out in self._held_out:
            scans = self._survey()[held_out] if test is None and held_out is not None else test
            assert scans is not None
            if scenario.move:
                training = self._training(held_out)
                scans = swapped(scans, swap_pairs(training, scenario.seed), training.texts)
            scans = blinded(shifted(scans, scenario.offset_db) if scenario.offset_db else scans)
            self._queries.append(pool_bursts(scans, always=always) if burst else scans)
            in_turn = sum(map(len, numbers)) + np.arange(len(self._queries[-1]))
            numbers.append(in_turn if held_out is None or burst else np.flatnonzero(held_out))
        self._numbers, self._order = numbers, np.argsort(np.concatenate(numbers))
        self.queries = Scans.concatenate(self._queries)[self._order]

    def folds(self) -> Iterator[Fold]:
        for held_out, queries, numbers in zip(self._held_out, self._queries, self._numbers, strict=True):
            training = cache(partial(self._training, held_out))
            whole = self._site.whole if held_out is None and self.scenario.thin == 1 else None
            yield Fold(training, queries, numbers, partial(self._map, whole, training), self._site.modules)

    def run(self, contenders: Mapping[str, Contender], progress: Callable[[str, int, int], None]) -> Results:
        parts: dict[str, list[tuple[Outcomes, Chosen]]] = {label: [] for label in contenders}
        notes = []
        for number, fold in enumerate(self.folds(), 1):
            step = f"Fold {number} of {len(self._held_out)}" if self.cross_validated else "Locating"
            for done, (label, contender) in enumerate(contenders.items()):
                progress(step, done, len(contenders))
                parts[label].append(contender.score(fold))
            if not self.cross_validated and not all(each[-1][0].fixes["reason"].min() == 0 for each in parts.values()):
                notes += _radios_differ(fold)
        return Results(
            {label: Outcomes.concatenate([part for part, _ in each])[self._order] for label, each in parts.items()},
            trace_numbers(self.queries),
            {label: merged(chosen for _, chosen in each) for label, each in parts.items()},
            notes,
            self.scenario.seed,
        )

    def _training(self, held_out: Array | None) -> Scans:
        survey = self._survey() if held_out is None else self._survey()[~held_out]
        return survey if self.scenario.thin == 1 else thinned(survey, self.scenario.thin, self.scenario.seed)

    def _map(self, whole: Map | None, training: Callable[[], Scans]) -> Map:
        return whole or self._site.fit(training())


def _radios_differ(fold: Fold) -> list[str]:
    keys = fold.queries.readings["key"]
    heard = [radio.label for radio in Radio if ((keys >= radio.first_key) & (keys < radio.end_key)).any()]
    mapped = [radio.label for radio in fold.map.site.layers]
    if not (heard and mapped) or set(heard) & set(mapped):
        return []
    return [
        f"no test scan is known, because their radio is {' and '.join(heard)} and the survey's is "
        f"{' and '.join(mapped)}. A table that names no radio is read as wifi: "
        f"read the test with `radio={mapped[0]}`, or the survey with `radio={heard[0]}`"
    ]
