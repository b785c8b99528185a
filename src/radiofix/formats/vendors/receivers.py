"""What firmware publishes over MQTT, where each maker has its own names for an address and a level.

| Sender | Payload |
| OpenMQTTGateway, Theengs Gateway | {"id": MAC, "rssi": -71}, and any "uuid", "major", "minor" or "servicedata" |
| ESPresense | {"id": its own name for the device, "mac": MAC, "rssi": -71.25} |
| Tasmota | {"IBEACON": {"MAC": MAC, "RSSI": -71}} |
| Shelly's scripts | {"addr": MAC, "rssi": -71} |
| Ruuvi Gateway | {"rssi": -71} on a topic that ends in the MAC, or {"data": {"tags": {MAC: {"rssi": -71}}}} |
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from radiofix.formats.json_values import mapping, number, text

_ADDRESSES = ("id", "bssid", "mac", "macaddress", "addr", "address")
_LEVELS = ("rssi_dbm", "rssi", "signalstrength")
_DEEPEST = 4
_SEPARATORS = str.maketrans("", "", ":-. ")
_UUID = "-?".join(f"([0-9a-f]{{{digits}}})" for digits in (8, 4, 4, 4, 12))
_IBEACON = re.compile(rf"(?:ibeacon:|altbeacon:)?{_UUID}(?:[-_:](\d{{1,5}})(?:[-_:](\d{{1,5}}))?)?", re.ASCII)
# ESPresense writes the fifth byte of a namespace twice.
_EDDYSTONE = re.compile(r"(?:eddy:|eddystone:)?([0-9a-f]{8}([0-9a-f]{2}))\2?([0-9a-f]{10})[-_:]([0-9a-f]{12})")
_EDDYSTONE_SERVICE = "feaa"
_UID_FRAME = re.compile(r"00[0-9a-f]{2}([0-9a-f]{32})")  # its type, power, and namespace with instance

# Where each firmware publishes unless it is told otherwise, and which level of that topic names the receiver.
OWN_TOPICS = {"espresense/devices/+/+": 3, "home/+/BTtoMQTT/#": 1}


class Advertisement(NamedTuple):
    names: list[str]  # its `identities`, the most exact first; it may be enrolled under any of them
    rssi_dbm: float | None


def identities(spelling: str) -> list[str]:
    """What a tag's id is compared by: itself in one spelling, and for an iBeacon also without minor and major."""
    lower = spelling.strip().lower()
    if found := _IBEACON.fullmatch(lower):
        *uuid, major, minor = found.groups()
        parts = ["".join(uuid), *(str(int(each)) for each in (major, minor) if each)]
        return ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]
    if found := _EDDYSTONE.fullmatch(lower):
        return [found[1] + found[3] + found[4]]
    return [lower.translate(_SEPARATORS)]


def advertisements(value: Any, label: str, depth: int = 0) -> Iterator[Advertisement]:
    """Every object that has a level. `label`, its key or the topic's last part, names one that has no address."""
    fields = _lowered(value)
    if levels := [fields[name] for name in _LEVELS if name in fields]:
        addresses = [name for field in _ADDRESSES if (name := text(fields.get(field)))] or [label]
        names = [identities(each) for each in (*addresses, *_beacon_ids(fields))]
        exact_first = (each[at] for at in range(max(map(len, names))) for each in names if at < len(each))
        yield Advertisement(list(exact_first), number(levels[0]))
    if depth < _DEEPEST:
        for key, inner in ((label, each) for each in value) if isinstance(value, list) else fields.items():
            yield from advertisements(inner, key, depth + 1)


def _beacon_ids(fields: dict[str, Any]) -> Iterator[str]:
    """What a beacon calls itself, whatever its address is just now."""
    if uuid := text(fields.get("uuid")):
        numbers = (text(fields.get(name)) for name in ("major", "minor"))
        yield "-".join([uuid, *filter(None, numbers)])
    if (namespace := text(fields.get("namespace"))) and (instance := text(fields.get("instance"))):
        yield f"{namespace}-{instance}"
    service, data = (str(text(fields.get(name))).lower() for name in ("servicedatauuid", "servicedata"))
    if service.removeprefix("0x").removeprefix("0000")[:4] == _EDDYSTONE_SERVICE and (frame := _UID_FRAME.match(data)):
        yield frame[1]


def with_our_names(value: Any) -> Any:
    """A scan, or `{"scans": [...]}`, whose readings may use the same names."""
    if isinstance(scans := mapping(value).get("scans"), list):
        return value | {"scans": list(map(_scan, scans))}
    return _scan(value)


def _scan(value: Any) -> Any:
    lists = {name: list(map(_reading, item)) for name, item in mapping(value).items() if isinstance(item, list)}
    return value | lists if lists else value


def _reading(value: Any) -> Any:
    fields = _lowered(value)
    for ours, *others in (_ADDRESSES, _LEVELS):
        if ours not in fields and (given := next((name for name in others if name in fields), None)):
            fields[ours] = fields.pop(given)
    return fields or value


def _lowered(value: Any) -> dict[str, Any]:
    return {name.lower(): item for name, item in mapping(value).items()}
