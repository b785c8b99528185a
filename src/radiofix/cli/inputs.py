"""Reading a command's input files, and telling the user what was found and left out."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, get_type_hints

from radiofix.cli.arguments import option_parameter
from radiofix.cli.output import counted, say, warn, with_flags
from radiofix.formats.containers import MAX_EXPANDED_BYTES
from radiofix.formats.options import ReadOptions
from radiofix.formats.table.columns import listed

if TYPE_CHECKING:
    from radiofix.formats.intake import Purpose
    from radiofix.formats.preview import Preview
    from radiofix.model.scans import Scans
    from radiofix.service import Progress

AS_FOUND = ReadOptions()
_FOR_POSITIONS = ("coordinates", "floor", "building")
_FOR_TOWERS = ("country", "box")


def with_read_options(*, positions: bool = False, towers: bool = False) -> Callable[[Callable[..., None]], Any]:
    """Give a command the fields of `ReadOptions` in place of its parameter `reading`."""
    left_out = _FOR_POSITIONS * (not positions) + _FOR_TOWERS * (not towers)
    hints = get_type_hints(ReadOptions, include_extras=True)
    added = [option_parameter(name, hint) for name, hint in hints.items() if name not in left_out]

    def decorate(command: Callable[..., None]) -> Any:
        @wraps(command)
        def run(**given: Any) -> None:
            command(reading=ReadOptions.of(**{each.name: given.pop(each.name) for each in added}), **given)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "reading"]
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return run

    return decorate


class Source:
    def __init__(
        self,
        path: str,
        options: ReadOptions = AS_FOUND,
        purpose: "Purpose" = "queries",
        max_bytes: int = MAX_EXPANDED_BYTES,
    ) -> None:
        from radiofix.formats.reader import Reader

        self.reader: Reader = Reader(path, options, purpose=purpose, max_expanded_bytes=max_bytes)

    def batches(self, progress: "Progress") -> Iterator["Scans"]:
        return self.reader.batches(partial(progress, f"Reading {self.reader.name}"))

    def whole(self, progress: "Progress") -> "Scans":
        return self.reader.whole(partial(progress, f"Reading {self.reader.name}"))

    def report(self) -> None:
        name, intake = self.reader.name, self.reader.intake
        for message in intake.first_errors:
            warn(f"warning: {message}")
        if intake.skipped:
            warn(f"warning: {name}: skipped {counted(intake.skipped, 'invalid line')}")
        for what, count in intake.notes.most_common(10):
            warn(f"warning: {name}: dropped {what}: {count:,}")
        for remark in intake.remarks:
            warn(f"warning: {name}: {remark}")


def print_preview(preview: "Preview") -> None:
    extent, times = preview.extent, (preview.first_time, preview.last_time)
    axes = ("lon", "lat") if preview.frame == "wgs84" else ("x_m", "y_m")
    lines = {
        "Layout": ", ".join([preview.layout, *(f"{name} {value}" for name, value in preview.storage.items())]),
        "Columns": ", ".join(f"{role}={name}" for role, name in preview.columns.items()),
        "Not used": listed(preview.unused_columns),
        "Scans": ""
        if preview.towers and not preview.scans
        else f"{preview.scans:,}, with {counted(preview.readings, 'reading')}",
        "Transmitters": ", ".join(f"{count:,} {radio}" for radio, count in preview.transmitters.items()),
        "Towers": preview.towers and f"{preview.towers:,}",
        "Extent": extent
        and f"{axes[0]} {extent.west:.10g} to {extent.east:.10g}, {axes[1]} {extent.south:.10g} to {extent.north:.10g}",
        "Buildings": listed(preview.buildings),
        "Floors": listed(preview.floors),
        "Places": listed(preview.places),
        "Times": " to ".join(f"{time:%Y-%m-%d %H:%M:%S} UTC" for time in times if time),
    }
    skipped = [counted(preview.skipped_lines, "invalid line"), *preview.errors] if preview.skipped_lines else []
    skipped += [f"{what}: {count:,}" for what, count in preview.dropped.items()]
    say(preview.source)
    for label, text in (
        *lines.items(),
        *(("Skipped", each) for each in skipped),
        *(("Check", each) for each in preview.remarks),
    ):
        if text:
            say(f"  {label:<13}{with_flags(text)}")
