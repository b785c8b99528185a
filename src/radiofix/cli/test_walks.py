"""Commands for test walks: scans with true positions that stay out of the map."""

from typing import Annotated

import typer

from radiofix.cli.arguments import Db, Format, SiteName, open_database
from radiofix.cli.inputs import AS_FOUND, Source, with_read_options
from radiofix.cli.output import counted, print_records, progress_bar, say
from radiofix.cli.sites import say_radius
from radiofix.formats.options import ReadOptions
from radiofix.formats.vendors.companions import without_companions

app = typer.Typer(
    rich_markup_mode=None, no_args_is_help=True, help="Keep test walks, which calibrate a site's radius and refusals."
)

_COLUMNS = ("id", "time", "scans", "source")


@app.command()
@with_read_options(positions=True)
def add(
    context: typer.Context,
    site: SiteName,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Scans with true positions.")],
    output: Format = "table",
    db: Db = None,
    reading: ReadOptions = AS_FOUND,
) -> None:
    """Keep each file as a test walk, and calibrate the site on it."""
    from radiofix.service.access.callers import OPERATOR
    from radiofix.service.fieldwork.acceptance import keep_test_walks
    from radiofix.service.maps.details import describe_site

    database = open_database(context)
    sources = [Source(path, reading, "survey") for path in without_companions(files)]
    try:
        with progress_bar() as progress:
            scans = [(source.reader.name, source.whole(progress)) for source in sources]
            walks = keep_test_walks(database, OPERATOR, site, scans)
            details = describe_site(database, site)
    finally:
        for source in sources:
            source.report()
    if output != "table":
        print_records([walks], _COLUMNS, output)
        return
    for walk in walks:
        say(f"Test walk {walk.id}: kept {counted(walk.scans, 'scan')} from {walk.source}.")
    say_radius(details)


@app.command("list")
def list_walks(context: typer.Context, site: SiteName, output: Format = "table", db: Db = None) -> None:
    """List a site's test walks."""
    from radiofix.service.access.callers import OPERATOR
    from radiofix.service.fieldwork.acceptance import list_test_walks

    print_records([list_test_walks(open_database(context), OPERATOR, site).items], _COLUMNS, output)


@app.command()
def remove(
    context: typer.Context,
    site: SiteName,
    walk: Annotated[int, typer.Argument(min=0, max=2**62, help="Its id, from `radiofix test-walks list`.")],
    db: Db = None,
) -> None:
    """Remove a test walk, and calibrate the site without it."""
    from radiofix.service.access.callers import OPERATOR
    from radiofix.service.fieldwork.acceptance import remove_test_walk
    from radiofix.service.maps.details import describe_site

    database = open_database(context)
    remove_test_walk(database, OPERATOR, site, walk)
    say(f"Removed test walk {walk} from {site}.")
    say_radius(describe_site(database, site))
