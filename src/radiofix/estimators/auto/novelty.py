"""How a scan differs from the node that fits it best: which readings are wrong, and whether it is from here at all.

    misfit  = 1 − L / L of a perfect fit
    novelty = misfit + 0.8 records + faded − 0.5 moved

The last three are shares of the readings, in which the loudest have most say. A record is louder than the survey ever
heard its transmitter: the device is where the survey never went. A faded reading is too weak, as through a floor. A
wrong reading that is no record would fit elsewhere on the map: its transmitter has moved, and not the device.
Where half the readings are wrong, and more than two, that last term changes its sign.
"""

import math

from radiofix.estimators.auto.scores import Scan, gain_of
from radiofix.radiomap.smoothed_map import MEAN_STEP_DB, RARITY_STEP, SmoothedMap, expected_at
from radiofix.util.arrays import Array
from radiofix.util.jit import inner_kernel

_PER_RECORD, _PER_MOVED = 0.8, 0.5
_DEEPER_DB = 20.0  # no device hears further below the survey's weakest level
_FOCUS_DB = 14.0  # a reading this far below the loudest has 1/e of its say
_CLEAR_DB = 12.0  # a reading that is off by this much is wholly a record, or wholly faded
_NEAR_PEAK_DB = 3.0  # a record begins this far below the survey's peak, which is itself a lucky reading


@inner_kernel
def _clear(excess_db: float) -> float:
    return min(max(excess_db / _CLEAR_DB, 0.0), 1.0)


@inner_kernel
def examine(
    smoothed: SmoothedMap, heard: Array, scan: Scan, terms: Array, offset_db: float, out: Array, wrong: Array
) -> None:
    """Write `transmitters`, `misfit` and `novelty` to `out[0]`, which has its node, and mark the `wrong` readings."""
    answer, loudest_dbm = out[0], -1e9
    for entry in heard:
        loudest_dbm = max(loudest_dbm, entry["rssi_dbm"])
    evidence, perfect, signs, moved, wrongs = float(answer["evidence"]), 0.0, 0.0, 0.0, 0
    says = 1.0  # one imagined reading that fits steadies a scan of few
    for at, entry in enumerate(heard):
        if not entry["share"]:
            continue
        answer["transmitters"] += 1
        transmitter, level_dbm, weight = entry["transmitter"], entry["rssi_dbm"] - offset_db, terms[at]["weight"]
        rarity, mean_dbm = expected_at(smoothed, transmitter, answer["node"])
        # The whole surprise, so that sites of any temperature can be compared.
        surprise, residual = terms[at]["uncut"], (level_dbm - mean_dbm) / MEAN_STEP_DB
        gain = gain_of(scan, surprise, rarity / RARITY_STEP, residual)
        evidence += weight * (gain - gain_of(scan, terms[at]["surprise"], rarity / RARITY_STEP, residual))
        # A more sensitive device hears what the survey could not, and that is held against nobody.
        if 0 < smoothed.quiet_dbm - level_dbm < _DEEPER_DB and mean_dbm < smoothed.quiet_dbm + _CLEAR_DB:
            perfect += weight * gain
            continue
        perfect += weight * surprise
        wrong[at] = gain_of(scan, surprise, 0.0, residual) < 0.01
        peak_dbm = smoothed.peaks_dbm[transmitter] if transmitter < len(smoothed.peaks_dbm) else 0.0
        say = entry["share"] * math.exp((entry["rssi_dbm"] - loudest_dbm) / _FOCUS_DB)
        signs += say * (_PER_RECORD * _clear(level_dbm - peak_dbm + _NEAR_PEAK_DB) + _clear(mean_dbm - level_dbm))
        moved += say * (gain < surprise / 4 and level_dbm < peak_dbm)
        says, wrongs = says + say, wrongs + wrong[at]
    # One or two transmitters may have moved, or a small share of many, but not half of them.
    signs += _PER_MOVED * moved * (1 if wrongs > 2 and 2 * wrongs >= answer["transmitters"] else -1)
    answer["evidence"], answer["misfit"] = evidence, min(max(1 - evidence / perfect, 0.0), 1.0)
    answer["novelty"] = answer["misfit"] + signs / says
