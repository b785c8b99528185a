"""The Wi-Fi, cell and BLE modules: one class, since they differ only in their maps and thresholds."""

import math

import numpy as np

from radiofix.estimators.calibration import allowance, radius_m
from radiofix.estimators.doubt import PER_ALLOWANCE, REFUSAL
from radiofix.estimators.estimate import NEAREST, REDUCTIONS, Estimator
from radiofix.estimators.fitting import estimator_for
from radiofix.integrity.outliers import estimate_robustly
from radiofix.integrity.vote import vote
from radiofix.model.arrays import Array, owners_of
from radiofix.model.fixes import Fixes, Reason, Verdict, position_of
from radiofix.model.frames import unproject
from radiofix.model.ids import KIND_SHIFT, KINDS, Radio
from radiofix.model.jit import kernel
from radiofix.model.options import Options
from radiofix.model.scans import Frame, Scans
from radiofix.model.schema import Neighbour
from radiofix.positioning.queries import NO_TILE, route, select
from radiofix.positioning.quorum import short_of_routers
from radiofix.radiomap.corrections import NO_CORRECTIONS, Corrections, rerouted, routers_in, view_of
from radiofix.radiomap.freshness import fresh_readings
from radiofix.radiomap.site_map import Layer
from radiofix.radiomap.tile import Tile
from radiofix.radiomap.tiling import homes_of

_RANKS = {Radio.WIFI: 20, Radio.BLE: 30, Radio.CELL: 40}
# The cascade wants three transmitters 10 dB above the weakest level that their technology reports.
_ENOUGH = 3
_THRESHOLDS_DBM = {"wifi": -90, "ble": -90, "gsm": -103, "wcdma": -111, "lte": -130, "nr": -146}
_THRESHOLD_BY_KIND = np.array([_THRESHOLDS_DBM.get(kind, 0) for kind in KINDS])
_EXPLAINED_NEIGHBOURS = 5
_OUTSIDE = int(Reason.OUTSIDE_SURVEY)
# Cells are heard far beyond a survey, so a scan of them that fits poorly may be far from every surveyed spot.
_CELL_SLACK, _CELL_GROWTH, _CELL_MOST = 0.05, 8.0, 6.0
_INCONSISTENT = int(Verdict.INCONSISTENT)


class RadioModule:
    def __init__(self, radio: Radio, layer: Layer, corrections: Corrections = NO_CORRECTIONS) -> None:
        self.name, self.rank = radio.label, _RANKS[radio]
        self._radio, self._layer, self._corrections = radio, rerouted(layer, corrections), corrections

    def locate(self, scans: Scans, options: Options) -> Fixes:
        fixes = Fixes.blank(scans)
        self._answer(fixes, options)
        return fixes

    def nearest(self, scan: Scans, options: Options) -> tuple[Neighbour, ...]:
        """The reference points that weigh most in one scan's fix."""
        fixes = Fixes.blank(scan)
        (number,) = self._answer(fixes, options).tolist()
        if number == NO_TILE:
            return ()
        tile = self._layer.tiles[number]()
        estimator, nearest = self._locate_in(tile, np.arange(1), fixes, options, _EXPLAINED_NEIGHBOURS)
        return tuple(_neighbour(tile, estimator.spots[at], weight) for at, weight in nearest[0].tolist() if weight)

    def _answer(self, fixes: Fixes, options: Options) -> Array:
        """Returns each scan's tile."""
        scans, layer = fixes.queries, self._layer
        numbers = route(scans, self._radio, layer, fixes.rows)
        if options.policy == "cascade":
            too_few = (numbers != NO_TILE) & (self._strong_count(scans) < _ENOUGH) & (not options.always)
            numbers[too_few], fixes.rows["reason"][too_few] = NO_TILE, Reason.TOO_FEW_TRANSMITTERS
        self._locate_by_tile(numbers, fixes, options)
        if len(layer.tiles) == 1:
            return numbers
        # Transmitters that are heard from afar can pick a tile that ends short of the device. Its answer then lies
        # in its border, and the tile that is at home there gives a better one.
        homes = homes_of(fixes.rows, numbers, layer.homes.keys, layer.homes.owners)
        self._locate_by_tile(np.where(homes == numbers, NO_TILE, homes), fixes, options)
        return homes

    def _locate_by_tile(self, numbers: Array, fixes: Fixes, options: Options) -> None:
        for number in set(numbers.tolist()) - {NO_TILE}:
            self._locate_in(self._layer.tiles[number](), (numbers == number).nonzero()[0], fixes, options, 0)

    def _strong_count(self, scans: Scans) -> Array:
        strong = scans.readings["rssi_dbm"] > _THRESHOLD_BY_KIND[scans.readings["key"] >> KIND_SHIFT]
        return np.bincount(owners_of(scans.offsets), strong & fresh_readings(scans, self._radio), len(scans))

    def _locate_in(
        self, tile: Tile, which: Array, fixes: Fixes, options: Options, neighbours: int
    ) -> tuple[Estimator, Array]:
        survey = tile.survey
        # Learnt patterns are part of the smoothed map, which only `auto` reads.
        smoothed = options.method == "auto" and not options.vote
        corrections = self._corrections if smoothed else self._corrections.unlearnt
        view = view_of(tile, corrections)
        queries, sources = select(fixes, which, self._radio, view, options.always)
        if options.vote:
            erroneous = vote(tile, self._radio, queries, options)
            fixes.verdicts[sources[erroneous]] = Verdict.VOTE
            queries = queries.without(erroneous)
        estimator = estimator_for(view.of(tile), self._radio, options)
        nearest, reduction = np.zeros((len(which), max(neighbours, 1)), NEAREST), REDUCTIONS[options.reduction]
        if options.method == "auto" and self._radio is not Radio.CELL:
            estimates, wrong = estimate_robustly(view.field, estimator, queries, reduction, nearest)
            fixes.verdicts[sources[wrong]] = _INCONSISTENT
        else:
            estimates = estimator.estimate(queries, reduction, nearest)
        if options.min_routers > 1 and self._radio is not Radio.CELL:
            routers = routers_in(tile, corrections)
            too_few = short_of_routers(
                view.field,
                routers,
                queries,
                estimator.spots,
                nearest,
                options.min_routers,
                tile,
                fixes.queries,
                sources,
            )
            if too_few.any():
                fixes.rows["reason"][which[too_few & (np.diff(queries.offsets) > 0)]] = Reason.TOO_FEW_TRANSMITTERS
                estimates["transmitters"][too_few] = nearest["weight"][too_few] = 0
                # Which readings went against the fix would be a clue to where it was.
                theirs = sources[too_few[owners_of(queries.offsets)]]
                fixes.verdicts[theirs[fixes.verdicts[theirs] == _INCONSISTENT]] = Verdict.USED
        calibration = estimator.calibration
        _write(
            estimates, which, survey.levels, survey.places, survey.basis, tile.frame == Frame.WGS84,
            calibration.radius_scale, calibration.radius_floor_m, calibration.weak_evidence,
            calibration.usual_misfit, calibration.usual_count, self._radio is Radio.CELL,
            calibration.strangest, not options.always, fixes.rows,
        )  # fmt: skip
        fixes.texts.update(tile.texts)
        return estimator, nearest


def _neighbour(tile: Tile, spot: Array, weight: float) -> Neighbour:
    survey = tile.survey
    level = survey.levels[spot["level"]]
    coordinates = (np.nan,) * 4
    if level["mapped"]:
        coordinates = _coordinates(survey.basis, tile.frame == Frame.WGS84, float(spot["x_m"]), float(spot["y_m"]))
    labels = (tile.texts.get(int(key)) for key in (level["floor"], level["building"], survey.places[spot["place"]]))
    return Neighbour(position_of(*coordinates, *labels), round(weight, 4))


@kernel
def _coordinates(basis: Array, geographic: bool, x_m: float, y_m: float) -> tuple[float, float, float, float]:
    """x_m, y_m, lat and lon of a spot in a tile."""
    if geographic:
        lat, lon = unproject(basis, x_m, y_m)
        return np.nan, np.nan, lat, lon
    return basis[0, 2] + x_m, basis[1, 2] + y_m, np.nan, np.nan


@kernel
def _write(
    estimates: Array, which: Array, levels: Array, places: Array, basis: Array, geographic: bool,
    radius_scale: float, radius_floor_m: float, weak_evidence: float, usual_misfit: float, usual_count: float,
    far_reaching: bool, strangest: float, refusing: bool, fixes: Array,
) -> None:  # fmt: skip
    for query in range(len(which)):
        estimate, fix = estimates[query], fixes[which[query]]
        used = estimate["transmitters"]
        if not used:
            continue
        level = levels[estimate["level"]]
        excused = allowance(estimate, usual_count)
        if usual_count and estimate["evidence"]:
            fix["novelty"] = math.exp((estimate["strangeness"] - strangest - PER_ALLOWANCE * excused) / REFUSAL)
        fix["reason"] = _OUTSIDE if refusing and fix["novelty"] > 1 else 0
        fix["transmitters"], fix["evidence"] = used, estimate["evidence"]
        fix["confident"] = used >= _ENOUGH and estimate["evidence"] >= weak_evidence * used
        fix["building"], fix["floor"], fix["place"] = level["building"], level["floor"], places[estimate["place"]]
        if fix["place"]:
            fix["place_probability"] = estimate["place_probability"]
        if fix["floor"]:
            fix["floor_probability"] = estimate["level_probability"]
        if level["mapped"]:
            x_m, y_m, lat, lon = _coordinates(basis, geographic, float(estimate["x_m"]), float(estimate["y_m"]))
            fix["x_m"], fix["y_m"], fix["lat"], fix["lon"] = x_m, y_m, lat, lon
            fix["radius_m"] = radius_m(estimate, radius_scale, radius_floor_m, usual_misfit, usual_count)
            excess = estimate["misfit"] - usual_misfit - excused - _CELL_SLACK
            if far_reaching and excess > 0:
                fix["radius_m"] *= min(math.exp(_CELL_GROWTH * excess), _CELL_MOST)
