"""From stored events to the broker, for one connection. Positions are never retained there."""

import asyncio
from collections.abc import Iterator
from time import monotonic
from typing import NamedTuple

import aiomqtt
import msgspec

from radiofix.integrations import find3
from radiofix.integrations.mqtt.consent import LEASE, Member, members_of
from radiofix.integrations.mqtt.subjects import (
    AWAY,
    ENTITIES,
    PRESENCE,
    SENSOR,
    TRACKER,
    Subject,
    attributes_of,
    place_of,
    presence_of,
)
from radiofix.model.structs import Fix
from radiofix.runtime.mqtt_broker import Broker, topic_part
from radiofix.service import Database
from radiofix.service.access.callers import ACCESS
from radiofix.service.events import RULE, Published, Shares, may_see, published, shares_of
from radiofix.service.visits import current_places
from radiofix.store import Connection, clock, devices, events, versions
from radiofix.store.operations import leases

_POLL_S = 0.1
_EVENTS_AT_ONCE = 1000
# Home Assistant subscribes to an entity's topics some time after its discovery, and no position is retained for it.
_REPEAT_AFTER_S = (2.0, 10.0, 30.0)


class LeaseLostError(Exception):
    """Another server has taken over."""


class _Presence(NamedTuple):
    fix: Fix
    visited: str | None
    away_at_s: float


class _Turn(NamedTuple):
    news: list[tuple[Member, Published]]
    subjects: dict[Subject, _Presence | None] | None  # all that may be published, if that can have changed
    places: dict[int, str]  # that the devices in the news are visiting
    more: bool


class Publisher:
    def __init__(self, client: aiomqtt.Client, broker: Broker, database: Database, lease: leases.Lease) -> None:
        self._client, self._broker, self._database, self._lease = client, broker, database, lease
        self.members: dict[str, Member] = {}
        self._shares: Shares = {}
        self._access: int | None = None
        self._last_event: int | None = None
        self._announced: set[str] = set()  # on this connection
        self._retained: set[str] = set()  # from before it
        self._present: dict[Subject, _Presence] = {}
        self._repeats_s: dict[Subject, list[float]] = {}  # when each is next shown again
        self._repeat_places = True

    def found_retained(self, topic: str) -> None:
        """A discovery topic of ours. It is cleared if its consent was withdrawn while nobody was connected."""
        self._retained.add(topic)
        self._access = None

    def greet(self) -> None:
        """Home Assistant has started, and knows no one's place or position."""
        self._repeat_places = True

    async def turn(self) -> None:
        repeat_places, self._repeat_places = self._repeat_places, False
        found = await asyncio.to_thread(self._read, repeat_places)
        if found.subjects is not None:
            await self._review(found.subjects, repeat_places)
        for member, news in found.news:
            await self._publish(member, news, found.places.get(news.device_id or 0))
        if any(news.event.id for _, news in found.news):
            await asyncio.to_thread(self._claim, self._last_event)
        for subject in [each for each, presence in self._present.items() if presence.away_at_s <= monotonic()]:
            del self._present[subject]
            await self._show(subject)
        for subject in [each for each, due_s in self._repeats_s.items() if due_s[0] <= monotonic()]:
            if later_s := self._repeats_s.pop(subject)[1:]:
                self._repeats_s[subject] = later_s
            await self._show(subject)
        await asyncio.sleep(0 if found.more else _POLL_S)

    def _read(self, review: bool) -> _Turn:
        """Consent and events come from one view, so that nothing is published once it has been withdrawn."""
        with self._database.read() as connection:
            subjects, access = None, versions.current(connection).get(ACCESS, 0)
            if review or access != self._access:
                self._access = access
                self.members, self._shares = members_of(connection), shares_of(connection)
                subjects = dict(self._subjects(connection))
            if self._last_event is None:
                self._last_event = ((lease := leases.running(connection, LEASE)) and lease.progress) or 0
            people = {
                each.caller.user_id: each
                for each in self.members.values()
                if each.consent.publish or each.consent.assets
            }
            watchers = [each for each in self.members.values() if each.consent.assets]
            found, self._last_event = events.of_users_after(
                connection, self._last_event, list(people), with_ownerless=bool(watchers), limit=_EVENTS_AT_ONCE
            )
            news = [
                (member, each)
                for each in map(published, found)
                for member in ([people[each.user_id]] if each.user_id else watchers)
                if _allowed(member, each) and may_see(member.caller, self._shares, each)
            ]
            places = current_places(connection, {each.device_id or 0 for _, each in news}) if news else {}
        if news:  # claimed first, so that whoever takes over repeats none; but a rule's event is better twice than lost
            self._claim(next((each.event.id - 1 for _, each in news if each.event.id), self._last_event))
        return _Turn(news, subjects, places, len(found) == _EVENTS_AT_ONCE)

    def _claim(self, event_id: int | None) -> None:
        with self._database.write() as connection:
            if not self._lease.hold(connection, progress=event_id):
                raise LeaseLostError

    def _subjects(self, connection: Connection) -> Iterator[tuple[Subject, _Presence | None]]:
        """Each with its fix, unless it is away."""
        for user, (caller, consent, _, _) in self.members.items():
            for kind, allowed in (
                ("devices", consent.publish and "track" in caller.scopes),
                ("assets", consent.assets),
            ):
                seen = devices.last_seen(connection, caller.user_id, shared=kind == "assets") if allowed else ()
                owned = (
                    devices.assets(connection) if kind == "assets" else devices.owned_by(connection, [caller.user_id])
                )
                ids = {row.name: row.id for row in owned}
                places = current_places(connection, [ids[row.name] for row in seen])
                for name, fix, time_us in seen:
                    left_s, presence = consent.away_s - (clock.now_us() - (time_us or 0)) / 1e6, None
                    if left_s > 0:
                        presence = _Presence(
                            msgspec.json.decode(fix, type=Fix), places.get(ids[name]), monotonic() + left_s
                        )
                    yield Subject(user, kind, name), presence

    async def _review(self, subjects: dict[Subject, _Presence | None], repeat_places: bool) -> None:
        allowed = {each.discovery_topic(self._broker, kind) for each in subjects for kind in ENTITIES}
        for topic in (self._announced | self._retained) - allowed:
            self._announced.discard(topic)
            self._retained.discard(topic)
            await self._client.publish(topic, b"", qos=1, retain=True)
        self._present = {each: presence for each, presence in self._present.items() if each in subjects}
        self._repeats_s = {each: due_s for each, due_s in self._repeats_s.items() if each in subjects}
        for subject, stored in subjects.items() if repeat_places else ():
            if presence := self._present.get(subject) or stored:
                self._present[subject] = presence
            await self._show(subject)

    async def _publish(self, member: Member, news: Published, visited: str | None) -> None:
        event, broker, send = news.event, self._broker, self._client.publish
        subject = Subject(member.caller.name, "assets" if event.asset else "devices", event.asset or event.device or "")
        if family := member.topics.get(find3.family_of(event)):
            frame = find3.classified_of(event).frame(family)
            await send(f"{family}/location/{topic_part(subject.name)}", msgspec.json.encode(frame))
        elif event.type == RULE:
            await send(
                f"{broker.prefix}/{topic_part(subject.user)}/rules/{topic_part(event.rule or '')}",
                msgspec.json.encode(event),
                qos=1,
            )
        elif event.type in ("enter", "leave"):
            await send(subject.topic(broker, "visit"), msgspec.json.encode(event), qos=1)
        elif event.type == "fix" and event.fix:
            self._present[subject] = _Presence(event.fix, visited, monotonic() + member.consent.away_s)
            await send(subject.topic(broker, "fix"), msgspec.json.encode(event))
            await self._show(subject)

    async def _show(self, subject: Subject) -> None:
        """All that Home Assistant needs of one subject."""
        broker, send, presence = self._broker, self._client.publish, self._present.get(subject)
        place = place_of(presence.fix, presence.visited) if presence else AWAY
        if presence:
            attributes = attributes_of(presence.fix)
            for component in (SENSOR, TRACKER if attributes else PRESENCE):
                if (topic := subject.discovery_topic(broker, component)) not in self._announced:
                    self._announced.add(topic)
                    self._repeats_s[subject] = [monotonic() + after_s for after_s in _REPEAT_AFTER_S]
                    await send(topic, msgspec.json.encode(subject.discovery(broker, component)), qos=1, retain=True)
            if attributes:
                await send(subject.topic(broker, "attributes"), msgspec.json.encode(attributes))
        if (topic := subject.discovery_topic(broker, PRESENCE)) in self._announced or topic in self._retained:
            await send(subject.topic(broker, PRESENCE), msgspec.json.encode(presence_of(place)))
        await send(subject.topic(broker, "place"), place)


def _allowed(member: Member, news: Published) -> bool:
    if news.event.type == RULE or news.user_id is None:
        return member.consent.assets and bool(news.device_id or news.user_id)
    return member.consent.publish and bool(news.device_id)
