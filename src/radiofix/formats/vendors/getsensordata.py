"""Logs of the GetSensorData app, as the IPIN competitions use them: one walk a file, with positions now and then."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from radiofix.errors import InputError
from radiofix.formats.intake import Intake
from radiofix.formats.vendors.competition import OFF_PATH
from radiofix.formats.vendors.inertial import paths_between
from radiofix.model.decoder import label_of
from radiofix.model.records import from_records
from radiofix.model.scans import Scans
from radiofix.model.structs import MAX_READINGS, MAX_TEXT_LENGTH, Gnss, Position, Reading, Scan
from radiofix.util.arrays import Array

LOG = re.compile(rb"% LogFile created by the 'GetSensorData'")
_MAC = r"(?:[0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}"
# After the tag and the app's time. A network's name may hold semicolons, and older logs have no frequency.
_WIFI = re.compile(rf"([^;]*);(.*);({_MAC});(?:(\d+);)?(-?\d+)")
_BEACON = re.compile(rf"\w+;({_MAC});(-?\d+)")
_CREATED = re.compile(r"Date of creation: \w+ (\w+ \d+ \d+:\d+:\d+) (\S+) (\d{4})")
_NUMBERS = {"ACCE": (1, 2, 3), "AHRS": (4, 5, 6), "POSI": (1, 2, 3, 4), "GNSS": (1, 2, 5)}  # the fields used
_WAIT_S = 5.0  # for the next scan, by a beacon's reading or a satellite fix
_LARGEST = 1e8


class _Log:
    """A log's lines by their tags. Times are in seconds since logging began."""

    def __init__(self, text: str, intake: Intake) -> None:
        self.wifi: dict[float, list[tuple[float, Reading]]] = defaultdict(list)  # each with its time since boot
        self.beacons: list[tuple[float, str, float]] = []
        self._numbers: dict[str, list[list[float]]] = defaultdict(list)
        for number, line in enumerate(text.split("\n"), 1):
            tag, _, rest = line.strip().partition(";")
            try:
                self._add(tag, *rest.partition(";")[::2])
            except (ValueError, IndexError):
                # Without one of its positions, a walk would be placed wrongly.
                intake.invalid(f"line {number}", f"a {tag} line lacks a value", tolerated=tag != "POSI")

    def _add(self, tag: str, time: str, rest: str) -> None:
        if tag in _NUMBERS:
            fields = rest.split(";")
            self._numbers[tag].append([_number(time), *(_number(fields[at]) for at in _NUMBERS[tag])])
        elif tag == "WIFI":
            if not (found := _WIFI.match(rest)):
                raise ValueError
            heard = Reading(
                found[3], _number(found[5]), None, _number(found[4] or "0"), found[2][:MAX_TEXT_LENGTH] or None
            )
            self.wifi[_number(time)].append((_number(found[1]), heard))
        elif tag == "BLE4" and (found := _BEACON.match(rest)):
            self.beacons.append((_number(time), found[1], _number(found[2])))

    def table(self, tag: str) -> Array:
        rows = np.array(self._numbers[tag]).reshape(-1, 1 + len(_NUMBERS[tag]))
        return rows[np.argsort(rows[:, 0], kind="stable")]


def read_log(data: bytes, intake: Intake) -> Scans:
    """A scan for each Wi-Fi scan or, in a log with none, for each second. Positions are interpolated by time."""
    intake.layout, text = "GetSensorData log", data.decode(errors="replace")
    log, started = _Log(text, intake), _start(text[:4096], intake)
    times_s = np.array(sorted(log.wifi) or sorted({np.ceil(each[0]) for each in log.beacons}), float)
    accelerations, known, fixes = log.table("ACCE"), log.table("POSI"), log.table("GNSS")
    known = known[known[:, 1:3].any(axis=1)]  # the app writes zeros, for the surveyor to fill in
    beacons: dict[int, list[Reading]] = defaultdict(list)
    for heard_s, name, rssi_dbm in log.beacons:
        if (at := int(times_s.searchsorted(heard_s))) < len(times_s) and times_s[at] - heard_s <= _WAIT_S:
            beacons[at].append(Reading(name, rssi_dbm, round(times_s[at] - heard_s, 3)))
    model = re.search(r"% Model:[ \t]*(\S.{0,99})", text[:4096])
    records = (
        Scan(
            started + timedelta(seconds=time_s), model and model[1].strip(), started.isoformat(),
            _position(known, time_s), _gnss(fixes, time_s), _aged(log.wifi[time_s]) if time_s in log.wifi else None,
            ble=beacons[at][-MAX_READINGS:] if log.beacons else None,
        )
        for at, time_s in enumerate(times_s.tolist())
    )  # fmt: skip
    paths = paths_between(times_s, accelerations, log.table("AHRS"))
    scans = replace(from_records(records, intake.notes), motion=paths)
    if intake.purpose == "queries" or (intake.purpose == "any" and not len(known)):
        return scans
    intake.dropped(OFF_PATH, np.count_nonzero(~scans.labelled))
    return scans[scans.labelled]


def _number(text: str) -> float:
    if not abs(value := float(text)) < _LARGEST:
        raise ValueError
    return value


def _start(head: str, intake: Intake) -> datetime:
    """From a comment such as `Thu Apr 07 11:21:05 GMT+02:00 2016`. Zones with names, like CEST, are ambiguous."""
    try:
        clock, zone, year = (_CREATED.findall(head) or [("", "", "")])[0]
        local = datetime.strptime(
            f"{clock} {year} {zone[3:] if zone[3:4] in ('+', '-') else 'Z'}", "%b %d %H:%M:%S %Y %z"
        )
    except ValueError:
        raise InputError("this GetSensorData log has no date of creation in its header") from None
    if not re.fullmatch(r"(GMT|UTC)([-+].*)?", zone):
        if not intake.options.timezone:
            intake.remark(f"times in {zone:.20} were read as UTC; name the zone with `timezone=ZONE`")
        local = local.replace(tzinfo=ZoneInfo(intake.options.timezone or "UTC"))
    return local.astimezone(UTC)


def _aged(heard: list[tuple[float, Reading]]) -> list[Reading]:
    """Ages count from the scan's newest reading, since phones differ in the clock that they stamp them by."""
    newest_s = max(boot_s for boot_s, _ in heard)
    return [
        Reading(each.id, each.rssi_dbm, round(newest_s - boot_s, 3), each.frequency_mhz, each.ssid)
        for boot_s, each in heard[:MAX_READINGS]
    ]


def _position(known: Array, time_s: float) -> Position | None:
    """None between two floors."""
    if not len(known) or not known[0, 0] <= time_s <= known[-1, 0]:
        return None
    before, after = known[known[:, 0].searchsorted(time_s, "right") - 1], known[known[:, 0].searchsorted(time_s)]
    if (before[3:] != after[3:]).any():
        return None
    lat, lon = (round(float(np.interp(time_s, known[:, 0], known[:, axis])), 8) for axis in (1, 2))
    return Position(lat=lat, lon=lon, floor=label_of(before[3]), building=label_of(before[4]))


def _gnss(fixes: Array, time_s: float) -> Gnss | None:
    at = fixes[:, 0].searchsorted(time_s, "right") - 1
    if at < 0 or time_s - fixes[at, 0] > _WAIT_S:
        return None
    fixed_s, lat, lon, accuracy_m = fixes[at].tolist()
    return Gnss(lat, lon, accuracy_m, round(time_s - fixed_s, 3))
