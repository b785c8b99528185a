"""A caller adds survey scans. Every network protocol comes through here; the background process then
rebuilds the map."""

import dataclasses
from collections.abc import Callable

import numpy as np

from radiofix.errors import ForbiddenError, InputError
from radiofix.model.decoder import Notes
from radiofix.model.scans import DAY_US, NO_TIME, Scans
from radiofix.monitor.anchors import with_positions_as_gnss
from radiofix.schemas.messages import Stored
from radiofix.service import Database
from radiofix.service.access.callers import Caller, scopes_of
from radiofix.service.monitor.lists import admitted
from radiofix.service.monitor.sampler import SCANS_AN_ITEM
from radiofix.service.operations.logs import audit
from radiofix.service.site_access import usable_site
from radiofix.service.surveys.imports import Upload, import_surveys
from radiofix.store import Connection, clock, sites
from radiofix.store.database import OpenTransaction, Transactions
from radiofix.store.survey import surveys

MAX_UPLOAD_SCANS = 500_000


def require_to_contribute(database: Database, caller: Caller, name: str) -> None:
    """To refuse before reading a large upload."""
    with database.read() as connection:
        _require(connection, caller, name)


def contribute(
    database: Transactions,
    caller: Caller,
    name: str,
    scans: Scans,
    source: str = "",
    *,
    anonymous: bool = False,
    pooled: bool = False,
    replace: bool = False,
) -> Stored:
    """Stored durably on return. A surveyor's upload is kept as it is, and makes the site if that is new.

    Anyone else's is always `anonymous`: it joins the day's contributions, and nothing records who sent it.
    Scans that come one at a time may be `pooled` into one import for each day and source.
    """
    if len(scans) and not scans.labelled.all():
        field = f"scans[{scans.labelled.argmin()}].position"
        raise InputError(f"a survey scan needs x_m and y_m, lat and lon, or a place - at `{field}`")
    anonymous = anonymous or "upload" not in caller.scopes
    if replace:
        caller.require("survey")
    with database.write() as connection:
        _require(connection, caller, name)
        if anonymous:  # the monitor holds only surveyors' imports against the lists
            scans = admitted(connection, name, anonymised(scans))
        upload = Upload("the upload", scans) if anonymous else Upload(source or "upload", scans)
        (record,) = import_surveys(OpenTransaction(connection), name, [upload], build=False, replace=replace)
        import_id, pool = record.id, surveys.CONTRIBUTIONS if anonymous else record.source
        if anonymous or pooled:
            import_id = surveys.pool_import(connection, record.id, clock.now_us() // DAY_US * DAY_US, pool)
        if not anonymous and import_id == record.id:
            audit(connection, caller, "survey.import", name, f"import {record.id}: {record.added} scans added")
    return Stored(None if anonymous else import_id, record.scans, record.added, {})


def contribute_bytes(
    database: Database,
    caller: Caller,
    name: str,
    body: bytes,
    decode: Callable[[bytes, Notes], Scans],
    source: str,
    replace: bool = False,
) -> tuple[Stored, Scans]:
    """Decoding and storing as one job, which a side process can take.

    Also returns what the monitor is to take as this caller's traffic: a sample of a contribution, and nothing of an
    import, which it reviews from the store.
    """
    scans = decode(body, notes := Notes())
    stored = contribute(database, caller, name, scans, source, replace=replace)
    stored.dropped.update((what.encode(errors="replace").decode(), count) for what, count in notes.most_common(20))
    step = len(scans) // SCANS_AN_ITEM + 1
    return stored, with_positions_as_gnss(scans[::step] if stored.id is None else Scans.concatenate([]))


def _require(connection: Connection, caller: Caller, name: str) -> None:
    caller.require("contribute")
    if "upload" in caller.scopes and caller.site_ids is None:
        return
    if "survey" in scopes_of(caller.roles):
        usable_site(connection, caller, name)
        return
    site = sites.find(connection, name)
    if not (site and caller.may_use(site.id) and sites.policy(connection, site.id).contributions):
        raise ForbiddenError("this needs the role installer or administrator, or a site that takes contributions")


def anonymised(scans: Scans) -> Scans:
    """Nothing that links one scan to the next: no device, trace, heading, extra or time of day."""
    kept = scans.rows.copy()
    kept["device"] = kept["trace"] = kept["extra"] = 0
    kept["heading_deg"] = kept["gnss_age_s"] = np.nan
    kept["time_us"] -= np.where(kept["time_us"] == NO_TIME, 0, kept["time_us"] % DAY_US)
    return dataclasses.replace(scans, rows=kept)
