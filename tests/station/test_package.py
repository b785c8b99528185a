import ast
import re
import sys
from pathlib import Path

from support.stations import station

import radiofix.station
from radiofix.model import opt_out
from radiofix.station import settings
from radiofix.station.cli import parser

SOURCES = [*Path(radiofix.station.__file__).parent.rglob("*.py"), Path(opt_out.__file__)]


def test_the_station_is_python_3_9_and_imports_only_its_standard_library():
    imported = set()
    for path in SOURCES:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                imported |= {each.name for each in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    foreign = {name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names}
    assert {name for name in foreign if not name.startswith("radiofix.station")} == {"bleak", opt_out.__name__}


def test_the_manual_names_every_command_and_option():
    manual = (Path(__file__).parents[2] / "docs" / "station.md").read_text(encoding="utf-8")
    for name, command in parser()._subparsers._group_actions[0].choices.items():
        assert f"radiofix-station {name}" in manual
        assert set(re.findall(r"--[a-z]+", command.format_usage())) <= set(re.findall(r"--[a-z]+", manual))


def test_damaged_settings_are_named(programs):
    for content in ("{", "[]", '{"interval_s": "1"}', '{"colour": 1}', '{"ble": "Off"}', '{"interval_s": NaN}'):
        (settings.home() / "settings.json").write_text(content)
        assert "settings.json is damaged" in station("scan").err
