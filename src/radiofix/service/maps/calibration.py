"""Calibrating a stored site's radius and refusals on its test walks and later surveys."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from radiofix.evaluation.calibration import Calibration
from radiofix.evaluation.evidence import Evidence, History, KeptWalk, in_frame, of_later_survey, of_test_walks
from radiofix.model.frames import Georeference
from radiofix.model.ids import Radio
from radiofix.model.records import time_us_of
from radiofix.monitor.status import corrections_of
from radiofix.positioning.calibrated import Factors
from radiofix.radiomap.corrections import Corrections
from radiofix.radiomap.map_format import MAP_FORMAT
from radiofix.radiomap.site_map import SiteMap
from radiofix.radiomap.tile import Tile
from radiofix.radiomap.tile_plan import cubes_of, plan_tiles
from radiofix.store import Connection, inventory, maps, plans, sites, statuses
from radiofix.store.database import Transactions
from radiofix.store.survey import surveys, test_walks
from radiofix.util.arrays import Array

# Contributions change a map all day long. They bring a new calibration only when it has grown by this factor.
_GROWTH = 1.25


def recalibrated(
    database: Transactions, site: sites.Site, signatures: Sequence[str], census: Array
) -> maps.Calibration:
    """For the map of these tiles, which is about to be published."""
    with database.read() as connection:
        stored, walks = maps.calibration(connection, site.id), test_walks.listed(connection, site.id)
        imports = _surveyors_imports(connection, site.id)
        size = int(math.log(census["scans"].sum() + 1, _GROWTH))
        made_from = (
            MAP_FORMAT,
            walks,
            imports,
            size,
            site.control_points,
            inventory.counts(connection, site.id),
            plans.drawn_places(connection, site.id).version,
        )
        inputs = hashlib.blake2b(repr(made_from).encode(), digest_size=16).hexdigest()
        if inputs == stored.inputs:
            return stored
        if not walks and len(imports) < 2:
            return maps.Calibration(inputs, {})
        entries = maps.entries(connection, site.id, signatures)
        corrections = corrections_of(statuses.rules(connection, site.id))

    def tile(signature: str) -> Tile:
        with database.read() as connection:
            data = maps.tile_data(connection, site.id, signature)
        if data is None:
            raise maps.TileReplacedError
        return Tile.from_buffer(data)

    site_map = SiteMap(site.name, site.frame, maps.layers_of(entries, tile), _georeference(site))
    calibration = Calibration(site_map, _sources(database, site, site_map, census), corrections)
    found = {radio: calibration.adjustment(radio) for radio in Radio}
    return maps.Calibration(inputs, {radio: each for radio, each in found.items() if each.positions})


def stored_factors(
    database: Transactions,
    site: sites.Site,
    site_map: SiteMap,
    corrections: Mapping[Radio, Corrections],
    held_out: bool,
) -> Factors | None:
    """None if the site has no evidence. Methods other than `auto` read it when they are first used."""
    with database.read() as connection:
        adjustments = maps.calibration(connection, site.id).adjustments
    if not adjustments:
        return None
    calibration = Calibration(site_map, _sources(database, site, site_map), corrections, adjustments)
    return calibration.held_out_factors if held_out else calibration.factors


def walks_and_survey(connection: Connection, site: sites.Site) -> tuple[list[KeptWalk], History]:
    """The test walks in the site's frame, and the survey around them."""
    scans = test_walks.scans_of(connection, site.id)
    walks = [
        KeptWalk(time_us_of(each.time), in_frame(scans[each.id], _georeference(site)))
        for each in test_walks.listed(connection, site.id)
    ]
    cubes = {cube for walk in walks for cube in np.unique(cubes_of(walk.scans)).tolist()}
    return walks, maps.survey_history(connection, site.id, sorted(cubes))


def _sources(
    database: Transactions, site: sites.Site, site_map: SiteMap, census: Array | None = None
) -> list[Callable[[], Evidence | None]]:
    def from_walks() -> Evidence | None:
        with database.read() as connection:
            walks, history = walks_and_survey(connection, site)
        return of_test_walks(walks, history, site_map)

    def from_later_survey() -> Evidence | None:
        with database.read() as connection:
            counted = surveys.census(connection, site.id) if census is None else census
            history = maps.survey_history(connection, site.id, _cubes_of_latest_tile(connection, site.id, counted))
        return of_later_survey(history)

    return [from_walks, from_later_survey]


def _cubes_of_latest_tile(connection: Connection, site_id: int, census: Array) -> list[int]:
    """A later survey is tested on one tile, where the newest import began. A campus has no other."""
    imports = _surveyors_imports(connection, site_id)
    if len(imports) < 2 or not len(first := surveys.of_import(connection, imports[-1].id, 1)[:1]):
        return []
    cubes, numbers = np.unique(census["cell"], return_inverse=True)
    radio = Radio.CELL if first.rows["scanned"][0] == Radio.CELL.bit else Radio.WIFI
    planned = plan_tiles(cubes, np.bincount(numbers, census["scans"]).astype(int), radio)
    home = cubes_of(first)[0]
    return [cube for plan in planned if home in plan.core for cube in plan.cubes.tolist()]


def _surveyors_imports(connection: Connection, site_id: int) -> list[surveys.Import]:
    return [
        each for each in surveys.imports_of(connection, site_id) if each.scans and each.source != surveys.CONTRIBUTIONS
    ]


def _georeference(site: sites.Site) -> Georeference | None:
    return Georeference(site.control_points) if site.control_points else None
