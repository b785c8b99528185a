"""A site's transmitters, and where it has been surveyed, as GeoJSON."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import numpy as np

from radiofix.formats.export.tracks import feature, feature_collection, point_feature
from radiofix.model.frames import MEAN_RADIUS_M, Plane
from radiofix.model.ids import Radio
from radiofix.model.records import to_datetime
from radiofix.model.scans import NO_TIME, Frame, Scans
from radiofix.model.structs import Position
from radiofix.util.arrays import Array, group_by, owners_of

SQUARE_M = {Frame.LOCAL: 5.0, Frame.WGS84: 50.0}
_DEGREE_M = float(np.radians(MEAN_RADIUS_M))
_RING = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])  # anticlockwise


def points_geojson(points: Iterable[tuple[Position, dict[str, Any]]], plane: Plane | None) -> bytes:
    """`plane` lays a local site on the globe."""
    return feature_collection(point_feature(_on_globe(where, plane), properties) for where, properties in points)


def _on_globe(where: Position, plane: Plane | None) -> Position:
    if plane is None or where.x_m is None:
        return where
    lat, lon = plane.to_wgs84(np.array(where.x_m), np.array(where.y_m))
    return msgspec.structs.replace(where, lat=round(float(lat), 8), lon=round(float(lon), 8))


def coverage_geojson(survey: Scans, plane: Plane | None, square_m: float | None = None) -> bytes:
    """A polygon for each square of each floor that holds scans, with how many, and what they heard."""
    survey = survey[survey.rows["frame"] != Frame.NONE]
    return feature_collection(_squares(survey, plane, square_m or SQUARE_M[survey.frame]) if len(survey) else ())


def _squares(survey: Scans, plane: Plane | None, square_m: float) -> Iterator[dict[str, Any]]:
    rows, local = survey.rows, survey.frame == Frame.LOCAL
    height = square_m if local else square_m / _DEGREE_M
    row = np.floor(rows["north"] / height)
    width = np.full(len(rows), height) / (1 if local else np.cos(np.radians((row + 0.5) * height)).clip(0.01))
    column = np.floor(rows["east"] / width)
    firsts, square = group_by(rows["building"], rows["floor"], row, column)
    east = (column[firsts, None] + _RING[:, 0]) * width[firsts, None]
    north = (row[firsts, None] + _RING[:, 1]) * height
    lat, lon = plane.to_wgs84(east, north) if local and plane else (north.clip(-90, 90), east.clip(-180, 180))
    rings = np.stack([lon, lat], axis=-1).round(8)
    if local and plane and np.linalg.det(plane.basis) < 0:  # a frame with y down
        rings = rings[:, ::-1]
    scans, heard = np.bincount(square), _transmitters(survey, square)
    latest_us = np.full(len(firsts), NO_TIME)
    np.maximum.at(latest_us, square, rows["time_us"])
    for at, first in enumerate(firsts):
        properties: dict[str, Any] = {name: survey.texts.get(int(rows[name][first])) for name in ("building", "floor")}
        properties |= {"x_m": float(east[at, :2].mean()), "y_m": float(north[at, 1:3].mean())} if local else {}
        properties |= {"scans": int(scans[at]), "last_surveyed": to_datetime(int(latest_us[at]))}
        properties |= {radio: int(counts[at]) for radio, counts in heard.items()}
        yield feature("Polygon", None if local and not plane else [rings[at].tolist()], properties)


def _transmitters(survey: Scans, square: Array) -> dict[str, Array]:
    """For each radio, how many were heard in each square."""
    owners, keys = square[owners_of(survey.offsets)], survey.readings["key"]
    pairs = group_by(owners, keys)[0]
    owners, keys = owners[pairs], keys[pairs]
    masks = {radio.label: (keys >= radio.first_key) & (keys < radio.end_key) for radio in Radio}
    return {label: np.bincount(owners[mask], minlength=square.max() + 1) for label, mask in masks.items() if mask.any()}
