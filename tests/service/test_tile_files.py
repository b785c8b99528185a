import tempfile

from support import at, heard, scans_of

from radiofix.service.maps.stored_maps import Maps
from radiofix.service.maps.tile_files import TileFiles, temporary_folder
from radiofix.service.sites import delete_site
from radiofix.service.surveys.imports import Upload, import_surveys
from radiofix.store import maps

QUERIES = scans_of([heard(a=-50), heard(b=-50)])


def add(database, *scans):
    import_surveys(database, "office", [Upload("upload", scans_of(scans))])


def answers(reader):
    reader.refresh()
    return list(reader.locate(QUERIES))


def test_readers_share_one_file_which_goes_when_its_tile_does(database, tmp_path, monkeypatch):
    files = TileFiles(tmp_path / "tiles")
    first, second = Maps(database, files=files), Maps(database, files=files)
    add(database, at(0, 0, a=-50))
    expected = answers(Maps(database))
    assert answers(first) == expected
    (old,) = files.folder.iterdir()
    with monkeypatch.context() as patched:
        patched.delattr(maps, "tile_data")
        assert answers(second) == expected

    add(database, at(9, 0, b=-50))
    assert answers(first) == answers(Maps(database)) != expected
    (new,) = files.folder.iterdir()
    assert new != old
    assert list(second.locate(QUERIES)) == expected
    delete_site(database, "office")
    first.refresh()
    assert not list(files.folder.iterdir())


def test_without_its_folder_a_reader_keeps_tiles_in_memory(database, tmp_path):
    add(database, at(0, 0, a=-50))
    assert answers(Maps(database, files=TileFiles(tmp_path / "gone" / "tiles"))) == answers(Maps(database))


def test_the_folder_is_private_and_one_that_a_killed_server_left_is_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "radiofix-tiles-left" / "0").mkdir(parents=True)
    with temporary_folder() as one, temporary_folder() as other:
        assert set(tmp_path.iterdir()) == {one, other}
        assert one.stat().st_mode & 0o777 == 0o700
    assert not list(tmp_path.iterdir())
