"""A module from another package, through its entry point."""

import json
import os
import sys
from pathlib import Path

import pytest
from support import RADIOFIX, at, heard, run_in_process, run_process, scans_of, write_lines

from radiofix import Fix, Fixes, InputError, Position, RadioMap
from radiofix.errors import PluginError
from radiofix.plugins import installed_modules

EXAMPLE = Path(__file__).parents[1] / "examples" / "radiofix-markers"
OFFLINE = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]


def test_the_example_package_installs_and_takes_part(tmp_path):
    installed = run_process(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", tmp_path / "site", EXAMPLE)
    assert installed.code == 0, installed.err
    plain = heard(a=-50, b=-60, c=-70)
    survey, db = write_lines(tmp_path / "survey.jsonl", [at(31, 12, "1") | plain] * 3), tmp_path / "radiofix.db"
    run_in_process("import", "depot", survey, "--db", db)
    scans = [{"extra": {"marker": "dock-1"}}, plain | {"extra": {"marker": "lift"}}, plain]
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    alone, beside_wifi, without = run_process(
        *RADIOFIX, "locate", "-", "--format", "jsonl", "--db", db,
        input="\n".join(map(json.dumps, scans)), env=os.environ | {"PYTHONPATH": path},
    ).lines  # fmt: skip
    position = {"x_m": 2, "y_m": 3, "floor": "0"}
    assert alone == {"status": "ok", "site": "depot", "source": "marker", "radius_m": 0.5, "position": position}
    assert (beside_wifi["source"], without["source"]) == ("marker", "wifi")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import a_missing_package", "does not load"),
        ("def make(site): raise OSError('no such device')", "no such device"),
        ("class make:\n name, rank = 'broken', 1\n def __init__(*_): pass\n def locate(*_): 1 / 0", "by zero"),
    ],
    ids=["importing", "making", "locating"],
)
def test_a_broken_module_is_named(tmp_path, monkeypatch, request, source, message):
    (tmp_path / "broken_module.py").write_text(source)
    (about := tmp_path / "broken-1.dist-info").mkdir()
    (about / "entry_points.txt").write_text("[radiofix.modules]\nbroken = broken_module:make\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "broken_module", raising=False)
    installed_modules.cache_clear()
    request.addfinalizer(installed_modules.cache_clear)
    with pytest.raises(PluginError, match=f"module broken.*{message}"):
        RadioMap.fit([at(0, 0, a=-50)]).locate(heard(a=-50))


def test_a_module_may_answer_with_plain_fixes():
    answers = [
        Fix("ok", radius_m=2, position=Position(lat=1, lon=2, floor="B1", building="north")),
        Fix("ok", position=Position(place="dock"), place_probability=0.75),
        Fix("no_fix", "nothing_heard"),
    ]
    assert list(Fixes.of(scans_of([{}] * 4), [*answers, None])) == [*answers, Fix("no_fix", "not_scanned")]


@pytest.mark.parametrize("answers", [[], [Fix("ok")], [Fix("ok", position=Position(1, 2))], [Fix("no_fix", "ok")]])
def test_answers_that_cannot_be_weighed_are_refused(answers):
    with pytest.raises(InputError):
        Fixes.of(scans_of([{}]), answers)
