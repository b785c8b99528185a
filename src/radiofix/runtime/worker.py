"""What one serving process holds. None of it matters: it is a cache of the database, kept fresh by polling."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import NamedTuple

from radiofix.errors import RateLimitError, StoreError
from radiofix.runtime.batcher import Batcher
from radiofix.runtime.followed_devices import Trackers
from radiofix.runtime.periodic_jobs import PeriodicJobs
from radiofix.runtime.processes import SideProcess
from radiofix.runtime.served_maps import ServedMaps
from radiofix.runtime.settings import Settings
from radiofix.runtime.station_orders import OrderBoard
from radiofix.runtime.streams import Streams
from radiofix.runtime.thread_pools import ThreadPools, only_reading
from radiofix.runtime.write_buffer import WriteBuffer
from radiofix.schemas.messages import Event
from radiofix.service import Database
from radiofix.service.access.authentication import Authenticator, StoredCredentials
from radiofix.service.access.callers import ACCESS, EVENTS, RESTORES, Caller
from radiofix.service.access.limits import Buckets
from radiofix.service.events import (
    EVENT_LIFETIME_US,
    SCOPES_TO_LISTEN,
    Published,
    Shares,
    may_see,
    missed_rule_events,
    shares_of,
)
from radiofix.service.maps.tile_files import TileFiles
from radiofix.service.monitor.sampler import HAND_OVER_S, Inbox, Sampler
from radiofix.service.stations.measurements import ORDERS
from radiofix.store import Connection, Row, devices, events, history, sites, versions

MAX_STREAMS_A_USER = 100
_POLL_S, _MAP_POLL_S, _WRITE_FIXES_S, _WRITE_COUNTS_S = 0.1, 0.5, 0.02, 2.0
_RECHECK_S = 0.5
_KEY_BURST_S = 2


class Directory(NamedTuple):
    assets: Mapping[str, int]
    tags: Mapping[str, str]  # each enrolled BLE id's asset
    shares: Shares
    private_site_ids: frozenset[int]  # where one transmitter is enough
    asset_history: bool = False


class Worker:
    def __init__(self, settings: Settings, inbox: Inbox, *, apart: bool) -> None:
        self.settings = settings
        self.database = Database(settings.database)
        self.maps = self._coming_maps = ServedMaps(self.database)
        self.write_buffer = WriteBuffer(self.database)
        self.traffic = Sampler(inbox)
        self.side_process = SideProcess(self.database, settings.database, apart=apart)
        self.locating_threads = ThreadPoolExecutor(2, "locating")
        self.batcher = Batcher(self.locating_threads)
        self.buckets = Buckets()
        self.directory = Directory({}, {}, {}, frozenset())
        self.trackers = Trackers()
        self.orders = OrderBoard()
        self._authenticator: Authenticator = (settings.authenticator or StoredCredentials)(self.database)
        self._streams = Streams()
        self._polling = threading.Lock()
        self._versions: dict[str, int] | None = None
        self._last_event, self._polled_s = 0, -float("inf")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        self._loop.set_default_executor(ThreadPools())
        jobs = PeriodicJobs(self.write_buffer.error)
        try:
            await asyncio.to_thread(self._poll)
            jobs.every(_POLL_S, self._poll, "polling")  # at once, or slow maps would look like a silent database
            await asyncio.to_thread(self._refresh_maps)
            jobs.every(_MAP_POLL_S, self._refresh_maps, "loading maps")
            jobs.every(_WRITE_FIXES_S, self.write_buffer.write_due_fixes, "storing fixes")
            jobs.every(_WRITE_COUNTS_S, self.write_buffer.write_counts, "storing counts")
            self._hand_over()
            yield
        finally:
            await asyncio.to_thread(self._close, jobs)

    @property
    def silent_s(self) -> float:
        """How long ago the database last answered."""
        return monotonic() - self._polled_s

    def require_fresh(self) -> None:
        if monotonic() - self._polled_s > self.settings.grace_s:
            raise StoreError("the database has been silent for too long to trust what is cached")

    async def authenticate(self, authorization: bytes, address: str) -> Caller:
        self.require_fresh()
        return await self._authenticator.authenticate(authorization, address)

    def charge(self, caller: Caller, cost: int = 1) -> None:
        """Count requests or scans. A gateway has its own allowance; other keys share their account's."""
        settings = self.settings
        if caller.rate_per_s:
            self.buckets.take(("key", caller.key_id), caller.rate_per_s, 1 + caller.rate_per_s * _KEY_BURST_S, cost)
        if not caller.gateway:
            self.buckets.take(caller.user_id, settings.rate_per_s, settings.burst, cost)
        elif not caller.rate_per_s:
            self.buckets.take(("key", caller.key_id), settings.gateway_rate_per_s, settings.burst, cost)

    def catch_up(self) -> None:
        """Blocks until this worker reflects everything committed so far."""
        self._poll()
        self._refresh_maps()

    async def listen(
        self, identify: Callable[[], Awaitable[Caller]], after_id: int | None = None
    ) -> AsyncGenerator[Event | None]:
        """The events that a caller may see; None at the start and when idle. Raises once they lose the right.

        With `after_id`, the rules' events that followed that one come first.
        """
        caller = await identify()
        if self._streams.count(caller.user_id) >= MAX_STREAMS_A_USER:
            raise RateLimitError(f"an account may have {MAX_STREAMS_A_USER} streams open")
        with self._streams.listening(caller) as listener:
            news, missed, told_id = None, deque[Published](), 0
            if after_id is not None:
                only_reading.set(True)
                found, told_id = await asyncio.to_thread(missed_rule_events, self.database, caller, after_id)
                missed.extend(found)
            while True:
                listener.caller = caller = await identify()
                caller.require(*SCOPES_TO_LISTEN)
                yield news.event if news and may_see(caller, self.directory.shares, news) else None
                news = missed.popleft() if missed else await listener.next(told_id, _RECHECK_S)

    def _refresh_maps(self) -> None:
        """After a restore, the old maps answer until the new ones are loaded."""
        (coming := self._coming_maps).refresh()
        if coming is self._coming_maps:
            self.maps = coming

    def _tile_files(self, current: Mapping[str, int]) -> TileFiles | None:
        folder = self.settings.tile_folder
        return TileFiles(folder / str(current.get(RESTORES, 0))) if folder else None

    def _poll(self) -> None:
        with self._polling, self.database.read() as connection:
            started_s, before, now = monotonic(), self._versions, versions.current(connection)
            if before is None or before.get(RESTORES) != now.get(RESTORES):
                # A restored database may give other tiles the same signatures.
                if before is not None and (files := self._tile_files(before)):
                    files.clear()
                self._coming_maps = ServedMaps(self.database, self._tile_files(now))
            if before is None or before.get(ACCESS) != now.get(ACCESS):
                self._authenticator.forget()
                self.directory = _directory(connection)
                self.orders.load_stations(connection)
            if before is None or before.get(ORDERS) != now.get(ORDERS):
                self.orders.load_orders(connection)
                self._loop.call_soon_threadsafe(self.orders.wake)
            changed = before is None or before.get(EVENTS) != now.get(EVENTS)
            if changed and (found := events.after(connection, self._last_event)):
                self._last_event = found[-1].id
                self._loop.call_soon_threadsafe(self._receive, found)
            self._versions, self._polled_s = now, started_s

    def _receive(self, found: Sequence[Row]) -> None:
        for row in found:
            if row.state is not None:
                self.trackers.keep(row.tracker, row.expires_us - EVENT_LIFETIME_US, row.state)
        if self._streams:
            self._streams.deliver(found, self.directory.shares)

    def _hand_over(self) -> None:
        outcome, count = self.traffic.hand_over()
        self.write_buffer.counts["observed_scans", outcome] += count
        self.trackers.expire()
        self._loop.call_later(HAND_OVER_S, self._hand_over)

    def _close(self, jobs: PeriodicJobs) -> None:
        jobs.stop()
        with suppress(StoreError):
            self.write_buffer.write_fixes()
            self.write_buffer.write_counts()
        self.side_process.close()
        self.locating_threads.shutdown()
        self.database.close()


def _directory(connection: Connection) -> Directory:
    assets = devices.assets(connection)
    return Directory(
        {row.name: row.id for row in assets},
        {row.tag: row.name for row in assets if row.tag},
        shares_of(connection),
        sites.single_transmitter_ids(connection),
        history.days(connection) > 0,
    )
