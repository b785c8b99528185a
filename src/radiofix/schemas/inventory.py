"""A site's list of transmitters and fixed receivers, and the edits that it is made of."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from radiofix.errors import InputError
from radiofix.model.ids import Radio
from radiofix.model.listed import Listed
from radiofix.model.scans import Frame
from radiofix.model.structs import Position, Record, Text

MOST_LISTED = 100_000


class TransmitterList(NamedTuple):
    """`lines` say where each item came from, as in "line 3"."""

    items: list[Listed]
    lines: list[str]

    def require_positions(self) -> None:
        if not self.items:
            raise InputError("the list holds no transmitters")
        in_metres = any(item.position.x_m is not None for item in self.items)
        for item, line in zip(*self, strict=True):
            if in_metres and item.position.lat is not None:
                raise InputError(f"{line}: {item.id} has `lat` and `lon`, while others have `x_m` and `y_m`")
            if not item.placed:
                raise InputError(
                    f"{line}: {item.id} has no position; give `x_m` and `y_m`, `lat` and `lon`, or a `place`"
                )


class InventoryEdit(Record, frozen=True):
    """Each of `put` takes the place of the line for its id. One with no position keeps the position that it had."""

    put: Annotated[list[Listed], Meta(max_length=MOST_LISTED)] = field(default_factory=list)
    remove: Annotated[list[Text], Meta(max_length=MOST_LISTED, description="Ids.")] = field(default_factory=list)


class Stocked(Struct, frozen=True):
    known: int
    unknown: Annotated[list[str], Meta(description="Ids that the site has not heard. They are kept until it does.")]
    import_id: Annotated[int, Meta(description="To undo it.")]
    remarks: list[str]


def keys_named(id_: str) -> tuple[int, ...]:
    """On every radio."""
    return Listed(id_).keys + Listed(id_, radio="cell").keys


def inventory_after(edits: Iterable[InventoryEdit]) -> list[Listed]:
    by_key: dict[int, Listed] = {}

    def take_off(keys: Iterable[int]) -> list[Listed]:
        found = list(dict.fromkeys(by_key[key] for key in keys if key in by_key))
        for key in (key for item in found for key in item.keys):
            del by_key[key]
        return found

    for edit in edits:
        take_off(key for id_ in edit.remove for key in keys_named(id_))
        for item in edit.put:
            earlier = take_off(item.keys)
            kept = [] if item.placed else [each for each in earlier if each.placed]
            for line in [replace(each, name=item.name, group=item.group) for each in kept] or [item]:
                by_key |= dict.fromkeys(line.keys, line)
    return sorted(set(by_key.values()), key=lambda item: (item.id, item.radio or ""))


def for_map(items: Iterable[Listed], frame: Frame) -> list[Listed]:
    """What the map is built from. Coordinates in another frame than the site's only describe a transmitter."""
    unusable = [("x_m", "y_m")] * (frame != Frame.LOCAL) + [("lat", "lon")] * (frame != Frame.WGS84)
    blanks = dict.fromkeys(axis for axes in unusable for axis in axes)
    bare = (Listed(item.id, replace(item.position, **blanks), item.radio, item.z_m) for item in items)
    return [item for item in bare if item.placed]


def first_inventory(statuses: Iterable[Mapping[str, Any]]) -> InventoryEdit:
    """From the monitor's statuses, in which databases and site archives of format version 1 hold the list."""
    items = []
    for status in statuses:
        if any(status.get(name) for name in ("name", "group", "known_position")):
            # One that was not heard yet was taken for Wi-Fi, whatever it is.
            heard = status.get("surveyed", True) or status.get("last_seen_us")
            fields = {"id": status.get("id", ""), "position": status.get("known_position") or Position()}
            fields |= {"radio": Radio.of_key(status["key"]).label if heard else None}
            items.append(msgspec.convert(fields | {name: status.get(name) for name in ("name", "group")}, Listed))
    return InventoryEdit(items)
