"""How a scan differs from the node that fits it best: which readings are wrong, and whether it is from here at all.

    misfit  = 1 − L / L of a perfect fit
    novelty = misfit + 0.8 records + faded − 0.5 moved

The last three are shares of the readings, in which the loudest have most say. A record is louder than the survey ever
heard its transmitter: the device is where the survey never went. A faded reading is too weak, as through a floor. A
wrong reading that is no record would fit elsewhere on the map: its transmitter has moved, and not the device.
Where half the readings are wrong, and more than two, that last term changes its sign.
"""

import numpy as np

from radiofix.estimators.auto.scores import LEVEL_RANGE, Scan, loss_of
from radiofix.radiomap.smoothed_map import (
    ABSENT,
    MEAN,
    MEAN_FLOOR_DB,
    MEAN_STEP_DB,
    RARITY,
    RARITY_STEP,
    ROW_BYTES,
    SmoothedMap,
)
from radiofix.util.arrays import Array
from radiofix.util.jit import inner_kernel
from radiofix.util.lanes import LANES

_PER_RECORD, _PER_MOVED = 0.8, 0.5
_DEEPER_DB = 20.0  # no device hears further below the survey's weakest level
_FOCUS_DB = 14.0  # a reading this far below the loudest has 1/e of its say
_CLEAR_DB = 12.0  # a reading that is off by this much is wholly a record, or wholly faded
_NEAR_PEAK_DB = 3.0  # a record begins this far below the survey's peak, which is itself a lucky reading
_QUIET = round(MEAN_FLOOR_DB / MEAN_STEP_DB)
_SAY = np.exp(-np.arange(LEVEL_RANGE) * MEAN_STEP_DB / _FOCUS_DB)  # by steps below the loudest


@inner_kernel
def _clear(excess_db: float) -> float:
    return min(max(excess_db / _CLEAR_DB, 0.0), 1.0)


@inner_kernel
def examine(
    smoothed: SmoothedMap, heard: Array, scan: Scan, terms: Array, matches: Array, offset_db: float, out: Array,
    wrong: Array,
) -> None:  # fmt: skip
    """Write `transmitters`, `misfit` and `novelty` to `out[0]`, which has its node, and mark the `wrong` readings."""
    answer, loudest = out[0], terms[0]["level"]
    for term in terms[: len(heard)]:
        loudest, term["mean"], term["rarity"] = max(loudest, term["level"]), _QUIET, ABSENT
    for match in matches:
        start, term = match["row"] * ROW_BYTES + answer["node"] % LANES, terms[match["reading"]]
        term["rarity"] = smoothed.rows[start + RARITY]
        term["mean"] = _QUIET if term["rarity"] == ABSENT else smoothed.rows[start + MEAN]
    evidence, perfect, signs, moved, wrongs = float(answer["evidence"]), 0.0, 0.0, 0.0, 0
    says = 1.0  # one imagined reading that fits steadies a scan of few
    for at, entry in enumerate(heard):
        if not entry["share"]:
            continue
        answer["transmitters"] += 1
        transmitter, level_dbm, term = entry["transmitter"], entry["rssi_dbm"] - offset_db, terms[at]
        mean_dbm = smoothed.quiet_dbm + (term["mean"] - _QUIET) * MEAN_STEP_DB
        loss = loss_of(abs(level_dbm - mean_dbm) / MEAN_STEP_DB, scan.knee) / scan.units_a_nat
        # The whole surprise, so that sites of any temperature can be compared.
        surprise, weight, cost = term["uncut"], term["weight"], loss + term["rarity"] * RARITY_STEP
        gain = max(surprise - cost, 0.0)
        evidence += weight * (gain - max(term["surprise"] - cost, 0.0))
        # A more sensitive device hears what the survey could not, and that is held against nobody.
        if 0 < smoothed.quiet_dbm - level_dbm < _DEEPER_DB and mean_dbm < smoothed.quiet_dbm + _CLEAR_DB:
            perfect += weight * gain
            continue
        perfect += weight * surprise
        wrong[at] = surprise - loss < 0.01
        peak_dbm = smoothed.peaks_dbm[transmitter] if transmitter < len(smoothed.peaks_dbm) else 0.0
        say = entry["share"] * _SAY[loudest - term["level"]]
        signs += say * (_PER_RECORD * _clear(level_dbm - peak_dbm + _NEAR_PEAK_DB) + _clear(mean_dbm - level_dbm))
        moved += say * (gain < surprise / 4 and level_dbm < peak_dbm)
        says, wrongs = says + say, wrongs + wrong[at]
    # One or two transmitters may have moved, or a small share of many, but not half of them.
    signs += _PER_MOVED * moved * (1 if wrongs > 2 and 2 * wrongs >= answer["transmitters"] else -1)
    answer["evidence"], answer["misfit"] = evidence, min(max(1 - evidence / perfect, 0.0), 1.0)
    answer["novelty"] = answer["misfit"] + signs / says
