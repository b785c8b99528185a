"""A caller adds survey scans. Every network protocol comes through here; the background process then
rebuilds the map."""

import dataclasses
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np

from radiofix.errors import ForbiddenError, InputError, TooLargeError
from radiofix.formats.containers import GZIP_MAGIC
from radiofix.model.decoder import Notes
from radiofix.model.scans import DAY_US, NO_TIME, Scans
from radiofix.monitor.anchors import with_positions_as_gnss
from radiofix.schemas.messages import Stored, decode_lines, decode_scans
from radiofix.service import Database
from radiofix.service.access.callers import Caller, scopes_of
from radiofix.service.monitor.lists import admitted
from radiofix.service.monitor.sampler import SCANS_AN_ITEM
from radiofix.service.operations.logs import audit
from radiofix.service.site_access import usable_site
from radiofix.service.surveys.imports import Import, Upload, import_surveys
from radiofix.service.surveys.spool import Spool
from radiofix.store import Connection, clock, sites
from radiofix.store.database import OpenTransaction, Transactions
from radiofix.store.survey import surveys

# What is decoded in one piece: a JSON document, a contribution or one line.
MAX_PIECE_BYTES, MAX_PIECE_SCANS = 64 * 2**20, 500_000
# A surveyor's JSON Lines or file. The benchmark's city, of two million scans, is 2.6 GiB of JSON Lines.
MAX_UPLOAD_BYTES, MAX_UPLOAD_LINES = 4 * 2**30, 5_000_000
_BLOCK_BYTES = 2**21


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
    _require_positions(scans)
    anonymous = anonymous or "upload" not in caller.scopes
    if not (anonymous or pooled):
        return _import(database, caller, name, Upload(source or "upload", scans), replace)
    if replace:
        caller.require("survey")
    with database.write() as connection:
        _require(connection, caller, name)
        if anonymous:  # the monitor holds only surveyors' imports against the lists
            scans = admitted(connection, name, anonymised(scans))
        upload = Upload("the upload", scans) if anonymous else Upload(source or "upload", scans)
        (record,) = import_surveys(OpenTransaction(connection), name, [upload], build=False, replace=replace)
        pool = surveys.CONTRIBUTIONS if anonymous else record.source
        import_id = surveys.pool_import(connection, record.id, clock.now_us() // DAY_US * DAY_US, pool)
        if not anonymous and import_id == record.id:
            _audit(connection, caller, name, record)
    return Stored(None if anonymous else import_id, record.scans, record.added, {})


def contribute_bytes(
    database: Database, caller: Caller, name: str, source: str, replace: bool, body: bytes, lines: bool
) -> tuple[Stored, Scans]:
    """Decoding and storing as one job, which a side process can take. The body is JSON `lines`, or a document.

    Also returns what the monitor is to take as this caller's traffic: a sample of a contribution, and nothing of an
    import, which it reviews from the store.
    """
    notes = Notes()
    if lines and body.count(b"\n") > MAX_PIECE_SCANS:
        raise InputError(f"`scans` must have at most {MAX_PIECE_SCANS:,} items")
    scans = decode_lines(body, notes) if lines else decode_scans(body, notes, MAX_PIECE_SCANS)[0]
    stored = _with_notes(contribute(database, caller, name, scans, source, replace=replace), notes)
    step = len(scans) // SCANS_AN_ITEM + 1
    return stored, with_positions_as_gnss(scans[::step] if stored.id is None else Scans.concatenate([]))


def import_lines(database: Database, caller: Caller, name: str, source: str, replace: bool, path: Path) -> Stored:
    """A surveyor's JSON Lines, which may be gzipped. Only a part of them is in memory at a time."""
    notes = Notes()

    def parts(stream: IO[bytes]) -> Iterator[Scans]:
        first = 0
        for block in _blocks(stream):
            _require_positions(scans := decode_lines(block, notes, first), first)
            first += len(scans)
            yield scans

    with path.open("rb") as file:
        try:
            scans = Spool(parts(gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file))  # type: ignore[arg-type]
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"damaged gzip body: {error}") from None
    return _with_notes(_import(database, caller, name, Upload(source or "upload", scans), replace), notes)


def _blocks(stream: IO[bytes]) -> Iterator[bytes]:
    """Of whole lines."""
    size = lines = 0
    while block := stream.read(_BLOCK_BYTES):
        block += (rest := stream.readline(MAX_PIECE_BYTES))
        size, lines = size + len(block), lines + max(block.count(b"\n"), block.count(b"\r"))
        if len(rest) == MAX_PIECE_BYTES:
            raise TooLargeError(f"a line is over {MAX_PIECE_BYTES // 2**20} MiB")
        if size > MAX_UPLOAD_BYTES or lines > MAX_UPLOAD_LINES:
            raise TooLargeError(f"the body is over {MAX_UPLOAD_BYTES / 2**30:g} GiB or {MAX_UPLOAD_LINES:,} lines")
        yield block


def _import(database: Transactions, caller: Caller, name: str, upload: Upload, replace: bool) -> Stored:
    def guard(connection: Connection, records: list[Import]) -> None:
        _require(connection, caller, name)
        _audit(connection, caller, name, records[0])

    if replace:
        caller.require("survey")
    with database.read() as connection:
        _require(connection, caller, name)
    (record,) = import_surveys(database, name, [upload], build=False, replace=replace, guard=guard)
    return Stored(record.id, record.scans, record.added, {})


def _audit(connection: Connection, caller: Caller, name: str, record: Import) -> None:
    audit(connection, caller, "survey.import", name, f"import {record.id}: {record.added} scans added")


def _with_notes(stored: Stored, notes: Notes) -> Stored:
    stored.dropped.update((what.encode(errors="replace").decode(), count) for what, count in notes.most_common(20))
    return stored


def _require_positions(scans: Scans, first: int = 0) -> None:
    if not scans.labelled.all():
        field = f"scans[{first + scans.labelled.argmin()}].position"
        raise InputError(f"a survey scan needs x_m and y_m, lat and lon, or a place - at `{field}`")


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
