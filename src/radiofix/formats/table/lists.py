"""Small tables of things with names, such as assets, and what all such lists share."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import polars as pl

from radiofix.errors import InputError
from radiofix.formats.containers import Allowance
from radiofix.formats.intake import Intake
from radiofix.formats.options import ReadOptions
from radiofix.formats.table.columns import listed, plain
from radiofix.formats.table.rows import Rows, loaded
from radiofix.formats.table.sheets import Sheet, decoded, text_sheet
from radiofix.model.decoder import tidy_label
from radiofix.model.validation import convert
from radiofix.schemas.accounts import NewAsset

T = TypeVar("T")

MAX_BYTES, MAX_ROWS, _MAX_VALUES = 2**24, 200_000, 2_000_000
# Each column with its other names. The first is required.
_ASSET_COLUMNS = {"name": "asset", "label": "description", "kind": "type category", "tag": "", "readers": ""}


def read_assets(data: bytes) -> list[NewAsset]:
    """`readers` holds user names, or `user#7` for one key, with spaces or commas between them."""
    with without_options():
        intake = list_intake(data)
        sheet = text_sheet(text := decoded(data, intake), intake, names=meanings_of(_ASSET_COLUMNS).keys())
        rows = rows_of(sheet, intake, _ASSET_COLUMNS, {})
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
        assets.append(record_of(fields, NewAsset, rows.where(at)))
    return assets


def _reader(word: str, where: str) -> dict[str, str | None]:
    if not (match := re.fullmatch(r"(?P<user>[^#]+)(#(?P<key>[1-9][0-9]*))?", word)):
        raise InputError(
            f"{where}: {word!r:.60} is neither a user's name, nor one with a key's number, such as name#12"
        )
    return match.groupdict()


def list_intake(data: bytes, options: ReadOptions | None = None) -> Intake:
    intake = Intake(options or ReadOptions(), "any", "", Allowance(MAX_BYTES, fixed=True), uploaded=True)
    intake.allowance.max_rows, intake.allowance.max_values = MAX_ROWS, _MAX_VALUES
    intake.allowance.require(len(data))
    return intake


def meanings_of(columns: Mapping[str, str]) -> dict[str, str]:
    """The role of each name, as `plain` leaves it."""
    return {plain(name): role for role, others in columns.items() for name in (role, *others.split())}


def rows_of(sheet: Sheet, intake: Intake, columns: Mapping[str, str], given: Mapping[str, int]) -> Rows:
    """`given` are the columns whose roles the user has stated."""
    meanings, roles = meanings_of(columns), dict(given)
    for at, name in enumerate(sheet.header):
        role = meanings.get(plain(name))
        if role and role not in given and at not in given.values() and roles.setdefault(role, at) != at:
            raise InputError(f"the {role} could be in column {sheet.header[roles[role]]!r} or {name!r}; remove one")
    required, *optional = columns
    if required not in roles:
        raise InputError(
            f"expected a table with the column `{required}` in its header, and any of `{'`, `'.join(optional)}`"
        )
    return loaded(sheet, intake, roles, {}, ragged=True)


@contextmanager
def without_options() -> Iterator[None]:
    """A list takes none of a survey's options, so a message must not end by advising one."""
    try:
        yield
    except (InputError, csv.Error) as error:
        raise InputError(re.sub(r";[^;]*`\w+=[^;]*$", "", str(error))) from None


def _texts(rows: Rows) -> Iterator[dict[str, Any]]:
    for row in rows.frame.iter_rows(named=True):
        yield {role: tidy_label(" ".join((value or "").split())) for role, value in row.items()}


def record_of(fields: dict[str, Any], kind: type[T], where: str) -> T:
    try:
        return convert(fields, kind)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
