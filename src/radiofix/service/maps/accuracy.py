"""Measuring a site's accuracy, on test scans or by cross-validation, for several ways of locating at once."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from radiofix.comparison import Comparison, MethodLike, compared
from radiofix.evaluation.contenders import GNSS, Map, Ours
from radiofix.evaluation.experiment import Experiment, Scenario, Site
from radiofix.evaluation.metrics import Outcomes
from radiofix.formats.atomic_files import StrPath
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.plugins import modules_by_name
from radiofix.positioning.tile_builder import fit_site
from radiofix.radiomap.outlines import outlined
from radiofix.radiomap.place_map import PlaceMap
from radiofix.service import Database, Progress, no_progress
from radiofix.service.maps.calibration import stored_factors
from radiofix.service.maps.stored_maps import Maps, TileReplacedError
from radiofix.service.surveys.imports import survey_batches
from radiofix.store import inventory, plans


def evaluate(
    database: Database,
    name: str,
    test: Scans | None,
    candidates: Mapping[str, Options],
    *,
    progress: Progress = no_progress,
) -> dict[str, Outcomes]:
    """With no `test`, every fold of the survey is located by a map that was built and tuned without it."""
    contenders = {label: Ours(options, (GNSS,)) for label, options in candidates.items()}
    return Experiment(*_stored(database, name, test, progress), Scenario()).run(contenders, progress).outcomes


def compare(
    database: Database,
    name: str,
    test: Scans | None,
    methods: Sequence[MethodLike],
    options: Mapping[str, Any],
    *,
    sweep: Mapping[str, Sequence[Any]],
    scenario: Scenario,
    floor_height_m: float,
    splits: StrPath | None = None,
    progress: Progress = no_progress,
) -> Comparison:
    """As `radiofix.compare`, on a stored site."""
    while True:
        site, scans = _stored(database, name, test, progress)
        try:
            return compared(site, scans, methods, options, sweep, scenario, floor_height_m, splits, progress)
        except TileReplacedError:
            continue  # a server has rebuilt the map, and all methods must see the same one


def _stored(database: Database, name: str, test: Scans | None, progress: Progress) -> tuple[Site, Scans | None]:
    """The site and the test scans, in which drawn places overrule those that scans name."""
    maps = Maps(database, name)
    maps.refresh(progress)
    site_map, loaded = maps.locator(name).site, maps.loaded[name]
    with database.read() as connection:
        outlines = plans.drawn_places(connection, loaded.site.id).outlines
        listed = inventory.in_map(connection, loaded.site)

    def survey() -> Scans:
        return outlined(Scans.concatenate(list(survey_batches(database, name))), outlines)

    def fit(scans: Scans) -> Map:
        places = PlaceMap.of_survey(scans, outlines)
        return Map(replace(fit_site(scans, name, listed), georeference=site_map.georeference, places=places))

    factors = stored_factors(database, loaded.site, site_map, loaded.corrections, held_out=True)
    site = Site(survey, fit, modules_by_name, Map(site_map, loaded.corrections, factors))
    return site, None if test is None else outlined(test, outlines)
