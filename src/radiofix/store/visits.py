"""The visits that have not ended, and the rules that watch them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.store import Row, rows
from radiofix.store.database import chunks
from radiofix.store.sites import SHOWN_SITE
from radiofix.store.tables.accounts import users
from radiofix.store.tables.devices import devices, latest_fixes, readers
from radiofix.store.tables.surveys import sites
from radiofix.store.tables.visits import alerts, presences, rules

_OPEN = presences.c.entered_us.is_not(None)
_WATCHED = (
    sa.select(*devices.c["id", "name", "kind"], *latest_fixes.c["site_id", "time_us"])
    .add_columns(sa.func.coalesce(latest_fixes.c.received_us, latest_fixes.c.time_us, 0))
    .outerjoin(latest_fixes)
    .where(devices.c.id.in_(sa.bindparam("ids", expanding=True)))
)


class Watched(NamedTuple):
    """An asset, and any latest fix of it."""

    id: int
    name: str
    kind: str
    site_id: int | None
    time_us: int | None
    arrival_us: int


class OpenVisit(NamedTuple):
    device_id: int
    site_id: int
    place: str
    entered_us: int


def presences_of(connection: Connection, device_ids: Iterable[int]) -> list[Row]:
    return rows.among(connection, presences.c.device_id, device_ids)


def replace_presences(connection: Connection, device_ids: Iterable[int], new: Sequence[Mapping[str, Any]]) -> None:
    for part in chunks(list(device_ids)):
        rows.remove(connection, presences, presences.c.device_id.in_(part))
    rows.add_all(connection, presences, new)


def open_visits(connection: Connection) -> list[OpenVisit]:
    """Of people's devices too."""
    shown = presences.c.site_id.in_(sa.select(sites.c.id).where(SHOWN_SITE))
    query = sa.select(*presences.c[OpenVisit._fields]).where(_OPEN, shown)
    return list(map(OpenVisit._make, connection.execute(query).all()))


def silent_devices(connection: Connection, since_us: int) -> Sequence[Row]:
    """Those that have presences, but no fix that arrived after a time. `time_us` is that of any latest fix."""
    query = sa.select(*devices.c["id", "user_id", "name"], latest_fixes.c.time_us).outerjoin(latest_fixes)
    present = devices.c.id.in_(sa.select(presences.c.device_id))
    return connection.execute(query.where(present, sa.func.coalesce(latest_fixes.c.received_us, 0) <= since_us)).all()


def rename_place(connection: Connection, site_id: int, place: str, new_name: str) -> None:
    """A device that is in both keeps its visit to the one that has the new name already."""
    if place != new_name:
        there = sa.select(presences.c.device_id).filter_by(site_id=site_id, place=new_name).where(_OPEN)
        rows.remove(connection, presences, presences.c.device_id.in_(there), site_id=site_id, place=place)
        rows.remove(connection, presences, ~_OPEN, site_id=site_id, place=new_name)
        for table in (presences, rules):
            rows.change(connection, table, {"place": new_name}, site_id=site_id, place=place)


def add_rule(connection: Connection, **values: Any) -> Row:
    return rows.add(connection, rules, **values)


def rules_of(connection: Connection, user_id: int) -> Sequence[Row]:
    return rows.find(connection, rules, user_id=user_id)


def rules_in_force(connection: Connection, conditions: Sequence[str]) -> Sequence[Row]:
    enabled = rules.c.user_id.in_(sa.select(users.c.id).where(~users.c.disabled))
    return rows.find(connection, rules, enabled, rules.c.condition.in_(conditions))


def remove_rule(connection: Connection, rule_id: int) -> None:
    rows.remove(connection, rules, id=rule_id)


def watched_assets(
    connection: Connection, user_ids: Iterable[int], among: Sequence[int] | None = None
) -> defaultdict[int, dict[int, Watched]]:
    """For each of these users, the assets that are shared with their account, by id."""
    # Two statements, each of which has one plan. Joined, they took quadratic time on PostgreSQL without statistics.
    user_ids, watched = set(user_ids), defaultdict[int, dict[int, Watched]](dict)
    whose = (readers.c.user_id, user_ids) if among is None else (readers.c.device_id, among)
    shares = [
        (asset_id, user_id)
        for _, asset_id, user_id, key_id in rows.among(connection, *whose)
        if key_id is None and user_id in user_ids
    ]
    parts = chunks(list({asset_id for asset_id, _ in shares}))
    assets = {row[0]: Watched._make(row) for part in parts for row in connection.execute(_WATCHED, {"ids": part}).all()}
    for asset_id, user_id in shares:
        if asset_id in assets:  # or else it has just been removed
            watched[user_id][asset_id] = assets[asset_id]
    return watched


def alerts_of(connection: Connection, rule_ids: Iterable[int]) -> set[tuple[int, str]]:
    return {(row.rule_id, row.occurrence) for row in rows.among(connection, alerts.c.rule_id, rule_ids)}


def change_alerts(connection: Connection, begun: Iterable[tuple[int, str]], over: Iterable[tuple[int, str]]) -> None:
    if gone := [{"rule": rule_id, "which": occurrence} for rule_id, occurrence in over]:
        match = alerts.c.rule_id == sa.bindparam("rule"), alerts.c.occurrence == sa.bindparam("which")
        connection.execute(sa.delete(alerts).where(*match), gone)
    rows.add_all(connection, alerts, [{"rule_id": rule_id, "occurrence": each} for rule_id, each in begun])
