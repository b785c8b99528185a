"""Tower positions. They belong to the import that brought them, and go when it is undone."""

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.towers import TOWER, merged
from radiofix.store.tables.surveys import SHOWN, imports, towers
from radiofix.util.arrays import Array

_A_ROW = 100_000


def parts_of(found: Array) -> list[Array]:
    return [found[start : start + _A_ROW] for start in range(0, len(found), _A_ROW)]


def add(connection: Connection, import_id: int, number: int, part: Array) -> None:
    connection.execute(sa.insert(towers).values(import_id=import_id, part=number, packed=part.tobytes()))


def of_site(connection: Connection, site_id: int) -> Array:
    """Where imports disagree on a cell, the latest counts."""
    query = (
        sa.select(towers.c.packed)
        .join(imports)
        .where(imports.c.site_id == site_id, SHOWN)
        .order_by(*towers.primary_key)
    )
    return merged([np.frombuffer(packed, TOWER) for packed in connection.scalars(query)])


def of_import(connection: Connection, import_id: int) -> Array:
    query = sa.select(towers.c.packed).where(towers.c.import_id == import_id).order_by(towers.c.part)
    return np.frombuffer(b"".join(connection.scalars(query)), TOWER)


def counts(connection: Connection, site_id: int) -> dict[int, int]:
    """By import."""
    size = sa.func.sum(sa.func.length(towers.c.packed))
    query = sa.select(towers.c.import_id, size).join(imports).where(imports.c.site_id == site_id, SHOWN)
    return {id_: int(size) // TOWER.itemsize for id_, size in connection.execute(query.group_by(towers.c.import_id))}
