"""From a survey to tiles. The store and the in-memory library both build through these steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from radiofix.errors import InputError
from radiofix.estimators.auto.parameters import tune
from radiofix.model.ids import Radio
from radiofix.model.scans import Frame, Scans
from radiofix.radiomap.freshness import fresh_readings
from radiofix.radiomap.noise import noise_of
from radiofix.radiomap.place_map import PlaceMap
from radiofix.radiomap.site_map import Layer, SiteMap, tally_of
from radiofix.radiomap.smoother import smooth
from radiofix.radiomap.survey import survey_of
from radiofix.radiomap.tile import Tile, Tuning
from radiofix.radiomap.tile_plan import TilePlan, cubes_of, plan_tiles
from radiofix.radiomap.transmitters.routers import routers_of
from radiofix.util.arrays import Array, owners_of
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
    plans: Iterable[TilePlan], scans_in: Callable[[TilePlan], Scans], radio: Radio, frame: Frame, tuning: Tuning | None
) -> Iterator[tuple[TilePlan, Built]]:
    """The tiles that hear anything, built on every core. With no `tuning`, the first of them is tuned for all."""
    jobs = ((plan, scans_in(plan)) for plan in plans)

    def build(job: tuple[TilePlan, Scans]) -> tuple[TilePlan, Built | None]:
        return job[0], _build_tile(job[1], radio, job[0], frame, tuning)

    for plan, built in map(build, jobs) if tuning is None else ():
        if built:
            tuning = built.tile.tuning
            yield plan, built
            break
    yield from ((plan, built) for plan, built in spread(build, jobs) if built)


def _build_tile(scans: Scans, radio: Radio, plan: TilePlan, frame: Frame, tuning: Tuning | None) -> Built | None:
    survey = survey_of(scans, radio)
    if survey is None:
        return None
    noise = noise_of(survey)
    tuning = tuning or tune(survey, noise)
    labels = np.concatenate([survey.floors["building"], survey.floors["floor"], survey.places]).tolist()
    texts = {key: scans.texts[key] for key in labels if key}
    in_core = np.isin(cubes_of(scans), plan.core)[owners_of(scans.offsets)]
    tally = tally_of(scans.readings["key"][in_core & fresh_readings(scans, radio)])
    smoothed = smooth(survey, tuning.width_m, noise)
    return Built(Tile(frame, survey, smoothed, routers_of(survey), tuning, texts), tally)


def fit_site(scans: Scans, name: str | None = None) -> SiteMap:
    """A whole map in memory."""
    unlabelled = np.flatnonzero(~scans.labelled)
    if len(unlabelled):
        raise InputError(f"survey scan {unlabelled[0] + 1} has neither coordinates nor a place")
    frame, cubes = scans.frame, cubes_of(scans)
    layers = {radio: layer for radio in Radio if (layer := _fit_layer(scans, cubes, radio, frame))}
    if not layers:
        raise InputError("the survey holds no usable Wi-Fi, cell or BLE reading")
    return SiteMap(name, frame, layers, places=PlaceMap.of_survey(scans))


def _fit_layer(scans: Scans, cubes: Array, radio: Radio, frame: Frame) -> Layer | None:
    listened = np.flatnonzero(scans.rows["scanned"] & radio.bit)
    listened = listened[np.argsort(cubes[listened], kind="stable")]
    distinct, starts, counts = np.unique(cubes[listened], return_index=True, return_counts=True)
    members = dict(zip(distinct.tolist(), np.split(listened, starts[1:]), strict=False))

    def rows_of(plan: TilePlan) -> Array:
        return np.sort(np.concatenate([members[cube] for cube in plan.cubes.tolist()]))

    built: list[tuple[TilePlan, Built]] = []
    for plans in by_region(plan_tiles(distinct, counts, radio), lambda plan: len(rows_of(plan))).values():
        built += build_region(plans, lambda plan: scans[rows_of(plan)], radio, frame, None)
    tiles = [partial(_at_hand, each.tile) for _, each in built]
    return Layer.of(tiles, [each.tally for _, each in built], [plan.core for plan, _ in built]) if built else None


def _at_hand(tile: Tile) -> Tile:
    return tile
