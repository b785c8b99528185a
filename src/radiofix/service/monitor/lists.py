"""A site's allow and deny lists."""

import numpy as np

from radiofix.model.ids import Radio
from radiofix.model.scans import Scans
from radiofix.monitor.health import SiteHealth, apply_lists, matches
from radiofix.monitor.monitor import Monitor
from radiofix.monitor.status import Status
from radiofix.schemas.transmitters import Lists
from radiofix.service.monitor.sightings import sightings_of
from radiofix.service.monitor.stored_monitor import amending
from radiofix.store import Connection, clock, sites, statuses
from radiofix.store.database import OpenTransaction, Transactions


def lists_of(database: Transactions, name: str) -> Lists:
    with database.read() as connection:
        health = statuses.health_of(connection, sites.get(connection, name).id)[0]
    return Lists(list(health.allow), list(health.deny))


def set_lists(database: Transactions, name: str, lists: Lists) -> int:
    """Returns how many transmitters they leave out."""
    with amending(database, name) as (connection, monitor):
        monitor.health.allow, monitor.health.deny = (tuple(dict.fromkeys(each)) for each in (lists.allow, lists.deny))
        enforce_lists(OpenTransaction(connection), name, monitor, clock.now_us())
        return sum(each.listed for each in monitor.statuses.values())


def admitted(connection: Connection, name: str, scans: Scans) -> Scans:
    """Without the readings that the site's lists leave out."""
    site = sites.find(connection, name)
    health = statuses.health_of(connection, site.id)[0] if site else SiteHealth()
    if not (health.allow or health.deny):
        return scans
    texts, heard = scans.texts, set(scans.readings[["key", "ssid"]].tolist())
    refused = [key for key, ssid in heard if not health.admits(Radio.of_key(key), texts[key], texts.get(ssid))]
    return scans.keeping(~np.isin(scans.readings["key"], refused))


def enforce_lists(database: Transactions, name: str, monitor: Monitor, now_us: int) -> None:
    sightings, texts = sightings_of(database, name)
    surveyed = {
        key: (Radio.of_key(key), texts[key], texts.get(ssid)) for key, ssid in sightings[["key", "ssid"]].tolist()
    }
    health = monitor.health
    for key, each in monitor.statuses.items():
        if each.surveyed and each.known_position:  # the map has it from the inventory
            surveyed.setdefault(key, (Radio.of_key(key), each.id, each.ssid))
    health.allowing = tuple(sorted({named[0].label for named in surveyed.values() if matches(health.allow, *named)}))
    others = {key: (Radio.of_key(key), each.id, each.ssid) for key, each in monitor.statuses.items()}
    for key, named in (others | surveyed).items():
        status = monitor.statuses.get(key) or Status(key)
        if apply_lists(status, health.admits(*named)):
            monitor.statuses[key] = status
            monitor.record(status, ["ignore" if status.listed else "forget"], now_us)
