"""Helpers for ragged arrays: row i of one is `values[offsets[i]:offsets[i + 1]]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def frozen(array: Array) -> Array:
    """Mark an array read-only. Numba compiles once per mutability, so kernel inputs all agree on this one."""
    array.setflags(write=False)
    return array


def offsets_of(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return frozen(offsets)


def owners_of(offsets: Array) -> Array:
    """The row that each value belongs to."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def take_rows(offsets: Array, rows: Array) -> tuple[Array, Array]:
    """Offsets for the chosen rows alone, and where their values lie in the original."""
    starts = offsets[rows]
    lengths = offsets[rows + 1] - starts
    taken = offsets_of(lengths)
    return taken, np.repeat(starts - taken[:-1], lengths) + np.arange(taken[-1])


def keep_values(offsets: Array, keep: Array) -> Array:
    """Offsets after dropping the values where `keep` is false."""
    return frozen(offsets_of(keep)[offsets])


def group_by(*columns: Array) -> tuple[Array, Array]:
    """Number the distinct rows in sorted order: each group's first row, and each row's group."""
    order = np.lexsort(columns[::-1])
    starts = np.zeros(len(order), bool)
    starts[:1] = True
    for column in columns:
        ordered = column[order]
        starts[1:] |= ordered[1:] != ordered[:-1]
    groups = np.empty(len(order), np.int64)
    groups[order] = np.cumsum(starts) - 1
    return order[starts], groups


def group_means(groups: Array, values: Array) -> Array:
    means: Array = np.bincount(groups, values) / np.bincount(groups)
    return means


def rank_in_group(groups: Array) -> Array:
    """How many earlier rows share each row's group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - offsets_of(np.bincount(groups))[groups[order]]
    return ranks
