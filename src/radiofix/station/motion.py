"""The phone's accelerometer and rotation vector, read in the background through `termux-sensor`."""

from __future__ import annotations

import json
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from radiofix.station.errors import StationError
from radiofix.station.scanners.common import Json, find, run

# Termux takes the sensor with the shortest name that holds each of these, so no game or uncalibrated one.
_SENSORS = {"acceleration_m_s2": "accel", "rotation_vector": "rotation"}
_DELAY_MS = 50  # Termux has Android measure about 15 times a second, and repeats the latest values at this pace
_KEPT = 2400  # samples: two minutes
_LOWEST_HZ = 5


class Sample(NamedTuple):
    time_s: float
    values: Json


def parse_readouts(lines: Iterable[str]) -> Iterator[Json]:
    """Each readout is an indented JSON object, with the `values` of each sensor under its maker's name for it."""
    text = ""
    for line in lines:
        text = line if line.startswith("{") else text + line
        if line.startswith("}"):
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                yield _values(json.loads(text))


def _values(readout: dict[str, Any]) -> Json:
    return {
        field: [round(value, 4) for value in sensor["values"][: 4 if field == "rotation_vector" else 3]]
        for field, part in _SENSORS.items()
        for name, sensor in readout.items()
        if part in name.lower()
    }


def imu_of(samples: list[Sample]) -> Json | None:
    """Readouts carry no time, so the rate comes from when they arrived. None if they are too few."""
    span_s = samples[-1].time_s - samples[0].time_s if samples else 0
    if span_s < 1 / _LOWEST_HZ or not _LOWEST_HZ <= (rate_hz := (len(samples) - 1) / span_s) <= 1000:
        return None
    return {"rate_hz": round(rate_hz, 2), **{field: [each.values[field] for each in samples] for field in _SENSORS}}


class Sensors:
    def __init__(self) -> None:
        if not (path := find("termux-sensor")):
            raise StationError("termux-sensor is not installed")
        self._samples: deque[Sample] = deque(maxlen=_KEPT)
        self._process = subprocess.Popen(
            [path, "-s", ",".join(_SENSORS.values()), "-d", str(_DELAY_MS)],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, errors="replace",
        )  # fmt: skip
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for values in parse_readouts(lines):
                if len(values) == len(_SENSORS):
                    self._samples.append(Sample(time.monotonic(), values))

    def take(self, until_s: float) -> Json | None:
        """A scan's `imu`: the samples since the last call, up to this time on the monotonic clock."""
        taken = []
        while self._samples and self._samples[0].time_s <= until_s:
            taken.append(self._samples.popleft())
        return imu_of(taken)

    def close(self) -> None:
        """The app keeps the sensors on until it is told to clean up."""
        with suppress(StationError):
            run("termux-sensor", "-c")
        self._process.kill()
        self._process.wait()
