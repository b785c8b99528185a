"""Commands that look at and manage sites."""

from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from radiofix.cli.arguments import Db, Format, SiteName, open_database
from radiofix.cli.output import counted, print_json, print_records, print_table, printable, say, warn
from radiofix.cli.startup import collector_paused
from radiofix.errors import InputError

if TYPE_CHECKING:
    from radiofix.service.maps.details import SiteDetails

app = typer.Typer(rich_markup_mode=None)

# A fit this much worse than a phone's own GNSS suggests a mistyped point.
_SUSPICIOUS_RESIDUAL_M = 5.0


@app.callback(invoke_without_command=True)
def sites(context: typer.Context, output: Format = "table", db: Db = None) -> None:
    """List, show, rename, georeference and delete sites."""
    if context.invoked_subcommand is None:
        list_sites(context, output)


@app.command("list")
def list_sites(context: typer.Context, output: Format = "table", db: Db = None) -> None:
    """List the sites."""
    with collector_paused():
        from radiofix.service import sites

    database = open_database(context)
    found = sites.list_sites(database)
    print_records([found], sites.SiteSummary.__struct_fields__, output)
    if not found:
        warn(f"There are no sites in {database.name}. Try `radiofix demo` or `radiofix import`.")


@app.command()
def add(context: typer.Context, site: SiteName, db: Db = None) -> None:
    """Add an empty site, for phones or vehicles to survey. An import makes its own."""
    from radiofix.service.sites import create_site

    create_site(open_database(context, create=True), site)
    say(f"Added {site}.")


@app.command()
def advise(context: typer.Context, site: SiteName, output: Format = "table", db: Db = None) -> None:
    """Say where to survey next, what error to expect, and which listed positions seem wrong."""
    from radiofix.service.fieldwork.advice import advice_for
    from radiofix.service.maps.rebuilds import rebuild

    rebuild(database := open_database(context), site)
    advice = advice_for(database, site)
    for each in advice.misplaced:
        warn(f"warning: {each.summary}")
    if output == "json":
        print_json(advice)
    elif advice.expected_error_m is None:
        warn(f"{site} has no coordinates yet, so there is no spot to advise.")
    else:
        if output == "table":
            say(
                f"Expect a mean error of about {advice.expected_error_m:.1f} m. Survey these spots next, in this order:"
            )
        print_records(
            [advice.next_spots], ("x_m", "y_m", "lat", "lon", "building", "floor", "expected_error_m"), output
        )


@app.command()
def show(context: typer.Context, site: SiteName, output: Format = "table", db: Db = None) -> None:
    """Describe a site and its map."""
    from radiofix.service.maps.details import RadioDetails, SiteDetails, describe_site

    details = describe_site(open_database(context), site)
    if output == "json":
        print_json(details)
    elif output != "table":
        print_records([[details]], SiteDetails.__struct_fields__[:-2], output)
    else:
        fields = list(msgspec.structs.asdict(details).items())[:-2]
        print_table(
            [[name, ", ".join(value) if isinstance(value, list) else str(value)] for name, value in fields if value]
        )
        say()
        print_records([details.maps], RadioDetails.__struct_fields__[:-3], output)
        say()
        say_radius(details)


def say_radius(details: "SiteDetails") -> None:
    """What each radio's radius and refusals rest on."""
    source = "the survey" if details.scans else "the list of positions"
    for each in details.maps:
        what = f"The {each.radio} refusals" if details.frame == "places" else f"The {each.radio} radius and refusals"
        if each.radius_rests_on == "survey":
            say(f"{what} rest on {source} alone. A test walk of 30 positions, on another day, would calibrate them.")
            continue
        basis = "test walks" if each.radius_rests_on == "test_walks" else "a later survey"
        if details.frame == "places":
            say(f"{what} rest on {counted(each.radius_positions, 'scan')} of {basis}.")
        else:
            scale = f"The radius is {each.radius_scale:g} times what {source} alone suggests."
            say(f"{what} rest on {counted(each.radius_positions, 'position')} of {basis}. {scale}")


@app.command()
def rename(context: typer.Context, site: SiteName, new_name: str, db: Db = None) -> None:
    """Rename a site."""
    from radiofix.service import site_access
    from radiofix.service.access.callers import OPERATOR

    site_access.rename(open_database(context), OPERATOR, site, new_name)
    say(f"Renamed {site} to {new_name}.")


@app.command()
def delete(
    context: typer.Context,
    site: SiteName,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    db: Db = None,
) -> None:
    """Delete a site with all its survey scans."""
    from radiofix.service import site_access
    from radiofix.service.access.callers import OPERATOR
    from radiofix.service.surveys.imports import list_imports

    database = open_database(context)
    imports = counted(len(list_imports(database, site)), "import")
    if not yes:
        typer.confirm(printable(f"Delete {site} and its {imports} for good (--yes skips this)?"), abort=True, err=True)
    site_access.delete(database, OPERATOR, site)
    say(f"Deleted {site}.")


@app.command()
def georeference(
    context: typer.Context,
    site: SiteName,
    point: Annotated[
        list[str] | None, typer.Option(metavar="X_M,Y_M,LAT,LON", help="A spot in both frames. Give two or more.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the georeference.")] = False,
    db: Db = None,
) -> None:
    """Tie a local site to the globe, so that it answers in both frames."""
    from radiofix.model.frames import ControlPoint
    from radiofix.service.access.callers import OPERATOR
    from radiofix.service.fieldwork import plans

    if bool(point) == clear:
        raise InputError("give --point two or more times, or --clear")
    points = [ControlPoint.of(each.split(",")) for each in point or ()]
    fit = plans.georeference(open_database(context), OPERATOR, site, points)
    if fit is None:
        say(f"{site} is no longer georeferenced.")
        return
    mirrored = ", with y mirrored" if fit.mirrored else ""
    say(f"Georeferenced {site}: scale {fit.scale:.4f}{mirrored}; the points fit to {fit.residual_m:.2f} m RMS.")
    if fit.residual_m > _SUSPICIOUS_RESIDUAL_M:
        warn("warning: the control points disagree with each other; check them")
