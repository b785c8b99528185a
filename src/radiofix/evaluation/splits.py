"""Folds for cross-validation. Scans are never split at random: neighbours are near copies, and would leak."""

import numpy as np

from radiofix.errors import InputError
from radiofix.model.options import Split as Split
from radiofix.model.scans import DAY_US, NO_TIME, Scans
from radiofix.radiomap.groups import holdout_groups, position_groups, trace_groups
from radiofix.util.arrays import Array, group_by

FOLDS = 5


def split_folds(scans: Scans, split: Split, seed: int = 0) -> list[Array]:
    """A mask of the held-out scans for each fold. Every scan is held out once, with its whole group."""
    groups = _groups(scans, split) if len(scans) else np.empty(0, int)
    count = groups.max(initial=-1) + 1
    if count < 2:
        unit = "trace or position" if split == "auto" else split
        raise InputError(f"cross-validation needs scans from more than one {unit}; give a file of test scans")
    fold_of = np.random.default_rng(seed).permutation(count) % FOLDS
    folds = [fold_of[groups] == fold for fold in range(min(count, FOLDS))]
    places = scans.rows["place"]
    if not scans.frame and not any(np.isin(places[fold], places[~fold]).any() for fold in folds):
        raise InputError("cross-validation needs each place surveyed more than once; give a file of test scans")
    return folds


def _groups(scans: Scans, split: Split) -> Array:
    if split == "auto":
        return holdout_groups(scans)
    if split == "position":
        return position_groups(scans)
    field, missing = ("time_us", NO_TIME) if split == "date" else (split, 0)
    values = scans.rows[field]
    if lacking := int((values == missing).sum()):
        name = "time" if split == "date" else split
        raise InputError(f"cannot split by {split}: {lacking:,} of {len(scans):,} survey scans have no `{name}`")
    return trace_groups(scans) if split == "trace" else group_by(values // DAY_US if split == "date" else values)[1]
