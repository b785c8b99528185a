"""Each method's figures with their intervals, and its paired difference from the first method."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from radiofix.evaluation.bootstrap import LEAST_TRACES, Interval, interval
from radiofix.evaluation.chosen import Chosen, in_words
from radiofix.evaluation.experiment import Results
from radiofix.evaluation.metrics import IPIN_QUANTILE, Metrics
from radiofix.evaluation.tables import NONE, comparison, percent

# The measures that get an interval. Each but the mean is a quantile.
_QUANTILES = {"mean_m": None, "cep_m": 0.5, "r95_m": 0.95, "ipin_m": IPIN_QUANTILE}
_BOUNDED = (*_QUANTILES, "difference_m")
FIELDS = (
    *Metrics.__struct_fields__,
    "shared_mean_m",
    "difference_m",
    *(f"{name.removesuffix('_m')}_{end}_m" for name in _BOUNDED for end in ("low", "high")),
    "traces",
    "chosen",
)


class Summary(NamedTuple):
    metrics: Metrics
    shared_mean_m: float | None  # over the queries that every method answered
    difference_m: float | None  # its error less the first method's, over the queries that both answered
    intervals: dict[str, Interval]
    traces: int
    chosen: Chosen

    def record(self) -> dict[str, Any]:
        """The metrics, and those of the other `FIELDS` that apply."""
        more: dict[str, Any] = {"shared_mean_m": self.shared_mean_m, "difference_m": self.difference_m}
        for name, ends in self.intervals.items():
            more |= {f"{name.removesuffix('_m')}_{end}_m": at for end, at in zip(("low", "high"), ends, strict=True)}
        more |= {"traces": self.traces, "chosen": self.chosen}
        return dict(msgspec.to_builtins(self.metrics)) | {name: each for name, each in more.items() if each is not None}


def summaries(results: Results, floor_height_m: float) -> dict[str, Summary]:
    errors_m = np.array([each.errors_m for each in results.outcomes.values()])
    shared, found = ~np.isnan(errors_m).any(axis=0), {}
    for number, (label, outcomes) in enumerate(results.outcomes.items()):
        differences_m = errors_m[number] - errors_m[0] if number else np.full(len(shared), np.nan)
        values = {"ipin_m": outcomes.ipin_errors_m(), "difference_m": differences_m}
        intervals = {
            name: interval(values.get(name, outcomes.errors_m), results.traces, _QUANTILES.get(name), results.seed)
            for name in _BOUNDED
        }
        found[label] = Summary(
            outcomes.metrics(floor_height_m),
            float(outcomes.errors_m[shared].mean()) if shared.any() else None,
            None if np.isnan(differences_m).all() else float(np.nanmean(differences_m)),
            {name: ends for name, ends in intervals.items() if ends},
            int(results.traces.max()) + 1,
            results.chosen[label],
        )
    return found


def _refusals_differ(found: dict[str, Summary]) -> bool:
    return any(each.shared_mean_m not in (None, each.metrics.mean_m) for each in found.values())


def _figure(value: float | None, ends: Interval | None = None, sign: str = "") -> str:
    if value is None:
        return NONE
    return f"{value:{sign}.2f}" + (f" [{ends[0]:{sign}.2f}, {ends[1]:{sign}.2f}]" if ends else "")


def by_measure(found: dict[str, Summary]) -> list[list[str]]:
    """As `comparison`, with the interval and the differences under the mean."""

    def span(name: str, sign: str = "") -> list[str]:
        ends = (each.intervals.get(name) for each in found.values())
        return [f"{end[0]:{sign},.2f} to {end[1]:{sign},.2f} m" if end else NONE for end in ends]

    def metres(name: str, sign: str = "") -> list[str]:
        values = (getattr(each, name) for each in found.values())
        return [NONE if value is None else f"{value:{sign},.2f} m" for value in values]

    added = [
        ["Mean's 95% interval", *span("mean_m")],
        *([["Mean where all answered", *metres("shared_mean_m")]] if _refusals_differ(found) else []),
        ["Difference from the first", *metres("difference_m", "+")],
        ["Difference's 95% interval", *span("difference_m", "+")],
    ]
    rows = comparison({label: each.metrics for label, each in found.items()})
    return [*rows[:4], *(row for row in added if set(row[1:]) != {NONE}), *rows[4:]]


def by_method(found: dict[str, Summary]) -> list[list[str]]:
    """For a paper: a header, then a row for each method, with a column for each measure that applies."""
    rows = [["Method", "Refused", "Mean (m)", "All answered (m)", "Difference (m)", "Median (m)", "R95 (m)"]]
    rows[0] += ["RMSE (m)", "Floor", "Place", "3-D mean (m)", "IPIN (m)"]
    for label, each in found.items():
        m = each.metrics
        rows.append(
            [
                label,
                percent(m.refusals / m.scans),
                _figure(m.mean_m, each.intervals.get("mean_m")),
                _figure(each.shared_mean_m if _refusals_differ(found) else None),
                _figure(each.difference_m, each.intervals.get("difference_m"), "+"),
                *map(_figure, (m.cep_m, m.r95_m, m.rmse_m)),
                *map(percent, (m.floor_hit, m.place_hit)),
                _figure(m.mean_3d_m if m.floor_hit is not None else None),
                _figure(m.ipin_m),
            ]
        )
    columns = [column for column in zip(*rows, strict=True) if set(column[1:]) != {NONE}]
    return [list(row) for row in zip(*columns, strict=True)]


def remarks(found: dict[str, Summary], floor_height_m: float) -> list[str]:
    """What the figures rest on, for the lines under a table."""
    first = next(iter(found.values()))
    if any(each.intervals for each in found.values()):
        lines = [f"Intervals are 95%, from a bootstrap over {first.traces:,} traces or positions."]
    else:
        lines = [f"Intervals need errors from at least {LEAST_TRACES} traces or positions."]
    if any(each.metrics.mean_3d_m not in (None, each.metrics.mean_m) for each in found.values()):
        lines[0] += f" Floors count as {floor_height_m:g} m high."
    return lines + [f"Chosen for {label}: {in_words(each.chosen)}" for label, each in found.items() if each.chosen]
