"""Assets' history: where they were, and their visits to places. No person's device is ever in it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.scans import DAY_US
from radiofix.store import Row, accounts, rows
from radiofix.store.database import Transactions, chunks, insert_new
from radiofix.store.tables.devices import asset_points as points
from radiofix.store.tables.devices import asset_visits as visits
from radiofix.store.tables.devices import devices
from radiofix.store.tables.surveys import sites
from radiofix.store.tables.visits import presences
from radiofix.store.visits import OpenVisit
from radiofix.util.arrays import Array

# The `left_us` of a visit that goes on.
OPEN_US = 2**62
# No point stands for longer, so those of a period begin at most this long before it.
LONGEST_POINT_US = DAY_US

_DAYS = "asset_history_days"
_REMOVED_AT_ONCE = 2000

# A query for the ids of some assets.
Assets = sa.Select[Any]


class Period(NamedTuple):
    since_us: int
    until_us: int


class Where(NamedTuple):
    """Whose visits, and to which places."""

    assets: Assets
    site_ids: Sequence[int]
    places: Sequence[str]
    few_assets: bool


class Point(NamedTuple):
    device_id: int
    time_us: int
    until_us: int
    site_id: int | None
    radius_m: float | None
    x_m: float | None
    y_m: float | None
    lat: float | None
    lon: float | None
    floor: str | None
    building: str | None
    place: str | None


class Visit(Protocol):
    @property
    def device_id(self) -> int: ...
    @property
    def user_id(self) -> int | None: ...
    @property
    def site_id(self) -> int: ...
    @property
    def place(self) -> str: ...
    @property
    def entered_us(self) -> int: ...
    @property
    def left_us(self) -> int | None: ...


def days(connection: Connection) -> int:
    """For which history is kept. With 0 it is off."""
    return int(accounts.preference(connection, _DAYS) or 0)


def set_days(connection: Connection, count: int) -> None:
    accounts.set_preference(connection, _DAYS, str(count))


def use_indexes(connection: Connection) -> None:
    """For the rest of a transaction. PostgreSQL would often read all of the history, and so slow down as that grew."""
    if connection.dialect.name == "postgresql":
        settings = {"enable_seqscan": "off", "jit": "off", "max_parallel_workers_per_gather": "0"}
        connection.execute(sa.select(*(sa.func.set_config(*each, True) for each in settings.items())))


def keep_points(connection: Connection, changed: Iterable[Point]) -> None:
    rows.put(connection, points, [each._asdict() for each in changed])


def points_at(connection: Connection, device_ids: Sequence[int], time_us: int = OPEN_US) -> dict[int, Point]:
    """Each asset's last point that began by then."""
    found = (connection.execute(_LAST_POINTS, {"ids": part, "time_us": time_us}) for part in chunks(device_ids))
    return {row[0]: Point._make(row) for part in found for row in part.all()}


def _last_points() -> sa.Select[Any]:
    earlier = points.alias()
    began = earlier.c.device_id == devices.c.id, earlier.c.time_us <= sa.bindparam("time_us")
    last_us = sa.select(sa.func.max(earlier.c.time_us)).where(*began).correlate(devices).scalar_subquery()
    wanted = devices.c.id.in_(sa.bindparam("ids", expanding=True))
    # Materialized, or PostgreSQL may read all of an asset's points and test each. SQLite would read each page twice.
    last = sa.select(devices.c.id, last_us.label("time_us")).where(wanted).cte()
    last = last.prefix_with("MATERIALIZED", dialect="postgresql")
    return sa.select(points).join_from(
        last, points, (points.c.device_id == last.c.id) & (points.c.time_us == last.c.time_us)
    )


_LAST_POINTS = _last_points()


def _points_during(period: Period) -> list[rows.Condition]:
    began = points.c.time_us.between(period.since_us - LONGEST_POINT_US, period.until_us)
    return [began, points.c.until_us >= period.since_us]


def track(
    connection: Connection, device_id: int, period: Period, *, after_us: int | None = None, limit: int | None = None
) -> list[Point]:
    """In the order of time."""
    where = _points_during(period)
    if after_us is not None:
        where.append(points.c.time_us > after_us)
    return [Point(*row) for row in rows.find(connection, points, *where, limit=limit, device_id=device_id)]


def any_latitude(connection: Connection, assets: Assets, site_id: int, period: Period) -> float | None:
    query = sa.select(points.c.lat).where(points.c.device_id.in_(assets), *_points_during(period))
    lat: float | None = connection.scalar(query.where(points.c.site_id == site_id, points.c.lat.is_not(None)).limit(1))
    return lat


def dwell_by_square(
    connection: Connection, assets: Assets, site_id: int, period: Period, axes: Sequence[str], sides: Sequence[float]
) -> Sequence[Row]:
    """Each `floor`, and square's `east` and `north` counted in `sides`, with the `dwell_us` of the points in it."""
    east, north = (sa.func.round(points.c[axis] / side) for axis, side in zip(axes, sides, strict=True))
    inside = _overlap_us(points.c.time_us, points.c.until_us, period)
    each = sa.select(points.c.floor, east.label("east"), north.label("north"), inside.label("inside_us"))
    stood = points.c.site_id == site_id, points.c[axes[0]].is_not(None), points.c.until_us > points.c.time_us
    found = each.where(points.c.device_id.in_(assets), *stood, *_points_during(period)).subquery()
    square = found.c.floor, found.c.east, found.c.north
    query = sa.select(*square, sa.func.sum(found.c.inside_us).label("dwell_us")).group_by(*square)
    return connection.execute(query).all()


def _overlap_us(start: sa.ColumnElement[int], end: sa.ColumnElement[int], period: Period) -> sa.ColumnElement[int]:
    since_us, until_us = (sa.literal(each, sa.BigInteger) for each in period)
    return sa.case((end < until_us, end), else_=until_us) - sa.case((start > since_us, start), else_=since_us)


def keep_visits(connection: Connection, changes: Sequence[Visit]) -> None:
    """Visits that began or ended, in the order in which they did. Those of people are passed over."""
    if not (changes := [each for each in changes if each.user_id is None]) or not days(connection):
        return
    open_us = sa.select(*visits.c["site_id", "place", "device_id", "entered_us"]).filter_by(
        lasting=True, left_us=OPEN_US
    )
    going_on: dict[tuple[int, str, int], int] = {}
    for part in chunks(list({each.device_id for each in changes})):
        found = connection.execute(open_us.where(visits.c.device_id.in_(part)))
        going_on |= {(row.site_id, row.place, row.device_id): row.entered_us for row in found}
        rows.remove(connection, visits, visits.c.device_id.in_(part), lasting=True, left_us=OPEN_US)
    kept = []
    for each in changes:
        key = each.site_id, each.place, each.device_id
        if each.left_us is None:
            going_on[key] = each.entered_us
        elif (entered_us := going_on.pop(key, each.entered_us)) <= each.left_us:
            kept.append(_row(*key, entered_us, each.left_us))
    insert_new(connection, visits, kept + [_row(*at, entered_us, OPEN_US) for at, entered_us in going_on.items()])


def _row(site_id: int, place: str, device_id: int, entered_us: int, left_us: int) -> dict[str, Any]:
    row = {"site_id": site_id, "place": place, "device_id": device_id, "entered_us": entered_us, "left_us": left_us}
    return row | {"lasting": left_us - entered_us > DAY_US}


def begin_open_visits(connection: Connection, now_us: int) -> None:
    """The assets that are in a place as history is turned on enter it now."""
    inside = sa.select(*presences.c["site_id", "place", "device_id"]).join(devices)
    found = connection.execute(inside.where(presences.c.entered_us.is_not(None), devices.c.user_id.is_(None)))
    insert_new(connection, visits, [_row(row.site_id, row.place, row.device_id, now_us, OPEN_US) for row in found])


def end_open_visits(connection: Connection) -> None:
    """Each when its asset was last heard. For a backup, in which nothing goes on."""
    found = rows.find(connection, visits, left_us=OPEN_US)
    heard_us = {id_: point.until_us for id_, point in points_at(connection, [row.device_id for row in found]).items()}
    rows.remove(connection, visits, left_us=OPEN_US)
    ended = [
        (row.site_id, row.place, row.device_id, row.entered_us, max(row.entered_us, heard_us.get(row.device_id, 0)))
        for row in found
    ]
    insert_new(connection, visits, [_row(*each) for each in ended])


def rename_place(connection: Connection, site_id: int, old: str, new: str) -> None:
    """Its visits take the new name, and join any that have it. Points keep the name that they had."""
    if old != new:
        found = rows.find(connection, visits, site_id=site_id, place=old)
        rows.remove(connection, visits, site_id=site_id, place=old)
        insert_new(connection, visits, [row._asdict() | {"place": new} for row in found])


def visited_places(connection: Connection, site_id: int) -> list[str]:
    """By skipping from one name to the next in the key."""
    first = sa.select(sa.func.min(visits.c.place).label("place")).where(visits.c.site_id == site_id)
    names = first.cte(recursive=True)
    following = first.where(visits.c.place > names.c.place).correlate(names).scalar_subquery()
    names = names.union_all(sa.select(following).where(names.c.place.is_not(None)))
    return list(connection.scalars(sa.select(names.c.place).where(names.c.place.is_not(None))))


def _visits_during(period: Period, *where: rows.Condition) -> list[sa.Select[Any]]:
    """The brief ones and the lasting ones: each is one stretch of an index."""
    overlapping = sa.select(visits).where(
        *where, visits.c.left_us >= period.since_us, visits.c.entered_us <= period.until_us
    )
    brief = overlapping.filter_by(lasting=False).where(visits.c.left_us <= period.until_us + DAY_US)
    return [brief, overlapping.filter_by(lasting=True)]


def _matching(where: Where) -> list[rows.Condition]:
    # Adding 0 keeps a planner from the index that would read more.
    device_id = visits.c.device_id if where.few_assets else visits.c.device_id + 0
    site_id = visits.c.site_id + 0 if where.few_assets else visits.c.site_id
    return [site_id.in_(where.site_ids), visits.c.place.in_(where.places), device_id.in_(where.assets)]


def visits_during(connection: Connection, where: Where, period: Period, skip: int, limit: int) -> Sequence[Row]:
    """In the order of entering, each with its asset's `name` and `kind`."""
    found = sa.union_all(*_visits_during(period, *_matching(where))).subquery()
    query = sa.select(found, *devices.c["name", "kind"]).join(devices, devices.c.id == found.c.device_id)
    order = found.c["entered_us", "device_id", "site_id", "place", "left_us"]
    return connection.execute(query.order_by(*order).offset(skip).limit(limit)).all()


def visits_at(connection: Connection, assets: Assets, time_us: int) -> list[OpenVisit]:
    during = _visits_during(Period(time_us, time_us), visits.c.device_id.in_(assets), visits.c.left_us > time_us)
    query = sa.union_all(*(part.with_only_columns(*visits.c[OpenVisit._fields]) for part in during))
    return list(map(OpenVisit._make, connection.execute(query).all()))


def spans(connection: Connection, where: Where, period: Period) -> dict[str, Array]:
    """For each place, when its visits were entered and left: shape (visits, 2)."""
    found = defaultdict(list)
    # As one text for each place, since a row costs several times more than its two numbers.
    both = sa.func.aggregate_strings(visits.c.entered_us.cast(sa.Text) + " " + visits.c.left_us.cast(sa.Text), " ")
    for part in _visits_during(period, *_matching(where)):
        for place, text in connection.execute(part.with_only_columns(visits.c.place, both).group_by(visits.c.place)):
            found[place].append(np.fromstring(text, np.int64, sep=" "))
    return {place: np.concatenate(parts).reshape(-1, 2) for place, parts in found.items()}


def dwell(
    connection: Connection, where: Where, period: Period, *, by_asset: bool
) -> Iterator[tuple[str, int | None, int, int]]:
    """Places, each with an asset or None, a number of visits, and their time within the period. Any may come twice."""
    inside_us = sa.func.sum(_overlap_us(visits.c.entered_us, visits.c.left_us, period))
    groups = [visits.c.place, *[visits.c.device_id] * by_asset]
    for part in _visits_during(period, *_matching(where)):
        for row in connection.execute(part.with_only_columns(*groups, sa.func.count(), inside_us).group_by(*groups)):
            yield row[0], row[1] if by_asset else None, row[-2], int(row[-1])


def _expiring(before_us: int) -> list[tuple[sa.Table, list[rows.Condition]]]:
    return [
        (points, [points.c.time_us < before_us, points.c.until_us < before_us]),
        (visits, [visits.c.lasting.in_([False, True]), visits.c.left_us < before_us]),
    ]


def _holders(table: sa.Table, where: Sequence[rows.Condition]) -> Assets:
    one = sa.select(table.c.device_id).where(table.c.device_id == devices.c.id, *where).limit(1).correlate(devices)
    return sa.select(devices.c.id).where(devices.c.user_id.is_(None), one.scalar_subquery().is_not(None))


def any_before(connection: Connection, time_us: int) -> bool:
    return any(connection.scalar(_holders(table, where).limit(1)) for table, where in _expiring(time_us))


def remove_before(database: Transactions, time_us: int, for_days: int) -> Iterator[None]:
    """A few rows in each transaction, until the days to keep are no longer `for_days`.

    It yields between transactions, so that the caller can let other writers in.
    """
    for table, where in _expiring(time_us):
        with database.read() as connection:
            device_ids = list(connection.scalars(_holders(table, where)))
        some = sa.select(*table.primary_key).where(table.c.device_id == sa.bindparam("asset"), *where)
        removal = sa.delete(table).where(
            sa.tuple_(*table.primary_key).in_(some.limit(_REMOVED_AT_ONCE).correlate(None))
        )
        while device_ids:
            removed = 0
            with database.write() as connection:
                if days(connection) != for_days:
                    return
                while device_ids and removed < _REMOVED_AT_ONCE:
                    count = connection.execute(removal, {"asset": device_ids[-1]}).rowcount
                    removed += max(count, _REMOVED_AT_ONCE // 50)  # a statement has its own cost
                    if count < _REMOVED_AT_ONCE:
                        device_ids.pop()
            yield


def drop_deleted_sites(connection: Connection) -> None:
    for table in (points, visits):
        rows.remove(connection, table, table.c.site_id.is_not(None), table.c.site_id.not_in(sa.select(sites.c.id)))
