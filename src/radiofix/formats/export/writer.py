"""Writing scans, in the format that a file's name asks for."""

import gzip
import io
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import IO, cast

from radiofix.errors import InputError
from radiofix.formats.atomic_files import StrPath, replacing
from radiofix.formats.jsonl import encode_scans
from radiofix.model.scans import Scans

_WRITTEN_AT_ONCE = 2000
_NOT_WRITTEN = (".xlsx", ".xls", ".zip", ".db", ".sqlite", ".gpx", ".geojson", ".kml", ".radiofix")


def suffix_of(path: StrPath) -> str:
    return Path(str(path).lower().removesuffix(".gz")).suffix


def write_scans(scans: Scans | Iterable[Scans], path: StrPath) -> int:
    """Write `.csv`, `.tsv`, `.parquet` or else JSON Lines; gzipped if the name ends in `.gz`. Returns the count."""
    if (suffix := suffix_of(path)) in _NOT_WRITTEN:
        raise InputError(f"cannot write {path}: scans are written as JSON Lines (.jsonl), .csv, .tsv or .parquet")
    with replacing(path) as file:
        gzipped = str(path).lower().endswith(".gz")
        with (
            gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) if gzipped else nullcontext(file) as stream
        ):
            return write_stream([scans] if isinstance(scans, Scans) else scans, cast(IO[bytes], stream), suffix)


def write_stream(batches: Iterable[Scans], stream: IO[bytes], suffix: str) -> int:
    count = 0

    def parts() -> Iterator[tuple[Scans, int]]:
        """Each with the number of its first scan."""
        nonlocal count
        for batch in batches:
            for start in range(0, len(batch), _WRITTEN_AT_ONCE):
                yield batch[start : start + _WRITTEN_AT_ONCE], count + start + 1
            count += len(batch)
        if not count:
            yield Scans.concatenate([]), 1

    if suffix in (".csv", ".tsv", ".parquet"):
        _write_table(parts(), stream, suffix)
    else:
        stream.writelines(encode_scans(part) for part, _ in parts())
    return count


def _write_table(parts: Iterator[tuple[Scans, int]], stream: IO[bytes], suffix: str) -> None:
    import polars as pl

    from radiofix.formats.export.long_table import long_table

    if suffix == ".parquet":
        # Each part waits compressed: as a table, a city's readings would take gigabytes.
        packed: list[io.BytesIO] = []
        for part, number in parts:
            packed.append(io.BytesIO())
            long_table(part, number, guarded=False).write_parquet(packed[-1], compression="lz4")
        whole = io.BytesIO()
        pl.scan_parquet([each.getvalue() for each in packed]).sink_parquet(whole)
        stream.write(whole.getbuffer())
        return
    for part, number in parts:
        # Without the mark, Excel takes the file for Windows-1252.
        text = long_table(part, number, guarded=True).write_csv(
            include_header=number == 1,
            separator="\t" if suffix == ".tsv" else ",",
            datetime_format="%Y-%m-%dT%H:%M:%S%.fZ",
        )
        stream.write(text.encode("utf-8-sig" if number == 1 else "utf-8"))
