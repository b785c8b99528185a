"""The true places of survey and test scans, where places are drawn."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from radiofix.model.ids import NO_TEXT, text_key
from radiofix.model.scans import Scans
from radiofix.schemas.plans import Outline


def outlined(scans: Scans, outlines: Sequence[Outline]) -> Scans:
    """An outline overrules a scan's own place, and a smaller outline a larger one."""
    if not outlines:
        return scans
    import shapely

    rows = scans.rows.copy()
    floors, east, north = (np.ascontiguousarray(rows[name]) for name in ("floor", "east", "north"))
    shapes = [(shapely.Polygon(each.corners), each) for each in outlines]
    for shape, outline in sorted(shapes, key=lambda pair: -pair[0].area):
        near = np.flatnonzero(floors == (NO_TEXT if outline.floor is None else text_key(outline.floor)))
        rows["place"][near[shapely.intersects_xy(shape, east[near], north[near])]] = text_key(outline.place)
    names = {text_key(each.place): each.place for each in outlines}
    return replace(scans, rows=rows, texts=ChainMap(names, scans.texts))  # type: ignore[arg-type]
