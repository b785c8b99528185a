"""The server's traffic minute by minute, from samples of its counters."""

from collections import Counter
from datetime import datetime

import msgspec

from radiofix.model.records import moment
from radiofix.service import Database
from radiofix.service.operations.metrics import totals
from radiofix.store.operations import logs

MINUTES_KEPT = 24 * 60
_MINUTE_US = 60 * 10**6


class Activity(msgspec.Struct, frozen=True):
    """The lists have an item for each minute from `start`; the last is the one now running."""

    start: datetime
    requests: list[int]
    failures: list[int]  # answered with 5xx
    rejected: int  # answered with 4xx
    latency: dict[str, int]  # requests located, through any protocol, by the bound in seconds that this took
    sources: dict[str, int]
    refusals: dict[str, int]
    unread: dict[str, int]  # what other programs sent that could not be used, by protocol and cause


def sample(database: Database, now_us: int) -> None:
    """An idle server writes nothing."""
    now, minute = _totals(database), now_us // _MINUTE_US
    with database.read() as connection:
        if now == logs.sample_before(connection, minute + 1):
            return
    with database.write() as connection:
        logs.add_sample(connection, minute, now, minutes_kept=MINUTES_KEPT)


def activity_of(database: Database, minutes: int, now_us: int) -> Activity:
    last = now_us // _MINUTE_US
    first = last - minutes + 1
    with database.read() as connection:
        ends, counts = logs.samples_from(connection, first), [Counter(logs.sample_before(connection, first))]
    ends[last] = _totals(database)
    for minute in range(first, last + 1):
        counts.append(Counter(ends[minute]) if minute in ends else counts[-1])
    whole = counts[-1] - counts[0]

    def series(name: str) -> list[int]:
        return [max(int(counts[at + 1][name] - counts[at][name]), 0) for at in range(minutes)]

    def parts(kind: str) -> dict[str, int]:
        return {name.partition(" ")[2]: int(count) for name, count in whole.most_common() if name.startswith(kind)}

    start, rejected = moment(first * _MINUTE_US), int(whole["4xx"])
    counted = map(parts, ("took ", "ok ", "no_fix ", "unread "))
    return Activity(start, series("requests"), series("5xx"), rejected, *counted)


def _totals(database: Database) -> dict[str, float]:
    summed: Counter[str] = Counter()
    for (name, *labels), value in totals(database).items():
        if name == "requests":
            summed.update({name: int(value), f"{labels[2][0]}xx": int(value)})
        elif name == "locating":
            summed[f"took {labels[0]}"] += int(value)
        elif name == "unread":
            summed[f"unread {labels[0]}: {labels[1]}"] += int(value)
        elif name == "fixes":
            summed[" ".join(labels)] += int(value)
    return dict(summed)
