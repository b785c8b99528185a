"""Removes the records whose time is up."""

from radiofix.store import rows
from radiofix.store.database import Transactions
from radiofix.store.stations import AWAITED
from radiofix.store.tables import metadata

_EXPIRING = (
    "events", "latest_fixes", "track_points", "deliveries", "setup_tokens", "keys", "pairings", "measurements",
    "latest_fingerprints", "tag_reports", "refusals",
)  # fmt: skip


def remove_expired(database: Transactions, now_us: int) -> None:
    for table in (metadata.tables[name] for name in _EXPIRING):
        expired = [table.c.expires_us <= now_us, *([~AWAITED] if table.name == "measurements" else [])]
        with database.read() as connection:  # an idle server writes nothing
            due = rows.any_match(connection, table, *expired)
        if due:
            with database.write() as connection:
                rows.remove(connection, table, *expired)
