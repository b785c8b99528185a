"""`radiofix evaluate`."""

from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
import typer

from radiofix.cli.arguments import Db, Format, SiteName, open_database, with_locate_options
from radiofix.cli.inputs import AS_FOUND, Source, with_read_options
from radiofix.cli.output import print_json, print_records, print_table, progress_bar, warn
from radiofix.errors import InputError
from radiofix.formats.options import ReadOptions
from radiofix.model.options import Method, Split, side_by_side

_METHODS = ", ".join(get_args(Method))


@with_read_options(positions=True)
@with_locate_options
def evaluate(
    context: typer.Context,
    site: SiteName,
    file: Annotated[str | None, typer.Argument(help="Scans with true positions. Default: cross-validate.")] = None,
    method: Annotated[
        list[str] | None, typer.Option(help=f"Any of {_METHODS}; or all. Repeat it, or use commas, to compare.")
    ] = None,
    split: Annotated[Split | None, typer.Option(help="What cross-validation holds out whole (default: auto).")] = None,
    move: Annotated[bool, typer.Option("--move", help="Make 30% of the strong transmitters trade places.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="For the folds and the moves.")] = 0,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
    output: Format = "table",
    db: Db = None,
    reading: ReadOptions = AS_FOUND,
    **options: Any,
) -> None:
    """Measure errors against ground truth."""
    candidates = side_by_side([name.strip() for names in method or () for name in names.split(",")], options)
    if split and file:
        raise InputError("--split is for cross-validation; leave out the file")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report names the page to write, so it must end in .html; {report} does not")
    from radiofix.evaluation.metrics import Metrics
    from radiofix.evaluation.tables import comparison
    from radiofix.service.maps import accuracy

    source = Source(file, reading, "survey") if file else None
    with progress_bar() as progress:
        test = source.whole(progress) if source else None
        database, by = open_database(context), split or "auto"
        results = accuracy.evaluate(database, site, test, candidates, split=by, move=move, seed=seed, progress=progress)
        if report:
            from radiofix.evaluation.report import html_report
            from radiofix.formats.atomic_files import replacing

            progress("Drawing the report", 0, 1)
            with replacing(report) as page:
                page.write(html_report(site, _subtitle(file, by, move, seed, options), results).encode())
    if source:
        source.report()
    if report:
        warn(f"Wrote {report}.")

    metrics = {label: outcomes.metrics() for label, outcomes in results.items()}
    records = [{"site": site, "method": label} | msgspec.to_builtins(each) for label, each in metrics.items()]
    if output == "table":
        print_table(comparison(metrics), right=True)
    elif output == "json" and len(records) == 1:
        print_json(records[0])
    else:
        print_records([records], ("site", "method", *Metrics.__struct_fields__), output)


def _subtitle(file: str | None, split: Split, move: bool, seed: int, options: dict[str, Any]) -> str:
    unit = "trace or position" if split == "auto" else split
    parts = [f"Test scans from {Path(file).name}." if file else f"Cross-validation of the survey, split by {unit}."]
    if move:
        parts.append(f"Strong transmitters were made to trade places in the queries (seed {seed}).")
    if given := [name if value is True else f"{name} {value}" for name, value in options.items() if value is not None]:
        parts.append(f"Options: {', '.join(given)}.")
    return " ".join(parts)
