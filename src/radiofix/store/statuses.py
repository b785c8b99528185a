"""The monitor's statuses, one row a transmitter."""

from collections.abc import Collection, Iterable
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.monitor.health import SiteHealth
from radiofix.monitor.status import Status
from radiofix.radiomap.squares import SQUARE
from radiofix.store import rows, sites
from radiofix.store.database import chunks
from radiofix.store.monitor_tables import site_health, statuses

_ENCODER = msgspec.msgpack.Encoder(enc_hook=lambda squares: squares.tobytes())
_DECODER = msgspec.msgpack.Decoder(Status, dec_hook=lambda _, data: np.frombuffer(data, SQUARE))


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
