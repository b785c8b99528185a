"""Sites, and their policies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.errors import NotFoundError
from radiofix.model.frames import ControlPoint
from radiofix.model.scans import Frame
from radiofix.radiomap.tile import MAP_FORMAT
from radiofix.store import rows
from radiofix.store.database import insert_new
from radiofix.store.tables.fieldwork import plans
from radiofix.store.tables.surveys import site_policies, sites

_NAMES_SUGGESTED = 10


class StoredPolicy(NamedTuple):
    single_transmitter: bool = False
    contributions: bool = False


class Site(NamedTuple):
    id: int
    name: str
    frame: Frame
    control_points: tuple[ControlPoint, ...]
    survey_version: int
    map_version: int
    map_format: int
    rules_version: int

    @property
    def map_is_current(self) -> bool:
        return self.map_version == self.survey_version and self.map_format == MAP_FORMAT


def all_sites(connection: Connection) -> list[Site]:
    return sorted(map(_site, connection.execute(sa.select(sites))), key=lambda site: site.name)


class Snapshot(NamedTuple):
    """A site's survey as it was at one moment."""

    survey_version: int
    newest_scan: int


def find(connection: Connection, name: str, *, lock: bool = False) -> Site | None:
    """With `lock`, other writers to this site wait until the transaction ends."""
    if not name.isprintable():
        return None
    query = sa.select(sites).where(sites.c.name == name)
    row = connection.execute(query.with_for_update() if lock else query).first()
    return None if row is None else _site(row)


def get(connection: Connection, name: str, *, lock: bool = False) -> Site:
    site = find(connection, name, lock=lock)
    if site is None:
        raise unknown(name, [each.name for each in all_sites(connection)])
    return site


def unknown(name: str, names: Sequence[str]) -> NotFoundError:
    known = f"the sites are {', '.join(names[:_NAMES_SUGGESTED])}" if names else "there are no sites yet"
    return NotFoundError(f"no site is named {name!r}; {known}")


def create(connection: Connection, name: str) -> Site:
    """The site of this name, locked, and made if it is new."""
    blank = {"frame": Frame.NONE.value, "survey_version": 0, "map_version": 0, "map_format": MAP_FORMAT}
    if find(connection, name) is None:
        insert_new(connection, sites, [{"name": name, **blank}])
    return get(connection, name, lock=True)


def update(connection: Connection, site: Site, **changes: Any) -> Site:
    values = dict(changes)
    if "control_points" in values:
        values["control_points"] = msgspec.json.encode(values["control_points"]).decode()
    if "frame" in values:
        values["frame"] = int(values["frame"])
    connection.execute(sa.update(sites).where(sites.c.id == site.id).values(values))
    return site._replace(**changes)


def has_plans(connection: Connection, site: Site) -> bool:
    """Then it is in local metres even before its first scan."""
    return connection.scalar(sa.select(plans.c.id).where(plans.c.site_id == site.id).limit(1)) is not None


def policy(connection: Connection, site_id: int) -> StoredPolicy:
    row = rows.first(connection, site_policies, site_id=site_id)
    return StoredPolicy(row.single_transmitter, row.contributions) if row else StoredPolicy()


def set_policy(connection: Connection, site_id: int, *, single_transmitter: bool, contributions: bool) -> None:
    values = {"site_id": site_id, "single_transmitter": single_transmitter, "contributions": contributions}
    rows.put(connection, site_policies, [values])


def single_transmitter_ids(connection: Connection) -> frozenset[int]:
    return frozenset(row.site_id for row in rows.find(connection, site_policies, single_transmitter=True))


def delete(connection: Connection, site: Site) -> None:
    connection.execute(sa.delete(sites).where(sites.c.id == site.id))


def _site(row: Any) -> Site:
    points = msgspec.json.decode(row.control_points or "[]", type=tuple[ControlPoint, ...])
    versions = row.survey_version, row.map_version, row.map_format, row.rules_version
    return Site(row.id, row.name, Frame(row.frame), points, *versions)
