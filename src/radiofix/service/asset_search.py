"""Finding the assets that are shared with a caller: now, or as of a time in their history."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from radiofix.errors import InputError, NotFoundError
from radiofix.model.distances import distance_m
from radiofix.model.records import moment, time_us_of
from radiofix.model.structs import Fix, Position
from radiofix.positioning.visits import SILENCE_S
from radiofix.schemas.assets import Search
from radiofix.schemas.messages import Asset, Sighting
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.devices import latest_fix
from radiofix.service.history.points import heard_until_us, position_of
from radiofix.service.history.queries import shared_ids
from radiofix.service.history.retention import kept_since_us
from radiofix.service.site_access import usable_site
from radiofix.store import Connection, Row, clock, devices, history, visits

_NOWHERE = Position()


class _Seen(NamedTuple):
    site_id: int | None
    time_us: int
    fix: Fix


def find_assets(database: Database, caller: Caller, search: Search) -> list[Asset]:
    """In the order of enrolment, or of nearness."""
    with database.read() as connection:
        if search.site is not None:
            usable_site(connection, caller, search.site)
        origin = _origin(connection, caller, search)
        found = [each for each in _assets(connection, caller, search) if _matches(each, search, origin is None)]
    return found if origin is None else _nearest_first(found, origin)


def _assets(connection: Connection, caller: Caller, search: Search) -> Iterator[Asset]:
    ids, names = shared_ids(connection, caller, search.asset, search.kind), devices.site_names(connection)
    rows, when_us = devices.shared(connection, ids), clock.now_us()
    if search.at is None:
        seen = {
            id_: _Seen(site_id, time_us, devices.fix_in(fix, site_id, names))
            for id_, *_, fix, site_id, time_us in rows
            if fix is not None
        }
        inside = visits.open_visits(connection)
    else:
        if time_us_of(search.at) < kept_since_us(connection, when_us):
            raise InputError(
                f"history is kept only since {moment(kept_since_us(connection, when_us)):%Y-%m-%d %H:%M} UTC - at `at`"
            )
        when_us = min(when_us, time_us_of(search.at))
        history.use_indexes(connection)
        seen = _seen_at(connection, rows, when_us, names)
        inside = history.visits_at(connection, ids, when_us)
    places = defaultdict[tuple[int, int | None], list[str]](list)
    for visit in inside:
        places[visit.device_id, visit.site_id].append(visit.place)
    for id_, name, label, tag, kind, _, _, _ in rows:  # several times quicker than by name
        last = seen.get(id_)
        if last and caller.may_use(last.site_id) and (last.site_id is None or last.site_id in names):
            sighting, age_s = Sighting(moment(last.time_us), last.fix), max(when_us - last.time_us, 0) / 1e6
            its_places = sorted(places[id_, last.site_id])
            yield Asset(name, label, tag, sighting, kind, round(age_s, 1), age_s > SILENCE_S, its_places)
        else:
            yield Asset(name, label, tag, kind=kind, missing=True)


def _seen_at(connection: Connection, rows: Sequence[Row], time_us: int, names: Mapping[int, str]) -> dict[int, _Seen]:
    latest_us, seen = {row[0]: row[-1] for row in rows}, {}
    for id_, point in history.points_at(connection, list(latest_us), time_us).items():
        heard_us = min(time_us, heard_until_us(point, latest_us[id_]))
        fix = Fix("ok", site=names.get(point.site_id or 0), radius_m=point.radius_m, position=position_of(point))
        seen[id_] = _Seen(point.site_id, heard_us, fix)
    return seen


def _position(asset: Asset) -> Position:
    return (asset.latest and asset.latest.fix.position) or _NOWHERE


def _matches(asset: Asset, search: Search, by_floor: bool) -> bool:
    """An asset that is visiting no place, such as a missing one, counts as in the place of its last fix."""
    position, age_s = _position(asset), math.inf if asset.age_s is None else asset.age_s
    places = asset.places or [position.place or ""]
    if search.q:
        text = " ".join([asset.name, asset.label, asset.kind, asset.tag or "", *places]).casefold()
        if not all(word in text for word in search.q.casefold().split()):
            return False
    return (
        search.site in (None, asset.latest and asset.latest.fix.site)
        and search.place in (None, *places)
        and search.missing in (None, asset.missing)
        and (not by_floor or search.floor in (None, position.floor))
        and (search.min_age_s is None or age_s >= search.min_age_s)
        and (search.max_age_s is None or age_s <= search.max_age_s)
    )


def _origin(connection: Connection, caller: Caller, search: Search) -> Fix | None:
    try:
        point = Position(search.x_m, search.y_m, search.lat, search.lon)
    except ValueError as error:
        raise InputError(str(error)) from None
    if search.near is not None:
        if point != _NOWHERE:
            raise InputError("give a device or a point, not both - at `near`")
        caller.require("track")
        if (fix := latest_fix(connection, caller, search.near)) is None:
            raise NotFoundError(f"{search.near} has no recent fix")
        return fix
    if point == _NOWHERE:
        return None
    site = search.site
    if point.x_m is not None and site is None:
        usable = [name for id_, name in devices.site_names(connection).items() if caller.may_use(id_)]
        if len(usable) != 1:
            raise InputError("a point in metres needs its site - at `site`")
        (site,) = usable
    return Fix("ok", site=site, position=msgspec.structs.replace(point, floor=search.floor))


def _nearest_first(assets: Sequence[Asset], origin: Fix) -> list[Asset]:
    """Where there are only rooms, those in the same one come first."""
    here, ranked = origin.position or _NOWHERE, []
    for asset in assets:
        there = _position(asset)
        same_site = asset.latest is not None and origin.site in (None, asset.latest.fix.site)
        metres = distance_m(here, there if same_site else Position(lat=there.lat, lon=there.lon))
        same_floor = same_site and here.floor in (None, there.floor) and here.building in (None, there.building)
        rank = not same_floor, math.inf if metres is None else metres, here.place != there.place
        ranked.append((rank, msgspec.structs.replace(asset, distance_m=metres and round(metres, 2))))
    return [asset for _, asset in sorted(ranked, key=lambda each: each[0])]
