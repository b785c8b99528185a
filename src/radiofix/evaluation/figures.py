"""Plots of errors: their distribution, and where on a floor they were made."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from radiofix.evaluation.metrics import Outcomes
from radiofix.evaluation.tables import floors_of, percent
from radiofix.model.frames import Plane
from radiofix.model.scans import Frame
from radiofix.util.arrays import Array, group_by, group_means

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000", "#999999")
_DASHES = ("solid", "dashed", "dashdot", "dotted", (0, (6, 1, 1, 1, 1, 1)))  # for print in black and white
_ALARM = "#d7191c"
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
_WIDTH_INCHES = 10
COLUMN_INCHES = (3.5, 2.6)  # one of a paper's two columns
_LEGEND_WITHIN = 6
# Queries are pooled on a grid this fine, so that dots do not hide each other.
_DOTS_ACROSS_PAGE = 200


def distribution_figure(errors_m: Mapping[str, Array], inches: tuple[float, float] = (_WIDTH_INCHES, 3.6)) -> Figure:
    """The CDF: the share of fixes whose error is below each distance."""
    distances_m = np.linspace(0, _limit_m(errors_m.values(), 98), 500)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(inches, layout="constrained")
        axes, labels = figure.subplots(), []
        for number, (label, errors) in enumerate(errors_m.items()):
            ordered = np.sort(errors[~np.isnan(errors)])
            shares = ordered.searchsorted(distances_m, "right") / len(ordered)
            colour, dashes = _COLOURS[number % len(_COLOURS)], _DASHES[number % len(_DASHES)]
            axes.plot(distances_m, shares, color=colour, linestyle=dashes, linewidth=1.4)
            refused = len(errors) - len(ordered)
            labels.append(f"{label} ({percent(refused / len(errors))} refused)" if refused else label)
        axes.set(xlabel="Error (m)", ylabel="Share of fixes", xlim=(0, distances_m[-1]), ylim=(0, 1.01))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(alpha=0.3)
        if len(labels) <= _LEGEND_WITHIN:
            axes.legend(axes.lines, labels, loc="lower right", fontsize=8)
        else:
            # Beside the plot, which keeps its size: the saved figure grows to hold it.
            figure.legend(axes.lines, labels, loc="center left", bbox_to_anchor=(1, 0.55), fontsize=8)
    return figure


def table_figure(rows: Sequence[Sequence[str]]) -> Figure:
    """The first row is the header. It is ruled as in a journal."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((1, 0.22 * len(rows)))
        axes = figure.add_axes((0, 0, 1, 1))
        axes.set_axis_off()
        table = axes.table([list(row) for row in rows], loc="center", cellLoc="right", edges="open")
        table.auto_set_font_size(False)
        table.set_fontsize(9)
        table.auto_set_column_width(range(len(rows[0])))
        for (row, column), cell in table.get_celld().items():
            cell.set_height(1 / len(rows))
            cell.set_linewidth(0.6)
            cell.visible_edges = "TB" if row == 0 else "B" if row == len(rows) - 1 else ""
            cell.set_text_props(horizontalalignment="right" if column else "left")
    return figure


def floor_figures(results: Mapping[str, Outcomes]) -> Iterator[tuple[str, Figure]]:
    """Each floor's label and its error maps, one for each method. All share one colour scale."""
    results = {label: each[each.truth["frame"] != Frame.NONE] for label, each in results.items()}
    first = next(iter(results.values()))
    east, north = first.truth["east"], first.truth["north"]
    geographic = first.truth["frame"][0] == Frame.WGS84
    x_m, y_m = Plane.around(north, east).to_local(north, east) if geographic else (east, north)
    if np.isnan(x_m).any():  # too far apart for one plane: degrees will do
        x_m, y_m, names = east, north, ("Longitude (°)", "Latitude (°)")
    else:
        names = ("East of the middle (m)", "North of the middle (m)") if geographic else ("x (m)", "y (m)")
    limit_m = _limit_m([each.errors_m for each in results.values()], 95)
    for key, floor in floors_of(first):
        here = first.truth["floor"] == key
        on_floor = {label: each[here] for label, each in results.items()}
        with matplotlib.rc_context(_STYLE):
            figure = _floor_figure(on_floor, x_m[here], y_m[here], names, limit_m)
        yield floor, figure


def _floor_figure(
    results: Mapping[str, Outcomes], x_m: Array, y_m: Array, names: tuple[str, str], limit_m: float
) -> Figure:
    width_m, depth_m = np.ptp(x_m) + 1, np.ptp(y_m) + 1
    across = min(len(results), 2 if len(results) <= 4 or width_m > 1.5 * depth_m else 3)
    down = -(-len(results) // across)
    shape = float(np.clip(depth_m / width_m, 0.3, 1.0 if across > 1 else 0.6))
    figure = Figure((_WIDTH_INCHES, down * (0.8 * _WIDTH_INCHES / across * shape + 0.55) + 0.3), layout="constrained")
    panels = figure.subplots(down, across, squeeze=False).ravel()
    grid_m = max(np.ptp(x_m), np.ptp(y_m) / shape, 1e-6) * across / _DOTS_ACROSS_PAGE
    spots = group_by(np.round(x_m / grid_m), np.round(y_m / grid_m))[1]
    for axes, (label, outcomes) in zip(panels, results.items(), strict=False):
        dots = _draw_errors(axes, outcomes, x_m, y_m, spots, limit_m)
        mean_m = outcomes.metrics().mean_m
        axes.set_title(label if mean_m is None else f"{label}: mean {mean_m:,.2f} m", fontsize=10)
    for axes in panels[len(results) :]:
        axes.set_visible(False)
    figure.supxlabel(names[0], fontsize=9)
    figure.supylabel(names[1], fontsize=9)
    figure.colorbar(dots, ax=panels.tolist(), label="Mean error (m)", extend="max", shrink=0.8, aspect=15 + 8 * down)
    return figure


def _draw_errors(axes: Any, outcomes: Outcomes, x_m: Array, y_m: Array, spots: Array, limit_m: float) -> Any:
    located, floors = ~np.isnan(outcomes.errors_m), outcomes.truth["floor"]
    groups = np.unique(spots[located], return_inverse=True)[1]
    wrong_floor = (floors != 0) & (outcomes.fixes["floor"] != floors) & ("floor" not in outcomes.lacks)
    at_x_m, at_y_m, means_m, wrong = (
        group_means(groups, values[located]) for values in (x_m, y_m, outcomes.errors_m, wrong_floor)
    )
    worst_last = np.argsort(means_m)
    dots = axes.scatter(
        at_x_m[worst_last], at_y_m[worst_last], c=means_m[worst_last], s=14, cmap="viridis_r", vmin=0, vmax=limit_m
    )
    axes.scatter(at_x_m[wrong >= 0.5], at_y_m[wrong >= 0.5], s=52, facecolors="none", edgecolors=_ALARM, linewidths=0.8)
    axes.scatter(x_m[~located], y_m[~located], marker="x", s=18, color=_ALARM, linewidths=0.8)
    axes.set_aspect("equal", adjustable="datalim")
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.locator_params(nbins=5)
    axes.grid(alpha=0.15)
    return dots


def _limit_m(errors_m: Iterable[Array], percentile: float) -> float:
    return max(0.1, *(float(np.nanpercentile(errors, percentile)) for errors in errors_m))
