"""A site's monitor, kept in step with the database. Any number of processes may hold one at once."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

import msgspec

from radiofix.model.scans import Frame
from radiofix.monitor.descriptions import described
from radiofix.monitor.monitor import Monitor
from radiofix.monitor.status import State, Status
from radiofix.radiomap.site_map import SiteMap
from radiofix.service.events import announce
from radiofix.store import Connection, inventory, sites, statuses
from radiofix.store.database import Transactions

MOST_CHANGES = 10_000
_OF_OPERATOR = ("allow", "deny", "allowing", "reviewed_import", "awaited_imports", "screened_scan", "observed")


class StoredMonitor:
    def __init__(self, connection: Connection, site: sites.Site) -> None:
        self.site_id, self._version = site.id, 0
        self.monitor = Monitor(SiteMap(site.name, Frame.NONE, {}))
        self.catch_up(connection)

    def catch_up(self, connection: Connection) -> None:
        """Take over what others have written. Their decisions stand; against mere evidence, unsaved work does."""
        health, version = statuses.health_of(connection, self.site_id)
        if version == self._version:
            return
        monitor = self.monitor
        if version < self._version:  # a backup was restored
            self._version, monitor.statuses, monitor.touched, monitor.changes = 0, {}, set(), []
        if health.reviewed_import != monitor.health.reviewed_import:
            monitor.windows.clear()  # scans from before a survey say nothing about it
        if monitor.touched:
            monitor.touched -= statuses.keys_of(connection, self.site_id, self._version)
            monitor.changes = [each for each in monitor.changes if each.key in monitor.touched]
            health = msgspec.structs.replace(monitor.health, **{name: getattr(health, name) for name in _OF_OPERATOR})
        if monitor.statuses:
            for key in monitor.statuses.keys() - statuses.keys_of(connection, self.site_id) - monitor.touched:
                del monitor.statuses[key]
        written = statuses.since(connection, self.site_id, self._version)
        monitor.statuses.update((key, each) for key, each in written.items() if key not in monitor.touched)
        monitor.health, self._version = health, version

    def save(
        self, connection: Connection, site: sites.Site,
        by: Literal["traffic", "survey", "operator"] = "traffic", import_id: int | None = None,
    ) -> list[tuple[str, str]]:  # fmt: skip
        """Store and announce what has changed, with the site locked. Returns each change and its summary."""
        self.catch_up(connection)
        monitor = self.monitor
        changed = {key: monitor.statuses.get(key) for key in monitor.touched}
        texts = _texts_for(connection, site, filter(None, changed.values()))
        for status in filter(None, changed.values()):
            status.id = status.id or texts.get(status.key, "")
        mobile = [each.key for each in monitor.changes if each.state is State.MOBILE]
        changes = [
            (each.key, described(each, about, site.frame, texts, by))
            for each in monitor.changes
            if (about := changed[each.key]) and (each.state is State.MOBILE or each.key not in mobile)
        ]
        # Where a mobile transmitter was is where its owner was.
        statuses.forget_changes(connection, site.id, mobile)
        if changes:
            statuses.log_changes(
                connection, site.id, [statuses.LoggedChange(key, import_id, it) for key, it in changes]
            )
            statuses.trim_changes(connection, site.id, MOST_CHANGES)
            announce(connection, site, "transmitter", [msgspec.to_builtins(change) for _, change in changes])

        told = [(change.change, change.summary) for _, change in changes]
        alarm = monitor.health.alarm(monitor.statuses.values())
        if alarm and not monitor.health.alerted:
            told.append(("alert", f"Survey {site.name} again: {alarm}."))
            announce(connection, site, "site", [{"state": "alert", "summary": told[-1][1]}])
        monitor.health.alerted = alarm is not None
        self._version += 1
        decided = changed if by != "traffic" else {each.key for each in monitor.changes}
        statuses.save(connection, site, monitor.health, self._version, changed, decided)
        monitor.touched, monitor.changes = set(), []
        return told


@contextmanager
def amending(database: Transactions, name: str) -> Iterator[tuple[Connection, Monitor]]:
    """One change by the operator."""
    with database.write() as connection:
        site = sites.get(connection, name, lock=True)
        stored_monitor = StoredMonitor(connection, site)
        yield connection, stored_monitor.monitor
        stored_monitor.save(connection, site, "operator")


def _texts_for(connection: Connection, site: sites.Site, found: Iterable[Status]) -> dict[int, str]:
    """The ids and labels that these statuses refer to."""
    keys = set()
    for each in found:
        keys |= {0 if each.id else each.key, each.predecessor}
        keys |= {int(square[name]) for square in (*each.was, *each.now) for name in ("building", "floor", "room")}
    return inventory.texts_of(connection, site, list(keys - {0}))
