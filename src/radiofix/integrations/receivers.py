"""Fixed receivers hear a tag; their reports become the tag's scans, with each receiver in the place of a beacon.

Reports reach any worker of any server. The one that holds a lease merges them, and the others hand theirs over.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean, median
from time import monotonic
from typing import NamedTuple

from cachetools import TTLCache
from msgspec.structs import replace as replace_fields

from radiofix.errors import NotFoundError, RateLimitError
from radiofix.formats.json_values import FAINTEST_DBM
from radiofix.formats.vendors.ichnaea import NO_LEVEL
from radiofix.formats.vendors.receivers import Advertisement, identities
from radiofix.integrations.fleets import require_gateway
from radiofix.integrations.unread_counts import count_refusal, count_unread
from radiofix.model.decoder import Notes
from radiofix.model.records import from_records, moment
from radiofix.model.structs import MAX_READINGS, Reading, Scan
from radiofix.runtime import locate_requests
from radiofix.runtime.station_deliveries import offer
from radiofix.runtime.worker import Worker
from radiofix.schemas.protocols import TagStation
from radiofix.service import Database
from radiofix.service.access.callers import Caller, changing_access, holders_of
from radiofix.service.stations.pairings import add_station
from radiofix.service.surveys.lessons import learn
from radiofix.store import Row, accounts, clock, devices, protocols
from radiofix.store.operations.leases import Lease
from radiofix.store.protocols import TagLevel

PROTOCOL = "Receivers"
NOT_ENROLLED = "reports of devices that are not enrolled tags"
MERGE_S = 1.0
# Receivers do not report in step, so a level stands this long unless a newer one comes.
HELD_S = 5.0
# That of a slower one stands for so many of its intervals. ESPresense's is 5 s, and a gateway's may be a minute.
_HELD_INTERVALS, _LONGEST_HELD_S = 2.5, 180.0
_TIMES_KEPT = 4
_MAX_WAITING, _TAGS = 200_000, 200_000
# One receiver is enough. The fix goes only to the asset's readers, so a report cannot look up a stranger's beacon.
_OWN_RECEIVERS = locate_requests.TRACKED._replace(own_receivers=True)


class _Level(NamedTuple):
    rssi_dbm: float
    times_s: tuple[float, ...]  # of its receiver's latest reports of the tag

    def stands(self, now_s: float) -> bool:
        interval_s = median([later - earlier for earlier, later in pairwise(self.times_s)] or [0])
        return now_s - self.times_s[-1] < max(HELD_S, _HELD_INTERVALS * interval_s)


class _Tag(NamedTuple):
    since_s: float
    heard: dict[str, _Level]  # by receiver


class Receivers:
    """One for each worker. It runs on the event loop."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._lease, self._merging_until_s = worker, Lease("receivers", HELD_S), 0.0
        self._enrolled: Mapping[str, str] = {}
        self._assets: dict[str, str] = {}
        self._waiting: list[TagLevel] = []
        self._tags: TTLCache[str, _Tag] = TTLCache(_TAGS, _LONGEST_HELD_S)

    def report(self, caller: Caller, reports: Iterable[tuple[str, Advertisement]]) -> int:
        """Each with its receiver. Returns how many were of enrolled tags.

        The others, which may be of anyone's phone, are only counted.
        """
        require_gateway(caller)
        if (enrolled := self._worker.directory.tags) is not self._enrolled:
            self._enrolled, self._assets = enrolled, {identities(tag)[0]: asset for tag, asset in enrolled.items()}
        if len(self._waiting) >= _MAX_WAITING:
            raise RateLimitError("reports come faster than they can be merged")
        levels, notes = [], Notes()
        for receiver, (names, rssi_dbm) in reports:
            asset = next(filter(None, map(self._assets.get, names)), None)
            if not asset or caller.device not in (None, asset):
                notes[NOT_ENROLLED] += 1
            elif rssi_dbm is None or not FAINTEST_DBM <= rssi_dbm < 0:
                notes[NO_LEVEL] += 1
            else:
                levels.append(TagLevel(asset, caller.key_id or 0, receiver, rssi_dbm))
        count_unread(self._worker, PROTOCOL, notes)
        self._waiting += levels
        return len(levels)

    async def merge(self) -> None:
        own, self._waiting = self._waiting, []
        if not own and monotonic() > self._merging_until_s:
            return
        levels, callers, lessons = await asyncio.to_thread(self._exchange, own)
        by_asset, by_key = defaultdict[str, list[TagLevel]](list), defaultdict[int, list[Scan]](list)
        for level in levels:
            if level.key_id in callers:
                by_asset[level.asset].append(level)
        merged = {asset: self._scan(asset, its) for asset, its in by_asset.items()}
        for asset, its in by_asset.items():
            scan = merged[asset]
            by_key[max(its, key=lambda each: each.rssi_dbm).key_id].append(scan)
            for key_id in {each.key_id for each in its}:
                await offer(self._worker, callers[key_id], asset, scan)
        for key_id, scans in by_key.items():
            try:
                await self._locate(callers[key_id], scans)
            except (NotFoundError, RateLimitError) as error:  # the asset has just gone, or the key is over its limit
                count_refusal(self._worker, PROTOCOL, error, len(scans))
        if lessons := [each for each in lessons if each.asset in merged]:
            await asyncio.to_thread(learn, self._worker.database, lessons, merged)

    async def _locate(self, caller: Caller, scans: list[Scan]) -> None:
        """Where no spot fits, a silent receiver may be switched off, and then its silence says nothing."""
        fixes = await locate_requests.locate(self._worker, caller, from_records(scans), _OWN_RECEIVERS)
        refused = [scan for scan, fix in zip(scans, fixes, strict=True) if fix.reason == "outside_survey"]
        if again := [replace_fields(scan, partial=True) for scan in refused if not scan.partial]:
            await locate_requests.locate(
                self._worker, caller, from_records(again), _OWN_RECEIVERS._replace(observed=False)
            )

    def _exchange(self, own: list[TagLevel]) -> tuple[list[TagLevel], dict[int, Caller], Sequence[Row]]:
        """Everyone's levels, their keys and the running lessons; or none, if another worker is the one to merge."""
        database, now_us = self._worker.database, clock.now_us()
        if not own:
            with database.read() as connection:
                if not protocols.levels_wait(connection):
                    return [], {}, []
        with database.write() as connection:
            if not self._lease.hold(connection):
                protocols.hand_over_levels(connection, own, now_us + int(HELD_S * 1e6))
                return [], {}, []
            self._merging_until_s = monotonic() + HELD_S + MERGE_S
            levels = own + protocols.take_levels(connection, now_us)
            callers = holders_of(connection, {each.key_id for each in levels})
            return levels, callers, protocols.running_lessons(connection, now_us)

    def _scan(self, asset: str, levels: list[TagLevel]) -> Scan:
        now_s, fresh = monotonic(), defaultdict[str, list[float]](list)
        for level in levels:
            fresh[level.receiver].append(level.rssi_dbm)
        since_s, before = self._tags.get(asset) or (now_s, {})
        heard = {receiver: each for receiver, each in before.items() if now_s - each.times_s[-1] < _LONGEST_HELD_S}
        if not any(each.stands(now_s) for each in heard.values()):
            since_s = now_s
        for receiver, each in fresh.items():
            earlier_s = heard[receiver].times_s if receiver in heard else ()
            heard[receiver] = _Level(round(fmean(each), 1), (*earlier_s, now_s)[-_TIMES_KEPT:])
        self._tags[asset] = _Tag(since_s, heard)
        # A level that stands is the newest that its receiver can give, and must not be dropped as stale.
        readings = [
            Reading(name, each.rssi_dbm, round(min(now_s - each.times_s[-1], HELD_S), 1) or None)
            for name, each in heard.items()
            if each.stands(now_s)
        ]
        # At first, a silent receiver may only be slow to report.
        partial = now_s - since_s < HELD_S
        return Scan(time=moment(clock.now_us()), device=asset, ble=readings[:MAX_READINGS], partial=partial)


def pair_tag(database: Database, caller: Caller, wanted: TagStation) -> None:
    """As a station, a tag can be carried round to survey what the receivers hear of it."""
    caller.require("users")  # who manages assets; a tag's scans say where it is
    with changing_access(database) as connection:
        key, asset = accounts.key(connection, wanted.key), devices.named(connection, None, wanted.name)
        if not (key and key.user_id == caller.user_id and key.gateway):
            raise NotFoundError(f"you have no gateway key {wanted.key} - at `key`")
        if asset is None or asset.tag is None:
            raise NotFoundError(f"no asset with a tag is named {wanted.name!r} - at `name`")
        add_station(connection, replace(caller, key_id=wanted.key), wanted.name)
