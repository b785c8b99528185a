"""Vehicles that are enrolled as assets: tracked by whatever they hear, and surveying wherever their fix is good."""

import asyncio
import dataclasses
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime

from cachetools import LRUCache
from msgspec.structs import replace

from radiofix.errors import ForbiddenError, NotFoundError
from radiofix.formats.vendors import ichnaea
from radiofix.formats.vendors.fleets import Message
from radiofix.integrations.geolocate import respelt
from radiofix.integrations.geosubmit import Batch, learn, named_site
from radiofix.integrations.unread_counts import count_unread
from radiofix.model.clocks import without_rollovers
from radiofix.model.decoder import Notes
from radiofix.model.frames import separation_m
from radiofix.model.records import from_records
from radiofix.model.scans import DAY_US, NO_TIME, Scans
from radiofix.model.structs import Gnss, Scan
from radiofix.runtime import locate_requests
from radiofix.runtime.worker import Worker
from radiofix.service.access.callers import Caller
from radiofix.store import clock

PROTOCOL = "Trackers"
# Stricter than for phones: a fleet passes again tomorrow.
WORST_FIX_M = 30.0
OLDEST_FIX_S = 2.0  # Traccar passes the last fix on as if it were good, and only its age tells
LEAST_STEP_M = 10.0
POOR_FIX = "reports of vehicles with no good fix"
STANDING = "reports of vehicles that stood still or repeated a fix"
TOO_MANY = "reports of vehicles that came faster than they could be stored"
NOT_ENROLLED = "messages of devices that are no asset of this key"
EMPTY = "messages with neither a fix nor a reading"
WRONG_CLOCK = "times that cannot be right, replaced by that of arrival"
_EARLIEST_US, _LATEST_US = -3650 * DAY_US, DAY_US  # from now
_WAITING_A_KEY, _VEHICLES = 20_000, 100_000


@dataclass
class _Waiting:
    reports: int = 0
    scans: list[Scan] = field(default_factory=list)
    skipped: Notes = field(default_factory=Notes)


class Fleet:
    """One for each worker. It runs on the event loop."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._waiting = defaultdict[Caller, _Waiting](_Waiting)
        self._last_learnt: LRUCache[str, Gnss] = LRUCache(_VEHICLES)
        self._fix_times: LRUCache[str, datetime | None] = LRUCache(_VEHICLES)
        self._refused: set[Caller] = set()

    async def report(self, caller: Caller, message: Message) -> bool:
        """False, and nothing is kept, if the device is no asset that this key speaks for."""
        worker = self._worker
        require_gateway(caller)
        enrolled = (name for name in message.names if name in worker.directory.assets and caller.device in (None, name))
        if not (asset := next(enrolled, None)):
            count_unread(worker, PROTOCOL, Notes({NOT_ENROLLED: 1}))
            return False
        if message.gnss and message.gnss.age_s and message.fix_time == self._fix_times.get(asset):
            message = message._replace(gnss=None)  # a copy: the tracker had no fix
        self._fix_times[asset] = message.fix_time
        query = ichnaea.query(message.item, notes := Notes())
        # Trackers send only their strongest few.
        scan = replace(respelt(worker.maps, caller, query.scan), time=message.time, gnss=message.gnss, partial=True)
        if not (scan.gnss or scan.wifi or scan.cell or scan.ble):
            notes[EMPTY] += 1
        scans = _dated(from_records([scan]), notes)
        count_unread(worker, PROTOCOL, notes)
        request = locate_requests.TRACKED._replace(device=asset, observed=query.measured)
        await locate_requests.locate(worker, caller, scans, request)
        if (scan.wifi or scan.cell) and caller.site_ids is not None and "contribute" in caller.scopes:
            self._consider(caller, asset, message)
        return True

    async def learn(self) -> None:
        """What has gathered is stored in one go: a write and a map for each report would not keep up."""
        waiting, self._waiting = self._waiting, defaultdict(_Waiting)
        for caller, each in waiting.items():
            try:
                if site := await asyncio.to_thread(named_site, self._worker.database, caller):
                    await learn(self._worker, caller, site, Batch(each.reports, from_records(each.scans), each.skipped))
            except (ForbiddenError, NotFoundError) as error:  # no tracker is waiting to be told
                if caller not in self._refused:
                    self._refused.add(caller)
                    self._worker.write_buffer.error(f"the vehicles of key {caller.key_id} survey nothing: {error}")

    def _consider(self, caller: Caller, asset: str, message: Message) -> None:
        waiting, fix, last = self._waiting[caller], message.gnss, self._last_learnt.get(asset)
        waiting.reports += 1
        if fix is None or (fix.accuracy_m or 0) > WORST_FIX_M or (fix.age_s or 0) > OLDEST_FIX_S:
            waiting.skipped[POOR_FIX] += 1
        elif last and separation_m(*map(float, (fix.lat, fix.lon, last.lat, last.lon))) < LEAST_STEP_M:
            waiting.skipped[STANDING] += 1
        elif len(waiting.scans) >= _WAITING_A_KEY:
            waiting.skipped[TOO_MANY] += 1
        else:
            self._last_learnt[asset] = fix
            if scan := ichnaea.report(message.item, waiting.skipped):
                waiting.scans.append(replace(respelt(self._worker.maps, caller, scan), partial=True))


def _dated(scan: Scans, notes: Notes) -> Scans:
    """A clock that was reset would otherwise make every later message a backlog, and the vehicle would stand still."""
    scan = without_rollovers(scan, now_us := clock.now_us())
    time_us = int(scan.rows["time_us"][0])
    if time_us == NO_TIME or _EARLIEST_US <= time_us - now_us <= _LATEST_US:
        return scan
    notes[WRONG_CLOCK] += 1
    undated = scan.rows.copy()
    undated["time_us"] = NO_TIME
    return dataclasses.replace(scan, rows=undated)


def require_gateway(caller: Caller) -> None:
    if not caller.gateway:
        raise ForbiddenError("this needs a gateway key, which speaks for assets")
    caller.require("locate")
