"""A site's floor plans, and the outlines of its drawn places."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.schemas.plans import Outline, Plan, PlanSettings
from radiofix.store import rows, sites
from radiofix.store.tables.fieldwork import places, plans


def plans_of(connection: Connection, site_id: int) -> list[Plan]:
    """From the bottom up."""
    query = sa.select(*plans.c["id", "settings", "width_px", "height_px", "digest"]).filter_by(site_id=site_id)
    return [
        Plan(id_, *msgspec.structs.astuple(msgspec.json.decode(settings, type=PlanSettings)), *picture)
        for id_, settings, *picture in connection.execute(query.order_by(plans.c.rank))
    ]


def add(
    connection: Connection, site_id: int, settings: PlanSettings, data: bytes, width_px: int, height_px: int
) -> int:
    """It has no place among the others until `reorder`."""
    row = rows.add(
        connection, plans, site_id=site_id, settings=msgspec.json.encode(settings).decode(), rank=0,
        width_px=width_px, height_px=height_px, data=data, digest=hashlib.blake2b(data, digest_size=8).hexdigest(),
    )  # fmt: skip
    return int(row.id)


def reorder(connection: Connection, plan_ids: Sequence[int]) -> None:
    """From the bottom up."""
    for rank, plan_id in enumerate(plan_ids):
        rows.change(connection, plans, {"rank": rank}, plans.c.rank != rank, id=plan_id)


def remove(connection: Connection, site_id: int, plan_id: int) -> bool:
    """False if the site has no such plan."""
    return bool(rows.remove(connection, plans, id=plan_id, site_id=site_id))


def settings_of(plan: Plan) -> PlanSettings:
    return msgspec.convert(plan, PlanSettings, from_attributes=True)


def save_settings(connection: Connection, plan: Plan) -> None:
    rows.change(connection, plans, {"settings": msgspec.json.encode(settings_of(plan)).decode()}, id=plan.id)


def picture_data(connection: Connection, site_id: int, plan_id: int) -> bytes | None:
    data = connection.scalar(sa.select(plans.c.data).filter_by(id=plan_id, site_id=site_id))
    return None if data is None else bytes(data)


class Drawn(NamedTuple):
    version: int
    outlines: list[Outline]


def drawn_places(connection: Connection, site_id: int) -> Drawn:
    row = rows.first(connection, places, site_id=site_id)
    return Drawn(row.version, msgspec.json.decode(row.outlines, type=list[Outline])) if row else Drawn(0, [])


def save_places(
    connection: Connection, site: sites.Site, outlines: Sequence[Outline], *, rewritten: bool = False
) -> None:
    """Also puts the site's map out of date. Its tiles are kept, unless stored scans were `rewritten`."""
    version = site.survey_version + 1 if rewritten else drawn_places(connection, site.id).version
    values = {"site_id": site.id, "version": version, "outlines": msgspec.json.encode(outlines).decode()}
    rows.put(connection, places, [values])
    sites.update(connection, site, survey_version=site.survey_version + 1)
