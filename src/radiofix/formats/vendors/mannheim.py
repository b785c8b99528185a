"""The Mannheim traces: a line for each scan, as `t=ms;id=MAC;pos=x,y,z;degree=d;MAC=level,hertz,mode;...`."""

import re

import numpy as np
import polars as pl

from radiofix.formats.intake import Intake
from radiofix.formats.table.keys import keys_of, transmitter_keys
from radiofix.formats.table.levels import audible
from radiofix.formats.table.readings import LEFT_OUT, Heard, build_scans, distinct
from radiofix.formats.table.sheets import count_rows
from radiofix.model.decoder import IMPOSSIBLE
from radiofix.model.ids import Radio
from radiofix.model.scans import Frame, Scans, blank_rows
from radiofix.model.structs import MAX_COORDINATE_M
from radiofix.util.arrays import Array

MANNHEIM = re.compile(rb"^[ \t]*t=\d+;id=[^;\n]*;pos=", re.MULTILINE)
AD_HOC = "readings of devices that are no access point"
_ACCESS_POINT = 3
_NUMBER = r"[-+]?\d{1,15}(?:\.\d*)?(?:[eE][-+]?\d\d?)?"
_READING = rf"(?P<mac>[0-9A-Fa-f:]{{17}})=(?P<rssi>{_NUMBER}),(?P<hertz>{_NUMBER}),(?P<mode>\d{{1,3}})"
_SCAN = (
    rf"^t=(?P<ms>\d{{1,14}});id=(?P<id>[^;]{{0,64}});pos=(?P<x>{_NUMBER}),(?P<y>{_NUMBER}),(?P<z>{_NUMBER})"
    rf"(?:;degree=(?P<degree>{_NUMBER}|NaN))?(?P<heard>;.*)?$"
)
_MAX_FLOORS = 50


def read_mannheim(text: bytes, intake: Intake) -> Scans:
    """Lines that follow each other with one device, position and heading are a trace."""
    intake.layout = "Mannheim trace"
    scans, readings = _tables(text, intake)
    texts: dict[int, str] = {}
    rows = _rows(scans, intake, texts)
    others = readings["mode"].to_numpy() != _ACCESS_POINT
    intake.dropped(AD_HOC, np.count_nonzero(others))
    readings = readings.filter(~others)
    numbers, firsts = distinct(readings["mac"])
    keys, rssi_dbm = transmitter_keys(Radio.WIFI, readings["mac"][firsts], texts), readings["rssi"].to_numpy()
    intake.dropped(IMPOSSIBLE, np.count_nonzero(~audible(rssi_dbm)))
    scan = np.where(audible(rssi_dbm), scans["line"].to_numpy().searchsorted(readings["line"].to_numpy()), LEFT_OUT)
    heard = Heard(scan, numbers, rssi_dbm, frequency_mhz=readings["hertz"].to_numpy() / 1e6)
    return build_scans(rows, keys, heard, texts, intake)


def _tables(text: bytes, intake: Intake) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The scans and their readings, of the lines that are whole."""
    count_rows(text, 1, intake)
    lines = pl.Series("text", [text.decode(errors="replace")]).str.split("\n").explode().str.strip_chars().to_frame()
    lines = lines.with_row_index("line", 1).filter(pl.col("text") != "", ~pl.col("text").str.starts_with("#"))
    scans = lines.select("line", pl.col("text").str.extract_groups(_SCAN)).unnest("text")
    scans = scans.with_columns(pl.col("x", "y", "z", "degree").cast(pl.Float64), pl.col("ms").cast(pl.Int64))
    entries = scans.select("line", pl.col("heard").str.split(";")).explode("heard").filter(pl.col("heard") != "")
    readings = entries.select("line", pl.col("heard").str.extract_groups(f"^{_READING}$")).unnest("heard")
    readings = readings.with_columns(pl.col("rssi", "hertz", "mode").cast(pl.Float64))
    placed = pl.max_horizontal(pl.col("x", "y").abs()) <= MAX_COORDINATE_M
    broken = {
        "expected t=TIME;id=MAC;pos=X,Y,Z;degree=ANGLE": scans.filter(~placed.fill_null(False))["line"],
        "expected each reading as MAC=LEVEL,FREQUENCY,MODE": readings.filter(pl.col("mac").is_null())["line"],
    }
    for cause, numbers in broken.items():
        if len(numbers):
            intake.invalid(f"line {numbers[0]}", cause, numbers.n_unique())
    whole = ~pl.col("line").is_in(pl.concat(broken.values()).implode())
    return scans.filter(whole), readings.filter(whole)


def _rows(scans: pl.DataFrame, intake: Intake, texts: dict[int, str]) -> Array:
    def keys(words: pl.Series) -> Array:
        numbers, firsts = distinct(words)
        found: Array = keys_of(words[firsts].replace("", None), texts)[numbers]
        return found

    rows = blank_rows(scans.height)
    rows["time_us"], rows["scanned"] = scans["ms"].to_numpy() * 1000, Radio.WIFI.bit
    rows["heading_deg"] = scans["degree"].fill_nan(None).to_numpy()
    rows["device"] = keys(scans["id"].str.to_lowercase())
    stand = pl.struct("id", "x", "y", "z", "degree").rle_id()
    rows["trace"] = keys(scans.select(pl.col("ms").first().over(stand).cast(pl.String)).to_series())
    if intake.purpose != "queries":
        rows["frame"], rows["east"], rows["north"] = Frame.LOCAL, scans["x"].to_numpy(), scans["y"].to_numpy()
        if scans["z"].n_unique() > _MAX_FLOORS:
            intake.remark("z holds heights rather than floors, and was left out")
        else:
            rows["floor"] = keys(scans["z"].cast(pl.String).str.strip_suffix(".0"))
    return rows
