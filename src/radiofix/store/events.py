"""Events, which are kept for seconds so that every worker sees them."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.store import Row, rows
from radiofix.store.tables.devices import events


def add(connection: Connection, values: Sequence[Mapping[str, Any]]) -> None:
    rows.add_all(connection, events, values)


def after(connection: Connection, event_id: int) -> Sequence[Row]:
    return rows.find(connection, events, events.c.id > event_id)


def of_users_after(
    connection: Connection, event_id: int, user_ids: list[int], *, with_ownerless: bool, limit: int | None = None
) -> tuple[Sequence[Row], int]:
    """Also the id from which to go on. Events about assets and sites have no owner."""
    wanted = sa.or_(events.c.user_id.in_(user_ids), events.c.user_id.is_(None) if with_ownerless else sa.false())
    found = rows.find(connection, events, events.c.id > event_id, wanted, limit=limit)
    last = found[-1].id if len(found) == limit else connection.scalar(sa.select(sa.func.max(events.c.id)))
    return found, last or event_id
