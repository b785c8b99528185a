"""Sites, and their policies."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.errors import NotFoundError
from radiofix.model.frames import ControlPoint
from radiofix.model.scans import Frame
from radiofix.radiomap.map_format import MAP_FORMAT
from radiofix.store import rows
from radiofix.store.database import insert_new
from radiofix.store.tables.fieldwork import plans
from radiofix.store.tables.surveys import site_policies, sites

_NAMES_SUGGESTED = 10
# While a site is first filled, or removed, its name begins with this, which no user's can.
_HIDDEN = "/"
SHOWN_SITE = ~sites.c.name.startswith(_HIDDEN)
_BLANK = {"frame": Frame.NONE.value, "survey_version": 0, "map_version": 0, "map_format": MAP_FORMAT}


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

    @property
    def hidden(self) -> bool:
        return self.name.startswith(_HIDDEN)


def all_sites(connection: Connection) -> list[Site]:
    return sorted(map(_site, connection.execute(sa.select(sites).where(SHOWN_SITE))), key=lambda site: site.name)


class Snapshot(NamedTuple):
    """A site's survey as it was at one moment."""

    survey_version: int
    newest_scan: int


def find(connection: Connection, name: str, *, lock: bool = False) -> Site | None:
    """With `lock`, other writers to this site wait until the transaction ends."""
    return _first(connection, sites.c.name == name, SHOWN_SITE, lock=lock) if name.isprintable() else None


def lock(connection: Connection, site_id: int) -> Site | None:
    """Even one that is hidden."""
    return _first(connection, sites.c.id == site_id, lock=True)


def _first(connection: Connection, *where: rows.Condition, lock: bool) -> Site | None:
    query = sa.select(sites).where(*where)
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
    if find(connection, name) is None:
        insert_new(connection, sites, [{"name": name, **_BLANK}])
    return get(connection, name, lock=True)


def blank(name: str) -> Site:
    """What a site that is not stored yet will be like."""
    return Site(0, name, Frame.NONE, (), 0, 0, MAP_FORMAT, 0)


def hidden_name() -> str:
    return _HIDDEN + secrets.token_hex(8)


def create_hidden(connection: Connection) -> Site:
    return _site(rows.add(connection, sites, name=hidden_name(), **_BLANK))


def hidden_ids(connection: Connection) -> set[int]:
    return set(connection.scalars(sa.select(sites.c.id).where(~SHOWN_SITE)))


def show(connection: Connection, site: Site, name: str) -> Site:
    """Give a hidden site its name. It stays hidden if another has taken that."""
    try:
        with connection.begin_nested():
            return update(connection, site, name=name)
    except sa.exc.IntegrityError:
        return site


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


def delete(connection: Connection, site_id: int) -> None:
    rows.remove(connection, sites, id=site_id)


def _site(row: Any) -> Site:
    points = msgspec.json.decode(row.control_points or "[]", type=tuple[ControlPoint, ...])
    versions = row.survey_version, row.map_version, row.map_format, row.rules_version
    return Site(row.id, row.name, Frame(row.frame), points, *versions)
