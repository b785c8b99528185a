"""`radiofix submissions` and `radiofix family`."""

from typing import Annotated

import typer

from radiofix.cli.accounts import UserName
from radiofix.cli.arguments import Db, Format, SiteName, open_database
from radiofix.cli.output import counted, print_json, print_records, print_table, say, warn
from radiofix.errors import InputError
from radiofix.schemas.protocols import SUBMISSION_DAYS_KEPT, Family, NewFamily, SourceAccuracy, SubmissionDay

families = typer.Typer(help="Add, list and remove FIND3 families.", no_args_is_help=True, rich_markup_mode=None)


def submissions(
    context: typer.Context,
    site: SiteName,
    days: Annotated[int, typer.Option(min=1, max=SUBMISSION_DAYS_KEPT, help="How far back to look.")] = 30,
    output: Format = "table",
    db: Db = None,
) -> None:
    """Show what phones and fleets submitted, what was skipped, and the running accuracy."""
    from radiofix.service.access.callers import OPERATOR
    from radiofix.service.surveys.submissions import summarise

    found = summarise(open_database(context), OPERATOR, site, days)
    if output == "json":
        return print_json(found)
    if output != "table":
        return print_records([found.days], SubmissionDay.__struct_fields__, output)
    reports, period = counted(found.reports, "report"), counted(days, "day")
    say(f"{reports} in {period}: {found.added:,} added, {found.repeated:,} sent before.")
    if found.skipped:
        say()
        print_table([("Skipped", "Count"), *found.skipped.items()])
    if found.accuracy or found.unlocated:
        say()
        say(f"Located without their fix, before they were learnt ({found.unlocated:,} more could not be):")
        print_records([found.accuracy], SourceAccuracy.__struct_fields__, output)
    return None


@families.command("add")
def add_family(
    context: typer.Context,
    user: UserName,
    site: SiteName,
    keep_name: Annotated[str | None, typer.Option(help="An existing name, to avoid reflashing devices.")] = None,
    label: Annotated[str, typer.Option(help="What it is for.")] = "",
    mqtt: Annotated[bool, typer.Option("--mqtt", help="Also publish on FAMILY/location/DEVICE.")] = False,
    db: Db = None,
) -> None:
    """Add a family, and print its secret name once."""
    from radiofix.integrations import find3_families as families
    from radiofix.service.access.callers import OPERATOR

    if not label.isprintable():
        raise InputError("the label must be printable")
    family = families.add_family(open_database(context), OPERATOR, user, NewFamily(site, keep_name, label, mqtt))
    warn(f"Family {family.id} of {user}, on {site}. Whoever knows its name sees where its devices are:")
    say(str(family.name))


@families.command("list")
def list_families(context: typer.Context, user: UserName, output: Format = "table", db: Db = None) -> None:
    """List a user's families."""
    from radiofix.integrations import find3_families as families

    print_records([families.list_families(open_database(context), user).items], Family.__struct_fields__[:-1], output)


@families.command("remove")
def remove_family(
    context: typer.Context,
    user: UserName,
    family_id: Annotated[int, typer.Argument(metavar="FAMILY", help="Its id, from `radiofix family list`.")],
    db: Db = None,
) -> None:
    """Remove a family. What it has learnt stays."""
    from radiofix.integrations import find3_families as families
    from radiofix.service.access.callers import OPERATOR

    families.remove_family(open_database(context), OPERATOR, user, family_id)
    say(f"Removed family {family_id} of {user}.")
