"""Putting survey scans in, taking them out again, and reading them back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from radiofix.errors import InputError, NotFoundError
from radiofix.formats.preview import Preview
from radiofix.formats.reader import Reader
from radiofix.model.scans import Frame, Scans, blank_rows
from radiofix.model.towers import MAX_TOWERS, NO_TOWERS, merged
from radiofix.radiomap.tile_plan import NO_CUBE
from radiofix.schemas.inventory import TransmitterList, for_map
from radiofix.service import Database, Progress, no_progress
from radiofix.service.monitor.survey_review import absorb, retract
from radiofix.service.sites import check_name
from radiofix.service.surveys.inventory import add_list, settle
from radiofix.service.surveys.spool import Spool
from radiofix.service.surveys.survey_fit import SurveyFit, survey_fit
from radiofix.service.surveys.survey_fit import shown_source as shown_source
from radiofix.store import Connection, clock, inventory, sites
from radiofix.store.database import OpenTransaction, Transactions
from radiofix.store.survey import replacements, surveys, towers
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
) -> list[Import]:
    """Store every upload or none, creating the site if it is new.

    With `build`, the map is part of the same transaction. Without it, someone must call `absorb`.
    With `replace`, older scans leave the map wherever these were taken, until these imports are undone.
    `transmitters` is a list after the name of its file. With `replace` and no scans, it becomes the whole inventory.
    `remark` is told how each upload was fitted to the site.
    """
    check_name(name)
    for upload in uploads:
        _require_labels(upload)
    done, total = 0, sum(len(upload.scans) for upload in uploads)

    def counted(parts: Iterable[Scans]) -> Iterator[Scans]:
        nonlocal done
        for part in parts:
            progress("Storing", done, total)
            yield part
            done += len(part)

    with database.write() as connection:
        site = sites.create(connection, name)
        records, fits = [], []
        for upload in uploads:
            source, _, located = upload
            fits.append(fit := survey_fit(connection, site, source, upload.parts(), towers=len(located) > 0))
            site = site._replace(frame=site.frame or fit.frame)
            for each in fit.remarks:
                remark(f"{source}: {each}")
            convert = fit.convert if fit.converts else None
            record = surveys.add(
                connection, site.id, counted(upload.parts()), shown_source(source), clock.now_us(), convert
            )
            if len(located):
                towers.add(connection, record.id, located)
                if sum(towers.counts(connection, site.id).values()) > MAX_TOWERS:
                    raise InputError(f"a site's imports hold at most {MAX_TOWERS:,} towers; undo an earlier one")
            records.append(msgspec.structs.replace(record, towers=len(located)))
        if replace and uploads:
            _replace(connection, site.id, records, uploads, fits)
        if any(replace or record.added or record.towers for record in records):
            site = sites.update(connection, site, frame=site.frame, survey_version=site.survey_version + 1)
        if transmitters:
            stored = add_list(connection, site, *transmitters, whole=replace and not uploads)
            records.append(stored.record)
            for each in stored.stocked.remarks:
                remark(f"{transmitters[0]}: {each}")
        if build:
            absorb(OpenTransaction(connection), name, progress)
    return records


def undo_import(
    database: Transactions, name: str, import_id: int, *, build: bool = True, progress: Progress = no_progress
) -> int:
    """Returns how many scans were removed: those that no other import holds."""
    with database.write() as connection:
        site = sites.get(connection, name, lock=True)
        if import_id not in [each.id for each in surveys.imports_of(connection, site.id)]:
            raise NotFoundError(f"site {name} has no import {import_id}")
        with_towers, listed = set(towers.counts(connection, site.id)), inventory.of_site(connection, site.id)
        retract(connection, site, import_id)
        restored, removed = replacements.restore(connection, import_id), surveys.remove(connection, site.id, import_id)
        if removed or restored or import_id in with_towers:
            site = sites.update(connection, site, survey_version=site.survey_version + 1)
        settle(connection, site, listed)
        if with_towers <= {import_id} and not _has_coordinates(connection, site):
            sites.update(connection, site, frame=Frame.NONE)
        if build:
            absorb(OpenTransaction(connection), name, progress)
    return removed


def _has_coordinates(connection: Connection, site: sites.Site) -> bool:
    listed = (item.position for item in for_map(inventory.of_site(connection, site.id), site.frame))
    return any(at.x_m is not None or at.lat is not None for at in listed) or bool(
        (surveys.census(connection, site.id)["cell"] != NO_CUBE).any()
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
    connection: Connection,
    site_id: int,
    records: Sequence[Import],
    uploads: Sequence[Upload],
    fits: Sequence[SurveyFit],
) -> None:
    from radiofix.radiomap.overlap import covered  # SciPy is slow to import

    ids, old = replacements.others(connection, site_id, [record.id for record in records])
    new = [fit.convert(part).rows for upload, fit in zip(uploads, fits, strict=True) for part in upload.parts()]
    radios = covered(old, np.concatenate([blank_rows(0), *new])).tolist()
    replacements.supersede(
        connection,
        [record.id for record in records],
        {id_: bits for id_, bits in zip(ids, radios, strict=True) if bits},
    )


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


def preview_for_site(database: Database, name: str, reader: Reader, scans: Scans) -> Preview:
    """The reader's `scans` as the site would store them, or the site's refusal."""
    with database.read() as connection:
        if (site := sites.find(connection, name)) is None:
            return reader.preview(scans)
        fit = survey_fit(connection, site, reader.name, [scans], towers=bool(reader.intake.towers))
    preview = reader.preview(fit.convert(scans))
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
