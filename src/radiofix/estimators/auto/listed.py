"""What a fix owes to ground that nobody surveyed, where the map rests on the transmitters' listed positions alone.

    radius = √(radius² + doubt²)
    x ← x + ½ (doubt / radius) (centroid − x)

The centroid weighs the floor's transmitters by their received power. It assumes nothing about path loss, so it errs in
other ways than the model does, and the middle of the two depends little on the model's constants.
"""

import math

from radiofix.estimators.estimate import Answers
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array
from radiofix.util.jit import kernel

_CENTROID_SHARE = 0.5


def apply_doubt(tile: Tile, queries: Observations, answers: Answers) -> None:
    """To calibrated answers."""
    _apply(tile.doubt_m, tile.sources, tile.survey.floors, queries, answers.wrong, answers.estimates)


@kernel
def _apply(
    doubt_m: Array, sources: Array, floors: Array, queries: Observations, wrong: Array, estimates: Array
) -> None:
    for query, estimate in enumerate(estimates):
        more_m = doubt_m[estimate["node"]] if estimate["transmitters"] else 0.0
        if not more_m:
            continue
        radius_m = math.sqrt(estimate["radius_m"] ** 2 + more_m**2)
        # A scan is bound to fit the model worse than the survey's scans fit their map.
        estimate["novelty"] *= estimate["radius_m"] / radius_m
        estimate["radius_m"] = radius_m
        total_mw = east_m = north_m = 0.0
        for at in range(queries.offsets[query], queries.offsets[query + 1]):
            entry = queries.entries[at]
            if entry["transmitter"] < len(sources) and not wrong[at]:
                source = sources[entry["transmitter"]]
                power_mw = entry["share"] * 10.0 ** (entry["rssi_dbm"] / 10) * (source["floor"] == estimate["floor"])
                total_mw += power_mw
                east_m += power_mw * (source["x_m"] - estimate["x_m"])
                north_m += power_mw * (source["y_m"] - estimate["y_m"])
        if total_mw and floors[estimate["floor"]]["mapped"]:
            estimate["x_m"] += _CENTROID_SHARE * more_m / radius_m * east_m / total_mw
            estimate["y_m"] += _CENTROID_SHARE * more_m / radius_m * north_m / total_mw
