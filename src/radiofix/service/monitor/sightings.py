"""What a site's survey heard of each transmitter."""

import threading
from collections.abc import Mapping

import numpy as np
from cachetools import LRUCache, cached

from radiofix.model.scans import NO_TIME, Scans
from radiofix.service.access.callers import RESTORES
from radiofix.store import Connection, sites, versions
from radiofix.store.database import Transactions
from radiofix.store.survey import surveys
from radiofix.util.arrays import Array, frozen, owners_of

_NEVER = np.iinfo(np.int64).max
_OF_ROW = ("frame", "east", "north", "floor", "building", "place")
_SIGHTINGS = np.dtype(
    [(name, "f8" if name in ("east", "north") else "i8") for name in _OF_ROW]
    + [("key", "i8"), ("ssid", "i8"), ("rssi_dbm", "f4"), ("scans", "i8"), ("first_us", "i8"), ("last_us", "i8")]
)


def sightings_of(database: Transactions, name: str) -> tuple[Array, Mapping[int, str]]:
    """One row for each transmitter, and the site's texts."""
    with database.read() as connection:
        return _of_site(connection, sites.get(connection, name))


def _version(connection: Connection, site: sites.Site) -> tuple[object, ...]:
    return connection.engine, site.id, site.survey_version, versions.current(connection).get(RESTORES)


def _of_site(connection: Connection, site: sites.Site) -> tuple[Array, Mapping[int, str]]:
    parts = [np.empty(0, _SIGHTINGS)]
    texts: Mapping[int, str] = {}
    for batch in surveys.batches(connection, site.id):
        parts.append(_merged(_sightings(batch)))
        texts = batch.texts
    return frozen(_merged(np.concatenate(parts))), texts


# For lists, which are read a page at a time. Not for a transaction that writes: its version may be rolled back.
kept_sightings = cached(LRUCache(2), _version, threading.Lock())(_of_site)


def _sightings(scans: Scans) -> Array:
    owners = owners_of(scans.offsets)
    sightings = np.ones(len(owners), _SIGHTINGS)
    for name in _OF_ROW:
        sightings[name] = scans.rows[name][owners]
    for name in ("key", "ssid", "rssi_dbm"):
        sightings[name] = scans.readings[name]
    sightings["last_us"] = scans.rows["time_us"][owners]
    sightings["first_us"] = np.where(sightings["last_us"] == NO_TIME, _NEVER, sightings["last_us"])
    return sightings


def _merged(sightings: Array) -> Array:
    """One row for each transmitter: its strongest sighting, with the totals of all."""
    order = np.lexsort((-sightings["rssi_dbm"], sightings["key"]))
    starts = np.unique(sightings["key"][order], return_index=True)[1]
    merged = sightings[order[starts]]
    for name, total in (("scans", np.add), ("first_us", np.minimum), ("last_us", np.maximum), ("ssid", np.maximum)):
        merged[name] = total.reduceat(sightings[name][order], starts)
    return merged
