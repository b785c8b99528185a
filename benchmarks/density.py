"""How much surveying pays: the error on `hcxy` with fewer survey points, and fewer scans at each."""

import numpy as np
from common import Run, load

import radiofix
from radiofix.radiomap.groups import position_groups
from radiofix.util.arrays import group_by, rank_in_group

SQUARES_M = (0.1, 3, 6, 12)
SCANS_A_POINT = (1, 5, 30)


def _thinned(survey, square_m):
    """Keeps, in each square of a grid, the point nearest its middle."""
    points = position_groups(survey)
    squares = np.column_stack([survey.rows["east"], survey.rows["north"]]) / square_m
    by_distance = np.argsort(np.linalg.norm(squares % 1 - 0.5, axis=1), kind="stable")
    firsts = np.unique(group_by(*np.floor(squares[by_distance]).T)[1], return_index=True)[1]
    return survey[np.isin(points, points[by_distance[firsts]])]


def main(run):
    survey, test = load("hcxy")
    rows = []
    for square_m in SQUARES_M:
        kept = _thinned(survey, square_m)
        points = position_groups(kept)
        maps = (radiofix.RadioMap.fit(kept[rank_in_group(points) < count]) for count in SCANS_A_POINT)
        label = f"One in each {square_m} m square" if square_m >= 1 else "All"
        rows.append([label, int(points.max()) + 1, *(each.evaluate(test, always=True).mean_m for each in maps)])
    header = ["Survey points", "Count", *(f"{count} a point (m)" for count in SCANS_A_POINT)]
    run.table("docs/surveying.md", "density", header, rows)


if __name__ == "__main__":
    with Run(__doc__) as run:
        main(run)
