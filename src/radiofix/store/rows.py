"""Plain reads and writes of one table, for the store's own use.

A keyword matches a column: None is NULL, and a list is any of its values.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection, Table

from radiofix.store import Row
from radiofix.store.database import chunks, dialect_insert

Page = tuple[Sequence[Row], int | None]
Condition = sa.ColumnElement[bool]

_upserts: dict[tuple[str, Table, bool], sa.Executable] = {}


def _where(table: Table, match: Mapping[str, Any]) -> list[Condition]:
    return [
        table.c[name].in_(value) if type(value) is list else table.c[name] == value for name, value in match.items()
    ]


def find(
    connection: Connection, table: Table, /, *where: Condition, limit: int | None = None, **match: Any
) -> Sequence[Row]:
    """In the order of the primary key."""
    query = sa.select(table).where(*where, *_where(table, match)).order_by(*table.primary_key)
    return connection.execute(query.limit(limit)).all()


def among(connection: Connection, column: sa.Column[Any], values: Iterable[Any]) -> list[Row]:
    """The rows that have any of these values, however many."""
    query = _among(column)
    return [row for part in chunks(list(set(values))) for row in connection.execute(query, {"values": part}).all()]


@cache  # building a statement takes longer than running it
def _among(column: sa.Column[Any]) -> sa.Select[Any]:
    wanted = column.in_(sa.bindparam("values", expanding=True))
    return sa.select(column.table).where(wanted).order_by(*column.table.primary_key)


def first(connection: Connection, table: Table, /, *where: Condition, **match: Any) -> Row | None:
    return next(iter(find(connection, table, *where, limit=1, **match)), None)


def page(
    connection: Connection, table: Table, cursor: int | None, limit: int, /, *where: Condition,
    newest_first: bool = False, **match: Any,
) -> Page:  # fmt: skip
    """The rows that follow id `cursor`, and the cursor of those that remain."""
    query = sa.select(table).where(*where, *_where(table, match)).limit(limit + 1)
    if cursor:
        query = query.where(table.c.id < cursor if newest_first else table.c.id > cursor)
    found = connection.execute(query.order_by(table.c.id.desc() if newest_first else table.c.id)).all()
    return found[:limit], found[limit - 1].id if len(found) > limit else None


def count(connection: Connection, table: Table, /, **match: Any) -> int:
    return connection.execute(sa.select(sa.func.count()).select_from(table).where(*_where(table, match))).scalar_one()


def add(connection: Connection, table: Table, /, **values: Any) -> Row:
    return connection.execute(sa.insert(table).values(values).returning(table)).one()


def add_all(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        connection.execute(sa.insert(table), rows)


def put(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]], *, adding: bool = False) -> None:
    """Insert, or where the primary key is taken overwrite that row's values or, with `adding`, add to them."""
    if not rows:
        return
    if (key := (connection.dialect.name, table, adding)) not in _upserts:
        new = (statement := dialect_insert(connection, table)).excluded
        others = [each for each in table.c if not each.primary_key]
        values = {each.name: each + new[each.name] if adding else new[each.name] for each in others}
        _upserts[key] = statement.on_conflict_do_update(index_elements=table.primary_key, set_=values)
    connection.execute(_upserts[key], rows)


def change(connection: Connection, table: Table, values: Mapping[str, Any], /, *where: Condition, **match: Any) -> int:
    return connection.execute(sa.update(table).where(*where, *_where(table, match)).values(values)).rowcount


def remove(connection: Connection, table: Table, /, *where: Condition, **match: Any) -> int:
    return connection.execute(sa.delete(table).where(*where, *_where(table, match))).rowcount


def any_match(connection: Connection, table: Table, /, *where: Condition) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().select_from(table).where(*where))))
