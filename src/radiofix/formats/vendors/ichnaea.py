"""The geolocate and geosubmit bodies of Ichnaea and Google, with the oddities of their clients.

A bad entry is left out and counted in `notes`; only a body that is not of the protocol at all is refused.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from math import copysign
from typing import Annotated, Any, NamedTuple, TypedDict

import msgspec
from msgspec import Meta, Struct

from radiofix.errors import InputError
from radiofix.formats.cells import NO_IDENTITY, TECHNOLOGIES, Cell, dbm_of_asu
from radiofix.formats.json_values import FAINTEST_DBM, loads, mapping, moment, number, text
from radiofix.formats.quality import MAX_GAP_S, MAX_TRAVEL_M, POOR_FIX, STALE_FIX, WORST_FIX_M
from radiofix.model.decoder import IMPOSSIBLE, Notes
from radiofix.model.opt_out import opted_out
from radiofix.model.records import OPTED_OUT, from_records
from radiofix.model.scans import WEAKEST_DBM, Scans
from radiofix.model.structs import MAX_READINGS, Gnss, Position, Reading, Scan, Text

NO_POSITION = "reports without a position"
NO_READINGS = "reports without a usable reading"
NO_LEVEL = "readings without a level"
NO_ADDRESS = "readings without a valid address"

LISTS = {"wifi": "wifiAccessPoints", "cell": "cellTowers", "ble": "bluetoothBeacons"}
_OLD_LISTS = {"wifi": "wifiAccessPoints", "cell": "cellTowers", "blue": "bluetoothBeacons"}
_OLD_NAMES = {
    "lat": "latitude", "lon": "longitude", "key": "macAddress", "signal": "signalStrength", "radio": "radioType",
    "mcc": "mobileCountryCode", "mnc": "mobileNetworkCode", "lac": "locationAreaCode", "cid": "cellId",
}  # fmt: skip
_MAC = re.compile(r"[0-9a-f]{12}")
_SEPARATORS = str.maketrans("", "", ":-. ")
# What radios and Android report in place of an address.
PLACEHOLDER_MACS = ("00:00:00:00:00:00", "ff:ff:ff:ff:ff:ff", "01:00:5e:90:10:00", "02:00:00:00:00:00")
# A query may name a transmitter without its level, as GeoClue does for its cell. These are middling levels.
_ASSUMED_DBM = {"wifi": -80.0, "ble": -85.0, "cell": -95.0}
# Traccar negates a tracker's level of 0 to 31. No cell is heard this loudly.
_LOUDEST_CELL_DBM = -32.0
_MAX_AGE_MS, _UNKNOWN_AGE_MS = 3_600_000.0, 2**31 - 1
_LONGEST_MAC = 31


class _Sighting(
    Struct,
    gc=False,
    rename={
        "mac": "macAddress",
        "rssi_dbm": "signalStrength",
        "age_ms": "age",
        "mhz": "frequency",
        "ranging": "estimatedDistance",
    },
):
    """An entry of Wi-Fi or Bluetooth whose values have the right types."""

    mac: Annotated[str, Meta(max_length=_LONGEST_MAC)] = ""
    rssi_dbm: float | None = None
    age_ms: float | None = None
    mhz: float | None = None
    ssid: Text | None = None
    ranging: Any = None


_Sightings = Annotated[list[_Sighting], Meta(max_length=MAX_READINGS)]


class _Request(TypedDict, total=False):
    """All that `query` reads."""

    wifiAccessPoints: _Sightings
    bluetoothBeacons: _Sightings
    cellTowers: Any
    radioType: Any
    fallbacks: Any


_REQUEST = msgspec.json.Decoder(_Request)


class Query(NamedTuple):
    scan: Scan
    areas: list[Cell]  # every cell whose area is known, even if its own number is not
    area_fallback: bool  # whether the caller takes an answer from the area alone
    measured: bool  # false if some reading came without a level
    assumed: tuple[str, ...]  # those of Wi-Fi and Bluetooth whose levels are mostly made up


def query_of(body: bytes, notes: Notes) -> Query:
    try:
        value = _REQUEST.decode(body)
    except (ValueError, RecursionError):
        value = loads(body)
    return query(value, notes)


def query(body: Any, notes: Notes) -> Query:
    """A geolocate request. Clients leave out what they did not scan, so an empty list is taken the same way."""
    if not isinstance(body, dict):
        raise InputError("the body must be a JSON object")
    before, lists, assumed = notes[NO_LEVEL], dict[str, Any](), []
    for radio in ("wifi", "ble"):
        counted = notes[NO_LEVEL]
        lists[radio] = readings = _addressed(body, radio, notes, _ASSUMED_DBM[radio]) or None
        if readings and (lacking := notes[NO_LEVEL] - counted):
            if 2 * lacking < len(readings):  # the measured ones say more without them
                lists |= {radio: _addressed(body, radio, Notes()), "partial": True}
            else:
                assumed.append(radio)
    if not body.get(LISTS["cell"]):
        return Query(Scan(**lists), [], False, notes[NO_LEVEL] == before, tuple(assumed))
    found = list(_cells(body, notes, _ASSUMED_DBM["cell"]))
    heard = [reading for _, reading in found if reading]
    # Several clients name only the serving cell, and absence then says nothing.
    lists.setdefault("partial", len(heard) == 1 and not lists["wifi"] and not lists["ble"])
    area_fallback = str(mapping(body.get("fallbacks")).get("lacf")).lower() not in ("false", "0")
    areas = [cell for cell, _ in found]
    return Query(Scan(cell=heard or None, **lists), areas, area_fallback, notes[NO_LEVEL] == before, tuple(assumed))


def submission(body: Any, notes: Notes) -> Scans:
    """The usable reports of a geosubmit request, in either format."""
    if not isinstance(mapping(body).get("items"), list):
        raise InputError("the body must be a JSON object with a list of `items`")
    return from_records((scan for item in body["items"] if (scan := report(item, notes))), notes)


def report(item: Any, notes: Notes) -> Scan | None:
    """One report. Its fix is the `position`, and also the `gnss`, which keeps the accuracy.

    A missing or implausible time stays missing: with the time of arrival, a re-upload would count as new.
    """
    item = _modernised(item) if "lat" in mapping(item) else mapping(item)
    fix = mapping(item.get("position"))
    lat, lon = number(fix.get("latitude"), -90, 90), number(fix.get("longitude"), -180, 180)
    if lat is None or lon is None or lat == lon == 0:
        notes[NO_POSITION] += 1
        return None
    accuracy_m, age_s = number(fix.get("accuracy"), 0, 1e12) or None, _age_s(fix)
    max_gap_s = min(MAX_GAP_S, MAX_TRAVEL_M / (number(fix.get("speed"), 0, 300) or 1))
    heard = {radio: _addressed(item, radio, notes) for radio in ("wifi", "ble")}
    heard["cell"] = [reading for _, reading in _cells(item, notes) if reading]
    lists: dict[str, Any] = {}
    for radio, readings in heard.items():
        poor = (accuracy_m or 0) > WORST_FIX_M[radio]
        kept = [] if poor else [each for each in readings if abs((each.age_s or 0) - (age_s or 0)) <= max_gap_s]
        if len(kept) < len(readings):
            notes[POOR_FIX if poor else STALE_FIX] += len(readings) - len(kept)
        if kept:
            lists[radio] = kept
    if not lists:
        notes[NO_READINGS] += 1
        return None
    return Scan(
        time=moment(item.get("timestamp")),
        position=Position(lat=lat, lon=lon),
        gnss=None if fix.get("source") in ("manual", "fixed") else Gnss(lat, lon, accuracy_m, age_s),
        heading_deg=number(fix.get("heading"), 0, 360),
        **lists,
    )


def _modernised(item: dict[str, Any]) -> dict[str, Any]:
    """The flat format that GeoClue sent before 2.7, under today's names."""

    def renamed(entry: Any) -> dict[str, Any]:
        return {_OLD_NAMES.get(name, name): value for name, value in mapping(entry).items()}

    lists = {new: list(map(renamed, item[old])) for old, new in _OLD_LISTS.items() if isinstance(item.get(old), list)}
    return {"position": renamed(item), "timestamp": item.get("time"), "radioType": item.get("radio"), **lists}


def _entries(body: dict[str, Any], radio: str, notes: Notes) -> list[dict[str, Any]]:
    entries = body.get(LISTS[radio])
    if not isinstance(entries, list):
        return []
    kept = [entry for entry in entries[:MAX_READINGS] if type(entry) is dict]
    if len(kept) < len(entries):
        notes[IMPOSSIBLE] += len(entries) - len(kept)
    return kept


@lru_cache(1 << 16)
def _address(spelling: str) -> str | None:
    if spelling.count(":") == 5:  # printed with %x, an octet loses its leading zero
        spelling = "".join(octet and octet.zfill(2) for octet in spelling.strip().split(":"))
    digits = spelling.lower().translate(_SEPARATORS)
    mac = bytes.fromhex(digits).hex(":") if _MAC.fullmatch(digits) else None
    return None if mac in PLACEHOLDER_MACS else mac


def _sightings(body: dict[str, Any], radio: str, notes: Notes) -> list[_Sighting]:
    """Most lists are well-formed, and msgspec reads those many times faster."""
    if not (entries := body.get(LISTS[radio])):
        return []
    if type(entries) is list and type(entries[0]) is _Sighting:  # decoded as such
        return entries
    try:
        sightings: list[_Sighting] = msgspec.convert(entries, _Sightings)
    except (msgspec.ValidationError, UnicodeError):
        sightings = [_tidied(entry) for entry in _entries(body, radio, notes)]
    return sightings


def _tidied(entry: dict[str, Any]) -> _Sighting:
    spelling = entry.get("macAddress")
    return _Sighting(
        spelling if type(spelling) is str and len(spelling) <= _LONGEST_MAC else "",
        number(entry.get("signalStrength")),
        number(entry.get("age")),
        number(entry.get("frequency")),
        text(entry.get("ssid")),
        entry.get("estimatedDistance"),
    )


def _range_m(ranging: Any) -> tuple[float | None, float | None]:
    """NeoStumbler's round-trip range and its accuracy. A one-sided one includes the access point's unknown delay."""
    if not isinstance(ranging, dict) or ranging.get("type") != "TWO_SIDED":
        return None, None
    return number(ranging.get("distance")), number(ranging.get("accuracy"))


def _addressed(body: dict[str, Any], radio: str, notes: Notes, assumed_dbm: float | None = None) -> list[Reading]:
    readings = []
    for each in _sightings(body, radio, notes):
        mac, rssi_dbm, age_ms, mhz, ssid = _address(each.mac), each.rssi_dbm, each.age_ms, each.mhz, each.ssid
        if rssi_dbm is None or not FAINTEST_DBM <= rssi_dbm <= -1.0:
            rssi_dbm = _assumed(assumed_dbm, notes)
        if not mac or not rssi_dbm:
            notes[IMPOSSIBLE if mac else NO_ADDRESS] += 1
        elif not (ssid or age_ms is not None or mhz or each.ranging):
            readings.append(Reading(mac, rssi_dbm))
        elif ssid and opted_out(ssid):
            notes[OPTED_OUT] += 1
        else:
            ssid = (ssid if ssid.isascii() else text(ssid)) if ssid else None
            mhz = mhz if mhz and 2400 <= mhz <= 7125 else None
            readings.append(Reading(mac, rssi_dbm, _seconds(age_ms), mhz, ssid, *_range_m(each.ranging)))
    return readings


def _assumed(rssi_dbm: float | None, notes: Notes) -> float | None:
    if rssi_dbm:
        notes[NO_LEVEL] += 1
    return rssi_dbm


def _cells(
    body: dict[str, Any], notes: Notes, assumed_dbm: float | None = None
) -> Iterator[tuple[Cell, Reading | None]]:
    """The cells whose area is known, each with its reading if that is usable."""
    for entry in _entries(body, "cell", notes):
        cell = _cell(entry, body)
        if not cell.is_whole:
            notes[NO_IDENTITY] += 1
            if cell.has_area:
                yield cell, None
        elif rssi_dbm := _cell_dbm(entry, cell.technology) or _assumed(assumed_dbm, notes):
            yield cell, Reading(cell.id, rssi_dbm, _age_s(entry))
        else:
            notes[IMPOSSIBLE] += 1


def _cell(entry: dict[str, Any], body: dict[str, Any]) -> Cell:
    def code(name: str) -> float | None:
        return number(entry.get(name, entry.get(f"{name}Str")))

    new_radio = code("newRadioCellId")
    technology = "nr" if new_radio else TECHNOLOGIES.get(str(entry.get("radioType") or body.get("radioType")).lower())
    network = code("mobileCountryCode"), code("mobileNetworkCode")
    return Cell.of(technology, *network, code("locationAreaCode"), new_radio or code("cellId"))


def _cell_dbm(entry: dict[str, Any], technology: str) -> float | None:
    if rssi_dbm := number(entry.get("signalStrength"), WEAKEST_DBM, _LOUDEST_CELL_DBM):
        return rssi_dbm
    asu = number(entry.get("asu"))
    # Some clients put the level in dBm where the ASU belongs.
    return None if asu is None else number(asu, WEAKEST_DBM, _LOUDEST_CELL_DBM) or dbm_of_asu(technology, asu)


def _age_s(entry: dict[str, Any]) -> float | None:
    return _seconds(number(entry.get("age")))


def _seconds(age_ms: float | None) -> float | None:
    """Ages beyond an hour are held there, so that they count as stale and not as unknown."""
    if age_ms is None or age_ms == _UNKNOWN_AGE_MS or not -1e12 <= age_ms <= 1e13:
        return None
    return (age_ms if -_MAX_AGE_MS <= age_ms <= _MAX_AGE_MS else copysign(_MAX_AGE_MS, age_ms)) / 1000
