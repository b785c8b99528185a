"""Which transmitter each row of a long table is about."""

import re
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from radiofix.formats.cells import LIMITS, NO_IDENTITY, TECHNOLOGIES, Cell
from radiofix.formats.json_values import number
from radiofix.formats.table.columns import plain
from radiofix.formats.table.keys import transmitter_keys
from radiofix.formats.table.readings import distinct
from radiofix.formats.table.rows import Rows
from radiofix.formats.vendors.ichnaea import NO_ADDRESS, PLACEHOLDER_MACS
from radiofix.model.ids import Radio
from radiofix.model.records import OPTED_OUT
from radiofix.model.structs import MAX_TEXT_LENGTH
from radiofix.util.arrays import Array

OTHER_RADIOS = "readings of other kinds of radio"
CELL_ROLES = ("mcc", "mnc", "lac", "tac", "cell")
RADIOS = {
    **dict.fromkeys(("wifi", "wlan", "ap"), Radio.WIFI),
    **dict.fromkeys(("ble", "bt", "btle", "bluetooth", "bluetoothle", "beacon", "ibeacon", "eddystone"), Radio.BLE),
    **dict.fromkeys(("cell", "cellular", *map(plain, TECHNOLOGIES)), Radio.CELL),
    "uwb": Radio.UWB,
}
_WIGLE_CELL = re.compile(r"(\d{1,6})_(\d{1,10})_(\d{1,19})")
_ROUNDED = r"^\d([.,]\d+)?E\+\d+$"


class Transmitters(NamedTuple):
    of_row: Array  # an index into the rest
    keys: Array  # 0 where there is none to use
    bits: Array  # Radio.bit, or 0 if not even the radio is known
    ids: pl.Series


def transmitters_of(rows: Rows, default: str | None) -> Transmitters:
    """Counts the rows whose transmitter cannot be used. `default` is the radio where the table names none."""
    roles = [role for role in ("id", "radio", *CELL_ROLES) if role in rows]
    numbers, firsts = distinct(*(rows.frame[role] for role in roles))
    absent = pl.repeat(None, len(firsts), dtype=pl.String, eager=True)
    table = pl.DataFrame(
        {role: rows.tidied(role, firsts) if role in rows else absent for role in ("id", "radio", *CELL_ROLES)}
    )
    for role in {"id", "cell"}.intersection(roles):
        faults = {
            "was rounded by a spreadsheet; format the column as text": table[role].str.contains(_ROUNDED)
            & (not rows.exported),
            f"is over {MAX_TEXT_LENGTH} characters long": table[role].str.len_chars() > MAX_TEXT_LENGTH,
        }
        for cause, faulty in faults.items():
            if faulty.any():
                rows.reject(faulty.fill_null(False).to_numpy()[numbers], cause, role)
    bits = _radio_bits(table, rows, numbers, default)
    ids, is_cell = table["id"], bits == Radio.CELL.bit
    if is_cell.any():
        cells = table.filter(is_cell).iter_rows(named=True)
        ids = ids.clone().scatter(
            np.flatnonzero(is_cell), pl.Series([_cell_id(each, rows.from_app) for each in cells], dtype=pl.String)
        )
    if rows.from_app:
        ids = ids.set(ids.is_in([*PLACEHOLDER_MACS, *map(str.upper, PLACEHOLDER_MACS)]).fill_null(False), None)
    keys = np.zeros(len(ids), np.int64)
    for radio in Radio:
        if (which := bits == radio.bit).any():
            keys[which] = transmitter_keys(radio, ids.filter(which), rows.texts)
    if not keys.all():
        # A row with neither id nor level stands for a scan that heard nothing.
        level = rows.frame[next(role for role in ("rssi", "asu", "range") if role in rows)].is_not_null().to_numpy()
        counts, named = np.bincount(numbers[level], minlength=len(keys)) * (keys == 0), ids.is_not_null().to_numpy()
        for what, mask in (
            (OTHER_RADIOS, bits == 0),
            (OPTED_OUT, named),
            (NO_IDENTITY, is_cell),
            (NO_ADDRESS, counts > 0),
        ):
            rows.intake.dropped(what, counts[mask].sum())
            counts[mask] = 0
    return Transmitters(numbers, keys, bits, ids)


def _radio_bits(table: pl.DataFrame, rows: Rows, numbers: Array, default: str | None) -> Array:
    words = {word: _radio(word) for word in table["radio"].drop_nulls().unique()}
    bit = pl.col("radio").replace_strict(words, default=None, return_dtype=pl.UInt8)
    if not rows.from_app and words and not any(words.values()) and plain(rows.names["radio"]) == "type":
        bit = pl.lit(None, pl.UInt8)  # a type of something else
    cell = pl.col("cell").is_not_null()
    if default is None:
        cell |= pl.col("id").str.contains(f"(?i)^({'|'.join(LIMITS)}):")
    usual = pl.when(pl.col("id").is_not_null()).then(Radio.named(default or "wifi").bit).otherwise(0)
    stated = pl.when(pl.col("cell").is_not_null() & (bit == 0)).then(None).otherwise(bit)
    bits = table.select(pl.coalesce(stated, pl.when(cell).then(Radio.CELL.bit).otherwise(usual)).cast(pl.UInt8))
    found = bits.to_series().to_numpy()
    if "radio" in rows and not rows.from_app and not found.all():
        unknown = (found == 0) & table["radio"].is_not_null().to_numpy()
        rows.reject(
            unknown[numbers],
            "is not wifi, ble, uwb or a cell technology; to pass over the column, add `column=radio=`",
            "radio",
        )
    return found


def _radio(word: str) -> int:
    """Its bit, or 0."""
    name = plain(word)
    return Radio.WIFI.bit if name.startswith("80211") else RADIOS[name].bit if name in RADIOS else 0


def _cell_id(row: dict[str, Any], from_app: bool) -> str | None:
    technology = TECHNOLOGIES.get((row["radio"] or "").lower())
    if from_app and (match := _WIGLE_CELL.fullmatch(row["id"] or "")):
        network, area, cell = match.groups()
        codes = [0, network, area, cell] if technology == "cdma" else [network[:3], network[3:], area, cell]
    elif row["cell"] is None:
        return None if from_app else row["id"]
    elif row["mcc"] is None and not from_app:  # a survey of one network may leave out what never changes
        parts = (technology or "gsm", row["mnc"], row["lac"] or row["tac"], row["cell"])
        return ":".join(filter(None, parts))[:MAX_TEXT_LENGTH]
    else:
        codes = [row["mcc"], row["mnc"], row["lac"] or row["tac"], row["cell"]]
    found = Cell.of(technology, *map(number, codes))
    return found.id if found.is_whole else None
