"""A floor's walls from GeoJSON (RFC 7946): lines are walls, and polygons are walkable areas or obstacles."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from radiofix.errors import InputError
from radiofix.model.decoder import parse_json
from radiofix.model.validation import convert
from radiofix.schemas.walls import MAX_CORNERS, Wall

MAX_GEOJSON_BYTES = 16 * 2**20


def read_walls(geojson: bytes | dict[str, Any], floor: str | None, *, obstacles: bool = False) -> list[Wall]:
    """A polygon is walkable unless it lies in a larger one, as shops do in a floor's outline. Holes are obstacles.

    With `obstacles`, none is walkable. A feature's property `walkable`, true or false, overrules both.
    """
    import shapely

    if isinstance(geojson, bytes) and len(geojson) > MAX_GEOJSON_BYTES:
        raise InputError(f"a file of walls holds at most {MAX_GEOJSON_BYTES >> 20} MiB")
    value = parse_json(geojson) if isinstance(geojson, bytes) else geojson
    try:
        features = value["features"] if value["type"] == "FeatureCollection" else [value]
        features = [each for each in features if each.get("geometry", each)]
        shapes = shapely.from_geojson([msgspec.json.encode(each.get("geometry", each)) for each in features] or None)
        stated = [(each.get("properties") or {}).get("walkable") for each in features]
    except (KeyError, TypeError, AttributeError, RecursionError, shapely.errors.ShapelyError):
        raise InputError("this is not GeoJSON: expected a FeatureCollection, a Feature or a geometry") from None
    if shapely.get_num_coordinates(shapes).sum() > MAX_CORNERS:
        raise InputError(f"a site's walls have at most {MAX_CORNERS:,} corners; simplify them")
    parts, owners = shapely.get_parts(shapes, return_index=True)
    parts, inner = shapely.get_parts(parts, return_index=True)  # of a collection's multiple geometries
    areas = shapely.area(parts)
    lesser, greater = shapely.STRtree(parts).query(shapely.centroid(parts), "within")
    enclosed = set(lesser[areas[lesser] < areas[greater]].tolist())
    found: list[tuple[str, Any]] = []
    for at, (part, owner) in enumerate(zip(parts, owners[inner], strict=True)):
        if part.geom_type == "LineString" and not part.is_empty:
            found.append(("line", part))
        elif areas[at] > 0:
            walkable = stated[owner] if isinstance(stated[owner], bool) else not obstacles and at not in enclosed
            found.append(("walkable" if walkable else "obstacle", part.exterior))
            found += [("obstacle" if walkable else "walkable", hole) for hole in part.interiors]
    if not found:
        raise InputError("this GeoJSON has no line or polygon")
    return [
        convert({"kind": kind, "corners": shapely.get_coordinates(shape).tolist(), "floor": floor}, Wall)
        for kind, shape in found
    ]


def fitted(walls: Sequence[Wall], corner: complex, across: complex, up: complex) -> list[Wall]:
    """Stretched so that the box around them all becomes the rectangle with these edges from its bottom left corner."""
    points = np.concatenate([each.corners for each in walls])
    low, size = points.min(axis=0), np.ptp(points, axis=0)
    if not size.all():
        raise InputError("walls that lie on one line cannot be fitted to a plan")
    moved = (np.round(corner + (np.array(each.corners) - low) / size @ [across, up], 3) for each in walls)
    return [
        Wall(each.kind, np.column_stack([to.real, to.imag]).tolist(), each.floor)
        for each, to in zip(walls, moved, strict=True)
    ]
