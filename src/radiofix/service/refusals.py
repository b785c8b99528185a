"""Why a person's followed device has no fix. Its last refused scan is kept briefly, for its owner alone to explain."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from radiofix.model.fixes import REASONS
from radiofix.model.records import moment
from radiofix.model.structs import Scan
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.store import Connection, clock, devices

# Whatever the owner's days of history: the scan may come from anywhere, and is of use only while they look into it.
LIFETIME_US = 600 * 10**6


class Refusal(msgspec.Struct, frozen=True):
    """`cause` is the `reason` in words."""

    device: str
    time: datetime
    reason: str
    cause: str
    scan: Scan


def keep_refusals(connection: Connection, refused: Iterable[tuple[int, int, str | None, bytes | None]]) -> None:
    """Each is a device's id, when its scan arrived, the reason for no fix, and the scan as JSON."""
    last = {
        device_id: {"time_us": time_us, "expires_us": time_us + LIFETIME_US, "reason": reason, "scan": scan}
        for device_id, time_us, reason, scan in refused
    }
    devices.keep_refusals(connection, last)


def list_refusals(database: Database, caller: Caller) -> list[Refusal]:
    """A key that is limited to sites gets none, since a refused scan belongs to no site."""
    if caller.site_ids is not None:
        return []
    with database.read() as connection:
        found = devices.refusals_of(connection, caller.user_id, clock.now_us())
    return [
        Refusal(
            row.name, moment(row.time_us), row.reason, REASONS[row.reason], msgspec.json.decode(row.scan, type=Scan)
        )
        for row in found
        if caller.device in (None, row.name)
    ]
