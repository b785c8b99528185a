"""A site's floor plans, and its control points."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from radiofix.errors import ConflictError, InputError, NotFoundError
from radiofix.model.floors import floor_order
from radiofix.model.frames import ControlPoint
from radiofix.schemas.edits import Was
from radiofix.schemas.plans import Plan, PlanSettings
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.fieldwork.layout import require_as_shown
from radiofix.service.site_access import changing, usable_site
from radiofix.service.sites import georeference_site
from radiofix.store import plans, sites

if TYPE_CHECKING:
    from radiofix.formats.pictures import Picture

MAX_PLANS = 500


class Georeferencing(msgspec.Struct, frozen=True):
    scale: float
    mirrored: bool
    residual_m: float


def read_plan(_: Database, file: bytes, page: int) -> "Picture":
    from radiofix.formats.pictures import read_picture

    return read_picture(file, page)


def add_plan(database: Database, caller: Caller, name: str, settings: PlanSettings, picture: "Picture") -> Plan:
    with changing(database, caller, name, "plan.add", settings.name) as transaction:
        connection = transaction.connection
        site = sites.get(connection, name)
        if len(others := plans.plans_of(connection, site.id)) >= MAX_PLANS:
            raise ConflictError(f"a site holds at most {MAX_PLANS} plans")
        new_id = plans.add(connection, site.id, settings, picture.data, picture.width_px, picture.height_px)
        ids = [each.id for each in others]
        ids.insert(sum(_height(each.floor) <= _height(settings.floor) for each in others), new_id)
        plans.reorder(connection, ids)
        return next(each for each in plans.plans_of(connection, site.id) if each.id == new_id)


def picture_of(database: Database, caller: Caller, name: str, plan_id: int) -> bytes:
    with database.read() as connection:
        data = plans.picture_data(connection, usable_site(connection, caller, name).id, plan_id)
    if data is None:
        raise unknown_plan(name, plan_id)
    return data


def order_plans(database: Database, caller: Caller, name: str, plan_ids: Sequence[int], was: Was = None) -> None:
    with changing(database, caller, name, "plan.order") as transaction:
        site = sites.get(connection := transaction.connection, name)
        require_as_shown(connection, site, was)
        if sorted(plan_ids) != sorted(each.id for each in plans.plans_of(connection, site.id)):
            raise InputError("list each of the site's plans once - at `plans`")
        plans.reorder(connection, plan_ids)


def remove_plan(database: Database, caller: Caller, name: str, plan_id: int) -> None:
    with changing(database, caller, name, "plan.remove", f"plan {plan_id}") as transaction:
        connection = transaction.connection
        if not plans.remove(connection, sites.get(connection, name).id, plan_id):
            raise unknown_plan(name, plan_id)


def georeference(
    database: Database, caller: Caller, name: str, points: Sequence[ControlPoint], was: Was = None
) -> Georeferencing | None:
    with changing(database, caller, name, "site.georeference", f"{len(points)} control points") as transaction:
        require_as_shown(transaction.connection, sites.get(transaction.connection, name), was)
        fit = georeference_site(transaction, name, points)
    return Georeferencing(fit.scale, fit.mirrored, fit.residual_m) if fit else None


def _height(floor: str | None) -> tuple[float, str]:
    return (-float("inf"), "") if floor is None else floor_order(floor)


def unknown_plan(name: str, plan_id: int) -> NotFoundError:
    return NotFoundError(f"site {name} has no plan {plan_id}")
