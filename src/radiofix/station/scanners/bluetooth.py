"""Bluetooth beacons through bleak, the one optional package."""

from __future__ import annotations

import time
from typing import Any

from radiofix.station.errors import StationError
from radiofix.station.scanners.common import Heard, gist, reading

_LISTEN_S = 3.0
_APPLE, _IBEACON, _ALTBEACON = 0x004C, b"\x02\x15", b"\xbe\xac"
_NO_LEVEL_DBM = -127  # what bleak reports when BlueZ has no level for a device
_EDDYSTONE = "0000feaa-0000-1000-8000-00805f9b34fb"


def listen(everything: bool) -> Heard:
    """Unless `everything`, only beacons: the rest is mostly passers-by, whose addresses change within minutes."""
    import asyncio

    try:
        from bleak import BleakScanner
    except ImportError:
        raise StationError("Bluetooth needs the package bleak: `pip install bleak`") from None
    try:
        found = asyncio.run(BleakScanner.discover(timeout=_LISTEN_S, return_adv=True))
    except Exception as error:  # each system's backend has errors of its own
        raise StationError(f"Bluetooth cannot scan; is it on? ({gist(str(error)) or type(error).__name__})") from None
    readings = []
    for device, advertisement in found.values():
        if advertisement.rssi > _NO_LEVEL_DBM and (everything or _is_beacon(advertisement)):
            readings += reading(device.address.lower(), advertisement.rssi)
    return Heard(readings, time.monotonic())


def _is_beacon(advertisement: Any) -> bool:
    makers = advertisement.manufacturer_data
    return bool(
        makers.get(_APPLE, b"").startswith(_IBEACON)
        or any(data.startswith(_ALTBEACON) for data in makers.values())
        or _EDDYSTONE in advertisement.service_data
    )
