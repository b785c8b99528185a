"""A restore brings back data, and no access that had been withdrawn."""

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from support.servers import PASSWORD, SITE, populate

from radiofix.schemas.accounts import NewAsset, NewKey, Reader
from radiofix.service import Database, assets, site_access
from radiofix.service.access import keys, users
from radiofix.service.access.callers import OPERATOR, holders_of
from radiofix.service.operations.backups import back_up, restore
from radiofix.store import sites


@pytest.fixture
def database(database_location):
    populate(database_location)
    with Database(database_location) as opened:
        yield opened


def issue(database, name="ursula", **wanted):
    return keys.issue_key(database, OPERATOR, name, NewKey(**wanted)).id


def key_ids(database, name="ursula"):
    return [each.id for each in keys.list_keys(database, OPERATOR, name, None, 100).items]


def test_a_revoked_key_stays_revoked_whichever_backups_are_restored(database, tmp_path):
    back_up(database, tmp_path / "older")
    kept, revoked = issue(database), issue(database)
    back_up(database, tmp_path / "newer")
    keys.revoke_key(database, OPERATOR, "ursula", revoked)
    for name, expected in (("newer", [kept]), ("older", []), ("newer", [kept])):
        restore(database, tmp_path / name)
        assert key_ids(database) == expected


def test_passwords_roles_accounts_and_shares_stay_withdrawn(database, tmp_path):
    users.set_roles(database, OPERATOR, "adam", ["administrator", "installer"])
    assets.enrol(database, OPERATOR, [NewAsset(name, readers=[Reader("ursula")]) for name in ("cart", "van")])
    issue(database, "umar")
    back_up(database, tmp_path / "backup")
    users.reset_password(database, OPERATOR, "ursula", "a newer one")
    users.set_roles(database, OPERATOR, "adam", ["administrator"])
    users.remove_user(database, OPERATOR, "umar")
    assets.enrol(database, OPERATOR, [NewAsset("cart", readers=[])])
    assets.remove_asset(database, OPERATOR, "van")
    for _ in range(2):
        assert restore(database, tmp_path / "backup") == (1, ["ursula"], ["umar"])
        found = {each.name: (each.roles, each.disabled) for each in users.list_users(database, None, 9).items}
        assert (found["adam"], found["umar"]) == ((["administrator"], False), (["user"], True))
        assert [each.readers for each in assets.list_enrolments(database, None, 9).items] == [[], [Reader("ursula")]]
        with database.read() as connection:
            assert not users.is_password(users.get_user(connection, "ursula").password_hash, PASSWORD)


def test_another_installations_backup_comes_whole_and_its_old_keys_own_no_new_site(database, tmp_path):
    with Database(tmp_path / "other.db") as other:
        users.add_user(other, OPERATOR, "olga", ["installer"], PASSWORD)
        for name in (SITE, "trial"):
            site_access.create(other, OPERATOR, name)
        key_id = issue(other, "olga", sites=["trial"])
        site_access.delete(other, OPERATOR, "trial")
        back_up(other, tmp_path / "backup")
    assert restore(database, tmp_path / "backup") == (0, [], [])
    site_access.create(database, OPERATOR, "vault")
    with database.read() as connection:
        holder = holders_of(connection, [key_id])[key_id]
        assert [site.name for site in sites.all_sites(connection) if holder.may_use(site.id)] == []


def test_an_upgrade_narrows_stations_keys_and_knows_sessions(tmp_path):
    engine = sa.create_engine(f"sqlite:///{tmp_path}/old.db")
    with engine.begin() as connection:
        settings = Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "radiofix.store:migrations")
        command.upgrade(settings, "0007")
        for statement in (
            "users VALUES (1, 'ines', '', FALSE, 'user installer', 0, 0, 0)",
            "keys (user_id, digest, label, scopes, gateway, created_us, device, expires_us, site_ids) VALUES"
            " (1, x'01', 'station', 'locate track contribute survey', FALSE, 0, 'pi', NULL, NULL),"
            " (1, x'02', 'Browser session', 'account', FALSE, 0, NULL, 604800000000, NULL),"
            " (1, x'03', 'watch', 'locate track', FALSE, 0, 'watch', NULL, '1')",
            "stations (user_id, key_id, name, paired_us) VALUES (1, 1, 'pi', 0)",
        ):
            connection.exec_driver_sql(f"INSERT INTO {statement}")
    engine.dispose()
    with Database(tmp_path / "old.db") as database:
        site_access.create(database, OPERATOR, "vault")
        station, session, watch = keys.list_keys(database, OPERATOR, "ines", None, 9).items
    assert (station.scopes, station.session) == (["locate", "follow", "contribute", "upload"], False)
    assert session.session
    assert (watch.scopes, watch.sites) == (["locate", "track"], [])
