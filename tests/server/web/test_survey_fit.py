"""What a site makes of an upload: its frame, its only plan, and scans that it holds already. On both databases."""

import gzip
import json

import pytest
import sqlalchemy as sa
from alembic import command, config
from support import at, heard, scans_of

from radiofix.demo.scene import floor_plan
from radiofix.formats.export.writer import write_scans
from radiofix.formats.reader import Reader
from radiofix.model.ids import text_key
from radiofix.service import Database
from radiofix.service.surveys.imports import Upload, import_surveys, survey_batches
from radiofix.store import plans, sites
from radiofix.store.survey import surveys

NEW = "/api/v1/sites/new"
POINTS = [{"x_m": 0, "y_m": 0, "lat": 49.2, "lon": 18.75}, {"x_m": 0, "y_m": 111.2, "lat": 49.201, "lon": 18.75}]


def lines(*scans):
    return "".join(f"{json.dumps(scan)}\n" for scan in scans)


def on_globe(lat, lon):
    return {"position": {"lat": lat, "lon": lon}, **heard(a=-50)}


def with_plans(server, *floors):
    ines = server.client("ines")
    ines.post("/api/v1/sites", json={"name": "new"}).raise_for_status()
    for floor in floors:
        ines.post(f"{NEW}/plans", params={"floor": floor}, content=floor_plan("0")).raise_for_status()
    return ines


def positions(ines):
    return [json.loads(line)["position"] for line in gzip.decompress(ines.get(f"{NEW}/scans").content).splitlines()]


def test_degrees_are_refused_by_a_site_with_plans_until_it_is_georeferenced(server):
    ines, scan = with_plans(server, "0"), on_globe(49.2005, 18.75)

    def answers(scan):
        routes = "file-previews", "files", "files?use=test"
        sent = [ines.post(f"{NEW}/{route}", content=lines(scan)) for route in routes]
        return [*sent, ines.post(f"{NEW}/scans", json={"scans": [scan]})]

    assert all("georeference the site" in each.json()["error"]["message"] for each in answers(scan))
    ines.put(f"{NEW}/georeference", json={"points": POINTS}).raise_for_status()
    assert all("20 km away" in each.json()["error"]["message"] for each in answers(on_globe(18.75, 49.2)))
    preview, stored, _, again = (each.raise_for_status().json() for each in answers(scan))
    assert (preview["frame"], preview["floors"], len(preview["remarks"])) == ("local", ["0"], 2)
    assert (stored["added"], again["added"]) == (1, 0)
    assert positions(ines) == [{"x_m": 0, "y_m": pytest.approx(55.6, abs=0.01), "floor": "0"}]
    assert ines.post(f"{NEW}/files", content=ines.get(f"{NEW}/scans").content).json()["added"] == 0


def test_a_georeference_outlives_the_last_import(server):
    ines = with_plans(server)
    stored = ines.post(f"{NEW}/files", content=lines(at(0, 0, a=-50))).json()
    ines.put(f"{NEW}/georeference", json={"points": POINTS}).raise_for_status()
    ines.delete(f"{NEW}/imports/{stored['id']}").raise_for_status()
    assert ines.get(f"{NEW}/layout").json()["control_points"] == POINTS
    ines.post(f"{NEW}/files", content=lines(on_globe(49.2005, 18.75))).raise_for_status()
    assert ines.get(f"{NEW}/layout").json()["frame"] == "local"


@pytest.mark.parametrize(
    ("floors", "stored", "remark"), [(["G"], "G", "go on floor G"), (["1", "2"], None, "lie on no plan")]
)
def test_scans_without_a_floor_go_on_the_only_plan(sqlite_server, floors, stored, remark):
    ines, file = with_plans(sqlite_server, *floors), lines(at(3, 4, a=-50))
    (said,) = ines.post(f"{NEW}/file-previews", content=file).json()["remarks"]
    assert remark in said
    assert [ines.post(f"{NEW}/files", content=file).json()["added"] for _ in range(2)] == [1, 0]
    assert [each.get("floor") for each in positions(ines)] == [stored]


def test_a_rescaled_plan_keeps_its_export_and_its_first_file_from_adding_duplicates(server):
    ines, file = with_plans(server, "0"), lines(at(3, 4, a=-50))
    route = f"{NEW}/plans/{ines.get(f'{NEW}/layout').json()['plans'][0]['id']}"
    ines.put(route, json={"name": "plan", "floor": "0", "placement": {"width_m": 30}}).raise_for_status()
    ines.post(f"{NEW}/files", content=file).raise_for_status()
    change = {"floor": "1", "placement": {"width_m": 60}, "carry": {"imported_scans": True}}
    ines.put(route, json=change).raise_for_status()
    assert positions(ines) == [{"x_m": 6, "y_m": 8, "floor": "1"}]
    for again in (file, ines.get(f"{NEW}/scans").content):
        assert ines.post(f"{NEW}/files", content=again).json()["added"] == 0


def in_room(place):
    return {"position": {"x_m": 1.1, "y_m": 2.3, "floor": "0", "place": place}, **heard(a=-50)}


def merge(rows):
    rows["place"] = text_key("hall")


def rescale(rows):
    rows["east"] *= 1000 / 3


def relabel(rows):
    rows["floor"] = text_key("hall")


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_no_form_that_a_scan_has_had_adds_it_again(database, tmp_path, ending):
    def add(scans):
        return import_surveys(database, "depot", [Upload("file", scans)], build=False)[0].added

    copies = [scans_of([in_room("lab"), in_room("hall"), in_room("lab")])]
    assert add(copies[0]) == 3
    for change in (merge, rescale, relabel):
        with database.write() as connection:
            surveys.rewrite(connection, sites.get(connection, "depot").id, change)
        write_scans(survey_batches(database, "depot"), path := tmp_path / f"export.{ending}")
        copies.append(Reader(path, purpose="survey").whole())
        assert [add(each) for each in copies] == [0] * len(copies)
    assert [add(copies[-1][[0, 1, 2, 0]]) for _ in range(2)] == [1, 0]
    assert import_surveys(database, "other", [Upload("file", copies[1])], build=False)[0].added == 3


def test_rooms_that_were_merged_before_the_upgrade_add_no_duplicates(database_location):
    with Database(database_location) as database:
        import_surveys(database, "depot", [Upload("file", scans_of([in_room("lab")]))], build=False)
        with database.write() as connection:
            surveys.rename_place(connection, (site := sites.get(connection, "depot")).id, "lab", "hall")
            plans.save_places(connection, site, [])
            for table in ("scan_aliases", "tapped_measurements"):
                connection.execute(sa.text(f"DROP TABLE {table}"))
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "radiofix.store:migrations")
            command.stamp(settings, "0009")
            command.upgrade(settings, "0010")
        upload = Upload("export", scans_of([in_room("hall")]))
        assert import_surveys(database, "depot", [upload], build=False)[0].added == 0
