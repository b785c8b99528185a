"""`radiofix backup` and `radiofix restore`."""

from pathlib import Path
from typing import Annotated

import typer

from radiofix.cli.arguments import Db, open_database
from radiofix.cli.output import counted, printable, progress_bar, say, warn

File = Annotated[Path, typer.Argument(help="The backup.")]


def backup(context: typer.Context, file: File, db: Db = None) -> None:
    """Write sites, accounts and assets to one file, also while serving. Nobody's position goes into it."""
    from radiofix.service.operations.backups import back_up

    database = open_database(context)
    with progress_bar() as progress:
        back_up(database, file, progress)
    say(f"Backed up {database.name} to {file}.")


def restore(
    context: typer.Context,
    file: File,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    db: Db = None,
) -> None:
    """Replace everything in the database with a backup, also while serving."""
    from radiofix.service.access.users import is_installed
    from radiofix.service.operations import backups

    database = open_database(context, create=True)
    if not yes and backups.holds_anything(database):
        question = f"Replace everything in {database.name}, and erase all position history (--yes skips this)?"
        typer.confirm(printable(question), abort=True, err=True)
    with progress_bar() as progress:
        withheld = backups.restore(database, file, progress)
    say(f"Restored {database.name} from {file}.")
    if withheld.keys:
        say(f"Left out {counted(withheld.keys, 'key')} that had been revoked or had expired since the backup.")
    if withheld.passwords:
        say(f"Kept the newer passwords of {', '.join(withheld.passwords)}.")
    if withheld.disabled:
        names = ", ".join(withheld.disabled)
        say(f"Removed or disabled since the backup, and disabled until `radiofix user enable`: {names}.")
        if not is_installed(database):
            warn("warning: the server lets nobody in until an account with the role installer is enabled")
