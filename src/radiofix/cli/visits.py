"""`radiofix visits`."""

from typing import Annotated

import typer

from radiofix.cli.arguments import Db, Format, open_database
from radiofix.cli.inputs import AS_FOUND, Source, with_read_options
from radiofix.cli.output import print_records, progress_bar, warn
from radiofix.formats.options import ReadOptions
from radiofix.model.options import Options

_COLUMNS = ("device", "trace", "site", "place", "entered", "left", "duration_s")


@with_read_options()
def visits(
    context: typer.Context,
    file: Annotated[str, typer.Argument(help="Timed scans, in any layout that import reads; - is standard input.")],
    site: Annotated[str | None, typer.Option(help="Default: the site that fits each scan best.")] = None,
    output: Format = "table",
    track: Annotated[bool, typer.Option("--track", help="Use only earlier scans, as a server must.")] = False,
    silence_s: Annotated[
        int | None, typer.Option(min=1, help="A longer gap between fixes ends a visit. Default: 300.")
    ] = None,
    db: Db = None,
    reading: ReadOptions = AS_FOUND,
) -> None:
    """List the places that each device in a log entered and left."""
    from radiofix.positioning.visits import SILENCE_S
    from radiofix.service.maps.stored_maps import Maps
    from radiofix.service.visits import visits_in_log

    maps, source = Maps(database := open_database(context), site), Source(file, reading)
    with progress_bar() as progress:
        maps.refresh(progress)
        maps.require_a_site()
        fixes = maps.locate(source.whole(progress), site, Options.of(track=True, smooth=not track))
    print_records([found := visits_in_log(database, fixes, silence_s or SILENCE_S)], _COLUMNS, output)
    source.report()
    if not found:
        warn(f"warning: no visits: {fixes.ok.sum():,} of {len(fixes):,} scans got a fix, and none is in a place")
