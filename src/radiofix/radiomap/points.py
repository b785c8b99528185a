"""The statistical radio map of the papers: reference points, and an inverted index over them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radiofix.radiomap.observations import Observations, pool
from radiofix.radiomap.survey import Survey
from radiofix.util.arrays import Array, frozen, group_by, group_means, offsets_of, owners_of

GRID_M = 1.0  # as in Liang et al.


class Points(NamedTuple):
    """Point i lies at `spots[i]`, hears row i of `heard`, and pools the survey scans whose `members` is i."""

    spots: Array
    heard: Observations
    members: Array


def reference_points(survey: Survey, grid_m: float = GRID_M) -> Points:
    """Scans pooled around the crossings of a grid, each point at the centroid of its scans."""
    spots = survey.spots
    squares = (np.floor(spots[axis] / grid_m + 0.5) * survey.mapped for axis in ("x_m", "y_m"))
    return pooled_points(survey, group_by(spots["floor"], *squares)[1])


def pooled_points(survey: Survey, members: Array) -> Points:
    spots = np.empty(members.max() + 1, survey.spots.dtype)
    spots[members] = survey.spots
    for axis in ("x_m", "y_m"):
        spots[axis] = group_means(members, survey.spots[axis])
    # Of the places named at a point, the most frequent is written last and stays.
    firsts, pairs = group_by(members, survey.spots["place"])
    votes = np.bincount(pairs) * (survey.spots["place"][firsts] != 0)
    winners = firsts[np.argsort(votes, kind="stable")]
    spots["place"][members[winners]] = survey.spots["place"][winners]
    return Points(frozen(spots), pool(survey.scans, members, len(survey.keys)), members)


def transmitter_weights(rows: Observations) -> Array:
    """w_k: each transmitter's share of all the readings in its row."""
    owners = owners_of(rows.offsets)
    shares = rows.entries["share"].astype(np.float64)
    weights: Array = shares / np.maximum(np.bincount(owners, shares)[owners], 1e-12)
    return weights


@dataclass(frozen=True, slots=True)
class Postings:
    """Transmitter t is heard by `rows[offsets[t]:offsets[t + 1]]`, in the entries at the same span of `entries`."""

    offsets: Array
    rows: Array
    entries: Array

    @classmethod
    def of(cls, heard: Observations, transmitters: int) -> "Postings":
        # The narrowest type lets NumPy use its radix sort.
        numbers = heard.entries["transmitter"].astype(np.min_scalar_type(transmitters))
        order = np.argsort(numbers, kind="stable")
        rows = frozen(owners_of(heard.offsets)[order].astype(np.uint32))
        return cls(offsets_of(np.bincount(numbers, minlength=transmitters)), rows, order)
