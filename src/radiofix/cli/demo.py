"""`radiofix demo`."""

import math
import sys
from typing import Annotated

import typer

from radiofix.cli.arguments import Db, open_database
from radiofix.cli.output import print_table, progress_bar, say


def demo(
    context: typer.Context,
    scans: Annotated[
        str | None, typer.Option(metavar="FILE", help="Also save the test scans, to try commands on.")
    ] = None,
    serve: Annotated[
        bool | None,
        typer.Option(help="Show it in the web app until interrupted (default: at a terminal, without --scans)."),
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="Of the web app; 0 picks a free one.")] = 0,
    db: Db = None,
) -> None:
    """Build a simulated site and locate in it; move an access point, and watch the map recover."""
    if serve is None:
        serve = sys.stdin.isatty() and sys.stdout.isatty() and not scans
    if serve and scans:
        raise typer.BadParameter("the web app's demo has no test scans to save", param_hint="--scans")
    if serve:
        _serve(port)
        return
    from radiofix.demo.tour import SITE, run_demo
    from radiofix.evaluation.tables import comparison
    from radiofix.formats.export.writer import write_scans

    say("Simulating a two-floor office with Wi-Fi. Nothing here was measured.")
    say("The first run also compiles the engine, which takes about half a minute.")
    with progress_bar() as progress:
        shown = run_demo(open_database(context, create=True), progress)
    say()
    say(f"Stored {shown.surveyed:,} simulated survey scans as site {SITE}. A different phone then walks through it:")
    say()
    rows: list[list[object]] = [["true position", "fix", "error_m", "radius_m", "source"]]
    for scan, fix in shown.walk:
        if scan.position and fix.position and fix.radius_m:
            spots = [(each.x_m or 0, each.y_m or 0, each.floor) for each in (scan.position, fix.position)]
            error_m = math.dist(spots[0][:2], spots[1][:2])
            described = [f"{x_m:4.1f}, {y_m:4.1f}, floor {floor}" for x_m, y_m, floor in spots]
            rows.append([*described, round(error_m, 1), round(fix.radius_m, 1), fix.source])
    print_table(rows)
    say()
    print_table(comparison(shown.metrics), right=True)
    say()
    move = shown.move
    say(f"Now somebody carries an access point {move.far_m:.0f} m across the ground floor, and tells nobody.")
    say(f"From {move.observed:,} ordinary scans, with no positions, the monitor reports:")
    say()
    for summary in move.told:
        say(f"  {summary}")
    say()
    errors = ([stage, error_m and round(error_m, 2)] for stage, error_m in move.errors_m.items())
    print_table([["on that floor", "mean error_m"], *errors])
    say()
    if scans:
        write_scans(shown.test, scans)
    where = f" --db {db}" if db else ""
    say("Next:")
    if scans:
        say(f"  radiofix locate {scans}{where}")
    for command in (
        f"transmitters {SITE} --changed",
        f"evaluate {SITE} --report report.html",
        "import SITE your-survey.jsonl",
        f"sites delete {SITE}",
    ):
        say(f"  radiofix {command}{where}")


def _serve(port: int) -> None:
    say("Simulating a building and a street. Nothing here was measured.")
    say("The first run also compiles the engine, which takes about a minute.")
    from radiofix.demo.server import serve_demo

    serve_demo(port, progress_bar, _announce)


def _announce(link: str) -> None:
    say()
    say("Open this link. Ctrl+C stops the demo and removes its database.")
    say(f"  {link}")
    sys.stdout.flush()
