"""A site's list of transmitters or fixed receivers, read from any table and written as CSV."""

import io
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from radiofix.errors import InputError
from radiofix.formats.atomic_files import STANDARD_STREAM
from radiofix.formats.containers import GZIP_MAGIC, ZIP_MAGIC, Zip, matches, read_all
from radiofix.formats.intake import Intake
from radiofix.formats.options import ReadOptions
from radiofix.formats.table.binary_sheets import parquet_sheet, workbook_sheet
from radiofix.formats.table.columns import NAMES, column_named, listed, plain
from radiofix.formats.table.csv_text import csv_writer, spreadsheet_value
from radiofix.formats.table.lists import MAX_BYTES, list_intake, meanings_of, record_of, rows_of, without_options
from radiofix.formats.table.roles import holds_addresses
from radiofix.formats.table.rows import Rows
from radiofix.formats.table.sheets import OTHER_UNITS, Sheet, decoded, text_sheet
from radiofix.formats.table.transmitter_ids import RADIOS
from radiofix.model.decoder import tidy_label
from radiofix.model.listed import Listed
from radiofix.model.opt_out import opted_out
from radiofix.model.structs import Position
from radiofix.schemas.inventory import MOST_LISTED, TransmitterList

# Each column with its other names. The first is required.
_COLUMNS = {
    "id": "bssid mac mac_address ap_mac transmitter transmitter_id ap_id beacon_id receiver receiver_id anchor_id",
    "radio": "radio_type technology", "name": "label ap_name", "group": "router",
    "x_m": " ".join(NAMES["x"]), "y_m": " ".join(NAMES["y"]), "z_m": "z height height_m",
    "lat": "latitude", "lon": "longitude lng long",
    "floor": " ".join(NAMES["floor"]), "building": " ".join(NAMES["building"]), "place": "room room_name",
}  # fmt: skip
_NUMBERS = ("x_m", "y_m", "z_m", "lat", "lon")


def read_inventory(data: bytes, options: ReadOptions | None = None) -> TransmitterList:
    """From text, a workbook, Parquet or JSON, which may be packed."""
    with nullcontext() if options else without_options():
        intake = list_intake(data, options)
        data = _unpacked(data, intake)
        if re.match(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{", data):
            found = _of_json(decoded(data, intake))
        else:
            sheet = _sheet(data, intake)
            named = {meanings_of(_COLUMNS).get(plain(role)): name for role, name in intake.options.column}
            given = {role: column_named(sheet.header, name) for role, name in named.items() if role and name}
            rows = rows_of(sheet, intake, _COLUMNS, given)
            _check_unused(sheet, rows)
            found = dict(_of_rows(rows))
    defaults = {name: value for name in ("radio", "floor", "building") if (value := getattr(intake.options, name))}
    return _checked({line: defaults | fields for line, fields in found.items()})


def read_list_file(path: str, options: ReadOptions | None = None) -> TransmitterList:
    """In which every line has a position. `-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else Path(path).open("rb") as stream:
            given = read_inventory(stream.read(MAX_BYTES + 1), options)
        given.require_positions()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}{', ' if re.match('(line|row) [0-9]', str(error)) else ': '}{error}") from None
    return given


def transmitter_list(given: Any) -> TransmitterList:
    """From a file's path, a data frame, or rows as dicts or `Listed`."""
    if isinstance(given, str | Path):
        return read_list_file(str(given))
    if hasattr(given, "columns"):
        given = given.to_dicts() if hasattr(given, "to_dicts") else given.to_dict("records")
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError("expected transmitters as a file's path, a data frame or a list of dicts")
    return _checked(_of_objects(given))


def inventory_csv(items: Iterable[Listed]) -> bytes:
    """It reads back as the same list."""
    rows = [_flat(msgspec.to_builtins(item)) for item in items]
    header = [name for name in _COLUMNS if name == "id" or any(name in row for row in rows)]
    csv_writer(stream := io.BytesIO())([header, *([spreadsheet_value(row.get(n)) for n in header] for row in rows)])
    return stream.getvalue()


def _unpacked(data: bytes, intake: Intake) -> bytes:
    if data.startswith(GZIP_MAGIC):
        return read_all(intake.allowance.gunzipped(io.BytesIO(data)))
    if data.startswith(ZIP_MAGIC) and "xl/workbook.xml" not in (parts := Zip(data, intake.allowance)).names:
        if len(names := [name for name in parts.names if matches(name, intake.options.part)]) != 1:
            raise InputError(f"expected one file in the zip, not {listed(parts.names) or 'none'}")
        return parts.read(names[0])
    return data


def _sheet(data: bytes, intake: Intake) -> Sheet:
    if data.startswith(ZIP_MAGIC):
        return workbook_sheet(data, Zip(data, intake.allowance), intake, zipped=False)
    if data.startswith(b"PAR1"):
        return parquet_sheet(data, intake)
    return text_sheet(decoded(data, intake), intake, names=meanings_of(_COLUMNS).keys())


def _check_unused(sheet: Sheet, rows: Rows) -> None:
    """A vendor's list has many more columns, but none of those may be the real ids or positions."""
    ids = sheet.sample(sheet.header.index(rows.names["id"]))
    for at, name in enumerate(sheet.header):
        if name in rows.names.values():
            continue
        if (axis := re.fullmatch(f"([xyz])m?({OTHER_UNITS})", plain(name))) and f"{axis[1]}_m" not in rows:
            raise InputError(f"column {name!r} is not in metres; convert it, or remove it")
        if holds_addresses(sheet.sample(at)) and all(map(str.isdecimal, ids)):
            raise InputError(
                f"the transmitter could be in column {rows.names['id']!r} or {name!r}; "
                "name the right one `id`, and remove the other"
            )


def _of_rows(rows: Rows) -> Iterable[tuple[str, dict[str, Any]]]:
    columns: dict[str, list[Any]] = {}
    for role in rows.names:
        if role in _NUMBERS:
            columns[role] = rows.numbers(role, np.inf).tolist()
        else:
            numbers, words = rows.words(role)
            columns[role] = words[numbers].to_list()
    for at in np.flatnonzero(~rows.bad).tolist():
        yield rows.where(at), _present({role: values[at] for role, values in columns.items()})


def _of_json(text: bytes) -> dict[str, dict[str, Any]]:
    try:
        decoder = msgspec.json.Decoder()
        return _of_objects(decoder.decode(text) if text.lstrip().startswith(b"[") else decoder.decode_lines(text))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None


def _of_objects(objects: Iterable[Any]) -> dict[str, dict[str, Any]]:
    meanings, found = meanings_of(_COLUMNS), {}
    for number, each in enumerate(objects, 1):
        fields = msgspec.to_builtins(each) if isinstance(each, Listed) else each
        if not isinstance(fields, Mapping):
            raise InputError(f"row {number}: expected an object with an `id` and a position")
        known = {role: value for name, value in _flat(fields).items() if (role := meanings.get(plain(str(name))))}
        found[f"row {number}"] = _present(known)
    return found


def _flat(fields: Mapping[str, Any]) -> dict[str, Any]:
    position = fields.get("position")
    return {**fields, **(position if isinstance(position, Mapping) else {})}


def _present(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Labels as text, though a table may hold floor 2 as the number 2.0."""
    present = {}
    for role, value in fields.items():
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and np.isnan(value):
            continue
        if role not in _NUMBERS and isinstance(value, int | float):
            value = str(value).removesuffix(".0")
        if isinstance(value, str):
            value = tidy_label(" ".join(value.split()))
        if value not in (None, ""):
            present[role] = value
    return present


def _checked(found: Mapping[str, dict[str, Any]]) -> TransmitterList:
    if len(found) > MOST_LISTED:
        raise InputError(f"an inventory holds at most {MOST_LISTED:,} transmitters")
    items, seen = [], dict[int, str]()
    for line, fields in found.items():
        if radio := RADIOS.get(plain(str(fields.get("radio")))):
            fields["radio"] = radio.label
        lat, lon = fields.get("lat"), fields.get("lon")
        if isinstance(lat, int | float) and isinstance(lon, int | float) and abs(lon) <= 90 < abs(lat) <= 180:
            raise InputError(f"{line}: {lat:g} is no latitude; `lat` and `lon` seem to be swapped")
        position = {name: fields.pop(name) for name in Position.__struct_fields__ if name in fields}
        if "x_m" in position and "lat" in position:  # a plan's own metres are the more exact
            position = {name: value for name, value in position.items() if name not in ("lat", "lon")}
        item = record_of(fields | {"position": record_of(position, Position, line)}, Listed, line)
        if opted_out(item.id):
            raise InputError(f"{line}: {item.id} asks by its name to be left out of every map")
        for key in item.keys:
            if seen.setdefault(key, line) != line:
                raise InputError(f"{line}: {item.id} is listed twice; it is also on {seen[key]}")
        items.append(item)
    return TransmitterList(items, list(found))
