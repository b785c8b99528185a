"""Records as flat rows, and rows as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from typing import IO, Any

import msgspec

# How programs spell a missing value.
MISSING = ("NaN", "nan", "NULL", "null", "None", "NA", "N/A", "n/a", "#N/A")
FENCE = re.compile(r"\s*(```|~~~)")  # around a table that was copied from a chat or a README
# Text that a spreadsheet would run, or that reading a table would tidy. An apostrophe before it keeps it as it is.
# Floor -1 needs none. Polars and `re` both read this pattern; their ideas of white space differ, so it has its own.
_SPACE = "[\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
ALTERED = rf"(?s:'*(?:[=+@]|-(?:$|[^0-9]|[0-9]+[^0-9])|{_SPACE}|.*{_SPACE}$|-?\d+[.,]0+$|(?:{'|'.join(MISSING)})$))"
_ALTERED = re.compile(ALTERED)


def flattened(record: Any) -> dict[str, Any]:
    """An inner object's fields move up a level. Lists become text, with each object in them shown by its id."""
    row: dict[str, Any] = {}
    for name, value in msgspec.to_builtins(record).items():
        if isinstance(value, dict):
            row |= value
            row[name] = " ".join(f"{key}={item}" for key, item in value.items())
        elif isinstance(value, list | tuple):
            row[name] = " ".join(str(item.get("id", item) if isinstance(item, dict) else item) for item in value)
        else:
            row[name] = value
    return row


def spreadsheet_value(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _ALTERED.match(value) else value


def csv_writer(stream: IO[bytes]) -> Callable[[Iterable[Iterable[Any]]], None]:
    def write(rows: Iterable[Iterable[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        stream.write(text.getvalue().encode())
        stream.flush()

    return write
