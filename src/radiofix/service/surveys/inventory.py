"""A site's one list of transmitters and fixed receivers: the map's prior, and the monitor's names and groups.

Each change to it is an import, which can be undone.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from radiofix.errors import FrameError, InputError, NotFoundError
from radiofix.evaluation.plan_geometry import distances_m
from radiofix.model.listed import Listed, as_scans
from radiofix.model.scans import Frame
from radiofix.model.structs import Position
from radiofix.radiomap.transmitters.axes import require_axes
from radiofix.schemas.inventory import MOST_LISTED, InventoryEdit, Stocked, TransmitterList, for_map, keys_named
from radiofix.service.monitor.actions import take_inventory
from radiofix.service.surveys.survey_fit import SurveyFit, shown_source, survey_fit
from radiofix.store import Connection, clock, inventory, plans, sites, statuses
from radiofix.store.database import OpenTransaction, Transactions
from radiofix.store.survey import surveys
from radiofix.util.arrays import Array


class Stored(NamedTuple):
    record: surveys.Import
    stocked: Stocked


def inventory_of(database: Transactions, name: str) -> list[Listed]:
    with database.read() as connection:
        return inventory.of_site(connection, sites.get(connection, name).id)


def add_list(
    connection: Connection,
    site: sites.Site,
    source: str,
    given: TransmitterList,
    *,
    whole: bool = False,
    strict: bool = True,
) -> Stored:
    """From a file. With `whole`, the lines that it lacks are removed. The site is locked.

    Unless it is `strict`, a line may have no position, or one in a frame that the map cannot use.
    """
    try:
        if strict:
            given.require_positions()
        _require_axes(connection, site, given)
    except InputError as error:
        raise InputError(f"{source}, {error}") from None
    keys = {key for item in given.items for key in item.keys}
    lacking = [item.id for item in inventory.of_site(connection, site.id) if whole and keys.isdisjoint(item.keys)]
    stored = _store(connection, site, source, InventoryEdit(given.items, lacking), strict=strict)
    if lacking:
        stored.stocked.remarks.append(f"took {len(lacking):,} off the list that it lacks, such as {lacking[0]}")
    return stored


def stock(database: Transactions, name: str, source: str, given: TransmitterList) -> Stored:
    """A list in which a line may give only a name or a group."""
    with database.write() as connection:
        return add_list(connection, sites.get(connection, name, lock=True), source, given, strict=False)


def edit_inventory(database: Transactions, name: str, edit: InventoryEdit) -> Stored:
    from radiofix.formats.table.inventory import transmitter_list  # Polars takes a while to load

    checked = transmitter_list(edit.put).items
    with database.write() as connection:
        site = sites.get(connection, name, lock=True)
        keys = {key for item in inventory.of_site(connection, site.id) for key in item.keys}
        for id_ in edit.remove:
            if keys.isdisjoint(keys_named(id_)):
                raise NotFoundError(f"the inventory of {name} does not list {id_!r}")
        if not (names := [item.name or item.id for item in edit.put] or edit.remove):
            raise InputError("give transmitters to `put`, or ids to `remove`")
        more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
        source = f"{'Listed' if edit.put else 'Unlisted'} {names[0]}{more}"
        return _store(connection, site, source, replace(edit, put=checked), strict=True)


def rename_listed_place(connection: Connection, site: sites.Site, place: str, new_name: str) -> None:
    def renamed(item: Listed) -> Listed:
        return replace(item, position=replace(item.position, place=new_name)) if item.position.place == place else item

    rewrite(connection, site, lambda items: list(map(renamed, items)))


def rewrite(connection: Connection, site: sites.Site, change: Callable[[list[Listed]], list[Listed]]) -> None:
    """Move or relabel the list with the rest of the site. That is no import."""
    before = inventory.of_site(connection, site.id)
    inventory.rewrite(connection, site.id, change)
    settle(connection, site, before)


def settle(connection: Connection, site: sites.Site, before: Sequence[Listed]) -> None:
    """Once the list has changed, pass that on to the monitor and the map."""
    after = inventory.of_site(connection, site.id)
    if len(after) > MOST_LISTED:
        raise InputError(f"an inventory holds at most {MOST_LISTED:,} transmitters")
    if after == before:
        return
    if for_map(before, site.frame) != for_map(after, site.frame):
        sites.update(connection, site, survey_version=site.survey_version + 1)
    take_inventory(OpenTransaction(connection), site.name, before, after)


def _store(connection: Connection, site: sites.Site, source: str, edit: InventoryEdit, *, strict: bool) -> Stored:
    placed = as_scans(item for item in edit.put if item.placed)
    try:
        fit = survey_fit(connection, site, source, [placed], what="transmitters")
    except FrameError as error:
        if strict:
            raise
        fit = SurveyFit(Frame.NONE, remarks=[f"the map does not use these positions: {error}"])
    if fit.converts:
        positions = (scan.position or Position() for scan in fit.convert(placed))
        edit = replace(
            edit, put=[replace(each, position=next(positions)) if each.placed else each for each in edit.put]
        )
    before = inventory.of_site(connection, site.id)
    record = surveys.add_empty(connection, site.id, shown_source(source), clock.now_us())
    inventory.add(connection, site.id, record.id, edit)
    site = sites.update(connection, site, frame=site.frame or fit.frame)
    record = replace(record, transmitters=len(edit.put) + len(edit.remove))
    settle(connection, site, before)
    heard = {key for key, each in statuses.since(connection, site.id).items() if each.last_seen_us}
    heard.update(surveys.texts_of(connection, site.id, [key for item in edit.put for key in item.keys]))
    unheard = [item.id for item in edit.put if heard.isdisjoint(item.keys)]
    return Stored(record, Stocked(len(edit.put) - len(unheard), unheard, record.id, fit.remarks))


def _require_axes(connection: Connection, site: sites.Site, given: TransmitterList) -> None:
    scaled = [each for each in plans.plans_of(connection, site.id) if each.placement]

    def off_plans_m(points: Array) -> Array:
        nearest_m: Array = np.min([distances_m(plan, points) for plan in scaled], axis=0)
        return nearest_m

    middle = next((complex(point.lon, point.lat) for point in site.control_points), None)
    if any(item.placed for item in given.items):
        require_axes(*given, surveys.batches(connection, site.id), off_plans_m if scaled else None, middle)
