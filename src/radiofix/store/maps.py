"""Built tiles, tuned parameters, calibrations and cross-validated errors. All of it can be made again."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.evaluation.calibration import Adjustment
from radiofix.evaluation.evidence import ORIGIN, History
from radiofix.model.ids import Radio
from radiofix.radiomap.place_map import SURVEY_POINT
from radiofix.radiomap.site_map import TALLY, Layer
from radiofix.radiomap.tile import Tile, Tuning
from radiofix.store import rows, sites
from radiofix.store.database import Transactions, chunks, insert_new
from radiofix.store.survey import surveys
from radiofix.store.survey.replacements import HELD_BACK
from radiofix.store.tables.maps import calibrations, map_tiles, tiles, tunings, validations
from radiofix.store.tables.surveys import SHOWN, holdings, imports, scans, superseded
from radiofix.util.arrays import Array


class TileReplacedError(Exception):
    """The map changed between reading its index and loading one of its tiles."""


class Tuned(NamedTuple):
    version: int
    scans: int  # in the region, when it was tuned
    tuning: Tuning
    listed: str = ""  # a digest of the transmitters' positions that it was tuned with


class TileEntry(NamedTuple):
    signature: str
    radio: Radio
    tally: Array
    core: Array  # its cubes
    points: Array  # of the survey, where the site has places


def tunings_of(connection: Connection, site_id: int) -> dict[tuple[Radio, int], Tuned]:
    """By radio and region."""
    found = connection.execute(sa.select(tunings).where(tunings.c.site_id == site_id))
    return {
        (Radio.named(row.radio), row.region): Tuned(
            row.version, row.scans, msgspec.json.decode(row.tuning, type=Tuning), row.listed
        )
        for row in found
    }


def signatures(connection: Connection, site_id: int) -> set[str]:
    return set(connection.scalars(sa.select(tiles.c.signature).where(tiles.c.site_id == site_id)))


def packed_tile(tile: Tile, *, alone: bool) -> bytes:
    """Compressed to a third, unless it is a whole map: that is small, and every command would wait to unpack it."""
    return zlib.compress(tile.to_bytes(), 0 if alone else 1)


def add_tile(connection: Connection, site_id: int, version: int, entry: TileEntry, data: bytes) -> None:
    """`data` is from `packed_tile`."""
    row = {"site_id": site_id, "signature": entry.signature, "radio": entry.radio.label, "survey_version": version}
    # The core's cubes follow the tally, as keys with no readings.
    core = np.zeros(len(entry.core), TALLY)
    core["key"] = entry.core
    row |= {"tally": entry.tally.tobytes() + core.tobytes(), "points": entry.points.tobytes(), "data": data}
    insert_new(connection, tiles, [row])


def publish(
    connection: Connection, site_id: int, version: int, used: Sequence[str], tuned: Mapping[tuple[Radio, int], Tuned]
) -> Sequence[str]:
    """Make these tiles the site's map. Returns the others, to `drop`, unless a later build is preparing them."""
    for table in (map_tiles, tunings):
        connection.execute(sa.delete(table).where(table.c.site_id == site_id))
    listed = [{"site_id": site_id, "position": at, "signature": signature} for at, signature in enumerate(used)]
    insert_new(connection, map_tiles, listed)
    values = [
        {"site_id": site_id, "radio": radio.label, "region": region, "version": each.version, "scans": each.scans}
        | {"tuning": msgspec.json.encode(each.tuning).decode(), "listed": each.listed}
        for (radio, region), each in tuned.items()
    ]
    insert_new(connection, tunings, values)
    return connection.scalars(sa.select(tiles.c.signature).where(_unused(site_id, version))).all()


def drop(database: Transactions, site_id: int, version: int, unused: Sequence[str]) -> None:
    """One at a time, since a city's are gigabytes."""
    for signature in unused:
        with database.turn() as connection:
            sites.lock(connection, site_id)
            rows.remove(connection, tiles, _unused(site_id, version), signature=signature)


def _unused(site_id: int, version: int) -> rows.Condition:
    in_use = sa.select(map_tiles.c.signature).where(map_tiles.c.site_id == site_id)
    return sa.and_(tiles.c.site_id == site_id, tiles.c.survey_version <= version, tiles.c.signature.not_in(in_use))


def entries(connection: Connection, site_id: int, used: Sequence[str] | None = None) -> list[TileEntry]:
    """The tiles of the published map, or those `used` by the next, without their data."""
    if used is None:
        published = sa.select(map_tiles.c.signature).filter_by(site_id=site_id).order_by(map_tiles.c.position)
        used = connection.scalars(published).all()
    query = sa.select(*tiles.c["signature", "radio", "tally", "points"]).filter_by(site_id=site_id)
    found = {row.signature: row for row in connection.execute(query)}
    return [_entry(*found[signature]) for signature in used if signature in found]


def layers_of(listed: Sequence[TileEntry], load: Callable[[str], Tile]) -> dict[Radio, Layer]:
    """`load` gives the tile of a signature."""
    layers = {}
    for radio in Radio:
        if own := [entry for entry in listed if entry.radio is radio]:
            loaders = [partial(load, entry.signature) for entry in own]
            layers[radio] = Layer.of(loaders, [entry.tally for entry in own], [entry.core for entry in own])
    return layers


def _entry(signature: str, radio: str, tally: bytes, points: bytes | None) -> TileEntry:
    stored = np.frombuffer(tally, TALLY)
    heard = np.count_nonzero(stored["readings"])
    return TileEntry(
        signature, Radio.named(radio), stored[:heard], stored["key"][heard:], np.frombuffer(points or b"", SURVEY_POINT)
    )


def tile_data(connection: Connection, site_id: int, signature: str) -> bytes | None:
    query = sa.select(tiles.c.data).where((tiles.c.site_id == site_id) & (tiles.c.signature == signature))
    data: bytes | None = connection.scalar(query)
    return data and zlib.decompress(data)


def save_validation(connection: Connection, site_id: int, survey_version: int, data: bytes) -> None:
    rows.put(connection, validations, [{"site_id": site_id, "survey_version": survey_version, "data": data}])


def validation(connection: Connection, site_id: int) -> tuple[int, bytes] | None:
    """The site's last cross-validation, after the version of the survey that it tested."""
    row = rows.first(connection, validations, site_id=site_id)
    return row and (row.survey_version, row.data)


class Calibration(NamedTuple):
    inputs: str  # a digest of what they were made from
    adjustments: Mapping[Radio, Adjustment]  # of `auto`, for the radios that have evidence


def calibration(connection: Connection, site_id: int) -> Calibration:
    row = rows.first(connection, calibrations, site_id=site_id)
    if row is None:
        return Calibration("", {})
    by_label = msgspec.json.decode(row.adjustments, type=dict[str, Adjustment])
    return Calibration(row.inputs, {Radio.named(label): each for label, each in by_label.items()})


def save_calibration(connection: Connection, site_id: int, stored: Calibration) -> None:
    adjustments = msgspec.json.encode({radio.label: each for radio, each in stored.adjustments.items()}).decode()
    rows.put(connection, calibrations, [{"site_id": site_id, "inputs": stored.inputs, "adjustments": adjustments}])


def survey_history(connection: Connection, site_id: int, cubes: Sequence[int]) -> History:
    """The scans that the map holds in these cubes."""
    query = sa.select(scans.c.id, sa.func.min(holdings.c.import_id)).select_from(scans.join(holdings).join(imports))
    query = query.where(scans.c.site_id == site_id, scans.c.scanned != 0, SHOWN).group_by(scans.c.id)
    firsts = {
        scan_id: import_id
        for part in chunks(cubes)
        for scan_id, import_id in connection.execute(query.where(scans.c.cell.in_(part)))
    }
    replaces = sa.exists().where(superseded.c.import_id == imports.c.id, ~HELD_BACK)
    listed = sa.select(imports.c.id, imports.c.time_us, replaces, imports.c.source == surveys.CONTRIBUTIONS)
    found = connection.execute(listed.where(imports.c.site_id == site_id, SHOWN).order_by(imports.c.id))
    origins = np.array([tuple(row) for row in found], ORIGIN)
    numbers = origins["number"].searchsorted([firsts[scan_id] for scan_id in sorted(firsts)])
    return History(surveys.in_cubes(connection, site_id, cubes, max(firsts, default=0)), origins[numbers])
