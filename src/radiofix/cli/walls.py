"""Commands for walls, which tracks do not cross."""

from collections import Counter
from typing import Annotated

import typer

from radiofix.cli.arguments import Db, SiteName, open_database
from radiofix.cli.output import counted, say, with_flags
from radiofix.errors import InputError

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Give floors walls, which tracks do not cross.")

Floor = Annotated[str | None, typer.Option(help="Default: ground that has no floor.")]


@app.command("import")
def import_walls(
    context: typer.Context,
    site: SiteName,
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="GeoJSON, in the site's frame.")],
    floor: Floor = None,
    fit: Annotated[bool, typer.Option("--fit", help="Stretch them over the floor's plan.")] = False,
    obstacles: Annotated[bool, typer.Option("--obstacles", help="No polygon is walkable.")] = False,
    db: Db = None,
) -> None:
    """Replace a floor's walls with those of a file."""
    from radiofix.formats.geojson_walls import MAX_GEOJSON_BYTES
    from radiofix.service.access.callers import OPERATOR
    from radiofix.service.fieldwork import walls

    data = file.read(MAX_GEOJSON_BYTES + 1)
    try:
        found = walls.import_walls(open_database(context), OPERATOR, site, data, floor, fit=fit, obstacles=obstacles)
    except InputError as error:
        raise InputError(f"{file.name}: {with_flags(str(error))}") from None
    kinds = Counter(each.kind for each in found)
    parts = counted(kinds["line"], "wall"), counted(kinds["obstacle"], "obstacle")
    say(f"Kept {', '.join(parts)} and {counted(kinds['walkable'], 'walkable area')}.")


@app.command()
def erase(context: typer.Context, site: SiteName, floor: Floor = None, db: Db = None) -> None:
    """Erase a floor's walls."""
    from radiofix.service.access.callers import OPERATOR
    from radiofix.service.fieldwork.walls import erase_walls

    say(f"Erased {counted(erase_walls(open_database(context), OPERATOR, site, floor), 'shape')}.")
