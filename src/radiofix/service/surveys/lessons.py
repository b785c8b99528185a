"""Teaching a room with a tag: for a while, what the receivers hear of the tag is a survey of that room."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from radiofix.errors import InputError, NotFoundError
from radiofix.model.records import from_records, moment
from radiofix.model.structs import Position, Scan
from radiofix.schemas.accounts import Page
from radiofix.schemas.protocols import Lesson, NewLesson
from radiofix.service import Database
from radiofix.service.access.callers import Caller, caller_of
from radiofix.service.operations.logs import audit
from radiofix.service.site_access import usable_names, usable_site
from radiofix.service.sites import check_name
from radiofix.service.surveys.contributions import contribute
from radiofix.store import Connection, Row, accounts, clock, devices, protocols, sites
from radiofix.store.database import OpenTransaction


def start_lesson(database: Database, caller: Caller, wanted: NewLesson) -> Lesson:
    """It replaces the tag's earlier lesson, and makes the site if that is new."""
    caller.require("survey")
    with database.write() as connection:
        asset = devices.named(connection, None, wanted.asset)
        if not (asset and asset.tag and _may_see(connection, caller, asset.id)):
            raise NotFoundError(f"no asset with a tag, and shared with you, is named {wanted.asset!r} - at `asset`")
        site, ends_us = _site(connection, caller, wanted.site), clock.now_us() + wanted.duration_s * 10**6
        protocols.put_lesson(connection, asset.id, caller.user_id, site.id, wanted.place, ends_us)
        audit(connection, caller, "survey.teach", site.name, f"{wanted.place}, with {asset.name}")
    return Lesson(asset.name, site.name, wanted.place, moment(ends_us), wanted.duration_s, 0)


def list_lessons(database: Database, caller: Caller) -> Page[Lesson]:
    """The latest lesson of each tag that the caller taught with."""
    with database.read() as connection:
        found, now_us = protocols.lessons_of(connection, caller.user_id), clock.now_us()
    return Page([_shown(row, now_us) for row in found if caller.may_use(row.site_id)])


def stop_lesson(database: Database, caller: Caller, asset: str) -> None:
    """What it has taught stays."""
    with database.write() as connection:
        own = (row for row in protocols.lessons_of(connection, caller.user_id) if caller.may_use(row.site_id))
        if not (lesson := next((row for row in own if row.asset == asset), None)):
            raise NotFoundError(f"you have taught no room with {asset!r}")
        protocols.change_lesson(connection, lesson.device_id, ends_us=min(lesson.ends_us, clock.now_us()))


def learn(database: Database, lessons: Iterable[Row], scans: Mapping[str, Scan]) -> None:
    """`scans` are by asset. A room's scans of one day make one import, which can be undone."""
    for lesson in lessons:
        with database.write() as connection:
            teacher = caller_of(accounts.user(connection, lesson.user_id))
            if "survey" in teacher.scopes and _may_see(connection, teacher, lesson.device_id):
                scan = replace(scans[lesson.asset], position=Position(place=lesson.place))
                source = f"{lesson.place}, taught with a tag"
                contribute(OpenTransaction(connection), teacher, lesson.site, from_records([scan]), source, pooled=True)
                protocols.change_lesson(connection, lesson.device_id, scans=lesson.scans + 1)


def _may_see(connection: Connection, caller: Caller, asset_id: int) -> bool:
    """A tag's scans say where it is. Whoever manages assets could share it with themselves."""
    holders = (caller.user_id, None), (caller.user_id, caller.key_id)
    shared = any((each.user_id, each.key_id) in holders for each in devices.shares(connection, [asset_id]))
    return "users" in caller.scopes or (shared and "assets" in caller.scopes)


def _site(connection: Connection, caller: Caller, name: str | None) -> sites.Site:
    if name is None:
        if len(names := usable_names(connection, caller)) != 1:
            raise InputError(f"there are {len(names)} sites, so name the one that has this room - at `site`")
        name = names[0]
    if caller.site_ids is not None:
        return usable_site(connection, caller, name)
    check_name(name)
    return sites.create(connection, name)


def _shown(row: Row, now_us: int) -> Lesson:
    left_s = round(max(row.ends_us - now_us, 0) / 1e6, 1)
    return Lesson(row.asset, row.site, row.place, moment(row.ends_us), left_s, row.scans)
