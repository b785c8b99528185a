"""Moving a whole site between installations. Accounts, access and anyone's positions stay behind."""

from collections.abc import Mapping
from typing import IO

import msgspec

from radiofix.errors import ConflictError
from radiofix.formats import archive as files
from radiofix.model.frames import Georeference
from radiofix.model.records import time_us_of
from radiofix.model.scans import Frame
from radiofix.monitor.status import Status
from radiofix.monitor.voices import Senders
from radiofix.radiomap.squares import NO_SQUARES
from radiofix.service import Database, Progress, no_progress
from radiofix.service.maps.rebuilds import rebuild
from radiofix.service.sites import check_name
from radiofix.service.surveys.imports import holds_nothing, list_imports, reported
from radiofix.service.surveys.spool import Spool
from radiofix.store import Connection, inventory, plans, sites, statuses, walls
from radiofix.store.database import Transactions
from radiofix.store.survey import replacements, surveys, test_walks, towers
from radiofix.store.survey.staging import SiteChangedError, staged
from radiofix.store.survey.surveys import Import


def archive_site(database: Database, name: str, stream: IO[bytes]) -> int:
    """From one consistent view. Returns the number of survey scans."""
    with database.read() as connection:
        site = sites.get(connection, name)
        records, history = surveys.imports_of(connection, site.id), replacements.histories(connection, site.id)
        floor_plans = plans.plans_of(connection, site.id)
        walks, walked = test_walks.listed(connection, site.id), test_walks.scans_of(connection, site.id)
        manifest = files.Manifest(
            files.VERSION,
            site.name,
            list(site.control_points),
            [files.ImportEntry(each.source, each.time, each.scans, each.added, *history[each.id]) for each in records],
            [files.PlanEntry(plans.settings_of(each), each.width_px, each.height_px) for each in floor_plans],
            plans.drawn_places(connection, site.id).outlines,
            [files.WalkEntry(each.source, each.time) for each in walks],
            site.frame,
            walls.of_site(connection, site.id),
        )
        numbers: dict[int | None, int] = {record.id: number for number, record in enumerate(records)}
        contents = files.Contents(
            manifest,
            _states(connection, site.id, numbers),
            [files.EditEntry(numbers.get(id_), edit) for id_, edit in inventory.edits_of(connection, site.id)],
            surveys.batches(connection, site.id),
            (towers.of_import(connection, each.id) for each in records),
            (plans.picture_data(connection, site.id, each.id) or b"" for each in floor_plans),
            (walked[each.id] for each in walks),
        )
        return files.write_archive(contents, stream)


def _states(connection: Connection, site_id: int, numbers: Mapping[int | None, int]) -> files.States:
    """Without the numbers of this installation's users, who said what."""
    health = statuses.health_of(connection, site_id)[0]
    return files.States(
        msgspec.structs.replace(health, senders=Senders(), reviewed_import=0, awaited_imports=(), screened_scan=0),
        [_impersonal(each) for each in statuses.since(connection, site_id).values()],
        [
            files.ChangeEntry(key, numbers.get(import_id), change)
            for key, import_id, change in statuses.changes_of(connection, site_id)
        ],
    )


def _impersonal(status: Status) -> Status:
    """What has not proved to stand still may be somebody's phone, and its squares their way through the site."""
    squares = status.squares if status.surveyed or len(status.pattern) else NO_SQUARES
    return msgspec.structs.replace(status, votes={}, squares=squares)


def is_vacant(database: Transactions, name: str) -> bool:
    """Whether a restore would overwrite nothing."""
    with database.read() as connection:
        site = sites.find(connection, name)
        return site is None or holds_nothing(connection, site)


def restore_site(
    database: Transactions, name: str, archive: files.Archive, *, build: bool = True, progress: Progress = no_progress
) -> list[Import]:
    """Into a new or empty site, whole or not at all. Its imports come back one by one, and can still be undone."""
    check_name(name)
    progress("Reading the archive", 0, 1)
    manifest, survey, located, states = archive.manifest, Spool(archive.survey()), archive.towers(), archive.states()
    frame = Frame.WGS84 if any(map(len, located)) else manifest.frame
    for part in survey.parts():
        frame = frame.joined(part.frame)
    if manifest.control_points:
        frame.joined(Frame.LOCAL)
        Georeference(manifest.control_points)
    occupied = ConflictError(f"site {name} is not empty; restore the archive under a new name")
    with database.read() as connection:
        empty = sites.find(connection, name)
    if not is_vacant(database, name):
        raise occupied
    with staged(database, name, empty) as staging:
        scan_ids = staging.add_scans(staging.scratch(), reported(survey.parts(), progress, 0, len(survey)))
        ids = [staging.add(each.source, time_us_of(each.time)) for each in manifest.imports]
        for import_id, entry, found in zip(ids, manifest.imports, located, strict=True):
            staging.hold(import_id, [scan_ids[at] for at in entry.holds])
            staging.set_aside(import_id, {scan_ids[at]: bits for at, bits in entry.replaces.items()})
            staging.add_towers(import_id, found)
        try:
            with staging.publishing() as (connection, site):
                if not holds_nothing(connection, site, besides=len(ids)):
                    raise occupied
                for import_id, entry in zip(ids, manifest.imports, strict=True):
                    surveys.set_totals(connection, import_id, entry.scans, entry.added)
                site = sites.update(connection, site, frame=frame, control_points=tuple(manifest.control_points))
                for each in archive.inventory():
                    inventory.add(connection, site.id, None if each.made_by is None else ids[each.made_by], each.edit)
                _restore_states(connection, site, states, ids)
                _restore_fieldwork(connection, site, archive)
        except SiteChangedError:
            raise ConflictError(f"another site took the name {name} meanwhile; nothing was restored") from None
    if build:
        rebuild(database, name, progress)
    return list_imports(database, name)


def _restore_states(connection: Connection, site: sites.Site, states: files.States, import_ids: list[int]) -> None:
    health = msgspec.structs.replace(
        states.health,
        reviewed_import=max(import_ids, default=0),
        screened_scan=surveys.newest_scan(connection, site.id),
    )
    version = statuses.health_of(connection, site.id)[1] + 1
    statuses.save(connection, site, health, version, {each.key: each for each in states.statuses}, ())
    ids: dict[int | None, int] = dict(enumerate(import_ids))
    changes = [statuses.LoggedChange(each.key, ids.get(each.shown_by), each.change) for each in states.changes]
    statuses.log_changes(connection, site.id, changes)


def _restore_fieldwork(connection: Connection, site: sites.Site, archive: files.Archive) -> None:
    manifest = archive.manifest
    plan_ids = [
        plans.add(connection, site.id, plan.settings, archive.picture(rank), plan.width_px, plan.height_px)
        for rank, plan in enumerate(manifest.plans)
    ]
    plans.reorder(connection, plan_ids)
    for number, walk in enumerate(manifest.test_walks):
        test_walks.add(connection, site.id, walk.source, archive.test_walk(number), time_us_of(walk.time))
    walls.save(connection, site, manifest.walls)
    plans.save_places(connection, site, manifest.places)  # which also marks the map as out of date
