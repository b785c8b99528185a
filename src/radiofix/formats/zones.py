"""Named zones from GeoJSON (RFC 7946)."""

from collections.abc import Iterator
from typing import Any

import msgspec
import shapely
from shapely import ops

from radiofix.errors import InputError
from radiofix.formats.json_values import loads, mapping
from radiofix.schemas.plans import Outline

_NAMES, _FLOORS = ("name", "place", "zone", "title"), ("floor", "level")
_MOST_POINTS = 10_000  # of a feature, before any work on it
_MOST_HOLES = 100


def read_zones(body: bytes, floor: str | None = None, name_property: str | None = None) -> tuple[list[Outline], int]:
    """The outlines in the file's own coordinates, and how many features were left out as not named polygons.

    `floor` is for the features that name none.
    """
    value = mapping(loads(body))
    features = [value] if value.get("type") == "Feature" else value.get("features")
    if not isinstance(features, list):
        raise InputError("this is not GeoJSON: it should be a FeatureCollection or a Feature")
    outlines, skipped, names = [], 0, (name_property.lower(),) if name_property else _NAMES
    for number, feature in enumerate(map(mapping, features), 1):
        geometry = mapping(feature.get("geometry"))
        properties = {key.lower(): each for key, each in mapping(feature.get("properties")).items()}
        if not (place := _label(properties, names)) or geometry.get("type") not in ("Polygon", "MultiPolygon"):
            skipped += 1
            continue
        labels = {"place": place, "floor": _label(properties, _FLOORS) or floor}
        try:
            parts = (part for polygon in _polygons(geometry) for part in _without_holes(polygon))
            outlines += [msgspec.convert({**labels, "corners": part.exterior.coords[:-1]}, Outline) for part in parts]
        except (ValueError, msgspec.ValidationError) as error:
            raise InputError(f"feature {number} ({place[:60]!r}): {error}") from None
    if not outlines:
        raise InputError(f"none of the {len(features):,} features is a polygon with the property {' or '.join(names)}")
    return outlines, skipped


def _label(properties: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    found = (properties.get(key) for key in keys)
    labels = (f"{each:.15g}" if type(each) is float else str(each) for each in found if type(each) in (str, int, float))
    return next(filter(None, map(str.strip, labels)), None)


def _polygons(geometry: dict[str, Any]) -> Iterator[shapely.Polygon]:
    given = geometry.get("coordinates")
    parts = msgspec.convert([given] if geometry["type"] == "Polygon" else given, list[list[list[list[float]]]])
    if sum(len(ring) for rings in parts for ring in rings) > _MOST_POINTS:
        raise ValueError(f"it has over {_MOST_POINTS:,} points; simplify it")
    for rings in parts:
        if not 0 < len(rings) <= 1 + _MOST_HOLES or any(len(point) < 2 for ring in rings for point in ring):
            raise ValueError(f"a polygon is a ring of points with x and y, and up to {_MOST_HOLES} holes")
        shell, *holes = ([point[:2] for point in ring] for ring in rings)
        if (polygon := shapely.Polygon(shell, holes)).is_empty or not polygon.is_valid:
            raise ValueError("a polygon must enclose an area, and not cross itself")
        yield polygon


def _without_holes(polygon: shapely.Polygon) -> Iterator[shapely.Polygon]:
    """An outline has no holes, so a polygon is cut through each. The parts share a name, and so are one place."""
    _, south, _, north = polygon.bounds
    cuts = [shapely.Polygon(hole).representative_point().x for hole in polygon.interiors]
    lines = shapely.MultiLineString([[(x, south - 1), (x, north + 1)] for x in cuts])
    yield from shapely.get_parts(ops.split(polygon, lines) if cuts else polygon)
