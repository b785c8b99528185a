"""Fixes and tracks as GeoJSON (RFC 7946) and GPX 1.1, which know only WGS 84."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

import msgspec

from radiofix.model.fixes import Fixes
from radiofix.model.records import to_datetime
from radiofix.model.structs import Fix, Position

GEOJSON_TYPE = "application/geo+json"
GPX_TYPE = "application/gpx+xml"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class TrackPoint(NamedTuple):
    fix: Fix
    time: datetime | None = None
    track: str | None = None  # the trace or device; points that share one are joined in the order given


def points_of(fixes: Fixes) -> list[TrackPoint]:
    rows, texts = fixes.queries.rows, fixes.queries.texts
    owners = zip(rows["device"].tolist(), rows["trace"].tolist(), strict=True)
    names = (" ".join(texts[key] for key in keys if key) or None for keys in owners)
    return list(map(TrackPoint, fixes, map(to_datetime, rows["time_us"].tolist()), names))


def properties_of(point: TrackPoint) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(point.fix)
    return {"time": point.time, "track": point.track} | fields


def feature(kind: str, coordinates: Any, properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates} if coordinates else None,
        "properties": {name: value for name, value in properties.items() if value is not None},
    }


def point_feature(position: Position | None, properties: dict[str, Any]) -> dict[str, Any]:
    """Local metres are no GeoJSON coordinates: they stay in the properties, and the geometry is null."""
    fields = msgspec.structs.asdict(position or Position())
    lon, lat = fields.pop("lon"), fields.pop("lat")
    return feature("Point", None if lat is None else [lon, lat], properties | fields)


def feature_collection(features: Iterable[dict[str, Any]]) -> bytes:
    return msgspec.json.encode({"type": "FeatureCollection", "features": list(features)}) + b"\n"


def geojson(points: Iterable[TrackPoint]) -> bytes:
    """A point for each fix, in order, then a line for each named track."""
    points = list(points)
    features = [point_feature(point.fix.position, properties_of(point) | {"position": None}) for point in points]
    for name, stops in _tracks(points).items():
        if name is not None and len(stops) > 1:
            features.append(feature("LineString", [[where.lon, where.lat] for where, _ in stops], {"track": name}))
    return feature_collection(features)


def gpx(points: Iterable[TrackPoint]) -> bytes:
    """Fixes without a latitude and longitude are left out."""
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<gpx version="1.1" creator="radiofix" xmlns="http://www.topografix.com/GPX/1/1">',
    ]
    for name, stops in _tracks(points).items():
        lines += [f"<trk>{_element('name', name)}<trkseg>", *(_gpx_point(*stop) for stop in stops), "</trkseg></trk>"]
    return "\n".join([*lines, "</gpx>\n"]).encode()


def _tracks(points: Iterable[TrackPoint]) -> dict[str | None, list[tuple[Position, TrackPoint]]]:
    tracks: dict[str | None, list[tuple[Position, TrackPoint]]] = {}
    for point in points:
        if (where := point.fix.position) and where.lat is not None:
            tracks.setdefault(point.track, []).append((where, point))
    return tracks


def _gpx_point(where: Position, point: TrackPoint) -> str:
    fix, time, _ = point
    radius = None if fix.radius_m is None else f"{fix.radius_m:g} m"
    about = {"within": radius, "site": fix.site, "building": where.building, "floor": where.floor, "place": where.place}
    children = (
        _element("time", time.astimezone(UTC).isoformat().replace("+00:00", "Z") if time else None),
        _element("desc", ", ".join(f"{name} {value}" for name, value in about.items() if value)),
        _element("src", fix.source),
    )
    return f'<trkpt lat="{where.lat:.8f}" lon="{where.lon:.8f}">{"".join(children)}</trkpt>'


def _element(name: str, text: str | None) -> str:
    return f"<{name}>{escape(_NOT_IN_XML.sub('?', text))}</{name}>" if text else ""
