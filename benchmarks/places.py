"""How often a fix names the right place, and whether its probability says so, on `tetam` cut into rooms."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from common import Run, load, percent

from radiofix import RadioMap
from radiofix.evaluation.scenarios import blinded
from radiofix.positioning.tile_builder import fit_site
from radiofix.radiomap.outlines import outlined
from radiofix.radiomap.place_map import PlaceMap
from radiofix.schemas.plans import Outline

PAGE = "docs/web.md"
WAYS = {"single": {}, "tracked": {"track": True}, "smoothed": {"smooth": True}}
BANDS = (0, 0.5, 0.7, 0.9, 1)
ZONE_M = np.array([3.5, 3])


def rooms_of(survey):
    """Four quarters of the surveyed hall, and a zone in the middle of the first."""
    xy_m = np.column_stack([survey.rows["east"], survey.rows["north"]])
    low, high = np.floor(xy_m.min(axis=0)), np.ceil(xy_m.max(axis=0))
    half = (high - low) / 2
    boxes = {f"room {n}": (low + half * at, half) for n, at in enumerate([(0, 0), (1, 0), (0, 1), (1, 1)], 1)}
    boxes["zone"] = low + (half - ZONE_M) / 2, ZONE_M
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    return [Outline(name, (corner + square * size).tolist()) for name, (corner, size) in boxes.items()]


def holders(fixes, outlines):
    """The outline that holds each fix's position, by Shapely."""
    rows = fixes.queries.rows.copy()
    rows["east"], rows["north"], rows["place"] = *np.round(fixes.xy_m, 3).T, 0
    return outlined(replace(fixes.queries, rows=rows), outlines).rows["place"]


def rooms(run):
    survey, test = load("tetam")
    outlines, site = rooms_of(survey), fit_site(survey)
    truth, zone = outlined(test, outlines).rows["place"], outlines[-1].place
    maps = {"Drawn": PlaceMap.of_survey(survey, outlines), "Labelled": PlaceMap.of_survey(outlined(survey, outlines))}
    rows = []
    for how, places in maps.items():
        for way, options in WAYS.items():
            fixes = RadioMap(replace(site, places=places)).locate(blinded(test), **options)
            named, chance = fixes.rows["place"], fixes.rows["place_probability"]
            right, elsewhere = named == truth, (named != holders(fixes, outlines))[fixes.ok].mean()
            bands = [(chance > low) & (chance <= high) for low, high in pairwise(BANDS)]
            calibration = [
                f"{chance[band].mean():.0%} / {right[band].mean():.0%}" if band.any() else None for band in bands
            ]
            rows.append(
                [
                    f"{how}, {way}",
                    percent(right.mean(), 0),
                    percent(elsewhere),
                    fixes.labels("place").count(zone),
                    *calibration,
                ]
            )
            if how == "Drawn":
                run.expect(f"{way} fixes lie inside their place", elsewhere == 0)
    bands = [f"Up to {high}" for high in BANDS[1:]]
    run.table(PAGE, "places", ["Rooms, fixes", "Right", "Position elsewhere", "Name the zone", *bands], rows)


if __name__ == "__main__":
    with Run(__doc__) as run:
        rooms(run)
