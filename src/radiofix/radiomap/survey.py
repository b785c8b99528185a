"""One radio's survey within one tile, on a plane, with its labels numbered."""

from dataclasses import dataclass, replace

import numpy as np

from radiofix.model.frames import Plane
from radiofix.model.ids import Radio
from radiofix.model.scans import Frame, Scans
from radiofix.radiomap.freshness import fresh_readings
from radiofix.radiomap.groups import holdout_groups
from radiofix.radiomap.observations import Observations, single_readings
from radiofix.util.arrays import Array, frozen, group_by, keep_values, rank_in_group

# Metres from the tile's origin, with indices into `Survey.floors` and `Survey.places`.
# A scan that has only a place has no coordinates: its x_m runs from 0 to 1 through that place's scans.
SPOT = np.dtype([("x_m", "<f4"), ("y_m", "<f4"), ("floor", "<i4"), ("place", "<i4")])
# A floor of a building, or (`mapped` false) a place known only by name.
FLOOR = np.dtype([("building", "<i8"), ("floor", "<i8"), ("mapped", "<i8")])


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Survey:
    """Scan i was taken at `spots[i]`, heard row i of `scans`, and is held out with `groups[i]`."""

    keys: Array  # of the transmitters, sorted
    scans: Observations
    spots: Array
    groups: Array
    accuracy_m: Array  # of each position that a GNSS fix gave; 0 for the others
    floors: Array
    places: Array  # keys; the first is 0, for no place
    basis: Array  # a WGS 84 tile's `Plane.basis`; a local tile's origin is in the last column

    def take(self, rows: Array) -> "Survey":
        spots, groups, accuracy_m = frozen(self.spots[rows]), self.groups[rows], self.accuracy_m[rows]
        return replace(self, scans=self.scans.take(rows), spots=spots, groups=groups, accuracy_m=accuracy_m)

    @property
    def mapped(self) -> Array:
        """Which scans have coordinates."""
        mask: Array = self.floors["mapped"][self.spots["floor"]] != 0
        return mask


def survey_of(scans: Scans, radio: Radio, leading: int = 0) -> Survey | None:
    """From the labelled scans that listened to `radio`; None if they heard nothing.

    If any of so many `leading` scans has coordinates, those alone set the origin.
    """
    listened = scans.labelled & (scans.rows["scanned"] & radio.bit != 0)
    if not listened.all():
        scans = scans[listened]
    fresh = fresh_readings(scans, radio)
    if not fresh.any():
        return None
    heard = scans.readings["key"][fresh]
    keys = np.unique(heard)
    rows = scans.rows
    observed = single_readings(
        keep_values(scans.offsets, fresh), keys.searchsorted(heard), scans.readings["rssi_dbm"][fresh], rows["partial"]
    )
    mapped = rows["frame"] != Frame.NONE
    spots = np.zeros(len(scans), SPOT)
    firsts, spots["floor"] = group_by(rows["building"], rows["floor"], np.where(mapped, 0, rows["place"]))
    floors = np.empty(len(firsts), FLOOR)
    floors["building"], floors["floor"] = rows["building"][firsts], rows["floor"][firsts]
    floors["mapped"] = mapped[firsts]
    places = np.union1d([0], rows["place"])
    spots["place"] = places.searchsorted(rows["place"])
    spots["x_m"] = rank_in_group(spots["floor"]) / np.bincount(spots["floor"])[spots["floor"]]
    basis, spots["x_m"][mapped], spots["y_m"][mapped] = _flatten(
        rows[mapped], scans.frame, int(mapped[:leading].sum()) or None
    )
    from_gnss = (rows["north"] == rows["gnss_lat"]) & (rows["east"] == rows["gnss_lon"])
    accuracy_m = np.where(from_gnss, np.nan_to_num(rows["gnss_accuracy_m"]), 0).astype(np.float32)
    groups = holdout_groups(scans)
    return Survey(frozen(keys), observed, frozen(spots), groups, accuracy_m, frozen(floors), frozen(places), basis)


def _flatten(rows: Array, frame: Frame, leading: int | None) -> tuple[Array, Array, Array]:
    east, north = rows["east"], rows["north"]
    if frame == Frame.WGS84:
        plane = Plane.around(north[:leading], east[:leading])
        return plane.basis, *plane.to_local(north, east)
    basis = np.eye(3)
    if len(rows):
        basis[:2, 2] = np.floor(east[:leading].min()), np.floor(north[:leading].min())
    return frozen(basis), east - basis[0, 2], north - basis[1, 2]
