"""What the monitor and the operator have decided about transmitters, and a tile as seen through that.

Corrections never touch the survey or the stored tile: drop them, and the surveyed map is back.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from radiofix.model.fixes import Verdict
from radiofix.model.ids import FAMILY_BITS
from radiofix.radiomap.derived import derived
from radiofix.radiomap.patterns import with_patterns
from radiofix.radiomap.site_map import Layer
from radiofix.radiomap.smoothed_map import SmoothedMap
from radiofix.radiomap.squares import LEARNT_WIDTH, error_of, learnt_pattern, spots_of
from radiofix.radiomap.tile import Tile
from radiofix.util.arrays import Array, frozen

# How a tile treats a transmitter's readings: as `number` of its map, less `offset_db`, unless `verdict` says no.
KNOWN = np.dtype([("number", "<i4"), ("offset_db", "<f4"), ("weight", "<f4"), ("verdict", "u1")])
# A learnt pattern carries the errors of the fixes that it was learnt from.
_LEARNT_WEIGHT = 0.5


@dataclass(frozen=True, eq=False)
class Corrections:
    """For one radio of one site, by transmitter key. Compared by identity."""

    left_out: Mapping[int, Verdict] = field(default_factory=dict)
    offsets_db: Mapping[int, float] = field(default_factory=dict)
    patterns: Mapping[int, Array] = field(default_factory=dict)  # learnt squares, in place of the survey's pattern
    predecessors: Mapping[int, int] = field(default_factory=dict)  # whose surveyed pattern serves instead
    gone: Set[int] = frozenset()  # not missed where they are silent, and still of use if they are heard
    groups: Mapping[int, int] = field(default_factory=dict)  # equal for the addresses of one router

    @cached_property
    def unlearnt(self) -> "Corrections":
        """The same, leaving out what was learnt: only the survey decides where a scan is."""
        if not (self.patterns or self.predecessors):
            return self
        left_out = dict.fromkeys([*self.patterns, *self.predecessors], Verdict.MOVED) | dict(self.left_out)
        return replace(self, left_out=left_out, patterns={}, predecessors={})


NO_CORRECTIONS = Corrections()


@dataclass(frozen=True, slots=True)
class View:
    """`known[i]` says what to do with a reading of `keys[i]`. Learnt transmitters are numbered after the survey's."""

    smoothed: SmoothedMap
    keys: Array
    known: Array
    routers: Array  # by number

    def of(self, tile: Tile) -> Tile:
        return tile if self.smoothed is tile.smoothed else replace(tile, smoothed=self.smoothed)


def rerouted(layer: Layer, corrections: Corrections) -> Layer:
    """What has moved no longer draws scans to the tile where it was surveyed."""
    if len(layer.tiles) == 1 or not corrections.unlearnt.left_out:
        return layer
    index, keys = layer.index, np.array(list(corrections.unlearnt.left_out), np.int64)
    shares = index.shares.copy()
    firsts, ends = (index.keys.searchsorted(keys, side).tolist() for side in ("left", "right"))
    for first, end in zip(firsts, ends, strict=True):
        shares[first:end] *= 1e-3
    return replace(layer, index=index._replace(shares=frozen(shares)))


def view_of(tile: Tile, corrections: Corrections) -> View:
    # A view lasts as long as both its tile and its corrections.
    views: WeakKeyDictionary[Corrections, View] = derived(tile, "views", WeakKeyDictionary)
    view = views.get(corrections)
    if view is None:
        view = views[corrections] = _view(tile, corrections)
    return view


def routers_of(tile: Tile, groups: Mapping[int, int], added: Sequence[int] = ()) -> Array:
    """For each surveyed transmitter and each added key, the number of one that stands for its router.

    The operator's groups know best. What the survey never heard is grouped by its address alone.
    """
    if not (groups or added):
        return tile.routers
    keys, labels = tile.survey.keys.tolist(), [-1 - router for router in tile.routers.tolist()]
    families = dict(zip((key >> FAMILY_BITS for key in keys), labels, strict=True))
    labels += [families.get(key >> FAMILY_BITS, key >> FAMILY_BITS) for key in added]
    labels = [groups.get(key, label) for key, label in zip([*keys, *added], labels, strict=True)]
    _, firsts, numbers = np.unique(labels, return_index=True, return_inverse=True)
    return frozen(firsts[numbers].astype(np.int32))


def routers_in(tile: Tile, corrections: Corrections) -> Array:
    """By the numbers of the view."""
    return view_of(tile, corrections).routers


def reaches(tile: Tile, pattern: Array) -> bool:
    """Whether any of a learnt pattern lies on the tile."""
    spots, extent = spots_of(tile, pattern[pattern["rate"] > 0]), derived(tile, "extent", lambda: _extent(tile))
    inside = [(spots[axis] >= low_m) & (spots[axis] <= high_m) for axis, (low_m, high_m) in extent.items()]
    return bool((inside[0] & inside[1] & (spots["floor"] >= 0)).any())


def _extent(tile: Tile) -> dict[str, tuple[float, float]]:
    return {axis: (tile.smoothed.spots[axis].min(), tile.smoothed.spots[axis].max()) for axis in ("x_m", "y_m")}


def _view(tile: Tile, corrections: Corrections) -> View:
    surveyed = tile.survey.keys
    numbers = {key: number for number, key in enumerate(surveyed.tolist())}
    learnt = [key for key, squares in corrections.patterns.items() if reaches(tile, squares)]
    heirs = {key: numbers[before] for key, before in corrections.predecessors.items() if before in numbers}
    keys = np.union1d(surveyed, np.array([*learnt, *heirs], np.int64))
    known = np.zeros(len(keys), KNOWN)
    known["number"], known["weight"], known["verdict"] = surveyed.searchsorted(keys), 1, Verdict.USED
    concerned = {*corrections.unlearnt.left_out, *corrections.offsets_db, *corrections.gone}
    if not (learnt or heirs) and concerned.isdisjoint(numbers):
        return View(tile.smoothed, surveyed, frozen(known), routers_of(tile, corrections.groups))

    listed, here = keys.tolist(), {*learnt, *heirs}
    left_out = {key: verdict for key, verdict in corrections.unlearnt.left_out.items() if key not in here}
    gone = corrections.gone & numbers.keys()
    left_out |= dict.fromkeys(gone & set(corrections.predecessors.values()), Verdict.GONE)
    known["verdict"] = [left_out.get(key, Verdict.USED) for key in listed]
    known["offset_db"] = [corrections.offsets_db.get(key, 0.0) for key in listed]
    known["number"][keys.searchsorted(list(heirs))] = list(heirs.values())
    # Numbers after the survey's: for each learnt pattern, and for whatever has handed its own number on.
    added = learnt + [key for key in surveyed[list(heirs.values())].tolist() if key in left_out]
    known["number"][keys.searchsorted(added)] = len(surveyed) + np.arange(len(added))
    known["weight"][keys.searchsorted(learnt)] = _LEARNT_WEIGHT
    dropped = np.setdiff1d(np.arange(len(surveyed)), known["number"][known["verdict"] == Verdict.USED])
    width_m, nodes = LEARNT_WIDTH * error_of(tile), tile.smoothed.spots
    patterns = (
        (number, *learnt_pattern(squares, spots_of(tile, squares), nodes, width_m, False))
        for number, squares in enumerate(map(corrections.patterns.__getitem__, learnt), len(surveyed))
    )
    excused = [numbers[key] for key in gone - left_out.keys()]
    corrected = with_patterns(tile.smoothed, dropped, excused, patterns, len(surveyed) + len(added))
    return View(corrected, frozen(keys), frozen(known), routers_of(tile, corrections.groups, added))
