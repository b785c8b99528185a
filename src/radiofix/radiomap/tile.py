"""A tile: everything needed to locate with one radio in one area. It is immutable and swapped in whole."""

import dataclasses
from typing import Any

from msgspec import Struct

from radiofix.model.arrays import Array
from radiofix.model.scans import Frame
from radiofix.radiomap.field import Field
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.packing import pack, unpack
from radiofix.radiomap.survey import Survey

# Raise this whenever a tile's layout or contents, the tiling or the tuning change: stored maps are then rebuilt.
MAP_FORMAT = 7


class Calibration(Struct, frozen=True):
    """What held-out survey scans showed. A usual scan's radius is `radius_scale * (spread_m + radius_floor_m)`."""

    radius_scale: float
    radius_floor_m: float
    weak_evidence: float = 0.0  # for each transmitter; few scans from inside the survey have less
    held_out: int = 0  # 0 where the survey was too small, and defaults apply
    mean_error_m: float | None = None
    # Two medians. A count of 0 says that they and the limit after them are not known.
    usual_count: float = 0.0
    usual_misfit: float = 0.0
    strangest: float = 0.0  # a stranger scan is from beyond the survey


class Tuning(Struct, frozen=True):
    """The parameters of `auto` for one radio in one region."""

    width_m: float
    temperature: float
    calibration: Calibration
    blend: float = 0.0  # how far a fix moves toward the middle of its transmitters


class _Header(Struct):
    frame: Frame
    tuning: Tuning
    texts: dict[int, str]
    quiet_dbm: float


_SURVEY_ARRAYS = ("keys", "spots", "groups", "accuracy_m", "levels", "places", "basis")
_FIELD_ARRAYS = Field._fields[:-2]


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Tile:
    frame: Frame
    survey: Survey
    field: Field
    routers: Array  # for each transmitter, the one that stands for its router
    tuning: Tuning
    texts: dict[int, str]  # of its buildings, floors and places

    def __reduce__(self) -> tuple[Any, ...]:
        return Tile.from_buffer, (self.to_bytes(),)

    def to_bytes(self) -> bytes:
        arrays = {f"survey.{name}": getattr(self.survey, name) for name in _SURVEY_ARRAYS}
        arrays |= {f"scans.{name}": array for name, array in self.survey.scans._asdict().items()}
        arrays |= {f"field.{name}": getattr(self.field, name) for name in _FIELD_ARRAYS}
        arrays["routers"] = self.routers
        return pack(_Header(self.frame, self.tuning, self.texts, self.field.quiet_dbm), arrays)

    @classmethod
    def from_buffer(cls, buffer: Any) -> "Tile":
        header, arrays = unpack(buffer, _Header)
        scans = Observations(*(arrays[f"scans.{name}"] for name in Observations._fields))
        survey = Survey(scans=scans, **{name: arrays[f"survey.{name}"] for name in _SURVEY_ARRAYS})
        parts = [arrays[f"field.{name}"] for name in _FIELD_ARRAYS]
        field = Field._make([*parts, header.quiet_dbm, header.tuning.width_m])
        return cls(header.frame, survey, field, arrays["routers"], header.tuning, header.texts)
