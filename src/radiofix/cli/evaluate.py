"""`radiofix evaluate` and `radiofix baselines`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from radiofix.cli.arguments import Db, Format, OutputFormat, SiteName, open_database, with_locate_options
from radiofix.cli.inputs import AS_FOUND, Source, with_read_options
from radiofix.cli.output import print_json, print_records, print_table, progress_bar, say, warn
from radiofix.errors import InputError
from radiofix.formats.options import ReadOptions
from radiofix.model.options import FLOOR_HEIGHT_M, Method, Options, Split

if TYPE_CHECKING:
    from radiofix.comparison import Comparison
    from radiofix.evaluation.experiment import Scenario

_METHOD_HELP = (
    f"Any of {', '.join(get_args(Method))}; all; gnss; or an installed module. "
    "Repeat it, or use commas, to compare. Join sources with +, as in auto+gnss."
)


def _files(help_text: str) -> Any:
    return typer.Option(metavar="FILE", help=f"{help_text} Repeatable.")


@with_read_options(positions=True)
@with_locate_options
def evaluate(
    context: typer.Context,
    site: SiteName,
    file: Annotated[str | None, typer.Argument(help="Scans with true positions. Default: cross-validate.")] = None,
    method: Annotated[list[str] | None, typer.Option(help=_METHOD_HELP)] = None,
    predictions: Annotated[list[Path] | None, _files("Score a CSV file of positions, a row for each scan.")] = None,
    sweep: Annotated[
        list[str] | None, typer.Option(metavar="OPTION=A,B", help="Try each value, as in k=1,3,5. Repeatable.")
    ] = None,
    split: Annotated[Split | None, typer.Option(help="What cross-validation holds out whole (default: auto).")] = None,
    move: Annotated[bool, typer.Option("--move", help="Make 30% of the strong transmitters trade places.")] = False,
    offset_db: Annotated[float, typer.Option(help="Test with a device that reads this much higher.")] = 0.0,
    thin: Annotated[float, typer.Option(help="Keep only this share of the survey's positions.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0, help="For the folds, the scenarios and the intervals.")] = 0,
    floor_height_m: Annotated[float, typer.Option(help="For the 3-D error.")] = FLOOR_HEIGHT_M,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
    errors: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write each scan's errors.")] = None,
    cdf: Annotated[list[Path] | None, _files("Write the errors' CDF as .pdf, .svg, .png or .csv.")] = None,
    table: Annotated[list[Path] | None, _files("Write the table as .tex, .pdf, .svg, .png or .csv.")] = None,
    splits: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write the surveys and tests that the methods are given.")
    ] = None,
    output: Format = "table",
    db: Db = None,
    reading: ReadOptions = AS_FOUND,
    **options: Any,
) -> None:
    """Measure errors against ground truth, and compare methods."""
    names = [name.strip() for names in method or () for name in names.split(",")]
    if predictions and not names:
        names = [Options.of(**options).method]
    if split and file:
        raise InputError("--split is for cross-validation; leave out the file")
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--report names the page to write, so it must end in .html; {report} does not")
    outputs = {"errors": [errors] if errors else [], "CDF": cdf or [], "table": table or []}
    _check_outputs(outputs, [*(predictions or ()), *([Path(file)] if file else ())])
    from radiofix.evaluation.experiment import Scenario
    from radiofix.service.maps import accuracy

    scenario, swept = Scenario(split or "auto", move, offset_db, thin, seed), _swept(sweep or [])
    source = _test_source(file, reading) if file else None
    with progress_bar() as progress:
        found = accuracy.compare(
            open_database(context), site, source.whole(progress) if source else None,
            [*names, *(predictions or ())], options,
            sweep=swept, scenario=scenario, floor_height_m=floor_height_m, splits=splits, progress=progress,
        )  # fmt: skip
        if report:
            progress("Drawing the report", 0, 1)
            _write_report(report, site, _subtitle(file, scenario, options), found)
    if source:
        source.report()
    for note in found.results.notes:
        warn(f"warning: {note}")
    for save, paths in zip((found.save_errors, found.save_cdf, found.save_table), outputs.values(), strict=True):
        for path in paths:
            save(path)
    if written := [str(path) for path in (report, splits, errors, *(cdf or ()), *(table or ())) if path]:
        warn(f"Wrote {', '.join(written)}.")
    _print(site, found, output)


def _test_source(file: str, reading: ReadOptions) -> Source:
    source = Source(file, reading, "survey")
    source.reader.intake.testing = True
    return source


def _swept(sweeps: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for each in sweeps:
        name, _, values = each.partition("=")
        if not values.strip():
            raise InputError(f"--sweep takes an option and its values, as in k=1,3,5; got {each!r}")
        found.setdefault(name.strip().replace("-", "_"), []).extend(value.strip() for value in values.split(","))
    return found


def _check_outputs(outputs: dict[str, list[Path]], inputs: list[Path]) -> None:
    """Before the work, which may be long."""
    taken = {path.resolve() for path in inputs}
    for what, path in ((what, path) for what, paths in outputs.items() for path in paths):
        from radiofix.formats.export.results import ending_of

        ending_of(path, what)
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no such folder")
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice; writing the {what} would replace it")
        taken.add(path.resolve())


def _write_report(path: Path, site: str, subtitle: str, found: "Comparison") -> None:
    from radiofix.evaluation.report import html_report
    from radiofix.evaluation.summary import by_measure
    from radiofix.formats.atomic_files import replacing

    text = html_report(site, subtitle, found.results.outcomes, by_measure(found.summaries), found.remarks)
    with replacing(path) as page:
        page.write(text.encode())


def _print(site: str, found: "Comparison", output: OutputFormat) -> None:
    from radiofix.evaluation.chosen import in_words
    from radiofix.evaluation.summary import FIELDS, by_measure

    records: list[dict[str, Any]] = [
        {"site": site, "method": label} | each.record() for label, each in found.summaries.items()
    ]
    if output == "table":
        print_table(by_measure(found.summaries), right=True)
        for line in ("", *found.remarks):
            say(line)
    elif output == "json" and len(records) == 1:
        print_json(records[0])
    else:
        flat = [each | {"chosen": in_words(each["chosen"])} for each in records]
        print_records([flat if output == "csv" else records], ("site", "method", *FIELDS), output)


def _subtitle(file: str | None, scenario: "Scenario", options: dict[str, Any]) -> str:
    unit = "trace or position" if scenario.split == "auto" else scenario.split
    parts = [f"Test scans from {Path(file).name}." if file else f"Cross-validation of the survey, split by {unit}."]
    if scenario.move:
        parts.append(f"Strong transmitters were made to trade places in the queries (seed {scenario.seed}).")
    if scenario.offset_db:
        parts.append(f"The queries' levels were shifted by {scenario.offset_db:+g} dB.")
    if scenario.thin < 1:
        parts.append(f"The survey was thinned to {scenario.thin:.0%} of its positions (seed {scenario.seed}).")
    if given := [name if value is True else f"{name} {value}" for name, value in options.items() if value is not None]:
        parts.append(f"Options: {', '.join(given)}.")
    return " ".join(parts)


@with_read_options(positions=True)
def baselines(
    survey: Annotated[str, typer.Argument(help="The survey's scans.")],
    test: Annotated[str, typer.Argument(help="Scans with true positions.")],
    trees: Annotated[bool, typer.Option(help="Also fit extra trees, which needs scikit-learn.")] = True,
    output: Format = "table",
    reading: ReadOptions = AS_FOUND,
) -> None:
    """Measure the baselines that accuracy is quoted against: 63 kNN settings and extra trees."""
    from radiofix.evaluation.baselines import baselines_of

    sources = Source(survey, reading, "survey"), _test_source(test, reading)
    with progress_bar() as progress:
        known, asked = (each.whole(progress) for each in sources)
        progress("Measuring the baselines", 0, 1)
        found = baselines_of(known, asked, trees=trees)
    for each in sources:
        each.report()
    if output == "json":
        print_json(found)
    else:
        print_records([[found]], ("wknn_m", "best_m", "best_method", "knn_m", "extra_trees_m"), output)
