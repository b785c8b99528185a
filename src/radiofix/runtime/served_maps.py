"""A worker's maps: never built here, warm before they are used, and never loaded on the event loop."""

from collections import defaultdict
from contextlib import suppress

import numpy as np

from radiofix.model.options import Options
from radiofix.model.scans import Scans, blank_rows, plain_readings
from radiofix.positioning.tracking import resume
from radiofix.radiomap.map_format import MAP_FORMAT
from radiofix.radiomap.tile import Tile
from radiofix.runtime.event_loop import about_to_block
from radiofix.service import Database
from radiofix.service.maps.stored_maps import Loaded, Maps, TileReplacedError
from radiofix.service.maps.tile_files import TileFiles
from radiofix.store import sites

_TILES_PRELOADED = 8  # of each radio of a site: a campus is ready at once, a city loads on demand
_PROBE_READINGS = 8
_PROBE = Options(min_routers=2)


class ServedMaps(Maps):
    def __init__(self, database: Database, files: TileFiles | None = None) -> None:
        super().__init__(database, build=False, files=files)

    def _load(self, site: sites.Site, before: Loaded | None) -> Loaded:
        loaded = super()._load(site, before)
        for radio, layer in loaded.locator.site.layers.items():
            keys, owners, _ = layer.index
            for number in range(len(layer.tiles) if len(layer.tiles) <= _TILES_PRELOADED else 1):
                # One query loads the tile, what is derived from it, and the compiled kernels.
                heard, rows = keys[owners == number][:_PROBE_READINGS], blank_rows(1)
                rows["scanned"] = radio.bit
                readings = plain_readings(heard, np.full(len(heard), -60))
                probe = Scans(rows, np.array([0, len(heard)]), readings, defaultdict(str))
                with suppress(TileReplacedError):
                    resume(loaded.locator.locate(probe, _PROBE), {}, {})
        return loaded

    def _sites(self) -> list[sites.Site]:
        return [site for site in super()._sites() if site.map_format == MAP_FORMAT]

    def _tile(self, site_id: int, signature: str) -> Tile:
        if signature not in self._tiles:
            about_to_block()
        return super()._tile(site_id, signature)
