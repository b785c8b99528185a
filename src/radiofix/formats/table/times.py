"""Times in tables: Unix counts, ISO 8601, and the spellings of spreadsheets."""

import re
from contextlib import suppress
from datetime import date, datetime

import numpy as np
import polars as pl

from radiofix.formats.quality import EARLIEST_S
from radiofix.formats.table.csv_text import MISSING
from radiofix.formats.table.rows import Rows
from radiofix.model.scans import DAY_US, NO_TIME
from radiofix.util.arrays import Array

UNSET_CLOCK = "times from a clock that was not set"
_EPOCH_DAY = date(1970, 1, 1).toordinal()
_SERIAL_EPOCH = 25_569  # 1970-01-01, as a spreadsheet counts days
_SERIALS = (36_526, 55_153)  # the years 2000 to 2050
_RANGE_US = (
    (date(2, 1, 2).toordinal() - _EPOCH_DAY) * DAY_US,
    (date(9998, 12, 31).toordinal() - _EPOCH_DAY) * DAY_US,
)
_COMPACT = r"^((?:19|20)\d\d[01]\d[0-3]\d)[Tt_]?(\d\d)(\d\d)(\d\d)\.?(\d{3}|\d{6})?([Zz]|[-+]\d\d:?\d\d)?$"
_PARTS = (
    r"(?i)^(?<day>.*?)(?:(?:^|[T_\s,]+)(?<h>\d\d?):(?<m>\d\d?)(?::(?<s>\d\d?(?:[.,]\d*)?))?\s*(?<half>[ap])?\.?m?\.?"
    r"\s*(?<zone>(?:z|utc|gmt)?\s*(?:(?<sign>[-+])(?<zh>\d\d?):?(?<zm>\d\d)?)?)(?:\s*\[.*\])?)?$"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b")
_NAMED_MONTH = [
    order.replace("M", month) for order in ("%d M %Y", "M %d %Y", "%Y M %d", "%d M %y") for month in ("%b", "%B")
]
_CERTAIN = ("%Y %m %d", "%Y%m%d", *_NAMED_MONTH)
_ORDERS = {"day-first": ("%d %m %Y", "%d %m %y"), "month-first": ("%m %d %Y", "%m %d %y")}
# Polars is quickest with a fixed length.
_FAST = [f"%Y-%m-%d{joint}%H:%M:%S{end}" for end in ("", "Z", ".%3fZ", "%.fZ") for joint in "T "]


def times_us(rows: Rows) -> Array:
    """Microseconds since 1970, or NO_TIME. A clock that was never set gives no date."""
    found = clock_us(rows)
    early = (found != NO_TIME) & (found < EARLIEST_S * 10**6)
    if rows.exported or not early.any():
        return found
    # Elapsed time still orders a track and spaces its scans.
    counted = rows.frame["time" if "time" in rows else "date"].cast(pl.String).str.contains(r"\d[-:/]\d").not_().all()
    elapsed = (found[~early] == NO_TIME).all() and np.ptp(found[early]) > 0
    if elapsed and not rows.from_app and (counted or rows.intake.purpose == "queries"):
        return found
    rows.intake.dropped(UNSET_CLOCK, np.count_nonzero(early))
    return np.where(early, NO_TIME, found)


def clock_us(rows: Rows) -> Array:
    """As `times_us`, but whatever the clock showed."""
    roles = [role for role in ("date", "time") if role in rows]
    if not roles:
        return np.full(len(rows), NO_TIME)
    role = roles[-1]
    column = rows.frame[role]
    if isinstance(column.dtype, pl.Datetime):
        found, zoned = column.dt.epoch("us"), pl.repeat(bool(column.dtype.time_zone), len(rows), eager=True)
    else:
        column = column.cast(pl.String).str.strip_chars()
        column = column.set(column.is_in(["", "NaT", *MISSING]).fill_null(False), None)
        if len(roles) == 2 and column.str.contains(r"^(1899-12-3\d )?\d\d?:\d").any():
            # A workbook gives a date a time of midnight, and a time a date in 1899.
            days = rows.frame["date"].cast(pl.String).str.replace(r"[ T]00:00:00.*", "")
            column = days + " " + column.str.replace(r"^1899-12-3\d ", "")
        found, zoned = _from_text(column, rows, role)
    found = found.set(~found.is_between(*_RANGE_US).fill_null(True), None)
    if (local := found.is_not_null() & ~zoned).any():
        found = _from_local(found, rows, role, int(local.arg_true()[0])).zip_with(local, found)
    hint = "" if rows.from_app else f"; to do without times, add `column={role}=`"
    rows.reject((found.is_null() & column.is_not_null()).to_numpy(), f"is not a date and time{hint}", role)
    return found.fill_null(NO_TIME).to_numpy()


def _from_local(local_us: pl.Series, rows: Rows, role: str, first: int) -> pl.Series:
    zone = rows.intake.options.timezone or ("UTC" if rows.from_app or "utc" in rows.names[role].lower() else None)
    if zone is None:
        raise rows.ambiguous(role, first, "has no time zone; name it with `timezone=ZONE`, such as UTC or Europe/Oslo")
    clock = local_us.cast(pl.Datetime("us"))
    try:
        return clock.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null").dt.epoch("us")
    except pl.exceptions.PolarsError:
        raise rows.ambiguous(role, first, f"cannot be read in {zone}; give a city's zone as `timezone=ZONE`") from None


def _from_text(text: pl.Series, rows: Rows, role: str) -> tuple[pl.Series, pl.Series]:
    """Microseconds, and whether each is in UTC rather than by a local clock."""
    present = text.drop_nulls()
    for pattern in _FAST if present.str.contains(r"^\d{4}-").all() else ():
        if not present.head(1).str.to_datetime(pattern, strict=False).null_count():
            found = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
            if found.null_count() == text.null_count():
                return found.dt.epoch("us"), pl.repeat(pattern.endswith("Z"), len(text), eager=True)
    sample = present.head(100)
    if sample.str.contains(r"^-?[\d.,]+([eE]\+?\d+)?$").sum() > sample.str.contains(r"\d[-:/ ]\w").sum() and not (
        sample.str.contains(_COMPACT).any() or sample.str.contains(r"^20\d\d[01]\d[0-3]\d$|^\d\d?\.\d\d?\.\d+$").any()
    ):
        return _from_counts(text, rows, role)
    parts = text.str.replace(_COMPACT, "$1 $2:$3:$4.$5$6").str.extract_groups(_PARTS).struct.unnest()
    hour, minute, second, zone_h, zone_m = (
        pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
        for name in ("h", "m", "s", "zh", "zm")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    offset_s = (zone_h * 3600 + zone_m * 60) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    of_day_us = ((hour * 3600 + minute * 60 + second - offset_s) * 1e6).round().cast(pl.Int64)
    day = pl.col("day").replace_strict(_days(parts["day"], rows, role), default=None, return_dtype=pl.Int64)
    valid = (hour < 24) & (minute < 60) & (second < 61)
    result = parts.select(us=pl.when(valid).then(day * DAY_US + of_day_us), zoned=pl.col("zone").fill_null("") != "")
    return result["us"], result["zoned"]


def _from_counts(text: pl.Series, rows: Rows, role: str) -> tuple[pl.Series, pl.Series]:
    if (rounded := text.str.contains(r"^\d[.,]\d{1,5}E\+\d+$")).any():
        cause = f"was rounded by a spreadsheet; save all its digits, or leave times out with `column={role}=`"
        raise rows.ambiguous(role, int(rounded.arg_true()[0]), cause)
    counts = pl.Series(rows.numbers(role), nan_to_null=True).cast(pl.Float64)
    dated = counts.filter(counts >= EARLIEST_S)  # the others may be from before the clock was set
    typical = float(np.median((dated if len(dated) else counts).drop_nulls().to_numpy())) if counts.count() else 0
    meaning = rows.intake.options.dates
    if meaning not in ("serial", "seconds") and _SERIALS[0] < typical < _SERIALS[1]:
        cause = "may be a spreadsheet's date or a count of seconds; say which with `dates=serial` or `dates=seconds`"
        raise rows.ambiguous(role, int(counts.is_not_null().arg_true()[0]), cause)
    if meaning == "serial":
        found = ((counts - _SERIAL_EPOCH) * 86_400_000).round() * 1000
    elif typical < 1e8:
        in_ms = re.search(r"ms\W*$", rows.names[role], re.IGNORECASE) and meaning != "seconds"
        rows.intake.remark(f"{rows.names[role]} holds no dates, and was read as {'milli' * bool(in_ms)}seconds elapsed")
        found = counts * (1e3 if in_ms else 1e6)
    else:
        # Seconds, milliseconds, microseconds or nanoseconds: only one of them gives a date between 1973 and 5138.
        found = counts * next((1e6 / 1000**step for step in range(3) if typical < 1e11 * 1000**step), 1e-3)
    return found.round().cast(pl.Int64, strict=False), pl.repeat(meaning != "serial", len(text), eager=True)


def _days(column: pl.Series, rows: Rows, role: str) -> dict[str, int | None]:
    """Days since 1970 for each distinct date. One that can only be day first, or month first, settles the rest."""
    spellings: list[str] = column.drop_nulls().unique(maintain_order=True).to_list()
    days = {spelling: _day(spelling, _CERTAIN) for spelling in spellings}
    open_ = [spelling for spelling, day in days.items() if day is None]
    readings = {
        order: {spelling: _day(spelling, patterns) for spelling in open_} for order, patterns in _ORDERS.items()
    }
    order: str | None = rows.intake.options.dates
    if order not in readings:
        failures = {order: list(found.values()).count(None) for order, found in readings.items()}
        order = min(failures, key=failures.__getitem__)
        first, second = readings.values()
        # Nobody writes the month first with dots.
        doubtful = [each for each in open_ if first[each] != second[each] and "." not in each]
        if doubtful and len(set(failures.values())) == 1:
            cause = "may have the day or the month first; say which with `dates=day-first` or `dates=month-first`"
            raise rows.ambiguous(role, int((column == doubtful[0]).arg_true()[0]), cause)
    return days | readings[order]


def _day(spelling: str, patterns: tuple[str, ...]) -> int | None:
    words = " ".join(re.findall(r"\d+|[a-z]+", _WEEKDAY.sub("", spelling[:40].lower())))
    for pattern in patterns if re.search(r"\d \w+ \d|[a-z] \d+ \d|^\d{8}$", words) else ():
        with suppress(ValueError):
            return datetime.strptime(words, pattern).toordinal() - _EPOCH_DAY  # noqa: DTZ007
    return None
