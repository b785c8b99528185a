"""The operator's word on transmitters: actions, names, groups and known positions."""

from collections.abc import Callable, Sequence

import numpy as np

from radiofix.errors import InputError, NotFoundError
from radiofix.model.ids import IDENTIFY, Radio
from radiofix.model.listed import Listed
from radiofix.model.scans import ROW, Frame
from radiofix.model.structs import Position
from radiofix.monitor.monitor import Monitor
from radiofix.monitor.status import Status
from radiofix.monitor.transitions import overruled
from radiofix.schemas.transmitters import Action
from radiofix.service.monitor.lists import enforce_lists
from radiofix.service.monitor.stored_monitor import amending
from radiofix.store import Connection, clock, sites
from radiofix.store.database import OpenTransaction, Transactions
from radiofix.store.survey import surveys
from radiofix.util.arrays import Array, frozen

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


def take_inventory(database: Transactions, name: str, before: Sequence[Listed], after: Sequence[Listed]) -> None:
    """Tell the monitor what has changed in the inventory."""
    removed, added = set(before).difference(after), set(after).difference(before)
    old, new = ({key: item for item in items for key in item.keys} for items in (removed, added))
    with amending(database, name) as (connection, monitor):
        in_survey = surveys.texts_of(connection, sites.get(connection, name).id, list(old | new))
        # A line that names no radio is about the one that the survey heard, if it did.
        new = {key: item for key, item in new.items() if key in in_survey or in_survey.keys().isdisjoint(item.keys)}
        for key in old | new:
            was, item = old.get(key), new.get(key)
            shown = in_survey.get(key) or IDENTIFY[Radio.of_key(key)]((item or old[key]).id)[1]
            status = monitor.statuses.setdefault(key, Status(key, id=shown))
            status.name, status.group = (item.name, item.group) if item else (None, None)
            status.known_position = item.position if item and item.position != Position() else None
            in_map = key in in_survey or bool(item and item.placed)
            # Without a survey, the listed position is all that the monitor's findings were measured against.
            if key not in in_survey and (in_map != status.surveyed or _spot(was) != _spot(item)):
                status.surveyed = in_map
                if not status.settled:
                    told = status.corrects
                    kinds = overruled(status, "forget")
                    monitor.record(status, kinds if told and in_map else [], clock.now_us())
            monitor.touched.add(key)
            if not (in_map or status.claimed or status.last_seen_us):
                del monitor.statuses[key]


def _spot(item: Listed | None) -> Position | None:
    return item.position if item and item.placed else None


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
