"""Tables with a row for each reading: home-made ones, our own exports, and the logs of collecting apps."""

from typing import NamedTuple

import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.formats.cells import LIMITS
from radiofix.formats.intake import Intake
from radiofix.formats.quality import MAX_GAP_S, MAX_TRAVEL_M, POOR_FIX, STALE_FIX, WORST_FIX_M
from radiofix.formats.table.columns import OF_READINGS, ROLES, listed, plain
from radiofix.formats.table.keys import keys_of
from radiofix.formats.table.levels import MAY_BE_UNSIGNED, audible, doubtful, in_dbm
from radiofix.formats.table.ranges import metres_in, with_implied
from radiofix.formats.table.readings import (
    LEFT_OUT,
    Heard,
    build_scans,
    distinct,
    distinct_in_runs,
    mark_scanned,
    split_at_repeats,
)
from radiofix.formats.table.roles import is_long
from radiofix.formats.table.rows import Rows, describe, loaded
from radiofix.formats.table.scan_metadata import POSITION_ROLES, reject_notes, scan_metadata_of
from radiofix.formats.table.sheets import Sheet
from radiofix.formats.table.times import clock_us
from radiofix.formats.table.transmitter_ids import Transmitters, transmitters_of
from radiofix.model.decoder import IMPOSSIBLE
from radiofix.model.ids import Radio
from radiofix.model.opt_out import OPTING_OUT
from radiofix.model.records import OPTED_OUT
from radiofix.model.scans import Frame, Scans
from radiofix.util.arrays import Array

NO_FIX = "readings without a position fix"
_OF_SCANS = [role for role in ROLES if role not in OF_READINGS]
_NUMERIC: dict[str, type[pl.DataType]] = dict.fromkeys(
    ("rssi", "asu", "age_s", "age_ms", "frequency", "channel"), pl.Float32
)
_COORDINATES = dict.fromkeys(("x", "y", "lat", "lon", "accuracy"), pl.Float64)


class App(NamedTuple):
    """What is known about the logs of one collecting app."""

    name: str
    columns: set[str]  # by which its tables are recognised
    radio: str | None = None
    roles: dict[str, str] = {}  # noqa: RUF012
    partial: bool = False  # it does not log every transmitter that it hears
    unknown_cell_dbm: float | None = None


WIGLE = App("WiGLE", {"mac", "firstseen", "currentlatitude"}, partial=True, unknown_cell_dbm=-113)
NEOSTUMBLER = "NeoStumbler"
_APPS = (
    WIGLE,
    App(NEOSTUMBLER, {"locationage", "wifiscanage"}),
    App(NEOSTUMBLER, {"locationage", "cellscanage"}, "cell"),
    App(NEOSTUMBLER, {"locationage", "bluetoothscanage"}, "ble"),
    App("Tower Collector", {"measuredat", "nettype", "cellid"}, "cell", {"rssi": "dbm"}),
    # Its `signal` is ASU where that is known, and dBm otherwise.
    App("OpenCellID measurements", {"measuredat", "rating", "act"}, "cell", {"asu": "signal", "accuracy": "rating"}),
)


def app_of(sheet: Sheet) -> App | None:
    names = set(map(plain, sheet.header))
    return next((app for app in _APPS if app.columns <= names), None)


def long_rows(sheet: Sheet, roles: dict[str, int], intake: Intake) -> Rows:
    app, names = app_of(sheet), list(map(plain, sheet.header))
    intake.layout = app.name if app else "long table"
    roles = roles | {role: names.index(name) for role, name in (app.roles if app else {}).items() if name in names}
    if not is_long(roles):
        raise InputError(f"no column gives the level among {listed(sheet.header)}; use `column=rssi=NAME`")
    if "id" not in roles and "cell" not in roles:
        if "ssid" not in roles:
            raise InputError(f"no column names the transmitter among {listed(sheet.header)}; use `column=id=NAME`")
        intake.remark("transmitters are told apart by their SSID, which several may share; see `column=id=NAME`")
        roles["id"] = roles["ssid"]
    unneeded = {"channel"} if "frequency" in roles else set()
    unneeded |= set() if "age_ms" in roles and app else {"speed"}
    roles = {role: at for role, at in roles.items() if role not in unneeded}
    describe(sheet, intake, roles)
    types = _NUMERIC | (_COORDINATES if sheet.separator == "," else {})  # elsewhere, decimal commas are likely
    return loaded(sheet, intake, roles, types, from_app=app is not None)


def read_long(rows: Rows) -> Scans:
    intake, app = rows.intake, app_of(rows.sheet)
    transmitters = transmitters_of(rows, intake.options.radio or (app.radio if app else None))
    bits = transmitters.bits.take(transmitters.of_row)
    rssi_dbm, ssid = _levels(rows, transmitters, bits, app), _ssids(rows, transmitters, bits)
    ranges_m = [
        metres_in(rows, role, rows.names[role]) for role in ("range", "range_sd") if {role, "range"} <= set(rows.names)
    ]
    if ranges_m:
        rssi_dbm = with_implied(rssi_dbm, ranges_m[0])
    reject_notes(rows, np.isnan(rssi_dbm))
    age_s = _amounts(rows, "age_s") if "age_s" in rows else _amounts(rows, "age_ms") / 1000
    scan, firsts = _scans(rows, transmitters.of_row)
    heads = rows.picked(firsts, _OF_SCANS)
    heads.bad = np.bincount(scan[~rows.bad], minlength=len(firsts)) == 0 if rows.bad.any() else heads.bad
    heads.stands_for = scan
    result = scan_metadata_of(heads)
    keep = ~rows.bad & ~heads.bad[scan] if heads.bad.any() else ~rows.bad
    listed_ = keep.copy()
    if not transmitters.keys.all():
        keep &= (transmitters.keys != 0).take(transmitters.of_row)
    _drop(keep, ~audible(rssi_dbm), IMPOSSIBLE, intake)
    if app:
        result["partial"] = app.partial
        if intake.purpose != "queries":
            _drop_badly_placed(keep, heads, result, scan, bits, age_s)
    scanned = np.zeros(len(result), np.uint8)
    mark_scanned(scanned, scan, bits * (keep if app else listed_))
    result["scanned"] = scanned
    wanted = scanned > 0 if app else ~heads.bad
    if not wanted.all():
        result, scan = result[wanted], (np.cumsum(wanted, dtype=np.int32) - 1)[scan]
    owners = np.where(keep, scan, LEFT_OUT)
    heard = Heard(owners, transmitters.of_row, rssi_dbm, age_s, _frequencies(rows, bits), ssid, *ranges_m)
    return build_scans(result, transmitters.keys, heard, rows.texts, intake)


def _drop(keep: Array, unwanted: Array, what: str, intake: Intake) -> None:
    intake.dropped(what, np.count_nonzero(keep & unwanted))
    keep &= ~unwanted


def _amounts(rows: Rows, role: str) -> Array:
    """Empty if the table has no such column."""
    if role not in rows:
        return np.empty(0, np.float32)
    values = rows.parsed(role)[0]
    return np.where(np.abs(values) <= 1e12, values, np.nan)


def _levels(rows: Rows, transmitters: Transmitters, bits: Array, app: App | None) -> Array:
    options = rows.intake.options
    levels, wrong = rows.parsed("rssi") if "rssi" in rows else (np.full(len(rows), np.nan), rows.bad)
    rows.reject(wrong, "is not a signal level", "rssi")
    if not app and (at := doubtful(levels, options)) is not None:
        raise rows.ambiguous("rssi", at, MAY_BE_UNSIGNED)
    rssi_dbm = in_dbm(levels, options)
    if "asu" in rows and not audible(rssi_dbm).all():
        asu = _amounts(rows, "asu")
        for technology, limits in LIMITS.items():
            which = transmitters.ids.str.starts_with(f"{technology}:").fill_null(False).to_numpy()[transmitters.of_row]
            which &= ~audible(rssi_dbm) & (asu >= 0) & (asu <= limits.asu)
            rssi_dbm = np.where(which, limits.dbm_at_zero_asu + limits.db_an_asu * asu, rssi_dbm)
    if app and app.unknown_cell_dbm:
        return np.where((bits == Radio.CELL.bit) & (rssi_dbm == app.unknown_cell_dbm), np.nan, rssi_dbm)
    return rssi_dbm


def _ssids(rows: Rows, transmitters: Transmitters, bits: Array) -> Array:
    """Also blanks the key of each network that opts out in any row."""
    if "ssid" not in rows or not rows.frame["ssid"].count():
        return np.empty(0, np.int64)
    numbers, words = rows.words("ssid")
    if (opting := words.str.contains(OPTING_OUT)).any():
        keys = transmitters.keys
        refused = np.isin(keys, keys[transmitters.of_row[opting.fill_null(False).to_numpy()[numbers]]]) & (keys != 0)
        rows.intake.dropped(OPTED_OUT, np.count_nonzero(refused[transmitters.of_row]))
        for key in set(keys[refused].tolist()):
            del rows.texts[key]
        keys[refused], words = 0, words.set(opting.fill_null(False), None)
    ssid: Array = keys_of(words, rows.texts)[numbers]
    # Logs put operators, and the names of passing phones, in the same column.
    return np.where(bits == Radio.WIFI.bit, ssid, 0) if rows.from_app else ssid


def _frequencies(rows: Rows, bits: Array) -> Array:
    frequency_mhz = _amounts(rows, "frequency")
    if "channel" in rows:
        channel = _amounts(rows, "channel")
        bands = [(channel >= 1) & (channel <= 13), channel == 14, (channel >= 32) & (channel <= 177)]
        frequency_mhz = np.select(bands, [2407 + 5 * channel, 2484, 5000 + 5 * channel], np.nan)
    if rows.from_app:  # Kismet has written kHz
        frequency_mhz = np.where(frequency_mhz > 1e6, frequency_mhz / 1000, frequency_mhz)
    if len(frequency_mhz) and (rows.from_app or "channel" in rows):
        return np.where(bits == Radio.WIFI.bit, frequency_mhz, np.nan)
    return frequency_mhz


def _scans(rows: Rows, transmitter: Array) -> tuple[Array, Array]:
    """Each row's scan, and each scan's first row."""
    window_s, frame = rows.intake.options.window_s, rows.frame
    clock = [frame[role] for role in ("date", "time") if role in rows]
    # A scan's number may start again at each point, so the position always counts.
    roles = ("scan", "device", "trace", *POSITION_ROLES)
    marks = [frame[role] for role in roles if role in rows and frame[role].count()]
    marks = marks or [pl.zeros(len(rows), pl.UInt8, eager=True)]
    if window_s:
        if not clock:
            raise InputError("pooling readings needs a column of times; name it with `column=time=NAME`")
        owners = [frame[role] for role in ("device", "trace", "floor", "building", "place") if role in rows]
        return distinct(pl.Series(clock_us(rows) // round(window_s * 1e6)), *owners)
    scan, firsts = _alike(rows, [*marks, *clock])
    lonely = len(firsts) > 0.8 * len(rows) and transmitter.max(initial=0) > 0
    if "scan" in rows:
        return _alike(rows, marks) if lonely and clock else (scan, firsts)  # each reading may have a time of its own
    if rows.from_app:
        return scan, firsts
    if lonely and len(rows) > 10:
        rows.intake.remark("most scans have one reading; pool them with `window_s=SECONDS` or `column=scan=NAME`")
    if "time" in rows and not _to_the_minute(frame["time"][firsts]):
        return scan, firsts
    return distinct(pl.Series(scan), pl.Series(split_at_repeats(scan, transmitter)))


def _alike(rows: Rows, columns: list[pl.Series]) -> tuple[Array, Array]:
    """As `distinct`, but floor "1" is floor " 1.0"."""
    scan, firsts = distinct_in_runs(*columns)
    typed = [column.name for column in columns if column.dtype == pl.String]
    if rows.from_app or not typed:
        return scan, firsts
    # Invalid values are reported when they are read.
    heads = rows.picked(firsts, [column.name for column in columns])
    heads.bad[:], heads.texts = True, {}
    tidy = (
        pl.Series(heads.labels(each.name))
        if each.name in typed and each.name not in (*_COORDINATES, "date", "time", "scan")
        else _stripped(each)
        for each in heads.frame
    )
    numbers, of_firsts = distinct(*tidy)
    return (scan, firsts) if len(of_firsts) == len(firsts) else (numbers[scan], firsts[of_firsts])


def _stripped(column: pl.Series) -> pl.Series:
    return column.str.strip_chars() if column.dtype == pl.String else column


def _to_the_minute(times: pl.Series) -> bool:
    """Such times, which a spreadsheet leaves when it saves CSV, cannot tell scans apart."""
    return bool(times.head(1000).cast(pl.String).str.contains(r"^[^:]*\d:\d\d(\s*[AaPp][Mm]|Z)?$").all())


def _drop_badly_placed(keep: Array, heads: Rows, result: Array, scan: Array, bits: Array, age_s: Array) -> None:
    intake = heads.intake
    _drop(keep, (result["frame"] == Frame.NONE)[scan], NO_FIX, intake)
    worst_m = np.zeros(max(radio.bit for radio in Radio) + 1, np.float32)
    worst_m[[radio.bit for radio in Radio]] = [WORST_FIX_M[radio.label] for radio in Radio]
    _drop(keep, result["gnss_accuracy_m"].astype(np.float32)[scan] > worst_m[bits], POOR_FIX, intake)
    if len(age_s):
        max_gap_s = np.minimum(MAX_GAP_S, MAX_TRAVEL_M / np.fmax(heads.numbers("speed"), 1))
        gap_s = np.abs(np.nan_to_num(age_s) - np.nan_to_num(result["gnss_age_s"])[scan])
        _drop(keep, gap_s > max_gap_s[scan], STALE_FIX, intake)
