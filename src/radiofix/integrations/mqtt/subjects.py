"""The topics of one device or asset, and how Home Assistant discovers them."""

import hashlib
from typing import Any, NamedTuple

import msgspec

from radiofix.model.structs import Fix
from radiofix.runtime.mqtt_broker import Broker, topic_part

AWAY = "not_home"
_UNLESS_AWAY = "{{ 'offline' if value == 'not_home' else 'online' }}"
_NO_PLACE = "elsewhere"
_HOME_OR_AWAY = "{{ 'not_home' if value == 'not_home' else 'home' }}"
# Entities. A fix that is not on the globe says only that the device is at home.
SENSOR, TRACKER, PRESENCE = ENTITIES = "sensor", "device_tracker", "presence"


class Subject(NamedTuple):
    """`kind` is "devices" or "assets". An asset is published under each user who may see it and asks for it."""

    user: str
    kind: str
    name: str

    def topic(self, broker: Broker, leaf: str) -> str:
        return "/".join([broker.prefix, *map(topic_part, self), leaf])

    def discovery_topic(self, broker: Broker, component: str) -> str:
        kind, name = (TRACKER, f"{self._id}_{PRESENCE}") if component == PRESENCE else (component, self._id)
        return f"{broker.discovery}/{kind}/{broker.prefix}/{name}/config"

    def discovery(self, broker: Broker, component: str) -> dict[str, Any]:
        """The tracker of coordinates has no state topic, which would overrule Home Assistant's own zones."""
        place, identity = self.topic(broker, "place"), f"{broker.prefix}_{self._id}"
        availability: list[dict[str, str]] = [{"topic": broker.status_topic}]
        own = {"name": "Place", "state_topic": place, "icon": "mdi:floor-plan"}
        if component == TRACKER:
            own = {"name": "Position", "source_type": "gps"}
            availability.append({"topic": place, "value_template": _UNLESS_AWAY})
            own["json_attributes_topic"] = self.topic(broker, "attributes")
        elif component == PRESENCE:
            own = {"name": "Presence", "source_type": "router", "state_topic": place, "value_template": _HOME_OR_AWAY}
            own["json_attributes_topic"] = self.topic(broker, PRESENCE)
        device = {"identifiers": [identity], "name": self.name, "manufacturer": "radiofix"}
        shared = {"unique_id": f"{identity}_{component}", "device": device}
        return {**own, **shared, "availability": availability, "availability_mode": "all"}

    @property
    def _id(self) -> str:
        return hashlib.blake2s(msgspec.json.encode(self), digest_size=8).hexdigest()


def place_of(fix: Fix, visited: str | None) -> str:
    """A state holds up to 255 characters."""
    return (visited or fix.site or _NO_PLACE)[:255]


def presence_of(place: str) -> dict[str, Any]:
    """Newer versions of Home Assistant take a tracker's state from `in_zones`."""
    return {"place": place, "in_zones": [] if place == AWAY else ["zone.home"]}


def attributes_of(fix: Fix) -> dict[str, Any] | None:
    """None for a fix that is not on the globe."""
    if not fix.position or fix.position.lat is None:
        return None
    at = fix.position
    labels = {"site": fix.site, "building": at.building, "floor": at.floor, "place": at.place, "source": fix.source}
    attributes = {"latitude": at.lat, "longitude": at.lon, "gps_accuracy": fix.radius_m, **labels}
    return {name: value for name, value in attributes.items() if value is not None}
