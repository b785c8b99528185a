"""A person's own devices and their history. Every function here takes its user from the caller, and only from there."""

from collections.abc import Mapping, Sequence

import msgspec

from radiofix.errors import ForbiddenError, NotFoundError
from radiofix.model.records import moment
from radiofix.model.scans import DAY_US
from radiofix.model.structs import Fix, Scan
from radiofix.schemas.accounts import Page
from radiofix.schemas.assets import OwnTrack
from radiofix.schemas.edits import Was, require_confirmed, require_unchanged
from radiofix.schemas.messages import Device, Sighting
from radiofix.service import Database
from radiofix.service.access.callers import Caller, changing_access, scopes_of
from radiofix.service.access.users import erase_positions, get_user
from radiofix.service.events import ask_to_refresh
from radiofix.store import Connection, Row, accounts, clock, devices

# Without history, a person's latest fix is all that is kept, and only this long.
LATEST_LIFETIME_S = 600
_EXPORTED_AT_ONCE = 10_000
_NEVER_US = 2**62


class _History(msgspec.Struct):
    days: int


def latest_of(connection: Connection, caller: Caller, device_ids: Sequence[int]) -> dict[int, Sighting]:
    """Nothing is in a site that has been deleted."""
    now_us, names = clock.now_us(), devices.site_names(connection)
    return {
        row.device_id: _sighting(row, names)
        for row in devices.latest(connection, device_ids)
        if caller.may_use(row.site_id) and (row.expires_us is None or row.expires_us > now_us)
        if row.site_id is None or row.site_id in names
    }


def list_devices(database: Database, caller: Caller, cursor: int | None, limit: int) -> Page[Device]:
    with database.read() as connection:
        found, rest = devices.page(connection, caller.user_id, caller.device, cursor, limit)
        latest = latest_of(connection, caller, [row.id for row in found])
    return Page([Device(row.name, latest.get(row.id)) for row in found], rest)


def latest_scan(database: Database, caller: Caller, name: str) -> Scan:
    """What gave the device its latest fix."""
    with database.read() as connection:
        device_id = _own(connection, caller, name)
        row = next(iter(devices.latest(connection, [device_id])), None)
        if not (row and row.scan and latest_of(connection, caller, [device_id])):
            raise NotFoundError(f"{name} has no recent fix")
    return msgspec.json.decode(row.scan, type=Scan)


def latest_fix(connection: Connection, caller: Caller, name: str) -> Fix | None:
    return next((each.fix for each in latest_of(connection, caller, [_own(connection, caller, name)]).values()), None)


def track_of(database: Database, caller: Caller, asked: OwnTrack, cursor: int | None, limit: int) -> Page[Sighting]:
    """In the order of time."""
    with database.read() as connection:
        device_id = _own(connection, caller, asked.device)
        found, rest = devices.page_of_history(
            connection, device_id, asked.limits_us(-_NEVER_US, _NEVER_US), cursor, limit
        )
        names = devices.site_names(connection)
    return Page([_sighting(row, names) for row in found if caller.may_use(row.site_id)], rest)


def whole_track(database: Database, caller: Caller, asked: OwnTrack) -> list[Sighting]:
    found = (page := track_of(database, caller, asked, None, _EXPORTED_AT_ONCE)).items
    while page.next:
        found += (page := track_of(database, caller, asked, page.next, _EXPORTED_AT_ONCE)).items
    return found


def forget_device(database: Database, caller: Caller, name: str) -> None:
    if caller.site_ids is not None:
        raise ForbiddenError("a key that is limited to sites cannot erase a device, which may have been elsewhere too")
    with changing_access(database) as connection:
        _own(connection, caller, name)
        erase_positions(connection, caller.user_id, name)


def erase_history(database: Database, caller: Caller) -> None:
    """Also for someone who has lost the role that showed it."""
    caller.require("track" if "track" in scopes_of(caller.roles) else "account")
    _require_whole_account(caller)
    with changing_access(database) as connection:
        erase_positions(connection, caller.user_id)


def keep_history(database: Database, caller: Caller, days: int, *, was: Was = None, confirm: bool = False) -> None:
    """Also applies to what is stored already; 0 erases it."""
    _require_whole_account(caller)
    with changing_access(database) as connection:
        old_days = get_user(connection, caller.name).history_days
        require_unchanged("your history", _History(old_days), was)
        accounts.change_user(connection, caller.user_id, history_days=days)
        if not days:
            erase_positions(connection, caller.user_id)
            return
        if lost := devices.count_history(connection, caller.user_id, clock.now_us() - days * DAY_US):
            points, age = f"{lost:,} position{'s' * (lost > 1)}", f"{days} day{'s' * (days > 1)}"
            require_confirmed(confirm, [f"erases {points} older than {age}"])
        devices.change_lifetime(
            connection, caller.user_id, old_days * DAY_US or LATEST_LIFETIME_S * 10**6, days * DAY_US
        )
        if lost:
            ask_to_refresh(connection, [caller.user_id])


def _require_whole_account(caller: Caller) -> None:
    if caller.device or caller.site_ids is not None:
        raise ForbiddenError("a key that is limited to a device or to sites cannot change the account's history")


def _own(connection: Connection, caller: Caller, name: str) -> int:
    device = devices.named(connection, caller.user_id, name)
    if device is None or caller.device not in (None, name):
        raise NotFoundError(f"you have no followed device named {name!r}")
    return int(device.id)


def _sighting(row: Row, names: Mapping[int, str]) -> Sighting:
    return Sighting(moment(row.time_us), devices.fix_in(row.fix, row.site_id, names))
