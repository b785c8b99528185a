"""The adjustments to each site's radius and refusals, and the survey as they read it. They can be made again."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.evaluation.calibration import Adjustment
from radiofix.evaluation.evidence import ORIGIN, History
from radiofix.model.ids import Radio
from radiofix.store import rows, surveys
from radiofix.store.database import chunks
from radiofix.store.monitor_tables import superseded
from radiofix.store.replacements import HELD_BACK
from radiofix.store.tables import calibrations, holdings, imports, scans


class Stored(NamedTuple):
    inputs: str  # a digest of what they were made from
    adjustments: Mapping[Radio, Adjustment]  # of `auto`, for the radios that have evidence


def of_site(connection: Connection, site_id: int) -> Stored:
    row = rows.first(connection, calibrations, site_id=site_id)
    if row is None:
        return Stored("", {})
    by_label = msgspec.json.decode(row.adjustments, type=dict[str, Adjustment])
    return Stored(row.inputs, {Radio.named(label): each for label, each in by_label.items()})


def save(connection: Connection, site_id: int, stored: Stored) -> None:
    adjustments = msgspec.json.encode({radio.label: each for radio, each in stored.adjustments.items()}).decode()
    rows.put(connection, calibrations, [{"site_id": site_id, "inputs": stored.inputs, "adjustments": adjustments}])


def history(connection: Connection, site_id: int, cells: Sequence[int]) -> History:
    """The scans that the map holds in these cells."""
    query = sa.select(scans.c.id, sa.func.min(holdings.c.import_id)).join(holdings).group_by(scans.c.id)
    query = query.where(scans.c.site_id == site_id, scans.c.scanned != 0)
    firsts = {
        scan_id: import_id
        for part in chunks(cells)
        for scan_id, import_id in connection.execute(query.where(scans.c.cell.in_(part)))
    }
    replaces = sa.exists().where(superseded.c.import_id == imports.c.id, ~HELD_BACK)
    listed = sa.select(imports.c.id, imports.c.time_us, replaces, imports.c.source == surveys.CONTRIBUTIONS)
    found = connection.execute(listed.where(imports.c.site_id == site_id).order_by(imports.c.id))
    origins = np.array([tuple(row) for row in found], ORIGIN)
    numbers = origins["number"].searchsorted([firsts[scan_id] for scan_id in sorted(firsts)])
    return History(surveys.in_cells(connection, site_id, cells, max(firsts, default=0)), origins[numbers])
