"""Cell positions as OpenCellID and Mozilla export them. The whole world is gigabytes, so it is read in blocks."""

import io

import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.formats.cells import LIMITS, MAX_CDMA_SYSTEM, MAX_MCC, MAX_MNC, NO_IDENTITY, TECHNOLOGIES
from radiofix.formats.intake import Intake
from radiofix.formats.table.columns import column_named
from radiofix.formats.table.keys import digests
from radiofix.formats.table.readings import distinct
from radiofix.formats.table.rows import Rows, describe, loaded
from radiofix.formats.table.sheets import count_rows, text_sheet
from radiofix.model.ids import KIND_SHIFT, KINDS
from radiofix.model.towers import MAX_TOWERS, TOWER
from radiofix.util.arrays import Array

ELSEWHERE = "towers outside the chosen countries or box"
_HEADER = b"radio,mcc,net,area,cell,unit,lon,lat,range,samples,changeable,created,updated,averageSignal\n"
_NUMBERS = ("mcc", "net", "area", "cell", "lon", "lat", "range", "samples")
_BLOCK_BYTES = 2**24


def read_towers(stream: io.BufferedReader, headed: bool, intake: Intake) -> None:
    """Into `intake.towers`."""
    intake.layout = "tower positions"
    header, lines_before = b"" if headed else _HEADER, 0 if headed else -1
    while block := stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES):
        sheet = text_sheet((header + block).removeprefix("\ufeff".encode()), intake)
        columns = {name: column_named(sheet.header, name) for name in ("radio", *_NUMBERS)}
        describe(sheet, intake, columns)
        rows = loaded(sheet, intake, columns, dict.fromkeys(_NUMBERS, pl.Float64), from_app=True)
        rows.index += lines_before
        intake.towers += [_towers(rows)] if len(rows) else []
        if sum(map(len, intake.towers)) > MAX_TOWERS:
            raise InputError(f"more than {MAX_TOWERS:,} towers; choose some with `country=MCC` or `box=W,S,E,N`")
        lines_before += count_rows(block, 0, intake) - (0 if header else 1)
        header = header or (sheet.separator or ",").join(sheet.header).encode() + b"\n"


def _towers(rows: Rows) -> Array:
    options, values = rows.intake.options, {name: rows.numbers(name) for name in _NUMBERS}
    lat, lon = values["lat"], values["lon"]
    rows.reject(~((np.abs(lat) <= 90) & (np.abs(lon) <= 180)) | ((lat == 0) & (lon == 0)), "the tower has no position")
    west, south, east, north = options.bounds()
    wanted = (lat >= south) & (lat <= north)
    wanted &= (lon >= west) & (lon <= east) if west <= east else (lon >= west) | (lon <= east)
    if options.country:
        wanted &= np.isin(values["mcc"], options.country)
    rows.intake.dropped(ELSEWHERE, np.count_nonzero(~wanted & ~rows.bad))
    table = pl.DataFrame(values, nan_to_null=True).with_columns(rows.frame["radio"]).filter(wanted & ~rows.bad)
    technology = pl.col("radio").str.strip_chars().str.to_lowercase().replace_strict(TECHNOLOGIES, default=None)
    table = table.with_columns(
        pl.col("mcc", "net", "area", "cell", "samples").cast(pl.Int64, strict=False), radio=technology
    )
    whole = table.filter(_is_whole()).with_columns(mcc=pl.when(pl.col("radio") == "cdma").then(0).otherwise("mcc"))
    rows.intake.dropped(NO_IDENTITY, table.height - whole.height)

    areas = whole.select(pl.concat_str("radio", "mcc", "net", "area", separator=":")).to_series()
    kinds = {name: KINDS.index(name if name in KINDS else "gsm") for name in LIMITS}
    kind = whole["radio"].replace_strict(kinds, return_dtype=pl.Int64).to_numpy()
    numbers, firsts = distinct(areas)
    towers = np.empty(whole.height, TOWER)
    towers["key"] = kind << KIND_SHIFT | digests(areas + ":" + whole["cell"].cast(pl.String))
    towers["area"] = digests(areas[firsts])[numbers]
    towers["lat"], towers["lon"] = whole["lat"], whole["lon"]
    range_m = whole["range"].to_numpy()
    towers["range_m"] = np.where((range_m > 0) & (range_m < 1e7), range_m, np.nan)
    towers["samples"] = whole["samples"].fill_null(0).clip(0, 2**31 - 1)
    return towers


def _is_whole() -> pl.Expr:
    """As `Cell.is_whole`."""

    def highest(part: str) -> pl.Expr:
        limits = {name: getattr(limits, part) for name, limits in LIMITS.items()}
        return pl.col("radio").replace_strict(limits, default=None, return_dtype=pl.Int64)

    mcc, net, area, cell = map(pl.col, ("mcc", "net", "area", "cell"))
    usual = mcc.is_between(1, MAX_MCC) & net.is_between(0, MAX_MNC) & (area > 0)
    network = pl.when(pl.col("radio") == "cdma").then(net.is_between(0, MAX_CDMA_SYSTEM)).otherwise(usual)
    return network & area.is_between(0, highest("area")) & cell.is_between(1, highest("cell"))
