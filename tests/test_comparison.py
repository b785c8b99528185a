"""Comparing other people's methods with ours, in Python and on the command line."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pypdfium2
import pytest
from scipy.io import savemat
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from support import at, run_in_process, scans_of, write_lines

import radiofix
from radiofix.evaluation.features import Features
from radiofix.plugins import installed_modules

PLAIN = {"k": 3, "metric": "euclidean", "always": True}
MODULE = """
from radiofix import Fix, Fixes, Position
class make:
    name, rank = "corner", 1
    def __init__(self, site): pass
    def locate(self, scans, options):
        return Fixes.of(scans, [Fix("ok", position=Position(x_m=0, y_m=0), radius_m=1)] * len(scans))
"""


def levels_at(x_m):
    return {"a": -40 - 2 * x_m, "b": -80 + 2 * x_m, "c": -50 - x_m}


@pytest.fixture
def corridor(tmp_path, monkeypatch):
    """A stored site along a line, and a way to evaluate six scans at x = 1, 3, ... 11."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RADIOFIX_DB", "test.db")
    write_lines(tmp_path / "survey.jsonl", [at(x_m, 0, "1", **levels_at(x_m)) for x_m in range(0, 14, 2)])
    write_lines(tmp_path / "test.jsonl", [at(x_m, 0, "1", **levels_at(x_m)) for x_m in range(1, 13, 2)])
    assert run_in_process("import", "line", "survey.jsonl").code == 0
    return lambda line: run_in_process("evaluate", "line", *shlex.split(line))


def means_of(result):
    assert result.code == 0, result.err
    return {each["method"]: each["mean_m"] for each in result.lines}


def test_the_how_to_page_runs(simulated_office, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RADIOFIX_DB", "docs.db")
    features, database = Features.of(simulated_office.survey), {}
    for half, scans in (("training", simulated_office.survey[::4]), ("test", simulated_office.test[::4])):
        levels, floors = features.levels_dbm(scans), np.array([float(each.position.floor) for each in scans])
        database[f"{half}Macs"] = np.where(levels == features.unheard_dbm, 100, levels)
        database[f"{half}Labels"] = np.column_stack([features.xy_m(scans), 4 * floors, floors, 0 * floors])
    savemat("TUT1.mat", {"database": database})
    pl.DataFrame(database["testLabels"][:, :2] + [3, 4], ["x", "y"]).write_csv("mine.csv")

    page = (Path(__file__).parents[1] / "docs" / "research.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(example.splitlines()) < 20
    exec(example, names := {})
    assert names["errors"].height == 3 * 40
    assert all(each.mean_m < 8 and each.floor_hit > 0.8 for each in names["found"].metrics.values())
    with pypdfium2.PdfDocument("cdf.pdf") as document:
        assert "Forest" in document[0].get_textpage().get_text_range()
    assert f"Forest & 0.0\\% & {names['found'].metrics['Forest'].mean_m:.2f} [" in Path("table.tex").read_text()

    for line in re.findall(r"^radiofix (\w.*)", "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)), re.MULTILINE):
        result = run_in_process(*shlex.split(line))
        assert result.code == 0, (line, result.err)
    assert pl.read_csv("errors.csv").filter(method="mine")["error_m"].to_list() == pytest.approx([5] * 40)
    assert pl.read_csv("sweep.csv")["method"].to_list() == ["wknn k=1", "wknn k=3", "wknn k=5"]


@pytest.mark.parametrize("scenario", [{}, {"move": True}, {"offset_db": 7, "thin": 0.4}])
def test_the_same_algorithm_gets_the_same_errors_as_ours(simulated_office, scenario):
    theirs = KNeighborsRegressor(3), KNeighborsClassifier(3)
    survey, test = simulated_office.survey[::4], simulated_office.test[::4]
    found = radiofix.compare(survey, test, {"ours": "knn", "theirs": theirs}, **PLAIN, **scenario)
    ours, theirs = (found.errors().filter(method=name) for name in ("ours", "theirs"))
    assert np.isclose(ours["error_m"], theirs["error_m"], atol=1e-3).mean() > 0.9  # but for ties
    assert (ours["floor"] == theirs["floor"]).mean() > 0.9
    plain = radiofix.compare(survey, test, [KNeighborsRegressor(3)]).metrics["KNeighborsRegressor"]
    assert (found.metrics["theirs"].mean_m > plain.mean_m) == bool(scenario)
    assert (plain.floor_hit, plain.ipin_m, plain.radius_coverage) == (None, None, None)


def test_a_plain_class_is_fitted_afresh_in_metres_on_each_fold():
    class Middle:
        fits = 0

        def fit(self, levels, xy_m):
            self.fits, self.middle_m = self.fits + 1, xy_m.mean(axis=0)

        def predict(self, levels):
            assert self.fits == 1
            return np.tile(self.middle_m, (len(levels), 1))

    ends = scans_of([at(0, 0, a=-50) | {"position": {"lat": lat, "lon": 10}} for lat in (0, 0.001)])
    assert radiofix.compare(ends, None, [Middle()]).metrics["Middle"].mean_m == pytest.approx(110.57, abs=0.01)


def test_predictions_made_from_the_written_splits_are_scored_on_their_own_scans(corridor):
    scenario = "--method nn --always --offset-db 2 --seed 3 --format jsonl"
    assert corridor(f"{scenario} --splits folds").code == 0
    parts = []
    for number in range(1, 6):
        survey, test = (pl.read_csv(f"folds/{name}-{number}.csv") for name in ("survey", "test"))
        assert sorted([*survey["x_m"], *test["x_m"]]) == list(range(0, 14, 2))
        assert test["a"].to_list() == [levels_at(x_m)["a"] + 2 for x_m in test["x_m"]]
        parts.append(test.select("scan", "x_m", "y_m", x_pred=pl.col("x_m"), y_pred=pl.col("y_m") + 1.5))
    pl.concat(parts).write_csv("mine.csv")
    assert means_of(corridor(f"{scenario} --predictions mine.csv"))["mine"] == 1.5
    pl.concat(parts).drop("scan").write_csv("mine.csv")
    assert "--splits" in corridor(f"{scenario} --predictions mine.csv").err


def test_refusals_are_left_out_of_both_sides_of_a_difference(corridor):
    Path("all.csv").write_text("x,y\n1,1\n3,1\n5,1\n7,1\n9,1\n11,7\n")
    Path("=some_.csv").write_text("x_m;y_m\n1;3\n3;3\n5;3\n7;3\n9;3\n;\n")
    methods = [Path("all.csv"), Path("=some_.csv")]
    found = radiofix.compare(radiofix.read_scans("survey.jsonl"), radiofix.read_scans("test.jsonl"), methods)
    columns = "refusals", "mean_m", "shared_mean_m", "difference_m", "difference_low_m", "ipin_m"
    assert found.table().select(columns).rows() == [(0, 2, 1, None, None, 1), (1, 3, 3, 2, 2, 3)]
    for name in ("table.tex", "table.csv", "table.svg"):
        found.save_table(name)
    found.save_cdf("cdf.csv")
    assert r"=some\_ & 16.7\% & 3.00 [3.00, 3.00] & 3.00 & +2.00" in Path("table.tex").read_text()
    assert pl.read_csv("table.csv")["method"].to_list() == ["all", "'=some_"]
    assert pl.read_csv("cdf.csv").row(4) == ("all", 1, pytest.approx(5 / 6))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,0\n", "1 predictions for 6 test scans"),
        ("x,y\n" + "1,0\n" * 5 + "\n", "5 predictions"),
        ("1,0\n" * 6, "expected a header"),
        ("lat,lon\n" + "1,0\n" * 6, "local metres"),
        ("x,y\n" + "1,\n" * 6, "line 2: one coordinate"),
        ("x,y\n" + "1,here\n" * 6, "'here' is not a number"),
        ("scan,x,y\n" + "1,1,0\n" * 6, "each number from 1 to 6"),
        ("\x93NUMPY", "NumPy array"),
    ],
)
def test_bad_predictions_are_refused(tmp_path, text, message):
    (path := tmp_path / "mine.csv").write_text(text, encoding="latin-1")
    scans = scans_of([at(0, 0, a=-50)] * 6)
    with pytest.raises(radiofix.InputError, match=f"mine.csv: .*{message}"):
        radiofix.compare(scans, scans, [path])


def test_a_column_shows_only_what_it_names(corridor, tmp_path, monkeypatch, request):
    command = "test.jsonl --policy cascade --always --format jsonl"
    before = means_of(corridor(f"{command} --method auto,wknn"))
    (tmp_path / "corner_module.py").write_text(MODULE)
    (about := tmp_path / "corner-1.dist-info").mkdir()
    (about / "entry_points.txt").write_text("[radiofix.modules]\nentry = corner_module:make\n")
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("corner_module", None))
    installed_modules.cache_clear()
    request.addfinalizer(installed_modules.cache_clear)
    found = means_of(corridor(f"{command} --method auto,wknn,corner,entry,auto+corner"))
    assert found == before | {"corner": 6, "entry": 6, "auto+corner": 6}
    assert means_of(corridor(command)) == {"auto": before["auto"]}
    Path("auto.csv").write_text("x,y\n" + "0,0\n" * 6)
    assert "two methods are named auto" in corridor("test.jsonl --predictions auto.csv").err


def test_gnss_answers_only_where_it_is_named():
    def scan(x_m, **more):
        return at(0, 0, **levels_at(x_m)) | {"position": {"lat": 0, "lon": x_m * 1e-5}, **more}

    test = scans_of([scan(4, gnss={"lat": 1e-4, "lon": 0, "accuracy_m": 3})])
    methods = ["nn", "gnss", "nn+gnss"]
    found = radiofix.compare(scans_of(map(scan, range(0, 14, 2))), test, methods, policy="cascade", always=True)
    assert [list(each.sources) for each in found.metrics.values()] == [["wifi"], ["gnss"], ["gnss"]]


def test_a_sweep_gives_a_column_a_value_and_chosen_values_repeat_the_result(simulated_office):
    survey, test = simulated_office.survey[::4], simulated_office.test[::4]
    found = radiofix.compare(survey, test, ["nn", "wknn"], sweep={"k": [1, 7]}, metric="manhattan")
    assert list(found.metrics) == ["nn", "wknn k=1", "wknn k=7"]
    assert found.metrics["nn"].mean_m == pytest.approx(found.metrics["wknn k=1"].mean_m)
    free = radiofix.compare(survey, test, ["wknn"]).summaries["wknn"]
    assert set(free.chosen["wifi"]) == {"k", "metric", "fill_dbm", "reference"}
    fixed = radiofix.compare(survey, test, ["wknn"], **free.chosen["wifi"]).summaries["wknn"]
    assert (fixed.metrics.mean_m, fixed.chosen) == (free.metrics.mean_m, {})


def test_a_tie_goes_to_the_weakest_scan_then_the_lowest_x_in_any_order():
    survey = [at(1, 0, a=-48), at(5, 0, a=-52), at(3, 0, a=-52), at(9, 0, a=-80)]
    for scans in (survey, survey[::-1]):
        fixes = radiofix.RadioMap.fit(scans).locate(at(0, 0, a=-50), method="nn", metric="euclidean", always=True)
        assert fixes[0].position.x_m == 3


def test_a_site_with_no_survey_cannot_be_thinned(simulated_office):
    with pytest.raises(radiofix.InputError, match="no survey to thin"):
        radiofix.compare(simulated_office.survey[:0], simulated_office.test, thin=0.5)


def test_a_test_of_another_radio_is_explained(corridor):
    Path("test.csv").write_text("x,y,a,b,c\n1,0,-42,-78,-51\n")
    assert "their radio is ble and the survey's is wifi" in corridor("test.csv --radio ble").err
    assert "radio" not in corridor("test.csv").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--sweep k", "k=1,3,5"),
        ("--sweep k=1,2", "auto has no parameter k"),
        ("--method knn --k 3 --sweep k=1,2", "both set and swept"),
        ("--method auto+nn", "joins two methods"),
        ("--thin 0", "above 0"),
        ("--cdf plot.doc", "must end in"),
        ("--predictions mine.csv --errors mine.csv", "would replace it"),
    ],
)
def test_bad_options_are_refused(corridor, line, message):
    result = corridor(f"test.jsonl {line}")
    assert (result.code, result.out) == (1, "")
    assert message in result.err
