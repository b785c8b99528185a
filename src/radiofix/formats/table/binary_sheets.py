"""Sheets from Parquet files, MATLAB files and workbooks."""

import atexit
import io
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.formats.containers import Zip, matches
from radiofix.formats.intake import Intake
from radiofix.formats.table import trial
from radiofix.formats.table.columns import listed
from radiofix.formats.table.sheets import (
    MAX_COLUMNS,
    SAMPLE_ROWS,
    TITLE_LINES,
    Sheet,
    Types,
    below_header,
    header_among,
)
from radiofix.util.arrays import Array
from radiofix.util.jit import kernel

_BYTES_A_VALUE = 32  # in the workbook's parser
_R, _EQUALS, _SPACE, _A, _Z, _ZERO, _NINE = b"r= az09"
_LOWER_CASE = 32
_FAR = 2**24
_MATLAB_LABELS = ("x_m", "y_m", "z_m", "floor", "building")
# Trial programs that wait for another file, by the process that started each and its command.
_waiting: "dict[tuple[int, tuple[str, ...]], subprocess.Popen[bytes]]" = {}


@contextmanager
def _undamaged(kind: str, own: type[Exception] = OSError) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError, own) as error:
        raise InputError(f"damaged {kind}: {str(error).strip().splitlines()[0]:.200}") from None
    except BaseException as error:
        # Each Rust library has a class of this name to itself.
        if type(error).__name__ != "PanicException":
            raise
        raise InputError(f"damaged {kind}") from None


def _try_apart(kind: str, data: bytes, intake: Intake) -> None:
    allowance = intake.allowance
    limits = (f"{limit:.0f}" for limit in (allowance.limit_bytes, allowance.max_rows, allowance.max_values))
    command = sys.executable, "-P", trial.__file__, kind, *limits
    # One that has waited may have ended since, so only a new one's failure shows damage.
    if not ((waiting := _waiting.pop((os.getpid(), command), None)) and _passes(waiting, command, data)):
        started = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        if not _passes(started, command, data):
            limit = f"{allowance.limit_bytes / 2**20:,.0f} MiB"
            raise InputError(f"damaged {kind}, or one that expands to far more than {limit}")


def _passes(process: "subprocess.Popen[bytes]", command: tuple[str, ...], data: bytes) -> bool:
    assert process.stdin
    assert process.stdout
    passed = False
    try:
        with suppress(OSError):
            process.stdin.writelines([b"%d\n" % len(data), data])
            process.stdin.flush()
            passed = bool(process.stdout.readline())
    finally:
        if not passed or _waiting.setdefault((os.getpid(), command), process) is not process:
            _end(process)
    return passed


def _end(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), process:
        process.kill()


@atexit.register
def end_trials() -> None:
    for key in [key for key in _waiting if key[0] == os.getpid()]:
        _end(_waiting.pop(key))


def parquet_sheet(data: bytes, intake: Intake) -> Sheet:
    intake.storage["format"] = "Parquet"
    _try_apart("Parquet file", data, intake)
    with _undamaged("Parquet file"):
        table = pl.scan_parquet(data)
        header = table.collect_schema().names()
        intake.allowance.require_table(table.select(pl.len()).collect().item(), len(header))
        if len(header) > MAX_COLUMNS:
            raise InputError(f"more than {MAX_COLUMNS:,} columns")
        frame = table.collect()
        intake.allowance.require(frame.estimated_size())
    return _frame_sheet(header, frame, "Parquet file")


def matlab_sheet(data: bytes, intake: Intake) -> Sheet:
    """One half of the struct in which the UJI and Tampere collections ship."""
    from scipy.io import loadmat, whosmat

    half = intake.options.part or ("test" if intake.testing or intake.purpose == "queries" else "training")
    if half not in ("training", "test"):
        raise InputError(f"a MATLAB file has the parts training and test, not {half!r:.40}")
    _try_apart("MATLAB file", data, intake)
    database = loadmat(io.BytesIO(data), variable_names=["database"]).get("database", np.empty(0))
    fields = database.dtype.names or ()
    if database.size != 1 or not {f"{half}Macs", f"{half}Labels"} <= set(fields):
        held = [f"database.{name}" for name in fields] or [name for name, *_ in whosmat(io.BytesIO(data))]
        raise InputError(
            f"this is a MATLAB file without database.{half}Macs and database.{half}Labels; "
            f"it holds {listed(held) or 'nothing'}"
        )
    levels, labels = (database[half + name].item() for name in ("Macs", "Labels"))
    if not all(
        isinstance(each, np.ndarray) and each.ndim == 2 and each.dtype.kind in "fiu" for each in (levels, labels)
    ):
        raise InputError(f"{half}Macs and {half}Labels must be full matrices of numbers")
    if labels.shape != (len(levels), len(_MATLAB_LABELS)) or levels.shape[1] > MAX_COLUMNS:
        raise InputError(
            f"{half}Labels must give x, y, z, floor and building for each row of {half}Macs, which may have "
            f"{MAX_COLUMNS:,} columns; their shapes are {labels.shape} and {levels.shape}"
        )
    intake.allowance.require_table(*levels.shape)
    intake.storage |= {"format": "MATLAB", "part": half}
    if not (intake.options.part or half == "test"):
        intake.remark("its training scans were read; for its test scans, add `part=test`")
    header = [*_MATLAB_LABELS, *(f"ap{number + 1}" for number in range(levels.shape[1]))]
    columns = [*labels.T.astype(np.float64, order="C"), *levels.T.astype(np.float32, order="C")]
    return _frame_sheet(header, pl.DataFrame(dict(zip(header, columns, strict=True))), "MATLAB file")


def _frame_sheet(header: list[str], frame: pl.DataFrame, kind: str) -> Sheet:
    frame.columns = list(map(str, range(len(header))))

    @cache
    def sample(at: int) -> list[str]:
        with _undamaged(kind):
            return _as_text(frame.to_series(at).head(SAMPLE_ROWS)).fill_null("").to_list()

    def load(types: Types) -> pl.DataFrame:
        with _undamaged(kind):
            columns = (frame.to_series(at) for at in types)
            return pl.DataFrame(
                [each if each.dtype.is_numeric() or each.dtype == pl.Datetime else _as_text(each) for each in columns]
            )

    return Sheet(header, load, sample, stores_types=True)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return column.is_not_null().replace_strict({True: "a list", False: None}, return_dtype=pl.String)
    # A time past the calendar's end has no text, and Polars panics at it.
    return (column.to_physical() if column.dtype in (pl.Datetime, pl.Duration) else column).cast(pl.String)


def workbook_sheet(data: bytes, parts: Zip, intake: Intake, zipped: bool) -> Sheet:
    """In a workbook that is itself `zipped`, the option `part` may have named the file."""
    import fastexcel

    _check_lengths(parts, intake)
    if intake.uploaded:  # a checksum shows damage by accident, but a server must outlive any file
        _try_apart("workbook", data, intake)
    found: dict[str, tuple[pl.DataFrame, int, int]] = {}
    with _undamaged("workbook", fastexcel.FastExcelError):
        book = fastexcel.read_excel(data)
        wanted = [name for name in book.sheet_names if matches(name, intake.options.part)]
        for name in wanted or book.sheet_names:
            frame = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            intake.allowance.require(frame.estimated_size())
            if frame.height and frame.width:
                found[name] = frame, *header_among(_texts(frame.head(TITLE_LINES)), intake)
    tables = [name for name, (_, _, known) in found.items() if known] or list(found)
    if not tables:
        raise InputError("the workbook is empty")
    if len(tables) > 1 or not (wanted or zipped):
        raise InputError(f"choose a sheet with `part=NAME`: {listed(tables)}")
    frame, at, _ = found[tables[0]]
    intake.storage |= {"format": "workbook", "sheet": tables[0]}
    header, *rows = _texts(frame.slice(at, max(3, SAMPLE_ROWS * 30 // max(frame.width, 30))))
    header, passed, sample = below_header(header, rows)
    values = frame.slice(at + 1 + passed)
    values.columns = list(map(str, range(frame.width)))
    last = next(filter(any, reversed(list(_texts(values.tail(5))))), [])
    return Sheet(header, lambda types: values, sample, at + 2 + passed, last=last)


def _check_lengths(parts: Zip, intake: Intake) -> None:
    """The parser makes room for all the texts that are announced, and for each worksheet as a full rectangle."""
    values = 0
    for content in map(parts.read, parts.names):
        if (texts := re.search(rb'uniqueCount="(\d{1,30})', content[:4096])) and int(texts[1]) > len(content):
            raise InputError("damaged workbook")
        if b"sheetData" in content:
            height, width = span_of(content)
            values += height * width
            intake.allowance.require(values * _BYTES_A_VALUE)
            intake.allowance.require_table(height - 1)


def _texts(frame: pl.DataFrame) -> Iterator[list[str]]:
    return ([(entry or "").strip() for entry in row] for row in frame.iter_rows())


def span_of(xml: bytes) -> tuple[int, int]:
    """A worksheet's highest row and column, among references such as `r="AB12"`."""
    return _span(np.frombuffer(xml, np.uint8))


@kernel
def _span(xml: Array) -> tuple[int, int]:
    width = height = 0
    for start in range(1, len(xml) - 3):
        if xml[start] == _R and xml[start + 1] == _EQUALS and xml[start - 1] <= _SPACE:
            at, column, row = start + 3, 0, 0
            while at < len(xml) and _A <= xml[at] | _LOWER_CASE <= _Z:
                at, column = at + 1, min(26 * column + (xml[at] | _LOWER_CASE) - _A + 1, _FAR)
            while at < len(xml) and _ZERO <= xml[at] <= _NINE:
                at, row = at + 1, min(10 * row + xml[at] - _ZERO, _FAR)
            width, height = max(width, column), max(height, row)
    return height, width
