"""Scans as the matrices that other people's methods take: levels in, and metres on a plane out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from radiofix.errors import FrameError, InputError
from radiofix.model.frames import Plane
from radiofix.model.scans import Frame, Scans
from radiofix.util.arrays import Array, owners_of


@dataclass(frozen=True, slots=True)
class Features:
    """Taken from the survey alone, so that nothing about the test scans leaks into a fit."""

    keys: Array  # the transmitter of each column
    unheard_dbm: float  # 1 dB below the weakest level
    frame: Frame
    plane: Plane | None  # for a survey in degrees

    @classmethod
    def of(cls, survey: Scans) -> Self:
        rows = survey.rows
        if not len(survey.readings) or (rows["frame"] == Frame.NONE).any():
            raise InputError("another method needs a survey with readings, and with coordinates for every scan")
        plane = Plane.around(rows["north"], rows["east"]) if survey.frame == Frame.WGS84 else None
        return cls(np.unique(survey.readings["key"]), float(survey.readings["rssi_dbm"].min()) - 1, survey.frame, plane)

    def above_unheard_db(self, scans: Scans) -> Any:
        """A sparse array (scans, transmitters), in which a transmitter that was not heard is 0."""
        from scipy.sparse import csr_array

        known = np.isin(scans.readings["key"], self.keys)
        readings = scans.readings[known]
        levels_db = np.maximum(readings["rssi_dbm"].astype(np.float64) - self.unheard_dbm, 0)
        where = owners_of(scans.offsets)[known].astype(np.int32), self.keys.searchsorted(readings["key"]).astype("i4")
        return csr_array((levels_db, where), (len(scans), len(self.keys)))

    def levels_dbm(self, scans: Scans) -> Array:
        """Shape (scans, transmitters)."""
        levels: Array = self.above_unheard_db(scans).toarray()
        levels += self.unheard_dbm
        return levels

    def xy_m(self, scans: Scans) -> Array:
        """The true positions, of shape (scans, 2)."""
        if (scans.rows["frame"] != self.frame).any():
            raise FrameError(f"every scan must give its position as the survey does, in {self.frame.description}")
        east, north = scans.rows["east"], scans.rows["north"]
        return np.column_stack(self.plane.to_local(north, east) if self.plane else (east, north))

    def coordinates(self, xy_m: Array) -> dict[str, Array]:
        """Back in the survey's frame, under the names of a fix's fields."""
        if self.plane:
            return dict(zip(("lat", "lon"), self.plane.to_wgs84(xy_m[:, 0], xy_m[:, 1]), strict=True))
        return {"x_m": xy_m[:, 0], "y_m": xy_m[:, 1]}
