"""A sheet's rows, with their values read as numbers and labels however people typed and saved them."""

import re
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from radiofix.formats.intake import Intake, LineError
from radiofix.formats.table.csv_text import ALTERED, FENCE, MISSING
from radiofix.formats.table.keys import keys_of
from radiofix.formats.table.readings import distinct
from radiofix.formats.table.sheets import Sheet
from radiofix.model.decoder import tidy_label
from radiofix.model.structs import MAX_TEXT_LENGTH
from radiofix.util.arrays import Array

_AS_STORED = {pl.Float64(), pl.Float32(), pl.Int64(), pl.Int32(), pl.Int16()}
_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|average)\s*:?\s*")
_GROUPED = r"^[-+]?[1-9]\d{0,2}(MARK\d{3})+$"


@dataclass
class Rows:
    """Some rows of a sheet, with columns named by role, and which of the rows have proved invalid."""

    sheet: Sheet
    intake: Intake
    frame: pl.DataFrame
    names: dict[str, str]  # role -> the column's name in the file
    index: Array  # of each row within the sheet
    from_app: bool = False  # a log, in which broken rows are normal, and units and zones are known
    texts: dict[int, str] = field(default_factory=dict)
    bad: Array = field(init=False)
    stands_for: Array | None = None  # if these are the first rows of scans: the scan of every row

    def __post_init__(self) -> None:
        self.bad = np.zeros(len(self.index), bool)

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, role: str) -> bool:
        return role in self.names

    @property
    def exported(self) -> bool:
        """Whether radiofix wrote the table, so that every value stands as it is."""
        return "gnss_lat" in self

    def picked(self, which: Array, roles: list[str]) -> "Rows":
        names = {role: self.names[role] for role in roles if role in self}
        frame = self.frame.select(list(names))[which] if names else pl.DataFrame()
        return Rows(self.sheet, self.intake, frame, names, self.index[which], self.from_app, self.texts)

    def where(self, at: int) -> str:
        return f"{self.sheet.unit} {self.sheet.first + self.index[at]}"

    def reject(self, mask: Array, cause: str, role: str | None = None) -> None:
        """With a `role`, the message starts with that column's value."""
        if mask.any() and (new := mask & ~self.bad).any():
            at = int(new.argmax())
            message = f"{self.quoted(role, at)} {cause}" if role else cause
            count = new.sum() if self.stands_for is None else new[self.stands_for].sum()
            self.intake.invalid(self.where(at), message, int(count), tolerated=self.from_app)
            self.bad |= new

    def ambiguous(self, role: str, at: int, cause: str) -> LineError:
        return LineError(f"{self.where(at)}: {self.quoted(role, at)} {cause}")

    def quoted(self, role: str, at: int) -> str:
        value = self.frame[role].slice(at, 1).cast(pl.String)[0]
        return f"{self.names[role]} {value or ''!r:.60}"

    def numbers(self, role: str, limit: float | None = None) -> Array:
        """NaN where there is none. With a `limit`, anything but a number within it makes its row invalid."""
        if role not in self:
            return np.full(len(self), np.nan)
        values, wrong = self.parsed(role)
        values = values.astype(np.float64, copy=False)
        if limit is not None:
            self.reject(wrong, "is not a number", role)
            self.reject(np.abs(values) > limit, f"is not within ±{limit:g}", role)
        return values

    def parsed(self, role: str) -> tuple[Array, Array]:
        """A column's numbers, and where it holds something else."""
        column = self.frame.get_column(role)
        values = column if column.dtype in _AS_STORED else column.cast(pl.Float64, strict=False)
        points_group = (
            self.sheet.decimal == "," and column.dtype == pl.String and column.str.contains(".", literal=True).any()
        )
        if values.null_count() == column.null_count() and not points_group:
            return values.to_numpy(), np.zeros(len(self), bool)
        numbers, firsts = distinct(column)
        text = (
            column[firsts]
            .cast(pl.String)
            .str.strip_chars()
            .str.replace_all(r"^['\"]|\"$|[\s\u2019']|(?i)(dbm?|m|°|%)$", "")
        )
        text = text.str.replace("^[−–]", "-")
        if self._decimal_mark(text, lambda at, cause: self.ambiguous(role, firsts[at], cause)) == ",":
            text = text.str.replace_all(r"\.(\d{3})\b", "$1").str.replace(",", ".")
        else:
            text = text.str.replace_all(r",(\d{3})\b", "$1")
        values = text.cast(pl.Float64, strict=False)
        wrong = values.is_null() & ~text.str.to_lowercase().is_in(["", "-", *map(str.lower, MISSING)]).fill_null(True)
        return values.to_numpy()[numbers], wrong.to_numpy()[numbers]

    def _decimal_mark(self, text: pl.Series, ambiguous: Callable[[int, str], LineError]) -> str:
        if self.intake.options.decimal:
            return "," if self.intake.options.decimal == "comma" else "."
        # A mark is decimal if it comes last, once, and cannot be grouping thousands.
        for mark, other in (",.", ".,"):
            last = text.str.contains(rf"^[-+]?[\d{other}]*[{mark}]\d+([eE][-+]?\d+)?$")
            if (last & ~text.str.contains(_GROUPED.replace("MARK", f"[{mark}]"))).any():
                return mark
        if self.sheet.decimal == "." and self.sheet.separator != ";":
            return "."
        if self.sheet.decimal != "," and not text.str.contains(",").any():
            return "."
        doubted = "." if self.sheet.decimal == "," or self.sheet.separator == ";" else ","
        grouped = text.str.contains(_GROUPED.replace("MARK", f"[{doubted}]"))
        if grouped.any():
            cause = f"may have {doubted!r} as its decimal mark or for thousands; say `decimal=comma` or `decimal=point`"
            raise ambiguous(int(grouped.arg_true()[0]), cause)
        return "," if doubted == "." else "."

    def words(self, role: str, longest: int = MAX_TEXT_LENGTH) -> tuple[Array, pl.Series]:
        """A column's distinct texts, null where missing, and the number of each row's."""
        numbers, firsts = distinct(self.frame[role])
        words = self.tidied(role, firsts)
        if (long := words.str.len_chars() > longest).any():
            self.reject(long.fill_null(False).to_numpy()[numbers], f"is over {longest:,} characters long", role)
        return numbers, words

    def tidied(self, role: str, which: Array) -> pl.Series:
        column, entry = self.frame[role][which], pl.first()
        if column.dtype == pl.String and self.sheet.stores_types:
            return column.set((column == "").fill_null(False), None)
        text = (
            entry.fill_nan(None).cast(pl.String) if column.dtype.is_float() else entry.cast(pl.String).str.strip_chars()
        )
        if role not in ("id", "ssid") or column.dtype.is_float():
            text = text.str.replace(r"^(-?\d+)[.,]0+$", "$1")
        blank = text.is_in([""] if role == "ssid" else ["", *MISSING])
        tidy: pl.Expr = pl.when(~blank).then(text)
        if column.dtype == pl.String and column.str.starts_with("'").any():
            tidy = pl.when(entry.str.contains(f"^'{ALTERED}")).then(entry.str.slice(1)).otherwise(tidy)
        return column.to_frame().select(tidy).to_series()

    def labels(self, role: str) -> Array:
        """Keys into `texts`."""
        numbers, words = self.words(role)
        if not (self.from_app or self.exported):
            garbled = words.str.contains("\ufffd", literal=True).fill_null(False).to_numpy()
            self.reject(garbled[numbers], "has a garbled letter; name the file's encoding with `encoding=NAME`", role)
        tidy = pl.Series([tidy_label(word or "") or None for word in words], dtype=pl.String)
        keys: Array = keys_of(tidy, self.texts)[numbers]
        return keys


def loaded(
    sheet: Sheet,
    intake: Intake,
    columns: Mapping[str, int],
    types: Mapping[str, type[pl.DataType]],
    from_app: bool = False,
    *,
    ragged: bool = False,
) -> Rows:
    """The columns under the given names, without the rows that are blank or repeat the header.

    In a `ragged` table, a line may end after its first field.
    """
    footer = None if from_app else _footer(sheet, ragged)
    found = sheet.load(
        {at: types.get(name, pl.String) for name, at in columns.items()} | ({0: pl.String} if footer else {})
    )
    names = {name: sheet.header[at] for name, at in columns.items()}
    frame = pl.DataFrame([found.get_column(str(at)).alias(name) for name, at in columns.items()])
    index = np.arange(frame.height)
    overflow = found.get_column(str(len(sheet.header)), default=None)
    if len(unwanted := _without_values(frame, names)):
        index = np.delete(index, unwanted)
        frame = frame[index]
    # The rows do not keep the file itself in memory.
    rows = Rows(
        replace(sheet, load=lambda _: pl.DataFrame(), sample=lambda _: []), intake, frame, names, index, from_app
    )
    if overflow is not None and overflow.count():
        cause = "more fields than the header has names; text or a number that holds the separator needs quotation marks"
        rows.reject((overflow.str.strip_chars() != "").fill_null(False).to_numpy()[index], cause)
    if footer and len(index) and (found["0"][int(index[-1])] or "").strip() == sheet.last[0].strip():
        rows.reject(index == index[-1], footer)
    return rows


def _footer(sheet: Sheet, ragged: bool) -> str | None:
    """Why the last row is not one of the table's, if it is not."""
    if sheet.last and _TOTAL.fullmatch(sheet.last[0]):
        return "this row sums up the others; remove it"
    if len(sheet.last) == 1 and len(sheet.header) > 1 and not ragged:
        return "this line is cut short, or a note below the table"
    return None


def _without_values(frame: pl.DataFrame, names: Mapping[str, str]) -> pl.Series:
    """Each column narrows down the rows in doubt, and the first usually leaves none."""
    doubtful: pl.Series | None = None
    nulls = frame.null_count().row(0) if frame.width else ()
    if any(not count and kind != pl.String for count, kind in zip(nulls, frame.dtypes, strict=True)):
        return pl.Series(dtype=pl.UInt32)
    for at in np.argsort(nulls).tolist():
        column = frame.to_series(at)
        part = column if doubtful is None else column[doubtful]
        blank = part.is_null()
        if part.dtype == pl.String:
            text = part.str.strip_chars(" \t\ufeff")
            blank |= text.is_in(["", names[column.name]]) | text.str.contains(f"^{FENCE.pattern}")
        doubtful = blank.arg_true() if doubtful is None else doubtful.filter(blank)
        if not len(doubtful):
            break
    return pl.Series(dtype=pl.UInt32) if doubtful is None else doubtful


def describe(sheet: Sheet, intake: Intake, roles: Mapping[str, int], levels: Container[int] = ()) -> None:
    intake.columns |= {role: sheet.header[at] for role, at in roles.items()}
    others = (name for at, name in enumerate(sheet.header) if name and at not in levels and at not in roles.values())
    intake.unused_columns = list(dict.fromkeys([*intake.unused_columns, *others]))
