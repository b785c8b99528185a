"""For how long assets' history is kept. It is off until an administrator sets its days."""

import threading

import msgspec

from radiofix.errors import ConflictError
from radiofix.model.scans import DAY_US
from radiofix.schemas.edits import Was, require_confirmed, require_unchanged
from radiofix.service import Database
from radiofix.service.access.callers import Caller, changing_access
from radiofix.service.operations.logs import audit
from radiofix.store import Connection, clock, history

_HOUR_US = 3600 * 10**6
# Longer than a waiting SQLite writer sleeps between its tries.
_PAUSE_S = 0.12


class Retention(msgspec.Struct, frozen=True):
    """With 0 `days`, no history is kept."""

    days: int


def retention(database: Database) -> Retention:
    with database.read() as connection:
        return Retention(history.days(connection))


def set_retention(database: Database, caller: Caller, days: int, *, was: Was = None, confirm: bool = False) -> None:
    """What this erases is hidden at once, and removed by `expire`."""
    with changing_access(database) as connection:
        now_us, old_days = clock.now_us(), history.days(connection)
        require_unchanged("the assets' history", Retention(old_days), was)
        if days < old_days and history.any_before(connection, _limit_us(days, now_us)):
            lost = f"older than {days} day{'s' * (days > 1)}" if days else "altogether"
            require_confirmed(confirm, [f"erases the assets' history {lost}"])
        if days and not old_days:
            if history.any_before(connection, _limit_us(0, now_us)):
                raise ConflictError("the earlier history is still being erased; try again shortly")
            history.begin_open_visits(connection, now_us)
        history.set_days(connection, days)
        audit(connection, caller, "asset.history", f"{days} day{'s' * (days != 1)}")


def kept_since_us(connection: Connection, now_us: int) -> int:
    if not (days := history.days(connection)):
        raise ConflictError("no history of assets is kept; an administrator can turn it on, on the Assets page")
    return now_us - days * DAY_US


def expire(database: Database, now_us: int, stopping: threading.Event) -> None:
    """An hour's worth at a time, in short transactions with pauses between them."""
    with database.read() as connection:
        days = history.days(connection)
    for _ in history.remove_before(database, _limit_us(days, now_us - now_us % _HOUR_US), days):
        if stopping.wait(_PAUSE_S):
            return


def _limit_us(days: int, now_us: int) -> int:
    return now_us - days * DAY_US if days else history.OPEN_US + 1
