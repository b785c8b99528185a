"""The command line. Commands import the engine when they run, so that `--help` is instant."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from radiofix.cli import (
    accounts,
    backups,
    demo,
    evaluate,
    locate,
    monitor,
    protocols,
    serve,
    sites,
    surveys,
    test_walks,
    visits,
    walls,
)
from radiofix.cli.arguments import DB_HELP
from radiofix.cli.output import checked_output, warn
from radiofix.errors import RadiofixError
from radiofix.util.jit import before_compiling

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120, "help_option_names": ["-h", "--help"]},
)
app.command("demo")(demo.demo)
app.command("import")(surveys.import_files)
app.command("locate")(locate.locate)
app.command("visits")(visits.visits)
app.command("evaluate")(evaluate.evaluate)
app.command("baselines")(evaluate.baselines)
app.command("observe")(monitor.observe)
app.command("transmitters")(monitor.transmitters)
app.command("export")(surveys.export)
app.command("imports")(surveys.imports)
app.command("undo")(surveys.undo)
app.command("submissions")(protocols.submissions)
app.command("serve")(serve.serve)
app.command("backup")(backups.backup)
app.command("restore")(backups.restore)
app.add_typer(sites.app, name="sites")
app.add_typer(test_walks.app, name="test-walks")
app.add_typer(walls.app, name="walls")
app.add_typer(monitor.app, name="monitor")
app.add_typer(accounts.users, name="user")
app.add_typer(accounts.keys, name="key")
app.add_typer(protocols.families, name="family")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"radiofix {version('radiofix')}")
        raise typer.Exit


@app.callback()
def root(
    db: Annotated[str | None, typer.Option(help=DB_HELP, metavar="PATH|URL")] = None,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    """Positions from the Wi-Fi, cells, beacons and GNSS that a device hears."""


def main() -> None:
    # Nothing here multiplies large matrices, and starting BLAS threads takes longer than locating.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Collecting Numba's and SQLAlchemy's objects on the way out takes a sixth of a short command's time.
    atexit.register(gc.freeze)
    gc.set_threshold(10_000, 100)  # and on the way in, an eighth
    if sys.stderr and sys.stderr.isatty():
        before_compiling[:] = [lambda: warn("Compiling the engine for its first use. Later runs start at once.")]
    try:
        with checked_output():
            app(prog_name="radiofix")
    except (RadiofixError, OSError) as error:
        warn(f"error: {error}")
        sys.exit(1)
