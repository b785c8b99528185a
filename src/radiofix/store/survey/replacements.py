"""Which scans each import holds, and which older ones it replaces.

A replaced scan stays whole; only its `scanned` column keeps it out of the map.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.scans import ROW, Scans
from radiofix.store import rows
from radiofix.store.database import chunks, insert_new
from radiofix.store.survey import surveys
from radiofix.store.tables.surveys import holdings, imports, scans, superseded

# A scan that its own import sets aside was not replaced: its position is wrong.
HELD_BACK = (
    sa.exists()
    .correlate(superseded)
    .where(holdings.c.import_id == superseded.c.import_id, holdings.c.scan_id == superseded.c.scan_id)
)


def others(connection: Connection, site_id: int, import_ids: Sequence[int]) -> tuple[list[int], np.ndarray]:
    """The ids and ROWs of the scans that none of these imports holds."""
    held = sa.select(holdings.c.scan_id).where(holdings.c.import_id.in_(import_ids))
    query = sa.select(scans.c.id, sa.func.substr(scans.c.packed, 1, ROW.itemsize))
    found = connection.execute(query.where(scans.c.site_id == site_id, scans.c.id.not_in(held))).all()
    return [scan_id for scan_id, _ in found], np.frombuffer(b"".join(row for _, row in found), ROW)


def supersede(connection: Connection, import_ids: Sequence[int], radios: dict[int, int]) -> None:
    """`radios` are bits, by scan id. What the imports themselves hold comes back into the map."""
    own = sa.select(holdings.c.scan_id).where(holdings.c.import_id.in_(import_ids))
    revived = _lift(connection, superseded.c.scan_id.in_(own))
    _mark(connection, revived)
    for import_id in import_ids:
        set_aside(connection, import_id, radios)


def set_aside(connection: Connection, import_id: int, radios: dict[int, int]) -> None:
    values = [{"import_id": import_id, "scan_id": scan_id, "radios": bits} for scan_id, bits in radios.items()]
    rows.add_all(connection, superseded, values)
    _mark(connection, list(radios))


def hold_back(connection: Connection, radios: dict[int, int]) -> None:
    """Set scans aside in the name of the import that brought them."""
    for part in chunks(list(radios)):
        query = sa.select(holdings.c.scan_id, sa.func.min(holdings.c.import_id)).where(holdings.c.scan_id.in_(part))
        held = connection.execute(query.group_by(holdings.c.scan_id)).all()
        values = [{"import_id": import_id, "scan_id": id_, "radios": radios[id_]} for id_, import_id in held]
        insert_new(connection, superseded, values)
        _mark(connection, part)


def held_back(connection: Connection, site_id: int) -> int:
    query = (
        sa.select(sa.func.count()).select_from(superseded).join(imports).where(imports.c.site_id == site_id, HELD_BACK)
    )
    return connection.scalar(query) or 0


def replaces_any(connection: Connection, import_id: int) -> bool:
    return rows.any_match(connection, superseded, sa.and_(~HELD_BACK, superseded.c.import_id == import_id))


def restore(connection: Connection, import_id: int) -> int:
    """Give back what an import replaced, and count it."""
    restored = _lift(connection, superseded.c.import_id == import_id)
    _mark(connection, restored)
    return len(restored)


def _lift(connection: Connection, which: rows.Condition) -> Sequence[int]:
    return connection.scalars(sa.delete(superseded).where(which).returning(superseded.c.scan_id)).all()


def _mark(connection: Connection, scan_ids: Sequence[int]) -> None:
    byte = sa.func.substr(scans.c.packed, ROW.fields["scanned"][1] + 1, 1)  # type: ignore[index]
    for part in chunks(scan_ids):
        left = {
            id_: bits[0] for id_, bits in connection.execute(sa.select(scans.c.id, byte).where(scans.c.id.in_(part)))
        }
        for row in rows.find(connection, superseded, scan_id=list(part)):
            left[row.scan_id] &= ~row.radios
        for bits in set(left.values()):
            rows.change(connection, scans, {"scanned": bits}, id=[id_ for id_, each in left.items() if each == bits])


class History(NamedTuple):
    """Scans are named by their order in the survey, which outlasts their ids."""

    holds: list[int]
    replaces: dict[int, int]  # the bits of the radios


class Entry(NamedTuple):
    """An import to be restored, with its history."""

    source: str
    time_us: int
    scans: int
    added: int
    holds: list[int]
    replaces: dict[int, int]


def histories(connection: Connection, site_id: int) -> dict[int, History]:
    """By import id."""
    numbers = {id_: number for number, id_ in enumerate(_scan_ids(connection, site_id))}
    found: dict[int, History] = defaultdict(lambda: History([], {}))
    own = imports.c.site_id == site_id
    for import_id, scan_id in connection.execute(
        sa.select(holdings).join(imports).where(own).order_by(holdings.c.scan_id)
    ):
        found[import_id].holds.append(numbers[scan_id])
    for import_id, scan_id, radios in connection.execute(sa.select(superseded).join(imports).where(own)):
        found[import_id].replaces[numbers[scan_id]] = radios
    return found


def restore_imports(
    connection: Connection, site_id: int, survey: Iterable[Scans], entries: Sequence[Entry]
) -> list[int]:
    """Into a site that has no scans. Returns the imports' ids."""
    rows.remove(connection, imports, id=surveys.add(connection, site_id, survey, "", 0).id)
    scan_ids, import_ids = _scan_ids(connection, site_id), []
    for entry in entries:
        values = {"source": entry.source, "time_us": entry.time_us, "scans": entry.scans, "added": entry.added}
        import_ids.append(import_id := rows.add(connection, imports, site_id=site_id, **values).id)
        for part in chunks(sorted(set(entry.holds))):
            rows.add_all(connection, holdings, [{"import_id": import_id, "scan_id": scan_ids[at]} for at in part])
        set_aside(connection, import_id, {scan_ids[at]: bits for at, bits in entry.replaces.items()})
    return import_ids


def _scan_ids(connection: Connection, site_id: int) -> list[int]:
    return sorted(connection.scalars(sa.select(scans.c.id).where(scans.c.site_id == site_id)))
