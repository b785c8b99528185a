"""`radiofix locate`."""

import sys
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

import typer

from radiofix.cli.arguments import Db, open_database, with_locate_options
from radiofix.cli.inputs import AS_FOUND, Source, with_read_options
from radiofix.cli.output import counted, print_records, progress_bar, say, warn
from radiofix.cli.startup import collector_paused, start_numba
from radiofix.errors import InputError
from radiofix.formats.options import ReadOptions
from radiofix.model.options import Options
from radiofix.model.structs import Fix, Position

FixFormat = Literal["table", "json", "jsonl", "csv", "geojson", "gpx"]
FIX_COLUMNS = (
    "status", "reason", "site", "source", "x_m", "y_m", "lat", "lon", "building", "floor", "place",
    "place_probability", "floor_probability", "radius_m", "ignored",
)  # fmt: skip


@with_read_options()
@with_locate_options
def locate(
    context: typer.Context,
    file: Annotated[str, typer.Argument(help="Scans, in any layout that import reads; - is standard input.")],
    site: Annotated[str | None, typer.Option(help="Default: the site that fits each scan best.")] = None,
    output: Annotated[FixFormat, typer.Option("--format", help="A table for people, or data for programs.")] = "table",
    explain: Annotated[bool, typer.Option("--explain", help="Show what went into each fix.")] = False,
    db: Db = None,
    reading: ReadOptions = AS_FOUND,
    **options: Any,
) -> None:
    """Give one fix for each scan, in order."""
    chosen = Options.of(**options)
    if explain and output in ("csv", "geojson", "gpx"):
        raise InputError(f"an explanation does not fit in {output.upper()}; use --format table, json or jsonl")
    with collector_paused():
        from radiofix.service.maps.stored_maps import Maps

    maps, source = Maps(open_database(context), site), Source(file, reading)
    with progress_bar() as progress:
        maps.refresh(progress)
    maps.require_a_site()
    start_numba()

    def answers() -> Iterator[Iterable[Fix]]:
        # A bar would tear through results that are appearing on the same terminal.
        streaming = sys.stdout.isatty() and (output in ("jsonl", "csv") or explain)
        with progress_bar(shown=not streaming and file != "-") as progress:
            if file == "-" and chosen.track and not (chosen.smooth or explain):
                yield from maps.follow(source.batches(progress), site, chosen)
                return
            for scans in [source.whole(progress)] if chosen.burst or chosen.tracked else source.batches(progress):
                yield (maps.explain if explain else maps.locate)(scans, site, chosen)

    if explain and output == "table":
        for number, fix in enumerate((fix for batch in answers() for fix in batch), 1):
            _print_explanation(number, fix)
    elif output in ("csv", "geojson", "gpx"):
        _print_tracks(answers(), output)
    else:
        print_records(answers(), FIX_COLUMNS, output)
    source.report()


def _print_tracks(answers: Iterator[Any], output: FixFormat) -> None:
    """These formats also say when each fix was, and which track it belongs to."""
    from radiofix.formats.export import tracks

    batches = map(tracks.points_of, answers)
    if output == "csv":
        print_records(
            ([tracks.properties_of(point) for point in batch] for batch in batches),
            (*FIX_COLUMNS, "time", "track"),
            "csv",
        )
        return
    points = [point for batch in batches for point in batch]
    placed = [point.fix.position for point in points if point.fix.position]
    if placed and all(where.lat is None for where in placed):
        lack = (
            "these fixes have no latitude and longitude; tie the site to the globe with `radiofix sites georeference`"
        )
        if output == "gpx":
            raise InputError(lack)
        warn(f"warning: {lack}")
    sys.stdout.buffer.write(tracks.gpx(points) if output == "gpx" else tracks.geojson(points))


def _print_explanation(number: int, fix: Fix) -> None:
    say(f"Fix {number}: {_describe(fix)}")
    if not fix.explanation:
        return
    if fix.explanation.cause:
        say(f"  {fix.explanation.cause}")
    for candidate in fix.explanation.candidates:
        say(f"  Best guess: {_describe(candidate)}")
    if used := fix.explanation.used:
        say(f"  {'Used' if fix.position else 'Tried'} {counted(len(used), 'transmitter')}: {' '.join(used)}")
    for reason in sorted({each.reason for each in fix.explanation.ignored}):
        say(f"  Ignored ({reason}): {' '.join(each.id for each in fix.explanation.ignored if each.reason == reason)}")
    for report in fix.explanation.modules:
        verdict = "" if report.verdict == "no_fix" else f"{report.verdict.replace('_', ' ')}, "
        say(f"  Module {report.module}: {verdict}{_describe(report.fix)}")
        for neighbour in report.nearest:
            say(f"    {neighbour.weight:6.1%}  {_where(neighbour.position)}")


def _describe(fix: Fix) -> str:
    if fix.position is None:
        return f"no fix ({str(fix.reason).replace('_', ' ')})"
    radius = "" if fix.radius_m is None else f", within {fix.radius_m:g} m"
    origin = "".join(f", {word} {value}" for word, value in (("site", fix.site), ("from", fix.source)) if value)
    return f"{_where(fix.position)}{radius}{origin}"


def _where(position: Position) -> str:
    parts = [] if position.x_m is None else [f"x {position.x_m:.1f} m, y {position.y_m:.1f} m"]
    parts += [] if position.lat is None else [f"lat {position.lat:.6f}, lon {position.lon:.6f}"]
    labels = ("building", position.building), ("floor", position.floor), ("place", position.place)
    return ", ".join([*parts, *(f"{name} {value}" for name, value in labels if value)])
