"""Changes that take many transactions: other writers get in between them, and nobody sees a part of one."""

import io
from contextlib import contextmanager, suppress
from itertools import count

import pytest
import sqlalchemy as sa
from support import at, heard, scans_of

from radiofix.errors import ConflictError, FrameError
from radiofix.formats.archive import Archive
from radiofix.formats.containers import Allowance, Zip
from radiofix.schemas.plans import Outline
from radiofix.schemas.transmitters import Lists
from radiofix.service import sites
from radiofix.service.archives import archive_site, restore_site
from radiofix.service.maps import rebuilds
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.monitor.lists import set_lists
from radiofix.service.monitor.reports import health, list_transmitters
from radiofix.service.operations.logs import audit_command
from radiofix.service.surveys.imports import Upload, import_surveys, list_imports, survey_batches, undo_import
from radiofix.store import clock, database, plans, tables
from radiofix.store import sites as stored_sites
from radiofix.store.survey import removals, staging

OLD = [at(x_m, 0, **{f"old{x_m}": -50}) for x_m in range(3)]
NEW = [at(x_m, 0, **{f"new{x_m}": -50}) for x_m in range(4)]


@pytest.fixture(autouse=True)
def small_turns(monkeypatch):
    monkeypatch.setattr(staging, "_SCANS_A_TURN", 2)
    monkeypatch.setattr(removals, "_SCANS_A_TURN", 2)
    monkeypatch.setattr(database, "_PAUSE_S", 0)


class Killed(BaseException):
    pass


def kill():
    raise Killed


class Watched:
    """The database, with `between` called before each turn. Once that has raised `Killed`, nothing more is done."""

    def __init__(self, real, between):
        self._real, self._between, self._turns, self._dead, self.name = real, between, count(), False, real.name

    def read(self):
        return self._unless_dead(self._real.read)

    def write(self):
        return self._unless_dead(self._real.write)

    def turn(self):
        try:
            self._dead or self._between(next(self._turns))
        except Killed:
            self._dead = True
        return self._unless_dead(self._real.turn)

    def _unless_dead(self, transaction):
        if self._dead:
            raise Killed
        return transaction()


def once(database, turn, work):
    return Watched(database, lambda number: number == turn and work())


def add(database, lines, site="depot", **options):
    return import_surveys(database, site, [Upload("upload", scans_of(lines))], **{"build": False} | options)[0]


def seen(database):
    return {
        site.name: (
            site.scans,
            [each.scans for each in list_imports(database, site.name)],
            [scan for batch in survey_batches(database, site.name) for scan in batch],
        )
        for site in sites.list_sites(database)
    }


def rows(database):
    with database.read() as connection:
        named = (tables.metadata.tables[name] for name in ("sites", "imports", "holdings", "superseded", "texts"))
        counts = [connection.scalar(sa.select(sa.func.count()).select_from(table)) for table in named]
        return counts, sorted(connection.scalars(sa.select(tables.surveys.scans.c.scanned)))


def restore(database, real):
    archive_site(real, "depot", stream := io.BytesIO())
    restore_site(database, "copy", Archive(Zip(stream.getvalue(), Allowance())), build=False)


CHANGES = {
    "a new site": lambda database, _: add(database, NEW, "annex"),
    "a replacement": lambda database, _: add(database, [at(x_m, 0, later=-50) for x_m in range(3)], replace=True),
    "an undo": lambda database, real: undo_import(database, "depot", list_imports(real, "depot")[1].id, build=False),
    "a deletion": lambda database, _: sites.delete_site(database, "depot"),
    "a restore": restore,
}


def start(database):
    for site in sites.list_sites(database):
        sites.delete_site(database, site.name)
    add(database, OLD)
    add(database, NEW, replace=True)
    return seen(database), rows(database)


@contextmanager
def an_hour_later(monkeypatch):
    later_us = clock.now_us() + 3600 * 10**6
    with monkeypatch.context() as patch:
        patch.setattr(clock, "now_us", lambda: later_us)
        yield


@pytest.mark.parametrize(("change", "fatal_turn"), [*zip(CHANGES.values(), (2, -3, 1, 2, 3), strict=True)], ids=CHANGES)
def test_others_write_between_the_turns_and_see_all_or_none_even_after_a_kill(
    database, change, fatal_turn, monkeypatch
):
    def between(turn):
        audit_command(database, "site.add", "meanwhile")
        views.append(seen(database))

    before, views = start(database), []
    change(Watched(database, between), database)
    after = seen(database), rows(database)
    assert len(views) >= 4
    assert after[0] != before[0]
    assert views == [before[0]] * views.count(before[0]) + [after[0]] * views.count(after[0])

    start(database)
    with pytest.raises(Killed):
        change(once(database, fatal_turn % len(views), kill), database)
    view = seen(database)
    assert rows(database) not in (before[1], after[1])
    with an_hour_later(monkeypatch):
        removals.remove_leftovers(database)
    assert (view, rows(database)) in (before, after)


def test_a_scan_that_a_long_import_has_not_shown_yet_is_new_to_another(database):
    add(database, OLD)
    others = []

    def give_up():
        others.append(add(database, NEW[:1], build=True))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        add(once(database, 2, give_up), NEW)
    assert (others[0].added, seen(database)["depot"][2]) == (1, list(scans_of([*OLD, NEW[0]])))
    (maps := Maps(database, build=False)).refresh()
    assert maps.locate(scans_of(NEW[:2])).ok.tolist() == [True, False]


def test_an_import_joins_a_site_that_was_made_meanwhile_if_it_fits(database):
    add(once(database, 2, lambda: add(database, OLD)), NEW)
    assert seen(database)["depot"][:2] == (7, [3, 4])
    on_globe = OLD[0] | {"position": {"lat": 1, "lon": 2}}
    with pytest.raises(FrameError):
        add(once(database, 2, lambda: add(database, [on_globe], "town")), NEW, "town")
    assert rows(database)[0][:3] == [2, 3, 8]


def test_an_import_fails_whole_if_its_site_is_deleted_or_it_is_taken_for_dead(database, monkeypatch):
    def sweep_later():
        with an_hour_later(monkeypatch):
            removals.remove_leftovers(database)

    add(once(database, 2, lambda: removals.remove_leftovers(database)), OLD)
    before = rows(database)
    with pytest.raises(ConflictError, match="given up"):
        add(once(database, 2, sweep_later), NEW)
    assert rows(database) == before
    with pytest.raises(ConflictError, match="deleted"):
        add(once(database, 2, lambda: sites.delete_site(database, "depot")), NEW)
    assert rows(database) == ([0] * 5, [])


def test_an_import_makes_no_second_site_if_its_own_is_renamed(database):
    add(database, OLD)
    with pytest.raises(ConflictError, match="renamed"):
        add(once(database, 2, lambda: sites.rename_site(database, "depot", "store")), NEW)
    assert seen(database) == {"store": (3, [3], list(scans_of(OLD)))}


def test_an_import_whose_map_cannot_be_built_is_undone(database, monkeypatch):
    before = start(database)
    monkeypatch.setattr(rebuilds, "build_region", lambda *_: 1 / 0)
    for site in ("depot", "annex"):
        with pytest.raises(ZeroDivisionError):
            add(database, [at(9, 9, later=-50)], site, build=True)
    assert (seen(database), rows(database)) == before


def test_a_new_site_whose_map_cannot_be_built_keeps_what_others_gave_it_meanwhile(database, monkeypatch):
    def fail(*_):
        with database.write() as connection:
            plans.save_places(connection, stored_sites.get(connection, "annex"), [hall])
        raise KeyboardInterrupt

    hall = Outline("hall", [(0, 0), (5, 0), (0, 5)], None)
    monkeypatch.setattr(rebuilds, "build_region", fail)
    with pytest.raises(KeyboardInterrupt):
        add(database, NEW, "annex", build=True)
    assert seen(database) == {"annex": (0, [], [])}


def test_a_site_is_archived_while_an_undone_import_that_another_replaced_is_still_being_removed(database):
    start(database)
    with pytest.raises(Killed):
        undo_import(once(database, 0, kill), "depot", list_imports(database, "depot")[0].id, build=False)
    restore(database, database)
    assert seen(database)["copy"] == (4, [4], list(scans_of(NEW)))


def test_each_import_is_reviewed_as_it_appears_whichever_began_first(database):
    def ignored():
        return {each.id for each in list_transmitters(database, "depot") if each.state == "ignored"}

    def overtake():
        add(database, [at(9, 0, phone1=-50)], build=True)
        views.append(ignored())

    add(database, OLD, build=True)
    set_lists(database, "depot", Lists([], ["phone*"]))
    views = []
    add(once(database, 2, overtake), [*NEW, at(8, 0, phone2=-50)], build=True)
    assert [*views, ignored()] == [{"phone1"}, {"phone1", "phone2"}]


@pytest.mark.parametrize("first_is_killed", [True, False])
def test_a_scan_with_a_wrong_position_stays_out_of_the_map_while_any_import_holds_it(
    database, first_is_killed, monkeypatch
):
    cached = [heard(a=-50, b=-60, c=-70) | {"position": {"lat": 50 + n / 100, "lon": 8}} for n in range(3)]
    add(database, cached[:1], build=True)
    with suppress(Killed):
        first = add(once(database, 2, kill) if first_is_killed else database, cached[1:], build=True)
    add(database, cached[1:], build=True)
    assert health(database, "depot").set_aside == 2
    if not first_is_killed:
        undo_import(database, "depot", first.id, build=False)
    with an_hour_later(monkeypatch):
        removals.remove_leftovers(database)
    assert (health(database, "depot").set_aside, rows(database)[1].count(0)) == (2, 2)
    add(database, cached[1:], replace=True, build=True)
    assert (health(database, "depot").set_aside, rows(database)[1].count(0)) == (0, 0)


def test_an_import_of_many_files_keeps_its_whole_lease_for_as_long_as_it_goes_on(database, monkeypatch):
    def a_minute_passes(turn):
        monkeypatch.setattr(clock, "now_us", lambda: start_us + turn * 60 * 10**6)
        removals.remove_leftovers(database)

    start_us, uploads = clock.now_us(), [Upload("upload", scans_of([each])) for each in NEW]
    import_surveys(Watched(database, a_minute_passes), "depot", uploads, build=False)
    assert seen(database)["depot"][:2] == (4, [1] * 4)
