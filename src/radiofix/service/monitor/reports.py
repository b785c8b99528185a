"""What a site knows about its transmitters: their states, their history, and where to survey again."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from radiofix.model.fixes import Verdict, position_of
from radiofix.model.ids import IDENTIFY, Radio
from radiofix.model.records import to_datetime
from radiofix.model.scans import NO_TIME, Frame
from radiofix.model.structs import Position
from radiofix.monitor.descriptions import distance_m, positions_of
from radiofix.monitor.status import State, Status
from radiofix.schemas.accounts import Page
from radiofix.schemas.transmitters import Area, Change, Health, Transmitter
from radiofix.service import Database
from radiofix.service.monitor.sightings import kept_sightings
from radiofix.store import inventory, sites, statuses
from radiofix.store.survey import replacements
from radiofix.util.arrays import Array

_AREA_M = {Frame.LOCAL: 20.0, Frame.WGS84: 100.0}
_MOST_AREAS, _MOST_SPOTS = 20, 1000


def list_transmitters(database: Database, name: str) -> list[Transmitter]:
    """Everything that the survey heard, and all that the monitor follows."""
    return page_of_transmitters(database, name).items


def page_of_transmitters(
    database: Database, name: str, *, changed: bool = False, cursor: int | None = None, limit: int | None = None
) -> Page[Transmitter]:
    """By radio and id. Only those on the page are described."""
    with database.read() as connection:
        site = sites.get(connection, name)
        (sightings, texts), known = kept_sightings(connection, site), statuses.since(connection, site.id)
        if any(each.moves for each in known.values()):  # to a floor that only the inventory names, maybe
            texts = {**inventory.in_map(connection, site).texts, **texts}
    rows_of = dict(zip(sightings["key"].tolist(), range(len(sightings)), strict=True))

    def described(key: int) -> Transmitter:
        seen = sightings[rows_of[key]] if key in rows_of else None
        return _transmitter(known.get(key) or Status(key), seen, site.frame, texts)

    keys = rows_of.keys() | {key for key, each in known.items() if not each.surveyed or each.corrects or each.claimed}
    keys -= _other_radios({key: known[key] for key in keys - rows_of.keys()})
    if changed:
        keys = {key for key in keys & known.keys() if described(key).changed}
    ordered = sorted(keys, key=lambda key: (Radio.of_key(key).label, texts[key] if key in texts else known[key].id))
    end = len(ordered) if limit is None else (cursor or 0) + limit
    return Page([described(key) for key in ordered[cursor or 0 : end]], end if end < len(ordered) else None)


def _other_radios(unsurveyed: Mapping[int, Status]) -> set[int]:
    """A line of the inventory that names no radio has a status on each. One stands for it, until another is heard."""
    by_id: dict[str, list[Status]] = defaultdict(list)
    for _, status in sorted(unsurveyed.items()):
        by_id[status.id].append(status)
    spare = set()
    for own in by_id.values():
        silent = [each.key for each in own if each.last_seen_us is None]
        spare.update(silent[len(silent) == len(own) :])
    return spare


def history(database: Database, name: str, of: str | None, cursor: int | None, limit: int) -> Page[Change]:
    """Newest first."""
    with database.read() as connection:
        site, keys = sites.get(connection, name), None
        if of is not None:
            named = [each.key for each in statuses.since(connection, site.id).values() if of in (each.name, each.group)]
            keys = [*named, *(IDENTIFY[radio](of)[0] for radio in Radio)]
        return statuses.page_of_changes(connection, site.id, keys, cursor, limit)


def health(database: Database, name: str) -> Health:
    transmitters = list_transmitters(database, name)
    with database.read() as connection:
        site = sites.get(connection, name)
        health = statuses.health_of(connection, site.id)[0]
        known, set_aside = statuses.since(connection, site.id).values(), replacements.held_back(connection, site.id)
    scans = health.believed + health.doubted
    changed = [
        each for each in transmitters if each.pattern not in ("surveyed", "listed") and each.state not in _NO_HELP
    ]
    spots = [[at for at in (each.old_position or each.strongest_at, each.new_position) if at] for each in changed]
    return Health(
        health.alarm(known),
        round(health.believed / scans, 3) if scans else None,
        dict(Counter(each.state for each in transmitters).most_common()),
        _areas(spots[:_MOST_SPOTS], _AREA_M.get(site.frame, 0.0)),
        sorted(each.id for each in known if each.unconfirmed),
        set_aside,
    )


_NO_HELP = (State.MOBILE, State.IGNORED, State.NEW)


def _areas(spots: list[list[Position]], radius_m: float) -> list[Area]:
    """Gathers the places that transmitters have left or come to. Those with the most come first."""
    areas: list[tuple[Position, set[int]]] = []
    for number, at in ((number, at) for number, own in enumerate(spots) for at in own):
        for middle, members in areas:
            apart_m = distance_m(middle, at)
            near = middle.place == at.place if apart_m is None else apart_m <= radius_m
            if near and (middle.building, middle.floor) == (at.building, at.floor):
                members.add(number)
                break
        else:
            areas.append((at, {number}))
    found = [Area(at, None if distance_m(at, at) is None else radius_m, len(members)) for at, members in areas]
    return sorted(found, key=lambda area: -area.transmitters)[:_MOST_AREAS]


def _transmitter(status: Status, seen: Array | None, frame: Frame, texts: Mapping[int, str]) -> Transmitter:
    times_us = [each for each in (status.first_seen_us, status.last_seen_us) if each is not None]
    from_survey: dict[str, Any] = {"ssid": status.ssid}
    if seen is not None:
        east, north, none = float(seen["east"]), float(seen["north"]), math.nan
        coordinates = (none, none, north, east) if seen["frame"] == Frame.WGS84 else (east, north, none, none)
        at = position_of(*coordinates, *(texts.get(int(seen[name])) for name in ("floor", "building", "place")))
        from_survey = {
            "ssid": texts.get(int(seen["ssid"])),
            "scans": int(seen["scans"]),
            "strongest_dbm": round(float(seen["rssi_dbm"]), 1),
            "strongest_at": None if status.state is State.MOBILE else at,
        }
        times_us += [] if seen["last_us"] == NO_TIME else [int(seen["first_us"]), int(seen["last_us"])]
    old, new = positions_of(status, frame, texts)
    moved_m = distance_m(old, new)
    listed = seen is None and status.surveyed and status.known_position is not None
    in_use = status.verdict == Verdict.USED and (
        seen is not None or listed or len(status.pattern) or status.predecessor
    )
    pattern: Any = "inherited" if status.predecessor else "learnt" if len(status.pattern) else "surveyed"
    pattern = "listed" if listed and pattern == "surveyed" else pattern
    # One sighting may be of a passing phone. Traffic that hears it in a later hour, or a second scan, bears it out.
    once = seen is not None and seen["scans"] == 1 and status.first_seen_us == status.last_seen_us
    unproved = once and status.state is State.TRUSTED and not (status.pinned or status.corrects)
    return Transmitter(
        id=texts.get(status.key, status.id),
        radio=Radio.of_key(status.key).label,
        state=(State.NEW if unproved else status.state).value,
        moves=status.moves,
        name=status.name,
        group=status.group,
        pinned=status.pinned,
        evidence=round(max(status.evidence, 0.0), 1),
        squares=int(np.count_nonzero(status.squares["evidence"])),
        offset_db=status.offset_db,
        pattern=pattern if in_use else None,
        replaces=texts.get(status.predecessor),
        moved_at=to_datetime(status.moved_us[-1]) if status.moved_us else None,
        old_position=old,
        new_position=new,
        moved_m=moved_m and round(moved_m, 1),
        known_position=status.known_position,
        first_seen=to_datetime(min(times_us, default=NO_TIME)),
        last_seen=to_datetime(max(times_us, default=NO_TIME)),
        **from_survey,
    )
