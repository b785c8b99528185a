"""Every released format goes on opening, whole. The files beside this one are never changed."""

import json
import lzma
import math
from pathlib import Path

import pytest
from frozen.freeze import ASKED, OF_SITE, answers
from support import run_in_process
from support.servers import PASSWORD, eventually, in_thread

from radiofix import RadioMap

VERSIONS = pytest.mark.parametrize("version", sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name)


def expected_of(version):
    return json.loads(lzma.decompress((version / "expected.json.xz").read_bytes()))


def as_far_as(now, then):
    """`now`, less the fields that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_far_as(now.get(name, "missing"), value) for name, value in then.items()}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_far_as(*pair) for pair in zip(now, then, strict=True)]
    return now


def mean_error_m(positions, walk):
    truths = (scan["position"] for scan in walk)
    return sum(math.dist(at, (true["x_m"], true["y_m"])) for at, true in zip(positions, truths, strict=True)) / len(
        walk
    )


@VERSIONS
def test_a_database_opens_and_moves_to_either_kind(version, database_location, tmp_path):
    expected = expected_of(version)
    (old := tmp_path / "old.db").write_bytes(lzma.decompress((version / "database.xz").read_bytes()))
    if "://" in database_location:
        assert run_in_process("restore", old, "--yes", "--db", database_location).code == 0
        expected["answers"].pop("/api/v1/audit")  # which now tells of the restore
    with in_thread(database_location if "://" in database_location else str(old)) as server:
        assert as_far_as(answers(server, ASKED), expected["answers"]) == expected["answers"]
        client = server.client(key=expected["key"])
        # A map of an older format is rebuilt first.
        eventually(lambda: "position" in client.post("/api/v1/locate?always=true", json=expected["walk"][0]).json())
        fixes = [client.post("/api/v1/locate?site=depot&always=true", json=scan).json() for scan in expected["walk"]]
    assert mean_error_m([(fix["position"]["x_m"], fix["position"]["y_m"]) for fix in fixes], expected["walk"]) < 4


@VERSIONS
def test_an_archive_opens(version, tmp_path):
    expected, location = expected_of(version), str(tmp_path / "new.db")
    fixes = RadioMap.open(version / "depot.radiofix").locate(expected["walk"], always=True)
    assert mean_error_m(fixes.xy_m, expected["walk"]) < 4
    run_in_process("user", "add", "ines", "--role", "installer", "--password-stdin", "--db", location, stdin=PASSWORD)
    assert run_in_process("import", "depot", version / "depot.radiofix", "--db", location).code == 0
    with in_thread(location) as server:
        found = answers(server, {"ines": OF_SITE})
    wanted = {name: expected["answers"][name] for name in found}
    assert as_far_as(found, wanted) == wanted
