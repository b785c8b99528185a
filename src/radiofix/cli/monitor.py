"""Commands that watch transmitters, and the operator's word on them."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

import typer

from radiofix.cli.arguments import Db, Format, SiteName, open_database
from radiofix.cli.inputs import AS_FOUND, Source, with_read_options
from radiofix.cli.output import counted, print_json, print_records, print_table, progress_bar, say, warn
from radiofix.errors import InputError
from radiofix.formats.options import ReadOptions
from radiofix.schemas.transmitters import Action, Lists

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="See and overrule what the monitor has found.")

Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Ids, or names or groups from the inventory.")]
Patterns = Annotated[
    list[str] | None, typer.Argument(metavar="[PATTERN...]", help="Ids or network names; * and ? are wildcards.")
]
Remove = Annotated[bool, typer.Option("--remove", help="Take them off the list; with none, empty it.")]

_PLACE = ("x_m", "y_m", "lat", "lon", "building", "floor", "place")
_COLUMNS = ("id", "radio", "name", "ssid", "state", "moves", "moved_m", "evidence", "offset_db", "pattern")
_ACTIONS: dict[Action, str] = {
    "trust": "Use them as surveyed, and have the monitor leave them alone.",
    "ignore": "Leave them out.",
    "forget": "Undo all that the monitor or an operator decided about them.",
    "relearn": "Leave them out until they have been learnt again from traffic.",
}
_MOST_TOLD = 40


@with_read_options()
def observe(
    context: typer.Context,
    site: SiteName,
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Scans; - is standard input.")],
    again: Annotated[bool, typer.Option("--again", help="Also take scans that were observed before.")] = False,
    db: Db = None,
    reading: ReadOptions = AS_FOUND,
) -> None:
    """Give scans to the monitor as ordinary traffic. Their positions are not read."""
    from collections import Counter

    from radiofix.service.monitor import watcher

    sources = [Source(path, reading) for path in files]
    with progress_bar() as progress:
        scans = [source.whole(progress) for source in sources]
        told, taken, foreign = watcher.observe_files(open_database(context), site, scans, progress, again=again)
    for source in sources:
        source.report()
    if skipped := sum(map(len, scans)) - taken:
        warn(f"Skipped {counted(skipped, 'scan')} observed before; --again takes them too.")
    if foreign:
        warn(f"warning: {counted(foreign, 'scan')} heard no Wi-Fi or BLE transmitter of {site}, and showed nothing")
    urgent = sorted(told, key=lambda each: (each[0] != "alert", each[0] != "moved"))
    for _, summary in urgent[:_MOST_TOLD]:
        say(summary)
    if len(told) > _MOST_TOLD:
        say(f"… and {len(told) - _MOST_TOLD:,} more; see `radiofix monitor history`.")
    kinds = ", ".join(f"{kind} {count:,}" for kind, count in Counter(kind for kind, _ in urgent).items())
    say(f"Observed {counted(taken, 'scan')}: {kinds or 'nothing has changed'}.")


def transmitters(
    context: typer.Context,
    site: SiteName,
    changed: Annotated[bool, typer.Option("--changed", help="Only those that are not trusted as surveyed.")] = False,
    output: Format = "table",
    db: Db = None,
) -> None:
    """List a site's transmitters with their states, and where each seems to stand."""
    import msgspec

    from radiofix.service.monitor.reports import list_transmitters

    found = list_transmitters(open_database(context), site)
    found = [each for each in found if each.changed or not changed]
    if output in ("json", "jsonl"):
        print_records([found], (), output)
        return
    flat = [
        {name: getattr(each, name) for name in (*_COLUMNS, "scans", "first_seen", "last_seen")}
        | msgspec.to_builtins(each.position or {})
        for each in found
    ]
    print_records([flat], (*_COLUMNS, "scans", *_PLACE, "first_seen", "last_seen"), output)


@app.command()
def health(context: typer.Context, site: SiteName, output: Format = "table", db: Db = None) -> None:
    """Say how well the map fits recent traffic, and where to survey again."""
    from radiofix.service.monitor import reports

    found = reports.health(open_database(context), site)
    if output == "json":
        print_json(found)
        return
    if output == "table":
        fitting = "no traffic yet" if found.fitting is None else f"{found.fitting:.0%}"
        states = ", ".join(f"{count:,} {state}" for state, count in found.states.items())
        print_table([["alert", found.alert or "none"], ["scans that fit", fitting], ["transmitters", states]])
        if found.set_aside:
            say()
            say(f"Kept out of the map for a wrong position: {counted(found.set_aside, 'survey scan')}.")
        if found.unconfirmed:
            say()
            say(f"Too few users find these changed; `radiofix observe` can decide: {', '.join(found.unconfirmed)}")
        if found.survey_again:
            say()
            say("Survey again around:")
    print_records([found.survey_again], (*_PLACE, "radius_m", "transmitters"), output)


@app.command()
def history(
    context: typer.Context,
    site: SiteName,
    transmitter: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this transmitter.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="At most so many.")] = 100,
    output: Format = "table",
    db: Db = None,
) -> None:
    """List what has changed, newest first."""
    from radiofix.service.monitor import reports

    changes = reports.history(open_database(context), site, transmitter, None, limit).items
    print_records([changes], ("time", "id", "change", "state", "by", "summary"), output)


def _audited(context: typer.Context, site: str, action: str, detail: str = "") -> AbstractContextManager[Any]:
    from radiofix.service.access.callers import OPERATOR
    from radiofix.service.site_access import changing

    return changing(open_database(context), OPERATOR, site, f"transmitter.{action}", detail)


def _add_action(action: Action) -> None:
    @app.command(action, help=_ACTIONS[action])
    def command(context: typer.Context, site: SiteName, ids: Ids, db: Db = None) -> None:
        from radiofix.service.monitor.actions import act

        with _audited(context, site, action, ", ".join(ids[:10])) as transaction:
            reached = act(transaction, site, action, ids)
        say(f"Done for {counted(reached, 'transmitter')}.")


def _add_list(name: str, about: str) -> None:
    @app.command(name, help=f"{about} With no pattern, show the list.")
    def command(
        context: typer.Context, site: SiteName, patterns: Patterns = None, remove: Remove = False, db: Db = None
    ) -> None:
        import msgspec

        from radiofix.model.validation import convert
        from radiofix.service.monitor.lists import lists_of, set_lists

        lists = msgspec.structs.asdict(lists_of(open_database(context), site))
        if remove and (absent := [each for each in patterns or () if each not in lists[name]]):
            raise InputError(f"{absent[0]!r} is not on the {name} list of {site}")
        if patterns or remove:
            kept = [each for each in lists[name] if not remove or (patterns and each not in patterns)]
            lists[name] = kept if remove else list(dict.fromkeys([*kept, *(patterns or ())]))
            with _audited(context, site, "lists") as transaction:
                left_out = set_lists(transaction, site, convert(lists, Lists))
            warn(f"The lists leave out {counted(left_out, 'transmitter')}.")
        for pattern in lists[name]:
            say(pattern)


for _action in _ACTIONS:
    _add_action(_action)
_add_list("allow", "Use only the transmitters that match.")
_add_list("deny", "Leave out the transmitters that match.")


@app.command()
def inventory(
    context: typer.Context,
    site: SiteName,
    file: Annotated[
        Path,
        typer.Argument(
            exists=True, dir_okay=False, help="A table with `id`, and any of `name`, `group` and a position."
        ),
    ],
    db: Db = None,
) -> None:
    """Give transmitters names, groups and known positions."""
    from radiofix.formats.table.inventory import read_inventory
    from radiofix.service.surveys.inventory import stock

    given = read_inventory(file.read_bytes())
    with _audited(context, site, "inventory", f"{len(given.items)} lines") as transaction:
        stocked = stock(transaction, site, str(file), given).stocked
    for remark in stocked.remarks:
        warn(f"warning: {remark}")
    say(f"Took in {counted(stocked.known + len(stocked.unknown), 'transmitter')}.")
    if stocked.unknown:
        warn(f"warning: {site} has not heard {len(stocked.unknown):,} of them yet, such as {stocked.unknown[0]}")


@app.command()
def unlist(
    context: typer.Context,
    site: SiteName,
    ids: Annotated[list[str], typer.Argument(metavar="ID...")],
    db: Db = None,
) -> None:
    """Take transmitters off the inventory. What the survey heard of them stays."""
    from radiofix.schemas.inventory import InventoryEdit
    from radiofix.service.surveys.inventory import edit_inventory

    with _audited(context, site, "inventory", f"{len(ids)} lines") as transaction:
        record = edit_inventory(transaction, site, InventoryEdit(remove=ids)).record
    say(f"Import {record.id}: took {counted(record.transmitters, 'transmitter')} off the inventory of {site}.")
