"""The monitor's statuses, one row a transmitter, and the log of their changes."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.monitor.health import SiteHealth
from radiofix.monitor.status import Status
from radiofix.radiomap.squares import SQUARE
from radiofix.schemas.accounts import Page
from radiofix.schemas.transmitters import Change
from radiofix.store import rows, sites
from radiofix.store.database import chunks
from radiofix.store.tables.monitor import site_health, statuses, transmitter_changes

_ENCODER = msgspec.msgpack.Encoder(enc_hook=lambda squares: squares.tobytes())
_DECODER = msgspec.msgpack.Decoder(Status, dec_hook=lambda _, data: np.frombuffer(data, SQUARE))


class LoggedChange(NamedTuple):
    key: int
    import_id: int | None  # the survey that showed it
    change: Change


def health_of(connection: Connection, site_id: int) -> tuple[SiteHealth, int]:
    """With the version of the site's statuses."""
    row = rows.first(connection, site_health, site_id=site_id)
    return (msgspec.msgpack.decode(row.body, type=SiteHealth), row.version) if row else (SiteHealth(), 0)


def since(connection: Connection, site_id: int, version: int = 0) -> dict[int, Status]:
    """Those written after this version."""
    return {each.key: each for each in _decoded(connection, statuses.c.body, site_id, statuses.c.version > version)}


def keys_of(connection: Connection, site_id: int, decided_after: int = -1) -> set[int]:
    query = sa.select(statuses.c.key).where(statuses.c.site_id == site_id, statuses.c.decided > decided_after)
    return set(connection.scalars(query))


def rules(connection: Connection, site_id: int) -> list[Status]:
    """Only what locating needs, of only those that it concerns."""
    return list(_decoded(connection, statuses.c.rule, site_id, statuses.c.rule.is_not(None)))


def save(
    connection: Connection, site: sites.Site, health: SiteHealth, version: int,
    changed: dict[int, Status | None], decided: Collection[int],
) -> None:  # fmt: skip
    """None removes a status. Workers reload the site's rules only if any of them differs. The site is locked."""
    rows.put(connection, site_health, [{"site_id": site.id, "version": version, "body": _ENCODER.encode(health)}])
    differs = False
    for keys in chunks(list(changed)):
        query = sa.select(statuses.c.key, statuses.c.decided, statuses.c.rule).where(statuses.c.site_id == site.id)
        before = {key: rest for key, *rest in connection.execute(query.where(statuses.c.key.in_(keys)))}
        values: list[dict[str, Any]] = []
        for key in keys:
            status, (last_decided, last_rule) = changed[key], before.get(key, (0, None))
            rule = _ENCODER.encode(status.rule) if status and (status.corrects or status.group) else None
            differs |= rule != last_rule
            if status:
                versions = {"version": version, "decided": version if key in decided else last_decided}
                values.append(
                    {"site_id": site.id, "key": key, "rule": rule, "body": _ENCODER.encode(status)} | versions
                )
        rows.put(connection, statuses, values)
        rows.remove(connection, statuses, site_id=site.id, key=[key for key in keys if not changed[key]])
    if differs:
        sites.update(connection, site, rules_version=site.rules_version + 1)


def _decoded(connection: Connection, column: sa.Column[bytes], site_id: int, where: rows.Condition) -> Iterable[Status]:
    query = sa.select(column).where(statuses.c.site_id == site_id, where).order_by(statuses.c.key)
    return map(_DECODER.decode, connection.scalars(query))


def advance_screening(connection: Connection, site: sites.Site, scan_id: int) -> bool:
    """Note how far the survey has been screened. False if it was that far already. The site is locked."""
    health, version = health_of(connection, site.id)
    if behind := health.screened_scan < scan_id:
        save(connection, site, msgspec.structs.replace(health, screened_scan=scan_id), version + 1, {}, ())
    return behind


def log_changes(connection: Connection, site_id: int, changes: Iterable[LoggedChange]) -> None:
    values = [
        {"site_id": site_id, "key": key, "import_id": import_id, "body": msgspec.json.encode(change)}
        for key, import_id, change in changes
    ]
    rows.add_all(connection, transmitter_changes, values)


def forget_changes(connection: Connection, site_id: int, keys: list[int]) -> None:
    rows.remove(connection, transmitter_changes, site_id=site_id, key=keys)


def trim_changes(connection: Connection, site_id: int, most: int) -> None:
    """The newest stay."""
    ids = sa.select(transmitter_changes.c.id).filter_by(site_id=site_id).order_by(transmitter_changes.c.id.desc())
    if last := connection.scalar(ids.offset(most).limit(1)):
        rows.remove(connection, transmitter_changes, transmitter_changes.c.id <= last, site_id=site_id)


def changes_of(connection: Connection, site_id: int, import_id: int | None = None) -> list[LoggedChange]:
    """Oldest first: all, or those that an import showed."""
    shown = [] if import_id is None else [transmitter_changes.c.import_id == import_id]
    return [
        LoggedChange(row.key, row.import_id, msgspec.json.decode(row.body, type=Change))
        for row in rows.find(connection, transmitter_changes, *shown, site_id=site_id)
    ]


def page_of_changes(
    connection: Connection, site_id: int, keys: list[int] | None, cursor: int | None, limit: int
) -> Page[Change]:
    """Newest first: all, or those of these transmitters."""
    which = [] if keys is None else [transmitter_changes.c.key.in_(keys)]
    found, rest = rows.page(connection, transmitter_changes, cursor, limit, *which, newest_first=True, site_id=site_id)
    return Page([msgspec.json.decode(row.body, type=Change) for row in found], rest)
