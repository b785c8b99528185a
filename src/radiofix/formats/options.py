"""How to read a file, where it cannot say so itself. Every front end takes these options from this one list."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta

from radiofix.errors import InputError
from radiofix.formats.table.columns import ROLES
from radiofix.model.structs import Text
from radiofix.model.validation import convert

IGNORE = "ignore"


def _about(description: str) -> Meta:
    return Meta(description=description)


class ReadOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Build these with `ReadOptions.of`, which checks them."""

    column: Annotated[
        tuple[tuple[str, str], ...], _about("What a column holds, as ROLE=NAME, such as rssi=Power. Repeatable.")
    ] = ()
    radio: Annotated[
        Literal["wifi", "cell", "ble", "uwb"] | None, _about("The radio of a table that names none (default: wifi).")
    ] = None
    not_heard: Annotated[float | None, _about("The level that stands for a transmitter that was not heard.")] = None
    levels: Annotated[
        Literal["dbm", "unsigned", "percent"] | None,
        _about("What positive levels are: dBm without a sign, or 0 to 100."),
    ] = None
    coordinates: Annotated[
        Literal["metres", "degrees", "swapped"] | None,
        _about("What the coordinates are; swapped is degrees, each under the other's name."),
    ] = None
    decimal: Annotated[Literal["comma", "point"] | None, _about("The decimal mark, where 1,234 could be either.")] = (
        None
    )
    dates: Annotated[
        Literal["day-first", "month-first", "serial", "seconds"] | None,
        _about("How to read 03/04/2026, or whether 46085.5 is a spreadsheet's date or seconds."),
    ] = None
    timezone: Annotated[str | None, _about("The zone of times that state none, such as UTC or Europe/Oslo.")] = None
    encoding: Annotated[str | None, _about("The encoding of a table that is neither Unicode nor Windows-1252.")] = None
    part: Annotated[str | None, _about("The sheet of a workbook, or the files of a zip; * matches anything.")] = None
    window_s: Annotated[
        Annotated[float, Meta(ge=0.001, le=3600)] | None, _about("Pool a table's readings into scans this long.")
    ] = None
    floor: Annotated[Text | None, _about("The floor of scans that name none.")] = None
    building: Annotated[Text | None, _about("The building of scans that name none.")] = None
    country: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=999)], ...], _about("Towers: keep this mobile country code. Repeatable.")
    ] = ()
    box: Annotated[str | None, _about("Towers: keep those within WEST,SOUTH,EAST,NORTH, in degrees.")] = None
    skip_invalid: Annotated[bool, _about("Leave out malformed lines.")] = False

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Check the options, of which None and empty text mean not set. Numbers and flags may be given as text."""
        given = {name: value for name, value in given.items() if value not in (None, "")}
        if isinstance(named := given.get("column", ()), Mapping):
            given["column"] = list(named.items())
        elif isinstance(named, str | list | tuple):
            pairs = [named] if isinstance(named, str) else named
            given["column"] = [each.split("=", 1) if isinstance(each, str) else each for each in pairs]
            if any(isinstance(each, str) and "=" not in each for each in pairs):
                raise InputError("name a column with its role, as in `column=ROLE=NAME`")
        options = convert(given, cls)
        options._check()
        return options

    def _check(self) -> None:
        for role, _ in self.column:
            if role not in (*ROLES, IGNORE):
                raise InputError(f"no column has the role {role!r}; choose from {', '.join(ROLES)} and {IGNORE}")
        try:
            ZoneInfo(self.timezone or "UTC")
        except (LookupError, ValueError, OSError):
            raise InputError(f"no time zone is named {self.timezone!r}; use one like UTC or Europe/Oslo") from None
        try:
            b"text".decode(self.encoding or "ascii", "replace")
        except (LookupError, ValueError):
            raise InputError(f"no encoding is named {self.encoding!r}; use one like cp1250 or gbk") from None
        self.bounds()

    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north. A box across the date line has its west above its east."""
        try:
            west, south, east, north = map(float, (self.box or "-180,-90,180,90").split(","))
            if -90 <= south <= north <= 90 and abs(west) <= 180 and abs(east) <= 180:
                return west, south, east, north
        except ValueError:
            pass
        raise InputError(f"a box is WEST,SOUTH,EAST,NORTH in degrees, such as 18.6,49.1,18.9,49.3; got {self.box!r}")
