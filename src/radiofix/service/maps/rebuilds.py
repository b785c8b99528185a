"""Brings a site's stored map up to date with its survey, building only the tiles whose scans changed."""

import hashlib
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from radiofix.errors import StoreError
from radiofix.model.ids import Radio
from radiofix.model.scans import Scans
from radiofix.positioning.tile_builder import Built, build_region, by_region, plan_layer
from radiofix.radiomap.map_format import MAP_FORMAT, is_newer
from radiofix.radiomap.place_map import survey_points
from radiofix.radiomap.tile_plan import TilePlan, cubes_of
from radiofix.service import Progress, no_progress
from radiofix.service.maps.calibration import recalibrated
from radiofix.store import inventory, maps, plans, sites
from radiofix.store.database import Transactions
from radiofix.store.maps import TileEntry, Tuned
from radiofix.store.survey import removals, surveys
from radiofix.util.arrays import Array, offsets_of, take_rows
from radiofix.util.threads import spread

# A region is tuned again when its survey has grown or shrunk by this factor.
RETUNE_FACTOR = 1.25


def rebuild(
    database: Transactions, name: str, progress: Progress = no_progress, up_to: sites.Snapshot | None = None
) -> None:
    """Holds the write lock only briefly, and is safe beside other writers and other rebuilds."""
    while not _attempt(database, name, progress, up_to):
        pass


def _attempt(database: Transactions, name: str, progress: Progress, up_to: sites.Snapshot | None) -> bool:
    """False if it must start again, as when another rebuild removed a tile that this one meant to keep."""
    with database.read() as connection:
        site = sites.find(connection, name)
        if site is None or site.map_is_current:
            return True
        if is_newer(site.map_format):
            raise StoreError(f"the map of {name} was built by a newer radiofix; upgrade this one")
        tuned = maps.tunings_of(connection, site.id) if site.map_format == MAP_FORMAT else {}
        up_to = up_to or sites.Snapshot(site.survey_version, surveys.newest_scan(connection, site.id))
        site = site._replace(survey_version=up_to.survey_version)
        census, drawn = surveys.census(connection, site.id, up_to.newest_scan), plans.drawn_places(connection, site.id)
        listed = inventory.in_map(connection, site)
        build = _Build(database, site, census, listed, drawn, maps.signatures(connection, site.id), tuned)
        marking = removals.marks_are_due(connection, site.id)
    if marking:
        removals.finish_marks(database, site.id)
        return False
    build.run(progress)
    try:
        calibration = recalibrated(database, site, build.used, census)
    except maps.TileReplacedError:
        return False
    with database.write() as connection:
        now = sites.find(connection, name, lock=True)
        if now is None or now.id != site.id or is_newer(now.map_format):
            return True
        if now.map_format == MAP_FORMAT and now.map_version >= site.survey_version:
            return True
        if not maps.signatures(connection, site.id).issuperset(build.used):
            return False
        unused = maps.publish(connection, site.id, site.survey_version, build.used, build.tuned)
        maps.save_calibration(connection, site.id, calibration)
        sites.update(connection, site, map_version=site.survey_version, map_format=MAP_FORMAT)
    maps.drop(database, site.id, site.survey_version, unused)
    return True


@dataclass
class _Build:
    database: Transactions
    site: sites.Site
    census: Array
    listed: Scans
    drawn: plans.Drawn
    stored: set[str]
    tuned_before: dict[tuple[Radio, int], Tuned]
    tuned: dict[tuple[Radio, int], Tuned] = field(default_factory=dict)
    used: list[str] = field(default_factory=list)

    def run(self, progress: Progress) -> None:
        for radio in Radio:
            self._layer(radio, progress)

    def _layer(self, radio: Radio, progress: Progress) -> None:
        census = self.census[self.census["scanned"] & radio.bit != 0]
        cubes, starts = np.unique(census["cell"], return_index=True)
        offsets = np.append(starts, len(census))
        counts = np.diff(offsets_of(census["scans"])[offsets])
        listed = self.listed[self.listed.rows["scanned"] & radio.bit != 0]
        digest = hashlib.blake2b(listed.rows.tobytes() + listed.readings.tobytes(), digest_size=16).hexdigest()
        planned, done = plan_layer(cubes, counts, radio, listed), 0

        def surveyed(among: Array) -> Array:
            """The numbers of those cubes that hold scans. Others hold only listed transmitters."""
            firsts = cubes.searchsorted(among)
            return firsts[cubes.searchsorted(among, "right") > firsts]

        contents = {plan.name: census[take_rows(offsets, surveyed(plan.cubes))[1]] for plan in planned}
        points: dict[tuple[int, ...], Array] = {}

        def scans_in(plan: TilePlan) -> Scans:
            nonlocal done
            progress(f"Building the {radio.label} map", done, len(planned))
            done += 1
            with self.database.read() as connection:
                newest = int(contents[plan.name]["newest"].max(initial=0))
                found = surveys.in_cubes(connection, self.site.id, plan.cubes.tolist(), newest, radio)
            rows = np.concatenate([found.rows, listed.rows[np.isin(cubes_of(listed), plan.cubes)]])
            points[plan.name] = survey_points(rows, drawn=bool(self.drawn.outlines))
            return found

        for region, members in by_region(planned, lambda plan: int(contents[plan.name]["scans"].sum())).items():
            scans = int(counts[surveyed(np.concatenate([plan.core for plan in members]))].sum())
            tuned = self.tuned_before.get((radio, region))
            # A survey that was too small to validate is tried again at every change.
            if tuned and not (
                tuned.tuning.calibration.held_out and _similar(tuned.scans, scans) and tuned.listed == digest
            ):
                tuned = None
            version = tuned.version if tuned else self.site.survey_version
            signatures = {
                plan.name: self._signature(radio, plan, version, digest, contents[plan.name]) for plan in members
            }
            stale = [plan for plan in members if not tuned or signatures[plan.name] not in self.stored]
            done += len(members) - len(stale)
            tuning = tuned.tuning if tuned else None
            made = build_region(stale, scans_in, radio, self.site.frame, tuning, listed)
            for plan, built, data in spread(partial(_packed, alone=len(planned) == 1), made):
                tuned = tuned or Tuned(version, scans, built.tile.tuning, digest)
                entry = TileEntry(signatures[plan.name], radio, built.tally, plan.core, points.pop(plan.name))
                self._store(entry, data)
            self.used += filter(self.stored.__contains__, signatures.values())
            if tuned:
                self.tuned[radio, region] = tuned

    def _signature(self, radio: Radio, plan: TilePlan, tuning_version: int, listed: str, contents: Array) -> str:
        labels = self.drawn.version, bool(self.drawn.outlines)
        inputs = MAP_FORMAT, self.site.id, radio.label, plan.name, tuning_version, labels, listed
        return hashlib.blake2b(repr(inputs).encode() + contents.tobytes(), digest_size=16).hexdigest()

    def _store(self, entry: TileEntry, data: bytes) -> None:
        with self.database.turn() as connection:
            now = sites.find(connection, self.site.name, lock=True)
            if now and now.id == self.site.id:
                maps.add_tile(connection, now.id, self.site.survey_version, entry, data)
                self.stored.add(entry.signature)


def _packed(made: tuple[TilePlan, Built], *, alone: bool) -> tuple[TilePlan, Built, bytes]:
    return *made, maps.packed_tile(made[1].tile, alone=alone)


def _similar(before: int, now: int) -> bool:
    return max(before, now) < RETUNE_FACTOR * min(before, now)
