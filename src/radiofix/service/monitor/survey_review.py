"""New surveys as evidence: each is compared with the map as it was, before the map takes it in."""

from collections.abc import MutableMapping
from contextlib import suppress
from functools import cache

import numpy as np

from radiofix.model.ids import Radio
from radiofix.model.scans import Frame, Scans
from radiofix.monitor.monitor import RADIOS, Monitor
from radiofix.monitor.status import State
from radiofix.radiomap.map_format import MAP_FORMAT
from radiofix.radiomap.site_map import SiteMap
from radiofix.service import Progress, no_progress
from radiofix.service.maps.rebuilds import rebuild
from radiofix.service.maps.stored_maps import Maps, TileReplacedError
from radiofix.service.monitor.lists import enforce_lists
from radiofix.service.monitor.scan_screen import screen
from radiofix.service.monitor.stored_monitor import StoredMonitor
from radiofix.store import Connection, clock, sites, statuses
from radiofix.store.database import Transactions
from radiofix.store.survey import removals, replacements, surveys
from radiofix.util.arrays import owners_of

_MOST_SCANS = 3000  # of one import
_MOST_IMPORTS = 20
_CACHE_BYTES = 128 * 2**20
# Beyond a campus, tiles are searched for what travelled with the surveyor only when traffic reaches them.
_MOST_TILES = 8
_LEAST_SCANS = 10  # fewer cannot show that anything travelled
# With less of its old survey left in the map than this, a transmitter is as good as surveyed anew.
_LEFT_SHARE = 0.2


# By site: what `absorb` had loaded. For a city, loading it again would take longer than the rebuild.
Kept = MutableMapping[tuple[int, str], tuple[StoredMonitor, Maps]]


def absorb(database: Transactions, name: str, progress: Progress = no_progress, kept: Kept | None = None) -> None:
    """Bring the monitor, and then the map, up to date with the site's imports."""
    while True:
        with suppress(TileReplacedError):  # by somebody else's import; the reviews so far are saved
            return _absorb(database, name, progress, kept)


def _absorb(database: Transactions, name: str, progress: Progress, kept: Kept | None) -> None:
    with database.read() as connection:
        site = sites.find(connection, name)
        if site is None:
            return
        health = statuses.health_of(connection, site.id)[0]
        fresh = surveys.uploads_after(connection, site.id, health.reviewed_import, health.awaited_imports)
        coming = surveys.being_stored(connection, site.id)
    if site.map_is_current and not fresh:
        return
    has_map, now_us = site.map_version and site.map_format == MAP_FORMAT, clock.now_us()

    @cache
    def loaded() -> tuple[StoredMonitor, Maps]:
        with database.read() as connection:
            held = kept.pop((site.id, name), None) if kept else None  # dropped if anything fails
            stored_monitor, maps = held or (
                StoredMonitor(connection, site),
                Maps(database, name, _CACHE_BYTES, build=False),
            )
            stored_monitor.catch_up(connection)
        if has_map:
            stored_monitor.monitor.site = _map_of(maps, name)
        return stored_monitor, maps

    if not fresh:
        rebuild(database, name, progress, screen(database, name, lambda: loaded()[0].monitor))
        if kept is not None and site.frame == Frame.WGS84:
            kept[site.id, name] = loaded()
        return
    removals.finish_marks(database, site.id)
    stored_monitor, maps = loaded()
    monitor = stored_monitor.monitor

    def save(import_id: int) -> None:
        with database.write() as connection:
            if (now := sites.find(connection, name, lock=True)) and now.id == stored_monitor.site_id:
                stored_monitor.catch_up(connection)
                passed = {id_ for id_ in coming if monitor.health.reviewed_import < id_ < import_id}
                done = {each.id for each in fresh if each.id <= import_id}
                monitor.health.awaited_imports = tuple(sorted(passed.union(monitor.health.awaited_imports) - done))
                monitor.health.reviewed_import = max(monitor.health.reviewed_import, import_id)
                stored_monitor.save(connection, now, "survey", import_id)

    for record in fresh[-_MOST_IMPORTS:] if has_map else ():
        progress("Comparing with the map", 0, 1)
        with database.read() as connection:
            scans = surveys.of_import(connection, record.id, _MOST_SCANS)
        if record.added:
            monitor.observe(scans, now_us, surveyed=True)
        with database.read() as connection:
            _start_afresh(connection, monitor, site.id, record.id, scans, now_us)
        save(record.id)

    rebuild(database, name, progress, screen(database, name, lambda: monitor))
    layers = _map_of(maps, name).layers
    for tiles in (layers[radio].tiles for radio in RADIOS if radio in layers):
        for tile in tiles if len(tiles) <= _MOST_TILES and sum(each.added for each in fresh) >= _LEAST_SCANS else ():
            monitor.review(tile(), now_us)
    if monitor.health.allow or monitor.health.deny:
        enforce_lists(database, name, monitor, now_us)
    save(fresh[-1].id)
    if kept is not None and any(len(layer.tiles) > _MOST_TILES for layer in layers.values()):
        kept[site.id, name] = stored_monitor, maps


def retract(connection: Connection, site: sites.Site, import_id: int) -> None:
    """What an import showed goes with it."""
    changes = statuses.changes_of(connection, site.id, import_id)
    if changes:
        stored_monitor = StoredMonitor(connection, site)
        shown = {each.key for each in changes if each.change.change == "moved"}
        for key in {each.key for each in changes} & stored_monitor.monitor.statuses.keys():
            status = stored_monitor.monitor.statuses[key]
            if not status.pinned and status.state is not State.IGNORED:
                # A move that was known before still stands, and the old survey is still wrong about it.
                stands = status.moves > (key in shown) and status.state is not State.MOBILE
                stored_monitor.monitor.act(status, "relearn" if stands else "forget", clock.now_us())
        stored_monitor.save(connection, site, "survey")


def _map_of(maps: Maps, name: str) -> SiteMap:
    maps.refresh()
    return maps.locator(name).site


def _start_afresh(
    connection: Connection, monitor: Monitor, site_id: int, import_id: int, scans: Scans, now_us: int
) -> None:
    """Drop what was learnt of transmitters whose survey is now all new, or all replaced."""
    heard = set(scans.readings["key"].tolist())
    fresh = {key for key, each in monitor.statuses.items() if not each.surveyed and key in heard}
    if replacements.replaces_any(connection, import_id):
        monitor.health.believed = monitor.health.doubted = 0.0
        keys = np.array(sorted(key for key, each in monitor.statuses.items() if each.surveyed), np.int64)
        counts = np.zeros((2, len(keys)))
        bits = np.array([Radio.of_key(key).bit for key in keys.tolist()], int)
        for batch in surveys.before_import(connection, site_id, import_id):
            known = np.isin(batch.readings["key"], keys)
            numbers = keys.searchsorted(batch.readings["key"][known])
            in_map = batch.rows["scanned"][owners_of(batch.offsets)[known]] & bits[numbers] != 0
            np.add.at(counts, (in_map.astype(int), numbers), 1)
        fresh |= set(keys[counts[1] <= _LEFT_SHARE * counts.sum(axis=0)].tolist())
    for status in (monitor.statuses[key] for key in fresh):
        if status.state in (State.MOBILE, State.IGNORED) or (status.state is State.GONE and status.key not in heard):
            continue
        told, status.surveyed = status.corrects, True
        status.reset()
        monitor.record(status, ["surveyed"] if told else [], now_us)
        if told:
            monitor.disinherit(status.key, now_us)
