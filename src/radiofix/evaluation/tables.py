"""Metrics as people read them, for the command line and the report alike."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np

from radiofix.evaluation.metrics import Metrics, Outcomes
from radiofix.model.floors import floor_order

NONE = "–"


def _metres(value: float | None) -> str:
    return NONE if value is None else f"{value:,.2f} m"


def percent(value: float | None) -> str:
    """Only all reads 100%, and only none 0%."""
    return NONE if value is None else f"{min(max(value, 0.001), 0.999) if 0 < value < 1 else value:.1%}"


_ROWS: dict[str, Callable[[Metrics], str]] = {
    "Queries": lambda m: f"{m.scans:,}",
    "Refusals": lambda m: ", ".join(f"{count:,} {reason}" for reason, count in m.reasons.items()) or "0",
    "Mean error": lambda m: _metres(m.mean_m),
    "MSE": lambda m: NONE if m.mse_m2 is None else f"{m.mse_m2:,.1f} m²",
    "RMSE ± σ": lambda m: NONE if m.rmse_m is None else f"{m.rmse_m:,.2f} ± {_metres(m.sd_m)}",
    "CEP (median)": lambda m: _metres(m.cep_m),
    "R67": lambda m: _metres(m.r67_m),
    "R95": lambda m: _metres(m.r95_m),
    "3-D mean error": lambda m: NONE if m.floor_hit is None else _metres(m.mean_3d_m),
    "IPIN score": lambda m: _metres(m.ipin_m),
    "Right floor": lambda m: percent(m.floor_hit),
    "Right building": lambda m: percent(m.building_hit),
    "Right place": lambda m: percent(m.place_hit),
    "Within radius": lambda m: percent(m.radius_coverage),
    "Median radius": lambda m: _metres(m.median_radius_m),
    "Sources": lambda m: ", ".join(f"{source} {percent(share)}" for source, share in m.sources.items()) or NONE,
}


def comparison(results: Mapping[str, Metrics]) -> list[list[str]]:
    """A header, then a row for each measure that applies, with a column for each method."""
    rows = [[title, *map(show, results.values())] for title, show in _ROWS.items()]
    return [["", *results], *(row for row in rows if set(row[1:]) != {NONE})]


def by_floor(results: Mapping[str, Outcomes]) -> list[list[str]]:
    """A header and a row for each true floor, from the bottom up."""
    first = next(iter(results.values()))

    def cell(metrics: Metrics) -> str:
        figures = _metres(metrics.mean_m), percent(metrics.floor_hit)
        return ", ".join(figure for figure in figures if figure != NONE) or NONE

    rows = [["Floor", "Queries", *results]]
    for key, name in floors_of(first):
        here = first.truth["floor"] == key
        rows.append([name or NONE, f"{here.sum():,}", *(cell(each[here].metrics()) for each in results.values())])
    return rows


def by_place(results: Mapping[str, Outcomes]) -> list[list[str]]:
    """A header and a row for each true place, with the first method's worst on top."""
    first = next(iter(results.values()))

    def cell(outcomes: Outcomes, key: int) -> str:
        answers = outcomes.fixes["place"][outcomes.fixes["reason"] == 0]
        mistaken = Counter(answers[(answers != key) & (answers != 0)].tolist()).most_common(1)
        share = percent(outcomes.metrics().place_hit)
        return f"{share}, else {outcomes.texts[mistaken[0][0]]}" if mistaken else share

    masks = {key: first.truth["place"] == key for key in np.unique(first.truth["place"]).tolist() if key}
    worst_first = sorted(masks, key=lambda key: (first[masks[key]].metrics().place_hit or 0, first.texts[key]))
    rows = [
        [first.texts[key], f"{masks[key].sum():,}", *(cell(each[masks[key]], key) for each in results.values())]
        for key in worst_first
    ]
    return [["Place", "Queries", *results], *rows]


def floors_of(outcomes: Outcomes) -> list[tuple[int, str]]:
    """The key and label of each true floor, from the bottom up. Scans with no floor have the key 0."""
    floors = [(key, outcomes.texts.get(key, "")) for key in np.unique(outcomes.truth["floor"]).tolist()]
    return sorted(floors, key=lambda floor: floor_order(floor[1]))
