"""Measured ranges in tables: a column of them, or one for each transmitter."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from radiofix.formats.table.columns import plain
from radiofix.formats.table.levels import audible
from radiofix.formats.table.rows import Rows
from radiofix.model.scans import RANGES_M, implied_dbm
from radiofix.util.arrays import Array

_UNIT = r"(?:[ _]?[(\[]?mm?[)\]]?)?"
_MEASURE = rf"(?:range|rtt)(?P<sd>[ _]?(?:sd|std))?{_UNIT}"
_RANGE_COLUMNS = re.compile(rf"(?i)(?P<id>.+?)[ _.:]{_MEASURE}"), re.compile(rf"(?i){_MEASURE}[ _.:](?P<id>(?!mm?$).+)")
_LEVEL_WORD = re.compile(r"(?i)[ _.:]rssi?(?:[ _]?[(\[]?dbm[)\]]?)?$|^rssi?(?:_dbm)?[ _.:]")
_MILLIMETRES = re.compile(r"(?i)(?:(?:range|rtt|distance|sd|std|stddev)[ _(\[]*)mm(?![a-z])")
_NO_RANGE_MM = 100_000  # in the public sets of round-trip times


class RangeColumn(NamedTuple):
    at: int
    id: str
    is_sd: bool


def range_columns(header: Sequence[str]) -> list[RangeColumn]:
    """Those named like `ap1_range_m`, `ap1_range_sd_m`, `range_ap1` or `AP1 RTT (mm)`."""
    found = (
        (at, _RANGE_COLUMNS[0].fullmatch(name) or _RANGE_COLUMNS[1].fullmatch(name)) for at, name in enumerate(header)
    )
    return [RangeColumn(at, match["id"].strip(), bool(match["sd"])) for at, match in found if match]


def without_level_word(name: str, ranged: Sequence[RangeColumn]) -> str:
    """Beside `ap1_range_m`, the column `ap1_rssi_dbm` is the same transmitter's."""
    bare = _LEVEL_WORD.sub("", name).strip()
    return next((each.id for each in ranged if plain(each.id) == plain(bare)), name)


def metres_in(rows: Rows, column: str, name: str) -> Array:
    """NaN where there is no range. `name` says whether the column is in millimetres."""
    values, wrong = rows.parsed(column)
    rows.reject(wrong, "is not a distance", column)
    if _MILLIMETRES.search(name):
        values = np.where(values == _NO_RANGE_MM, np.nan, values.astype(np.float64) / 1000)
    return np.where((values >= RANGES_M[0]) & (values <= RANGES_M[1]), values, np.nan).astype(np.float32)


def with_implied(rssi_dbm: Array, range_m: Array) -> Array:
    """The levels, where a range that came alone stands in for a missing one."""
    return np.where(audible(rssi_dbm) | np.isnan(range_m), rssi_dbm, implied_dbm(range_m))
