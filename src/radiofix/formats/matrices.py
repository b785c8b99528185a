"""Scans from NumPy arrays and data frames: a row for each scan and a column for each transmitter."""

from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from radiofix.errors import InputError
from radiofix.model.decoder import label_of
from radiofix.model.ids import IDENTIFY, NO_TEXT, Radio, text_key
from radiofix.model.opt_out import opted_out
from radiofix.model.scans import WEAKEST_DBM, Frame, Scans, blank_rows, plain_readings
from radiofix.model.structs import MAX_COORDINATE_M
from radiofix.util.arrays import Array

_RADIOS = [each.label for each in Radio]
_LABELS = ("floor", "building", "place", "trace", "device")
_COORDINATES = {Frame.LOCAL: ("x_m", "y_m"), Frame.WGS84: ("lon", "lat")}
_LIMITS = {"x_m": MAX_COORDINATE_M, "y_m": MAX_COORDINATE_M, "lat": 90, "lon": 180}
_RESERVED = (*_LIMITS, *_LABELS)
# Negative coordinates under these names would pass for levels, and give the answer away.
_MISNAMED = {"x": "x_m", "y": "y_m", "latitude": "lat", "longitude": "lon", "lng": "lon"}
# No receiver reports one and the same level, its weakest, for this share of all transmitters.
_FILLER_SHARE = 0.2
_FILLER_BELOW_DBM = -95.0


def scans_from_matrix(
    rssi_dbm: Any,
    positions: Any = None,
    *,
    ids: Sequence[Any] | None = None,
    radio: str = "wifi",
    unheard: float | None = None,
    **labels: Any,
) -> Scans:
    """Scans from levels of shape (scans, transmitters).

    Columns are named by `ids`, by a data frame's own names, or by their numbers. A transmitter is unheard where
    its value is NaN, `unheard`, or no possible level (0, 100). `positions` is (scans, 2) in local metres, or a
    data frame with x_m and y_m or lat and lon. `labels` are floor, building, place, trace and device, one value a
    scan. Data frame columns with any of these names are taken as such, and not as transmitters.
    """
    if radio not in _RADIOS:
        raise InputError(f"radio must be wifi, cell or ble, not {radio!r}")
    if unknown := set(labels) - set(_LABELS):
        raise InputError(f"unknown label {unknown.pop()!r}; expected one of {', '.join(_LABELS)}")
    columns = _reserved_columns(rssi_dbm) | _position_columns(positions)
    columns |= {name: values for name, values in labels.items() if values is not None}
    if hasattr(rssi_dbm, "columns"):
        names = [name for name in rssi_dbm.columns if str(name).lower() not in _RESERVED]
        _refuse_misnamed(names, _MISNAMED)
        rssi_dbm, ids = rssi_dbm[names], names if ids is None else ids
    levels = np.atleast_2d(_numbers(rssi_dbm, "levels"))
    ids = range(levels.shape[-1]) if ids is None else ids
    if levels.ndim != 2 or levels.shape[1] != len(ids):
        raise InputError(f"expected levels of shape (scans, {len(ids)}), got {levels.shape}")

    which = Radio.named(radio)
    taken, keys, names_by_key = _columns_by_key(tuple(ids), which)
    levels, texts = levels.take(taken, axis=1), dict(names_by_key)
    heard = (levels < 0) & (levels >= WEAKEST_DBM)
    scan, column = (heard if unheard is None else heard & (levels != unheard)).nonzero()
    readings = plain_readings(keys[column], levels[scan, column])
    rows = blank_rows(len(levels))
    rows["scanned"] = which.bit
    if columns:
        _fill(rows, columns, texts)
    return Scans(rows, scan.searchsorted(np.arange(len(rows) + 1)), readings, texts)


@lru_cache(8)  # a caller that locates a row at a time gives the same names each time
def _columns_by_key(ids: tuple[Any, ...], radio: Radio) -> tuple[Array, Array, dict[int, str]]:
    """The columns that have not opted out, in the order of their keys; those keys; and their names."""
    usable = np.flatnonzero([not opted_out(label_of(name)) for name in ids])
    texts = dict(IDENTIFY[radio](label_of(ids[column])) for column in usable)
    if len(texts) != len(usable):
        raise InputError("two columns name the same transmitter")
    keys = np.array(list(texts), np.int64)
    return usable[keys.argsort()], np.sort(keys), texts


def filler_of(scans: Scans, transmitters: int) -> float | None:
    """The stand-in for "not heard" (-100, -105, -110), if the matrix behind these scans was filled with one."""
    levels = scans.readings["rssi_dbm"]
    weakest = float(levels.min(initial=0))
    filled = weakest < _FILLER_BELOW_DBM and (levels == weakest).sum() > _FILLER_SHARE * len(scans) * transmitters
    return weakest if filled else None


def _numbers(values: Any, what: str) -> Array:
    try:
        # pandas turns its own missing value into NaN only when asked.
        return np.asarray(values.astype(np.float64) if hasattr(values, "astype") else values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}") from None


def _refuse_misnamed(names: Iterable[Any], refused: Container[str]) -> None:
    for name in names:
        if (lower := str(name).lower()) in refused:
            raise InputError(f"the column {name} looks like a coordinate; name it {_MISNAMED[lower]}, or leave it out")


def _reserved_columns(table: Any) -> dict[str, Any]:
    names = getattr(table, "columns", ())
    return {str(name).lower(): table[name] for name in names if str(name).lower() in _RESERVED}


def _position_columns(positions: Any) -> dict[str, Any]:
    if positions is None:
        return {}
    if columns := _reserved_columns(positions):
        return columns
    _refuse_misnamed(getattr(positions, "columns", ()), ("latitude", "longitude", "lng"))
    xy_m = _numbers(positions, "positions")
    if xy_m.ndim != 2 or xy_m.shape[1] != 2:
        raise InputError(f"expected positions of shape (scans, 2), got {xy_m.shape}")
    return {"x_m": xy_m[:, 0], "y_m": xy_m[:, 1]}


def _fill(rows: Array, columns: dict[str, Any], texts: dict[int, str]) -> None:
    for name, values in columns.items():
        if len(values) != len(rows):
            raise InputError(f"{name} has {len(values)} values for {len(rows)} scans")
        if name in _LABELS:
            words = [None if str(value) in ("None", "nan", "<NA>", "") else label_of(value) for value in values]
            keys = {word: text_key(word) for word in set(words) if word}
            texts.update({key: word for word, key in keys.items()})
            rows[name] = [keys[word] if word else NO_TEXT for word in words]
        elif not (np.abs(_numbers(values, name)) <= _LIMITS[name]).all():
            raise InputError(f"{name} must be finite and within ±{_LIMITS[name]:g}")
    for frame, names in _COORDINATES.items():
        if any(name in columns for name in names):
            if not all(name in columns for name in names):
                raise InputError(f"{' and '.join(names)} go together")
            rows["frame"] = Frame(rows["frame"].max(initial=0)).joined(frame)
            rows["east"], rows["north"] = (_numbers(columns[name], name) for name in names)
