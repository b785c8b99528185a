"""Cross-validation within one tile's survey: the folds and the loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from radiofix.radiomap.observations import Observations, pool
from radiofix.radiomap.survey import Survey
from radiofix.util.arrays import Array, group_by

FOLDS = 8
_MIN_GROUPS = 6
MIN_QUERIES = 8
# Large surveys use fewer of the folds, and a sample of each, so that tuning takes seconds at any size.
_READINGS_BUDGET = 3_000_000
_MIN_FOLDS = 2
_SURE_M = 20.0


@dataclass(frozen=True, slots=True)
class Fold:
    training: Survey
    queries: Observations
    truth: Array  # of SPOT


def make_folds(survey: Survey, most_queries: int, *, bursts: bool = False) -> list[Fold]:
    """Empty if the survey is too small. Coordinates are validated where there are enough, and otherwise places."""
    # Rooms that were each visited once can only be held out a stretch at a time.
    stretches = survey.spots["floor"] * FOLDS + (survey.spots["x_m"] * FOLDS).astype(int) * ~survey.mapped
    rooms = ~survey.mapped
    for wanted, groups in ((_sure(survey), survey.groups), (rooms, survey.groups), (rooms, stretches)):
        if len(np.unique(groups[wanted])) >= (_MIN_GROUPS if survey.mapped[wanted].any() else 2):
            folds = _folds(survey, wanted, groups, most_queries, bursts)
            if sum(len(fold.truth) for fold in folds) >= MIN_QUERIES:
                return folds
    return []


def _sure(survey: Survey) -> Array:
    """Which scans have coordinates to measure against, which a vague GNSS position is not."""
    sure: Array = survey.mapped & (survey.accuracy_m <= max(_SURE_M, 2 * np.percentile(survey.accuracy_m, 25)))
    return sure


def _folds(survey: Survey, wanted: Array, groups: Array, most_queries: int, bursts: bool) -> list[Fold]:
    rng, candidates = np.random.default_rng(0), np.unique(groups[wanted])
    fold_of = np.full(groups.max() + 1, -1)
    fold_of[rng.permutation(candidates)] = np.arange(len(candidates)) % FOLDS
    count = int(np.clip(_READINGS_BUDGET // len(survey.scans.entries), _MIN_FOLDS, FOLDS))
    spots = survey.spots
    folds = []
    for number in range(count):
        held = fold_of[groups] == number
        training = survey.take(np.flatnonzero(~held))
        # A floor or room that the training part lacks cannot be found, whatever the parameters.
        rows = np.flatnonzero(held & wanted & np.isin(spots["floor"], training.spots["floor"]))
        if not len(rows) or not len(training.scans.entries):
            continue
        queries, truth = survey.scans.take(rows), spots[rows]
        if bursts:
            standing = (np.round(truth[axis]) * survey.mapped[rows] for axis in ("x_m", "y_m"))
            firsts, members = group_by(groups[rows], *standing)
            queries, truth = pool(queries, members, len(survey.keys)), truth[firsts]
        sample = np.sort(rng.permutation(len(truth))[: -(-most_queries // count)])
        queries = queries.take(sample)
        # A real query loses the transmitters that the survey never heard, so these do too.
        known = np.bincount(training.scans.entries["transmitter"], minlength=len(survey.keys)) > 0
        folds.append(Fold(training, queries.keeping(known[queries.entries["transmitter"]]), truth[sample]))
    return folds


def losses(survey: Survey, folds: Sequence[Fold], estimates: Array) -> Array:
    """One figure for each row of `estimates` (variants, the folds' queries in turn); lower is better.

    With coordinates it is the mean error, with the worst few capped so that they do not decide alone.
    With places it is the Brier score of the answer.
    """
    truth = np.concatenate([fold.truth for fold in folds])
    answered = (estimates["transmitters"] > 0).all(axis=0)
    if not answered.any():
        return np.full(len(estimates), np.inf)
    truth, estimates = truth[answered], estimates[:, answered]
    if on_map(survey, folds):
        misses_m = errors_m(estimates, truth)
        loss: Array = np.minimum(misses_m, np.percentile(misses_m, 98, axis=1, keepdims=True)).mean(axis=1)
    else:
        right = estimates["place"] == truth["place"]
        loss = ((estimates["place_probability"] - right) ** 2 + ~right).mean(axis=1)
    return loss


def on_map(survey: Survey, folds: Sequence[Fold]) -> bool:
    """Whether the folds validate coordinates, and not places."""
    return bool(survey.floors["mapped"][folds[0].truth["floor"][0]])


def spacing_m(survey: Survey) -> float:
    """The typical distance from a surveyed spot to the nearest that would not be held out with it."""
    mapped = np.flatnonzero(_sure(survey))
    spots, groups = survey.spots[mapped], survey.groups[mapped]
    gaps_m = []
    for at in np.random.default_rng(0).permutation(len(spots))[:100]:
        others = spots[(groups != groups[at]) & (spots["floor"] == spots["floor"][at])]
        if len(others):
            gaps_m.append(errors_m(others, spots[at]).min())
    return max(float(np.median(gaps_m)), 0.25) if gaps_m else 5.0


def errors_m(estimates: Array, truth: Array) -> Array:
    errors: Array = np.hypot(estimates["x_m"] - truth["x_m"], estimates["y_m"] - truth["y_m"])
    return errors
