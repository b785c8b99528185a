"""Statuses and their changes in an operator's terms."""

import math
from collections.abc import Mapping
from typing import Literal

from radiofix.model.fixes import position_of
from radiofix.model.frames import separation_m
from radiofix.model.records import moment
from radiofix.model.scans import Frame
from radiofix.model.structs import Position
from radiofix.monitor.status import Decision, State, Status
from radiofix.schemas.transmitters import Change
from radiofix.util.arrays import Array

_SUMMARIES = {
    "changed": "no longer sounds as surveyed, though it seems to stand where it did; it is being learnt again",
    "gone": "is no longer heard",
    "back": "fits the map again",
    "mobile": "moves about, and is left out",
    "learnt": "has been learnt, and is in use",
    "surveyed": "has been surveyed again",
    "trust": "is trusted by the operator",
    "ignore": "is ignored by the operator",
    "forget": "is back as surveyed, with all that was found about it forgotten",
    "relearn": "is being learnt again at the operator's request",
}


def position_at(squares: Array, frame: Frame, texts: Mapping[int, str]) -> Position | None:
    """To a decimetre: it is an estimate."""
    if not len(squares):
        return None
    east, north = float(squares["east"][0]), float(squares["north"][0])
    labels = [texts.get(int(squares[name][0])) for name in ("floor", "building", "room")]
    if squares["room"][0]:
        return position_of(math.nan, math.nan, math.nan, math.nan, *labels)
    if frame == Frame.WGS84:
        return position_of(math.nan, math.nan, round(north, 6), round(east, 6), *labels)
    return position_of(round(east, 1), round(north, 1), math.nan, math.nan, *labels)


def positions_of(status: Status, frame: Frame, texts: Mapping[int, str]) -> tuple[Position | None, Position | None]:
    """Old and new. What may be somebody's phone has neither."""
    if status.state in (State.MOBILE, State.NEW):
        return None, None
    known, was, now = status.known_position, *(position_at(each, frame, texts) for each in (status.was, status.now))
    # An inventory may give only a floor, or coordinates in the other frame.
    comparable = distance_m(known, was) is not None
    return known if status.moves == 1 and (comparable or not was) else was, now


def distance_m(one: Position | None, other: Position | None) -> float | None:
    if one and other and one.x_m is not None and other.x_m is not None:
        return math.dist((one.x_m, one.y_m or 0), (other.x_m, other.y_m or 0))
    if one and other and one.lat is not None and other.lat is not None:
        return separation_m(one.lat, one.lon or 0.0, other.lat, other.lon or 0.0)
    return None


def described(
    decision: Decision, status: Status, frame: Frame, texts: Mapping[int, str],
    by: Literal["traffic", "survey", "operator"],
) -> Change:  # fmt: skip
    old, new = positions_of(status, frame, texts) if decision.kind in ("moved", "learnt") else (None, None)
    if decision.kind == "moved":
        far_m = distance_m(old, new)
        summary = "moved" + (f" about {far_m:,.0f} m" if far_m and far_m >= 1 else "")
        summary += "".join(f" {word} {_words(at)}" for word, at in (("from", old), ("to", new)) if at)
    elif decision.kind == "power":
        summary = f"is {abs(status.offset_db):.0f} dB {'louder' if status.offset_db > 0 else 'quieter'} than surveyed"
        summary = f"{summary}, which is corrected" if status.offset_db else "is back at its surveyed power"
    else:
        summary = _SUMMARIES[decision.kind]
    summary = f"{status.name or status.id} {summary}."
    return Change(
        moment(decision.time_us), status.id, status.name, decision.kind, decision.state, by, summary, old, new
    )


def _words(at: Position) -> str:
    parts = [at.place, at.building, at.floor and f"floor {at.floor}"]
    if at.x_m is not None:
        parts.insert(0, f"x {at.x_m:.0f} m, y {at.y_m:.0f} m")
    if at.lat is not None:
        parts.insert(0, f"{at.lat:.4f}, {at.lon:.4f}")
    return f"({', '.join(filter(None, parts))})"
