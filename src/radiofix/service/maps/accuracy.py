"""Measuring a site's accuracy, on test scans or by cross-validation, for several ways of locating at once."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from radiofix.evaluation.metrics import Outcomes, check_truth, measure
from radiofix.evaluation.scenarios import blinded, swap_pairs, swapped
from radiofix.evaluation.splits import Split, split_folds
from radiofix.model.fixes import Fixes
from radiofix.model.options import Options
from radiofix.model.scans import Scans
from radiofix.plugins import installed_modules
from radiofix.positioning.locator import Locator, queries_of
from radiofix.positioning.tile_builder import fit_site
from radiofix.radiomap.outlines import outlined
from radiofix.radiomap.place_map import PlaceMap
from radiofix.service import Database, Progress, no_progress
from radiofix.service.maps.stored_maps import Maps
from radiofix.service.surveys.imports import survey_batches
from radiofix.store import plans, sites


def evaluate(
    database: Database,
    name: str,
    test: Scans | None,
    candidates: Mapping[str, Options],
    *,
    split: Split = "auto",
    move: bool = False,
    seed: int = 0,
    progress: Progress = no_progress,
) -> dict[str, Outcomes]:
    """With no `test`, every fold of the survey is located by a map that was built and tuned without it.

    With `move`, strong transmitters trade places in the scans that are located.
    """
    maps = Maps(database, name, held_out=True)
    maps.refresh(progress)
    survey = Scans.concatenate(list(survey_batches(database, name)) if test is None or move else [])
    with database.read() as connection:
        outlines = plans.drawn_places(connection, sites.get(connection, name).id).outlines
    parts: dict[str, list[Outcomes]] = {label: [] for label in candidates}

    def run(locate: Callable[[Scans, Options], Fixes], surveyed: Scans, scans: Scans, step: str) -> None:
        scans = outlined(scans, outlines)
        queries = blinded(swapped(scans, swap_pairs(surveyed, seed), surveyed.texts) if move else scans)
        for done, (label, options) in enumerate(candidates.items()):
            progress(step, done, len(candidates))
            parts[label].append(measure(locate(queries, options)))

    if test is not None:
        check_truth(test)
        run(lambda scans, options: maps.locate(scans, name, options), survey, test, "Locating")
    else:
        folds = split_folds(survey, split, seed)
        for number, held_out in enumerate(folds, 1):
            step, training = f"Fold {number} of {len(folds)}", survey[~held_out]
            progress(step, 0, len(candidates))
            georeference, place_map = maps.locator(name).site.georeference, PlaceMap.of_survey(training, outlines)
            site = replace(fit_site(training, name), georeference=georeference, places=place_map)
            run(partial(_locate, Locator(site, installed_modules())), training, survey[held_out], step)
    return {label: Outcomes.concatenate(each) for label, each in parts.items()}


def _locate(locator: Locator, scans: Scans, options: Options) -> Fixes:
    return locator.locate(queries_of(scans, options), options)
