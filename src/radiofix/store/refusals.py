"""The last scan of each followed device that got no fix."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.store import rows
from radiofix.store.server_tables import devices
from radiofix.store.web_tables import refusals


def keep(connection: Connection, by_device: Mapping[int, Mapping[str, Any]]) -> None:
    rows.put(connection, refusals, [{"device_id": device_id, **row} for device_id, row in by_device.items()])


def of_user(connection: Connection, user_id: int, now_us: int) -> Sequence[rows.Row]:
    """Those that have not expired, newest first, each with its device's `name`."""
    query = sa.select(devices.c.name, refusals).join(refusals)
    query = query.where(devices.c.user_id == user_id, refusals.c.expires_us > now_us)
    return connection.execute(query.order_by(refusals.c.time_us.desc(), devices.c.name)).all()
