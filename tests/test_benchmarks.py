"""What the benchmarks share: a wrong result must fail the run, and tables must land between their marks."""

import runpy
import sys
from pathlib import Path

import pytest

COMMON = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "common.py"))


@pytest.fixture
def start(monkeypatch):
    def started(*arguments):
        monkeypatch.setattr(sys, "argv", ["benchmark", *arguments])
        return COMMON["Run"]("A benchmark.")

    return started


def test_only_an_expectation_that_does_not_hold_fails_the_run(start):
    with start() as run:
        run.expect("first", True)
    with pytest.raises(SystemExit, match=r"^Not true: second$"), start() as run:
        run.expect("second", False)
        run.expect("third", True)


def test_a_table_replaces_the_old_one_only_when_asked(start, tmp_path):
    page, old = tmp_path / "page.md", "Before\n<!-- begin t -->\nold\n<!-- end t -->\nAfter\n"
    page.write_text(old)
    start().table(page, "t", ["Set", "Mean"], [["uji", 6.123]])
    assert page.read_text() == old
    start("--write").table(page, "t", ["Set", "Mean"], [["uji", 6.123]])
    assert page.read_text() == old.replace("old", "| Set | Mean |\n| --- | ---: |\n| uji | 6.12 |")
    with pytest.raises(SystemExit, match="lacks the marks"):
        start("--write").table(page, "other", ["Set"], [["uji"]])
