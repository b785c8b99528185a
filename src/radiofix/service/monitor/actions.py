"""The operator's word on transmitters: actions, names, groups and known positions."""

from collections.abc import Callable, Sequence

import numpy as np

from radiofix.errors import InputError, NotFoundError
from radiofix.model.ids import IDENTIFY, Radio
from radiofix.model.scans import ROW, Frame
from radiofix.monitor.monitor import Monitor
from radiofix.monitor.status import State, Status
from radiofix.schemas.transmitters import Action, Item, Stocked
from radiofix.service.monitor.lists import enforce_lists
from radiofix.service.monitor.stored_monitor import amending
from radiofix.store import Connection, clock, sites
from radiofix.store.database import OpenTransaction, Transactions
from radiofix.store.survey import surveys
from radiofix.util.arrays import Array, frozen

MOST_ITEMS = 100_000
_WHERE = ["east", "north", "building", "floor"]


def act(database: Transactions, name: str, action: Action, ids: Sequence[str]) -> int:
    """On all of them or none. An id may also be a name or a group from the inventory. Returns how many it reached."""
    with amending(database, name) as (connection, monitor):
        found = _statuses(connection, name, monitor, ids)
        for wanted in ids:
            found[wanted] += [each for each in monitor.statuses.values() if wanted in (each.name, each.group)]
            if not found[wanted]:
                raise NotFoundError(f"site {name} has no transmitter {wanted!r}")
        reached = {each.key: each for some in found.values() for each in some}
        for status in reached.values():
            if action == "relearn" and Radio.of_key(status.key) is Radio.CELL:
                raise InputError(f"{status.id} is a cell, and cells are not learnt from traffic")
            if action == "trust" and not (status.surveyed or len(status.pattern) or status.predecessor):
                raise InputError(f"{status.id} has no proven pattern to trust: survey it, or wait until it is learnt")
            monitor.act(status, action, clock.now_us())
        if action == "forget" and (monitor.health.allow or monitor.health.deny):
            enforce_lists(OpenTransaction(connection), name, monitor, clock.now_us())
    return len(reached)


def stock(database: Transactions, name: str, items: Sequence[Item]) -> Stocked:
    """Each item replaces what the inventory said of its transmitter."""
    if len(items) > MOST_ITEMS:
        raise InputError(f"an inventory holds at most {MOST_ITEMS:,} transmitters")
    with amending(database, name) as (connection, monitor):
        found = _statuses(connection, name, monitor, [item.id for item in items])
        unknown, seen = [], set()
        for item in items:
            key, shown = IDENTIFY[Radio.WIFI](item.id)
            if key in seen:
                raise InputError(f"the inventory lists {item.id} twice")
            seen.add(key)
            if not any(each.surveyed or each.last_seen_us for each in found[item.id]):
                unknown.append(item.id)
            for status in found[item.id] or [monitor.statuses.setdefault(key, Status(key, State.NEW, False, id=shown))]:
                status.name, status.group, status.known_position = item.name, item.group, item.position
                monitor.touched.add(status.key)
    return Stocked(len(items) - len(unknown), unknown)


def move_findings(database: Transactions, name: str, moved: Callable[[Array], Array]) -> None:
    """What was learnt goes along with a survey that is scaled, moved or relabelled. `moved` does that to ROWs."""

    def along(squares: Array) -> Array:
        rows, squares = np.zeros(len(squares), ROW), squares.copy()
        rows["frame"] = np.where(squares["room"], Frame.NONE, Frame.LOCAL)
        rows[_WHERE] = squares[_WHERE]
        squares[_WHERE] = moved(rows)[_WHERE]
        return frozen(squares)

    with amending(database, name) as (_, monitor):
        for status in monitor.statuses.values():
            for part in ("pattern", "squares", "was", "now"):
                if len(squares := getattr(status, part)):
                    setattr(status, part, along(squares))
                    monitor.touched.add(status.key)


def _statuses(connection: Connection, name: str, monitor: Monitor, ids: Sequence[str]) -> dict[str, list[Status]]:
    """Of whichever radios have a transmitter with each id."""
    keys = {wanted: [IDENTIFY[radio](wanted)[0] for radio in Radio] for wanted in ids}
    surveyed = surveys.texts_of(
        connection, sites.get(connection, name).id, [key for some in keys.values() for key in some]
    )
    for key, text in surveyed.items():
        monitor.statuses.setdefault(key, Status(key, id=text))
    return {wanted: [monitor.statuses[key] for key in some if key in monitor.statuses] for wanted, some in keys.items()}
