"""A caller locates scans. Every network protocol comes through here, for the same permissions, limits and privacy."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace as replace_fields

from radiofix.errors import InputError
from radiofix.estimators.methods import reads_survey
from radiofix.model.clocks import without_rollovers
from radiofix.model.fixes import Fixes, Reason
from radiofix.model.ids import text_key
from radiofix.model.options import DEFAULTS, Options
from radiofix.model.scans import NO_TIME, Scans
from radiofix.model.structs import Fix
from radiofix.positioning.tracking import follow, guiding
from radiofix.runtime.event_loop import about_to_block, on_loop_or_thread
from radiofix.runtime.followed_devices import Followed, followed_devices
from radiofix.runtime.worker import Worker
from radiofix.runtime.write_buffer import Report
from radiofix.service.access.callers import Caller
from radiofix.service.maps.stored_maps import Maps, TileReplacedError, Where
from radiofix.service.monitor.sampler import SCANS_AN_ITEM, Observed
from radiofix.service.operations.metrics import bucket_of
from radiofix.store import clock, sites

# With one, anybody who knows a router's address could ask where it, and so its owner, is.
MIN_ROUTERS = 2
MAX_BURST, MAX_BATCH = 1000, 10_000


class Request(NamedTuple):
    """How to locate. A followed device's fixes become its latest position, its stream and, if kept, its history.

    `device` stands for any that the scans name. A gateway's assets are always followed, and so are tracked devices.
    """

    options: Options = DEFAULTS
    site: str | None = None
    device: str | None = None
    follow: bool = False
    explain: bool = False
    observed: bool = True  # whether the monitor may take these scans as evidence
    own_receivers: bool = False  # the readings are of the organisation's receivers, which are nobody's routers


TRACKED = Request(Options(track=True), follow=True)


def as_burst(scans: Scans, request: Request) -> tuple[Scans, Request]:
    """Make these scans one query, whatever traces they name."""
    if not len(scans):
        raise InputError("`scans` may not be empty")
    same = scans.rows.copy()
    same["trace"], same["device"] = text_key("burst"), same["device"].max()
    options = replace_fields(request.options, burst=True)
    return replace(scans, rows=same, texts={**scans.texts, text_key("burst"): "burst"}), request._replace(
        options=options
    )


async def locate(worker: Worker, caller: Caller, scans: Scans, request: Request) -> list[Fix]:
    """One fix for each scan, or for each trace of a burst. The front end has charged the caller for the first."""
    started_s = perf_counter()
    caller.require("locate")
    if len(scans.rows) > 1:
        worker.charge(caller, len(scans) - 1)
    if request.site is not None:
        await _require_site(worker, caller, request.site)
    options = request.options
    if request.follow or options.track or caller.gateway:
        scans = without_rollovers(scans, clock.now_us())
    answer, from_batch = partial(_answer, worker, caller, scans, request), None
    if len(scans.rows) == 1 and not (options.burst or options.smooth or request.explain):
        found = await worker.batcher.locate(worker.maps, scans, *question(worker, caller, request))
        from_batch = partial(answer, found)
    fixes, reports = await on_loop_or_thread(from_batch, answer, worker.locating_threads)
    if reports:
        stored = worker.write_buffer.report(reports)
        # With history the answer is also a receipt. Receivers had theirs before their reports were merged.
        if (worker.directory.asset_history and not request.own_receivers) if caller.gateway else caller.keeps_history:
            await asyncio.shield(asyncio.wrap_future(stored))
    counts = worker.write_buffer.counts
    counts["locating", bucket_of(perf_counter() - started_s)] += 1
    for fix in fixes:
        counts["fixes", fix.status, fix.source or fix.reason or ""] += 1
    if request.observed and worker.settings.monitor and worker.traffic.wants(caller.user_id):
        _observe(worker, caller, scans, request, fixes)
    return fixes


async def _require_site(worker: Worker, caller: Caller, name: str) -> None:
    if name not in worker.maps.loaded:
        await asyncio.to_thread(worker.maps.refresh)  # another worker may just have made it
    loaded = worker.maps.loaded
    if name not in loaded or not caller.may_use(loaded[name].site.id):
        raise sites.unknown(name, [each for each in loaded if caller.may_use(loaded[each].site.id)])


def question(worker: Worker, caller: Caller, request: Request) -> tuple[Where, Options]:
    """What to ask the maps. Only a private site answers from one transmitter."""
    site, private = request.site, worker.directory.private_site_ids
    is_private = private and site is not None and (loaded := worker.maps.loaded.get(site)) and loaded.site.id in private
    return caller.site_ids if site is None else site, _options(
        request.options, bool(is_private) or request.own_receivers
    )


@lru_cache(256)
def _options(options: Options, private: bool) -> Options:
    options = options.untracked if options.track else options
    return options if private else replace_fields(options, min_routers=max(options.min_routers, MIN_ROUTERS))


def _answer(
    worker: Worker, caller: Caller, scans: Scans, request: Request, found: Fixes | None = None
) -> tuple[list[Fix], list[Report]]:
    options, maps, private = request.options, worker.maps, worker.directory.private_site_ids
    if found is None:
        found = maps.locate(scans, *question(worker, caller, request))
    if private and request.site is None and (short := found.rows["reason"] == Reason.TOO_FEW_TRANSMITTERS).any():
        if reads_survey(options):
            about_to_block()
        again = maps.locate(scans, frozenset(filter(caller.may_use, private)), _options(options, True))
        found.rows[short & again.ok] = again.rows[short & again.ok]
        found.texts.update(again.texts)
    followed, states, now_us = list[Followed](), dict[str, bytes](), 0
    if request.follow or options.track or caller.gateway:
        insist, now_us = request.follow or (options.track and len(found) == 1), clock.now_us()
        followed = followed_devices(caller, worker.directory.assets, found.queries, request.device, insist=insist)

    def relocate(shifted: Scans) -> Fixes:
        if reads_survey(options):
            about_to_block()
        return maps.locate(shifted, *question(worker, caller, request))

    if options.track:
        _prepare_ground(maps, found)
    if options.track and options.smooth:
        found = follow(found, maps.site_maps, relocate, smooth=True)
    elif options.track:
        found, states = worker.trackers.advance(found, followed, now_us, maps.site_maps, relocate)
    fixes = [found[0]] if len(found.rows) == 1 else list(found)
    reports = []
    for device, asset_id, tracker, which in followed:
        located = [at for at in which if fixes[at].status == "ok"]
        for at, time_us in zip(located, found.queries.rows["time_us"][located].tolist(), strict=True):
            site = maps.loaded.get(fixes[at].site or "")
            state = states.get(tracker or "") if at == located[-1] else None
            when = now_us if time_us == NO_TIME else min(time_us, now_us), now_us
            site_id, query = site.site.id if site else None, (found.queries, at)
            reports.append(Report(caller, device, asset_id, *when, site_id, fixes[at], tracker, state, query))
        if not asset_id and (fix := fixes[which[-1]]).status != "ok":  # for its owner to explain
            query = found.queries, which[-1]
            reports.append(Report(caller, device, None, now_us, now_us, None, fix, None, None, query))
    if request.explain:
        fixes = _explained(worker, caller, scans, request, fixes)
    return fixes, reports


def _prepare_ground(maps: Maps, found: Fixes) -> None:
    """Working out a site's ground takes too long for the event loop, and loads tiles that a rebuild may replace."""
    keys, moving = set(found.rows["site"].tolist()), len(found.queries.motion) > 0
    for site in guiding(keys, maps.site_maps, moving):
        if not site.has_ground:
            about_to_block()
            try:
                _ = site.ground
            except TileReplacedError:
                maps.refresh(reload=True)


def _explained(worker: Worker, caller: Caller, scans: Scans, request: Request, fixes: list[Fix]) -> list[Fix]:
    explained = worker.maps.explain(scans, *question(worker, caller, request))
    if short := [at for at, fix in enumerate(fixes) if fix.site and explained[at].reason == "too_few_transmitters"]:
        private = frozenset(filter(caller.may_use, worker.directory.private_site_ids))  # one of which answered
        again = worker.maps.explain(scans, private, _options(request.options, True))
        for at in short:
            explained[at] = again[at]
    building = _building(worker, caller, request.site)
    return [
        replace_fields(fix, explanation=each.explanation and replace_fields(each.explanation, building=building))
        for fix, each in zip(fixes, explained, strict=True)
    ]


def _building(worker: Worker, caller: Caller, only: str | None) -> tuple[str, ...]:
    """The sites whose surveys are ahead of the maps that this worker answers from."""
    built = {each.site.id: each.site.map_version for each in worker.maps.loaded.values()}
    with worker.database.read() as connection:
        asked = [each for each in sites.all_sites(connection) if caller.may_use(each.id) and only in (None, each.name)]
    return tuple(each.name for each in asked if built.get(each.id) != each.survey_version)


def _observe(worker: Worker, caller: Caller, scans: Scans, request: Request, fixes: Sequence[Fix]) -> None:
    """Scans that were refused as strange go too: they may be the sign of a change, or of an unsurveyed floor."""
    names = [request.site or fix.site or (None if fix.reason == "outside_survey" else "") for fix in fixes]
    for site in set(names) - {""}:
        if len(scans) == 1:
            observe(worker, caller, site, scans)
        elif len(fixes) in (len(scans), 1):
            observe(worker, caller, site, scans[np.broadcast_to([name == site for name in names], len(scans))])


def observe(worker: Worker, caller: Caller, site: str | None, scans: Scans) -> None:
    """Offer scans to the monitor, which takes a bounded sample."""
    if len(scans) and worker.settings.monitor and worker.traffic.wants(caller.user_id):
        many = len(scans) > SCANS_AN_ITEM
        sample = scans[np.linspace(0, len(scans) - 1, SCANS_AN_ITEM).astype(int)] if many else scans
        worker.traffic.add(Observed(site or caller.site_ids, caller.user_id, sample))
