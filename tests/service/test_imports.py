"""Imports, undoing them and the life of a site, on both databases."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from support import at, heard, readings, scans_of

from radiofix import InputError
from radiofix.errors import ConflictError, FrameError, NotFoundError
from radiofix.service import sites
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.surveys.imports import Upload, import_surveys, list_imports, survey_batches, undo_import
from radiofix.store import tables

A, B, C = at(0, 0, a=-50), at(10, 0, b=-50), at(20, 0, c=-50)
ON_GLOBE = {"position": {"lat": 1, "lon": 2}, **heard(a=-50)}


def add(database, *uploads, site="depot"):
    return import_surveys(database, site, [Upload("upload", scans_of(each)) for each in uploads])


def stored(database, site="depot"):
    return [scan for batch in survey_batches(database, site) for scan in batch]


def row_counts(database):
    with database.read() as connection:
        found = {
            name: connection.scalar(sa.select(sa.func.count()).select_from(table))
            for name, table in tables.metadata.tables.items()
        }
    return {name: count for name, count in found.items() if count and name not in ("events", "versions")}


def test_every_field_comes_back(database):
    scan = {
        "time": "2026-03-04T09:15:02.25Z", "device": "vozík'); --", "trace": "walk\x00-12", "heading_deg": 12.5,
        "position": {"x_m": -12.5, "y_m": 3.0, "floor": "B1", "building": "北", "place": "dock"},
        "gnss": {"lat": 49.2, "lon": 18.75, "accuracy_m": 8, "age_s": 0.5}, "partial": True, "extra": {"a": [1, None]},
        "wifi": readings({"00:00:5e:00:53:10": -58.5}, age_s=1.25, frequency_mhz=5180, ssid="Larch"), "cell": [],
    }  # fmt: skip
    add(database, [scan, A])
    assert stored(database) == list(scans_of([scan, A]))


def test_a_scan_is_stored_once_and_lives_until_its_last_import_is_undone(database):
    first, again, grown = (add(database, each)[0] for each in ([A, A, B], [B, A, A], [A, A, B, A, C]))
    assert [(each.scans, each.added) for each in list_imports(database, "depot")] == [(3, 3), (3, 0), (5, 2)]
    assert [undo_import(database, "depot", each.id) for each in (first, grown)] == [0, 2]
    assert stored(database) == list(scans_of([A, A, B]))
    maps = Maps(database)
    maps.refresh()
    assert maps.locate(scans_of([B, C])).ok.tolist() == [True, False]
    assert undo_import(database, "depot", again.id) == 3
    assert not {"scans", "texts", "tiles", "imports"} & set(row_counts(database))
    add(database, [ON_GLOBE])  # an emptied site has no frame


def test_a_failed_import_stores_nothing(database):
    with pytest.raises(FrameError):
        add(database, [A], [ON_GLOBE])
    assert sites.list_sites(database) == []
    add(database, [A])
    before = row_counts(database)
    for bad, message in (([ON_GLOBE], "cannot mix"), ([C, heard(a=-50)], "scan 2 has neither"), ([], "no scans")):
        with pytest.raises(InputError, match=message):
            add(database, [B], bad)
    assert row_counts(database) == before


def test_sites_keep_their_own_scans_through_renaming_and_deleting(database):
    (other,) = add(database, [A], site="other")
    before = row_counts(database)
    assert add(database, [A, B])[0].added == 2
    with pytest.raises(NotFoundError, match="no import"):
        undo_import(database, "depot", other.id)
    with pytest.raises(ConflictError):
        sites.rename_site(database, "depot", "other")
    sites.rename_site(database, "depot", "Dépôt 2")
    assert [(each.name, each.scans) for each in sites.list_sites(database)] == [("Dépôt 2", 2), ("other", 1)]
    sites.delete_site(database, "Dépôt 2")
    assert row_counts(database) == before


def test_imports_at_the_same_time_lose_and_double_nothing(database):
    uploads = [[A, at(number, 5, a=-60)] for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        records = list(pool.map(lambda upload: add(database, upload)[0], uploads))
    assert sum(record.added for record in records) == len(stored(database)) == 5


def test_an_import_stands_when_another_replaces_the_map_that_it_is_compared_with(database):
    add(database, [A, at(9, 5, a=-70)])
    others = [[at(2, 5, a=-50)]]

    def meanwhile(what, *_):
        if what == "Comparing with the map" and others:
            add(database, others.pop())

    import_surveys(database, "depot", [Upload("upload", scans_of([at(1, 5, a=-60)]))], progress=meanwhile)
    assert (others, len(stored(database))) == ([], 4)


@pytest.mark.parametrize("name", ["", " depot", "..", "a/b", "a\nb", "x" * 101])
def test_names_that_cannot_stand_in_a_path_or_a_table_are_refused(name):
    with pytest.raises(InputError, match="cannot name a site"):
        sites.check_name(name)


def test_a_map_loads_between_undoing_a_place_and_the_next_build(database):
    add(database, [A])
    (room,) = add(database, [B | {"position": B["position"] | {"place": "porch"}}])
    undo_import(database, "depot", room.id, build=False)
    maps = Maps(database, build=False)
    maps.refresh()
    assert maps.locate(scans_of([A])).ok.all()
