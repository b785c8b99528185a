"""Test walks and later surveys set the radius and refusals, through every interface. All scans are simulated."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from support import run_in_process
from support.servers import SITE, as_json, eventually, in_thread, office, populate

from radiofix import InputError, RadioMap, write_scans
from radiofix.errors import FrameError
from radiofix.evaluation import simulator
from radiofix.model.ids import text_key
from radiofix.model.scans import NO_TIME, Frame, Scans
from radiofix.service import Database
from radiofix.service.access.callers import OPERATOR
from radiofix.service.fieldwork.acceptance import acceptance, keep_test_walks
from radiofix.service.maps.details import describe_site
from radiofix.service.surveys.imports import Upload, import_surveys, undo_import


def edited(scans, **columns):
    rows = scans.rows.copy()
    for name, values in columns.items():
        rows[name] = values
    return replace(scans, rows=rows)


def shaken(scans, sd_m=4.0, seed=0):
    """As if the levels had been those of a few metres away, which no survey can foresee."""
    away_m = np.random.default_rng(seed).normal(0, sd_m, (2, len(scans)))
    return edited(scans, east=scans.rows["east"] + away_m[0], north=scans.rows["north"] + away_m[1])


def noisy(scans, sd_db, seed=0):
    readings = scans.readings.copy()
    readings["rssi_dbm"] = np.minimum(
        readings["rssi_dbm"] + np.random.default_rng(seed).normal(0, sd_db, len(readings)), -1
    )
    return replace(scans, readings=readings)


@pytest.fixture(scope="module")
def site(simulated_office):
    def heard(count, seed):
        world = simulated_office.world
        return simulator.listen(world, simulator.scattered(world.area, count, seed=seed), seed=seed)

    walk, others = heard(100, 5), heard(500, 6)
    return SimpleNamespace(
        **vars(simulated_office), walk=walk, others=others, hard=shaken(walk), rest=shaken(others, seed=1)
    )


@pytest.fixture
def run(site, tmp_path, database_location):
    def run(*arguments, db=database_location):
        """Scans among the arguments become files."""
        words = list(arguments)
        for at, each in enumerate(words):
            if isinstance(each, Scans):
                write_scans(each, path := tmp_path / f"{at}.jsonl")
                words[at] = path
        result = run_in_process(*words, "--db", db)
        assert result.code == 0, result.err
        return result

    run("import", "office", site.survey)
    return run


@pytest.fixture
def stored(site, tmp_path):
    with Database(tmp_path / "radiofix.db") as database:
        import_surveys(database, "office", [Upload("survey", site.survey)])
        yield database


def basis(database):
    wifi = describe_site(database, "office").maps[0]
    return wifi.radius_rests_on, wifi.radius_scale


@pytest.mark.parametrize("method", ["auto", "wknn", "bayes"])
def test_a_walk_brings_the_radius_to_hold_the_other_scans(site, method):
    assert site.map.evaluate(site.rest, method=method).radius_coverage < 0.8
    calibrated = site.map.calibrated(site.hard)
    assert 0.9 <= calibrated.evaluate(site.rest, method=method).radius_coverage <= 0.98
    again = pickle.loads(pickle.dumps(calibrated))
    assert list(again.locate(site.rest[:9], method=method)) == list(calibrated.locate(site.rest[:9], method=method))


def test_a_walk_with_a_rough_device_ends_its_refusals(site):
    rough = noisy(site.others, 22)
    assert site.map.evaluate(rough).refusals > 0.1 * len(rough)
    assert site.map.calibrated(noisy(site.walk, 22, 1)).evaluate(rough).refusals <= 0.03 * len(rough)


def test_a_walk_beyond_the_survey_loosens_no_refusal(site):
    lower = site.survey.rows["floor"] == site.survey.rows["floor"][0]
    upstairs = noisy(site.others[site.others.rows["floor"] != site.survey.rows["floor"][0]], 15)
    one_floor = RadioMap.fit(site.survey[lower])
    assert one_floor.calibrated(upstairs).evaluate(upstairs).refusals == one_floor.evaluate(upstairs).refusals > 0


def test_scans_of_the_survey_and_a_few_positions_show_nothing(site):
    for walk in (edited(site.survey, trace=0, time_us=NO_TIME), site.hard[np.arange(9).repeat(20)]):
        assert site.map.calibrated(walk).calibration["wifi"].rests_on == "survey"


def test_a_walk_needs_positions_in_the_sites_frame(site):
    with pytest.raises(InputError, match="no position"):
        site.map.calibrated(edited(site.walk, frame=Frame.NONE))
    with pytest.raises(FrameError):
        site.map.calibrated(edited(site.walk, frame=Frame.WGS84))


def test_the_calibration_outlasts_rebuilds_backups_and_archives(site, run, tmp_path):
    def radii_m(name="office", method="auto", **where):
        fixes = run(
            "locate", site.rest[:20], "--site", name, "--method", method, "--always", "--format", "jsonl", **where
        )
        return [fix["radius_m"] for fix in fixes.lines]

    def expected(radio_map, method="auto"):
        return pytest.approx(radio_map.locate(site.rest[:20], method=method, always=True).radius_m, rel=0.01)

    assert "rest on the survey alone" in run("sites", "show", "office").out
    assert "100 positions of test walks" in run("test-walks", "add", "office", site.hard).out
    calibrated = site.map.calibrated(site.hard)
    assert radii_m() == expected(calibrated)
    assert radii_m(method="wknn") == expected(calibrated, "wknn")

    run("import", "office", site.others[:5])
    assert run("sites", "show", "office", "--format", "json").json["maps"][0]["radius_rests_on"] == "test_walks"
    run("undo", "office", run("imports", "office", "--format", "json").json[-1]["id"])
    run("backup", tmp_path / "backup")
    run("restore", tmp_path / "backup", db=tmp_path / "restored.db")
    run("export", "office", tmp_path / "office.radiofix")
    run("import", "copy", tmp_path / "office.radiofix")
    for found in (radii_m(), radii_m("copy"), radii_m(db=tmp_path / "restored.db")):
        assert found == expected(calibrated)
    assert radii_m() == expected(RadioMap.open(tmp_path / "office.radiofix"))

    (walk,) = run("test-walks", "list", "office", "--format", "json").json
    run("test-walks", "remove", "office", walk["id"])
    assert radii_m() == expected(site.map)


def test_a_later_survey_counts_until_it_is_undone(site, run, database_location, tmp_path):
    rough = noisy(site.others, 18)
    run("import", "office", noisy(site.walk, 18, 1))
    with Database(database_location) as database:
        rests_on, scale = basis(database)
        assert (rests_on, scale > 1.1) == ("later_survey", True)
        run("export", "office", tmp_path / "office.radiofix")
        opened = RadioMap.open(tmp_path / "office.radiofix")
        assert opened.calibration["wifi"].rests_on == "later_survey"
        uncalibrated = RadioMap.fit(Scans.concatenate([site.survey, noisy(site.walk, 18, 1)]))
        for method in ("auto", "wknn"):
            # The stored map has kept its tuning. That of the archive is new, and has seen the later survey too.
            found = run("evaluate", "office", rough, "--method", method, "--format", "json").json
            assert 0.9 <= found["radius_coverage"] <= 0.98
            # A later survey never narrows the radius, so it must add nothing to one that is wide enough already.
            own = uncalibrated.evaluate(rough, method=method).radius_coverage
            assert 0.9 <= opened.evaluate(rough, method=method).radius_coverage <= max(0.98, own)
        undo_import(database, "office", run("imports", "office", "--format", "json").json[-1]["id"])
        assert basis(database) == ("survey", 1)


def test_a_later_survey_never_narrows_the_radius(site, stored):
    import_surveys(stored, "office", [Upload("again", noisy(site.survey[::4], 0.2))])
    assert basis(stored) == ("later_survey", 1)


def test_new_ground_shows_nothing_and_hides_nothing(site, stored):
    wing = edited(site.others, east=site.others.rows["east"] + 100)
    import_surveys(stored, "office", [Upload("wing", wing[:50])])
    assert basis(stored) == ("survey", 1)
    import_surveys(stored, "office", [Upload("later", site.hard), Upload("more of the wing", wing[50:53])])
    assert basis(stored)[0] == "later_survey"


def test_a_replacement_ends_what_came_before_it_until_it_is_undone(site, stored):
    keep_test_walks(stored, OPERATOR, "office", [("walk", shaken(site.walk, 0.3))])
    before = basis(stored)
    (record,) = import_surveys(stored, "office", [Upload("anew", noisy(site.survey, 1))], replace=True)
    assert (before[0], basis(stored)) == ("test_walks", ("survey", 1))
    undo_import(stored, "office", record.id)
    assert basis(stored) == before


def test_a_running_server_takes_up_a_walk_and_lets_it_go(database_location):
    populate(database_location)
    world = simulator.office(floors=1, access_points=8, beacons=0, seed=1)
    walk = shaken(simulator.listen(world, simulator.scattered(world.area, 40, seed=5), seed=5), 8)
    api, scan = f"/api/v1/sites/{SITE}", {"wifi": office()[1][20]["wifi"]}
    with in_thread(database_location) as server:
        ines, ursula = server.client("ines"), server.client("ursula")

        def radius_m(method="auto"):
            return ursula.post("/api/v1/locate", params={"method": method}, json=scan).json()["radius_m"]

        before = radius_m(), radius_m("wknn")
        lines = b"\n".join(map(msgspec.json.encode, as_json(walk)))
        walk_id = ines.post(f"{api}/files", params={"use": "test"}, content=lines).json()["id"]
        eventually(lambda: radius_m() != before[0])
        assert radius_m() == pytest.approx(before[0] * ines.get(api).json()["maps"][0]["radius_scale"], rel=0.01)
        assert radius_m("wknn") > 1.5 * before[1]
        ines.delete(f"{api}/test-walks/{walk_id}")
        eventually(lambda: (radius_m(), radius_m("wknn")) == before)


def test_acceptance_gains_nothing_from_calibrating_on_its_own_walk(site, stored):
    one_walk = noisy(edited(site.hard, trace=site.hard.rows["trace"][0]), 15)
    keep_test_walks(stored, OPERATOR, "office", [("walk", one_walk)])
    report, plain = acceptance(stored, OPERATOR, "office", 5, 0.9, False).overall.metrics, site.map.evaluate(one_walk)
    assert basis(stored)[0] == "test_walks"
    assert (report.refusals, report.radius_coverage) == (plain.refusals, plain.radius_coverage)
    assert site.map.calibrated(one_walk).locate(one_walk).ok.sum() > report.fixes


def test_acceptance_judges_separate_positions_by_the_others(site, stored):
    keep_test_walks(stored, OPERATOR, "office", [("walk", site.hard)])
    fifths = np.arange(len(site.hard)) // 20
    held = [site.map.calibrated(site.hard[fifths != n]).evaluate(site.hard[fifths == n]) for n in range(5)]
    expected = np.average([each.radius_coverage for each in held], weights=[each.fixes for each in held])
    assert acceptance(stored, OPERATOR, "office", 5, 0.9, False).overall.metrics.radius_coverage == pytest.approx(
        expected
    )


def test_a_scan_counts_once_under_whatever_name_it_is_kept(site, stored):
    def renamed(scans):
        copy = edited(scans, trace=text_key("copy"), device=0, time_us=NO_TIME)
        return replace(copy, texts={**scans.texts, text_key("copy"): "copy"})

    keep_test_walks(stored, OPERATOR, "office", [("good", site.others), ("bad", site.hard)])
    once, scale = acceptance(stored, OPERATOR, "office", 5, 0.9, False), basis(stored)
    copies = site.others, renamed(site.others[:70]), renamed(site.survey[:30])
    keep_test_walks(stored, OPERATOR, "office", [("copy", each) for each in copies])
    again = acceptance(stored, OPERATOR, "office", 5, 0.9, False)
    assert (again.overall, basis(stored), again.repeated, again.also_surveyed) == (once.overall, scale, 570, 30)


def test_a_share_that_equals_the_threshold_passes(site, stored):
    keep_test_walks(stored, OPERATOR, "office", [("walk", site.hard)])
    met = acceptance(stored, OPERATOR, "office", 5, 0.5, False).overall.within
    assert acceptance(stored, OPERATOR, "office", 5, np.nextafter(met, 1), False).overall.passed
    assert not acceptance(stored, OPERATOR, "office", 5, met + 1e-6, False).overall.passed
