"""The audit log, the log of errors, and the counters with their samples."""

import json
from collections.abc import Mapping

import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.store import clock, rows
from radiofix.store.tables.logs import audit_log, error_log, metrics, samples


def add_audit(connection: Connection, actor: str, action: str, subject: str, detail: str) -> None:
    rows.add(connection, audit_log, time_us=clock.now_us(), actor=actor, action=action, subject=subject, detail=detail)


def page_of_audit(connection: Connection, cursor: int | None, limit: int) -> rows.Page:
    return rows.page(connection, audit_log, cursor, limit, newest_first=True)


def add_error(connection: Connection, message: str, user: str | None, device: str | None, *, kept: int) -> None:
    entry = {"source": "device" if user else "server", "message": message, "user": user, "device": device}
    newest = rows.add(connection, error_log, time_us=clock.now_us(), **entry)
    rows.remove(connection, error_log, error_log.c.id <= newest.id - kept)


def page_of_errors(connection: Connection, cursor: int | None, limit: int) -> rows.Page:
    return rows.page(connection, error_log, cursor, limit, newest_first=True)


def add_counts(connection: Connection, counts: Mapping[tuple[str, ...], float]) -> None:
    """Each is under its counter's name, then the values of its labels."""
    # Sorted, so that two writers take their locks in one order.
    series = sorted((name, json.dumps(labels), value) for (name, *labels), value in counts.items())
    values = [{"name": name, "labels": labels, "value": value} for name, labels, value in series]
    rows.put(connection, metrics, values, adding=True)


def counts(connection: Connection) -> dict[tuple[str, ...], float]:
    return {(row.name, *json.loads(row.labels)): row.value for row in rows.find(connection, metrics)}


def add_sample(connection: Connection, minute: int, totals: dict[str, float], *, minutes_kept: int) -> None:
    rows.put(connection, samples, [{"minute": minute, "totals": json.dumps(totals)}])
    old = [row.minute for row in rows.find(connection, samples, samples.c.minute < minute - minutes_kept)]
    rows.remove(connection, samples, minute=old[:-1])  # the last is what later ones are counted from


def samples_from(connection: Connection, minute: int) -> dict[int, dict[str, float]]:
    return {row.minute: json.loads(row.totals) for row in rows.find(connection, samples, samples.c.minute >= minute)}


def sample_before(connection: Connection, minute: int) -> dict[str, float]:
    query = sa.select(samples.c.totals).where(samples.c.minute < minute).order_by(samples.c.minute.desc())
    return dict(json.loads(connection.scalar(query.limit(1)) or "{}"))
