"""Counters that workers poll to learn that something has changed."""

import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.store import rows
from radiofix.store.tables.logs import versions


def advance(connection: Connection, name: str) -> None:
    """Also a lock: transactions that advance one version run, and commit, one after the other."""
    rows.put(connection, versions, [{"name": name, "value": 1}], adding=True)


def current(connection: Connection) -> dict[str, int]:
    return dict(connection.execute(sa.select(versions)).all())
