"""Scans with known positions that are kept for testing and calibrating, and never enter a map."""

from datetime import datetime
from typing import cast

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.model.records import to_datetime
from radiofix.model.scans import ROW, Scans
from radiofix.store import clock, rows
from radiofix.store.survey.packed_readings import PACKED, packed_readings, unpacked_readings
from radiofix.store.tables.fieldwork import test_walks as table
from radiofix.store.tables.maps import validations
from radiofix.store.tables.surveys import sites


class Walk(msgspec.Struct, frozen=True):
    id: int
    source: str
    time: datetime
    scans: int


def add(connection: Connection, site_id: int, source: str, scans: Scans, time_us: int | None = None) -> int:
    time_us = clock.now_us() if time_us is None else time_us
    values = {"site_id": site_id, "source": source, "time_us": time_us, "scans": len(scans), "data": _pack(scans)}
    outdate_calibration(connection, site_id)
    return int(connection.execute(sa.insert(table).values(values).returning(table.c.id)).scalar_one())


def remove(connection: Connection, site_id: int, walk_id: int) -> bool:
    """False if the site has no such walk."""
    outdate_calibration(connection, site_id)
    return bool(rows.remove(connection, table, id=walk_id, site_id=site_id))


def overwrite(connection: Connection, walk_id: int, scans: Scans) -> None:
    rows.change(connection, table, {"data": _pack(scans)}, id=walk_id)


def listed(connection: Connection, site_id: int) -> list[Walk]:
    query = sa.select(*table.c["id", "source", "time_us", "scans"]).filter_by(site_id=site_id).order_by(table.c.id)
    return [
        Walk(row.id, row.source, cast(datetime, to_datetime(row.time_us)), row.scans)
        for row in connection.execute(query)
    ]


def scans_of(connection: Connection, site_id: int) -> dict[int, Scans]:
    """By the id of their walk."""
    return {row.id: _unpack(row.data) for row in rows.find(connection, table, site_id=site_id)}


def outdate_calibration(connection: Connection, site_id: int) -> None:
    """The next build keeps every tile and calibrates anew. A cross-validation stays as current as it was."""
    rows.change(connection, sites, {"survey_version": sites.c.survey_version + 1}, id=site_id)
    rows.change(connection, validations, {"survey_version": validations.c.survey_version + 1}, site_id=site_id)


def _pack(scans: Scans) -> bytes:
    texts = {key: scans.texts[key] for key in scans.text_keys().tolist()}
    offsets, readings = packed_readings(scans)
    return msgspec.msgpack.encode((scans.rows.tobytes(), offsets.astype("<i8").tobytes(), readings.tobytes(), texts))


def _unpack(data: bytes) -> Scans:
    headers, offsets, readings, texts = msgspec.msgpack.decode(data)
    heard = unpacked_readings(np.frombuffer(offsets, "<i8"), np.frombuffer(readings, PACKED))
    return Scans(np.frombuffer(headers, ROW), *heard, texts)
