"""Small CSV files of things with names, such as assets and transmitters."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.formats.containers import Allowance
from radiofix.formats.intake import Intake
from radiofix.formats.options import ReadOptions
from radiofix.formats.table.columns import listed, plain
from radiofix.formats.table.roles import holds_addresses
from radiofix.formats.table.rows import Rows, loaded
from radiofix.formats.table.sheets import OTHER_UNITS, Sheet, decoded, text_sheet
from radiofix.model.decoder import tidy_label
from radiofix.model.structs import Position
from radiofix.model.validation import convert
from radiofix.schemas.accounts import NewAsset
from radiofix.schemas.transmitters import Item

T = TypeVar("T")

MAX_BYTES, MAX_ROWS, _MAX_VALUES = 2**24, 200_000, 2_000_000
# Each column with its other names. The first is required.
_ASSET_COLUMNS = {"name": "asset", "label": "description", "tag": "", "readers": ""}
_INVENTORY_COLUMNS = {
    "id": "bssid mac mac_address", "name": "label ap_name", "group": "router", "x_m": "x", "y_m": "y",
    "lat": "latitude", "lon": "longitude lng", "floor": "", "building": "", "place": "room",
}  # fmt: skip
_COORDINATES = ("x_m", "y_m", "lat", "lon")


def read_assets(data: bytes) -> list[NewAsset]:
    """`readers` holds user names, or `user#7` for one key, with spaces or commas between them."""
    with _without_options():
        text, sheet, rows = _table(data, _ASSET_COLUMNS)
        for at, name in enumerate(sheet.header):
            if name not in rows.names.values() and (
                name or sheet.load({at: pl.String})[str(at)].str.strip_chars().replace("", None).count()
            ):
                known = listed(list(_ASSET_COLUMNS))
                raise InputError(f"column {name or at + 1!r:.40} is not known; the columns are {known}")
        # An empty value clears what an asset had, but one that a short line leaves out changes nothing.
        lines = io.StringIO(text.decode(errors="replace").split("\n", sheet.first - 1)[-1], newline="\n")
        widths = [len(fields) for fields in csv.reader(lines, delimiter=sheet.separator or ",")]
    if len(rows) and rows.index[-1] >= len(widths):
        raise InputError("a quotation mark is not closed")
    assets, columns = [], {role: sheet.header.index(name) for role, name in rows.names.items()}
    for at, row in enumerate(_texts(rows)):
        fields = {role: value for role, value in row.items() if columns[role] < widths[rows.index[at]]}
        if "readers" in fields:
            fields["readers"] = [_reader(each, rows.where(at)) for each in re.findall(r"[^\s,;]+", fields["readers"])]
        assets.append(_record(fields, NewAsset, rows.where(at)))
    return assets


def _reader(word: str, where: str) -> dict[str, str | None]:
    if not (match := re.fullmatch(r"(?P<user>[^#]+)(#(?P<key>[1-9][0-9]*))?", word)):
        raise InputError(
            f"{where}: {word!r:.60} is neither a user's name, nor one with a key's number, such as name#12"
        )
    return match.groupdict()


def read_inventory(data: bytes) -> list[Item]:
    with _without_options():
        _, sheet, rows = _table(data, _INVENTORY_COLUMNS)
        _check_unused(sheet, rows)
        values = {role: rows.numbers(role, np.inf).tolist() for role in _COORDINATES if role in rows}
    items = []
    for at, row in enumerate(_texts(rows)):
        fields = {role: value for role, value in row.items() if value and role not in values}
        fields |= {role: numbers[at] for role, numbers in values.items() if not np.isnan(numbers[at])}
        position = {name: fields.pop(name) for name in Position.__struct_fields__ if name in fields}
        position |= {name: re.sub(r"^(-?\d+)[.,]0+$", r"\1", position[name]) for name in position.keys() & {"floor"}}
        items.append(_record(fields | {"position": position or None}, Item, rows.where(at)))
    return items


def _check_unused(sheet: Sheet, rows: Rows) -> None:
    """A vendor's list has many more columns, but none of those may be the real ids or positions."""
    ids = sheet.sample(sheet.header.index(rows.names["id"]))
    for at, name in enumerate(sheet.header):
        if name in rows.names.values():
            continue
        if re.fullmatch(f"[xy]m?({OTHER_UNITS})", plain(name)) and "x_m" not in rows:
            raise InputError(f"column {name!r} is not in metres; convert it, or remove it")
        if holds_addresses(sheet.sample(at)) and all(map(str.isdecimal, ids)):
            raise InputError(
                f"the transmitter could be in column {rows.names['id']!r} or {name!r}; "
                "name the right one `id`, and remove the other"
            )


def _table(data: bytes, columns: Mapping[str, str]) -> tuple[bytes, Sheet, Rows]:
    intake = Intake(ReadOptions(), "any", "", Allowance(MAX_BYTES, fixed=True))
    intake.allowance.max_rows, intake.allowance.max_values = MAX_ROWS, _MAX_VALUES
    intake.allowance.require(len(data))
    meanings = {plain(name): role for role, others in columns.items() for name in (role, *others.split())}
    sheet = text_sheet(text := decoded(data, intake), intake, names=meanings.keys())
    roles: dict[str, int] = {}
    for at, name in enumerate(sheet.header):
        if (role := meanings.get(plain(name))) and roles.setdefault(role, at) != at:
            raise InputError(f"the {role} could be in column {sheet.header[roles[role]]!r} or {name!r}; remove one")
    required, *optional = columns
    if required not in roles:
        raise InputError(
            f"expected a CSV file with the column `{required}` in its header, and any of `{'`, `'.join(optional)}`"
        )
    return text, sheet, loaded(sheet, intake, roles, {}, ragged=True)


@contextmanager
def _without_options() -> Iterator[None]:
    """A list takes none of a survey's options, so a message must not end by advising one."""
    try:
        yield
    except (InputError, csv.Error) as error:
        raise InputError(re.sub(r";[^;]*`\w+=[^;]*$", "", str(error))) from None


def _texts(rows: Rows) -> Iterator[dict[str, Any]]:
    for row in rows.frame.iter_rows(named=True):
        yield {role: tidy_label(" ".join((value or "").split())) for role, value in row.items()}


def _record(fields: dict[str, Any], kind: type[T], where: str) -> T:
    try:
        return convert(fields, kind)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
