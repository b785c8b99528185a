"""Events reach every worker's streams, and the webhooks of those who may see them, through the database."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from radiofix.model.records import moment
from radiofix.schemas.accounts import Scope
from radiofix.schemas.messages import Event
from radiofix.service import Database
from radiofix.service.access.callers import EVENTS, Caller, caller_of
from radiofix.store import Connection, Row, accounts, clock, devices, events, versions, webhooks
from radiofix.store.operations import logs
from radiofix.store.sites import Site

EVENT_LIFETIME_US = 20 * 10**6
RULE_LIFETIME_US = 3600 * 10**6  # so that a stream or a broker that was away still gets it
DELIVERY_LIFETIME_US = 86_400 * 10**6
SCOPES_TO_LISTEN: tuple[Scope, ...] = ("track", "assets", "survey")
REFRESH, RULE = "refresh", "rule"

# The assets that each user, or one key of theirs, may read.
Shares = Mapping[tuple[int, int | None], set[int]]


class Published(NamedTuple):
    """An event about a user's device, an asset (no user), or a site (no device). A rule's has its owner."""

    event: Event
    site_id: int | None
    device_id: int | None = None
    user_id: int | None = None
    tracker: str | None = None
    state: bytes | None = None


def may_see(caller: Caller, shares: Shares, about: Published) -> bool:
    """The one rule for streams and webhooks."""
    if about.event.type == REFRESH:
        return about.user_id in (None, caller.user_id)
    if not caller.may_use(about.site_id):
        return False
    if about.event.type == RULE:
        return about.user_id == caller.user_id and "assets" in caller.scopes and caller.device is None
    if about.device_id is None:
        return "survey" in caller.scopes
    if about.user_id is not None:
        own = about.user_id == caller.user_id and caller.device in (None, about.event.device)
        return own and "track" in caller.scopes
    if caller.device not in (None, about.event.asset):
        return False
    holders = (caller.user_id, None), (caller.user_id, caller.key_id)
    return "assets" in caller.scopes and any(about.device_id in shares.get(holder, ()) for holder in holders)


def shares_of(connection: Connection, asset_ids: Iterable[int] | None = None) -> Shares:
    shares: dict[tuple[int, int | None], set[int]] = {}
    for row in devices.shares(connection, asset_ids):
        shares.setdefault((row.user_id, row.key_id), set()).add(row.device_id)
    return shares


def announce(connection: Connection, site: Site, kind: str, changes: Sequence[dict[str, Any]]) -> None:
    """Tell a site's surveyors, once this transaction commits. Each change is counted under its `state`, if any."""
    now = moment(clock.now_us())
    publish(connection, [Published(Event(kind, now, site=site.name, data=data), site.id) for data in changes])
    for data in changes:
        logs.add_counts(connection, {("events", kind, site.name, str(data.get("state", ""))): 1})


def ask_to_refresh(connection: Connection, user_ids: Iterable[int | None] = (None,)) -> None:
    """Tell these users' streams, or by default everyone's, that positions they were sent may no longer stand."""
    now = moment(clock.now_us())
    publish(connection, [Published(Event(REFRESH, now), None, user_id=each) for each in set(user_ids)])


def publish(connection: Connection, news: Sequence[Published], stamps_us: Sequence[int] | None = None) -> None:
    versions.advance(connection, EVENTS)  # so that events commit in the order of their ids, and a poll misses none
    now_us = clock.now_us()
    encoded = [msgspec.json.encode(each.event) for each in news]
    values = [
        each._asdict() | {"event": text, "expires_us": stamp_us + _lifetime_us(each.event)}
        for each, text, stamp_us in zip(news, encoded, stamps_us or [now_us] * len(news), strict=True)
    ]
    events.add(connection, values)
    # A person's position never leaves by webhook.
    shared = [
        (each, text)
        for each, text in zip(news, encoded, strict=True)
        if each.event.type == RULE or (each.user_id is None and each.event.type != REFRESH)
    ]
    if not shared or not (hooks := webhooks.all_webhooks(connection)):
        return
    shares = shares_of(connection, [each.device_id for each, _ in shared if each.device_id])
    for hook in hooks:
        key = hook.key_id and accounts.key(connection, hook.key_id)
        owner, types = caller_of(accounts.user(connection, hook.user_id), key), hook.types.split()
        wanted = [
            (each.device_id, text)
            for each, text in shared
            if (not types or each.event.type in types) and may_see(owner, shares, each)
        ]
        webhooks.enqueue(connection, hook.id, wanted, now_us + DELIVERY_LIFETIME_US)


def _lifetime_us(event: Event) -> int:
    return RULE_LIFETIME_US if event.type == RULE else EVENT_LIFETIME_US


def published(row: Row) -> Published:
    event = msgspec.json.decode(row.event, type=Event)
    if event.type == RULE:
        event = msgspec.structs.replace(event, id=row.id)
    return Published(event, row.site_id, row.device_id, row.user_id)


def missed_rule_events(database: Database, caller: Caller, after_id: int) -> tuple[list[Published], int]:
    """Those that are still kept, and the id up to which there are no others."""
    with database.read() as connection:
        found, last_id = events.of_users_after(connection, after_id, [caller.user_id], with_ownerless=False)
    return [each for each in map(published, found) if each.event.type == RULE], last_id
