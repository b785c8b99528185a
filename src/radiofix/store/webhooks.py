"""Webhooks, and the events that wait to be delivered to each."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.store import Row, clock, rows
from radiofix.store.tables.devices import deliveries, webhooks


def add(connection: Connection, user_id: int, key_id: int | None, url: str, secret: str, types: Iterable[str]) -> Row:
    return rows.add(
        connection, webhooks, user_id=user_id, key_id=key_id, url=url, secret=secret, types=" ".join(types),
        failures=0, due_us=0,
    )  # fmt: skip


def all_webhooks(connection: Connection) -> Sequence[Row]:
    return rows.find(connection, webhooks)


def of_user(connection: Connection, user_id: int, key_id: int | None = None) -> Sequence[Row]:
    """With a key, only those that were added with it."""
    return rows.find(connection, webhooks, *([webhooks.c.key_id == key_id] if key_id else []), user_id=user_id)


def remove(connection: Connection, webhook_id: int) -> None:
    rows.remove(connection, webhooks, id=webhook_id)


def enqueue(
    connection: Connection, webhook_id: int, events: Iterable[tuple[int | None, bytes]], expires_us: int
) -> None:
    """Each event comes with the asset that it is about, if any."""
    values = [
        {"webhook_id": webhook_id, "device_id": device_id, "event": event, "expires_us": expires_us}
        for device_id, event in events
    ]
    rows.add_all(connection, deliveries, values)


def count_waiting(connection: Connection, webhook_id: int) -> int:
    return rows.count(connection, deliveries, webhook_id=webhook_id)


def due(connection: Connection) -> Sequence[Row]:
    waiting = sa.exists().where(deliveries.c.webhook_id == webhooks.c.id)
    return rows.find(connection, webhooks, webhooks.c.due_us <= clock.now_us(), waiting)


def claim(connection: Connection, hook: Row, claim_s: int, limit: int) -> Sequence[Row] | None:
    """Its oldest deliveries, or None if another server has claimed it since it was read."""
    if not rows.change(
        connection, webhooks, {"due_us": clock.now_us() + claim_s * 10**6}, id=hook.id, due_us=hook.due_us
    ):
        return None
    return rows.find(connection, deliveries, limit=limit, webhook_id=hook.id)


def note_success(connection: Connection, hook: Row, delivered: Sequence[Row]) -> None:
    rows.change(connection, webhooks, {"failures": 0, "last_error": None, "due_us": clock.now_us()}, id=hook.id)
    rows.remove(connection, deliveries, id=[row.id for row in delivered])


def note_failure(connection: Connection, hook: Row, error: str, pause_s: int, max_waiting: int) -> None:
    """Beyond `max_waiting`, the oldest deliveries are dropped."""
    outcome = {"failures": hook.failures + 1, "last_error": error, "due_us": clock.now_us() + pause_s * 10**6}
    rows.change(connection, webhooks, outcome, id=hook.id)
    if count_waiting(connection, hook.id) > max_waiting:
        _, oldest_kept = rows.page(connection, deliveries, None, max_waiting, newest_first=True, webhook_id=hook.id)
        rows.remove(connection, deliveries, deliveries.c.id < oldest_kept, webhook_id=hook.id)
