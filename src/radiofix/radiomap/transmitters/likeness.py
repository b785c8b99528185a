"""Whether a survey shows that a scan was of two boxes, and not of one box under several addresses.

`routers_of` joins addresses only on good evidence. Privacy needs the opposite: evidence that they are apart.
The levels of one box rise and fall together, so two transmitters are apart if Pearson's r of their levels is low:

    r = (cov + s²) / sqrt((var_a + s²) (var_b + s²))

Where the survey stood still, only noise varies, and r would be 0 even for one box. So a pair with related addresses
is given a shared variance s², which only real differences in the survey outweigh. For other pairs s = 0.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from radiofix.radiomap.points import Postings
from radiofix.radiomap.survey import Survey
from radiofix.util.arrays import Array, frozen
from radiofix.util.jit import kernel

_ALIKE = 0.4
_SHARED_DB = 5.0  # about the noise of one reading
_LEAST_SCANS = 5  # for a correlation to speak against unrelated addresses
_RELATED_OCTETS = 3  # of the last five: makers vary the first, and one or two more
_VERDICTS = 8191


class Levels(NamedTuple):
    """Transmitter t was heard in the scans `rows[offsets[t]:offsets[t + 1]]`, so far above the weakest reading.

    One more transmitter than `keys` has, which was never heard, stands for any that the survey lacks.
    """

    keys: Array
    offsets: Array
    rows: Array
    heights_db: Array
    verdicts: Array  # a cache of 2 × pair + whether it is alike; each is one word, so threads may share it

    @classmethod
    def of(cls, survey: Survey) -> "Levels":
        postings, levels_dbm = Postings.of(survey.scans, len(survey.keys) + 1), survey.scans.entries["rssi_dbm"]
        heights_db = frozen((levels_dbm - levels_dbm.min() + 1)[postings.entries].astype(np.float32))
        return cls(survey.keys, postings.offsets, postings.rows, heights_db, np.full(_VERDICTS, -1))


def of_one_box(levels: Levels, offsets: Array, heard: Array, texts: Mapping[int, str]) -> Array:
    """Which rows of transmitters' keys hold no two that are apart."""
    # Most pairs are apart whatever their addresses, so those are read only for the rows that remain.
    octets = np.zeros((len(heard), 5), np.int16)
    alike = np.empty(len(offsets) - 1, np.bool_)
    alike.fill(True)
    _clear_apart(*levels, offsets, heard, octets, False, alike)
    if np.count_nonzero(alike):
        for at in np.flatnonzero(alike.repeat(np.diff(offsets))).tolist():
            octets[at] = _last_octets(texts.get(int(heard[at]), ""))
        _clear_apart(*levels, offsets, heard, octets, True, alike)
    return alike


def _last_octets(name: str) -> list[int]:
    """-1 for a name that is no MAC."""
    try:
        mac = bytes.fromhex(name.replace(":", ""))
    except ValueError:
        mac = b""
    return list(mac[1:]) if len(mac) == 6 else [-1] * 5


@kernel
def _clear_apart(
    keys: Array, postings: Array, rows: Array, heights_db: Array, verdicts: Array, offsets: Array, heard: Array,
    octets: Array, addressed: bool, alike: Array,
) -> None:  # fmt: skip
    for query in range(len(alike)):
        first = offsets[query]
        for here in range(first, offsets[query + 1]):
            for there in range(first, here):
                if not alike[query]:
                    break
                one, other, shared = _number(keys, heard[here]), _number(keys, heard[there]), 0
                for octet in range(5):
                    shared += octets[here, octet] == octets[there, octet] >= 0
                related = not addressed or shared >= _RELATED_OCTETS
                pair = (one * len(postings) + other) * 2 + related
                verdict = verdicts[pair % len(verdicts)]
                if verdict >> 1 != pair:
                    verdict = 2 * pair + (_likeness(postings, rows, heights_db, one, other, related) >= _ALIKE)
                    verdicts[pair % len(verdicts)] = verdict
                alike[query] = verdict & 1


@kernel
def _number(keys: Array, key: int) -> int:
    at = int(np.searchsorted(keys, key))
    return at if at < len(keys) and keys[at] == key else len(keys)


@kernel
def _likeness(postings: Array, rows: Array, heights_db: Array, one: int, other: int, related: bool) -> float:
    """The higher r of two: over the scans that heard both, which missed readings do not disturb; and over those that
    heard either, which also has the edge of their range."""
    both, either = np.zeros(6), np.zeros(6)
    here, there = postings[one], postings[other]
    while here < postings[one + 1] or there < postings[other + 1]:
        has_one = here < postings[one + 1] and (there == postings[other + 1] or rows[here] <= rows[there])
        has_other = there < postings[other + 1] and (here == postings[one + 1] or rows[there] <= rows[here])
        a, b = heights_db[here] if has_one else 0.0, heights_db[there] if has_other else 0.0
        _add(either, a, b)
        if has_one and has_other:
            _add(both, a, b)
        here, there = here + has_one, there + has_other
    return max(_correlation(both, related), _correlation(either, related))


@kernel
def _add(sums: Array, a: float, b: float) -> None:
    for at, term in enumerate((1.0, a, b, a * a, b * b, a * b)):
        sums[at] += term


@kernel
def _correlation(sums: Array, related: bool) -> float:
    count, shared = sums[0], _SHARED_DB**2 if related else 0.0
    if count < (1 if related else _LEAST_SCANS):
        return 1.0 if related else 0.0
    mean_a, mean_b = sums[1] / count, sums[2] / count
    variances = (sums[3] / count - mean_a**2 + shared) * (sums[4] / count - mean_b**2 + shared)
    correlation: float = (sums[5] / count - mean_a * mean_b + shared) / variances**0.5 if variances > 1e-6 else 0.0
    return correlation
