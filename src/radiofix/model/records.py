"""From `Scan` objects to the columns of `Scans`."""

import struct
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from math import nan
from typing import Any

import msgspec
import numpy as np

from radiofix.errors import InputError
from radiofix.model.decoder import IMPOSSIBLE, Notes, tidy_label
from radiofix.model.ids import IDENTIFY, NO_TEXT, Radio, text_key
from radiofix.model.motion import MOTION, NO_MOTION, path_of
from radiofix.model.opt_out import opted_out
from radiofix.model.scans import NO_TIME, RANGES_M, READING, ROW, WEAKEST_DBM, Frame, Scans, implied_dbm
from radiofix.model.structs import MAX_COORDINATE_M, MAX_EXTRA_BYTES, Gnss, Position, Reading, Scan
from radiofix.util.arrays import Array

OPTED_OUT = "readings of networks named _nomap"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NOWHERE = Position()
_RADIOS = [(radio.label, radio.bit, IDENTIFY[radio]) for radio in Radio]

# One of READING. Packing each at once is much quicker than having NumPy convert a list of tuples.
_ENTRY = struct.Struct("<qfffqff")


class ScansBuilder:
    """Collects scans into columns, dropping and counting the readings that cannot be used."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._rows: list[tuple[Any, ...]] = []
        self._offsets = [0]
        self._paths: dict[int, Array] = {}  # by the number of the scan
        self._readings: list[bytes] = []
        self._texts: dict[int, str] = {}
        self._keys: dict[str, int] = {}
        self._networks: dict[str | None, int] = {None: NO_TEXT}  # those that have not opted out

    def add(self, scan: Scan) -> None:
        """Add one scan, or raise and add nothing."""
        time_us = time_us_of(scan.time)
        extra = self._key(extra_text(scan.extra))
        where = scan.position or _NOWHERE
        frame, east, north = _coordinates(where)
        gnss = _gnss(scan.gnss)
        if scan.motion or scan.imu:
            self._paths[len(self._rows)] = path_of(scan.motion, scan.imu)
        scanned = 0
        for name, bit, identify in _RADIOS:
            heard = getattr(scan, name)
            if heard is not None:
                scanned |= bit
                self._add_readings(heard, identify)
        self._offsets.append(len(self._readings))
        labels = [
            self._key(text and tidy_label(text))
            for text in (where.building, where.floor, where.place, scan.device, scan.trace)
        ]
        heading_deg = nan if scan.heading_deg is None else scan.heading_deg
        self._rows.append((time_us, east, north, *labels, extra, *gnss, heading_deg, frame, scanned, scan.partial))

    def build(self) -> Scans:
        offsets, readings = np.array(self._offsets, np.int64), np.frombuffer(b"".join(self._readings), READING)
        motion = np.zeros(len(self._rows), MOTION) if self._paths else NO_MOTION
        for at, path in self._paths.items():
            motion[at] = path
        return Scans(np.array(self._rows, ROW), offsets, readings, self._texts, motion=motion)

    def _add_readings(self, heard: list[Reading], identify: Any) -> None:
        entries: dict[int, bytes] = {}
        texts, networks, pack = self._texts, self._networks, _ENTRY.pack
        for reading in heard:
            rssi_dbm, age_s, ssid = reading.rssi_dbm, reading.age_s, reading.ssid
            key, name = identify(reading.id)
            range_m = range_sd_m = nan
            if reading.range_m is not None and RANGES_M[0] <= reading.range_m <= RANGES_M[1]:
                range_m = reading.range_m
                if reading.range_sd_m is not None and 0 < reading.range_sd_m <= RANGES_M[1]:
                    range_sd_m = reading.range_sd_m
                if rssi_dbm is None or not WEAKEST_DBM <= rssi_dbm < 0:
                    rssi_dbm = float(implied_dbm(range_m))
            # Devices write 0, 127 or 2147483647 for "unknown".
            if rssi_dbm is None or not WEAKEST_DBM <= rssi_dbm < 0 or not name:
                self._notes[OPTED_OUT if opted_out(reading.id) else IMPOSSIBLE] += 1
                continue
            if (network := networks.get(ssid)) is None:
                if ssid and opted_out(ssid):
                    self._notes[OPTED_OUT] += 1
                    continue
                network = networks[ssid] = self._key(ssid)
            try:
                age_s, frequency_mhz = nan if age_s is None else age_s, reading.frequency_mhz or nan
                entry = pack(key, rssi_dbm, age_s, frequency_mhz, network, range_m, range_sd_m)
            except OverflowError:
                self._notes[IMPOSSIBLE] += 1
                continue
            entries[key] = min(entries[key], entry, key=_freshest_then_strongest) if key in entries else entry
            texts[key] = name
        self._readings += map(entries.__getitem__, sorted(entries))

    def _key(self, text: str | None) -> int:
        if not text:
            return NO_TEXT
        if text not in self._keys:
            self._keys[text] = key = text_key(text)
            self._texts[key] = text
        return self._keys[text]


def _freshest_then_strongest(entry: bytes) -> tuple[float, float]:
    _, rssi_dbm, age_s, *_ = _ENTRY.unpack(entry)
    return age_s if age_s > 0 else 0.0, -rssi_dbm


def time_us_of(time: datetime | None) -> int:
    if time is None:
        return NO_TIME
    if time.tzinfo is None or not 1 < time.year < 9999:
        raise InputError("`time` needs a time zone and a plausible year")
    return (time - _EPOCH) // _MICROSECOND


def extra_text(extra: dict[str, Any] | None) -> str | None:
    if extra is None:
        return None
    encoded = msgspec.json.encode(extra, order="sorted")
    # Brackets bound the depth from above, and keep it well within what every reader can parse again.
    if len(encoded) > MAX_EXTRA_BYTES or (encoded.count(b"[") + encoded.count(b"{") > 32 and _depth(extra) > 32):
        raise InputError(f"`extra` is over {MAX_EXTRA_BYTES:,} bytes or 32 levels deep")
    return encoded.decode()


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def _coordinates(where: Position) -> tuple[int, float | None, float | None]:
    if where.x_m is not None:
        return Frame.LOCAL, _within(where.x_m, MAX_COORDINATE_M), _within(where.y_m, MAX_COORDINATE_M)
    if where.lat is not None:
        return Frame.WGS84, _within(where.lon, 180), _within(where.lat, 90)
    return Frame.NONE, nan, nan


def _gnss(gnss: Gnss | None) -> tuple[float | None, ...]:
    if gnss is None:
        return (nan,) * 4
    return _within(gnss.lat, 90), _within(gnss.lon, 180), gnss.accuracy_m, gnss.age_s


def _within(coordinate: float | None, limit: float) -> float:
    """Decoding has checked this already, but a `Scan` made in Python comes unchecked."""
    if coordinate is None or not -limit <= coordinate <= limit:
        raise InputError(f"a coordinate is not in the range ±{limit:g}")
    return coordinate


def from_records(records: Iterable[Scan], notes: Notes | None = None) -> Scans:
    builder = ScansBuilder(Notes() if notes is None else notes)
    for record in records:
        builder.add(record)
    return builder.build()


def moment(time_us: int) -> datetime:
    return _EPOCH + time_us * _MICROSECOND


def to_datetime(time_us: int) -> datetime | None:
    return None if time_us == NO_TIME else moment(time_us)
