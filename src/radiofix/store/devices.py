"""Devices and assets, who may read them, and their latest fixes, histories and refused scans.

A device with no user is an asset. A person's fixes expire a fixed time after they arrived, whatever the device's clock
said.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection, Table

from radiofix.model.ids import text_key
from radiofix.model.scans import DAY_US
from radiofix.model.structs import Fix
from radiofix.store import Row, clock, rows
from radiofix.store.sites import SHOWN_SITE
from radiofix.store.tables.accounts import users
from radiofix.store.tables.devices import (
    deliveries,
    devices,
    events,
    latest_fixes,
    readers,
    refusals,
    track_points,
    webhooks,
)
from radiofix.store.tables.stations import measurements, stations
from radiofix.store.tables.surveys import sites

_FIX = msgspec.json.Decoder(Fix)


class Share(NamedTuple):
    """An asset that a user may read. With a key, only that key may."""

    device_id: int
    user_id: int
    key_id: int | None


def named(connection: Connection, user_id: int | None, name: str) -> Row | None:
    return rows.first(connection, devices, user_id=user_id, name=name)


def assets(connection: Connection) -> Sequence[Row]:
    return rows.find(connection, devices, user_id=None)


def owned_by(connection: Connection, user_ids: Iterable[int]) -> list[Row]:
    return rows.among(connection, devices.c.user_id, user_ids)


def existing(connection: Connection, device_ids: Iterable[int]) -> set[int]:
    return {row.id for row in rows.among(connection, devices.c.id, device_ids)}


def page(connection: Connection, user_id: int | None, only: str | None, cursor: int | None, limit: int) -> rows.Page:
    return rows.page(connection, devices, cursor, limit, *_only(only), user_id=user_id)


def shared_ids(
    user_id: int, key_id: int | None, names: Iterable[str | None], kind: str | None = None
) -> sa.Select[Any]:
    """A query for the assets that a user may read with this key, and that have each of the names and the kind."""
    mine = (readers.c.user_id == user_id) & (readers.c.key_id.is_(None) | (readers.c.key_id == key_id))
    asset = devices.alias()
    wanted = [asset.c.name == name for name in names if name is not None] + [asset.c.kind == kind] * (kind is not None)
    return sa.select(readers.c.device_id).join(asset).where(mine, asset.c.user_id.is_(None), *wanted)


def any_of(connection: Connection, ids: sa.Select[Any]) -> bool:
    return connection.scalar(ids.limit(1)) is not None


def shared(connection: Connection, ids: sa.Select[Any]) -> Sequence[Row]:
    """Each one's `id`, `name`, `label`, `tag` and `kind`, and the `fix`, `site_id` and `time_us` of any latest fix."""
    columns = *devices.c["id", "name", "label", "tag", "kind"], *latest_fixes.c["fix", "site_id", "time_us"]
    query = sa.select(*columns).outerjoin(latest_fixes)
    return connection.execute(query.where(devices.c.id.in_(ids)).order_by(devices.c.id)).all()


def _only(name: str | None) -> list[rows.Condition]:
    return [devices.c.name == name] if name else []


def add(connection: Connection, user_id: int, name: str) -> int:
    return int(rows.add(connection, devices, user_id=user_id, name=name, label="").id)


def ids_of(connection: Connection, user_id: int, names: Iterable[str], most: int) -> dict[str, int]:
    """Of all a user's devices, after adding those of `names` that are new, until there are `most`."""
    ids = {row.name: row.id for row in owned_by(connection, [user_id])}
    for name in names:
        if name not in ids and len(ids) < most:
            ids[name] = add(connection, user_id, name)
    return ids


def save_assets(
    connection: Connection, changed: Mapping[int, Mapping[str, Any]], new: Sequence[Mapping[str, Any]]
) -> None:
    for asset_id in changed:  # first freed, so that two assets can swap tags
        rows.change(connection, devices, {"tag": None}, id=asset_id)
    for asset_id, values in changed.items():
        rows.change(connection, devices, values, id=asset_id)
    rows.add_all(connection, devices, new)


def remove(connection: Connection, device_id: int) -> None:
    rows.remove(connection, devices, id=device_id)


def erase(connection: Connection, user_id: int, name: str | None) -> None:
    """Remove a user's devices, or one, and what their stations measured. Fixes still on their way here become void."""
    if name is None:
        rows.change(connection, users, {"epoch": users.c.epoch + 1, "forgotten": "{}"}, id=user_id)
    else:
        now_us, before = clock.now_us(), json.loads(rows.find(connection, users, id=user_id)[0].forgotten)
        # A day is far longer than any fix is on its way here, or any tracker's state is kept.
        forgotten = {key: time_us for key, time_us in before.items() if time_us > now_us - DAY_US}
        forgotten[str(text_key(name))] = now_us
        rows.change(connection, users, {"forgotten": json.dumps(forgotten)}, id=user_id)
    own: dict[str, Any] = {"user_id": user_id} if name is None else {"user_id": user_id, "name": name}
    rows.remove(connection, measurements, station_id=[each.id for each in rows.find(connection, stations, **own)])
    rows.remove(connection, devices, **own)


def shares(connection: Connection, asset_ids: Iterable[int] | None = None) -> list[Share]:
    """Of these assets, or of all."""
    found = (
        rows.find(connection, readers) if asset_ids is None else rows.among(connection, readers.c.device_id, asset_ids)
    )
    return [Share(row.device_id, row.user_id, row.key_id) for row in found]


def change_shares(connection: Connection, added: Iterable[Share], removed: Iterable[Share]) -> None:
    """What waits for the webhooks and streams of a reader who is removed goes too."""
    for share in removed:
        rows.remove(connection, readers, **share._asdict())
        hooks = [hook.id for hook in rows.find(connection, webhooks, user_id=share.user_id)]
        rows.remove(connection, deliveries, device_id=share.device_id, webhook_id=hooks)
        rows.remove(connection, events, device_id=share.device_id, user_id=share.user_id)
    rows.add_all(connection, readers, [share._asdict() for share in added])


def latest(connection: Connection, device_ids: Iterable[int]) -> list[Row]:
    return rows.among(connection, latest_fixes.c.device_id, device_ids)


def last_seen(connection: Connection, user_id: int, *, shared: bool) -> Sequence[Row]:
    """The `name`, and any latest `fix` and `time_us`, of a user's devices or of the assets `shared` with them."""
    readable = sa.select(readers.c.device_id).filter_by(user_id=user_id, key_id=None)
    query = sa.select(devices.c.name, latest_fixes.c.fix, latest_fixes.c.time_us).outerjoin(latest_fixes)
    return connection.execute(query.where(devices.c.id.in_(readable) if shared else devices.c.user_id == user_id)).all()


def add_fixes(
    connection: Connection, history: Sequence[Mapping[str, Any]], newest: Sequence[Mapping[str, Any]]
) -> None:
    rows.add_all(connection, track_points, history)
    rows.put(connection, latest_fixes, newest)


def page_of_history(
    connection: Connection, device_id: int, period_us: tuple[int, int], cursor: int | None, limit: int
) -> rows.Page:
    """In the order of time. The cursor is a point's id; if that has expired, the list starts again."""
    order = track_points.c["time_us", "id"]
    query = sa.select(track_points).filter_by(device_id=device_id).where(track_points.c.expires_us > clock.now_us())
    if cursor and (last := rows.first(connection, track_points, id=cursor, device_id=device_id)):
        query = query.where(sa.tuple_(*order) > (last.time_us, last.id))
    query = query.where(track_points.c.time_us.between(*period_us)).order_by(*order)
    found = connection.execute(query.limit(limit + 1)).all()
    return found[:limit], found[limit - 1].id if len(found) > limit else None


def site_names(connection: Connection) -> dict[int, str]:
    return dict(connection.execute(sa.select(sites.c.id, sites.c.name).where(SHOWN_SITE)).all())


def fix_in(stored: bytes, site_id: int | None, names: Mapping[int, str]) -> Fix:
    """A stored fix, under the name that its site has now; with none, if the site has been deleted."""
    fix = _FIX.decode(stored)
    return fix if site_id is None else msgspec.structs.replace(fix, site=names.get(site_id))


def _owned(table: Table, user_id: int) -> list[rows.Condition]:
    own = sa.select(devices.c.id).where(devices.c.user_id == user_id)
    return [table.c.device_id.in_(own), table.c.expires_us > clock.now_us()]


def count_history(connection: Connection, user_id: int, before_us: int | None = None) -> int:
    """The user's points, or those that arrived before a time."""
    query = sa.select(sa.func.count()).where(*_owned(track_points, user_id))
    if before_us is not None:
        query = query.where(track_points.c.stored_us <= before_us)
    return connection.execute(query).scalar_one()


def change_lifetime(connection: Connection, user_id: int, old_us: int, new_us: int) -> None:
    points = {"expires_us": track_points.c.stored_us + new_us}
    rows.change(connection, track_points, points, *_owned(track_points, user_id))
    latest = {"expires_us": latest_fixes.c.expires_us + (new_us - old_us)}
    rows.change(connection, latest_fixes, latest, *_owned(latest_fixes, user_id))


def keep_refusals(connection: Connection, by_device: Mapping[int, Mapping[str, Any]]) -> None:
    rows.put(connection, refusals, [{"device_id": device_id, **row} for device_id, row in by_device.items()])


def refusals_of(connection: Connection, user_id: int, now_us: int) -> Sequence[Row]:
    """Those that have not expired, newest first, each with its device's `name`."""
    query = sa.select(devices.c.name, refusals).join(refusals)
    query = query.where(devices.c.user_id == user_id, refusals.c.expires_us > now_us)
    return connection.execute(query.order_by(refusals.c.time_us.desc(), devices.c.name)).all()
