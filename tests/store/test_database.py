import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from radiofix.errors import StoreError
from radiofix.service.sites import list_sites
from radiofix.store.database import Database


def test_a_new_file_is_private_and_reading_makes_none(tmp_path):
    path = tmp_path / "new folder" / "what?#%20.db"
    with Database(path, create=False) as database:
        assert list_sites(database) == []
    assert not path.parent.exists()
    Database(path).close()
    assert list(path.parent.iterdir()) == [path]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_several_may_open_a_new_database_at_once(database_location):
    def sites_in(location):
        with Database(location) as database:
            return list_sites(database)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(sites_in, [database_location] * 4)) == [[]] * 4


def test_a_file_that_is_not_ours_is_refused_and_left_as_it_was(tmp_path):
    text, foreign = tmp_path / "survey.jsonl", tmp_path / "accounts.db"
    text.write_text('{"wifi": []}\n' * 20)
    with closing(sqlite3.connect(foreign)) as connection:
        connection.execute("CREATE TABLE invoices (id)")
    for path, message in ((text, "not a database"), (foreign, "another program")):
        before = path.read_bytes()
        with pytest.raises(StoreError, match=message):
            Database(path)
        assert path.read_bytes() == before


def test_a_database_from_a_newer_version_is_refused(database, database_location):
    with database.write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer radiofix"):
        Database(database_location)


@pytest.mark.parametrize("location", ["{}", "mysql://me:secret@/db", "postgresql://me:secret@/db?host={}"])
def test_an_unusable_location_is_named_without_its_password(tmp_path, location):
    with pytest.raises(StoreError, match="database") as raised:
        Database(location.format(tmp_path))
    assert "secret" not in str(raised.value)
