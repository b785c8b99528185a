"""The Tampere and library sets: headerless files that hold levels, coordinates and times row for row."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.formats.intake import Intake, LineError
from radiofix.formats.table.rows import Rows, loaded
from radiofix.formats.table.scan_metadata import scan_metadata_of
from radiofix.formats.table.sheets import decoded, text_sheet
from radiofix.formats.table.wide import matrix_scans
from radiofix.model.scans import Scans

_COORDINATES = {
    2: ("x", "y"),
    3: ("x", "y", "floor"),
    4: ("x", "y", "z", "floor"),
    5: ("x", "y", "z", "floor", "building"),
}
_MAX_FLOORS = 50


def read_pair(text: bytes, companions: dict[str, str], read: Callable[[str], bytes], intake: Intake) -> Scans:
    intake.layout = "rss and crd pair"
    sheet = text_sheet(text, intake, headed=False)
    columns = {f"ap{at + 1}": at for at in range(len(sheet.header))}
    rows = loaded(sheet, intake, columns, dict.fromkeys(columns, pl.Float32))
    rows.names = {name: name for name in columns}
    levels = {name: rows.numbers(name, np.inf) for name in columns}
    about = [
        _companion(role, name, read(name), len(rows), intake) for role, name in companions.items() if role != "ids"
    ]
    frame = pl.DataFrame([column for each in about for column in each.frame.get_columns()])
    names = {role: name for each in about for role, name in each.names.items()}
    if "time" in names and not intake.options.timezone:
        intake.remark(f"the times in {names.pop('time')} have no zone and were left out; name it with `timezone=ZONE`")
    if "floor" in names and frame["floor"].n_unique() > _MAX_FLOORS:
        intake.remark(f"{names.pop('floor')} holds heights rather than floors, and was left out")
    names.pop("z", None)
    intake.columns |= names
    details = Rows(
        about[0].sheet if about else sheet,
        intake,
        frame,
        names,
        about[0].index if about else rows.index,
        texts=rows.texts,
    )
    result = scan_metadata_of(details)
    rows.bad |= details.bad
    return matrix_scans(rows, levels, result)


def _companion(role: str, name: str, data: bytes, count: int, intake: Intake) -> Rows:
    text, shown = decoded(data, intake), re.split(r"[/\\]", name)[-1]
    sheet = text_sheet(text, intake, headed=False, single=role != "position")
    width = len(sheet.header)
    if role == "position" and width not in _COORDINATES:
        raise InputError(f"{shown} has {width} columns; expected x, y and perhaps z, floor and building")
    roles = _COORDINATES[width] if role == "position" else (role,)
    try:
        rows = loaded(sheet, intake, {each: at for at, each in enumerate(roles)}, {})
    except LineError as error:
        raise InputError(f"{shown}, {error}") from None
    if len(rows) != count or rows.bad.any():
        raise InputError(f"has {count:,} rows, but {shown} has {np.count_nonzero(~rows.bad):,}")
    rows.names = {each: f"{shown} column {at + 1}" if width > 1 else shown for at, each in enumerate(roles)}
    return rows
