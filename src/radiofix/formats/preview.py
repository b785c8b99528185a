"""What a file holds, for a person to check before it is stored."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
import numpy as np

from radiofix.formats.intake import Intake
from radiofix.formats.quality import EARLIEST_S
from radiofix.model.floors import floor_order
from radiofix.model.ids import Radio
from radiofix.model.records import to_datetime
from radiofix.model.scans import Frame, Scans, blank_rows
from radiofix.model.towers import merged
from radiofix.util.arrays import Array


class Extent(msgspec.Struct, frozen=True):
    """In the file's frame: metres, or degrees of longitude and latitude."""

    west: float
    south: float
    east: float
    north: float


class Preview(msgspec.Struct, frozen=True):
    source: str
    layout: str
    storage: dict[str, str]  # such as the encoding, the separator and the sheet
    columns: dict[str, str]  # role -> name
    unused_columns: list[str]
    scans: int
    readings: int
    transmitters: dict[str, int]  # by radio
    towers: int
    frame: str
    extent: Extent | None
    buildings: list[str]
    floors: list[str]
    places: list[str]
    first_time: datetime | None
    last_time: datetime | None
    skipped_lines: int
    errors: list[str]  # of the first few skipped lines
    dropped: dict[str, int]  # by description
    remarks: list[str]  # assumptions to check


def preview_of(source: str, parts: Iterable[Scans], intake: Intake) -> Preview:
    """No part's readings are kept."""
    rows, heard, readings = [blank_rows(0)], set[int](), 0
    labels: dict[str, set[str]] = {"building": set(), "floor": set(), "place": set()}
    frame = Frame.NONE
    for part in parts:
        rows.append(part.rows.copy())
        heard.update(np.unique(part.readings["key"]).tolist())
        readings += len(part.readings)
        frame = frame.joined(part.frame)
        for name, found in labels.items():
            found.update(part.texts[key] for key in np.unique(part.rows[name]).tolist() if key)
    scans, keys, towers = np.concatenate(rows), np.array(sorted(heard), np.int64), merged(intake.towers)
    counts = {radio.label: int(np.diff(keys.searchsorted([radio.first_key, radio.end_key]))[0]) for radio in Radio}
    placed, times_us = scans[scans["frame"] != Frame.NONE], scans["time_us"]
    times_us = times_us[times_us >= EARLIEST_S * 10**6]  # elapsed time has no date
    return Preview(
        source=source,
        layout=intake.layout,
        storage=intake.storage,
        columns=intake.columns,
        unused_columns=intake.unused_columns,
        scans=len(scans),
        readings=readings,
        transmitters={radio: count for radio, count in counts.items() if count},
        towers=len(towers),
        frame=(Frame.WGS84 if len(towers) else frame).label,
        extent=_extent(np.append(placed["east"], towers["lon"]), np.append(placed["north"], towers["lat"])),
        buildings=sorted(labels["building"]),
        floors=sorted(labels["floor"], key=floor_order),
        places=sorted(labels["place"]),
        first_time=to_datetime(int(times_us.min())) if len(times_us) else None,
        last_time=to_datetime(int(times_us.max())) if len(times_us) else None,
        skipped_lines=intake.skipped,
        errors=intake.first_errors,
        dropped=dict(intake.notes.most_common(20)),
        remarks=intake.remarks,
    )


def _extent(east: Array, north: Array) -> Extent | None:
    return Extent(*map(float, (east.min(), north.min(), east.max(), north.max()))) if len(east) else None
