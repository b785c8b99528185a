"""What firmware publishes over MQTT, where each maker has its own names for an address and a level.

| Sender | Payload |
| OpenMQTTGateway, Theengs Gateway | {"id": MAC, "rssi": -71} |
| ESPresense | {"id": its own name for the device, "mac": MAC, "rssi": -71.25} |
| Tasmota | {"IBEACON": {"MAC": MAC, "RSSI": -71}} |
| Shelly's scripts | {"addr": MAC, "rssi": -71} |
| Ruuvi Gateway | {"rssi": -71} on a topic that ends in the MAC, or {"data": {"tags": {MAC: {"rssi": -71}}}} |
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from radiofix.formats.json_values import mapping, number, text

_ADDRESSES = ("id", "bssid", "mac", "macaddress", "addr", "address")
_LEVELS = ("rssi_dbm", "rssi", "signalstrength")
_DEEPEST = 4


class Advertisement(NamedTuple):
    names: list[str]  # of the device that was heard; any of them may be the one that it is enrolled under
    rssi_dbm: float | None


def advertisements(value: Any, label: str, depth: int = 0) -> Iterator[Advertisement]:
    """Every object that has a level. `label`, its key or the topic's last part, names one that has no address."""
    fields = _lowered(value)
    if levels := [fields[name] for name in _LEVELS if name in fields]:
        names = [name for field in _ADDRESSES if (name := text(fields.get(field)))]
        yield Advertisement(names or [label], number(levels[0]))
    if depth < _DEEPEST:
        for key, inner in ((label, each) for each in value) if isinstance(value, list) else fields.items():
            yield from advertisements(inner, key, depth + 1)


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
