"""A table of somebody else's positions, with a row for each test scan."""

import re
from pathlib import Path

import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.formats.atomic_files import StrPath
from radiofix.formats.intake import Intake
from radiofix.formats.options import ReadOptions
from radiofix.formats.signatures import refuse_unreadable
from radiofix.formats.table.columns import NAMES, listed, plain
from radiofix.formats.table.lists import without_options
from radiofix.formats.table.rows import Rows, loaded
from radiofix.formats.table.sheets import Sheet, decoded, text_sheet
from radiofix.model.scans import Frame
from radiofix.model.structs import MAX_COORDINATE_M
from radiofix.util.arrays import Array

_LABELS = ("floor", "building", "place")
_ROLES = {name: role for role in ("x", "y", "lat", "lon", *_LABELS) for name in NAMES[role]}
_ROLES |= {"scan": "scan", "radiusm": "radius_m"}
_PREDICTED = re.compile(r"^(predicted|pred|estimated|est)|(predicted|pred|estimated|est|hat)(?=m?$)")
_AXES = {Frame.LOCAL: {"x_m": "x", "y_m": "y"}, Frame.WGS84: {"lon": "lon", "lat": "lat"}}
_LIMITS = {"lon": 180, "lat": 90}


def read_predictions(path: StrPath, count: int, frame: Frame, *, numbered: bool = False) -> dict[str, Array]:
    """Columns of `count` values under the names of a fix's fields. If `numbered`, each row must name its scan."""
    try:
        with without_options():
            return _columns(Path(path).read_bytes(), count, frame, numbered)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _columns(data: bytes, count: int, frame: Frame, numbered: bool) -> dict[str, Array]:
    intake = Intake(ReadOptions(), "any", "")
    refuse_unreadable(data, "a CSV file")
    sheet = text_sheet(decoded(data, intake).rstrip(b"\r\n"), intake)
    roles = _roles(sheet)
    rows = loaded(sheet, intake, roles, {})
    found = _coordinates(rows, frame)
    if "radius_m" in rows:
        found["radius_m"] = rows.numbers("radius_m", MAX_COORDINATE_M)
    for label in (each for each in _LABELS if each in rows):
        if (keys := rows.labels(label)).any():
            found[label] = np.array([rows.texts.get(key, "") for key in keys.tolist()], object)
    if numbered and "scan" not in rows:
        raise InputError(
            "these predictions have no column `scan`. With cross-validation or a scenario, make them from the files "
            "that `splits=FOLDER` writes, and keep that column"
        )
    numbers = _numbers(rows, count, sheet.load({next(iter(roles.values())): pl.String}).height)
    columns = {name: np.full(count, "" if name in _LABELS else np.nan, each.dtype) for name, each in found.items()}
    for name, values in found.items():
        columns[name][numbers] = values
    return columns


def _roles(sheet: Sheet) -> dict[str, int]:
    """Beside `x_pred`, a column `x` is the truth. So it is then not read, and nor is `floor`."""
    names = list(map(plain, sheet.header))
    marked = {
        at: bare for at, name in enumerate(names) if (bare := _PREDICTED.sub("", name)) != name and bare in _ROLES
    }
    others = {at: name for at, name in enumerate(names) if not marked or name in ("scan", "radiusm")}
    roles: dict[str, int] = {}
    for at, name in (others | marked).items():
        if (role := _ROLES.get(name)) and roles.setdefault(role, at) != at:
            raise InputError(f"the {role} could be in column {sheet.header[roles[role]]!r} or {sheet.header[at]!r}")
    if not roles.keys() & {"x", "lat", "place"}:
        raise InputError(f"expected a header with x_m and y_m, or lat and lon; the first row is {listed(sheet.header)}")
    return roles


def _coordinates(rows: Rows, frame: Frame) -> dict[str, Array]:
    axes = _AXES.get(frame, {})
    # UJIIndoorLoc's LONGITUDE and LATITUDE are metres.
    if frame == Frame.LOCAL and "x" not in rows and (np.abs(rows.numbers("lat")) > _LIMITS["lat"]).any():
        axes = {"x_m": "lon", "y_m": "lat"}
    if not all(role in rows for role in axes.values() or ["place"]):
        raise InputError(f"the test scans are in {frame.description}, and these predictions are not")
    found = {name: rows.numbers(role, _LIMITS.get(name, MAX_COORDINATE_M)) for name, role in axes.items()}
    if found:
        east, north = found.values()
        rows.reject(np.isnan(east) != np.isnan(north), "one coordinate is missing; a refusal leaves out both")
    return found


def _numbers(rows: Rows, count: int, height: int) -> Array:
    """The scan of each row, from 0. `rows` lacks the empty ones, which are refusals if the count needs them."""
    if "scan" in rows and len(rows) == count:
        numbers = rows.numbers("scan", np.inf)
        if numbers.min() not in (0, 1) or (np.sort(numbers - numbers.min()) != np.arange(count)).any():
            raise InputError(f"the column `scan` must hold each number from 1 to {count:,} once")
        from_zero: Array = (numbers - numbers.min()).astype(np.int64)
        return from_zero
    if len(rows) == count:
        return np.arange(count)
    if "scan" in rows or height != count:
        raise InputError(
            f"has {len(rows):,} predictions for {count:,} test scans; give a refusal a row of empty values"
        )
    return rows.index
