"""Locating against stored maps. Tiles load on demand into a bounded cache."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from mmap import mmap
from typing import NamedTuple, TypeVar

import numpy as np
from cachetools import LRUCache

from radiofix.errors import NotFoundError
from radiofix.model.fixes import Fixes
from radiofix.model.frames import Georeference
from radiofix.model.ids import NO_TEXT, Radio, text_key
from radiofix.model.options import DEFAULTS, Options
from radiofix.model.scans import Scans
from radiofix.model.structs import Fix
from radiofix.monitor.status import corrections_of
from radiofix.plugins import installed_modules
from radiofix.positioning.locator import Locator, queries_of
from radiofix.positioning.site_selector import Provenance, SiteSelector
from radiofix.positioning.tracking import Sites, resume
from radiofix.radiomap.corrections import Corrections
from radiofix.radiomap.place_map import SURVEY_POINT, PlaceMap
from radiofix.radiomap.site_map import SiteMap
from radiofix.radiomap.tile import Tile
from radiofix.service import Progress, no_progress
from radiofix.service.maps.calibration import stored_factors
from radiofix.service.maps.rebuilds import rebuild
from radiofix.service.maps.tile_files import TileFiles
from radiofix.store import inventory, maps, plans, sites, statuses, walls
from radiofix.store.database import Transactions
from radiofix.store.maps import TileReplacedError as TileReplacedError
from radiofix.store.survey import surveys, towers
from radiofix.util.arrays import Array

T = TypeVar("T")

# A site's name, the ids of the sites to choose among, or None for all.
Where = str | frozenset[int] | None

CACHE_BYTES = 512 * 2**20
# A mapped tile costs its process only what is derived from it, and a file descriptor.
_MAPPED_SHARE, _LEAST_MAPPED_BYTES = 32, 2**19


class _Cached(NamedTuple):
    tile: Tile
    size_bytes: int


class Loaded(NamedTuple):
    site: sites.Site
    locator: Locator
    signatures: tuple[str, ...]  # of its tiles
    corrections: Mapping[Radio, Corrections]
    points: Array  # of its survey, where it has places
    provenance: Provenance


class Maps:
    """The maps of one database, or of the site `only`, as they were at the last `refresh`. Thread-safe.

    Without `build`, a map that is behind its survey is used as it is, until someone else rebuilds it.
    With `files`, tiles are mapped from there, and shared with whoever else does so.
    With `held_out`, for scoring, no scan gains from a calibration on the test scans of its own walk or position.
    """

    def __init__(
        self,
        database: Transactions,
        only: str | None = None,
        cache_bytes: int = CACHE_BYTES,
        *,
        build: bool = True,
        files: TileFiles | None = None,
        held_out: bool = False,
    ) -> None:
        self._held_out = held_out
        self._database, self._only, self._build, self._files = database, only, build, files
        self._refreshing = threading.Lock()
        self._tiles: LRUCache[str, _Cached] = LRUCache(cache_bytes, lambda each: min(each.size_bytes, cache_bytes))
        self._lock = threading.Lock()
        self._loaded: dict[str, Loaded] = {}
        self._selectors: dict[frozenset[int] | None, SiteSelector] = {None: SiteSelector([])}

    def refresh(self, progress: Progress = no_progress, *, reload: bool = False) -> None:
        """Pick up changes, first rebuilding any map that is behind its survey. With `reload`, keep nothing."""
        for site in self._sites() if self._build else ():
            if not site.map_is_current:
                rebuild(self._database, site.name, progress)
        with self._refreshing:
            before = {} if reload else self._loaded
            loaded = {
                site.name: kept if (kept := before.get(site.name)) and kept.site == site else self._load(site, kept)
                for site in self._sites()
            }
            if loaded != self._loaded:
                replaced = _signatures(self._loaded) - _signatures(loaded)
                selector = _selector_of(list(loaded.values()), like=self._selectors[None])
                self._loaded, self._selectors = loaded, {None: selector}
                self._forget(replaced)

    @property
    def loaded(self) -> Mapping[str, Loaded]:
        return self._loaded

    def locate(self, scans: Scans, site: Where = None, options: Options = DEFAULTS) -> Fixes:
        """Unless `site` names one, each query is answered by the one that fits it best."""
        return self._using(site, lambda locator: locator.locate(queries_of(scans, options), options))

    def explain(self, scans: Scans, site: Where = None, options: Options = DEFAULTS) -> list[Fix]:
        return self._using(site, lambda locator: list(locator.explain(queries_of(scans, options), options)))

    def follow(self, batches: Iterable[Scans], site: str | None, options: Options) -> Iterator[Fixes]:
        """Track scans as they arrive."""
        states: dict[tuple[int, int], bytes] = {}
        alone = partial(self.locate, site=site, options=options.untracked)
        for scans in batches:
            fixes, changed = resume(alone(scans), states, self.site_maps, alone)
            states |= changed
            yield fixes

    @property
    def site_maps(self) -> Sites:
        return self._selector(None).site_maps

    def locator(self, site: str) -> Locator:
        if site not in self._loaded:
            raise sites.unknown(site, list(self._loaded))
        return self._loaded[site].locator

    def require_a_site(self) -> None:
        if not self._loaded:
            raise NotFoundError(f"there are no sites in {self._database.name}; import a survey first")

    def _using(self, site: Where, work: Callable[[Locator | SiteSelector], T]) -> T:
        while True:
            try:
                return work(self.locator(site) if isinstance(site, str) else self._selector(site))
            except TileReplacedError:
                self.refresh(reload=True)

    def _selector(self, among: frozenset[int] | None) -> SiteSelector:
        selectors = self._selectors
        if among not in selectors:
            selectors[among] = _selector_of([each for each in self._loaded.values() if each.site.id in (among or ())])
        return selectors[among]

    def _sites(self) -> list[sites.Site]:
        with self._database.read() as connection:
            return sites.all_sites(connection) if self._only is None else [sites.get(connection, self._only)]

    def _load(self, site: sites.Site, before: Loaded | None) -> Loaded:
        """Keeps what has not changed since `before`: a city's index and corrections take a second to load."""
        before = before if before and before.site.id == site.id else None
        with self._database.read() as connection:
            if before and (before.site.map_version, before.site.map_format) == (site.map_version, site.map_format):
                layers, located, signatures = before.locator.site.layers, before.locator.site.towers, before.signatures
                points = before.points
            else:
                entries, located = maps.entries(connection, site.id), towers.of_site(connection, site.id)
                layers = maps.layers_of(entries, partial(self._tile, site.id))
                signatures = tuple(entry.signature for entry in entries)
                points = np.concatenate([np.empty(0, SURVEY_POINT), *(entry.points for entry in entries)])
            provenance = _provenance(surveys.imports_of(connection, site.id))
            names = surveys.texts_of(connection, site.id, np.unique(points["place"]).tolist())
            places = filter(None, (each.position.place for each in inventory.of_site(connection, site.id)))
            names |= {text_key(place): place for place in places}
            # An undo takes a place's name away at once, and its points only at the next build.
            named = points[np.isin(points["place"], [NO_TEXT, *names])]
            place_map = PlaceMap.of(named, names, plans.drawn_places(connection, site.id).outlines, site.frame)
            drawn_walls = walls.of_site(connection, site.id)
            if before and before.site.rules_version == site.rules_version:
                corrections = before.corrections
            else:
                corrections = corrections_of(statuses.rules(connection, site.id))
        georeference = Georeference(site.control_points) if site.control_points else None
        site_map = SiteMap(site.name, site.frame, layers, georeference, located, place_map, drawn_walls)
        factors = stored_factors(self._database, site, site_map, corrections, self._held_out)
        locator = Locator(site_map, installed_modules(), corrections, factors)
        return Loaded(site, locator, signatures, corrections, points, provenance)

    def _tile(self, site_id: int, signature: str) -> Tile:
        with self._lock:
            cached = self._tiles.get(signature)
        if cached is None:
            data = self._tile_data(site_id, signature)
            size_bytes = len(data) if isinstance(data, bytes) else max(len(data) // _MAPPED_SHARE, _LEAST_MAPPED_BYTES)
            cached = _Cached(Tile.from_buffer(data), size_bytes)
            with self._lock:
                self._tiles[signature] = cached
        return cached.tile

    def _tile_data(self, site_id: int, signature: str) -> bytes | mmap:
        if self._files and (mapped := self._files.open(signature)):
            return mapped
        with self._database.read() as connection:
            data = maps.tile_data(connection, site_id, signature)
        if data is None:
            raise TileReplacedError
        return (self._files and self._files.add(signature, data)) or data

    def _forget(self, signatures: set[str]) -> None:
        with self._lock:
            for signature in signatures:
                self._tiles.pop(signature, None)
        if self._files:
            self._files.remove(signatures)


def _selector_of(loaded: list[Loaded], like: SiteSelector | None = None) -> SiteSelector:
    return SiteSelector([each.locator for each in loaded], like=like, provenances=[each.provenance for each in loaded])


def _provenance(imports: list[surveys.Import]) -> Provenance:
    contributed = [each.source == surveys.CONTRIBUTIONS for each in imports if each.scans]
    if not any(contributed):
        return Provenance.SURVEYED
    return Provenance.CONTRIBUTED if all(contributed) else Provenance.MIXED


def _signatures(loaded: Mapping[str, Loaded]) -> set[str]:
    return {signature for each in loaded.values() for signature in each.signatures}
