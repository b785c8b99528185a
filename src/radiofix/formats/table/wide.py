"""Tables with a row for each scan and a column for each transmitter."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from radiofix.errors import InputError
from radiofix.formats.cells import radio_of_id
from radiofix.formats.intake import Intake
from radiofix.formats.options import IGNORE
from radiofix.formats.table.columns import OF_READINGS, column_named, listed, plain
from radiofix.formats.table.levels import MAY_BE_UNSIGNED, NOT_HEARD, audible, doubtful, in_dbm
from radiofix.formats.table.ranges import RangeColumn, metres_in, range_columns, with_implied, without_level_word
from radiofix.formats.table.readings import LEFT_OUT, Heard, build_scans
from radiofix.formats.table.roles import MAC, holds_addresses
from radiofix.formats.table.rows import Rows, describe, loaded
from radiofix.formats.table.scan_metadata import reject_notes, scan_metadata_of
from radiofix.formats.table.sheets import Sheet
from radiofix.model.decoder import IMPOSSIBLE
from radiofix.model.ids import IDENTIFY, Radio
from radiofix.model.opt_out import opted_out
from radiofix.model.records import OPTED_OUT
from radiofix.model.scans import WEAKEST_DBM, Scans
from radiofix.model.structs import MAX_TEXT_LENGTH
from radiofix.util.arrays import Array

_SURELY = re.compile(r"(w?ap|mac|bssid|wifi|ble|beacon|rssi?|tx)\d+|[0-9a-f]{12}")
_NEVER = re.compile(
    r"|unnamed\d*|(pos|coord)?zm?|alt.*|height.*|elev.*|temp(erature)?c?|noise.*|txpower|(gps|ref|true)?(lat|lon|lng).{0,6}"
    r"|.*(latitude|longitude).*"
    r"|(mag|acc|gyr|grav|rot|ori)[a-z]*[xyz]|yaw|pitch|roll|azimuth|angle|orientation|index|userid|sceneid|sampletimes"
)
_NAME_COLUMNS = "if each row is one reading, name its columns with `column=id=NAME` and `column=rssi=NAME`"
# No real level is the weakest of all in this share of a table's values, or lies this far below the next.
_FILLER_SHARE, _FILLER_GAP_DB, _FILLER_DBM = 0.2, 5, -100


def read_wide(sheet: Sheet, roles: dict[str, int], intake: Intake) -> Scans:
    names = [plain(name) for name in sheet.header]
    _refuse_long(sheet, roles, names)
    intake.layout = "wide table"
    if {"wap001", "longitude", "spaceid"} <= set(names) or {"ecoord", "sceneid"} <= set(names):
        intake.layout = "UJIIndoorLoc" if "spaceid" in names else "SODIndoorLoc"
        sheet = replace(
            sheet, header=[name.upper() if re.match(r"(?i)(wap|mac)\d", name) else name for name in sheet.header]
        )
        # UJIIndoorLoc's LONGITUDE and LATITUDE are Web Mercator metres.
        roles = {{"lon": "x", "lat": "y"}.get(role, role): at for role, at in roles.items()}
    ignored = {column_named(sheet.header, name) for role, name in intake.options.column if role == IGNORE}
    ranged = [each for each in range_columns(sheet.header) if each.at not in ignored]
    taken = ignored | {each.at for each in ranged} | {at for role, at in roles.items() if role not in ("id", "cell")}
    candidates = [at for at, name in enumerate(names) if at not in taken and not _NEVER.fullmatch(name)]
    sure = {at for at in candidates if _SURELY.fullmatch(names[at]) or MAC.search(sheet.header[at])}
    roles = {role: at for role, at in roles.items() if role not in OF_READINGS and role != "scan"}
    columns = roles | {str(at): at for at in (*candidates, *(each.at for each in ranged))}
    rows = loaded(sheet, intake, columns, {str(at): pl.Float32 for at in sure})
    if not len(rows) and roles:
        return Scans.concatenate([])
    levels = {at: found for at in candidates if (found := _levels(rows, str(at), at in sure)) is not None}
    if sure and (others := [at for at in levels if at not in sure]):
        levels = {at: values for at, values in levels.items() if at in sure or _like_levels(values)}
        if named := listed([sheet.header[at] for at in others if at in levels]):
            intake.remark(f"also read as transmitters: {named}; leave one out with `column=ignore=NAME`")
    unused = [at for at in candidates if at not in levels and rows.frame.get_column(str(at)).count()]

    def lists_addresses(at: int) -> bool:
        return len(set(sheet.sample(at))) > 1 and holds_addresses(sheet.sample(at))

    too_few = not ranged and ((len(levels) < 2 and not sure and unused) or not levels)
    if too_few or any(map(lists_addresses, unused)):
        raise InputError(
            f"cannot tell which columns hold signal levels in dBm among {listed(sheet.header)}; {_NAME_COLUMNS}; "
            "if the levels are positive, say what they are with `levels=unsigned` or `levels=percent`"
        )
    describe(sheet, intake, roles, levels | {each.at: np.empty(0) for each in ranged})
    for at in levels if ranged else ():
        rows.names[str(at)] = without_level_word(rows.names[str(at)], ranged)
    return matrix_scans(rows, {str(at): values for at, values in levels.items()}, scan_metadata_of(rows), ranged)


def _refuse_long(sheet: Sheet, roles: dict[str, int], names: list[str]) -> None:
    if "id" in roles and names[roles["id"]] != "id":
        raise InputError(f"no column gives the level of {sheet.header[roles['id']]}; name it with `column=rssi=NAME`")
    present = set(names)
    if present & {"rssi1", "rss1", "dbm1", "signal1"} and present & {"bssid1", "mac1", "cellid1", "id1", "ssid1"}:
        raise InputError("numbered pairs of id and level columns cannot be read; give each reading a row of its own")


def _like_levels(values: Array) -> bool:
    """A column that has fractions and is never unheard is more likely a coordinate."""
    return bool((values == values.round()).all() or not audible(values).all())


def _levels(rows: Rows, column: str, sure: bool) -> Array | None:
    """A column's numbers, if its name or its values show that it is a transmitter's."""
    values, wrong = rows.parsed(column)
    if not sure:
        if len(values) > 2 and (np.diff(values) == 1).all() and values[0] >= 0:  # row numbers pass for unsigned levels
            return None
        options = rows.intake.options
        rssi_dbm = in_dbm(values, options, wide=True)
        heard = audible(rssi_dbm) & (rssi_dbm <= -10)
        marks = np.isnan(values) | (values == options.not_heard) | np.isin(values, (0, NOT_HEARD, 127, -200, -999))
        others = np.count_nonzero(wrong | ~(heard | marks))
        if others > np.count_nonzero(heard) / 2 or not (heard.any() or (values == NOT_HEARD).any()):
            return None
    rows.reject(wrong, "is not a signal level", column)
    return values


def matrix_scans(rows: Rows, columns: dict[str, Array], result: Array, ranged: Sequence[RangeColumn] = ()) -> Scans:
    """`columns` holds the levels under each of `rows.names`, and `result` a ROW for each of `rows`."""
    intake, options = rows.intake, rows.intake.options
    keys = {column: key for column in columns if (key := _key(rows, column, result))}
    if len(set(keys.values())) < len(keys):
        twice = next(column for column, key in keys.items() if list(keys.values()).count(key) > 1)
        raise InputError(f"two columns name the transmitter {rows.names[twice]}")
    intake.dropped(OPTED_OUT, sum(int(audible(columns[each]).sum()) for each in columns if each not in keys))
    ordered = sorted(keys, key=keys.__getitem__)
    # Most values say "not heard", so only the others are looked at further.
    mark = NOT_HEARD if options.levels != "percent" and options.not_heard is None else options.not_heard or 0
    found = [_other_than(mark, columns[each]) for each in ordered]
    scan = np.concatenate([np.empty(0, int), *found])
    transmitter = np.repeat(np.arange(len(ordered)), list(map(len, found)))
    levels = np.concatenate(
        [np.empty(0, np.float32), *(columns[each][at] for each, at in zip(ordered, found, strict=True))]
    )
    if (at := doubtful(levels, options)) is not None:
        raise rows.ambiguous(ordered[transmitter[at]], scan[at], MAY_BE_UNSIGNED)
    reject_notes(rows, np.bincount(scan, minlength=len(rows)) == 0)
    rssi_dbm = in_dbm(levels, options, wide=True)
    full = len(levels) == len(rows) * len(ordered)
    filler = _filler(rssi_dbm, rows, result) if full and options.not_heard is None else np.nan
    intake.dropped(IMPOSSIBLE, np.count_nonzero(~audible(rssi_dbm) & (rssi_dbm != filler)))
    keep = audible(rssi_dbm) & (rssi_dbm != filler)
    known, heard = [keys[each] for each in ordered], Heard(scan[keep], transmitter[keep], rssi_dbm[keep])
    if ranged:
        known, heard = _with_ranges(rows, result, ranged, known, heard)
    heard = heard._replace(scan=np.where(rows.bad, LEFT_OUT, np.cumsum(~rows.bad) - 1)[heard.scan])
    return build_scans(result[~rows.bad], np.array(known, np.int64), heard, rows.texts, intake)


def _with_ranges(
    rows: Rows, result: Array, ranged: Sequence[RangeColumn], keys: list[int], heard: Heard
) -> tuple[list[int], Heard]:
    """The keys and the readings, once each range has joined its transmitter's level."""
    found = {}
    for each in ranged:
        column = str(each.at)
        values = metres_in(rows, column, rows.names[column])
        rows.names[column] = each.id
        if key := _key(rows, column, result):
            found[key, each.is_sd] = values
    keys = list(dict.fromkeys([*keys, *(key for key, _ in found)]))
    rssi_dbm, range_m, range_sd_m = np.full((3, len(rows), len(keys)), np.nan, np.float32)
    rssi_dbm[heard.scan, heard.transmitter] = heard.rssi_dbm
    for (key, is_sd), values in found.items():
        (range_sd_m if is_sd else range_m)[:, keys.index(key)] = values
    rssi_dbm = with_implied(rssi_dbm, range_m)
    there = ~np.isnan(rssi_dbm)
    scan, transmitter = there.nonzero()
    return keys, Heard(scan, transmitter, rssi_dbm[there], range_m=range_m[there], range_sd_m=range_sd_m[there])


def _other_than(mark: float, levels: Array) -> Array:
    """Where a column holds neither the mark, nor 0, nor NaN."""
    where = np.flatnonzero((levels != mark) & (levels == levels) if levels.dtype.kind == "f" else levels != mark)
    return where.compress(levels[where] != 0)


def _key(rows: Rows, column: str, result: Array) -> int | None:
    """Marks the transmitter's radio as scanned. None for a network that opts out."""
    name = rows.names[column]
    if len(name) > MAX_TEXT_LENGTH:
        raise InputError(f"the column name {name:.40}... is over {MAX_TEXT_LENGTH} characters long")
    mac = MAC.search(name)  # as in "rssi_00:00:5e:00:53:10" or "Larch (00:00:5e:00:53:10)"
    if opted_out(MAC.sub("", name).strip(" ()[]-_/|@:")):
        return None
    named_ble = re.match(r"(?i)ble[\W_\d]", name) and not rows.intake.options.radio
    radio = Radio.BLE if named_ble else radio_of_id(name, rows.intake.options.radio)
    key, rows.texts[key] = IDENTIFY[radio](mac[0] if mac else name)
    if len(result) and not result["scanned"][0] & radio.bit:
        result["scanned"] |= radio.bit
    return key


def _filler(rssi_dbm: Array, rows: Rows, result: Array) -> float:
    """The stand-in for "not heard", in a table that has no other. NaN if there seems to be none."""
    weakest = float(np.nanmin(rssi_dbm, initial=0))
    if weakest > _FILLER_DBM or not weakest.is_integer():
        return np.nan
    if weakest < WEAKEST_DBM:
        return weakest
    apart = not weakest % 5 and np.min(rssi_dbm[rssi_dbm > weakest], initial=0) - weakest >= _FILLER_GAP_DB
    common = np.mean(rssi_dbm == weakest) > _FILLER_SHARE
    # Cells really are heard this weakly.
    if not (apart and common if result["scanned"][0] & Radio.CELL.bit else apart or common):
        return np.nan
    rows.intake.remark(f"the level {weakest:g} was taken to mean not heard; if it is real, add `not_heard=100`")
    return weakest
