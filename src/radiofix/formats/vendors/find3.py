"""FIND3's fingerprint, as its clients post it and its dumps hold it, and the older one of FIND."""

from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct

from radiofix.errors import InputError
from radiofix.formats.json_values import FAINTEST_DBM, mapping, moment, number, text
from radiofix.model.decoder import IMPOSSIBLE, Notes
from radiofix.model.scans import WEAKEST_DBM
from radiofix.model.structs import MAX_READINGS, Fix, Position, Reading, Scan

OTHER_SENSORS = "values of sensors that are not radios"

_RADIOS = {"wifi": "wifi", "bluetooth": "ble", "ble": "ble", "bt": "ble", "cell": "cell"}
_OLD_READINGS = "wifi-fingerprint"


class Fingerprint(NamedTuple):
    family: str | None
    scan: Scan  # with `position.place` if it is for learning


class Classified(Struct, frozen=True):
    """A fingerprint with its answer, and the shapes in which FIND3 gives them. There is one guess, not a ranking."""

    scan: Scan
    fix: Fix
    received: datetime

    @property
    def place(self) -> str | None:
        return self.fix.position.place if self.fix.position else None

    @property
    def guess(self) -> dict[str, Any]:
        return {"location": self.place or "?", "probability": self.fix.place_probability if self.place else 1}

    @property
    def analysis(self) -> dict[str, Any]:
        names = {"0": self.place} if self.place else {}
        ranking = {"name": "radiofix", "locations": ["0"], "probabilities": [self.guess["probability"]]}
        analysis = {"guesses": [self.guess], "location_names": names, "predictions": [ranking] if names else []}
        return analysis if names else {**analysis, "is_unknown": True}

    @property
    def gps(self) -> dict[str, float | None]:
        at = self.fix.position
        return {"lat": at.lat, "lon": at.lon} if at and at.lat is not None else {"lat": -1, "lon": -1}

    def sensors(self, family: str) -> dict[str, Any]:
        """The Android app crashes unless both radios are listed, and shows only frames that bear its own time."""
        scan = self.scan
        lists = {"wifi": scan.wifi, "bluetooth": scan.ble} | ({"cell": scan.cell} if scan.cell else {})
        levels = {name: {each.id: round(each.rssi_dbm or 0) for each in heard or ()} for name, heard in lists.items()}
        time_ms, label = round((scan.time or self.received).timestamp() * 1000), scan.position and scan.position.place
        return {"t": time_ms, "f": family, "d": scan.device, "l": label or "", "s": levels, "gps": self.gps}

    def frame(self, family: str) -> dict[str, Any]:
        """For the WebSocket and MQTT."""
        sensors, guess = self.sensors(family), self.guess
        return {"sensors": sensors, "guesses": [guess], "location": guess["location"], "time": sensors["t"]}


def is_fingerprint(value: Any) -> bool:
    return isinstance(mapping(value).get("s"), dict) or _OLD_READINGS in mapping(value)


def fingerprint(value: Any, notes: Notes) -> Fingerprint:
    """Names are trimmed and lower-cased, as FIND3 does.

    `gps` is not read: the clients fill it with a last known fix of any age and source.
    """
    if not is_fingerprint(value):
        raise InputError("a fingerprint must be a JSON object with its readings in `s`")
    if _OLD_READINGS in value:
        value = _modernised(value)
    lists: dict[str, Any] = {}
    for sensor, levels in value["s"].items():
        levels, radio = mapping(levels), _RADIOS.get(sensor.lower())
        heard = [
            Reading(name, rssi_dbm)
            for id_, level in islice(levels.items(), MAX_READINGS if radio else 0)
            if (rssi_dbm := number(level, WEAKEST_DBM if radio == "cell" else FAINTEST_DBM, -1)) and (name := text(id_))
        ]
        if len(heard) < len(levels):
            notes[IMPOSSIBLE if radio else OTHER_SENSORS] += len(levels) - len(heard)
        # The Android app sends an empty list for a radio that is switched off.
        if radio and heard:
            lists[radio] = (lists.get(radio, []) + heard)[:MAX_READINGS]
    family, device, place = ((text(value.get(name)) or "").strip().lower() or None for name in "fdl")
    position = Position(place=place) if place else None
    return Fingerprint(family, Scan(time=moment(value.get("t")), device=device, position=position, **lists))


def _modernised(value: dict[str, Any]) -> dict[str, Any]:
    entries = map(mapping, value[_OLD_READINGS] if isinstance(value[_OLD_READINGS], list) else [])
    names = {"f": "group", "d": "username", "l": "location", "t": "timestamp"}
    levels = {text(entry.get("mac")): entry.get("rssi") for entry in entries}
    return {new: value.get(old) for new, old in names.items()} | {"s": {"wifi": levels}}
