"""Rules tell their owner about the assets that are shared with them. No person's device ever counts.

Entering and leaving are announced in the transaction that stores them. What lasts (a stay, a count, silence) is
announced in the transaction that stores it as an alert, so once, however many servers look and whenever they restart.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from radiofix.errors import ConflictError, ForbiddenError, NotFoundError
from radiofix.model.records import moment, time_us_of
from radiofix.schemas.accounts import Page
from radiofix.schemas.messages import Event
from radiofix.schemas.rules import NewRule, Rule
from radiofix.service import Database
from radiofix.service.access.callers import EVENTS, Caller
from radiofix.service.events import RULE, Published, publish
from radiofix.service.fieldwork.places import require_place
from radiofix.service.operations.logs import audit
from radiofix.service.site_access import usable_site
from radiofix.store import Connection, Row, devices, versions, visits
from radiofix.store.visits import OpenVisit, Watched

MAX_RULES_A_USER = 1000
_CONDITIONS = {"enter": ("entered",), "leave": ("left", "stayed")}  # that an event can meet
_LASTING = ("stayed", "too_few", "too_many", "not_heard")

# By rule and occurrence, each with a way to make its event.
_Occurrences = dict[tuple[int, str], partial[Published]]


def add_rule(database: Database, caller: Caller, wanted: NewRule) -> Rule:
    """It belongs to the account, and outlasts the key that made it."""
    _require_every_asset(caller)
    caller.require_lasting("add a rule")
    if caller.site_ids is not None and not wanted.site:
        raise ForbiddenError("a key that is limited to sites must name one - at `site`")
    with database.write() as connection:
        site = usable_site(connection, caller, wanted.site) if wanted.site else None
        if site and wanted.place:
            require_place(connection, site, wanted.place)
        shared = visits.watched_assets(connection, [caller.user_id])[caller.user_id]
        if wanted.asset and wanted.asset not in {each.name for each in shared.values()}:
            raise NotFoundError(f"no asset named {wanted.asset!r} is shared with you - at `asset`")
        if len(visits.rules_of(connection, caller.user_id)) >= MAX_RULES_A_USER:
            raise ConflictError(f"an account may have {MAX_RULES_A_USER:,} rules")
        row = visits.add_rule(
            connection, user_id=caller.user_id, site_id=site and site.id, name=wanted.name, condition=wanted.when,
            place=wanted.place, kind=wanted.kind, asset=wanted.asset, duration_s=wanted.duration_s,
            threshold=wanted.count,
        )  # fmt: skip
        audit(connection, caller, "rule.add", f"rule {row.id}", wanted.name)
    return _shown(row, wanted.site, 0)


def list_rules(database: Database, caller: Caller) -> Page[Rule]:
    with database.read() as connection:
        found, names = _own(connection, caller), devices.site_names(connection)
        alerts = Counter(rule_id for rule_id, _ in visits.alerts_of(connection, [row.id for row in found]))
    return Page([_shown(row, names.get(row.site_id), alerts[row.id]) for row in found])


def remove_rule(database: Database, caller: Caller, rule_id: int) -> None:
    with database.write() as connection:
        versions.advance(connection, EVENTS)  # it is not being checked meanwhile
        if rule_id not in [row.id for row in _own(connection, caller)]:
            raise NotFoundError(f"you have no rule {rule_id}")
        visits.remove_rule(connection, rule_id)
        audit(connection, caller, "rule.remove", f"rule {rule_id}")


def alerts_about(connection: Connection, changes: Sequence[Published]) -> list[list[Published]]:
    """What each `enter` or `leave` sets off."""
    asset_ids = list({each.device_id or 0 for each in changes if each.user_id is None})
    if not (rules := visits.rules_in_force(connection, ("entered", "left", "stayed")) if asset_ids else ()):
        return [[] for _ in changes]
    assets, by_place = visits.watched_assets(connection, [rule.user_id for rule in rules], asset_ids), defaultdict(list)
    for rule in rules:
        by_place[rule.place].append(rule)

    def set_off(change: Published) -> Iterator[Published]:
        event = change.event
        for rule in (*by_place[None], *by_place[event.place]):
            asset = assets[rule.user_id].get(change.device_id or 0)
            if not (asset and rule.condition in _CONDITIONS[event.type] and _covers(rule, asset, change.site_id)):
                continue
            if rule.condition != "stayed":
                yield _alert(rule, event, change.site_id, asset)
                continue
            # A backlog can begin and end a long stay between two checks.
            entered_us = time_us_of(event.entered)
            told = rule.id, _stay(rule, asset, entered_us, event.place)
            due_us = entered_us + rule.duration_s * 10**6
            if due_us <= time_us_of(event.time) and told not in visits.alerts_of(connection, [rule.id]):
                yield _alert(rule, replace(event, time=moment(due_us), data=None), change.site_id, asset)

    return [list(set_off(each)) for each in changes]


def check_rules(database: Database, now_us: int) -> None:
    """Announce what has begun to last, and forget what is over."""
    with database.read() as connection:  # an idle server writes nothing
        lasting, told = _lasting(connection, now_us)
    if lasting.keys() != told:
        with database.write() as connection:
            versions.advance(connection, EVENTS)
            lasting, told = _lasting(connection, now_us)
            begun = sorted(lasting.keys() - told)
            visits.change_alerts(connection, begun, told - lasting.keys())
            publish(connection, [lasting[each]() for each in begun])


def _lasting(connection: Connection, now_us: int) -> tuple[_Occurrences, set[tuple[int, str]]]:
    """The occurrences that last now, and those that have been announced."""
    if not (rules := visits.rules_in_force(connection, _LASTING)):
        return {}, set()
    names, told = devices.site_names(connection), visits.alerts_of(connection, [rule.id for rule in rules])
    assets = visits.watched_assets(connection, [rule.user_id for rule in rules])
    by_place = defaultdict[str | None, list[OpenVisit]](list)
    for visit in visits.open_visits(connection):
        by_place[None].append(visit)
        by_place[visit.place].append(visit)
    found: _Occurrences = {}
    for rule in rules:
        watched = assets[rule.user_id]
        present = [
            (visit, asset)
            for visit in (() if rule.condition == "not_heard" else by_place[rule.place])
            if (asset := watched.get(visit.device_id)) and _covers(rule, asset, visit.site_id)
        ]
        if rule.condition == "not_heard":
            found |= _silences(rule, watched, names, now_us)
        elif rule.condition == "stayed":
            found |= _stays(rule, present, names, now_us, told)
        elif len(present) < rule.threshold if rule.condition == "too_few" else len(present) > rule.threshold:
            event = Event(
                RULE, moment(now_us), site=names[rule.site_id], place=rule.place, data={"count": len(present)}
            )
            found[rule.id, ""] = partial(_alert, rule, event, rule.site_id, None)
    return found, told


def _silences(rule: Row, watched: Mapping[int, Watched], names: Mapping[int, str], now_us: int) -> _Occurrences:
    found: _Occurrences = {}
    since_us = now_us - rule.duration_s * 10**6
    for asset in watched.values():
        if asset.arrival_us <= since_us and asset.time_us is not None and _covers(rule, asset, asset.site_id):
            due_us = asset.arrival_us + rule.duration_s * 10**6
            event = Event(
                RULE, moment(due_us), site=names.get(asset.site_id or 0), data={"heard": moment(asset.time_us)}
            )
            found[rule.id, f"{asset.id} {asset.arrival_us}"] = partial(_alert, rule, event, asset.site_id, asset)
    return found


def _stays(
    rule: Row,
    present: Sequence[tuple[OpenVisit, Watched]],
    names: Mapping[int, str],
    now_us: int,
    told: set[tuple[int, str]],
) -> _Occurrences:
    found: _Occurrences = {}
    for visit, asset in present:
        key, due_us = (
            (rule.id, _stay(rule, asset, visit.entered_us, visit.place)),
            visit.entered_us + rule.duration_s * 10**6,
        )
        # By the asset's own clock, which has run on since its last fix. That estimate can step back.
        if key in told or due_us <= (asset.time_us or 0) + now_us - asset.arrival_us:
            event = Event(
                RULE, moment(due_us), site=names[visit.site_id], place=visit.place, entered=moment(visit.entered_us)
            )
            found[key] = partial(_alert, rule, event, visit.site_id, asset)
    return found


def _stay(rule: Row, asset: Watched, entered_us: int, place: str | None) -> str:
    """Names an occurrence. Where the rule has the place, a new name for that makes no new occurrence."""
    return f"{asset.id} {entered_us} {'' if rule.place else place}"


def _covers(rule: Row, asset: Watched, site_id: int | None) -> bool:
    return rule.site_id in (None, site_id) and rule.kind in (None, asset.kind) and rule.asset in (None, asset.name)


def _alert(rule: Row, about: Event, site_id: int | None, asset: Watched | None) -> Published:
    data: dict[str, Any] = {"rule_id": rule.id, "when": rule.condition, **(about.data or {})}
    event = replace(about, type=RULE, rule=rule.name, asset=asset.name if asset else None, data=data)
    return Published(event, site_id, asset.id if asset else None, rule.user_id)


def _require_every_asset(caller: Caller) -> None:
    if caller.device:
        raise ForbiddenError("a key that is limited to a device has no rules")


def _own(connection: Connection, caller: Caller) -> list[Row]:
    _require_every_asset(caller)
    return [row for row in visits.rules_of(connection, caller.user_id) if caller.may_use(row.site_id)]


def _shown(row: Row, site: str | None, alerts: int) -> Rule:
    filters = site, row.place, row.kind, row.asset
    return Rule(row.name, row.condition, *filters, row.duration_s, row.threshold, id=row.id, alerts=alerts)
