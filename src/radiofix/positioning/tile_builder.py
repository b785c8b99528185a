"""From a survey to tiles. The store and the in-memory library both build through these steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from radiofix.errors import InputError
from radiofix.model.ids import Radio
from radiofix.model.listed import NO_LIST
from radiofix.model.scans import Frame, Scans
from radiofix.positioning.listed_tiles import best_map
from radiofix.radiomap.freshness import fresh_readings
from radiofix.radiomap.place_map import PlaceMap
from radiofix.radiomap.prior.sources import NO_SOURCES, layout_of
from radiofix.radiomap.site_map import Layer, SiteMap, tally_of
from radiofix.radiomap.tile import Tile, Tuning
from radiofix.radiomap.tile_plan import TilePlan, cubes_of, plan_tiles
from radiofix.radiomap.transmitters.routers import routers_of
from radiofix.util.arrays import Array, frozen, owners_of
from radiofix.util.threads import spread


class Built(NamedTuple):
    tile: Tile
    tally: Array


def by_region(plans: Sequence[TilePlan], size: Callable[[TilePlan], int]) -> dict[int, list[TilePlan]]:
    """Each region's tiles, largest first: the first to be built is the one that the region is tuned on."""
    regions: dict[int, list[TilePlan]] = {}
    for plan in sorted(plans, key=size, reverse=True):
        regions.setdefault(plan.region, []).append(plan)
    return regions


def build_region(
    plans: Iterable[TilePlan],
    scans_in: Callable[[TilePlan], Scans],
    radio: Radio,
    frame: Frame,
    tuning: Tuning | None,
    listed: Scans = NO_LIST,
) -> Iterator[tuple[TilePlan, Built]]:
    """The tiles that hear anything, built on every core. With no `tuning`, the first of them is tuned for all."""
    jobs = ((plan, plan.trimmed(scans_in(plan))) for plan in plans)

    def build(job: tuple[TilePlan, Scans]) -> tuple[TilePlan, Built | None]:
        return job[0], _build_tile(job[1], listed, radio, job[0], frame, tuning)

    for plan, built in map(build, jobs) if tuning is None else ():
        if built:
            tuning = built.tile.tuning
            yield plan, built
            break
    yield from ((plan, built) for plan, built in spread(build, jobs) if built)


def _build_tile(
    scans: Scans, listed: Scans, radio: Radio, plan: TilePlan, frame: Frame, tuning: Tuning | None
) -> Built | None:
    listed = listed[np.isin(cubes_of(listed), plan.cubes)]
    if (layout := layout_of(scans, listed, radio)) is None:
        return None
    survey, smoothed, tuning, doubt_m, _ = mapped = best_map(layout, radio, tuning)
    labels = np.concatenate([survey.floors["building"], survey.floors["floor"], survey.places]).tolist()
    texts = {key: scans.texts.get(key) or listed.texts[key] for key in labels if key}
    keys = [
        each.readings["key"][np.isin(cubes_of(each), plan.core)[owners_of(each.offsets)] & fresh_readings(each, radio)]
        for each in (scans, listed)
    ]
    ranges, sources = mapped.ranges(layout, radio), frozen(layout.sources) if len(listed) else NO_SOURCES
    tile = Tile(
        frame, survey, smoothed, routers_of(survey), tuning, texts, ranges, sources, doubt_m, layout.survey.scans.rows
    )
    return Built(tile, tally_of(np.concatenate(keys)))


def plan_layer(cubes: Array, scans: Array, radio: Radio, listed: Scans) -> list[TilePlan]:
    """As `plan_tiles`, with the cubes of the listed transmitters too, which may hold no scan."""
    more = cubes_of(listed)[listed.rows["scanned"] & radio.bit != 0]
    every, numbers = np.unique(np.concatenate([cubes, more]), return_inverse=True)
    return plan_tiles(every, np.bincount(numbers, np.append(scans, np.ones(len(more)))).astype(np.int64), radio)


def fit_site(scans: Scans, name: str | None = None, listed: Scans = NO_LIST) -> SiteMap:
    """A whole map in memory, from a survey, a list of transmitters `as_scans`, or both."""
    unlabelled = np.flatnonzero(~scans.labelled)
    if len(unlabelled):
        raise InputError(f"survey scan {unlabelled[0] + 1} has neither coordinates nor a place")
    frame, cubes = scans.frame.joined(listed.frame), cubes_of(scans)
    layers = {radio: layer for radio in Radio if (layer := _fit_layer(scans, listed, cubes, radio, frame))}
    if not layers:
        raise InputError("the survey holds no usable Wi-Fi, cell or BLE reading")
    return SiteMap(
        name, frame, layers, places=PlaceMap.of_survey(Scans.concatenate([scans, listed]) if len(listed) else scans)
    )


def _fit_layer(scans: Scans, listed: Scans, cubes: Array, radio: Radio, frame: Frame) -> Layer | None:
    listened = np.flatnonzero(scans.rows["scanned"] & radio.bit)
    listened = listened[np.argsort(cubes[listened], kind="stable")]
    distinct, starts, counts = np.unique(cubes[listened], return_index=True, return_counts=True)
    members = dict(zip(distinct.tolist(), np.split(listened, starts[1:]), strict=False))

    def rows_of(plan: TilePlan) -> Array:
        return np.sort(np.concatenate([members.get(cube, listened[:0]) for cube in plan.cubes.tolist()]))

    built: list[tuple[TilePlan, Built]] = []
    for plans in by_region(plan_layer(distinct, counts, radio, listed), lambda plan: len(rows_of(plan))).values():
        built += build_region(plans, lambda plan: scans[rows_of(plan)], radio, frame, None, listed)
    tiles = [partial(_at_hand, each.tile) for _, each in built]
    return Layer.of(tiles, [each.tally for _, each in built], [plan.core for plan, _ in built]) if built else None


def _at_hand(tile: Tile) -> Tile:
    return tile
