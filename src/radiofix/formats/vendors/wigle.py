"""WiGLE CSV. Many tools write it, and most do not quote the commas and quotation marks in network names."""

import io
import re
from contextlib import suppress

import numpy as np
import polars as pl

from radiofix.formats.intake import Intake
from radiofix.formats.table.long import long_rows, read_long
from radiofix.formats.table.rows import Rows
from radiofix.formats.table.sheets import QuotingError, Sheet
from radiofix.model.scans import NO_TIME, Scans

_UTC_SINCE_US = 1_693_526_400_000_000  # September 2023
_BLOCK_BYTES = 2**23
# Version 1.6 added a frequency, and two fields before the type. Kismet has written the first without the others, and
# logs that were joined mix the versions. The number of fields after the time tells which a line has.
_TIME = r",\d{4}-\d\d?-\d\d? [\d:]+"
_ANY_VERSION = (
    rf"(?<start>{_TIME},[^,]*)(?:,(?<mhz>[^,]*))?(?<fix>(?:,[^,]*){{5}})"
    r"(?:,(?<rcois>[^,]*),(?<maker>[^,]*))?(?<kind>,[A-Z]+\r?)$"
)
_AFTER_NAME = {11: "${start}${fix}${kind}", 14: "${start},${mhz}${fix},${rcois},${maker}${kind}"}  # by header's width


def version_of(text: bytes) -> str:
    return match[1].decode() if (match := re.match(rb"WigleWifi-(\d\.\d)", text)) else ""


def is_unstarted(text: bytes) -> bool:
    """Whether the logger stopped before it had written its header."""
    return bool(
        re.fullmatch(rb"WigleWifi-.*(\n(?!.*CurrentLatitude).{0,99})?[\s\0]*", text[:4096]) and len(text) < 4096
    )


def read_wigle(rows: Rows, version: str) -> Scans:
    intake = rows.intake
    if "radio" in rows:
        rows.reject(rows.frame["radio"].is_null().to_numpy(), "the line is cut short")
    scans = read_long(rows)
    intake.layout = f"WiGLE {version}".strip()
    times_us = scans.rows["time_us"]
    if version < "1.6" and not intake.options.timezone and np.any((times_us != NO_TIME) & (times_us < _UTC_SINCE_US)):
        intake.remark("times were read as UTC, but before September 2023 the app wrote local time; see `timezone=ZONE`")
    return scans


def as_written(sheet: Sheet, roles: dict[str, int], intake: Intake) -> Rows | None:
    """None unless each line is one row, and its fields are in their columns."""
    if sheet.separator != "," or roles.get("ssid") != 1 or "time" not in roles:  # saved again, and quoted properly
        return long_rows(sheet, roles, intake)
    trial = Intake(intake.options, intake.purpose, intake.name, intake.allowance)
    with suppress(QuotingError):
        rows = long_rows(sheet, roles, trial)
        merged_lines = rows.frame["ssid"].str.contains("\n", literal=True).any()
        shifted = (rows.frame["time"] >= ":").any() or rows.frame["time"].null_count() > 1  # it starts with a digit
        short = (
            "radio" in rows
            and "accuracy" in rows
            and (rows.frame["radio"].is_null() & rows.frame["accuracy"].is_not_null()).any()
        )
        if not (merged_lines or shifted or short or rows.bad.any()):
            intake.columns, intake.unused_columns, rows.intake = trial.columns, trial.unused_columns, intake
            return rows
    return None


def repaired(text: bytes, sheet: Sheet) -> bytes:
    """Give each line the header's fields. Then count them from the right, and quote the rest as the network's name."""
    source, output = io.BytesIO(text), io.BytesIO()
    output.writelines(source.readline() for _ in range(sheet.first - 1))
    others = len(sheet.header) - 2
    line = pl.first().str.strip_chars_end("\r")
    fields = _AFTER_NAME.get(len(sheet.header)) if sheet.header[-1].lower() == "type" else None
    sound = line.str.contains(f'^(?:[^,"]*|"[^,"]*"),(?:[^,"]*|"(?:[^"]|"")*")(?:,(?:[^,"]*|"[^"]*")){{{others}}}$')
    parts = line.str.extract_groups(f"^([^,]*),(.*)((?:,[^,]*){{{others}}})$")
    start, name, rest = (pl.field(str(at)).str.replace_all('"', '""' if at == 2 else "") for at in (1, 2, 3))
    whole = parts.struct.with_fields(mended=pl.concat_str(start, pl.lit(',"'), name, pl.lit('"'), rest))
    mended = pl.coalesce(whole.struct.field("mended"), line.str.replace_all('"', ""))
    while block := source.read(_BLOCK_BYTES) + source.readline():
        lines = pl.Series(block.decode(errors="replace").removesuffix("\n").split("\n"))
        if fields:
            unlike = lines.str.contains(rf"{_TIME}(,[^,]*){{{others - 2}}}$").not_().arg_true()
            lines.scatter(unlike, lines[unlike].str.replace(_ANY_VERSION, fields))
        odd = lines.to_frame().select(~sound).to_series().arg_true()
        lines.scatter(odd, lines[odd].to_frame().select(mended).to_series())
        output.write(lines.str.join("\n")[0].encode() + b"\n")
    return output.getvalue()
