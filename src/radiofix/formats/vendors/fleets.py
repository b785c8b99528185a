"""What vehicle trackers report: the OsmAnd protocol, and the positions that Traccar forwards.

Each message becomes an item of geosubmit, whose reader knows the radios' oddities and what makes a fix good.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from radiofix.errors import InputError
from radiofix.formats.json_values import mapping, moment, number, text
from radiofix.model.structs import Gnss

_KNOT_M_S = 0.514444
_M_AN_HDOP = 5.0
_BEST_PHONE_M = 2.0  # a phone's accuracy is seldom better, and a receiver's HDOP seldom worse
_LEAST_UNIX_MS = 1e11
_CELL_FIELDS = ("mobileCountryCode", "mobileNetworkCode", "locationAreaCode", "cellId", "signalStrength")


class Message(NamedTuple):
    names: list[str]  # of the device, the most exact first
    time: datetime | None
    gnss: Gnss | None
    item: dict[str, Any]
    fix_time: datetime | None = None  # where the protocol tells it from the message's


def osmand(parameters: Mapping[str, Sequence[str]]) -> Message:
    """From the query, a form, or both.

    Trackers send seconds, knots and a true HDOP. The OsmAnd app sends milliseconds, m/s, and as `hdop` metres.
    """
    given = {name: values[-1] for name, values in parameters.items()}
    lat, _, lon = given.get("location", "").partition(",")
    valid = given.get("valid", "true").lower() in ("true", "1")
    app = number(given.get("timestamp"), _LEAST_UNIX_MS) is not None
    accuracy_m = _accuracy_m(given.get("accuracy"), given.get("hdop"), app)
    gnss = _gnss(given.get("lat", lat), given.get("lon", lon), accuracy_m)
    network = {
        "wifiAccessPoints": [_entry(each, ("macAddress", "signalStrength")) for each in parameters.get("wifi", ())],
        "cellTowers": [_entry(each, _CELL_FIELDS) for each in parameters.get("cell", ())],
    }
    names = [given.get("id"), given.get("deviceid")]
    speed_m_s = (1 if app else _KNOT_M_S) * (number(given.get("speed")) or 0)
    return _message(names, moment(given.get("timestamp")), gnss if valid else None, speed_m_s, network)


def osmand_json(value: Any) -> Message:
    """As Traccar's phone apps send it. It has no readings."""
    location = mapping(mapping(value).get("location"))
    fix = mapping(location.get("coords"))
    gnss = _gnss(fix.get("latitude"), fix.get("longitude"), _accuracy_m(fix.get("accuracy")))
    return _message([mapping(value).get("device_id")], moment(location.get("timestamp")), gnss, 0, {})


def traccar(value: Any) -> Message:
    """Traccar fills a gap with the last fix or a geolocation service's answer, which are no satellite fixes.

    It marks the latter `approximate`. A copy of the last fix shows only by keeping that fix's time.
    """
    position, device = (mapping(mapping(value).get(name)) for name in ("position", "device"))
    more, fixed = mapping(position.get("attributes")), moment(position.get("fixTime"))
    time, gnss = moment(position.get("deviceTime")) or fixed, None
    if time and fixed and position.get("valid") and not (position.get("outdated") or more.get("approximate")):
        app = position.get("protocol") == "osmand" and fixed.microsecond > 0
        accuracy_m = _accuracy_m(position.get("accuracy"), more.get("hdop"), app)
        age_s = max((time - fixed).total_seconds(), 0)
        gnss = _gnss(position.get("latitude"), position.get("longitude"), accuracy_m, age_s)
    speed_m_s = _KNOT_M_S * (number(position.get("speed")) or 0)
    names = [device.get("uniqueId"), device.get("name")]
    return _message(names, time, gnss, speed_m_s, position.get("network"))._replace(fix_time=fixed)


def _accuracy_m(accuracy: Any, hdop: Any = None, osmand_app: bool = False) -> float | None:
    dilution = number(hdop, 0, 1e6) or 0
    in_metres = osmand_app and dilution >= _BEST_PHONE_M
    return number(accuracy, 0, 1e7) or dilution * (1 if in_metres else _M_AN_HDOP) or None


def _gnss(lat: Any, lon: Any, accuracy_m: float | None, age_s: float | None = None) -> Gnss | None:
    lat, lon = number(lat, -90, 90), number(lon, -180, 180)
    if lat is None or lon is None or lat == lon == 0:
        return None
    return Gnss(lat, lon, accuracy_m, age_s)


def _entry(spelling: str, fields: Sequence[str]) -> dict[str, Any]:
    entry: dict[str, Any] = dict(zip(fields, spelling.split(","), strict=False))
    if level := number(entry.get("signalStrength")):
        entry["signalStrength"] = -abs(level)  # some trackers leave out the sign
    return entry


def _message(names: list[Any], time: datetime | None, gnss: Gnss | None, speed_m_s: float, network: Any) -> Message:
    if not (names := [name for each in names if (name := text(each))]):
        raise InputError("the message names no device")
    item = {**mapping(network), "timestamp": time and time.timestamp(), "position": {}}
    item.pop("lat", None)  # which would mark geosubmit's old format
    if gnss:
        item["position"] = {"latitude": gnss.lat, "longitude": gnss.lon, "accuracy": gnss.accuracy_m}
        item["position"] |= {"age": 1000 * (gnss.age_s or 0), "speed": speed_m_s}
    return Message(names, time, gnss, item)
