"""Which scans each import holds, and which older ones it replaces.

A replaced scan stays whole; only its `scanned` column keeps it out of the map.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.scans import ROW
from radiofix.store import rows
from radiofix.store.database import chunks, insert_new
from radiofix.store.survey import surveys
from radiofix.store.tables.surveys import SHOWN, holdings, imports, scans, superseded

# A scan that its own import sets aside was not replaced: its position is wrong.
HELD_BACK = (
    sa.exists()
    .correlate(superseded)
    .where(holdings.c.import_id == superseded.c.import_id, holdings.c.scan_id == superseded.c.scan_id)
)
# Scans are screened as they come, so an import holds some back even while it is being stored.
_COUNTS = sa.or_(SHOWN, (imports.c.hidden_until_us > 0) & HELD_BACK)


def others(connection: Connection, site_id: int, import_ids: Sequence[int]) -> tuple[list[int], np.ndarray]:
    """The ids and ROWs of the scans that none of these imports holds."""
    held = sa.select(holdings.c.scan_id).where(holdings.c.import_id.in_(import_ids))
    query = sa.select(scans.c.id, sa.func.substr(scans.c.packed, 1, ROW.itemsize))
    found = connection.execute(query.where(surveys.visible(connection, site_id), scans.c.id.not_in(held))).all()
    return [scan_id for scan_id, _ in found], np.frombuffer(b"".join(row for _, row in found), ROW)


def revive(connection: Connection, site_id: int, import_ids: Sequence[int]) -> None:
    """What these imports hold comes back into the map, whatever had replaced it."""
    others = sa.select(imports.c.id).where(imports.c.site_id == site_id, imports.c.id.not_in(import_ids))
    earlier = superseded.c.import_id.in_(others) & (superseded.c.import_id.in_(others.where(SHOWN)) | HELD_BACK)
    own = sa.exists().where(holdings.c.import_id.in_(import_ids), holdings.c.scan_id == superseded.c.scan_id)
    lifted = sa.delete(superseded).where(earlier, own).returning(superseded.c.scan_id)
    _mark(connection, connection.scalars(lifted).all())


def set_aside(connection: Connection, import_id: int, radios: Mapping[int, int]) -> None:
    """`radios` are bits, by scan id. The scans are not marked yet. Those that have gone meanwhile are passed over."""
    left = connection.scalars(sa.select(scans.c.id).where(scans.c.id.in_(radios)))
    rows.add_all(
        connection, superseded, [{"import_id": import_id, "scan_id": id_, "radios": radios[id_]} for id_ in left]
    )


def hold_back(connection: Connection, radios: dict[int, int]) -> None:
    """Set scans aside in the name of every import that holds them."""
    for part in chunks(list(radios)):
        _hold_back(connection, {id_: radios[id_] for id_ in part})
        _mark(connection, part)


def _hold_back(connection: Connection, radios: Mapping[int, int], *holders: rows.Condition) -> None:
    held = connection.execute(sa.select(holdings).join(imports).where(holdings.c.scan_id.in_(radios), *holders))
    insert_new(connection, superseded, [row._asdict() | {"radios": radios[row.scan_id]} for row in held])


def held_back(connection: Connection, site_id: int) -> int:
    own = sa.select(superseded.c.scan_id).join(imports).where(imports.c.site_id == site_id)
    wrong = scans.c.id.in_(own.where(HELD_BACK, superseded.c.radios != 0))
    return connection.scalar(sa.select(sa.func.count()).where(wrong, surveys.visible(connection, site_id))) or 0


def replaces_any(connection: Connection, import_id: int) -> bool:
    return rows.any_match(connection, superseded, sa.and_(~HELD_BACK, superseded.c.import_id == import_id))


def lift(connection: Connection, import_id: int, scan_ids: list[int]) -> None:
    """Give back these of the scans that an import replaced. Those that it held back pass to their other holders."""
    wrong = rows.find(
        connection, superseded, HELD_BACK, superseded.c.radios != 0, import_id=import_id, scan_id=scan_ids
    )
    _hold_back(connection, {row.scan_id: row.radios for row in wrong}, SHOWN | (imports.c.hidden_until_us > 0))
    rows.remove(connection, superseded, import_id=import_id, scan_id=scan_ids)
    _mark(connection, scan_ids)


def _mark(connection: Connection, scan_ids: Sequence[int]) -> None:
    byte = sa.func.substr(scans.c.packed, ROW.fields["scanned"][1] + 1, 1)  # type: ignore[index]
    for part in chunks(scan_ids):
        left = {
            id_: bits[0] for id_, bits in connection.execute(sa.select(scans.c.id, byte).where(scans.c.id.in_(part)))
        }
        for row in connection.execute(
            sa.select(superseded).join(imports).where(superseded.c.scan_id.in_(part), _COUNTS)
        ):
            left[row.scan_id] &= ~row.radios
        for bits in set(left.values()):
            rows.change(connection, scans, {"scanned": bits}, id=[id_ for id_, each in left.items() if each == bits])


class History(NamedTuple):
    """Scans are named by their order in the survey, which outlasts their ids."""

    holds: list[int]
    replaces: dict[int, int]  # the bits of the radios


def histories(connection: Connection, site_id: int) -> dict[int, History]:
    """By import id."""
    numbers = {id_: number for number, id_ in enumerate(surveys.in_order(connection, site_id))}
    found: dict[int, History] = defaultdict(lambda: History([], {}))
    own = (imports.c.site_id == site_id) & SHOWN
    for import_id, scan_id in connection.execute(
        sa.select(holdings).join(imports).where(own).order_by(holdings.c.scan_id)
    ):
        found[import_id].holds.append(numbers[scan_id])
    for import_id, scan_id, radios in connection.execute(sa.select(superseded).join(imports).where(own)):
        if scan_id in numbers:  # or else its import was undone, and it is about to go
            found[import_id].replaces[numbers[scan_id]] = radios
    return found
