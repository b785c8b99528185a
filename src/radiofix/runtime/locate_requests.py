"""A caller locates scans. Every network protocol comes through here, for the same permissions, limits and privacy."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate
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
from radiofix.model.scans import NO_TIME, READING, ROW, Scans
from radiofix.model.structs import Fix
from radiofix.positioning.tracking import follow, guiding
from radiofix.runtime.event_loop import about_to_block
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


class _Asked(NamedTuple):
    caller: Caller
    scans: Scans
    request: Request


class _Question(NamedTuple):
    """What the requests of one batch have in common."""

    where: Where
    options: Options
    private: frozenset[int]  # the sites to ask again for a scan with too few transmitters
    given: Options  # by the caller


class _Answer(NamedTuple):
    fixes: list[Fix]
    reports: list[Report]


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
    private = worker.directory.private_site_ids
    private = frozenset(filter(caller.may_use, private) if private and request.site is None else ())
    common = _Question(*question(worker, caller, request), private, options)
    single = len(scans.rows) == 1 and not (options.burst or options.smooth or request.explain)
    fixes, reports = await worker.batcher.answer(
        common if single and not len(scans.motion) else object(),
        partial(_answer, worker, common),
        _Asked(caller, scans, request),
        # The default method takes less time than handing it to a thread. Others may first have to be fitted.
        quick=single and not reads_survey(options),
    )
    # With history the answer is also a receipt. Receivers had theirs before their reports were merged.
    receipt = (worker.directory.asset_history and not request.own_receivers) if caller.gateway else caller.keeps_history
    if reports and receipt:
        await worker.write_buffer.store(reports)
    elif reports:
        worker.write_buffer.report(reports)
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


def _answer(worker: Worker, common: _Question, batch: Sequence[_Asked]) -> list[_Answer]:
    """A batch is one request, or several of one scan each. No fix depends on another track's scans."""
    maps, now_us, (_, _, request) = worker.maps, clock.now_us(), batch[0]
    found = _located(maps, common, _joined([each.scans for each in batch]))
    spans = [range(len(found))] if len(batch) == 1 else [range(at, at + 1) for at in range(len(batch))]
    followed = [_followed(worker, asked, found.queries, span) for asked, span in zip(batch, spans, strict=True)]
    queries, states = found.queries, dict[str, bytes]()
    if common.given.track:
        _prepare_ground(maps, found)
        relocate = partial(maps.locate, site=common.where, options=common.options)
        if common.given.smooth:
            found = follow(found, maps.site_maps, relocate, smooth=True)
        else:
            now_us, tracks = clock.now_us(), [each for part in followed for each in part]
            found = _timed(found, now_us) if len(found) == len(batch) else found
            found, states = worker.trackers.advance(found, tracks, now_us, maps.site_maps, relocate)
    fixes = list(found)
    answers = [_Answer(fixes[span.start : span.stop], []) for span in spans]
    if any(followed):
        times_us = found.queries.rows["time_us"].tolist()
        times_us = [now_us if each == NO_TIME else min(each, now_us) for each in times_us]
        for asked, tracks, answer in zip(batch, followed, answers, strict=True):
            for each in tracks:
                answer.reports.extend(_reports(maps, asked.caller, each, fixes, queries, times_us, now_us, states))
    if request.explain:
        return [answers[0]._replace(fixes=_explained(worker, *batch[0], fixes))]
    return answers


def _joined(scans: Sequence[Scans]) -> Scans:
    if len(scans) == 1:
        return scans[0]
    ends, texts = [0, *accumulate(len(each.readings) for each in scans)], dict[int, str]()
    for each in scans:
        texts.update(each.texts)
    # As bytes: NumPy would compare every array's fields first.
    rows = np.frombuffer(b"".join([each.rows.tobytes() for each in scans]), ROW)
    readings = np.frombuffer(b"".join([each.readings.tobytes() for each in scans]), READING)
    return Scans(rows, np.array(ends), readings, texts)


def _located(maps: Maps, common: _Question, scans: Scans) -> Fixes:
    found = maps.locate(scans, common.where, common.options)
    if common.private and (short := found.rows["reason"] == Reason.TOO_FEW_TRANSMITTERS).any():
        again = maps.locate(scans, common.private, _options(common.given, True))
        found.rows[short & again.ok] = again.rows[short & again.ok]
        found.texts.update(again.texts)
    return found


def _followed(worker: Worker, asked: _Asked, queries: Scans, span: range) -> list[Followed]:
    caller, scans, request = asked
    if not (request.follow or request.options.track or caller.gateway):
        return []
    rows, insist = queries.rows[span.start : span.stop], request.follow or (request.options.track and len(span) == 1)
    named = zip(span, map(scans.texts.get, rows["device"].tolist()), rows["trace"].tolist(), strict=True)
    return followed_devices(caller, worker.directory.assets, named, request.device, insist=insist)


def _timed(found: Fixes, now_us: int) -> Fixes:
    """Scans that were sent alone with no time were taken just now, in the order of their arrival."""
    rows = found.queries.rows.copy()
    np.copyto(rows["time_us"], np.arange(now_us - len(rows), now_us) + 1, where=rows["time_us"] == NO_TIME)
    return replace(found, queries=replace(found.queries, rows=rows))


def _reports(
    maps: Maps, caller: Caller, followed: Followed, fixes: Sequence[Fix], queries: Scans, times_us: Sequence[int],
    now_us: int, states: Mapping[str, bytes],
) -> Iterator[Report]:  # fmt: skip
    device, asset_id, tracker, which = followed
    # Motion alone must not hide why the scan before it was refused.
    scanned = [at for at in which if fixes[at].reason != "not_scanned"] if len(queries.motion) else which
    for at in which:
        if (fix := fixes[at]).status == "ok":
            site, state = maps.loaded.get(fix.site or ""), states.get(tracker or "")
            site_id, query = site.site.id if site else None, (queries, at)
            yield Report(caller, device, asset_id, times_us[at], now_us, site_id, fix, tracker, state, query)
        elif not asset_id and at in scanned[-1:]:  # for its owner to explain
            yield Report(caller, device, None, now_us, now_us, None, fix, None, None, (queries, at))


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
