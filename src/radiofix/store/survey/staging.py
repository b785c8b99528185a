"""Storing imports of any size, all or none, without keeping other writers waiting.

Their rows go in over many short transactions while the imports are hidden, and a new site with them. One last
transaction shows them. `removals.py` takes away what is never shown, even if its process was killed.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np
from sqlalchemy import Connection

from radiofix.errors import ConflictError, StoreError
from radiofix.model.scans import Scans
from radiofix.store import clock, rows, sites
from radiofix.store.database import OpenTransaction, Transactions, chunks
from radiofix.store.survey import removals, replacements, surveys, towers
from radiofix.store.tables.surveys import imports
from radiofix.util.arrays import Array

# An import that stores nothing for this long is taken for dead. That is longer than it may wait for the write lock.
_LEASE_US = 180 * 10**6
_RENEWAL_US = 5 * 10**6
_SCANS_A_TURN, _READINGS_A_TURN = 2500, 60_000


class SiteChangedError(Exception):
    """The site is no longer the one that the imports were prepared for. They must be staged again."""


class Staging:
    def __init__(self, database: Transactions, name: str, site: sites.Site | None) -> None:
        self._database, self._name, self._site = database, name, site
        self._hidden: list[int] = []
        self._scratch_id = self._until_us = 0

    def add(self, source: str, time_us: int) -> int:
        """An import that holds nothing yet."""
        with self._turn() as (connection, site):
            return self._begin(connection, site, source=source, time_us=time_us)

    def scratch(self) -> int:
        """An import that is never shown. Its id is negative, so that the ids which users see have no gaps."""
        if not self._scratch_id:
            with self._turn() as (connection, site):
                self._scratch_id = self._begin(connection, site, id=-1 - secrets.randbits(62), source="", time_us=0)
        return self._scratch_id

    def add_scans(
        self, import_id: int, survey: Iterable[Scans], convert: Callable[[Scans], Scans] | None = None
    ) -> list[int]:
        """Returns the id of each. With `convert`, a scan is stored as converted, and known in both forms."""
        seen, named, ids = Counter[bytes](), set[int](), []
        for given in (part for each in survey for part in _parts(each)):
            part = surveys.Part.of(given, convert)
            keys = set(part.scans.text_keys().tolist()) - named
            with self._turn() as (connection, site):
                ids += surveys.add_part(connection, site.id, import_id, part, seen, self._hidden)
                surveys.add_texts(connection, site.id, {key: part.scans.texts[key] for key in sorted(keys)})
            named |= keys
        return ids

    def hold(self, import_id: int, scan_ids: Sequence[int]) -> None:
        for part in chunks(scan_ids):
            with self._turn() as (connection, _):
                surveys.hold(connection, import_id, part)

    def add_towers(self, import_id: int, located: Array) -> None:
        for number, part in enumerate(towers.parts_of(located)):
            with self._turn() as (connection, _):
                towers.add(connection, import_id, number, part)

    def set_aside(self, import_id: int, radios: Mapping[int, int]) -> None:
        """`radios` are bits, by scan id.

        The scratch import sets aside nothing of the same scans. Removing it is what marks them, so whoever clears up
        after a killed process also finishes that.
        """
        for part in chunks(list(radios)):
            scratch_id = self.scratch()
            with self._turn() as (connection, _):
                replacements.set_aside(connection, import_id, {id_: radios[id_] for id_ in part})
                replacements.set_aside(connection, scratch_id, dict.fromkeys(part, 0))

    @contextmanager
    def publishing(self) -> Iterator[tuple[Connection, sites.Site]]:
        """The transaction in which the imports appear, and their site, locked."""
        scratch_ids = [self._scratch_id] if self._scratch_id else []
        with self._turn() as (connection, site):
            if site.hidden:
                site = sites.show(connection, site, self._name)
            if site.hidden:
                raise SiteChangedError
            if site.name != self._name:
                raise ConflictError(f"site {self._name} was renamed during the import; nothing was stored")
            rows.change(connection, imports, {"hidden_until_us": None}, id=self._hidden)
            rows.change(connection, imports, {"hidden_until_us": removals.GIVEN_UP, "scans": 0}, id=scratch_ids)
            yield connection, site
        self._hidden = scratch_ids

    def clear_up(self) -> None:
        """Remove whatever has not been shown."""
        if self._site and self._hidden:
            with self._database.turn() as connection:
                sites.lock(connection, self._site.id)
                removals.give_up(connection, imports.c.id.in_(self._hidden), imports.c.hidden_until_us.is_not(None))
            removals.purge(self._database, self._site.id)

    @contextmanager
    def _turn(self) -> Iterator[tuple[Connection, sites.Site]]:
        with self._database.turn() as connection:
            site = sites.lock(connection, self._site.id) if self._site else sites.create_hidden(connection)
            if site is None or (site.hidden and self._site and not self._site.hidden):
                raise ConflictError(f"site {self._name} was deleted during the import; nothing was stored")
            self._keep_lease(connection)
            self._site = site
            yield connection, site

    def _begin(self, connection: Connection, site: sites.Site, **values: object) -> int:
        record = rows.add(
            connection, imports, site_id=site.id, scans=0, added=0, hidden_until_us=self._until_us, **values
        )
        self._hidden.append(import_id := int(record.id))
        return import_id

    def _keep_lease(self, connection: Connection) -> None:
        """There may be thousands of imports. Their leases end together, so between renewals one stands for all."""
        ids, live = self._hidden[:1], imports.c.hidden_until_us > removals.GIVEN_UP
        if (until_us := clock.now_us() + _LEASE_US) > self._until_us + _RENEWAL_US:
            ids, self._until_us = self._hidden, until_us
        if rows.change(connection, imports, {"hidden_until_us": self._until_us}, live, id=ids) < len(ids):
            raise ConflictError("the import stood still for minutes, and was given up; nothing was stored")


@contextmanager
def staged(database: Transactions, name: str, site: sites.Site | None) -> Iterator[Staging]:
    """For the `site` of this name, or with None for a new one."""
    staging = Staging(database, name, site)
    try:
        yield staging
    except BaseException:
        if not isinstance(database, OpenTransaction):  # which is rolled back whole
            with suppress(StoreError):
                staging.clear_up()
        raise
    with suppress(StoreError):  # the imports stand, and anyone can finish this
        staging.clear_up()


def _parts(scans: Scans) -> Iterator[Scans]:
    start = 0
    while start < len(scans):
        full = int(np.searchsorted(scans.offsets, scans.offsets[start] + _READINGS_A_TURN))
        yield scans[start : (start := min(full, start + _SCANS_A_TURN))]
