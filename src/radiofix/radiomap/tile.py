"""A tile: everything needed to locate with one radio in one area. It is immutable and swapped in whole."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from radiofix.model.scans import Frame
from radiofix.radiomap.noise import NoiseModel
from radiofix.radiomap.observations import Observations
from radiofix.radiomap.prior.range_map import NO_RANGES, RangeMap
from radiofix.radiomap.prior.sources import NO_SOURCES
from radiofix.radiomap.smoothed_map import SmoothedMap
from radiofix.radiomap.survey import Survey
from radiofix.util.arrays import Array, frozen
from radiofix.util.buffers import pack, unpack


class Calibration(NamedTuple):
    """What held-out survey scans showed. `estimators/auto/calibration.py` has the equations."""

    radius_scale: float
    median_error_m: float
    usual_misfit: float  # the median
    usual_novelty: float  # midway between the median and the 90th percentile
    usual_count: float  # the median
    rooms_only: bool
    lapse: float  # how often a floor or room that seems certain is wrong
    held_out: int = 0  # 0 where the survey was too small, and defaults apply
    mean_error_m: float | None = None


class Tuning(Struct, frozen=True):
    """The parameters of `auto` for one radio in one region."""

    width_m: float
    temperature: float
    calibration: Calibration
    # The share of the way that a fix moves toward the most similar survey scans, or the middle of its transmitters.
    neighbours: float = 0.0
    transmitters: float = 0.0
    modelled: bool = False  # the map comes from transmitters' positions, and these figures suit no other


class _Header(Struct):
    frame: Frame
    tuning: Tuning
    texts: dict[int, str]
    noise: NoiseModel
    quiet_dbm: float
    surveyed: int


NO_DOUBT = frozen(np.empty(0, np.float32))
_SURVEY_ARRAYS = ("keys", "spots", "groups", "accuracy_m", "floors", "places", "basis")
_SMOOTHED_ARRAYS = tuple(name for name in SmoothedMap._fields if name not in ("noise", "quiet_dbm", "width_m"))


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class Tile:
    frame: Frame
    survey: Survey
    smoothed: SmoothedMap
    routers: Array  # for each transmitter, the one that stands for its router
    tuning: Tuning
    texts: dict[int, str]  # of its buildings, floors and places
    ranges: RangeMap = NO_RANGES
    sources: Array = dataclasses.field(default_factory=lambda: NO_SOURCES)  # [transmitter] as listed, or empty
    doubt_m: Array = dataclasses.field(default_factory=lambda: NO_DOUBT)  # [node] widens the radius, or is empty
    surveyed: int = 0  # how many of the survey's first scans are real; the model imagined the rest

    def __reduce__(self) -> tuple[Any, ...]:
        return Tile.from_buffer, (self.to_bytes(),)

    def to_bytes(self) -> bytes:
        arrays = {f"survey.{name}": getattr(self.survey, name) for name in _SURVEY_ARRAYS}
        arrays |= {f"scans.{name}": array for name, array in self.survey.scans._asdict().items()}
        arrays |= {f"smoothed.{name}": getattr(self.smoothed, name) for name in _SMOOTHED_ARRAYS}
        arrays |= {f"ranges.{name}": array for name, array in self.ranges._asdict().items()}
        arrays |= {"routers": self.routers, "sources": self.sources, "doubt_m": self.doubt_m}
        smoothed = self.smoothed
        return pack(
            _Header(self.frame, self.tuning, self.texts, smoothed.noise, smoothed.quiet_dbm, self.surveyed), arrays
        )

    @classmethod
    def from_buffer(cls, buffer: Any) -> "Tile":
        header, arrays = unpack(buffer, _Header)
        scans = Observations(*(arrays[f"scans.{name}"] for name in Observations._fields))
        survey = Survey(scans=scans, **{name: arrays[f"survey.{name}"] for name in _SURVEY_ARRAYS})
        parts = {name: arrays[f"smoothed.{name}"] for name in _SMOOTHED_ARRAYS}
        smoothed = SmoothedMap(**parts, noise=header.noise, quiet_dbm=header.quiet_dbm, width_m=header.tuning.width_m)
        ranges = RangeMap(*(arrays[f"ranges.{name}"] for name in RangeMap._fields))
        known = ranges, arrays["sources"], arrays["doubt_m"], header.surveyed
        return cls(header.frame, survey, smoothed, arrays["routers"], header.tuning, header.texts, *known)
