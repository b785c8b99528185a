import json
from datetime import datetime
from xml.etree import ElementTree

from radiofix.formats.export.tracks import TrackPoint, geojson, gpx
from radiofix.model.structs import Fix, Position

NAME = "<cart> & \x00co"
POINTS = [
    TrackPoint(
        Fix("ok", source="wifi", radius_m=4.5, position=Position(lat=1e-7, lon=18.5, floor="B1")),
        datetime.fromisoformat("2026-03-04T10:15:02+01:00"),
        NAME,
    ),
    TrackPoint(Fix("no_fix", "nothing_heard"), None, NAME),
    TrackPoint(Fix("ok", position=Position(lat=49.0, lon=18.0)), None, NAME),
    TrackPoint(Fix("ok", position=Position(x_m=3.0, y_m=4.0))),
]


def test_geojson_has_a_feature_a_fix_and_a_line_a_track():
    first, refused, _, local, line = json.loads(geojson(POINTS))["features"]
    assert first["geometry"] == {"type": "Point", "coordinates": [18.5, 1e-7]}
    assert (first["properties"]["floor"], first["properties"]["radius_m"]) == ("B1", 4.5)
    assert (refused["geometry"], refused["properties"]["reason"]) == (None, "nothing_heard")
    assert (local["geometry"], local["properties"]) == (None, {"status": "ok", "x_m": 3, "y_m": 4})
    assert line["geometry"] == {"type": "LineString", "coordinates": [[18.5, 1e-7], [18, 49]]}


def test_gpx_is_well_formed_whatever_the_names():
    root = ElementTree.fromstring(gpx(POINTS))
    assert [each.text for each in root.findall("{*}trk/{*}name")] == ["<cart> & ?co"]
    assert [each.get("lat") for each in root.findall(".//{*}trkpt")] == ["0.00000010", "49.00000000"]
    assert root.findtext(".//{*}time") == "2026-03-04T09:15:02Z"
