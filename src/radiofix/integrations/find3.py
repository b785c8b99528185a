"""FIND3's fingerprints: learnt, classified, and kept as their device's latest."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial

import msgspec
from cachetools import TTLCache
from msgspec.structs import replace

from radiofix.errors import AuthenticationError, ConflictError, InputError
from radiofix.formats.vendors.find3 import Classified
from radiofix.integrations.find3_families import holders_by_digest, plain_name
from radiofix.model.records import from_records, moment
from radiofix.model.structs import Fix, Scan
from radiofix.runtime import locate_requests
from radiofix.runtime.station_deliveries import offer
from radiofix.runtime.worker import Directory, Worker
from radiofix.runtime.write_buffer import MAX_DEVICES_A_USER
from radiofix.schemas.messages import Event
from radiofix.service import Database
from radiofix.service.access.authentication import network_of
from radiofix.service.access.callers import EVENTS, Caller, caller_of, changing_access
from radiofix.service.access.users import digest_of
from radiofix.service.devices import LATEST_LIFETIME_S
from radiofix.service.events import Published, publish
from radiofix.service.site_access import usable_names
from radiofix.service.stations.pairings import add_station
from radiofix.service.surveys.contributions import contribute
from radiofix.store import accounts, clock, devices, protocols, versions

_EVENT = "fingerprint"
_NEW_NAMES_PER_S, _NEW_NAMES_AT_ONCE = 0.1, 20
_REMEMBERED, _REMEMBERED_S, _PAIRING_AGAIN_S = 100_000, 86_400, 60
_NOT_ASKED = Fix("no_fix", "not_scanned")


class Find3:
    """One for each worker. It runs on the event loop."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._loading = worker, asyncio.Lock()
        self._as_of: Directory | None = None
        self._holders: dict[bytes, Caller] = {}
        self._tried: TTLCache[tuple[str, bytes], bool] = TTLCache(_REMEMBERED, _REMEMBERED_S)
        self._offered: TTLCache[tuple[int | None, str], bool] = TTLCache(_REMEMBERED, _PAIRING_AGAIN_S)

    async def identify(self, family: str | None, address: str) -> Caller:
        """An address may try only so many names, right or wrong. Repeating one is free, as a device must."""
        self._worker.require_fresh()
        tried = network_of(address), digest_of(plain_name(family or ""))
        if tried not in self._tried:
            self.charge_a_name(tried[0])
        self._tried[tried] = True
        async with self._loading:
            if (directory := self._worker.directory) is not self._as_of:  # a new one comes with each change of access
                self._holders = await asyncio.to_thread(holders_by_digest, self._worker.database)
                self._as_of = directory
        if not (caller := self._holders.get(tried[1])):
            raise AuthenticationError("no such family; add one in the web app, or with `radiofix family add`")
        return caller

    def charge_a_name(self, who: str | int) -> None:
        self._worker.buckets.take(("family", who), _NEW_NAMES_PER_S, _NEW_NAMES_AT_ONCE)

    async def take(self, caller: Caller, scan: Scan, *, classify: bool = True) -> Classified:
        """A scan that names its place is stored durably on return."""
        worker, device, now = self._worker, scan.device, moment(clock.now_us())
        if not device or not device.isprintable():
            raise InputError("a fingerprint needs the name of its device - at `d`")
        if not (scan.wifi or scan.ble or scan.cell):
            raise InputError("a fingerprint needs at least one reading - at `s`")
        fix, live = _NOT_ASKED, replace(scan, time=now, position=None)  # an ESP's clock is off by its time zone
        if classify:
            await self._pair(caller, device)
            await offer(worker, caller, device, live)
            if "locate" in caller.scopes:
                (fix,) = await locate_requests.locate(worker, caller, from_records([live]), locate_requests.TRACKED)
        if scan.position:
            site = await asyncio.to_thread(_learn, worker.database, caller, replace(scan, time=scan.time or now))
            if fix is _NOT_ASKED:
                locate_requests.observe(worker, caller, site, from_records([live]))
        classified = Classified(scan, fix, now)
        if classify and "track" in caller.scopes:
            await asyncio.to_thread(_keep, worker.database, caller, device, classified)
        return classified

    async def listen(self, family: str, address: str) -> AsyncGenerator[Classified]:
        """Each device's latest, and then every new one. Raises once the family is gone."""
        identify = partial(self.identify, family, address)
        caller = await identify()
        async with aclosing(self._worker.listen(identify)) as events:
            await anext(events)
            sent = {}
            for classified in await asyncio.to_thread(latest, self._worker.database, caller):
                sent[classified.scan.device] = classified.received
                yield classified
            async for event in events:
                if event and family_of(event) == caller.key_id and event.time > sent.get(event.device, moment(0)):
                    yield classified_of(event)

    async def _pair(self, caller: Caller, device: str) -> None:
        """Each device becomes a station of its owner, so that the web app can survey with it."""
        which = caller.key_id, device
        if which not in self._worker.orders.station_ids and which not in self._offered:
            self._offered[which] = True
            with suppress(ConflictError):  # the name is another station's
                await asyncio.to_thread(_add_station, self._worker, caller, device)


def family_of(event: Event) -> int:
    """Its key, or 0 for an event of another type."""
    return int(event.data["family"]) if event.type == _EVENT and event.data else 0


def classified_of(event: Event) -> Classified:
    return msgspec.convert((event.data or {})["classified"], Classified)


def latest(database: Database, caller: Caller) -> list[Classified]:
    with database.read() as connection:
        found = protocols.fingerprints_of(connection, caller.key_id, clock.now_us())
    return [msgspec.json.decode(each, type=Classified) for each in found if "track" in caller.scopes]


def _add_station(worker: Worker, caller: Caller, device: str) -> None:
    with changing_access(worker.database) as connection:
        add_station(connection, caller, device)
    worker.catch_up()


def _learn(database: Database, caller: Caller, scan: Scan) -> str:
    """A day's scans of one place by one device are one import, so a wrong label can be undone. Returns the site."""
    assert scan.position
    with database.read() as connection:
        names = usable_names(connection, caller)
    if not names:
        raise AuthenticationError("this family's site has been deleted")
    source = f"FIND3 {scan.device}: {scan.position.place}"
    contribute(database, caller, names[0], from_records([scan]), source, pooled=True)
    return names[0]


def _keep(database: Database, caller: Caller, name: str, classified: Classified) -> None:
    """For as long as a latest fix, and erased with it."""
    with database.write() as connection:
        versions.advance(connection, EVENTS)  # no one else now adds or erases a device
        user = accounts.user(connection, caller.user_id)
        if not user or caller.erased_since(caller_of(user), name):
            return
        if not (device_id := devices.ids_of(connection, caller.user_id, [name], MAX_DEVICES_A_USER).get(name)):
            return
        expires_us = clock.now_us() + LATEST_LIFETIME_S * 10**6
        protocols.keep_fingerprint(connection, device_id, caller.key_id, msgspec.json.encode(classified), expires_us)
        event = Event(_EVENT, classified.received, name, data={"family": caller.key_id, "classified": classified})
        publish(connection, [Published(event, min(caller.site_ids or (), default=None), device_id, caller.user_id)])
