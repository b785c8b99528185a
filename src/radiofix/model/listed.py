"""A transmitter, or a fixed receiver, whose position the operator knows."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta

from radiofix.model.ids import IDENTIFY, KIND_SHIFT, KINDS, Radio
from radiofix.model.records import from_records
from radiofix.model.scans import Scans
from radiofix.model.structs import Position, Reading, Record, Scan, Text

USUAL_Z_M = 2.0  # between a shelf and a ceiling
DEVICE_Z_M = 1.2  # in a hand or on a cart
_LEAST_RISE_M = 0.5
_NOWHERE = Position()


class Listed(Record, frozen=True):
    """`position` may have coordinates, a place, or both. `z_m` is the height above its own floor."""

    id: Text
    position: Position = _NOWHERE
    radio: Literal["wifi", "ble", "cell", "uwb"] | None = None
    z_m: Annotated[float, Meta(ge=-1000, le=1000)] | None = None
    name: Text | None = None
    group: Text | None = None

    @property
    def placed(self) -> bool:
        """Whether the map can use it."""
        return self.position.x_m is not None or self.position.lat is not None or self.position.place is not None

    @property
    def radios(self) -> tuple[Radio, ...]:
        """With no `radio`, it is a cell if its id says so, and otherwise whatever is heard under that id."""
        if self.radio:
            return (Radio.named(self.radio),)
        is_cell = ":" in self.id and KINDS[IDENTIFY[Radio.CELL](self.id)[0] >> KIND_SHIFT] == self.id.partition(":")[0]
        return (Radio.CELL,) if is_cell else (Radio.WIFI, Radio.BLE, Radio.UWB)

    @property
    def keys(self) -> tuple[int, ...]:
        return tuple(IDENTIFY[radio](self.id)[0] for radio in self.radios)


def as_scans(listed: Iterable[Listed]) -> Scans:
    """The list in columns: for each transmitter, a scan from right beneath it, with the range that it has there."""

    def beneath(each: Listed) -> Scan:
        rise_m = max(abs((USUAL_Z_M if each.z_m is None else each.z_m) - DEVICE_Z_M), _LEAST_RISE_M)
        heard = {radio.label: [Reading(each.id, range_m=rise_m)] for radio in each.radios}
        return Scan(position=each.position, **heard)  # type: ignore[arg-type]

    return from_records(map(beneath, listed))


NO_LIST = as_scans(())
