"""The one way in for files: it unpacks a source, recognises its layout, and gives scans."""

import io
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

from radiofix.errors import FrameError, InputError
from radiofix.formats.atomic_files import STANDARD_STREAM, StrPath
from radiofix.formats.containers import (
    ARCHIVE_MANIFEST,
    GZIP_MAGIC,
    HEAD_BYTES,
    MAX_EXPANDED_BYTES,
    ZIP_MAGIC,
    Allowance,
    Zip,
    matches,
    read_all,
)
from radiofix.formats.intake import Intake, Purpose
from radiofix.formats.jsonl import JsonScans
from radiofix.formats.options import ReadOptions
from radiofix.formats.preview import Preview, preview_of
from radiofix.formats.signatures import refuse_unreadable
from radiofix.formats.table.columns import KNOWN, listed, plain
from radiofix.formats.vendors.companions import companions_of, without_companions
from radiofix.model.decoder import tidy_label
from radiofix.model.ids import text_key
from radiofix.model.scans import Scans

_MAX_DEPTH = 3
_BEFORE_TEXT = b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n"  # byte-order marks, and the other half of a UTF-16 character
_JSON_NAME = re.compile(r"(?i)\.(jsonl?|jsons|ndjson)(\.gz)?$")
_TABLE_NAME = re.compile(r"(?i)\.(csv|tsv)(\.gz)?$")
_PARQUET_NAME = re.compile(r"(?i)\.parquet$")
_DATA_NAME = re.compile(r"(?i)\.(jsonl?|jsons|ndjson|csv|tsv|txt|xlsx|parquet|zip)(\.gz)?$")
_NOT_DATA_NAME = re.compile(r"(?i)(^|/)(readme|licen[cs]e|floor_info|geojson_map)[^/]*$")
_LOG_START = re.compile(
    rb'WigleWifi|[{\[].*"(wifi|cell|ble|items|s)"\s*:|.*\d{13}\tTYPE_[A-Z]|(GSM|UMTS|LTE|NR|CDMA),\d', re.DOTALL
)
_TOWER_HEADER = re.compile(rb"(?i)radio\W+mcc\W+net\W+area\W+cell\W+unit")
_TOWER_ROW = re.compile(rb"(GSM|UMTS|LTE|NR|CDMA)(,[-\d.]*){13}\r?\n")
_MATLAB_MAGIC = b"MATLAB 5.0"


class _Folder(NamedTuple):
    """Where a file lies, so that the files that go with it can be found."""

    name: str
    exists: Callable[[str], bool]
    open: Callable[[str], io.BufferedReader]


class Reader:
    """Reads a path, `-` for standard input, or bytes. `intake` then tells what was found and what was left out.

    Give an upload its `name`. No file beside it is then opened.
    """

    def __init__(
        self,
        source: StrPath | bytes,
        options: ReadOptions | None = None,
        *,
        purpose: Purpose = "any",
        name: str | None = None,
        max_expanded_bytes: int = MAX_EXPANDED_BYTES,
    ) -> None:
        self._source, self._alone = source, bool(name) or isinstance(source, bytes)
        unnamed = "the data" if isinstance(source, bytes) else "standard input" if source == STANDARD_STREAM else None
        self.name = name or unnamed or str(source)
        self._allowance = Allowance(max_expanded_bytes, fixed=bool(name))
        self.intake = Intake(options or ReadOptions(), purpose, self.name, self._allowance, uploaded=bool(name))

    def batches(self, progress: Callable[[int, int], None] | None = None) -> Iterator[Scans]:
        """`progress` is told the bytes read and the size of the file. Lines from a pipe come as they arrive."""
        folder = _Folder(self.name, lambda name: not self._alone and Path(name).is_file(), _opened)
        try:
            with self._open() as stream:
                size = len(self._source) if isinstance(self._source, bytes) else _size(stream)
                for batch in self._unpacked(stream, folder, not size, 0):
                    if progress and size:
                        progress(min(stream.raw.tell(), size), size)
                    if len(batch):
                        yield self._labelled(batch)
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}") from None
        except InputError as error:
            joint = ", " if re.match(r"(line|row|scan) \d", str(error)) else ": "
            raise (FrameError if isinstance(error, FrameError) else InputError)(
                f"{self.intake.name}{joint}{error}"
            ) from None

    def whole(self, progress: Callable[[int, int], None] | None = None) -> Scans:
        return Scans.concatenate(list(self.batches(progress)))

    def preview(self, scans: Scans | None = None) -> Preview:
        """Reads the source, unless given the scans that were read from it."""
        return preview_of(self.name, self.batches() if scans is None else [scans], self.intake)

    def _open(self) -> AbstractContextManager[io.BufferedReader]:
        if isinstance(self._source, bytes):
            return io.BufferedReader(cast(io.RawIOBase, io.BytesIO(self._source)), HEAD_BYTES)
        if self._source == STANDARD_STREAM:
            return nullcontext(cast(io.BufferedReader, sys.stdin.buffer))
        return _opened(self._source)

    def _unpacked(self, stream: io.BufferedReader, folder: _Folder, live: bool, depth: int) -> Iterator[Scans]:
        intake, head = self.intake, stream.peek(HEAD_BYTES)
        if depth > _MAX_DEPTH:
            raise InputError(f"packed more than {_MAX_DEPTH} levels deep")
        if head.startswith(GZIP_MAGIC):
            yield from self._unpacked(self._allowance.gunzipped(stream), folder, live, depth + 1)
        elif head.startswith(ZIP_MAGIC):
            yield from self._zipped(read_all(self._bounded(stream)), depth + 1)
        elif head.startswith(b"PAR1") or _PARQUET_NAME.search(folder.name):
            from radiofix.formats.table import binary_sheets, layouts

            yield layouts.read_sheet(binary_sheets.parquet_sheet(read_all(self._bounded(stream)), intake), intake)
        elif head.startswith(_MATLAB_MAGIC):
            from radiofix.formats.table import binary_sheets, layouts

            yield layouts.read_sheet(binary_sheets.matlab_sheet(read_all(self._bounded(stream)), intake), intake)
        else:
            refuse_unreadable(head, "a table, a log or JSON Lines", encoded=bool(intake.options.encoding))
            yield from self._text(stream, folder, live)

    def _text(self, stream: io.BufferedReader, folder: _Folder, live: bool) -> Iterator[Scans]:
        intake, head = self.intake, stream.peek(HEAD_BYTES)
        start = _start_of(head)
        if (
            not start
            or start[:1] in (b"{" if _TABLE_NAME.search(folder.name) else b"{[")
            or _JSON_NAME.search(folder.name)
        ):
            yield from JsonScans(intake).batches(stream, live=live)
        elif (headed := _TOWER_HEADER.search(head[:2048])) or _TOWER_ROW.match(start):
            self._read_towers(stream, bool(headed))
        else:
            from radiofix.formats.table.layouts import read_text  # Polars takes a while to load, and JSON does without

            def read(name: str) -> bytes:
                with folder.open(name) as other:
                    return read_all(self._allowance.gunzipped(other) if other.peek(2).startswith(GZIP_MAGIC) else other)

            yield read_text(self._bounded(stream), companions_of(folder.name, folder.exists), read, intake)

    def _bounded(self, stream: io.BufferedReader) -> io.BufferedReader:
        """For what is read into memory whole. An upload may be far larger than that, if it is JSON Lines."""
        if self.intake.uploaded:
            self._allowance.require(_size(stream))
        return stream

    def _read_towers(self, stream: io.BufferedReader, headed: bool) -> None:
        from radiofix.formats.vendors.opencellid import read_towers

        if self.intake.purpose != "survey":
            raise InputError("this holds tower positions, not scans; import it into a site")
        with self._allowance.in_blocks(endless=not self._alone):  # the world is several GiB
            read_towers(stream, headed, self.intake)

    def _zipped(self, data: bytes, depth: int) -> Iterator[Scans]:
        intake, parts = self.intake, Zip(data, self._allowance)
        if ARCHIVE_MANIFEST in parts.names:
            yield self._survey_of_archive(parts)
            return
        if "xl/workbook.xml" in parts.names:
            from radiofix.formats.table import binary_sheets, layouts

            yield layouts.read_sheet(binary_sheets.workbook_sheet(data, parts, intake, depth > 1), intake)
            return
        names = without_companions(parts.names)
        readable = [name for name in names if self._is_readable(parts, name)]
        lone_workbook = len(readable) == 1 and readable[0].lower().endswith(".xlsx")  # `part` then names its sheet
        chosen = [name for name in readable if lone_workbook or matches(name, intake.options.part)]
        if not chosen:
            raise InputError(f"no file to read; the zip holds {listed(parts.names) or 'nothing'}")
        if others := [name for name in names if name not in readable and matches(name, intake.options.part)]:
            intake.remark(f"passed over what is no table or log: {listed(others)}")
        outer, present, radios = intake.name, set(parts.names), []
        intake.storage["files"] = listed(chosen)
        for name in chosen:
            intake.name = f"{outer}/{name}"
            for batch in self._unpacked(
                parts.open(name), _Folder(name, present.__contains__, parts.open), False, depth
            ):
                if intake.layout == "NeoStumbler":
                    radios.append(batch)
                else:
                    yield batch
        intake.name = outer
        if radios:
            from radiofix.formats.table.readings import joined

            yield joined(radios, intake)

    def _is_readable(self, parts: Zip, name: str) -> bool:
        """Loggers give their files all sorts of endings, so a name that says nothing leaves it to the content."""
        if _NOT_DATA_NAME.search(name) or _DATA_NAME.search(name):
            return not _NOT_DATA_NAME.search(name)
        stream = parts.open(name)
        unpacked = self._allowance.gunzipped(stream) if stream.peek(2).startswith(GZIP_MAGIC) else stream
        return _looks_readable(unpacked.peek(HEAD_BYTES))

    def _survey_of_archive(self, parts: Zip) -> Scans:
        from radiofix.formats.archive import Archive

        archive, intake = Archive(parts), self.intake
        intake.layout, manifest = "site archive", archive.manifest
        counts = {"imports": len(manifest.imports), "plans": len(manifest.plans), "drawn places": len(manifest.places)}
        intake.storage |= {"of site": manifest.name} | {name: str(count) for name, count in counts.items()}
        if intake.purpose == "survey":
            intake.towers += [each for each in archive.towers() if len(each)]
            intake.remark(
                "plans, places and transmitter states come only when it fills a new site, on the command line"
            )
        return archive.unreplaced()

    def _labelled(self, scans: Scans) -> Scans:
        for name in ("floor", "building"):
            if label := tidy_label(getattr(self.intake.options, name) or ""):
                rows = scans.rows.copy()
                rows[name][(rows[name] == 0) & scans.labelled] = text_key(label)
                scans = replace(scans, rows=rows, texts={**scans.texts, text_key(label): label})
        return scans


def _start_of(head: bytes) -> bytes:
    """From the first character of the text itself."""
    return re.sub(rb"^(```|~~~).*\s*", b"", head.lstrip(_BEFORE_TEXT))


def _looks_readable(head: bytes) -> bool:
    """Whether a file starts as a log does, or has a header above a row."""
    start = _start_of(head)[:8192].replace(b"\0", b"")
    rows = [re.split("[,;\t|]", line) for line in start.decode(errors="replace").splitlines()]
    headed = (len(KNOWN.intersection(map(plain, row))) > 1 and len(row) == len(under) for row, under in pairwise(rows))
    return bool(_LOG_START.match(start)) or head.startswith(b"PAR1") or any(headed)


def _opened(path: StrPath) -> io.BufferedReader:
    return io.BufferedReader(io.FileIO(path), HEAD_BYTES)


def _size(stream: io.BufferedReader) -> int:
    """0 for a pipe."""
    try:
        return os.fstat(stream.fileno()).st_size if stream.seekable() else 0
    except io.UnsupportedOperation:
        return 0


def read_scans(source: StrPath | bytes, *, max_gib: float = MAX_EXPANDED_BYTES / 2**30, **options: Any) -> Scans:
    """All the scans in a file of any layout that `radiofix import` reads, with its options: `timezone="UTC"`.

    What had to be assumed, and lines that were skipped, are reported as warnings.
    """
    reader = Reader(source, ReadOptions.of(**options), max_expanded_bytes=int(max_gib * 2**30))
    scans = reader.whole()
    skipped = [f"skipped {reader.intake.skipped:,} invalid lines"] if reader.intake.skipped else []
    for remark in (*reader.intake.remarks, *skipped):
        warnings.warn(f"{reader.name}: {remark}", stacklevel=2)
    return scans
