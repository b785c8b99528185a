"""Traces of the Indoor Location Competition: one walk a file, with waypoints now and then."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.formats.intake import Intake
from radiofix.formats.table.keys import keys_of, transmitter_keys
from radiofix.formats.table.levels import audible
from radiofix.formats.table.readings import LEFT_OUT, Heard, build_scans, distinct
from radiofix.formats.table.sheets import count_rows
from radiofix.formats.vendors.inertial import paths_between
from radiofix.model.decoder import IMPOSSIBLE, tidy_label
from radiofix.model.ids import Radio
from radiofix.model.opt_out import OPTING_OUT
from radiofix.model.records import OPTED_OUT
from radiofix.model.scans import Frame, Scans, blank_rows
from radiofix.model.structs import MAX_COORDINATE_M, MAX_TEXT_LENGTH
from radiofix.util.arrays import Array

TRACE = re.compile(rb"^\d{13}\tTYPE_[A-Z]", re.MULTILINE)
OFF_PATH = "scans before the first waypoint or after the last"
LONE_BEACONS = "beacon readings with no Wi-Fi scan soon after"
_BEACON_WAIT_MS = 5000
_FIELDS = 10
_KINDS = ("TYPE_WIFI", "TYPE_BEACON", "TYPE_WAYPOINT", "TYPE_ACCELEROMETER", "TYPE_ROTATION_VECTOR")


def read_trace(text: bytes, intake: Intake) -> Scans:
    """A beacon's reading joins the next Wi-Fi scan. Positions between waypoints are interpolated by time."""
    intake.layout = "Indoor Location Competition trace"
    wifi, beacons, waypoints, *inertial = _tables(text, intake)
    times_ms = np.unique(wifi["ms"].to_numpy())
    scan = times_ms.searchsorted(beacons["ms"].to_numpy())
    wait_ms = np.append(times_ms, np.inf)[scan] - beacons["ms"].to_numpy()
    intake.dropped(LONE_BEACONS, np.count_nonzero(wait_ms > _BEACON_WAIT_MS))
    # A beacon sends many times between two scans, and only its latest counts.
    beacons = beacons.with_columns(scan=scan, age_ms=wait_ms).filter(wait_ms <= _BEACON_WAIT_MS)
    beacons = beacons.sort("ms", maintain_order=True).unique(["scan", "id"], keep="last", maintain_order=True)
    wifi = wifi.with_columns(scan=times_ms.searchsorted(wifi["ms"].to_numpy()))
    opting = pl.col("ssid").str.contains(OPTING_OUT).any().over("id")
    intake.dropped(OPTED_OUT, wifi.filter(opting).height)
    wifi = wifi.filter(~opting)

    texts: dict[int, str] = {}
    rows = _rows(times_ms, waypoints, text, intake, texts)
    rows["scanned"] = Radio.WIFI.bit | Radio.BLE.bit * bool(beacons.height)
    keys = []
    for radio, table in ((Radio.WIFI, wifi), (Radio.BLE, beacons)):
        numbers, firsts = distinct(table["id"])
        keys.append(transmitter_keys(radio, table["id"][firsts], texts)[numbers])
    key, both = np.concatenate(keys), pl.concat([wifi, beacons], how="diagonal_relaxed")
    scan, rssi_dbm, age_ms, frequency_mhz = (both[name].to_numpy() for name in ("scan", "rssi", "age_ms", "mhz"))
    usable = audible(rssi_dbm) & (key != 0)
    intake.dropped(IMPOSSIBLE, np.count_nonzero(~usable))
    numbers, firsts = distinct(both["ssid"])
    ssid = keys_of(both["ssid"][firsts], texts)[numbers]
    heard = Heard(np.where(usable, scan, LEFT_OUT), np.arange(len(key)), rssi_dbm, age_ms / 1000, frequency_mhz, ssid)
    samples = (each.select(pl.col("ms") / 1000, "x", "y", "z").to_numpy() for each in inertial)
    scans = replace(build_scans(rows, key, heard, texts, intake), motion=paths_between(times_ms / 1000, *samples))
    if intake.purpose == "queries" or (intake.purpose == "any" and not waypoints.height):
        return scans
    intake.dropped(OFF_PATH, np.count_nonzero(~scans.labelled))
    return scans[scans.labelled]


def _tables(text: bytes, intake: Intake) -> list[pl.DataFrame]:
    def number(at: int, limit: float) -> pl.Expr:
        value = pl.col(str(at)).str.strip_chars().cast(pl.Float64, strict=False)
        return pl.when(value.abs() <= limit).then(value)

    def word(at: int) -> pl.Expr:
        return pl.col(str(at)).str.head(MAX_TEXT_LENGTH).replace("", None)

    count_rows(text, _FIELDS, intake)
    try:
        lines = pl.scan_csv(
            text, has_header=False, separator="\t", quote_char=None, encoding="utf8-lossy", row_index_name="line",
            schema=dict.fromkeys(map(str, range(_FIELDS)), pl.String), truncate_ragged_lines=True,
            missing_columns="insert", extra_columns="ignore",
        ).filter(pl.col("1").is_in(_KINDS)).collect()  # fmt: skip
    except pl.exceptions.PolarsError:
        raise InputError("damaged trace") from None
    ms = number(0, 1e14)
    layouts = {
        "TYPE_WIFI": {"id": word(3), "rssi": number(4, 1e12)},
        "TYPE_BEACON": {"id": word(8), "rssi": number(6, 1e12)},  # by address: major and minor are mostly 0
        "TYPE_WAYPOINT": {"x": number(2, MAX_COORDINATE_M), "y": number(3, MAX_COORDINATE_M)},
        **{kind: {axis: number(at, 1e4) for at, axis in enumerate("xyz", 2)} for kind in _KINDS[3:]},
    }
    details = {"ssid": word(2), "mhz": number(5, 1e6), "age_ms": ms - number(6, 1e14)}
    tables = []
    for kind, fields in layouts.items():
        table = lines.filter(pl.col("1") == kind).select(
            "line", ms=ms, **fields, **details if kind == "TYPE_WIFI" else {}
        )
        broken = table.filter(pl.any_horizontal(pl.col("ms", *fields).is_null()))
        if broken.height:
            # Without one of its waypoints, a walk would be placed wrongly.
            cause, where = f"a {kind} line lacks a value", f"line {broken['line'][0] + 1}"
            intake.invalid(where, cause, broken.height, tolerated=kind != "TYPE_WAYPOINT")
        tables.append(table.drop_nulls(["ms", *fields]))
    tables[2] = tables[2].sort("ms")
    return tables


def _rows(times_ms: Array, waypoints: pl.DataFrame, text: bytes, intake: Intake, texts: dict[int, str]) -> Array:
    rows = blank_rows(len(times_ms))
    rows["time_us"] = times_ms.astype(np.int64) * 1000
    stated = dict(re.findall(r"\t(\w+):([^\t\r\n]+)", text[:4096].decode(errors="replace")))
    path = PurePosixPath(intake.name.replace("\\", "/").removesuffix(".gz"))
    # Files are named by their walk, but an upload or a copy may not be; the start time always tells walks apart.
    trace = path.stem if re.fullmatch("[0-9a-f]{24}", path.stem) else stated.get("startTime", path.stem)
    words = pl.Series(
        [tidy_label(word or "") or None for word in (stated.get("Model"), trace, stated.get("FloorName"))],
        dtype=pl.String,
    )
    rows["device"], rows["trace"], floor = keys_of(words.str.head(MAX_TEXT_LENGTH), texts)
    if waypoints.height:
        known_ms = waypoints["ms"].to_numpy()
        within = (times_ms >= known_ms[0]) & (times_ms <= known_ms[-1])
        rows["frame"][within], rows["floor"][within] = Frame.LOCAL, floor
        for name, axis in (("east", "x"), ("north", "y")):
            rows[name][within] = np.interp(times_ms[within], known_ms, waypoints[axis].to_numpy()).round(3)
    return rows
