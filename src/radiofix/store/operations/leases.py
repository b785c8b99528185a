"""Lets one process among all servers do a job, and another take over when it stops."""

import secrets
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.store import Row, clock, rows
from radiofix.store.database import insert_new
from radiofix.store.tables.logs import leases


class Lease:
    def __init__(self, name: str, lifetime_s: float) -> None:
        self._name, self._holder, self._lifetime_us = name, secrets.token_hex(8), int(lifetime_s * 1e6)

    def hold(self, connection: Connection, **values: Any) -> bool:
        """Take or renew it, unless someone else has it. It cannot change hands until the transaction ends."""
        now_us, blank = clock.now_us(), {"holder": "", "expires_us": 0, "progress": 0, "working": False}
        insert_new(connection, leases, [{"name": self._name, **blank}])
        within_reach = sa.or_(leases.c.holder == self._holder, leases.c.expires_us <= now_us)
        values |= {"holder": self._holder, "expires_us": now_us + self._lifetime_us}
        return bool(rows.change(connection, leases, values, within_reach, name=self._name))

    def release(self, connection: Connection) -> None:
        rows.change(connection, leases, {"expires_us": 0}, name=self._name, holder=self._holder)


def running(connection: Connection, name: str) -> Row | None:
    return rows.first(connection, leases, leases.c.expires_us > clock.now_us(), name=name)
