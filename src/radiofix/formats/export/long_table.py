"""Scans as a long table that reads back as the same scans."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from radiofix.formats.table.csv_text import ALTERED
from radiofix.model.ids import Radio
from radiofix.model.scans import NO_TIME, Frame, Scans, measured_dbm
from radiofix.util.arrays import Array, owners_of

_RANGES = ("range_m", "range_sd_m")


def long_table(scans: Scans, first_number: int, *, guarded: bool) -> pl.DataFrame:
    """A row for each reading, and one without an id for a radio, or a scan, that has none.

    With `guarded`, text that a spreadsheet would run or a reader would tidy gets an apostrophe.
    """
    rows, readings = scans.rows, scans.readings

    def text(keys: Array) -> pl.Series:
        return _texts(keys, scans.texts, guarded)

    def number(values: Array, frame: Frame | None = None) -> pl.Series:
        return pl.Series(
            values.copy() if frame is None else np.where(rows["frame"] == frame, values, np.nan), nan_to_null=True
        )

    about = pl.DataFrame(
        {
            "scan": np.arange(len(rows)) + first_number,
            "time": pl.Series(rows["time_us"].copy()).replace(NO_TIME, None).cast(pl.Datetime("us", "UTC")),
            **{name: text(rows[name]) for name in ("device", "trace")},
            "x_m": number(rows["east"], Frame.LOCAL),
            "y_m": number(rows["north"], Frame.LOCAL),
            "lat": number(rows["north"], Frame.WGS84),
            "lon": number(rows["east"], Frame.WGS84),
            **{name: text(rows[name]) for name in ("floor", "building", "place")},
            **{
                name: number(rows[name])
                for name in ("gnss_lat", "gnss_lon", "gnss_accuracy_m", "gnss_age_s", "heading_deg")
            },
            "partial": pl.Series(rows["partial"] > 0),
            "extra": text(rows["extra"]),
        }
    )
    radios, owners = list(Radio), owners_of(scans.offsets)
    radio = np.searchsorted([each.end_key for each in radios], readings["key"], "right")
    heard = {
        "owner": owners,
        "radio": pl.Series([each.label for each in radios])[radio],
        "id": text(readings["key"]),
        "rssi_dbm": number(measured_dbm(readings)),
        **{name: number(readings[name]) for name in ("age_s", "frequency_mhz")},
        "ssid": text(readings["ssid"]),
        **{name: number(readings[name]) for name in _RANGES},
    }
    parts = [pl.DataFrame(heard), pl.DataFrame({"owner": np.flatnonzero(rows["scanned"] == 0)})]
    for at, each in enumerate(radios):
        silent = (rows["scanned"] & each.bit > 0) & (np.bincount(owners[radio == at], minlength=len(rows)) == 0)
        parts.append(pl.DataFrame({"owner": np.flatnonzero(silent)}).with_columns(radio=pl.lit(each.label)))
    table = pl.concat(parts, how="diagonal").sort("owner", maintain_order=True)
    about = about[table["owner"]]
    # The ranges come last, so that the other columns keep their numbers.
    return pl.DataFrame([*about[:, :11], *table.drop("owner", *_RANGES), *about[:, 11:], *table.select(_RANGES)])


def _texts(keys: Array, texts: Mapping[int, str], guarded: bool) -> pl.Series:
    distinct, numbers = np.unique(keys, return_inverse=True)
    words = pl.Series([texts.get(key) for key in distinct.tolist()], dtype=pl.String)
    if guarded:
        words = ("'" + words).zip_with(words.str.contains(f"^{ALTERED}").fill_null(False), words)
    return words[numbers]
