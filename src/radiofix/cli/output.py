"""Results on standard output; progress and warnings on standard error."""

import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

import msgspec

from radiofix.cli.arguments import OutputFormat
from radiofix.formats.table.csv_text import csv_writer, flattened, spreadsheet_value

_JSON = msgspec.json.Encoder()
_OPTION = re.compile(r"`([a-z_]+)=([^`]*)`")


@contextmanager
def checked_output() -> Iterator[None]:
    """Results are written whole or the command fails, and a character that the terminal lacks is no failure."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        if isinstance(sys.stdout.buffer, io.RawIOBase):  # PYTHONUNBUFFERED, under which a write may stop short
            sys.stdout = io.TextIOWrapper(
                io.BufferedWriter(sys.stdout.buffer), sys.stdout.encoding, line_buffering=True
            )
        sys.stdout.reconfigure(errors="replace")
    try:
        yield
    finally:
        try:
            sys.stdout.flush()
        except OSError as error:
            with suppress(OSError):
                sys.stdout.close()  # or Python would try again as it exits
            if not isinstance(error, BrokenPipeError):
                raise


def printable(text: str) -> str:
    """Users' text cannot move the cursor or change the terminal."""
    return text if text.isprintable() else "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def say(text: str = "") -> None:
    print(printable(text))


def warn(text: str) -> None:
    print(printable(with_flags(text)), file=sys.stderr)


def with_flags(message: str) -> str:
    """The options that a message names, as they are typed here: `not_heard=100` is --not-heard 100."""
    return _OPTION.sub(lambda found: f"--{found[1].replace('_', '-')} {found[2]}".removesuffix(" true"), message)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_table(rows: Sequence[Sequence[Any]], *, right: bool = False) -> None:
    """The first row is the header. Numbers are set to the right; with `right`, all but the first column are."""
    cells = [[printable(_shown(value)) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [
        any(isinstance(value, int | float) and not isinstance(value, bool) for value in column)
        for column in zip(*rows, strict=True)
    ]
    pattern = "  ".join(
        f"{{:{'>' if number or (right and at) else '<'}{width}}}"
        for at, (width, number) in enumerate(zip(widths, numeric, strict=True))
    )
    print("\n".join(pattern.format(*row).rstrip() for row in cells))


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def print_records(batches: Iterable[Iterable[Any]], columns: Sequence[str], output: OutputFormat) -> None:
    """JSON Lines and CSV appear batch by batch. Tables and CSV show the flattened `columns`."""
    if output == "json":
        print_json(list(chain.from_iterable(batches)))
    elif output == "jsonl":
        for batch in batches:
            sys.stdout.buffer.write(_JSON.encode_lines(batch))
            sys.stdout.buffer.flush()
    elif output == "csv":
        writer = csv_writer(sys.stdout.buffer)
        # The header waits for the first batch, so that a refused input prints nothing.
        batches = iter(batches)
        first = list(islice(batches, 1))
        writer([columns])
        for batch in chain(first, batches):
            writer([spreadsheet_value(row.get(name)) for name in columns] for row in map(flattened, batch))
    else:
        rows = [flattened(record) for record in chain.from_iterable(batches)]
        if shown := [name for name in columns if any(row.get(name) not in (None, "") for row in rows)]:
            print_table([shown, *([row.get(name) for name in shown] for row in rows)])


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.format(_JSON.encode(value)) + b"\n")


@contextmanager
def progress_bar(*, shown: bool = True) -> Iterator[Callable[[str, int, int], None]]:
    """One bar that follows each step in turn, and is gone when the work is. Nothing shows in a pipe or log."""
    if not (shown and sys.stderr.isatty()):
        yield lambda step, done, total: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting")
        # A full bar would stop its clock.
        yield lambda step, done, total: bar.update(
            task, description=printable(step), completed=min(done / total, 0.99) * 100
        )
