"""Reports that come with their own GNSS fix: each new one tests the map, and then joins it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from radiofix.errors import ForbiddenError, InputError
from radiofix.evaluation.scenarios import without_gnss
from radiofix.formats.json_values import loads
from radiofix.formats.vendors import ichnaea
from radiofix.model.clocks import without_rollovers
from radiofix.model.decoder import Notes
from radiofix.model.fixes import Fixes
from radiofix.model.scans import Frame, Scans
from radiofix.runtime import locate_requests
from radiofix.runtime.worker import Worker
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.surveys import submissions
from radiofix.service.surveys.contributions import anonymised, contribute, require_to_contribute
from radiofix.store import Connection, clock, inventory, sites
from radiofix.store.database import OpenTransaction
from radiofix.store.survey import surveys

FIRST_SITE = "outdoors"
BAD_REQUESTS = "requests that were not of the protocol"
_SMALL_BODY_BYTES = 32 * 1024
_SMALL_BATCH = 50


class Batch(NamedTuple):
    """`scans` are the usable ones of so many `reports`; `skipped` says what became of the rest."""

    reports: int
    scans: Scans
    skipped: Notes


def named_site(database: Database, caller: Caller) -> str | None:
    """The one geographic site among those of the key. One that is still empty becomes geographic."""
    with database.read() as connection:
        usable = [site for site in sites.all_sites(connection) if caller.may_use(site.id)]
        found = [site.name for site in usable if site.frame == Frame.WGS84]
        if not found and caller.site_ids is not None:
            found = [site.name for site in usable if _is_empty(connection, site)]
    if len(found) > 1:
        raise ForbiddenError(f"this key may use several geographic sites; limit it to one of {', '.join(found[:10])}")
    return found[0] if found else None


def _destination(database: Database, caller: Caller) -> str:
    site = named_site(database, caller)
    if site is None and caller.site_ids is None and "upload" in caller.scopes:
        with database.write() as connection:
            first = sites.create(connection, FIRST_SITE)  # another submission may have made and filled it just now
            site = FIRST_SITE if first.frame == Frame.WGS84 or _is_empty(connection, first) else None
    if site is None:
        raise ForbiddenError("this key names no geographic site to take its submissions")
    require_to_contribute(database, caller, site)
    return site


def _is_empty(connection: Connection, site: sites.Site) -> bool:
    return site.frame == Frame.NONE and not (
        len(surveys.census(connection, site.id))
        or sites.has_plans(connection, site)
        or inventory.counts(connection, site.id)
    )


async def geosubmit(worker: Worker, caller: Caller, read_body: Callable[[], Awaitable[bytes]]) -> None:
    """Stored durably on return."""
    site = await asyncio.to_thread(_destination, worker.database, caller)
    body = await read_body()
    batch = await worker.side_process.run_if(len(body) > _SMALL_BODY_BYTES, _read, site, body)
    worker.charge(caller, max(len(batch.scans) - 1, 0))
    await learn(worker, caller, site, batch)


async def learn(worker: Worker, caller: Caller, site: str, batch: Batch) -> None:
    """Always anonymously: one sender's reports are their track, which surveyors could export."""
    batch = batch._replace(scans=without_rollovers(batch.scans, clock.now_us()))
    scores = await asyncio.wrap_future(worker.locating_threads.submit(_score, worker, caller, site, batch.scans))
    await worker.side_process.run_if(len(batch.scans) > _SMALL_BATCH, _store, caller, site, batch, scores)
    locate_requests.observe(worker, caller, site, batch.scans)


def _read(database: Database, site: str, body: bytes) -> Batch:
    try:
        value, skipped = loads(body), Notes()
        scans = ichnaea.submission(value, skipped)
    except InputError:
        with database.write() as connection:
            submissions.record(connection, site, submissions.tally(0, 0, 0, Notes({BAD_REQUESTS: 1})))
        raise
    return Batch(len(value["items"]), scans, skipped)


def _score(worker: Worker, caller: Caller, site: str, scans: Scans) -> submissions.Tally:
    """A report that is sent again is in the map already, and would flatter it."""
    if not len(scans):
        return submissions.Tally()
    if not (loaded := worker.maps.loaded.get(site)):
        return submissions.scored(Fixes.blank(scans))
    with worker.database.read() as connection:
        new = scans[~surveys.holds(connection, loaded.site.id, anonymised(scans))]
    if not len(new):
        return submissions.Tally()
    question = locate_requests.question(worker, caller, locate_requests.Request(site=site))
    return submissions.scored(worker.maps.locate(without_gnss(new), *question))


def _store(database: Database, caller: Caller, site: str, batch: Batch, scores: submissions.Tally) -> None:
    reports, scans, skipped = batch
    with database.write() as connection:
        added = contribute(OpenTransaction(connection), caller, site, scans, anonymous=True).added if len(scans) else 0
        submissions.record(connection, site, submissions.tally(reports, len(scans), added, skipped) + scores)
