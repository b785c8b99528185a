"""What the server and its client send each other about scans and positions, beyond a plain `Scan` or `Fix`."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from radiofix.errors import InputError
from radiofix.model.decoder import Notes, convert_scan, decode_scan, parse_json
from radiofix.model.records import ScansBuilder
from radiofix.model.scans import Scans
from radiofix.model.structs import Fix, Record, Scan
from radiofix.model.validation import within


class ScanList(Record, frozen=True):
    scans: list[Scan]


class FixList(Struct, frozen=True):
    fixes: list[Fix]


class Stored(Struct, frozen=True):
    """`added` scans were new to the site. `dropped` counts what was left out of them, by description."""

    id: int | None  # of the import; a contribution has none of its own
    scans: int
    added: int
    dropped: dict[str, int]


class Event(Record, frozen=True):
    """A device's or asset's `fix`, `enter` or `leave`; or news of a site, such as `transmitter`, with its `data`."""

    type: str
    time: datetime
    device: str | None = None
    asset: str | None = None
    site: str | None = None
    place: str | None = None
    fix: Fix | None = None
    data: dict[str, Any] | None = None
    entered: datetime | None = None
    rule: str | None = None
    id: int | None = None  # of a rule's event, by which a stream resumes


class Sighting(Struct, frozen=True):
    time: datetime
    fix: Fix


class Device(Struct, frozen=True):
    name: str
    latest: Sighting | None


class Asset(Struct, frozen=True):
    """`tag` is the id of its BLE tag. Only those with whom it is shared are given `latest` and what follows from it.

    It is `missing` unless it has a fix of the last five minutes. `places` are those that it is visiting.
    """

    name: str
    label: str
    tag: str | None
    latest: Sighting | None = None
    kind: str = ""
    age_s: float | None = None
    missing: bool = False
    places: list[str] = []
    distance_m: float | None = None


class Problem(Struct, frozen=True):
    code: str
    message: str
    field: str | None = None


class Failure(Struct, frozen=True):
    """The body of every error."""

    error: Problem


_one = msgspec.json.Decoder(Scan)
_many = msgspec.json.Decoder(ScanList)


def decode_scans(body: bytes, notes: Notes, limit: int) -> tuple[Scans, bool]:
    """One scan, or `{"scans": [...]}`, which is then said to be a list."""
    for decoder in (_one, _many):
        try:
            clean = decoder.decode(body)
        except (ValueError, RecursionError):
            continue
        return _columns(clean.scans if isinstance(clean, ScanList) else clean, notes, limit)
    # A network's name may be any bytes, and firmware copies it as it is.
    value = parse_json(body.decode("utf-8-sig", errors="replace"))
    if not (isinstance(value, dict) and "scans" in value):
        return _columns(convert_scan(value, notes), notes, limit)
    if not isinstance(value["scans"], list):
        raise InputError("`scans` must be a list")
    return _columns(value["scans"], notes, limit)


def decode_lines(body: bytes, notes: Notes, first: int = 0) -> Scans:
    """JSON Lines. `first` is the number of the first scan, if they are a part of an upload."""
    _add_all(builder := ScansBuilder(notes), filter(bytes.strip, body.splitlines()), notes, first)
    return builder.build()


def _columns(given: Scan | list[Any], notes: Notes, limit: int) -> tuple[Scans, bool]:
    builder = ScansBuilder(notes)
    if isinstance(given, Scan):
        builder.add(given)
        return builder.build(), False
    if len(given) > limit:
        raise InputError(f"`scans` must have at most {limit:,} items")
    _add_all(builder, given, notes)
    return builder.build(), True


def _add_all(builder: ScansBuilder, items: Iterable[Any], notes: Notes, first: int = 0) -> None:
    for number, item in enumerate(items, first):
        try:
            if not isinstance(item, Scan):
                item = decode_scan(item, notes) if isinstance(item, bytes) else convert_scan(item, notes)
            builder.add(item)
        except InputError as error:
            raise InputError(within(f"scans[{number}]", str(error))) from None
