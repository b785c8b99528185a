"""Putting survey scans in, taking them out again, and reading them back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from radiofix.errors import ConflictError, InputError, NotFoundError, StoreError
from radiofix.formats.preview import Preview, preview_of
from radiofix.formats.reader import Reader
from radiofix.model.scans import Frame, Scans, blank_rows
from radiofix.model.towers import MAX_TOWERS, NO_TOWERS, merged
from radiofix.schemas.inventory import TransmitterList, for_map
from radiofix.service import Database, Progress, no_progress
from radiofix.service.monitor.survey_review import absorb, retract
from radiofix.service.sites import Guard, check_name, delete_site, unguarded
from radiofix.service.surveys.inventory import add_list, settle
from radiofix.service.surveys.spool import Spool
from radiofix.service.surveys.survey_fit import SurveyFit, survey_fit
from radiofix.service.surveys.survey_fit import shown_source as shown_source
from radiofix.store import Connection, clock, inventory, plans, sites, statuses, walls
from radiofix.store.database import OpenTransaction, Transactions
from radiofix.store.survey import removals, replacements, surveys, test_walks, towers
from radiofix.store.survey.staging import SiteChangedError, Staging, staged
from radiofix.store.survey.surveys import Import as Import
from radiofix.util.arrays import Array


class Upload(NamedTuple):
    source: str
    scans: Scans | Spool
    towers: Array = NO_TOWERS

    @property
    def empty(self) -> bool:
        return not (len(self.scans) or len(self.towers))

    def parts(self) -> Iterable[Scans]:
        return self.scans.parts() if isinstance(self.scans, Spool) else [self.scans]


def import_surveys(
    database: Transactions,
    name: str,
    uploads: Sequence[Upload],
    *,
    transmitters: tuple[str, TransmitterList] | None = None,
    build: bool = True,
    replace: bool = False,
    progress: Progress = no_progress,
    remark: Callable[[str], None] = lambda _: None,
    guard: Callable[[Connection, list[Import]], None] = lambda *_: None,
) -> list[Import]:
    """Store every upload or none, creating the site if it is new.

    With `build`, the map is built next, or else the imports are undone. Without it, someone must call `absorb`.
    With `replace`, older scans leave the map wherever these were taken, until these imports are undone.
    `transmitters` is a list after the name of its file. With `replace` and no scans, it becomes the whole inventory.
    `remark` is told how each upload was fitted to the site.
    `guard` runs in the transaction in which the imports appear, and may refuse or record them.
    """
    check_name(name)
    for upload in uploads:
        _require_labels(upload)
    while True:
        with database.read() as connection:
            before = sites.find(connection, name)
            premises, fits = _premises(connection, before), _fits(connection, before or sites.blank(name), uploads)
        with suppress(SiteChangedError), staged(database, name, before) as staging:
            ids = _stage(staging, uploads, fits, progress)
            if replace and before and uploads:
                _replace(database, staging, before.id, ids, uploads, fits)
            with staging.publishing() as (connection, site):
                if before and _premises(connection, site) != premises:
                    raise SiteChangedError
                records = _publish(connection, site, ids, uploads, fits, replace, changed=site != before)
                remarks = [
                    f"{each.source}: {what}" for each, fit in zip(uploads, fits, strict=True) for what in fit.remarks
                ]
                if transmitters:
                    site = sites.get(connection, name)
                    stored = add_list(connection, site, *transmitters, whole=replace and not uploads)
                    records.append(stored.record)
                    remarks += [f"{transmitters[0]}: {each}" for each in stored.stocked.remarks]
                guard(connection, records)
            break
    for each in remarks:
        remark(each)
    if build:
        _build_or_undo(database, name, records, progress, new=before is None)
    return records


def reported(parts: Iterable[Scans], progress: Progress, done: int, total: int) -> Iterator[Scans]:
    for part in parts:
        progress("Storing", done, total)
        yield part
        done += len(part)


def _premises(connection: Connection, site: sites.Site | None) -> object:
    """What of a site decides how an upload is fitted to it."""
    if site is None:
        return None
    return (
        site.frame,
        site.control_points,
        {(each.floor, each.building) for each in plans.plans_of(connection, site.id)},
    )


def _fits(connection: Connection, site: sites.Site, uploads: Sequence[Upload]) -> list[SurveyFit]:
    fits = []
    for upload in uploads:
        fits.append(fit := survey_fit(connection, site, upload.source, upload.parts(), towers=len(upload.towers) > 0))
        site = site._replace(frame=site.frame or fit.frame)
    return fits


def _stage(staging: Staging, uploads: Sequence[Upload], fits: Sequence[SurveyFit], progress: Progress) -> list[int]:
    ids, done, total = [], 0, sum(len(upload.scans) for upload in uploads)
    for upload, fit in zip(uploads, fits, strict=True):
        ids.append(import_id := staging.add(shown_source(upload.source), clock.now_us()))
        parts = reported(upload.parts(), progress, done, total)
        staging.add_scans(import_id, parts, fit.convert if fit.converts else None)
        staging.add_towers(import_id, upload.towers)
        done += len(upload.scans)
    return ids


def _publish(
    connection: Connection, site: sites.Site, ids: list[int], uploads: Sequence[Upload], fits: Sequence[SurveyFit],
    replace: bool, *, changed: bool,
) -> list[Import]:  # fmt: skip
    """If the site has `changed` meanwhile, an undo may have left these imports with scans that they did not add."""
    records = [
        msgspec.structs.replace(record, towers=len(upload.towers))
        for record, upload in zip(surveys.imports_of(connection, site.id, ids), uploads, strict=True)
    ]
    if any(each.towers for each in records) and sum(towers.counts(connection, site.id).values()) > MAX_TOWERS:
        raise InputError(f"a site's imports hold at most {MAX_TOWERS:,} towers; undo an earlier one")
    if replace and ids:
        replacements.revive(connection, site.id, ids)
    if any(replace or changed or each.added or each.towers for each in records):
        frame = site.frame or max(fit.frame for fit in fits)
        sites.update(connection, site, frame=frame, survey_version=site.survey_version + 1)
    return records


def _build_or_undo(database: Transactions, name: str, records: list[Import], progress: Progress, *, new: bool) -> None:
    def unused(connection: Connection) -> None:
        site = sites.get(connection, name, lock=True)
        if not holds_nothing(connection, site, besides=len(records)) or test_walks.listed(connection, site.id):
            raise ConflictError(f"site {name} was put to use while its map was built")

    try:
        absorb(database, name, progress)
    except BaseException:
        with suppress(StoreError, NotFoundError):
            if new:
                with suppress(ConflictError):
                    delete_site(database, name, unused)
            for record in reversed(records):  # unless they went with their site
                undo_import(database, name, record.id, build=False)
        raise
    removals.remove_leftovers(database)


def holds_nothing(connection: Connection, site: sites.Site, besides: int = 0) -> bool:
    """`besides` so many imports."""
    return not (
        len(surveys.imports_of(connection, site.id)) > besides
        or site.control_points
        or statuses.keys_of(connection, site.id)
        or sites.has_plans(connection, site)
        or walls.of_site(connection, site.id)
        or plans.drawn_places(connection, site.id).outlines
    )


def undo_import(
    database: Transactions, name: str, import_id: int, *,
    build: bool = True, progress: Progress = no_progress, guard: Guard = unguarded,
) -> int:  # fmt: skip
    """Returns how many scans were removed: those that no other import holds."""
    with database.read() as connection:
        site = sites.get(connection, name)
        _find_import(connection, site, import_id)
        removed = surveys.held_alone(connection, site.id, import_id)
    with database.write() as connection:
        guard(connection)
        site = sites.get(connection, name, lock=True)
        record = _find_import(connection, site, import_id)
        with_towers, listed = set(towers.counts(connection, site.id)), inventory.of_site(connection, site.id)
        retract(connection, site, import_id)
        removals.withdraw_import(connection, import_id)
        if record.scans or import_id in with_towers:
            site = sites.update(connection, site, survey_version=site.survey_version + 1)
        settle(connection, site, listed)
        if with_towers <= {import_id} and not _has_coordinates(connection, site):
            sites.update(connection, site, frame=Frame.NONE)
    if not isinstance(database, OpenTransaction):  # which must stay short, so a server's background process does it
        removals.purge(database, site.id)
    if build:
        absorb(database, name, progress)
    return removed


def _find_import(connection: Connection, site: sites.Site, import_id: int) -> Import:
    for each in surveys.imports_of(connection, site.id):
        if each.id == import_id:
            return each
    raise NotFoundError(f"site {site.name} has no import {import_id}")


def _has_coordinates(connection: Connection, site: sites.Site) -> bool:
    listed = (item.position for item in for_map(inventory.of_site(connection, site.id), site.frame))
    return any(at.x_m is not None or at.lat is not None for at in listed) or surveys.has_coordinates(
        connection, site.id
    )


def list_imports(database: Transactions, name: str) -> list[Import]:
    with database.read() as connection:
        site = sites.get(connection, name)
        counts, lines = towers.counts(connection, site.id), inventory.counts(connection, site.id)
        return [
            msgspec.structs.replace(each, towers=counts.get(each.id, 0), transmitters=lines.get(each.id, 0))
            for each in surveys.imports_of(connection, site.id)
        ]


def survey_batches(database: Database, name: str, progress: Progress = no_progress) -> Iterator[Scans]:
    """The site's scans in the order they were stored, from one consistent view."""
    with database.read() as connection:
        site = sites.get(connection, name)
        done, total = 0, int(surveys.census(connection, site.id)["scans"].sum())
        for batch in surveys.batches(connection, site.id):
            progress("Reading the survey", done, total)
            yield batch
            done += len(batch)


def _replace(
    database: Transactions, staging: Staging, site_id: int, import_ids: Sequence[int], uploads: Sequence[Upload],
    fits: Sequence[SurveyFit],
) -> None:  # fmt: skip
    from radiofix.radiomap.overlap import covered  # SciPy is slow to import

    with database.read() as connection:
        ids, old = replacements.others(connection, site_id, import_ids)
    new = [fit.convert(part).rows for upload, fit in zip(uploads, fits, strict=True) for part in upload.parts()]
    radios = covered(old, np.concatenate([blank_rows(0), *new])).tolist()
    for import_id in import_ids:
        staging.set_aside(import_id, {id_: bits for id_, bits in zip(ids, radios, strict=True) if bits})


def _require_labels(upload: Upload) -> None:
    source = upload.source
    if upload.empty:
        raise InputError(f"{source} holds no scans")
    before = 0
    for part in upload.parts():
        if not part.labelled.all():
            number = before + part.labelled.argmin() + 1
            raise InputError(f"{source}: scan {number} has neither coordinates nor a place")
        before += len(part)


def preview_for_site(database: Database, name: str, reader: Reader, progress: Progress = no_progress) -> Preview:
    """The reader's scans as the site would store them, or the site's refusal."""
    scans = Spool(reader.batches(partial(progress, f"Reading {reader.name}")))
    with database.read() as connection:
        site = sites.find(connection, name) or sites.blank(name)
        fit = survey_fit(connection, site, reader.name, scans.parts(), towers=bool(reader.intake.towers))
    preview = preview_of(reader.name, map(fit.convert, scans.parts()), reader.intake)
    return msgspec.structs.replace(preview, remarks=[*preview.remarks, *fit.remarks])


def upload_of(reader: Reader, progress: Progress = no_progress) -> Upload:
    """Reads the whole source, for `import_surveys`. The reader's purpose is "survey"."""
    scans = Spool(reader.batches(partial(progress, f"Reading {reader.name}")))
    if len(scans) and not scans.readings:
        raise InputError(f"{reader.name} holds no usable reading; each needs an `id` and a negative `rssi_dbm`")
    towers = merged(reader.intake.towers)
    if reader.intake.towers and not len(towers):
        raise InputError(f"{reader.name} holds no usable tower in the chosen countries and box")
    return Upload(reader.name, scans, towers)
