"""Commands that put survey scans in and take them out."""

from typing import IO, TYPE_CHECKING, Annotated, Literal, cast

import typer

from radiofix.cli.arguments import Db, Format, OutputFormat, SiteName, open_database
from radiofix.cli.inputs import AS_FOUND, Source, print_preview, with_read_options
from radiofix.cli.output import counted, print_records, progress_bar, say, warn
from radiofix.errors import InputError
from radiofix.formats.containers import MAX_EXPANDED_BYTES
from radiofix.formats.options import ReadOptions
from radiofix.formats.vendors.companions import without_companions

if TYPE_CHECKING:
    from radiofix.schemas.inventory import TransmitterList
    from radiofix.service import Database

_IMPORT_COLUMNS = ("id", "time", "scans", "added", "towers", "transmitters", "source")
_MOST_WARNINGS = 5
_LIST_COLUMNS = ("id", "radio", "name", "x_m", "y_m", "z_m", "lat", "lon", "building", "floor", "place")
_PREVIEW_COLUMNS = ("source", "layout", "scans", "readings", "towers", "frame", "skipped_lines")


@with_read_options(positions=True, towers=True)
def import_files(
    context: typer.Context,
    site: SiteName,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE...]", help="Tables, logs or JSON Lines with positions; - is standard input."),
    ] = None,
    transmitters: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A table of transmitters or fixed receivers, with `id` and a position."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what the files hold, and store nothing.")] = False,
    replace: Annotated[
        bool,
        typer.Option(
            "--replace", help="Stop using older scans where these were taken; or make a lone list the whole inventory."
        ),
    ] = False,
    max_gib: Annotated[
        float, typer.Option(min=0.001, max=1e6, help="The most that a compressed file may expand to.")
    ] = MAX_EXPANDED_BYTES / 2**30,
    output: Format = "table",
    db: Db = None,
    reading: ReadOptions = AS_FOUND,
) -> None:
    """Store surveys, a list of transmitters or both, creating the site if it is new."""
    if not (files := files or []) and transmitters is None:
        raise typer.BadParameter("give a survey file, or a list with --transmitters FILE")
    max_bytes = int(max_gib * 2**30)
    listed = None if transmitters is None else _read_list(transmitters, reading, alone=not files)
    sources = [Source(path, reading, "survey", max_bytes) for path in without_companions(files)]
    if dry_run:
        if sources:
            _preview(context, site, sources, output)
        if listed:
            _preview_list(*listed, output)
        return
    if len(files) == 1 and not listed and _restored(context, site, files[0], max_bytes, output):
        return
    from radiofix.service.operations.logs import audit_command
    from radiofix.service.surveys.imports import import_surveys, upload_of

    remarks: list[str] = []
    try:
        with progress_bar() as progress:
            uploads = [upload_of(source.reader, progress) for source in sources]
            # A logger that was switched off at once leaves an empty log, which must not stop the others.
            if filled := [each for each in uploads if not each.empty]:
                remarks += [f"{each.source} holds no scans" for each in uploads if each.empty]
                uploads = filled
            database = open_database(context, create=True)
            records = import_surveys(
                database, site, uploads, transmitters=listed, replace=replace, progress=progress, remark=remarks.append
            )
            if uploads:
                audit_command(database, "survey.import", site, f"{sum(each.added for each in records)} scans added")
            if listed:
                audit_command(database, "transmitter.inventory", site, f"{records[-1].transmitters} lines")
    finally:
        for source in sources:
            source.report()
    for remark in remarks:
        warn(f"warning: {remark}")
    _warn_of_misplaced(database, site)
    if output != "table":
        print_records([records], _IMPORT_COLUMNS, output)
        return
    for record in records[: len(uploads)]:
        known = f", {record.scans - record.added:,} already there" if record.added < record.scans else ""
        added = [counted(record.added, "scan")] * bool(record.scans) + [counted(record.towers, "tower")] * bool(
            record.towers
        )
        say(f"Import {record.id}: added {' and '.join(added)} to {site} from {record.source}{known}.")
    if listed:
        record = records[-1]
        say(f"Import {record.id}: listed {counted(len(listed[1].items), 'transmitter')} in {site} from {listed[0]}.")


def _warn_of_misplaced(database: "Database", site: str) -> None:
    from radiofix.service.fieldwork.advice import advice_for
    from radiofix.service.surveys.imports import list_imports
    from radiofix.service.surveys.inventory import inventory_of

    surveyed = any(each.scans for each in list_imports(database, site))
    if surveyed and any(item.placed for item in inventory_of(database, site)):
        misplaced = advice_for(database, site).misplaced
        for each in misplaced[:_MOST_WARNINGS]:
            warn(f"warning: {each.summary}")
        if len(misplaced) > _MOST_WARNINGS:
            warn(f"warning: and {len(misplaced) - _MOST_WARNINGS:,} more, which `radiofix sites advise` lists")


def _read_list(path: str, reading: ReadOptions, *, alone: bool) -> "tuple[str, TransmitterList]":
    """Beside a survey, the options that describe a file's layout are the survey's."""
    from radiofix.formats.table.inventory import read_list_file

    shared = ReadOptions(radio=reading.radio, floor=reading.floor, building=reading.building)
    return "standard input" if path == "-" else path, read_list_file(path, reading if alone else shared)


def _preview_list(source: str, given: "TransmitterList", output: OutputFormat) -> None:
    if output == "table":
        say(f"{source}: {counted(len(given.items), 'transmitter')}")
    print_records([given.items], _LIST_COLUMNS, output)


def _restored(context: typer.Context, site: str, path: str, max_bytes: int, output: OutputFormat) -> bool:
    """A site archive fills a site that is new or empty. For any other, it is one more survey."""
    from radiofix.formats.archive import Archive
    from radiofix.service.archives import is_vacant, restore_site
    from radiofix.service.operations.logs import audit_command

    archive = Archive.at(path, max_bytes)
    if archive is None or not is_vacant(database := open_database(context, create=True), site):
        return False
    with progress_bar() as progress:
        records = restore_site(database, site, archive, progress=progress)
    audit_command(database, "site.restore", site, counted(len(records), "import"))
    if output == "table":
        plans, places = (
            counted(len(archive.manifest.plans), "plan"),
            counted(len(archive.manifest.places), "drawn place"),
        )
        say(f"Restored {site} from {path}: {counted(len(records), 'import')}, {plans} and {places}.")
    else:
        print_records([records], _IMPORT_COLUMNS, output)
    return True


def _preview(context: typer.Context, site: str, sources: list[Source], output: OutputFormat) -> None:
    from radiofix.service.surveys.imports import preview_for_site

    database = open_database(context)
    with progress_bar() as progress:
        previews = [preview_for_site(database, site, source.reader, progress) for source in sources]
    if output != "table":
        print_records([previews], _PREVIEW_COLUMNS, output)
        return
    for preview in previews:
        print_preview(preview)


def imports(context: typer.Context, site: SiteName, output: Format = "table", db: Db = None) -> None:
    """List a site's imports."""
    from radiofix.service.surveys.imports import list_imports

    print_records([list_imports(open_database(context), site)], _IMPORT_COLUMNS, output)


def undo(
    context: typer.Context,
    site: SiteName,
    import_id: Annotated[int, typer.Argument(metavar="IMPORT", help="Its id, from `radiofix imports`.")],
    db: Db = None,
) -> None:
    """Undo an import. Scans that another import also holds stay."""
    from radiofix.service.operations.logs import audit_command
    from radiofix.service.surveys.imports import list_imports, undo_import

    database = open_database(context)
    of_list = any(each.transmitters for each in list_imports(database, site) if each.id == import_id)
    with progress_bar() as progress:
        removed = undo_import(database, site, import_id, progress=progress)
    audit_command(database, "survey.undo", site, f"import {import_id}")
    undone = (
        f"the inventory of {site} is as without it" if of_list else f"removed {counted(removed, 'scan')} from {site}"
    )
    say(f"Undid import {import_id}: {undone}.")


def export(
    context: typer.Context,
    site: SiteName,
    file: Annotated[
        str,
        typer.Argument(
            help="Its ending says what to write: .jsonl, .csv, .parquet, .geojson, or .radiofix for the whole site."
        ),
    ],
    layer: Annotated[
        Literal["transmitters", "coverage"] | None, typer.Option(help="What GeoJSON shows (default: transmitters).")
    ] = None,
    transmitters: Annotated[bool, typer.Option("--transmitters", help="Write the inventory, as CSV.")] = False,
    square_m: Annotated[
        float | None,
        typer.Option(min=0.1, max=100_000, help="Coverage: the side of a square (default: 5, or 50 in WGS 84)."),
    ] = None,
    db: Db = None,
) -> None:
    """Write a site's survey, its inventory, a map layer, or the whole site."""
    from radiofix.formats.atomic_files import STANDARD_STREAM, replacing
    from radiofix.formats.export.writer import write_scans
    from radiofix.service.maps.layers import map_layer
    from radiofix.service.surveys.imports import survey_batches

    database = open_database(context)
    if transmitters:
        _export_list(database, site, file)
        return
    if layer and file != STANDARD_STREAM and not file.lower().endswith((".geojson", ".json")):
        raise InputError("--layer writes GeoJSON, so name the file .geojson")
    if layer or file.lower().endswith(".geojson"):
        geojson, on_globe = map_layer(database, site, layer or "transmitters", square_m)
        with replacing(file) as stream:
            stream.write(geojson)
        if not on_globe:
            warn(f"warning: the features have no geometry; tie {site} to the globe with `radiofix sites georeference`")
        return
    if file.lower().endswith((".radiofix", ".zip")):
        from radiofix.service.archives import archive_site

        with replacing(file) as stream:
            count = archive_site(database, site, cast(IO[bytes], stream))
    else:
        with progress_bar() as progress:
            count = write_scans(survey_batches(database, site, progress), file)
    warn(f"Exported {counted(count, 'scan')}.")


def _export_list(database: "Database", site: str, file: str) -> None:
    from radiofix.formats.atomic_files import STANDARD_STREAM, replacing
    from radiofix.formats.table.inventory import inventory_csv
    from radiofix.service.surveys.inventory import inventory_of

    if file != STANDARD_STREAM and not file.lower().endswith(".csv"):
        raise InputError("--transmitters writes CSV, so name the file .csv")
    items = inventory_of(database, site)
    with replacing(file) as stream:
        stream.write(inventory_csv(items))
    warn(f"Exported {counted(len(items), 'transmitter')}.")
