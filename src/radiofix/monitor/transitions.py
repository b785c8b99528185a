"""How findings and the operator move a transmitter between its states. Each function returns what is to be told."""

from radiofix.model.scans import DAY_US
from radiofix.monitor.status import Kind, State, Status
from radiofix.radiomap.squares import NO_SQUARES
from radiofix.schemas.transmitters import Action
from radiofix.util.arrays import Array

# What moves this often in a week is mobile. So is a stranger that moves in its first: a phone that lay on a desk.
RESTLESS_MOVES, RESTLESS_US = 4, 7 * DAY_US


def as_surveyed(status: Status, offset_db: float) -> list[Kind]:
    told: list[Kind] = ["power"] if offset_db or not status.changed else []
    if status.changed:
        told.insert(0, "back")
        status.was = status.now = NO_SQUARES
    status.reset()
    status.offset_db = offset_db
    return told


def gone(status: Status, evidence: Array) -> list[Kind]:
    status.reset(State.GONE)
    status.squares = evidence
    return ["gone"]


def changed(status: Status) -> list[Kind]:
    """Its pattern is wrong, though it seems to stand where it did."""
    status.reset(State.RELEARNING)
    return ["changed"]


def moved(status: Status, was: Array, now: Array, time_us: int) -> list[Kind]:
    status.reset(State.MOVED)
    status.was, status.now, status.moves = was, now, status.moves + 1
    status.moved_us = (*status.moved_us, time_us)[-RESTLESS_MOVES:]
    restless = len(status.moved_us) == RESTLESS_MOVES and time_us - status.moved_us[0] < RESTLESS_US
    restless |= not status.surveyed and time_us - (status.first_seen_us or 0) < RESTLESS_US
    return mobile(status) if restless else ["moved"]


def inherits(status: Status, predecessor: int, offset_db: float, now: Array) -> list[Kind]:
    told: Kind = "power" if status.predecessor == predecessor else "learnt"
    status.reset(State.TRUSTED)
    status.predecessor, status.offset_db, status.now = predecessor, offset_db, now
    return [told]


def mobile(status: Status) -> list[Kind]:
    """Where it has been is where somebody has been, so none of that is kept."""
    status.reset(State.MOBILE)
    status.was = status.now = NO_SQUARES
    return ["mobile"]


def overruled(status: Status, action: Action) -> list[Kind]:
    pattern, predecessor, offset_db = status.pattern, status.predecessor, status.offset_db
    status.pinned, status.listed = action == "trust", False
    status.reset({"ignore": State.IGNORED, "relearn": State.RELEARNING}.get(action))
    if action == "trust" and not status.surveyed:
        status.state = State.TRUSTED
        status.pattern, status.predecessor, status.offset_db = pattern, predecessor, offset_db
    elif action in ("trust", "forget"):
        status.moves, status.moved_us, status.was, status.now = 0, (), NO_SQUARES, NO_SQUARES
    return [action]
