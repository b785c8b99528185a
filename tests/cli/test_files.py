import csv
import json
from xml.etree import ElementTree

import pytest
from support import run_in_process
from support.sample_files import LONG, TOWERS, WIDE, WIGLE, B

from radiofix.service import Database
from radiofix.service.maps.stored_maps import Maps


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RADIOFIX_DB", "files.db")
    for name, text in {"wide.csv": WIDE, "long.csv": LONG, "wigle.csv": WIGLE, "towers.csv": TOWERS}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return run_in_process


def test_a_dry_run_describes_and_stores_nothing(run, tmp_path):
    shown = " ".join(run("import", "city", "wigle.csv", "--dry-run").out.split())
    for part in ("WiGLE 1.6", "rssi=RSSI", "1, with 3 readings", "lon 45.5 to 45.5", "_nomap: 2"):
        assert part in shown
    (preview,) = run("import", "depot", "long.csv", "--dry-run", "--column", "place=", "--format", "json").json
    assert (preview["floors"], preview["unused_columns"], preview["transmitters"]) == (
        ["-1", "1"],
        ["room"],
        {"wifi": 2},
    )
    assert not (tmp_path / "files.db").exists()


def test_one_survey_in_any_layout_is_stored_once(run):
    run("import", "depot", "wide.csv")
    for name in ("out.csv", "out.parquet"):
        run("export", "depot", name)
    records = run("import", "depot", "long.csv", "out.csv", "out.parquet", "--format", "json").json
    assert [(each["scans"], each["added"]) for each in records] == [(2, 0)] * 3
    assert run("evaluate", "depot", "long.csv", "--format", "json").json["scans"] == 2


def test_fixes_transmitters_and_coverage_on_the_globe(run):
    run("import", "depot", "wide.csv")
    assert "georeference" in run("locate", "wide.csv", "--always", "--format", "gpx").error
    assert "no geometry" in run("export", "depot", "layer.geojson").err
    assert run("sites", "georeference", "depot", "--point", "0,0,49,18", "--point", "0,1112,49.01,18").code == 0
    rows = list(csv.DictReader(run("locate", "-", "--always", "--format", "csv", stdin=WIDE).out.splitlines()))
    assert [row["time"] for row in rows] == ["2026-03-24T09:15:02Z", "2026-03-24T09:15:04Z"]
    points = ElementTree.fromstring(run("locate", "wide.csv", "--always", "--format", "gpx").out).findall(".//{*}trkpt")
    features = run("locate", "wide.csv", "--always", "--format", "geojson").json["features"]
    assert [[float(each.get("lon")), float(each.get("lat"))] for each in points] == [
        each["geometry"]["coordinates"] for each in features
    ]
    transmitters = run("export", "depot", "-", "--layer", "transmitters").json["features"]
    (loudest,) = (each["geometry"]["coordinates"] for each in transmitters if each["properties"]["id"] == B)
    assert loudest == pytest.approx([18, 49.0111], abs=1e-4)
    squares = {
        each["properties"]["floor"]: each
        for each in run("export", "depot", "-", "--layer", "coverage").json["features"]
    }
    (ring,) = squares["1"]["geometry"]["coordinates"]
    assert (squares["1"]["properties"]["wifi"], squares["-1"]["properties"]["scans"], ring[0]) == (2, 1, ring[4])
    assert (ring[0][0] < loudest[0] < ring[2][0], ring[0][1] < loudest[1] < ring[2][1]) == (True, True)


def test_coverage_of_a_geographic_site(run, tmp_path):
    run("import", "city", "wigle.csv")
    run("export", "city", "layer.geojson", "--layer", "coverage", "--square-m", "111")
    (square,) = json.loads((tmp_path / "layer.geojson").read_text())["features"]
    (west, south), _, (east, north) = square["geometry"]["coordinates"][0][:3]
    assert (west <= 45.5 < east, south <= 12.5 < north, round(north - south, 5)) == (True, True, 0.001)


def test_towers_are_imported_and_undone(run, database_location, monkeypatch):
    def towers():
        with Database(database_location) as database:
            (maps := Maps(database)).refresh()
            return len(maps.locator("city").site.towers)

    monkeypatch.setenv("RADIOFIX_DB", database_location)
    assert "added 2 towers" in run("import", "city", "towers.csv", "--country", "244").out
    assert "no usable tower" in run("import", "city", "towers.csv", "--country", "1").err
    assert "cannot mix" in run("import", "city", "wide.csv").error
    run("import", "city", "towers.csv")
    first, second = run("imports", "city", "--format", "json").json
    assert (first["towers"], second["towers"], towers()) == (2, 3, 3)
    run("undo", "city", second["id"])
    assert (towers(), run("sites", "list", "--format", "json").json[0]["frame"]) == (2, "wgs84")


def test_an_empty_log_does_not_stop_the_others(run, tmp_path):
    (tmp_path / "empty.csv").write_text("\n".join(WIGLE.splitlines()[:2]), encoding="utf-8")
    done = run("import", "city", "empty.csv", "wigle.csv", "--format", "json")
    assert [(each["source"], each["added"]) for each in done.json] == [("wigle.csv", 1)]
    assert "empty.csv holds no scans" in done.err
