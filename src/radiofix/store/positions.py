"""Latest fixes and histories. A person's expire a fixed time after they arrived, whatever the device's clock said."""

from collections.abc import Mapping

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection, Table

from radiofix.model.schema import Fix
from radiofix.store import rows
from radiofix.store.server_tables import devices, latest_fixes, track_points
from radiofix.store.tables import sites

_FIX = msgspec.json.Decoder(Fix)


def site_names(connection: Connection) -> dict[int, str]:
    return dict(connection.execute(sa.select(sites.c.id, sites.c.name)).all())


def fix_of(row: rows.Row, names: Mapping[int, str]) -> Fix:
    """A stored fix, under the name that its site has now; with none, if the site has been deleted."""
    fix = _FIX.decode(row.fix)
    return fix if row.site_id is None else msgspec.structs.replace(fix, site=names.get(row.site_id))


def _owned(table: Table, user_id: int) -> list[rows.Condition]:
    own = sa.select(devices.c.id).where(devices.c.user_id == user_id)
    return [table.c.device_id.in_(own), table.c.expires_us > rows.now_us()]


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
