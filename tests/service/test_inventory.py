"""The one list of transmitters: imported, edited, exported, undone and moved, on simulated sites."""

import gzip
import io
import lzma
import math
import re
from functools import partial
from pathlib import Path
from statistics import fmean

import polars as pl
import pytest
from support import readings, run_in_process, write_lines
from support.floor_plans import NEW, Site
from support.servers import as_json, sqlite_server  # noqa: F401

from radiofix import InputError, Position
from radiofix.evaluation import simulator
from radiofix.formats.table.inventory import inventory_csv, read_inventory, transmitter_list
from radiofix.model.listed import Listed
from radiofix.service import Database
from radiofix.service.surveys.inventory import inventory_of

WORLD = simulator.office(48, 16, floors=1, access_points=8, beacons=0, seed=1)
ROWS = [
    {"id": WORLD.id_of(number), "x_m": round(float(each["x_m"]), 2), "y_m": round(float(each["y_m"]), 2), "floor": "0"}
    for number, each in enumerate(WORLD.transmitters)
]
FROZEN = Path(__file__).parents[1] / "frozen" / "v1"


def saved(path, rows):
    pl.DataFrame(rows).write_csv(path)
    return path


@pytest.fixture
def radiofix(database_location):
    return partial(run_in_process, "--db", database_location)


@pytest.fixture
def quick(tmp_path):
    """The command line on SQLite alone."""
    return partial(run_in_process, "--db", tmp_path / "db")


@pytest.fixture
def survey(tmp_path):
    scans = simulator.listen(WORLD, simulator.grid(WORLD.area, spacing_m=4, repeats=1), seed=2)
    return write_lines(tmp_path / "survey.jsonl", as_json(scans))


def exported(radiofix, site="depot"):
    return read_inventory(radiofix("export", site, "-", "--transmitters").out.encode()).items


def test_every_kind_of_table_gives_the_same_list():
    frame = pl.DataFrame(
        {"MAC": ["007", "b"], "Radio": ["Bluetooth", None], "X": [1.5, 3], "Y": [2, 4], "Floor": [1.0, 2]}
    )
    frame.write_parquet(parquet := io.BytesIO())
    frame.write_excel(workbook := io.BytesIO())
    texts = gzip.compress(frame.write_csv().encode()), frame.write_json().encode()
    files = parquet.getvalue(), workbook.getvalue(), *texts
    wanted = [Listed("007", Position(1.5, 2, floor="1"), "ble"), Listed("b", Position(3, 4, floor="2"))]
    for found in (*map(read_inventory, files), transmitter_list(frame), transmitter_list(wanted)):
        assert found.items == wanted


def test_an_export_reads_back_and_runs_nothing_in_a_spreadsheet():
    items = [Listed("=1+1", Position(-1.5, 0, floor="-1"), "uwb", 3.25, "NA", "@g"), Listed("b", Position(place="1.0"))]
    assert read_inventory(text := inventory_csv(items)).items == items
    assert b"'=1+1" in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,y\n00:00:5E:00:53:10,1,2\nb,2,3\n00-00-5e-00-53-10,4,5", "line 4: .* twice; it is also on line 2"),
        ("id,x,y\na,1,2\nb,,", "line 3: b has no position"),
        ("id,x,y\na,1,2\nb,3,", "line 3: x_m and y_m go together"),
        ("id,x,y\na,1,2\n,3,4", "line 3: `id` is missing"),
        ("id,radio,x,y\na,lora,1,2", "line 2: `radio` may not be 'lora'"),
        ("id,lat,lon\na,139.7,35.6", "line 2: .* swapped"),
        ("id,lat,lon\na,49.2,18.7\nb,18.7001,49.2001\nc,49.2002,18.7", "line 3: b is .* km from the site; .* swapped"),
        ("id,x,y\na,18.7,49.2\nb,18.7001,49.2001\nc,18.7002,49.2", "line 2: .* degrees"),
        ("id,x,y,lat,lon\na,1,2,,\nb,,,49,18", "line 3: b has"),
        ("id,x,y\n", "no transmitters"),
    ],
)
def test_a_bad_list_is_refused_by_row_and_leaves_no_site(quick, tmp_path, text, message):
    (path := tmp_path / "aps.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        raise InputError(quick("import", "depot", "--transmitters", path).error)
    assert "depot" not in quick("sites", "list").out


def test_swapped_axes_take_the_survey_down_with_them(radiofix, survey, tmp_path):
    swapped = saved(tmp_path / "aps.csv", [row | {"x_m": row["y_m"], "y_m": row["x_m"]} for row in ROWS])
    error = radiofix("import", "depot", survey, "--transmitters", swapped).error
    assert "aps.csv, line " in error
    assert "swapped" in error
    assert "depot" not in radiofix("sites", "list").out


def test_edits_are_undone_in_any_order_and_outlive_an_archive_and_a_backup(radiofix, quick, tmp_path):
    first, second = (row["id"] for row in ROWS[:2])
    assert "listed 8 transmitters" in radiofix("import", "depot", "--transmitters", saved(tmp_path / "a.csv", ROWS)).out
    radiofix("import", "depot", "--transmitters", saved(tmp_path / "b.csv", [ROWS[0] | {"x_m": 1}]))
    radiofix("monitor", "inventory", "depot", saved(tmp_path / "c.csv", [{"id": first.upper(), "name": "Dock"}]))
    radiofix("monitor", "unlist", "depot", second)
    radiofix("export", "depot", tmp_path / "depot.radiofix")
    radiofix("backup", tmp_path / "backup.db")
    assert quick("restore", tmp_path / "backup.db", "--yes").code == 0
    assert radiofix("import", "copy", tmp_path / "depot.radiofix").code == 0

    def shown(run, site):
        listed = run("transmitters", site, "--format", "json").json
        assert len(listed) == len(exported(run, site))
        return {each["id"]: (each["name"], each["known_position"]["x_m"]) for each in listed}

    for run, site in (quick, "depot"), (radiofix, "copy"):
        assert (shown(run, site)[first], second in shown(run, site)) == (("Dock", 1), False)
        listing, moving, naming, unlisting = (each["id"] for each in run("imports", site, "--format", "json").json)
        run("undo", site, moving), run("undo", site, unlisting)
        assert (shown(run, site)[first], second in shown(run, site)) == (("Dock", ROWS[0]["x_m"]), True)
        run("undo", site, listing), run("undo", site, naming)
        assert shown(run, site) == {}
        assert run("sites", "show", site, "--format", "json").json["frame"] == "places"


def test_replace_makes_a_file_the_whole_list(quick, tmp_path):
    quick("import", "depot", "--transmitters", saved(tmp_path / "a.csv", ROWS))
    done = quick("import", "depot", "--transmitters", saved(tmp_path / "b.csv", ROWS[:5]), "--replace")
    assert "took 3 off" in done.err
    assert {each.id for each in exported(quick)} == {row["id"] for row in ROWS[:5]}


def test_a_released_inventory_carries_over(quick, tmp_path):
    (tmp_path / "db").write_bytes(lzma.decompress((FROZEN / "database.xz").read_bytes()))
    assert quick("import", "copy", FROZEN / "depot.radiofix").code == 0
    with Database(tmp_path / "db") as database:
        for site in ("depot", "copy"):
            assert [(each.name, each.group, each.radio) for each in inventory_of(database, site)] == [
                ("Dock AP", "dock", "wifi")
            ]


def test_over_http_positions_land_on_the_only_plan_and_go_along_with_it(sqlite_server):  # noqa: F811
    site = Site(sqlite_server)
    plan = site.add("2", width_m=40)
    refused = site.client.post(f"{NEW}/transmitters", content="id,x,y\na,5,35\nb,10,30\nc,15,5")
    assert (refused.status_code, "line 2: a is 15 m from the plans" in refused.text) == (422, True)
    site.client.post(f"{NEW}/transmitters", content="id,x,y\na,35,5\nb,30,10").raise_for_status()
    edit = {"put": [{"id": "a", "position": {"x_m": 20, "y_m": 10, "floor": "2"}}], "remove": ["b"]}
    edited = site.client.patch(f"{NEW}/inventory", json=edit).json()
    assert site.client.patch(f"{NEW}/inventory", json={"remove": ["b"]}).status_code == 404
    site.change(plan, placement={"width_m": 80}, floor="3").raise_for_status()
    assert site.client.get(f"{NEW}/inventory.csv").text.split() == ["id,x_m,y_m,floor", "a,40.0,20.0,3"]
    site.client.delete(f"{NEW}/imports/{edited['import_id']}").raise_for_status()
    assert [each["position"] for each in site.client.get(f"{NEW}/inventory").json()["items"]] == [
        {"x_m": 70, "y_m": 10, "floor": "3"},
        {"x_m": 60, "y_m": 20, "floor": "3"},
    ]


def mean_error_m(radiofix, tmp_path):
    scans = as_json(simulator.listen(WORLD, simulator.scattered(WORLD.area, 40, seed=3), seed=4))
    fixes = radiofix("locate", write_lines(tmp_path / "test.jsonl", scans), "--format", "jsonl").lines
    assert {fix["position"]["floor"] for fix in fixes} == {"0"}
    spots = [[(each["position"]["x_m"], each["position"]["y_m"]) for each in both] for both in (scans, fixes)]
    return fmean(map(math.dist, *spots))


def test_the_map_follows_the_list(radiofix, tmp_path):
    radiofix("import", "depot", "--transmitters", saved(tmp_path / "a.csv", ROWS))
    assert (error_m := mean_error_m(radiofix, tmp_path)) < 6.5  # half that of always answering the middle
    shifted = [row | {"x_m": row["x_m"] + 30} for row in ROWS]
    radiofix("import", "depot", "--transmitters", saved(tmp_path / "b.csv", shifted))
    assert mean_error_m(radiofix, tmp_path) == pytest.approx(30, abs=4)
    radiofix("undo", "depot", 2)
    assert mean_error_m(radiofix, tmp_path) == error_m
    radiofix("undo", "depot", 1)
    assert radiofix("locate", tmp_path / "test.jsonl", "--format", "jsonl").lines[0]["status"] == "no_fix"


def test_the_rooms_of_receivers_are_enough(quick, tmp_path):
    rooms = {"esp-1": "kitchen", "esp-2": "study", "esp-3": "bedroom"}
    quick("import", "home", "--transmitters", saved(tmp_path / "a.csv", {"id": [*rooms], "room": [*rooms.values()]}))
    scans = [{"ble": readings({each: -60 if each == near else -80 for each in rooms})} for near in rooms]
    fixes = quick("locate", write_lines(tmp_path / "tag.jsonl", scans), "--format", "jsonl").lines
    assert [fix["position"] for fix in fixes] == [{"place": room} for room in rooms.values()]


def test_a_position_that_the_survey_contradicts_is_named(quick, survey, tmp_path):
    assert "warning" not in quick("import", "depot", survey, "--transmitters", saved(tmp_path / "a.csv", ROWS)).err
    west = min(ROWS, key=lambda row: row["x_m"])
    done = quick("import", "depot", "--transmitters", saved(tmp_path / "b.csv", [west | {"x_m": 47, "name": "Dock"}]))
    assert re.fullmatch(r"warning: Dock was loudest in the survey about \d+ m from where it is listed.\n", done.err)
    (misplaced,) = quick("sites", "advise", "depot", "--format", "json").json["misplaced"]
    assert misplaced["found"]["x_m"] == pytest.approx(west["x_m"], abs=5)


def test_a_move_is_found_with_no_survey_and_settled_by_listing_it_again(quick, tmp_path):
    def misplaced():
        return {each["id"]: each for each in quick("sites", "advise", "depot", "--format", "json").json["misplaced"]}

    world = simulator.office(72, 24, floors=1, access_points=20, beacons=0, seed=1)
    listed, west = simulator.installed(world), int(world.transmitters["x_m"].argmin())
    (path := tmp_path / "a.csv").write_bytes(inventory_csv(listed))
    quick("import", "depot", "--transmitters", path)
    traffic = simulator.listen(world.moved(west, 60, 12), simulator.scattered(world.area, 600, seed=5), seed=6)
    assert "moved" in quick("observe", "depot", write_lines(tmp_path / "day.jsonl", as_json(traffic))).out
    found, id_ = misplaced(), world.id_of(west)
    assert list(found) == [id_]
    assert found[id_]["found"]["x_m"] == pytest.approx(60, abs=10)
    row = {"id": id_, "x_m": 60, "y_m": 12, "floor": "0", "building": listed[west].position.building}
    quick("import", "depot", "--transmitters", saved(tmp_path / "b.csv", [row]))
    assert misplaced() == {}
    assert {each["state"] for each in quick("transmitters", "depot", "--format", "json").json} == {"trusted"}
