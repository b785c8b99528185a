"""Scans in bulk, as columns. One scan is a batch of one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC
from enum import IntEnum
from typing import Any

import msgspec
import numpy as np

from radiofix.errors import FrameError
from radiofix.model.ids import Radio
from radiofix.model.motion import MOTION, NO_MOTION, as_motion
from radiofix.model.structs import Gnss, Position, Reading, Scan
from radiofix.util.arrays import Array, frozen, keep_values, offsets_of, take_rows

NO_TIME = np.iinfo(np.int64).min
DAY_US = 86_400_000_000
WEAKEST_DBM = -160.0
# A bias can make a short range negative. Beyond these, a device means "unknown".
RANGES_M = (-100.0, 100_000.0)
CONTRIBUTIONS = "(contributions)"  # the source of the imports that pool anonymous scans
_RECORDS_AT_ONCE = 2000
_NOWHERE = Position()

# The store keeps ROW byte for byte, and READING as `packed_readings.py` says: changing either needs a migration.
# Text fields hold keys into `Scans.texts`, or 0. Missing numbers are NaN.
ROW = np.dtype(
    [
        ("time_us", "<i8"),
        ("east", "<f8"),  # x_m or lon, by `frame`
        ("north", "<f8"),  # y_m or lat
        ("building", "<i8"),
        ("floor", "<i8"),
        ("place", "<i8"),
        ("device", "<i8"),
        ("trace", "<i8"),
        ("extra", "<i8"),  # its JSON text
        ("gnss_lat", "<f8"),
        ("gnss_lon", "<f8"),
        ("gnss_accuracy_m", "<f8"),
        ("gnss_age_s", "<f8"),
        ("heading_deg", "<f8"),
        ("frame", "u1"),
        ("scanned", "u1"),  # Radio.bit for each list that was present
        ("partial", "u1"),
    ]
)
READING = np.dtype(
    [
        ("key", "<i8"),
        ("rssi_dbm", "<f4"),  # never missing: a range that came alone has its `implied_dbm`
        ("age_s", "<f4"),
        ("frequency_mhz", "<f4"),
        ("ssid", "<i8"),
        ("range_m", "<f4"),
        ("range_sd_m", "<f4"),
    ]
)
ROW_TEXTS = ("building", "floor", "place", "device", "trace", "extra")

# What pooling adds to a reading: its standard deviation, and the share of the pooled scans that heard it.
SPREAD = np.dtype([("sd_db", "<f4"), ("share", "<f4")])
NOT_POOLED = frozen(np.empty(0, SPREAD))


class Frame(IntEnum):
    NONE = 0
    LOCAL = 1
    WGS84 = 2

    @property
    def label(self) -> str:
        return ("places", "local", "wgs84")[self]

    @property
    def description(self) -> str:
        return ("places only", "local metres (x_m, y_m)", "WGS 84 (lat, lon)")[self]

    def joined(self, other: "Frame") -> "Frame":
        """The frame of a site that holds both."""
        if self and other and self != other:
            raise FrameError(f"one site cannot mix {self.description} with {other.description}")
        return self or other


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Scans:
    """Scan i is `rows[i]` with `readings[offsets[i]:offsets[i + 1]]`, which are sorted by key and distinct."""

    rows: Array
    offsets: Array
    readings: Array
    texts: Mapping[int, str]
    spread: Array = field(default_factory=lambda: NOT_POOLED)
    motion: Array = field(default_factory=lambda: NO_MOTION)  # for each scan, or empty. The store does not keep it

    def __post_init__(self) -> None:
        for array in (self.rows, self.offsets, self.readings, self.spread, self.motion):
            frozen(array)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Scans: {len(self):,} scans, {len(self.readings):,} readings>"

    def __iter__(self) -> Iterator[Scan]:
        """Each scan as an object, with its readings strongest first."""
        for start in range(0, len(self), _RECORDS_AT_ONCE):
            yield from _records(self[start : start + _RECORDS_AT_ONCE])

    def __getitem__(self, which: int | slice | Sequence[int] | Array) -> "Scans":
        """The scans picked by an index, a slice, indices or a mask."""
        if isinstance(which, slice) and which.step in (None, 1):
            first, end, _ = which.indices(len(self))
            offsets = self.offsets[first : max(first, end) + 1]
            run = slice(offsets[0], offsets[-1])
            readings, spread = self.readings[run], self._spread_of(run)
            return Scans(self.rows[which], offsets - offsets[0], readings, self.texts, spread, self.motion[which])
        picked = np.arange(*which.indices(len(self))) if isinstance(which, slice) else np.atleast_1d(which)
        picked = np.arange(len(self))[picked] if picked.dtype == bool else picked.astype(np.int64)
        rows = self.rows[picked]
        offsets, values = take_rows(self.offsets, np.where(picked < 0, picked + len(self), picked))
        motion = self.motion[picked] if len(self.motion) else NO_MOTION
        return Scans(rows, offsets, self.readings.take(values), self.texts, self._spread_of(values), motion)

    def keeping(self, keep: Array) -> "Scans":
        """The same scans with only the readings where `keep` is true."""
        offsets = keep_values(self.offsets, keep)
        return replace(self, offsets=offsets, readings=self.readings[keep], spread=self._spread_of(keep))

    def _spread_of(self, values: Array | slice) -> Array:
        return self.spread[values] if len(self.spread) else NOT_POOLED

    @property
    def paths(self) -> Array:
        """One of MOTION for each scan, even if none has any."""
        return self.motion if len(self.motion) else np.zeros(len(self), MOTION)

    @property
    def labelled(self) -> Array:
        """Which scans have coordinates or a place, and so can be survey data or ground truth."""
        mask: Array = (self.rows["frame"] != Frame.NONE) | (self.rows["place"] != 0)
        return mask

    @property
    def frame(self) -> Frame:
        frame = Frame.NONE
        for code in np.unique(self.rows["frame"]):
            frame = frame.joined(Frame(code))
        return frame

    def text_keys(self) -> Array:
        """Every key that these scans refer to."""
        columns = [self.rows[name] for name in ROW_TEXTS] + [self.readings["key"], self.readings["ssid"]]
        keys = np.unique(np.concatenate([np.unique(column) for column in columns]))
        used: Array = keys[keys != 0]
        return used

    @classmethod
    def concatenate(cls, parts: Sequence["Scans"]) -> "Scans":
        if len(parts) == 1:
            return parts[0]
        texts: dict[int, str] = {}
        for part in {id(part.texts): part for part in reversed(parts)}.values():
            texts.update(part.texts)
        moving = any(len(part.motion) for part in parts)
        return cls(
            np.concatenate([np.empty(0, ROW), *(part.rows for part in parts)]),
            offsets_of(np.concatenate([np.empty(0, np.int64), *(np.diff(part.offsets) for part in parts)])),
            np.concatenate([np.empty(0, READING), *(part.readings for part in parts)]),
            texts,
            motion=np.concatenate([part.paths for part in parts]) if moving else NO_MOTION,
        )


def _blank(dtype: np.dtype[Any], **values: int) -> bytearray:
    """A record with NaN for each number that may be missing. As bytes: NumPy repeats records a field at a time."""
    fields = tuple(values.get(name, np.nan if dtype[name].kind == "f" else 0) for name in dtype.names or ())
    return bytearray(np.array(fields, dtype).tobytes())


_BLANK_ROW, _BLANK_READING = _blank(ROW, time_us=NO_TIME), _blank(READING)


def blank_rows(count: int) -> Array:
    return np.frombuffer(_BLANK_ROW * count, ROW)


def plain_readings(keys: Array, rssi_dbm: Array) -> Array:
    readings = np.frombuffer(_BLANK_READING * len(keys), READING)
    readings["key"], readings["rssi_dbm"] = keys, rssi_dbm
    return readings


def implied_dbm(range_m: Array | float) -> Array:
    """The level that is usual at a range, −40 − 30 log₁₀ d, so that whatever works on levels works on ranges too.

    Its odd fraction, which no radio reports, is how `measured_dbm` knows it again.
    """
    distance_m = np.clip(np.asarray(range_m, np.float32).astype(np.float64), 1, 9000)
    return np.asarray(np.round(-80 - 60 * np.log10(distance_m)) / 2 - 2**-10, np.float32)


def measured_dbm(readings: Array) -> Array:
    """The levels that devices reported: NaN where a range came alone."""
    levels_dbm = readings["rssi_dbm"]
    return np.where(levels_dbm == implied_dbm(readings["range_m"]), np.float32("nan"), levels_dbm)


def _records(scans: Scans) -> Iterator[Scan]:
    texts = scans.texts
    keys = scans.readings["key"].tolist()
    readings = list(
        map(
            Reading,
            [texts[key] for key in keys],
            _decimals(measured_dbm(scans.readings)),
            *(_decimals(scans.readings[name]) for name in ("age_s", "frequency_mhz")),
            [texts.get(key) for key in scans.readings["ssid"].tolist()],
            *(_decimals(scans.readings[name]) for name in ("range_m", "range_sd_m")),
        )
    )
    times = scans.rows["time_us"].astype("datetime64[us]").tolist()  # NO_TIME is NumPy's NaT, and becomes None
    motions = map(as_motion, scans.motion)
    for values, time, first, end in zip(scans.rows.tolist(), times, scans.offsets[:-1], scans.offsets[1:], strict=True):
        row = {name: _optional(value) for name, value in zip(ROW.names or (), values, strict=True)}
        heard = sorted(range(first, end), key=lambda at: -(readings[at].rssi_dbm or 0))
        lists: dict[str, Any] = {
            radio.label: [readings[at] for at in heard if radio.first_key <= keys[at] < radio.end_key]
            for radio in Radio
            if row["scanned"] & radio.bit
        }
        gnss = row["gnss_lat"], row["gnss_lon"], row["gnss_accuracy_m"], row["gnss_age_s"]
        yield Scan(
            time=time and time.replace(tzinfo=UTC),
            device=texts.get(row["device"]),
            trace=texts.get(row["trace"]),
            position=_position(row, texts),
            gnss=None if gnss[0] is None else Gnss(*gnss),
            partial=bool(row["partial"]),
            heading_deg=row["heading_deg"],
            extra=msgspec.json.decode(texts[row["extra"]]) if row["extra"] else None,
            motion=next(motions, None),
            **lists,
        )


def _position(row: dict[str, Any], texts: Any) -> Position | None:
    east, north = row["east"], row["north"]
    coordinates = ({}, {"x_m": east, "y_m": north}, {"lat": north, "lon": east})[row["frame"]]
    position = Position(**coordinates, **{name: texts.get(row[name]) for name in ("floor", "building", "place")})
    return None if position == _NOWHERE else position


def _decimals(column: Array) -> list[Any]:
    """Single-precision values as the short decimals they were written as."""
    distinct, inverse = np.unique(column, return_inverse=True)
    numbers = [_optional(float(str(value))) for value in distinct]
    shortest = np.array([int(n) if n is not None and n.is_integer() else n for n in numbers], object)
    return list(shortest[inverse])


def _optional(value: Any) -> Any:
    """None in place of NaN."""
    return value if value == value else None
