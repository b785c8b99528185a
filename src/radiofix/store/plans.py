"""A site's floor plans, and the taps that were made on them."""

from collections.abc import Mapping

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.plans import Plan, PlanSettings, Taps
from radiofix.store import rows
from radiofix.store.web_tables import plans, tap_logs


def plans_of(connection: Connection, site_id: int) -> list[Plan]:
    """From the bottom up."""
    query = sa.select(*plans.c["id", "settings", "width_px", "height_px", "digest"]).filter_by(site_id=site_id)
    return [
        Plan(id_, *msgspec.structs.astuple(msgspec.json.decode(settings, type=PlanSettings)), *picture)
        for id_, settings, *picture in connection.execute(query.order_by(plans.c.rank))
    ]


def save_settings(connection: Connection, plan: Plan) -> None:
    settings = msgspec.convert(plan, PlanSettings, from_attributes=True)
    rows.change(connection, plans, {"settings": msgspec.json.encode(settings).decode()}, id=plan.id)


def picture_data(connection: Connection, site_id: int, plan_id: int) -> bytes | None:
    data = connection.scalar(sa.select(plans.c.data).filter_by(id=plan_id, site_id=site_id))
    return None if data is None else bytes(data)


def taps_of(connection: Connection, site_id: int) -> dict[int, Taps]:
    """By the id of their log."""
    return {
        row.id: msgspec.json.decode(row.taps, type=Taps) for row in rows.find(connection, tap_logs, site_id=site_id)
    }


def overwrite_taps(connection: Connection, logs: Mapping[int, Taps]) -> None:
    for log_id, taps in logs.items():
        rows.change(connection, tap_logs, {"taps": msgspec.json.encode(taps).decode()}, id=log_id)
