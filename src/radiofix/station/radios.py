"""Whole scans from a device's radios, without the cached ones that systems hand out again."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from functools import partial
from typing import NamedTuple

from radiofix.station.errors import StationError
from radiofix.station.gnss import Receiver
from radiofix.station.motion import Sensors
from radiofix.station.scanners import bluetooth, linux, termux, windows
from radiofix.station.scanners.common import Heard, Json, find
from radiofix.station.settings import Settings

# Each with its program, in the order in which `auto` looks for them.
WIFI_SCANNERS: dict[str, tuple[str, Callable[[str], Heard]]] = {
    "termux": ("termux-wifi-scaninfo", termux.wifi),
    "netsh": ("netsh", windows.netsh),
    "nmcli": ("nmcli", linux.nmcli),
    "iw": ("iw", linux.iw),
}
_REPEATING_S = 10.0  # a cache that is read every second repeats a few times between any two scans
_MAX_SWEEP_S = 4.0  # a scanner that took longer was waiting for its turn


class Attempt(NamedTuple):
    """There is no `scan` if nothing new was heard; it is then a `repeat`, or `problems` say why."""

    scan: Json | None
    problems: list[str]
    repeat: bool = False


def timestamp(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Scanner:
    def __init__(self, settings: Settings, *, moving: bool = False) -> None:
        """The scans of a device that is `moving` carry its inertial samples, where it has any."""
        self._interval_s = settings.interval_s
        self._radios = _radios(settings)
        self._receiver = None if settings.gnss == "off" else Receiver(settings.gnss)
        if not (self._radios or self._receiver):
            raise StationError("there is nothing to scan with; Wi-Fi needs nmcli, iw, netsh or Termux:API")
        sensed = settings.motion == "termux" or (settings.motion == "auto" and find("termux-sensor"))
        self._sensors = Sensors() if moving and sensed else None

    def close(self) -> None:
        if self._sensors:
            self._sensors.close()
        if self._receiver:
            self._receiver.close()

    def attempts(self, *, from_now: bool = False, by_gnss: bool = False) -> Iterator[Attempt]:
        """Without end. `from_now` drops what may have been heard before this call, and so somewhere else.

        With `by_gnss`, a satellite fix or inertial samples are worth a scan even while the first radio repeats itself.
        """
        since_s = fresh_s = time.monotonic()
        last: dict[str, Heard] = {}
        while True:
            started_s = time.monotonic()
            heard, problems = self._listen()
            ended_s, ended_at = time.monotonic(), time.time()
            # The others change too slowly, or too freely, to tell whether a scan is new.
            first = next((radio for radio in heard if heard[radio].readings), None)
            repeat = False
            if first:
                newest = heard[first]
                if first in last:
                    repeat = _repeats(newest, last[first])
                elif from_now:
                    repeat = newest.undated
                repeat = repeat or (from_now and (_age_s(newest) or 0) > ended_s - since_s)
                last[first] = newest
                if repeat:
                    del heard[first]
                    if ended_s - fresh_s > _REPEATING_S:
                        problems.append("; ".join(filter(None, ["scans repeat, and are dropped", newest.advice])))
                else:
                    fresh_s = ended_s
            scan: Json = {radio: each.readings for radio, each in heard.items()}
            # Readings without ages were heard around the middle of the sweep.
            age_s = _age_s(heard[first]) if first in heard else None
            back_s = 0 if age_s is not None else min(ended_s - started_s, _MAX_SWEEP_S) / 2
            self._add_gnss(scan, ended_s - back_s, age_s or 0, problems)
            fresh = first and not repeat
            if self._sensors and (fresh or by_gnss) and (imu := self._sensors.take(ended_s - back_s)):
                scan["imu"] = imu
                if not (fresh or "gnss" in scan):
                    scan.pop("cell", None)  # a tower's guess each second would outvote the Wi-Fi on floor and room
            if fresh or (by_gnss and scan.keys() & {"gnss", "imu"}):
                yield Attempt({"time": timestamp(ended_at - back_s), **scan}, problems, repeat)
            else:
                yield Attempt(None, problems if problems or repeat else ["no transmitter was heard"], repeat)
            time.sleep(max(0, started_s + self._interval_s - time.monotonic()))

    def _listen(self) -> tuple[dict[str, Heard], list[str]]:
        """All radios at once, so that they describe one place."""
        heard, problems = {}, []
        with ThreadPoolExecutor(3) as threads:
            for radio, work in [(radio, threads.submit(listen)) for radio, listen in self._radios.items()]:
                try:
                    heard[radio] = work.result()
                except StationError as error:
                    problems.append(str(error))
        return heard, problems

    def _add_gnss(self, scan: Json, scanned_s: float, age_s: float, problems: list[str]) -> None:
        """The fix nearest to when the readings were heard."""
        if not self._receiver:
            return
        try:
            fix = self._receiver.fix_near(scanned_s - age_s)
        except StationError as error:
            problems.append(str(error))
            return
        fix = fix._replace(age_s=round(max(fix.age_s + age_s, 0), 2))
        scan["gnss"] = {name: value for name, value in fix._asdict().items() if value is not None}


def _radios(settings: Settings) -> dict[str, Callable[[], Heard]]:
    radios: dict[str, Callable[[], Heard]] = {}
    for name, (program, listen) in WIFI_SCANNERS.items():
        if settings.wifi == name or (settings.wifi == "auto" and find(program)):
            radios.setdefault("wifi", partial(listen, settings.interface))
    if settings.ble != "off":
        radios["ble"] = partial(bluetooth.listen, settings.ble == "all")
    if settings.cell == "termux" or (settings.cell == "auto" and find("termux-telephony-cellinfo")):
        radios["cell"] = termux.cells
    return radios


def _age_s(heard: Heard) -> float | None:
    """Of the second freshest reading: the network that a device is joined to stays fresh in a stale cache."""
    ages_s = sorted(each["age_s"] for each in heard.readings if "age_s" in each)
    return ages_s[min(1, len(ages_s) - 1)] if ages_s else None


def _repeats(new: Heard, old: Heard) -> bool:
    """Among three or more, one level may differ: that of the network that the device is joined to."""
    if new.stamp is not None:
        return new.stamp == old.stamp
    before = {(each["id"], each["rssi_dbm"]) for each in old.readings}
    changed = [each["id"] for each in new.readings if (each["id"], each["rssi_dbm"]) not in before]
    return not changed or (len(changed) == 1 and len(new.readings) >= 3 and changed[0] in dict(before))
