"""Which column of a table holds what. Names propose, and the values in the first rows decide."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise

from radiofix.errors import InputError
from radiofix.formats.intake import Intake
from radiofix.formats.table.columns import NAMES, column_named, plain
from radiofix.formats.table.csv_text import MISSING
from radiofix.formats.table.sheets import Sheet

MAC = re.compile(r"(?i)(?<![0-9a-f])[0-9a-f]{2}([:-])(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}(?![0-9a-f])")
_ADDRESS = re.compile(rf"{MAC.pattern}|(?=.*[a-f])[0-9a-f]{{12}}|[0-9a-f]{{4}}(\.[0-9a-f]{{4}}){{2}}")
_NUMBER = re.compile(r"[-+−–]?\d[\d.,\s]*(e[-+]?\d+)?\s*(dbm?|m|°|%)?", re.IGNORECASE)
_DBM = re.compile(r"[-−–]([2-9]\d|1\d\d)([.,]\d*)?\s*(dbm?)?", re.IGNORECASE)
_NO_VALUE = {"", "-", *MISSING}
_COORDINATES = ("x", "y", "lat", "lon")
_OF_POSITION = (*_COORDINATES, "floor", "building", "place")
# The roles in which the wrong column gives wrong scans, and what a person calls them.
_MEANINGS = {
    "id": "transmitter", "rssi": "signal level", "scan": "scan's number", "time": "time", "device": "device",
    "trace": "trace", "x": "x coordinate", "y": "y coordinate", "lat": "latitude", "lon": "longitude",
    "floor": "floor", "building": "building", "place": "place",
}  # fmt: skip
_SIGNED = {
    "rssi",
    "asu",
    "range",
    *_COORDINATES,
    "gnss_lat",
    "gnss_lon",
    "gnss_age",
    "heading",
    "age_s",
    "age_ms",
    "fix_age_ms",
}
# These are given to so many things that they yield to any other name of their role.
_VAGUE = {"id", "label", "sample", "path", "track", "epoch"}
_CELL_AREA = ("mcc", "mnc", "lac", "tac")


def roles_of(sheet: Sheet, intake: Intake, *, from_app: bool = False) -> dict[str, int]:
    """Each role's column. What the user named is no guess, nor are the columns of an app's log or our own export."""
    given = intake.options.column
    named = [(role, column_named(sheet.header, name)) for role, name in given if name]
    roles, settled = {role: at for role, at in named if role in NAMES}, {role for role, _ in given}
    free: dict[str, list[int]] = {}  # by plain name
    for at in sorted(set(range(len(sheet.header))) - {at for _, at in named}):
        free.setdefault(plain(sheet.header[at]), []).append(at)
    known_layout = from_app or "gnsslat" in free
    rivals: dict[str, list[int]] = {}
    for role in (role for role in NAMES if role not in settled):
        found = _proposed(sheet, role, free, roles)
        if not known_layout and role not in _SIGNED:  # a network may well be named Phone or Zone
            found = [at for at in found if not _like_dbm(sheet.sample(at))]
        if found:
            rivals[role] = found[:1] if known_layout else _likeliest(sheet, role, found)
            roles[role] = rivals[role][0]
            if len(free.pop(plain(name := sheet.header[roles[role]]))) > 1:
                raise InputError(f"two columns are named {name!r}; rename or remove one")
    if from_app or ("cell" in roles and "range" not in settled and not known_layout):  # there, it is a cell's reach
        roles.pop("range", None)
    long = is_long(roles)
    unread = {*(() if long else ("id", "scan")), *(_OF_POSITION if intake.purpose == "queries" else ())}
    for role, columns in rivals.items():
        if role in _MEANINGS and role not in unread and len({tuple(sheet.sample(at)) for at in columns}) > 1:
            raise _ambiguous(sheet, role, columns)
    if long and "id" in roles and "cell" in roles:
        _choose_cell_or_id(sheet, roles, settled)
    if long and not known_layout:
        _check_long(sheet, roles, settled, sorted(chain.from_iterable(free.values())), intake)
    return roles


def is_long(roles: dict[str, int]) -> bool:
    """Whether each row is one reading."""
    return "rssi" in roles or "asu" in roles or ("range" in roles and "id" in roles)


def _proposed(sheet: Sheet, role: str, free: dict[str, list[int]], roles: dict[str, int]) -> list[int]:
    """The free columns whose names suit a role, the most telling first."""
    found = [at for name in NAMES[role] for at in free.get(name, ())]
    # Android calls the signal `level`; elsewhere it is a floor.
    if role == "rssi" and ("id" in roles or not free.keys().isdisjoint(("ssid", *NAMES["cell"]))):
        return found + [at for at in free.get("level", ()) if not found or _like_dbm(sheet.sample(at))]
    if role == "floor":
        return found or free.get("level", [])
    if role == "lac" and "mcc" in roles:
        return found or free.get("area", [])
    return found


def holds_addresses(values: Sequence[str]) -> bool:
    return _mostly(_ADDRESS.fullmatch, values)


def _mostly(test: Callable[[str], object], values: Iterable[str]) -> bool:
    filled = [value for value in values if value not in _NO_VALUE]
    return 2 * sum(map(bool, map(test, filled))) > len(filled)


def _like_dbm(values: Sequence[str]) -> bool:
    return _mostly(_DBM.fullmatch, (value for value in values if value not in ("0", "100", "100.0")))  # not heard


def _likeliest(sheet: Sheet, role: str, columns: list[int]) -> list[int]:
    """Those of the columns that fit the role best."""

    def fit(at: int) -> tuple[bool, ...]:
        values, telling = sheet.sample(at), plain(sheet.header[at]) not in _VAGUE
        different = len(set(values) - _NO_VALUE)
        if role == "id":  # one address throughout is more likely the scanner's own
            return different > 0, different > 1 and holds_addresses(values), telling, different > 1
        if role == "rssi":
            return _like_dbm(values), _mostly(_NUMBER.fullmatch, values)
        if role == "time":
            return _mostly(re.compile(r"\d").search, values), telling
        return _mostly(_NUMBER.fullmatch, values) if role in _COORDINATES else different > 0, telling

    if len(columns) == 1 or role not in _MEANINGS:
        return columns[:1]
    best = max(map(fit, columns))
    return [at for at in columns if fit(at) == best]


def _ambiguous(sheet: Sheet, role: str, columns: Sequence[int]) -> InputError:
    *others, last = (f"{sheet.header[at]!r:.40}" for at in columns[:6])
    return InputError(
        f"the {_MEANINGS[role]} could be in column {', '.join(others)} or {last}; say which with `column={role}=NAME`"
    )


def _choose_cell_or_id(sheet: Sheet, roles: dict[str, int], settled: set[str]) -> None:
    """Beside a cell's numbers, `id` is the row's own. Beside a transmitter, a cell is a grid's, or the phone's."""
    ids = [id_ for id_, cell in zip(sheet.sample(roles["id"]), sheet.sample(roles["cell"]), strict=True) if cell]
    addresses = len(set(ids)) > 1 and holds_addresses(ids)
    if plain(sheet.header[roles["id"]]) == "id" and "id" not in settled and not addresses:
        del roles["id"]
    elif "cell" not in settled and (
        addresses or (ids and all(ids) and roles.keys().isdisjoint((*_CELL_AREA, "radio")))
    ):
        del roles["cell"]


def _check_long(sheet: Sheet, roles: dict[str, int], settled: set[str], unused: list[int], intake: Intake) -> None:
    """Refuses a guess that the values contradict."""
    if "rssi" in roles and "rssi" not in settled and not intake.options.levels:
        others = [at for at in unused if _like_dbm(sheet.sample(at))]
        if others and not _like_dbm(sheet.sample(roles["rssi"])):
            raise _ambiguous(sheet, "rssi", [roles["rssi"], *others])
    transmitter = roles.get("id", roles.get("ssid"))
    if transmitter is None or "cell" in roles:
        return
    if "id" not in settled:
        _check_transmitter(sheet, roles, transmitter, unused)
    for role in ("scan", "device", "trace", "floor", "building", "place"):
        if role in roles and role not in settled and _describes_readings(sheet, roles, role, transmitter):
            name = sheet.header[roles[role]]
            raise InputError(
                f"column {name!r} changes with each reading, so it may not be the {_MEANINGS[role]}; "
                f"pass over it with `column={role}=`, or keep it with `column={role}={name}`"
            )


def _count(sheet: Sheet, *columns: int) -> int:
    """The different rows that these columns have in the sample."""
    return len(set(zip(*map(sheet.sample, columns), strict=True))) if columns else 1


def _check_transmitter(sheet: Sheet, roles: dict[str, int], guess: int, unused: list[int]) -> None:
    values, name = sheet.sample(guess), plain(sheet.header[guess])
    spot = [roles[role] for role in ("scan", *_OF_POSITION) if role in roles]
    spots, unique = _count(sheet, *spot), len(set(values)) == len(values) > 2
    whole_numbers = all(re.fullmatch(r"\d{1,9}(\.0)?", value) for value in values)

    def names_transmitters(at: int) -> bool:
        """Like a column of transmitters, it has text in every row, and several texts at one spot."""
        texts = sheet.sample(at)
        worded = _mostly(
            lambda text: not _NUMBER.fullmatch(text) and not re.search(r"\d:\d\d:\d\d\b(?!:)", text), texts
        )
        named = holds_addresses(texts) or (worded and (all(texts) or at == roles.get("ssid")))
        repeats = (
            len(set(texts)) < len(texts) or holds_addresses(texts) or name == "id"
        )  # unlike notes, or records' ids
        return named and repeats and _count(sheet, at, *spot) > spots

    vague = ("id" not in roles or name == "id") and not holds_addresses(values)
    fixed = "id" in roles and name != "bssid" and _count(sheet, guess, *spot) == spots  # as the scanner's own is
    doubtful = fixed or (vague and (whole_numbers or (unique and spots > 1)))
    others = [
        at
        for at in (*unused, roles.get("ssid", guess))
        if at != guess and (doubtful or (vague and holds_addresses(sheet.sample(at)))) and names_transmitters(at)
    ]
    if others:
        raise _ambiguous(sheet, "id", [guess, *others])
    scans = _count(sheet, *spot, *(roles[role] for role in ("time",) if role in roles))
    if name == "id" and whole_numbers and unique and scans > 1 and values == sorted(values, key=float):
        raise InputError(
            f"column {sheet.header[guess]!r} seems to number the rows; name the transmitter's with `column=id=NAME`"
        )


def _describes_readings(sheet: Sheet, roles: dict[str, int], role: str, transmitter: int) -> bool:
    """Whether a column that should hold for a whole scan would break scans into their readings."""
    column = roles[role]
    marks = [
        roles[each] for each in ("scan", "time", "device", "trace", *_OF_POSITION) if each != role and each in roles
    ]
    placed = any(each != role and each in roles for each in ("x", "lat", "place", "scan"))
    scans, parts = _count(sheet, *marks), _count(sheet, column, *marks)
    if not placed or parts < 1.5 * scans or parts < 3:
        return False
    if plain(sheet.header[column]) == "level" and "rssi" in roles:  # signal bars rise with the level in dBm
        pairs = zip(sheet.sample(roles["rssi"]), sheet.sample(column), strict=True)
        bars = sorted((int(dbm), bar) for dbm, bar in pairs if re.fullmatch(r"-\d{1,3}", dbm))
        if bars and all(weaker[1] <= stronger[1] for weaker, stronger in pairwise(bars)):
            return True
    return _count(sheet, transmitter, column, *marks) == parts and _count(sheet, transmitter, *marks) > scans
