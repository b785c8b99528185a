"""What a worker writes in batches, off the request path: followed fixes, counters and its own errors."""

import asyncio
import threading
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

import msgspec

from radiofix.errors import StoreError
from radiofix.model.records import moment
from radiofix.model.scans import Scans
from radiofix.model.structs import Fix
from radiofix.runtime.periodic_jobs import log
from radiofix.schemas.messages import Event
from radiofix.service import Database
from radiofix.service.access.callers import EVENTS, Caller, caller_of
from radiofix.service.devices import LATEST_LIFETIME_S
from radiofix.service.events import Published, publish
from radiofix.service.history.points import AssetFix, keep_fixes
from radiofix.service.operations.logs import record_error
from radiofix.service.operations.metrics import Series
from radiofix.service.refusals import keep_refusals
from radiofix.service.visits import Heard, follow_visits
from radiofix.store import Connection, accounts, devices, versions
from radiofix.store.operations import logs

MAX_DEVICES_A_USER = 1000
# A fix that another worker's overtook on the way here is still streamed.
_OVERTAKEN_US = 2 * 10**6
_PENDING_FIXES = 100_000
_PENDING_ERRORS = 100
_COUNTING_WAIT_S = 1.0
# A write costs as much as tracking thirty scans, so fixes that nobody waits for are written no more often.
_UNHURRIED_S = 0.1
# Once a fix has waited this long for the database, readers go on without it.
_READERS_WAIT_S = 10.0


class Report(NamedTuple):
    """One fix of a followed device. `tracker` and `state` let another worker carry on its track."""

    caller: Caller
    device: str
    asset_id: int | None
    time_us: int
    received_us: int
    site_id: int | None
    fix: Fix
    tracker: str | None
    state: bytes | None
    query: tuple[Scans, int] | None = None  # a batch, and which of it gave the fix


class WriteBuffer:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Only ever added to, and by one thread at a time for each series, so that counting needs no lock.
        self.counts: defaultdict[Series, float] = defaultdict(float)
        self._counted: dict[Series, float] = {}
        self._errors: deque[str] = deque(maxlen=_PENDING_ERRORS)
        self._reports: list[Report] = []
        self._written: Future[None] = Future()
        self._unstored: dict[Future[None], float] = {}  # the batches being written and gathered, and when each began
        self._due_s = 0.0
        self._handing, self._counting = threading.Lock(), threading.Lock()

    def error(self, message: str) -> None:
        log.error("%s", message)
        self.counts["errors",] += 1
        self._errors.append(message)

    def report(self, reports: Sequence[Report]) -> Future[None]:
        """The result comes when they are stored."""
        with self._handing:
            if len(self._reports) >= _PENDING_FIXES:
                raise StoreError("the database is not keeping up with followed devices")
            self._reports += reports
            self._unstored.setdefault(self._written, monotonic())
            return self._written

    async def store(self, reports: Sequence[Report]) -> None:
        await self._hurried(self.report(reports))

    async def stored(self) -> None:
        """Wait for the fixes reported so far, so that whoever was answered can read or erase theirs."""
        with self._handing:
            unstored = self._unstored.copy()
        with suppress(Exception):  # a failure is the writer's to report
            for written, since_s in unstored.items():
                async with asyncio.timeout(since_s + _READERS_WAIT_S - monotonic()):
                    await self._hurried(written)

    def _hurried(self, written: Future[None]) -> asyncio.Future[None]:
        with self._handing:
            if written is self._written:
                self._due_s = 0.0
        return asyncio.shield(asyncio.wrap_future(written))

    def write_due_fixes(self) -> None:
        if monotonic() >= self._due_s:
            self.write_fixes()

    def write_fixes(self) -> None:
        with self._handing:
            if not self._reports:
                return
            reports, written, self._reports, self._written = self._reports, self._written, [], Future()
            self._due_s = monotonic() + _UNHURRIED_S
        try:
            with self._database.write() as connection:
                _store(connection, reports)
        except BaseException as error:
            written.set_exception(error)
            raise
        finally:
            with self._handing:
                del self._unstored[written]
        written.set_result(None)

    def write_counts(self) -> None:
        if not self._counting.acquire(timeout=_COUNTING_WAIT_S):
            return  # another thread is waiting for the database, and callers must not pile up behind it
        try:
            counts, errors = self.counts.copy(), len(self._errors)
            added = {key: more for key, value in counts.items() if (more := value - self._counted.get(key, 0))}
            if added:
                with self._database.write() as connection:
                    logs.add_counts(connection, added)
                    for message in list(self._errors)[:errors]:
                        record_error(connection, message)
                self._counted = counts
                for _ in range(errors):
                    self._errors.popleft()
        finally:
            self._counting.release()


def _store(connection: Connection, reports: Sequence[Report]) -> None:
    versions.advance(connection, EVENTS)  # from here on no one else changes a device, its owner or its latest fix
    known = list(_with_devices(connection, reports))
    refused = [(report, device_id) for report, device_id, _ in known if report.fix.status != "ok"]
    keep_refusals(connection, [(id_, each.received_us, each.fix.reason, _scan_of(each)) for each, id_ in refused])
    known = [each for each in known if each[0].fix.status == "ok"]
    latest_us = {row.device_id: row.time_us for row in devices.latest(connection, [each[1] for each in known])}
    heard = [
        Heard(device_id, _owner_of(each), each.device, each.site_id, each.time_us, each.fix)
        for each, device_id, _ in known
    ]
    changes = follow_visits(connection, heard, latest_us)
    # Other workers need only each track's newest state.
    newest_of_track = {each.tracker: each for each, _, _ in sorted(known, key=lambda each: each[0].received_us)}
    news, stamps_us, points, of_assets, newest = [], [], [], [], {}
    for (report, device_id, history_days), its_changes in zip(known, changes, strict=True):
        row = {"device_id": device_id, "time_us": report.time_us, "site_id": report.site_id}
        row["fix"] = msgspec.json.encode(report.fix)  # type: ignore[assignment]
        expires_us = report.received_us + (history_days * 86_400 or LATEST_LIFETIME_S) * 10**6
        if history_days:
            points.append(row | {"stored_us": report.received_us, "expires_us": expires_us})
        before_us = latest_us.get(device_id, report.time_us)
        if report.asset_id:
            of_assets.append(AssetFix(device_id, report.site_id, report.time_us, report.fix, before_us))
        if report.time_us >= before_us:  # a backlog does not move a device into the past
            latest_us[device_id] = report.time_us
            newest[device_id] = row | {"expires_us": None if report.asset_id else expires_us}, report
        if report.time_us >= before_us - _OVERTAKEN_US:
            for each in (_news(report, device_id, with_state=report is newest_of_track[report.tracker]), *its_changes):
                news.append(each)
                stamps_us.append(report.received_us)
    last = [row | {"scan": _scan_of(report), "received_us": report.received_us} for row, report in newest.values()]
    devices.add_fixes(connection, points, last)
    keep_fixes(connection, of_assets)
    publish(connection, news, stamps_us)


def _scan_of(report: Report) -> bytes | None:
    if report.asset_id or report.query is None:
        return None
    queries, at = report.query
    return msgspec.json.encode(next(iter(queries if len(queries) == 1 else queries[at])))


def _with_devices(connection: Connection, reports: Sequence[Report]) -> Iterator[tuple[Report, int, int]]:
    """Each report with its device's id and days of history, unless its asset is gone or its owner erased it."""
    assets = devices.existing(connection, [each.asset_id for each in reports if each.asset_id])
    users = accounts.users_by_id(connection, [each.caller.user_id for each in reports if not each.asset_id])
    people = {user.id: (caller_of(user), user.history_days) for user in users.values()}
    own = defaultdict[int, dict[str, int]](dict)
    for row in devices.owned_by(connection, users):
        own[row.user_id][row.name] = row.id
    for report in reports:
        if report.asset_id:
            if report.asset_id in assets:
                yield report, report.asset_id, 0
        elif (user_id := report.caller.user_id) in people:
            (owner, history_days), ids = people[user_id], own[user_id]
            if report.caller.erased_since(owner, report.device):
                continue
            if report.device not in ids and len(ids) < MAX_DEVICES_A_USER:
                ids[report.device] = devices.add(connection, user_id, report.device)
            if report.device in ids:
                yield report, ids[report.device], history_days


def _owner_of(report: Report) -> int | None:
    return None if report.asset_id else report.caller.user_id


def _news(report: Report, device_id: int, *, with_state: bool) -> Published:
    device, asset = (None, report.device) if report.asset_id else (report.device, None)
    event = Event("fix", moment(report.time_us), device, asset, fix=report.fix)
    return Published(
        event, report.site_id, device_id, _owner_of(report), report.tracker, report.state if with_state else None
    )
