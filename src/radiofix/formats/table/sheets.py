"""A sheet is a header and columns to load. Here it comes from text, in which the header has first to be found."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache
from itertools import islice

import charset_normalizer
import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.formats.intake import Intake
from radiofix.formats.table.columns import KNOWN, plain
from radiofix.formats.table.csv_text import FENCE

MAX_COLUMNS = 50_000
TITLE_LINES = 50
SAMPLE_ROWS = 300
_NOT_TEXT = "this is a binary file, not a table, a log or JSON Lines"
# The encodings that Excel saves, of which the first that fits is taken. Left to judge by how the text looks, the
# library takes Spanish for Czech, and a list of network names for no text at all.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_ENCODING_BYTES = 2**23  # that are looked at; the library takes five times their memory
_MAX_LINE_BYTES = 2**22
_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}  # commas also turn up in numbers and names
_NUMBER = re.compile(r"[-+−]?[\d.,\s]*(e[-+]?\d+)?|nan", re.IGNORECASE)
_RULE = re.compile(r"[-–—=:\s\[\]()]*")
# In these a column means something else than its name alone says.
OTHER_UNITS = "ft|feet|foot|in|inch|inches|yd|mm|cm|km|px|pixels?|ms"
_UNIT = re.compile(
    rf"(?i)[\[(]?\s*(?:({OTHER_UNITS})|m|met(?:er|re)s?|dbm?|deg(?:rees)?|°|%|[mg]hz|s|sec(?:onds)?|m/s"
    r"|int(?:eger)?|float|double|number)\s*[\])]?"
)

Types = Mapping[int, type[pl.DataType]]


class QuotingError(InputError):
    """Where one field of a CSV file ends cannot be told."""


@dataclass(frozen=True)
class Sheet:
    """`load` takes a type for each wanted column. It is a hint: a column may come as text, or as it was stored.

    Columns come named by their numbers. In text, one more holds what overflows the header.
    """

    header: list[str]
    load: Callable[[Types], pl.DataFrame]
    sample: Callable[[int], list[str]]  # a column's values in the first rows that have any
    first: int = 1  # the number of the first row of values, as an editor shows it
    unit: str = "row"
    separator: str | None = None
    decimal: str | None = None  # the mark that its first rows show
    stores_types: bool = False
    last: Sequence[str] = ()  # the last row that has anything, which may be a total or a note


def decoded(data: bytes, intake: Intake) -> bytes:
    """As UTF-8."""
    if not (encoding := intake.options.encoding):
        end = (data.find(b"\n", _ENCODING_BYTES) + 1) // 2 * 2  # between two characters, in UTF-16 too
        found = charset_normalizer.from_bytes(
            data[: end or None], 1, 1, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        ).best()
        if found is None:
            raise InputError(_NOT_TEXT)
        if not (encoding := found.encoding).startswith("utf"):
            intake.remark(
                "the text is not Unicode, and was read as Windows-1252; if names look wrong, use `encoding=NAME`"
            )
    intake.storage["encoding"] = encoding.replace("_", "-")
    text = data if encoding == "utf_8" else data.decode(encoding, "replace").encode(errors="replace")
    text = text.removeprefix("\ufeff".encode())
    return text if b"\n" in text else text.replace(b"\r", b"\n")


def count_rows(text: bytes, width: int, intake: Intake) -> int:
    """Refuses too many. Every line takes the memory of a whole row, however short it is."""
    codes = np.frombuffer(text, np.uint8)  # several times quicker than `text.count`
    rows = sum(int(np.count_nonzero(codes[at : at + 2**18] == ord("\n"))) for at in range(0, len(codes), 2**18))
    intake.allowance.require_table(rows - 1)
    values = rows * (width + 1)
    # A spreadsheet may well save a million rows of bare separators.
    bare = values > 2**24 and len(text) < values + 32 * rows and len(text.translate(None, b' \t\r\n,;|"')) < 2 * rows
    if bare or values > 2 * len(text) + 2**23:
        raise InputError("most lines are empty, or far shorter than the header")
    return rows


def _separator(line: str) -> str:
    unquoted = re.sub('"[^"]*"?', "x", line[:512])
    return next((mark for mark in _SEPARATORS if mark in unquoted), ",")


def _split(line: str) -> tuple[list[str], str]:
    separator = _separator(line)
    if line.count(separator) >= MAX_COLUMNS:
        raise InputError(f"more than {MAX_COLUMNS:,} columns")
    return [entry.strip() for entry in _fields(line, separator)], separator


def _fields(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator), [])[:MAX_COLUMNS]
    except csv.Error:
        return []


def header_among(rows: Iterable[Sequence[str]], intake: Intake, names: Set[str] = KNOWN) -> tuple[int, int]:
    """Which of the first rows names the most columns, and how many of those are known. Above it is a title."""
    names = names | {plain(name) for _, name in intake.options.column if name}
    best, best_score = 0, (0, 0, 0)
    for at, entries in enumerate(islice(rows, TITLE_LINES)):
        words = [entry for entry in entries if not _NUMBER.fullmatch(entry) and not FENCE.match(entry)]
        known = len(names & set(map(plain, words)))
        # A title or a value may be one such word by chance.
        score = (known if known > 1 else 0, len(words), known)
        if score > best_score:
            best, best_score = at, score
        elif best_score[0] > 1 and at > best + 2 and len(words) < sum(map(bool, entries)) > 2:
            break  # the values have begun
    return best, best_score[0]


def below_header(header: list[str], rows: list[list[str]]) -> tuple[list[str], int, Callable[[int], list[str]]]:
    """From the first `rows` under a header: its names with any units, the rows to pass over, and `Sheet.sample`."""
    filled = [row for row in rows if any(map(str.strip, row)) and not FENCE.match(row[0])]

    @cache
    def sample(at: int) -> list[str]:
        return [row[at].strip() if at < len(row) else "" for row in filled]

    def is_number(entry: str) -> bool:
        return bool(_NUMBER.fullmatch(entry) and re.search(r"\d", entry))

    first = [entry.strip() for entry in filled[0][: len(header)]] if filled else ["0"]
    if any(map(is_number, first)):
        return header, 0, sample
    units = {at: unit for at, entry in enumerate(first) if (unit := _UNIT.fullmatch(entry))}
    if not (all(map(_RULE.fullmatch, first)) or any(any(map(is_number, sample(at))) for at in units)):
        return header, 0, sample
    header = [f"{name} ({units[at][1]})" if at in units and units[at][1] else name for at, name in enumerate(header)]
    return header, rows.index(filled[0]) + 1, lambda at: sample(at)[1:]


def text_sheet(
    text: bytes, intake: Intake, *, headed: bool = True, single: bool = False, names: Set[str] = KNOWN
) -> Sheet:
    """`text` is UTF-8. Without a header, the columns are named by their numbers. `single` has one column."""
    stream = io.BytesIO(text)

    def next_lines(count: int) -> list[str]:
        return [stream.readline(_MAX_LINE_BYTES).decode(errors="replace").strip("\r\n") for _ in range(count)]

    lines = next_lines(TITLE_LINES)
    if "\0" in lines[0] + lines[1][:1] + lines[2][:1]:
        raise InputError(_NOT_TEXT)
    at = 0
    if headed:
        at = header_among((_split(line)[0] for line in lines), intake, names)[0]
    elif not single:
        at = next((at for at, line in enumerate(lines) if re.match(r"\W*\d[^a-df-mo-z]*$", line, re.IGNORECASE)), 0)
    entries, separator = ([""], "\t") if single else _split(lines[at])
    intake.storage.setdefault("separator", _SEPARATORS[separator])
    if any(map(FENCE.match, lines[:at])):
        text = _within_fence(text, intake)
    height, above = count_rows(text, len(entries), intake), at + headed
    decimal = _decimal_mark(lines[above:], separator, intake)
    lines += next_lines(min(SAMPLE_ROWS, _MAX_LINE_BYTES * TITLE_LINES // 8 // max(stream.tell(), 1)))
    header, passed, sample = below_header(entries, [_fields(line, separator) for line in lines[above:]])
    header, above = (header, above + passed) if headed else ([f"column {n + 1}" for n in range(len(entries))], above)
    ending = (
        line for line in reversed(text[-(2**12) :].split(b"\n")[len(text) > 2**12 :]) if line.strip(b"`~,;|\t\r ")
    )
    last = _fields(next(ending, b"").decode(errors="replace"), separator)
    # A quotation mark that starts no field is a mark of inches or seconds.
    quoted = b'"' in text and (text.startswith(b'"') or f'{separator}"'.encode() in text or b'\n"' in text)

    def load(types: Types) -> pl.DataFrame:
        intake.allowance.require_table(height - above, len(types))
        for hints in () if quoted and _ends_within_quotes(text, above) else ({},) if decimal == "," else (types, {}):
            schema = {str(column): hints.get(column, pl.String) for column in range(len(entries) + 1)}
            frame = pl.scan_csv(
                text, has_header=False, skip_lines=above, schema=schema, separator=separator, encoding="utf8-lossy",
                quote_char='"' if quoted else None, truncate_ragged_lines=True, missing_columns="insert",
                extra_columns="ignore", raise_if_empty=False,
            )  # fmt: skip
            try:
                return frame.select(*map(str, types), str(len(entries))).collect()
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
                continue
        odd = (number for number, line in enumerate(io.BytesIO(text), 1) if number > above and line.count(b'"') % 2)
        where = f" on line {number}" if (number := next(odd, None)) else ""
        raise QuotingError(f"a quotation mark{where} is not closed, or not doubled within its field")

    return Sheet(header, load, sample, above + 1, "line", separator, decimal, last=last)


def _within_fence(text: bytes, intake: Intake) -> bytes:
    """Up to the fence that closes a table."""
    closing = next(islice(re.finditer(rb"(?m)^[ \t]*(```|~~~).*", text), 1, None), None)
    if closing is None:
        return text
    if text[closing.end() :].strip():
        line = text.count(b"\n", 0, closing.end()) + 1
        intake.invalid(f"line {line}", "text follows the fence that ends the table")
    return text[: closing.start()]


def _decimal_mark(lines: list[str], separator: str, intake: Intake) -> str | None:
    """Going by the numbers in which a mark cannot be grouping thousands."""
    if intake.options.decimal:
        return "," if intake.options.decimal == "comma" else "."
    # Between commas, a decimal comma needs quotation marks.
    entry = r'"-?\d+(,)(?:\d\d?|\d{4,})"|(?<![^,\n])-?\d+(\.)(?:\d\d?|\d{4,})(?![^,\n])'
    if separator != ",":
        entry = r'(?<![^\t;|"\n])-?\d+([.,])(?:\d\d?|\d{4,})(?![^\t;|"\n])'
    marks = {match[match.lastindex or 0] for match in re.finditer(entry, "\n".join(line[-500:] for line in lines))}
    return "," if "," in marks else "." if marks else None


def _ends_within_quotes(text: bytes, lines_above: int) -> bool:
    """Polars panics on a last field that is only its opening mark."""
    if not text[-4:].rstrip().endswith(b'"'):
        return False
    return bool((text.count(b'"') - sum(line.count(b'"') for line in islice(io.BytesIO(text), lines_above))) % 2)
