"""What the monitor has found, and the operator's word on it."""

from functools import partial
from typing import Annotated

from litestar.params import JSONBody, QueryParameter
from msgspec import Meta

from radiofix.model.structs import Record, Text
from radiofix.schemas.accounts import Page
from radiofix.schemas.transmitters import Action, Change, Health, Lists, Transmitter
from radiofix.server.calls import PAGE, SITE, Call, Cursor, Limit, PathName, route
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.monitor import actions, lists, reports
from radiofix.service.site_access import changing, require_site


class Order(Record, frozen=True):
    action: Action
    ids: Annotated[list[Text], Meta(min_length=1, max_length=1000, description="Or names or groups.")]


@route("GET", f"{SITE}/transmitters", "survey")
async def transmitters(
    request: Call, site: PathName, cursor: Cursor = None, limit: Limit = PAGE,
    changed: Annotated[bool, QueryParameter(description="Only those not trusted as surveyed.")] = False,
) -> Page[Transmitter]:  # fmt: skip
    """List a site's transmitters, with their states and evidence."""
    job = partial(reports.page_of_transmitters, changed=changed, cursor=cursor, limit=limit)
    return await request.read_site(job, site)


@route("GET", f"{SITE}/transmitter-changes", "survey")
def history(
    request: Call, site: PathName, cursor: Cursor = None, limit: Limit = PAGE,
    transmitter: Annotated[str | None, QueryParameter(description="An id, name or group.", max_length=256)] = None,
) -> Page[Change]:  # fmt: skip
    """List what has changed, newest first."""
    require_site(request.database, request.caller, site)
    return reports.history(request.database, site, transmitter, cursor, limit)


@route("GET", f"{SITE}/health", "survey")
async def health(request: Call, site: PathName) -> Health:
    """How well the map fits recent traffic, and where to survey again."""
    return await request.read_site(reports.health, site)


def _act(database: Database, caller: Caller, site: str, order: Order) -> int:
    with changing(database, caller, site, f"transmitter.{order.action}", ", ".join(order.ids[:10])) as transaction:
        return actions.act(transaction, site, order.action, order.ids)


@route("POST", f"{SITE}/transmitter-actions", "survey")
async def act(request: Call, site: PathName, data: JSONBody[Order]) -> dict[str, int]:
    """Trust, ignore, forget or relearn transmitters.

    The answer counts the `transmitters` that it reached.
    """
    return {"transmitters": await request.worker.side_process.run(_act, request.caller, site, data)}


@route("GET", f"{SITE}/transmitter-lists", "survey")
def show_lists(request: Call, site: PathName) -> Lists:
    """The allow and deny lists."""
    require_site(request.database, request.caller, site)
    return lists.lists_of(request.database, site)


def _set_lists(database: Database, caller: Caller, site: str, wanted: Lists) -> int:
    with changing(database, caller, site, "transmitter.lists") as transaction:
        return lists.set_lists(transaction, site, wanted)


@route("PUT", f"{SITE}/transmitter-lists", "survey")
async def set_lists(request: Call, site: PathName, data: JSONBody[Lists]) -> dict[str, int]:
    """Replace the allow and deny lists.

    The answer counts the transmitters `left_out`.
    """
    return {"left_out": await request.worker.side_process.run(_set_lists, request.caller, site, data)}


HANDLERS = [transmitters, history, health, act, show_lists, set_lists]
