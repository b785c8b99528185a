"""Accounts and their keys."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.store import rows
from radiofix.store.database import insert_new
from radiofix.store.server_tables import keys, revocations, users


def user_names(connection: Connection) -> list[str]:
    return list(connection.scalars(sa.select(users.c.name)))


def revoke_keys(connection: Connection, **match: Any) -> int:
    """Their digests are kept, so that no restore brings them back. Stations, shares and webhooks go with their key."""
    insert_new(connection, revocations, [{"digest": key.digest} for key in rows.find(connection, keys, **match)])
    return rows.remove(connection, keys, **match)
