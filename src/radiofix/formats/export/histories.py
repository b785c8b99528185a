"""Assets, tracks, visits and their sums as CSV, in which every name stays text."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from radiofix.formats.table.csv_text import csv_writer, spreadsheet_value

_WHERE = ("site", "building", "floor", "place", "x_m", "y_m", "lat", "lon", "radius_m")
COLUMNS = {
    "assets": ("name", "label", "kind", "tag", "missing", "age_s", "time", *_WHERE, "places", "distance_m"),
    "positions": ("time", *_WHERE, "source"),
    "track": ("time", "until", *_WHERE),
    "visits": ("asset", "kind", "site", "place", "entered", "left", "duration_s"),
    "dwell": ("site", "place", "asset", "visits", "dwell_s"),
    "occupancy": ("site", "place", "time", "mean", "peak"),
}


def as_csv(records: Iterable[Any], columns: Sequence[str]) -> bytes:
    write = csv_writer(file := io.BytesIO())
    write([columns])
    rows = (_fields(msgspec.to_builtins(record)) for record in records)
    write([spreadsheet_value(row.get(name)) for name in columns] for row in rows)
    return file.getvalue()


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    """With those of inner objects, at any depth."""
    row: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            row |= _fields(value)
        elif name != "ignored":
            row[name] = "; ".join(value) if isinstance(value, list) else value
    return row
