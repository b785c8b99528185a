"""Scans as JSON Lines or one JSON document: our own, geosubmit reports, and FIND3's fingerprints."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from radiofix.errors import FrameError, InputError
from radiofix.formats.intake import Intake, LineError
from radiofix.formats.json_values import mapping
from radiofix.formats.table.csv_text import FENCE
from radiofix.formats.vendors import find3, ichnaea
from radiofix.model.decoder import Notes, convert_scan, decode_scan, parse_json
from radiofix.model.records import ScansBuilder
from radiofix.model.scans import Frame, Scans
from radiofix.model.structs import Scan

# Of one line, or of a whole document that is not JSON Lines.
MAX_CHARACTERS = 64 * 2**20
_CHUNK_BYTES = 2**21
# Where a document keeps its scans: an upload of ours, geosubmit, and FIND3's reply.
_LISTS = ("scans", "items", "data")
_OPENS_DOCUMENT = re.compile(rf'\[|\{{\s*($|"({"|".join(_LISTS)}|message|success)")')

_Item = tuple[str, Callable[[Notes], Scan | None]]  # where it stands, and how to read it


class JsonScans:
    def __init__(self, intake: Intake) -> None:
        self._intake, self._frame = intake, Frame.NONE

    def batches(self, stream: io.BufferedReader, *, live: bool = False) -> Iterator[Scans]:
        """With `live`, each batch comes as soon as its lines have arrived."""
        self._intake.layout = "JSON Lines"
        try:
            for items in self._items(self._lines(_text(stream, live))):
                builder = ScansBuilder(self._intake.notes)
                for where, read in items:
                    self._add(builder, where, read)
                yield builder.build()
        except UnicodeError:
            raise InputError("not UTF-8 or UTF-16 text; expected JSON Lines") from None

    def _add(self, builder: ScansBuilder, where: str, read: Callable[[Notes], Scan | None]) -> None:
        try:
            if scan := read(self._intake.notes):
                if self._intake.purpose == "survey":
                    self._frame = self._frame.joined(_frame_of(scan))
                builder.add(scan)
        except FrameError as error:  # which of two frames is the wrong one is not ours to guess
            raise FrameError(f"{where}: {error}") from None
        except InputError as error:
            self._intake.invalid(where, error)

    def _lines(self, chunks: Iterable[str]) -> Iterator[list[tuple[int, str]]]:
        """Lists of numbered lines that are not blank."""
        number, pending, pending_size, objects = 1, [], 0, 0
        for chunk in chain(chunks, "\n"):
            pending.append(chunk)
            pending_size += len(chunk)
            if pending_size > MAX_CHARACTERS:
                raise LineError(f"line {number}: over {MAX_CHARACTERS:,} characters long")
            if "\n" not in chunk:
                objects += _objects(chunk)
                self._intake.allowance.require_table(objects)
            else:
                *lines, rest = "".join(pending).split("\n")
                # Files joined with `cat` keep their byte-order marks.
                numbered = [(at, text) for at, line in enumerate(lines, number) if (text := line.strip(" \t\0\ufeff"))]
                numbered = [each for each in numbered if each[1][0] == "{" or not FENCE.match(each[1])]
                number, pending, pending_size, objects = number + len(lines), [rest], len(rest), 0
                if numbered:
                    yield numbered

    def _items(self, groups: Iterator[list[tuple[int, str]]]) -> Iterator[Iterable[_Item]]:
        first = next(groups, [])
        value = None
        with suppress(InputError):
            value = parse_json(first[0][1]) if first else None
        if first and value is None and _OPENS_DOCUMENT.match(first[0][1]):
            yield self._within(_document(chain(first, chain.from_iterable(groups)), self._intake), "")
            return
        own = not (isinstance(value, list) or _list_in(value) is not None or _foreign(value))
        for lines in chain([first], groups):
            if own:
                yield ((f"line {number}", partial(decode_scan, line)) for number, line in lines)
            else:
                yield chain.from_iterable(self._within_line(number, line) for number, line in lines)

    def _within_line(self, number: int, line: str) -> Iterator[_Item]:
        try:
            return self._within(parse_json(line), f"line {number}, ")
        except InputError as error:
            self._intake.invalid(f"line {number}", error)
            return iter(())

    def _within(self, value: Any, where: str) -> Iterator[_Item]:
        values = value if isinstance(value, list) else _list_in(value)
        submitted = "items" in mapping(value)
        for number, item in enumerate([value] if values is None else values, 1):
            layout, read = _SUBMITTED if submitted else _foreign(item) or ("JSON", convert_scan)
            self._intake.layout = layout
            yield where.rstrip(", ") if where and values is None else f"{where}scan {number}", partial(read, item)


_Layout = tuple[str, Callable[[Any, Notes], Scan | None]]
_SUBMITTED: _Layout = "geosubmit", ichnaea.report


def _foreign(value: Any) -> _Layout | None:
    if find3.is_fingerprint(value):
        return "FIND3", lambda item, notes: find3.fingerprint(item, notes).scan
    if any(name in mapping(value) for name in ichnaea.LISTS.values()):
        return _SUBMITTED if "position" in value else ("geolocate", lambda item, notes: ichnaea.query(item, notes).scan)
    return None


def _list_in(value: Any) -> list[Any] | None:
    return next((value[name] for name in _LISTS if isinstance(mapping(value).get(name), list)), None)


def _objects(text: str) -> int:
    """At most this many. Each takes the memory of a table's row."""
    return text.count("{") + text.count("[")


def _document(lines: Iterable[tuple[int, str]], intake: Intake) -> Any:
    text, last = io.StringIO(), 1
    for number, line in lines:
        text.write("\n" * (number - last) + line)
        last = number
        if text.tell() > MAX_CHARACTERS:
            raise InputError("a JSON document this large must be saved as JSON Lines")
    intake.allowance.require_table(_objects(whole := text.getvalue()))
    return parse_json(whole)


def _frame_of(scan: Scan) -> Frame:
    where = scan.position
    if where is None or (where.x_m is None and where.lat is None and not (where.place or "").strip()):
        raise InputError("this scan needs a `position` with x_m and y_m, lat and lon, or a place")
    return Frame.LOCAL if where.x_m is not None else Frame.WGS84 if where.lat is not None else Frame.NONE


def _text(source: io.BufferedReader, live: bool) -> Iterator[str]:
    encoding = json.detect_encoding(source.peek(4)[:4])
    # A stray byte is kept until its line is parsed, so that the error can name that line.
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
    while chunk := source.read1(_CHUNK_BYTES) if live else source.read(_CHUNK_BYTES):
        yield newlines.decode(chunk)
    yield newlines.decode(b"", final=True)


def encode_scans(scans: Scans) -> bytes:
    return msgspec.json.Encoder().encode_lines(scans)
