"""A program that reads Parquet files, workbooks or MATLAB files from standard input, to show that they can be read.

A wrong length within such a file makes its parser end the process, hang, or take all memory, so it is tried here first.
The arguments are the kind of file, then the most bytes, rows and values that one may hold. Each file follows a line
with its length, and is answered with a line. Starting takes far longer than a file, so the program waits for another.
"""

import faulthandler
import io
import os
import sys
from contextlib import suppress
from functools import partial

_SECONDS_A_GIB, _IDLE_S = 60, 10
_OWN_BYTES = 2**30  # for the interpreter, the libraries and their threads


def _confine(limit_bytes: int) -> None:
    os.environ["POLARS_MAX_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "2"
    with suppress(ImportError, ValueError, OSError):  # Windows has no limits, and lower ones may be in force
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (_OWN_BYTES + 2 * limit_bytes,) * 2)


def _parquet(data: bytes, max_rows: int, max_values: int) -> None:
    import polars as pl

    table = pl.scan_parquet(data)
    height = table.select(pl.len()).collect().item()
    if height <= max_rows and height * len(table.collect_schema()) <= max_values:  # if not, the reader refuses it
        table.collect()


def _workbook(data: bytes) -> None:
    import fastexcel

    book = fastexcel.read_excel(data)
    with suppress(fastexcel.FastExcelError):  # which the reader puts into words
        for name in book.sheet_names:
            book.load_sheet(name, header_row=None, n_rows=1)


def _matlab(data: bytes) -> None:
    from scipy.io import loadmat, whosmat

    whosmat(io.BytesIO(data))
    loadmat(io.BytesIO(data), variable_names=["database"])


if __name__ == "__main__":
    max_bytes, max_rows, max_values = map(int, sys.argv[2:])
    _confine(max_bytes)
    parquet = partial(_parquet, max_rows=max_rows, max_values=max_values)
    read = {"workbook": _workbook, "MATLAB file": _matlab}.get(sys.argv[1], parquet)
    while length := sys.stdin.buffer.readline():
        faulthandler.dump_traceback_later(_SECONDS_A_GIB * max(1, max_bytes / 2**30), exit=True)
        read(sys.stdin.buffer.read(int(length)))
        print(flush=True)
        faulthandler.dump_traceback_later(_IDLE_S, exit=True)
