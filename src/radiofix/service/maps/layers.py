"""A site's transmitters and coverage, for maps in other programs."""

from typing import Literal, NamedTuple

import msgspec

from radiofix.formats.export.coverage import coverage_geojson, points_geojson
from radiofix.model.frames import Georeference
from radiofix.model.scans import Frame, Scans
from radiofix.model.structs import Position
from radiofix.service import Database
from radiofix.service.monitor.reports import list_transmitters
from radiofix.service.surveys.imports import survey_batches
from radiofix.store import sites


class Layer(NamedTuple):
    geojson: bytes
    on_globe: bool  # if not, its features have no geometry


def map_layer(
    database: Database, name: str, layer: Literal["transmitters", "coverage"], square_m: float | None = None
) -> Layer:
    with database.read() as connection:
        site = sites.get(connection, name)
    plane = Georeference(site.control_points).plane if site.control_points else None
    if layer == "coverage":
        geojson = coverage_geojson(Scans.concatenate(list(survey_batches(database, name))), plane, square_m)
    else:
        found = list_transmitters(database, name)
        geojson = points_geojson(
            ((each.position or Position(), msgspec.to_builtins(each) | {"strongest_at": None}) for each in found), plane
        )
    return Layer(geojson, bool(plane) or site.frame == Frame.WGS84)
