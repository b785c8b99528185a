"""Copying everything that lasts from one database to another, of either kind.

A restore brings back data, and no access that the database it replaces had withdrawn.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Table

from radiofix.errors import InputError
from radiofix.store import history, rows
from radiofix.store.accounts import revoke_keys
from radiofix.store.database import insert_new
from radiofix.store.tables import metadata
from radiofix.store.tables.accounts import keys, revocations, users
from radiofix.store.tables.devices import devices, readers, webhooks
from radiofix.store.tables.logs import audit_log
from radiofix.store.tables.protocols import mqtt_consents
from radiofix.store.tables.surveys import sites

_NO_SITE = "0"
_ROWS_AT_ONCE = 2000
_LARGE_ROWS_AT_ONCE = 4


class Withheld(NamedTuple):
    """What is not as the backup has it."""

    keys: int
    passwords: list[str]
    disabled: list[str]


def holds_anything(connection: Connection) -> bool:
    return rows.any_match(connection, sites) or rows.any_match(connection, users)


def require_whole(copy: Path, name: str) -> None:
    """Check a backup's file before it is opened as a database."""
    try:
        with closing(sqlite3.connect(copy)) as check:
            check.execute("SELECT version_num FROM alembic_version")
            if check.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise InputError(f"{name} is damaged")
    except sqlite3.Error as error:
        raise InputError(f"{name} is not a whole radiofix backup: {error}") from None


def copy_all(source: Connection, target: Connection, progress: Callable[[str, int, int], None]) -> None:
    """Replace what the target holds. Its transient rows stay, unless they belong to a row that goes."""
    tables = [table for table in metadata.sorted_tables if not table.info.get("transient")]
    postgresql = target.dialect.name == "postgresql"
    if postgresql:  # writers wait; readers go on seeing the old rows
        target.exec_driver_sql(f"LOCK TABLE {', '.join(table.name for table in tables)} IN EXCLUSIVE MODE")
    for table in reversed(tables):
        target.execute(sa.delete(table))
    for done, table in enumerate(tables):
        progress(f"Copying {table.name}", done, len(tables))
        size = _LARGE_ROWS_AT_ONCE if "data" in table.c else _ROWS_AT_ONCE
        for part in source.execute(sa.select(table).execution_options(yield_per=size)).mappings().partitions():
            target.execute(sa.insert(table), [dict(row) for row in part])
        if postgresql and (column := table.autoincrement_column) is not None:
            # Never backwards: an id that was once given out is not given again.
            sequence = sa.func.pg_get_serial_sequence(table.name, column.name)
            highest = sa.select(sa.func.max(column)).scalar_subquery()
            target.execute(sa.select(sa.func.setval(sequence, sa.func.greatest(highest, sa.func.nextval(sequence)))))


def replace_all(backup: Connection, target: Connection, progress: Callable[[str, int, int], None]) -> Withheld:
    """The backup must be a copy that may be changed: withdrawn access is taken out of it first."""
    insert_new(backup, revocations, [{"digest": row.digest} for row in rows.find(target, revocations)])
    revoked = set(backup.scalars(sa.select(keys.c.id).where(keys.c.digest.in_(sa.select(revocations)))))
    passwords, disabled = list[str](), list[str]()
    if _was_made_from(backup, target):
        revoked |= _ids(backup, keys) - _ids(target, keys)
        passwords, disabled = _narrow_accounts(backup, target)
        _narrow_deliveries(backup, target)
    count = revoke_keys(backup, revoked)
    _drop_dangling_ids(backup)
    history.end_open_visits(backup)
    copy_all(backup, target, progress)
    return Withheld(count, passwords, disabled)


def _was_made_from(backup: Connection, target: Connection) -> bool:
    """If so, an id means the same in both, and what only the backup has was removed since."""
    last = rows.page(backup, audit_log, None, 1, newest_first=True)[0]
    return bool(last and rows.first(target, audit_log, id=last[0].id, time_us=last[0].time_us))


def _ids(connection: Connection, table: Table) -> set[int]:
    return set(connection.scalars(sa.select(table.c.id)))


def _narrow_accounts(backup: Connection, target: Connection) -> tuple[list[str], list[str]]:
    """An account that was removed comes back disabled, in case that was the mistake to undo."""
    current = {row.id: row for row in rows.find(target, users)}
    passwords, disabled = [], []
    for old in rows.find(backup, users):
        values: dict[str, object] = {"disabled": True}
        if now := current.get(old.id):
            roles = " ".join(role for role in old.roles.split() if role in now.roles.split())
            values = {name: getattr(now, name) for name in ("password_hash", "provisional", "given_hash")}
            values |= {"roles": roles or now.roles, "disabled": old.disabled or now.disabled}
            values |= {"history_days": now.history_days}
            if now.password_hash != old.password_hash:
                passwords.append(old.name)
        if values["disabled"] and not old.disabled:
            disabled.append(old.name)
        rows.change(backup, users, values, id=old.id)
    return passwords, disabled


def _narrow_deliveries(backup: Connection, target: Connection) -> None:
    """Shares, webhooks and consent. An asset that was removed comes back with its readers."""
    assets = {row.id for row in rows.find(target, devices, user_id=None)}
    shares = {(row.device_id, row.user_id, row.key_id) for row in rows.find(target, readers)}
    for row in rows.find(backup, readers):
        if row.device_id in assets and (row.device_id, row.user_id, row.key_id) not in shares:
            rows.remove(backup, readers, id=row.id)
    for webhook_id in _ids(backup, webhooks) - _ids(target, webhooks):
        rows.remove(backup, webhooks, id=webhook_id)
    user_ids = _ids(backup, users)
    rows.remove(backup, mqtt_consents)
    rows.add_all(
        backup, mqtt_consents, [e._asdict() for e in rows.find(target, mqtt_consents) if e.user_id in user_ids]
    )


def _drop_dangling_ids(backup: Connection) -> None:
    """A new database would give the id of a deleted site or key to the next one. No foreign key guards these."""
    history.drop_deleted_sites(backup)
    site_ids = {str(id_) for id_ in _ids(backup, sites)}
    for key in rows.find(backup, keys, keys.c.site_ids.is_not(None)):
        kept = " ".join(id_ for id_ in key.site_ids.split() if id_ in site_ids)
        rows.change(backup, keys, {"site_ids": kept or _NO_SITE}, id=key.id)
    dangling = mqtt_consents.c.gateway_key.not_in(sa.select(keys.c.id))
    rows.change(backup, mqtt_consents, {"gateway_key": None}, dangling)
