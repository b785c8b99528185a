import json
import random
import zipfile
from contextlib import suppress

import pytest
from support import at, heard, run_in_process, scans_of, write_lines
from support.sample_files import TOWERS, zipped

from radiofix import InputError, RadioMap, read_scans
from radiofix.formats.archive import VERSION, Archive
from radiofix.formats.containers import ARCHIVE_MANIFEST
from radiofix.model.towers import TOWER
from radiofix.radiomap.squares import SQUARE
from radiofix.schemas.plans import Outline
from radiofix.service import Database
from radiofix.service.archives import restore_site
from radiofix.service.sites import list_sites
from radiofix.store import plans, rows, sites
from radiofix.store.survey import test_walks
from radiofix.store.tables import fieldwork

PICTURE = b"RIFF\0\0\0\0WEBP picture"
SETTINGS = {"name": "Ground", "floor": None, "building": None, "placement": None}


def corridor(louder_db=0):
    return [at(x, 0, a=-40 - 2 * x + louder_db, b=-80 + 2 * x, c=-50 - x) for x in range(20)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A folder with a site that has some of everything, and its archive."""
    folder = tmp_path_factory.mktemp("source")

    def run(*arguments):
        result = run_in_process(*arguments, "--db", folder / "a.db")
        assert result.code == 0, result.err

    run("import", "depot", write_lines(folder / "old.jsonl", [*corridor(), *corridor(), at(90, 0, d=-50)]))
    run("import", "depot", write_lines(folder / "new.jsonl", corridor(-3)), "--replace")
    run("sites", "georeference", "depot", "--point", "0,0,49,18", "--point", "0,1112,49.01,18")
    run("monitor", "ignore", "depot", "c")
    with Database(folder / "a.db") as database, database.write() as connection:
        site = sites.get(connection, "depot")
        picture = {"width_px": 4, "height_px": 3, "digest": "", "data": PICTURE}
        rows.add(connection, fieldwork.plans, site_id=site.id, settings=json.dumps(SETTINGS), rank=0, **picture)
        test_walks.add(connection, site.id, "walk", scans_of(corridor()[:2]))
        plans.save_places(connection, site, [Outline("dock", [[-1, -1], [9, -1], [9, 1], [-1, 1]])])
    write_lines(folder / "queries.jsonl", [heard(a=-49, b=-74, c=-53), heard(a=-73, b=-50)])
    run("export", "depot", folder / "depot.radiofix")
    return folder


def parts_of(path):
    with zipfile.ZipFile(path) as file:
        return {name: file.read(name) for name in file.namelist()}


def test_a_restored_site_is_the_same_site(source, database_location, tmp_path):
    def both(*arguments):
        return [
            run_in_process(*arguments, "--format", "json", "--db", db).json
            for db in (source / "a.db", database_location)
        ]

    assert (
        "Restored depot" in run_in_process("import", "depot", source / "depot.radiofix", "--db", database_location).out
    )
    before, after = both("locate", source / "queries.jsonl", "--always", "--method", "wknn", "--k", "2")
    assert before == after
    assert (after[0]["position"]["place"], after[0]["ignored"][0]["id"], "lat" in after[0]["position"]) == (
        "dock",
        "c",
        True,
    )
    before, after = both("transmitters", "depot")
    assert before == after
    run_in_process("export", "depot", tmp_path / "again.radiofix", "--db", database_location)
    assert parts_of(tmp_path / "again.radiofix") == parts_of(source / "depot.radiofix")
    old, new = both("imports", "depot")[1]
    assert (old["scans"], new["scans"]) == (41, 20)
    assert "removed 20 scans" in run_in_process("undo", "depot", new["id"], "--db", database_location).out


def test_the_library_opens_an_archive(source):
    options = {"always": True, "method": "wknn", "k": 2}
    fixes = RadioMap.open(source / "depot.radiofix").locate(read_scans(source / "queries.jsonl"), **options)
    stored = run_in_process(
        "locate",
        source / "queries.jsonl",
        "--always",
        "--method",
        "wknn",
        "--k",
        "2",
        "--format",
        "json",
        "--db",
        source / "a.db",
    ).json
    assert [(fix.position.x_m, fix.position.lat, fix.position.place, len(fix.ignored)) for fix in fixes] == [
        (fix["position"]["x_m"], fix["position"]["lat"], fix["position"].get("place"), len(fix.get("ignored", ())))
        for fix in stored
    ]
    assert len(read_scans(source / "depot.radiofix")) == 21
    with pytest.raises(InputError, match="not a site archive"):
        RadioMap.open(source / "old.jsonl")


def test_a_site_with_data_gains_only_scans(source, tmp_path):
    run_in_process("import", "depot", source / "new.jsonl", "--db", tmp_path / "b.db")
    result = run_in_process("import", "depot", source / "depot.radiofix", "--db", tmp_path / "b.db")
    assert ("added 1 scan " in result.out, "fills a new site" in result.err) == (True, True)


def test_towers_travel_too(tmp_path):
    (tmp_path / "towers.csv").write_text(TOWERS)
    run_in_process("import", "city", tmp_path / "towers.csv", "--db", tmp_path / "a.db")
    run_in_process("export", "city", tmp_path / "city.radiofix", "--db", tmp_path / "a.db")
    (record,) = run_in_process(
        "import", "town", tmp_path / "city.radiofix", "--db", tmp_path / "a.db", "--format", "json"
    ).json
    assert record["towers"] == 3


def test_changing_a_packed_layout_needs_a_new_version():
    assert (VERSION, SQUARE.itemsize, TOWER.itemsize) == (2, 64, 40)


def test_a_newer_or_oversized_archive_is_refused(source, tmp_path):
    (path := tmp_path / "new.radiofix").write_bytes(zipped({ARCHIVE_MANIFEST: json.dumps({"version": VERSION + 1})}))
    for command in (["import", "depot", path], ["import", "depot", path, "--dry-run"]):
        assert "a newer radiofix" in run_in_process(*command, "--db", tmp_path / "b.db").error
    with pytest.raises(InputError, match="a newer radiofix"):
        RadioMap.open(path)
    with pytest.raises(InputError, match="expands to more than"):
        RadioMap.open(source / "depot.radiofix", max_expanded_bytes=1000)


def test_a_damaged_archive_stores_nothing_and_no_name_in_it_is_written(source, tmp_path):
    parts, rng, path = parts_of(source / "depot.radiofix"), random.Random(1), tmp_path / "in" / "a.radiofix"
    path.parent.mkdir()
    restored = []
    with Database(tmp_path / "in" / "b.db") as database:
        for number in range(60):
            data = parts[name := rng.choice(list(parts))]
            cut = rng.randrange(len(data))
            data = data[:cut] + rng.choice([b"", b"9", b"-", b"\xc0"]) + data[cut + rng.choice([1, 1, 10**6]) :]
            path.write_bytes(zipped(parts | {name: data, "../escaped": "x"}))
            with suppress(InputError):
                restore_site(database, f"site {number:02}", Archive.at(path), build=False)
                restored.append(f"site {number:02}")
        assert [site.name for site in list_sites(database)] == restored
    assert 0 < len(restored) < 60
    assert list(tmp_path.iterdir()) == [path.parent]
