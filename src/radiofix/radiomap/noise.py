"""The noise model: how a scan differs from what the smoothed map expects. The equations are in `auto/model.py`."""

from typing import NamedTuple

import numpy as np

from radiofix.radiomap.nodes import hilbert_index
from radiofix.radiomap.survey import Survey
from radiofix.util.arrays import Array, group_by, offsets_of, owners_of, rank_in_group

_USUAL_DIFFERENCE_DB = 5.5  # between a transmitter's levels in neighbouring scans
_IMAGINED_READINGS = 50  # of the usual difference, which keep a small survey near it
_MOST_PAIRS = 3000
_CURVE_SQUARES = 1024


class NoiseModel(NamedTuple):
    """The constants that all sites share. `benchmarks/left_out.py` shows how they were chosen."""

    sigma_db: float = 3.5  # of a reading about the map's mean
    knee: float = 2.25  # in sigmas: further off, errors are exponential and not Gaussian
    surprise: float = 8.75  # nats by which a reading that fits exactly is likelier than a wrong one
    surprise_per_db: float = 0.12  # a loud reading turns up by chance less often
    weight_per_db: float = 0.0125  # and depends less on the device and the day
    margin_db: float = 9.0  # a device hears this far below the weakest level of its scan
    fade_db: float = 9.0  # silence is e times less likely for each step of this size above that limit
    same_device: float = 0.6  # the chance that a device reads as the survey's did
    offset_scale_db: float = 7.5  # of the offsets of those that do not
    temperature: float = 1.0  # n readings count as √n / temperature independent ones


USUAL_NOISE = NoiseModel()


def noise_of(survey: Survey, usual: NoiseModel = USUAL_NOISE) -> NoiseModel:
    """With sigma moved halfway, as a ratio, to what pairs of neighbouring survey scans show."""
    one, other = (survey.scans.take(rows) for rows in _neighbours(survey))
    names = [owners_of(side.offsets) * len(survey.keys) + side.entries["transmitter"] for side in (one, other)]
    _, here, there = np.intersect1d(names[0], names[1], assume_unique=True, return_indices=True)
    ratios = np.abs(one.entries["rssi_dbm"][here] - other.entries["rssi_dbm"][there]) / _USUAL_DIFFERENCE_DB
    ratio = (ratios.sum() + _IMAGINED_READINGS) / (len(ratios) + _IMAGINED_READINGS)
    return usual._replace(sigma_db=usual.sigma_db * float(np.sqrt(np.clip(ratio, 0.5, 2))))


def _neighbours(survey: Survey) -> tuple[Array, Array]:
    """Pairs of scans from different walks or positions, which follow each other along a space-filling curve."""
    spots = survey.spots
    xy_m = np.stack([spots["x_m"], spots["y_m"]]).astype(np.float64)
    xy_m -= xy_m.min(axis=1, keepdims=True)
    squares = (xy_m * (_CURVE_SQUARES / (xy_m.max() + 1))).astype(np.int64)
    runs = group_by(spots["floor"], hilbert_index(*squares), survey.groups)[1]
    # The k-th scan of each run meets the k-th of the next.
    order, starts = np.argsort(runs, kind="stable"), offsets_of(np.bincount(runs))
    one = np.flatnonzero(runs < runs.max())
    at = starts[runs[one] + 1] + rank_in_group(runs)[one]
    within = at < starts[runs[one] + 2]
    one, other = one[within], order[at[within]]
    apart = (survey.groups[one] != survey.groups[other]) & (spots["floor"][one] == spots["floor"][other])
    step = int(apart.sum()) // _MOST_PAIRS + 1
    return one[apart][::step], other[apart][::step]
