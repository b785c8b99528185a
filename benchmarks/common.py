"""What every benchmark shares: the measurement sets and tables in the docs.

    with Run(__doc__) as run:
        run.table("docs/benchmarks.md", "accuracy", ["Set", "Mean (m)"], [["uji", 6.1]])
        run.expect("each scan was stored once", stored == sent)

With `--write`, a table replaces what stands between `<!-- begin accuracy -->` and `<!-- end accuracy -->`.
"""

import argparse
import compileall
import json
import os
import platform
import re
import sys
import time
from functools import cache
from pathlib import Path

import radiofix

REPOSITORY = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("RADIOFIX_DATA") or REPOSITORY.parent / "shared" / "data")
FOURTEEN = (
    "uji", "dsi", "tut1", "tut3", "tut6", "library", "hcxy", "mall", "jiading", "rome", "tetam",
    "tut5", "cetc", "siping",
)  # fmt: skip
ROOMS = ("theatre", "corridor", "apartment")  # of four or five access points


def data_file(*parts):
    """The path of a file among the measurement sets. Nothing stands in for one that is missing."""
    path = DATA.joinpath(*parts)
    if not path.exists():
        sys.exit(f"{path} is missing; set RADIOFIX_DATA to the folder that holds the measurement sets")
    return path


@cache
def scans(name, part):
    """Such as `scans("uji", "survey")` or `scans("library", "later/month02")`."""
    return radiofix.read_scans(str(data_file(name, f"{part}.jsonl.gz")))


def load(name):
    """A set's survey and test scans."""
    return scans(name, "survey"), scans(name, "test")


@cache
def fitted(name):
    """The map of a set's survey, with default settings."""
    return radiofix.RadioMap.fit(scans(name, "survey"))


@cache
def baselines():
    """For each set: `wknn_m`, `best_m`, `best_method` and `best_floor_hit`."""
    return json.loads(data_file("baselines.json").read_text())


def cpu_seconds(work, repeats=3):
    """The least CPU time of several calls. Other work on the machine disturbs it less than the time on the clock."""
    times_s = []
    for _ in range(repeats):
        start_s = time.process_time()
        work()
        times_s.append(time.process_time() - start_s)
    return min(times_s)


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else platform.machine()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}"


def percent(share, digits=1):
    return None if share is None else f"{share:.{digits}%}"


def _cell(value):
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def markdown(header, rows):
    """Floats get about three digits, None a dash. Columns of figures are set to the right."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    columns = list(zip(*cells, strict=True))
    right = [all(re.match(r"[-+−–\d]|$", cell) for cell in column[1:]) for column in columns]
    widths = [max(3, *map(len, column)) for column in columns]
    rule = ["-" * (width - 1) + (":" if flush else "-") for width, flush in zip(widths, right, strict=True)]
    padded = (
        [
            cell.rjust(width) if flush else cell.ljust(width)
            for cell, width, flush in zip(row, widths, right, strict=True)
        ]
        for row in (cells[0], rule, *cells[1:])
    )
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


class Run:
    """One run of a script. It exits non-zero on leaving the `with` block only if an `expect` did not hold.

    `choices` names the parts (sets, experiments) that the command line may pick; `chosen` holds the picked ones,
    by default all. `configure` may add to the argument parser, whose result is `arguments`.
    """

    def __init__(self, description, choices=(), configure=None):
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--write", action="store_true", help="put the tables into the docs")
        if choices:
            parser.add_argument("--only", nargs="+", choices=choices, default=choices, help="run only these")
        if configure:
            configure(parser)
        self.arguments = parser.parse_args()
        self.write = self.arguments.write
        self.chosen = [each for each in choices if each in self.arguments.only]
        self.complete = len(self.chosen) == len(choices)
        self.untrue = []

    def __enter__(self):
        # As pip does. A checkout may have no bytecode, and each command would then compile the package.
        compileall.compile_dir(Path(radiofix.__file__).parent, quiet=1)
        return self

    def __exit__(self, kind, *_):
        if kind is None and self.untrue:
            sys.exit(f"Not true: {'; '.join(self.untrue)}")

    def table(self, page, name, header, rows):
        self.publish(page, name, markdown(header, rows))

    def publish(self, page, name, text):
        """Print the text, and with `--write` put it between the page's marks. `page` is relative to the repository."""
        print(f"\n{name}\n\n{text}\n", flush=True)
        if not self.write:
            return
        path, begin, end = REPOSITORY / page, f"<!-- begin {name} -->", f"<!-- end {name} -->"
        before, found, rest = path.read_text(encoding="utf-8").partition(begin)
        _, closed, after = rest.partition(end)
        if not (found and closed):
            sys.exit(f"{page} lacks the marks {begin} and {end}")
        path.write_text(f"{before}{begin}\n{text}\n{end}{after}", encoding="utf-8")

    def expect(self, statement, holds):
        """For what must be right on any machine, such as that no data was lost. Figures are only reported."""
        if not holds:
            self.untrue.append(statement)
