"""The Wi-Fi, cell, BLE and UWB modules: one class, since they differ only in their maps and thresholds."""

import numpy as np

from radiofix.estimators.auto.listed import apply_doubt
from radiofix.estimators.auto.ranges import apply_ranges
from radiofix.estimators.classic.vote import vote
from radiofix.estimators.estimate import Answers
from radiofix.estimators.methods import METHODS, reads_survey
from radiofix.model.fixes import NODES, Fixes, Reason, Verdict, position_of
from radiofix.model.frames import unproject
from radiofix.model.ids import KIND_SHIFT, KINDS, Radio
from radiofix.model.options import Options
from radiofix.model.scans import Frame, Scans
from radiofix.model.structs import Neighbour, Position
from radiofix.positioning.queries import NO_TILE, route, select
from radiofix.positioning.quorum import short_of_routers
from radiofix.radiomap.corrections import NO_CORRECTIONS, Corrections, rerouted, routers_in, view_of
from radiofix.radiomap.freshness import fresh_readings
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.site_map import Layer
from radiofix.radiomap.tile import Tile
from radiofix.radiomap.tile_plan import homes_of
from radiofix.util.arrays import Array, owners_of
from radiofix.util.jit import kernel

_RANKS = {Radio.UWB: 15, Radio.WIFI: 20, Radio.BLE: 30, Radio.CELL: 40}
# The cascade wants three transmitters 10 dB above the weakest level that their technology reports.
_ENOUGH = 3
_THRESHOLDS_DBM = {"wifi": -90, "ble": -90, "gsm": -103, "wcdma": -111, "lte": -130, "nr": -146, "uwb": -160}
_THRESHOLD_BY_KIND = np.array([_THRESHOLDS_DBM.get(kind, 0) for kind in KINDS])
_EXPLAINED_NEIGHBOURS = 5
_OUTSIDE = int(Reason.OUTSIDE_SURVEY)
_WGS84 = Frame.WGS84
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
        tile, answers = self._locate_in(number, np.array([number]), fixes, options, _EXPLAINED_NEIGHBOURS)
        return tuple(
            Neighbour(position_at(tile, answers.spots[at]), round(weight, 4))
            for at, weight in answers.nearest[0].tolist()
            if weight
        )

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
        for number in set(numbers.tolist()):
            if number != NO_TILE:
                self._locate_in(number, numbers, fixes, options, 0)

    def _strong_count(self, scans: Scans) -> Array:
        strong = scans.readings["rssi_dbm"] > _THRESHOLD_BY_KIND[scans.readings["key"] >> KIND_SHIFT]
        return np.bincount(owners_of(scans.offsets), strong & fresh_readings(scans, self._radio), len(scans))

    def _locate_in(
        self, number: int, numbers: Array, fixes: Fixes, options: Options, neighbours: int
    ) -> tuple[Tile, Answers]:
        tile, smoothed = self._layer.tiles[number](), not reads_survey(options)
        # Learnt patterns are part of the smoothed map alone.
        corrections = self._corrections if smoothed else self._corrections.unlearnt
        view = view_of(tile, corrections)
        queries, which, sources = select(fixes, numbers, number, self._radio, view, options.always)
        if options.vote:
            erroneous = vote(tile, self._radio, queries, options)
            fixes.verdicts[sources[erroneous]] = Verdict.VOTE
            queries = queries.without(erroneous)
        corrected, guarded = view.of(tile), options.min_routers > 1 and self._radio is not Radio.CELL
        # A track takes in the likeliest nodes, unless ranges have overruled them.
        posterior = smoothed and not (neighbours or len(corrected.ranges.anchors))
        neighbours = NODES if posterior else neighbours or int(guarded)
        answers = METHODS[options.method].estimate(corrected, self._radio, queries, options, neighbours)
        if smoothed:
            _add_positions(corrected, queries, fixes.queries.readings, sources, answers)
        if guarded:
            routers = routers_in(tile, corrections)
            too_few = short_of_routers(
                corrected, routers, queries, answers, options.min_routers, fixes.queries, sources
            )
            if np.count_nonzero(too_few):
                fixes.rows["reason"][which[too_few & (np.diff(queries.offsets) > 0)]] = Reason.TOO_FEW_TRANSMITTERS
                answers.estimates["transmitters"][too_few] = answers.nearest["weight"][too_few] = 0
                # Which readings went against the fix would be a clue to where it was.
                answers.wrong[too_few[owners_of(queries.offsets)]] = False
        survey = tile.survey
        _write(
            *answers, survey.floors, survey.places, survey.basis, tile.frame == _WGS84, options.always, posterior,
            which, sources, fixes.rows, fixes.verdicts,
        )  # fmt: skip
        fixes.texts.update(tile.texts)
        return tile, answers


def _add_positions(tile: Tile, queries: Observations, readings: Array, sources: Array, answers: Answers) -> None:
    """What knowing where transmitters stand adds to a fix: doubt where nobody surveyed, and the ranges."""
    if len(tile.doubt_m):
        apply_doubt(tile, queries, answers)
    if len(tile.ranges.anchors):
        apply_ranges(tile, queries, readings, sources, answers.estimates)


def position_at(tile: Tile, spot: Array) -> Position:
    survey = tile.survey
    floor = survey.floors[spot["floor"]]
    coordinates = (np.nan,) * 4
    if floor["mapped"]:
        coordinates = _coordinates(survey.basis, tile.frame == _WGS84, float(spot["x_m"]), float(spot["y_m"]))
    labels = (tile.texts.get(int(key)) for key in (floor["floor"], floor["building"], survey.places[spot["place"]]))
    return position_of(*coordinates, *labels)


@kernel
def _coordinates(basis: Array, geographic: bool, x_m: float, y_m: float) -> tuple[float, float, float, float]:
    """x_m, y_m, lat and lon of a spot in a tile."""
    if geographic:
        lat, lon = unproject(basis, x_m, y_m)
        return np.nan, np.nan, lat, lon
    return basis[0, 2] + x_m, basis[1, 2] + y_m, np.nan, np.nan


@kernel
def _write(
    estimates: Array, wrong: Array, nearest: Array, spots: Array, floors: Array, places: Array, basis: Array,
    geographic: bool, always: bool, posterior: bool, which: Array, sources: Array, fixes: Array, verdicts: Array,
) -> None:  # fmt: skip
    for at in range(len(wrong)):
        if wrong[at]:
            verdicts[sources[at]] = _INCONSISTENT
    for query, estimate in enumerate(estimates):
        if not estimate["transmitters"]:
            continue
        fix, floor = fixes[which[query]], floors[estimate["floor"]]
        fix["reason"] = _OUTSIDE if estimate["novelty"] > 1 and not always else 0
        fix["transmitters"], fix["confident"] = estimate["transmitters"], estimate["confident"]
        fix["evidence"], fix["novelty"] = estimate["evidence"], estimate["novelty"]
        fix["offset_db"] = estimate["offset_db"]
        fix["building"], fix["floor"], fix["place"] = floor["building"], floor["floor"], places[estimate["place"]]
        if fix["place"]:
            fix["place_probability"] = estimate["place_probability"]
        if fix["floor"]:
            fix["floor_probability"] = estimate["floor_probability"]
        if floor["mapped"]:
            x_m, y_m, lat, lon = _coordinates(basis, geographic, float(estimate["x_m"]), float(estimate["y_m"]))
            fix["x_m"], fix["y_m"], fix["lat"], fix["lon"], fix["radius_m"] = x_m, y_m, lat, lon, estimate["radius_m"]
        for rank in range(NODES):
            fix["node_shares"][rank] = 0
            if posterior:
                near = nearest[query, rank]
                spot = spots[near["spot"]]
                fix["node_offsets"][rank] = complex(spot["x_m"] - estimate["x_m"], spot["y_m"] - estimate["y_m"])
                fix["node_shares"][rank] = near["weight"] if floors[spot["floor"]]["mapped"] else 0
