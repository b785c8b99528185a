"""Giving traffic to the monitor: a file of it, or what a server's workers have sampled."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from radiofix.model.ids import Radio
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.radiomap.site_map import SiteMap
from radiofix.service import Database, Progress, no_progress
from radiofix.service.maps.stored_maps import Maps, TileReplacedError
from radiofix.service.monitor.sampler import Observed
from radiofix.service.monitor.stored_monitor import StoredMonitor, amending
from radiofix.store import clock, inventory, sites, statuses
from radiofix.util.arrays import Array, owners_of, rank_in_group

_SCANS_A_SAVE = 10_000
_SCANS_A_TURN = 1000  # of one site
_FILES_REMEMBERED = 1000
_CORE_SHARE = 0.1
_LONGEST_WAIT_S = 30.0
_CACHE_BYTES = 128 * 2**20


def observe(database: Database, name: str, scans: Scans, progress: Progress = no_progress) -> list[tuple[str, str]]:
    """As from the site's only user. Returns each kind of change that followed, with a sentence about it."""
    maps = Maps(database, name)
    maps.refresh(progress)
    with database.read() as connection:
        stored_monitor = StoredMonitor(connection, sites.get(connection, name))
    told, start = [], 0
    while start < len(scans):
        stored_monitor.monitor.site = maps.locator(name).site
        done = 0
        try:
            for done in stored_monitor.monitor.rounds(scans[start : start + _SCANS_A_SAVE], clock.now_us()):
                progress("Observing", start + done, len(scans))
        except TileReplacedError:
            maps.refresh(reload=True)
        start += done
        with database.write() as connection:
            told += stored_monitor.save(connection, sites.get(connection, name, lock=True))
    return told


class Outcome(NamedTuple):
    told: list[tuple[str, str]]
    scans: int  # that were not observed before
    foreign: int  # of those, how many heard no Wi-Fi or BLE transmitter of the survey


def observe_files(
    database: Database, name: str, files: Sequence[Scans], progress: Progress = no_progress, *, again: bool = False
) -> Outcome:
    """Unless `again`, what a file held when it was last observed is skipped.

    A replay would test each pattern on the scans that taught it, and show every old move once more.
    """
    with database.read() as connection:
        seen = [] if again else list(statuses.health_of(connection, sites.get(connection, name).id)[0].observed)
    parts, whole = [], list[int]()
    for scans in files:
        checksums = _checksums(scans)
        parts.append(scans[int(np.flatnonzero(np.isin(checksums, [0, *seen, *whole]))[-1]) :])
        whole.append(int(checksums[-1]))
    fresh = Scans.concatenate(parts)
    told = observe(database, name, fresh, progress)
    keys = fresh.readings["key"]
    with amending(database, name) as (connection, monitor):
        watched = np.unique(keys[(keys < Radio.CELL.first_key) | (keys >= Radio.CELL.end_key)]).tolist()
        surveyed = np.isin(keys, list(inventory.texts_of(connection, sites.get(connection, name), watched)))
        earlier = [each for each in monitor.health.observed if each not in whole]
        monitor.health.observed = (*earlier, *whole)[-_FILES_REMEMBERED:]
    return Outcome(told, len(fresh), len(fresh) - len(np.unique(owners_of(fresh.offsets)[surveyed])))


def _checksums(scans: Scans) -> Array:
    """Of the times and readings of the first 0, 1, 2… scans."""
    checksums, running = np.zeros(len(scans) + 1, np.int64), hashlib.blake2b(digest_size=8)
    keys, levels_dbm = scans.readings["key"], scans.readings["rssi_dbm"]
    for at, (first, end) in enumerate(pairwise(scans.offsets.tolist())):
        running.update(
            scans.rows["time_us"][at].tobytes() + keys[first:end].tobytes() + levels_dbm[first:end].tobytes()
        )
        checksums[at + 1] = int.from_bytes(running.digest(), signed=True)
    return checksums


class Watcher:
    """A server's monitor. After each turn it rests, so as to use a tenth of one core; the workers' queue is bounded."""

    def __init__(self, database: Database, waiting: Callable[[], Iterable[Observed]]) -> None:
        self._database, self._waiting = database, waiting
        self._maps = Maps(database, cache_bytes=_CACHE_BYTES, build=False)
        self._stored_monitors: dict[int, StoredMonitor] = {}
        self._pending: dict[str, tuple[float, list[Observed]]] = {}  # by site, with when the first of them came
        self._rested_s = 0.0
        self._warm = False

    def turn(self) -> None:
        if time.monotonic() < self._rested_s:
            return
        start_s, traffic = time.thread_time(), list(self._waiting())
        if not (traffic or self._pending):
            return
        self._maps.refresh()
        loaded = self._maps.loaded
        self._stored_monitors = {
            each.site.id: kept for each in loaded.values() if (kept := self._stored_monitors.get(each.site.id))
        }
        try:
            for each in self._with_sites(traffic):
                self._pending.setdefault(str(each.site), (time.monotonic(), []))[1].append(each)
            for name in [name for name in self._pending if name not in loaded or self._is_due(loaded[name].site)]:
                _, due = self._pending.pop(name)
                if name in loaded:
                    self._watch(loaded[name].site, loaded[name].locator.site, *_fair_sample(due))
        except TileReplacedError:
            self._maps.refresh(reload=True)
        busy_s = (time.thread_time() - start_s) * self._warm  # the first turn loads or compiles the kernels
        self._rested_s, self._warm = time.monotonic() + busy_s * (1 / _CORE_SHARE - 1), True

    def _with_sites(self, traffic: list[Observed]) -> Iterator[Observed]:
        """A scan that every site refused goes to the one that it is least unlike."""
        for each in traffic:
            if isinstance(each.site, str):
                yield each
                continue
            names = np.array(self._maps.locate(each.scans, each.site, Options(always=True)).labels("site"), object)
            yield from (each._replace(site=name, scans=each.scans[names == name]) for name in set(names) - {None})

    def _is_due(self, site: sites.Site) -> bool:
        """All recent scans are weighed anew each time, which a few more are not worth."""
        since_s, traffic = self._pending[site.name]
        windows = (
            stored_monitor.monitor.windows.values() if (stored_monitor := self._stored_monitors.get(site.id)) else ()
        )
        new, recent = sum(len(each.scans) for each in traffic), sum(len(each.scans) for each in windows)
        return time.monotonic() - since_s > _LONGEST_WAIT_S * (1 - 8 * new / (recent + 1))

    def _watch(self, site: sites.Site, site_map: SiteMap, scans: Scans, users: Array) -> None:
        with self._database.read() as connection:
            # Dropped if anything fails
            stored_monitor = self._stored_monitors.pop(site.id, None) or StoredMonitor(connection, site)
            stored_monitor.catch_up(connection)
        monitor, now_us = stored_monitor.monitor, clock.now_us()
        monitor.site = site_map
        monitor.observe(scans, now_us, users)
        with self._database.write() as connection:
            if (now := sites.find(connection, site.name, lock=True)) and now.id == site.id:
                stored_monitor.save(connection, now)
        self._stored_monitors[site.id] = stored_monitor


def _fair_sample(traffic: list[Observed]) -> tuple[Scans, Array]:
    """Users take turns, so that a flood crowds nobody out."""
    sizes = [len(each.scans) for each in traffic]
    users = np.repeat([each.user_id for each in traffic], sizes)
    shuffled = np.random.default_rng().permutation(len(users))
    turns = rank_in_group(np.unique(users, return_inverse=True)[1][shuffled])
    picked = np.sort(shuffled[np.argsort(turns, kind="stable")[:_SCANS_A_TURN]])
    items = np.repeat(np.arange(len(traffic)), sizes)
    wanted = np.unique(items[picked])
    scans = Scans.concatenate([traffic[at].scans for at in wanted])[
        np.flatnonzero(np.isin(items, wanted)).searchsorted(picked)
    ]
    return scans, users[picked]
