"""The columns that say when, where and by what a scan was taken become its ROW."""

import msgspec
import numpy as np
import polars as pl

from radiofix.errors import FrameError, InputError
from radiofix.formats.table.csv_text import MISSING
from radiofix.formats.table.keys import keys_of
from radiofix.formats.table.rows import Rows
from radiofix.formats.table.times import times_us
from radiofix.model.records import extra_text
from radiofix.model.scans import Frame, blank_rows
from radiofix.model.structs import MAX_COORDINATE_M, MAX_EXTRA_BYTES
from radiofix.util.arrays import Array

POSITION_ROLES = ("x", "y", "lat", "lon", "floor", "building", "place")
_MAX_AMOUNT = 1e12
# Positions in metres that all lie this close together, away from the origin, are more likely degrees.
_DEGREE_SPAN = 0.5


def scan_metadata_of(rows: Rows) -> Array:
    """One ROW for each of `rows`; those that are not valid are marked in `rows.bad`."""
    result = blank_rows(len(rows))
    result["time_us"] = times_us(rows)
    locating = rows.intake.purpose == "queries"
    for role in ("device", "trace", *(() if locating else ("floor", "building", "place"))):
        if role in rows:
            result[role] = rows.labels(role)
    if rows.from_app or not locating:
        _fill_coordinates(result, rows)
    if "gnss_lat" in rows or "gnss_lon" in rows:
        lat, lon = rows.numbers("gnss_lat", 90), rows.numbers("gnss_lon", 180)
        rest = (rows.numbers(role, _MAX_AMOUNT) for role in ("gnss_accuracy", "gnss_age"))
        _fill_gnss(result, ~np.isnan(lat + lon), lat, lon, *rest)
    elif rows.from_app or "accuracy" in rows:
        accuracy_m = _amounts(rows, "accuracy")
        fix = result["north"], result["east"], np.where(accuracy_m > 0, accuracy_m, np.nan)
        _fill_gnss(result, result["frame"] == Frame.WGS84, *fix, _amounts(rows, "fix_age_ms") / 1000)
    if "heading" in rows:
        result["heading_deg"] = _amounts(rows, "heading")
    if "partial" in rows:
        numbers, words = rows.words("partial")
        result["partial"] = words.str.to_lowercase().is_in(["true", "1", "yes"]).fill_null(False).to_numpy()[numbers]
    if "extra" in rows:
        numbers, words = rows.words("extra", MAX_EXTRA_BYTES)
        result["extra"] = keys_of(pl.Series([_extra(word) for word in words], dtype=pl.String), rows.texts)[numbers]
    if rows.intake.purpose == "survey" and not rows.from_app:
        _require_positions(result, rows)
    return result


def reject_notes(rows: Rows, silent: Array) -> None:
    """The positions of queries are not read. Still, a `silent` row with a word for a coordinate is no scan."""
    for role in ("x", "y", "lat", "lon") if rows.intake.purpose == "queries" and silent.any() else ():
        if role in rows and (column := rows.frame[role]).dtype == pl.String:
            words = column.str.contains(r"^[^\d]*\p{L}[^\d]*$") & ~column.str.strip_chars().is_in(MISSING)
            rows.reject(silent & words.fill_null(False).to_numpy(), "is not a number", role)


def _amounts(rows: Rows, role: str) -> Array:
    """Also gives every NaN the same bits, by which the store knows a scan again."""
    values = rows.numbers(role)
    return np.where(np.abs(values) <= _MAX_AMOUNT, values, np.nan)


def _fill_gnss(result: Array, present: Array, *columns: Array) -> None:
    for name, values in zip(("gnss_lat", "gnss_lon", "gnss_accuracy_m", "gnss_age_s"), columns, strict=True):
        result[name] = np.where(present & ~np.isnan(values), values, np.nan)


def _extra(word: str | None) -> str | None:
    if word is None:
        return None
    try:
        return extra_text(msgspec.json.decode(word, type=dict))
    except (ValueError, RecursionError):
        return extra_text({"text": word[: MAX_EXTRA_BYTES // 8]})


def _fill_coordinates(result: Array, rows: Rows) -> None:
    for east_role, north_role in (("x", "y"), ("lon", "lat")):
        if east_role not in rows and north_role not in rows:
            continue
        for role, other in ((east_role, north_role), (north_role, east_role)):
            if role not in rows:
                raise InputError(f"{rows.names[other]} needs a column for {role}; name it with `column={role}=NAME`")
        east, north = rows.numbers(east_role, MAX_COORDINATE_M), rows.numbers(north_role, MAX_COORDINATE_M)
        rows.reject(
            np.isnan(east) != np.isnan(north), f"{rows.names[east_role]} and {rows.names[north_role]} go together"
        )
        present = ~np.isnan(east + north) & ~rows.bad
        if (present & (result["frame"] != Frame.NONE)).any():
            rows.intake.remark("positions were read from x and y; to use lat and lon, add `column=x=` and `column=y=`")
            return
        if not present.any():
            continue
        frame = _frame(rows, east_role, north_role, east, north, present)
        if rows.intake.options.coordinates == "swapped":
            east, north, east_role, north_role = north, east, north_role, east_role
        if frame == Frame.WGS84:
            rows.reject(np.abs(north) > 90, "is not a latitude", north_role)
            rows.reject(np.abs(east) > 180, "is not a longitude", east_role)
            # Receivers write zeros until they have a fix. A table from `export` has a place for that fix.
            present &= (east != 0) | (north != 0) | rows.exported
        for name, values in (("east", east), ("north", north), ("frame", frame)):
            np.copyto(result[name], values, casting="unsafe", where=present)


def _frame(rows: Rows, east_role: str, north_role: str, east: Array, north: Array, present: Array) -> Frame:
    if stated := rows.intake.options.coordinates:
        return Frame.LOCAL if stated == "metres" else Frame.WGS84
    first, east, north = int(present.argmax()), east[present], north[present]
    fit = (np.abs(north) <= 90) & (np.abs(east) <= 180)
    if east_role == "x":
        span = max(np.ptp(east), np.ptp(north))
        fine = (np.abs(east - east.round(3)) > 1e-5).any() and max(abs(east[0]), abs(north[0])) <= 180
        if fine and 0 < span < _DEGREE_SPAN < abs(north[0]) and "m" not in rows.names["x"].lower():
            cause = "may be degrees; say `coordinates=degrees` (x is longitude), swapped (x is latitude) or metres"
            raise rows.ambiguous("x", first, cause)
        return Frame.LOCAL
    if fit.mean() < 0.9 and not rows.from_app:
        at = int(np.flatnonzero(present)[fit.argmin()])
        if ((np.abs(east) <= 90) & (np.abs(north) <= 180)).all():
            cause = "is no latitude; say `coordinates=swapped` if the columns are, or `coordinates=metres`"
            raise rows.ambiguous(north_role, at, cause)
        cause = "is not in degrees; if these are projected or local metres, say `coordinates=metres`"
        raise rows.ambiguous(north_role if abs(north[fit.argmin()]) > 90 else east_role, at, cause)
    return Frame.WGS84


def _require_positions(result: Array, rows: Rows) -> None:
    if not any(role in rows for role in ("x", "lat", "place")):
        raise InputError(
            "no column gives a position; name x and y, lat and lon, or place, as in `column=x=NAME` and `column=y=NAME`"
        )
    rows.reject((result["frame"] == Frame.NONE) & (result["place"] == 0), "this row has no position")
    if {Frame.LOCAL, Frame.WGS84} <= set(np.unique(result["frame"][~rows.bad]).tolist()):
        raise FrameError("some rows have x and y, and others lat and lon; one site cannot mix them")
