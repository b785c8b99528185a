"""The monitor of one site. It weighs recent traffic tile by tile, and keeps each transmitter's status."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from radiofix.model.fixes import Fixes
from radiofix.model.ids import Radio
from radiofix.model.options import Options
from radiofix.model.scans import NO_TIME, Scans
from radiofix.monitor import transitions
from radiofix.monitor.anchors import anchors_of, sightings_of, with_positions_as_gnss
from radiofix.monitor.distant import distant_findings
from radiofix.monitor.health import SiteHealth
from radiofix.monitor.lattice import lattice_of
from radiofix.monitor.modelled_round import as_surveyed, on_surveyed_ground, weigh_modelled
from radiofix.monitor.status import Decision, Kind, State, Status, corrections_of
from radiofix.monitor.tile_round import TileRound
from radiofix.monitor.window import MOST_SCANS, SCANS_A_VISIT, Window
from radiofix.positioning.queries import NO_TILE, route
from radiofix.positioning.radio import RadioModule
from radiofix.radiomap.corrections import NO_CORRECTIONS, Corrections, rerouted
from radiofix.radiomap.freshness import fresh_readings
from radiofix.radiomap.site_map import SiteMap
from radiofix.radiomap.tile import Tile
from radiofix.schemas.transmitters import Action
from radiofix.util.arrays import Array

RADIOS = (Radio.WIFI, Radio.BLE, Radio.UWB)  # cell towers stay where they are
MOST_NEW, MOST_LEARNT = 5000, 50_000
HOUR_US = 3_600_000_000
_NEW_A_ROUND = 500
_ALWAYS = Options(always=True)
_UNUSED = (State.NEW, State.MOBILE, State.GONE)


@dataclass
class Monitor:
    """`touched` and `changes` grow until whoever stores them clears them."""

    site: SiteMap
    statuses: dict[int, Status] = field(default_factory=dict)
    health: SiteHealth = field(default_factory=SiteHealth)
    touched: set[int] = field(default_factory=set)
    changes: list[Decision] = field(default_factory=list)
    windows: dict[Radio, Window] = field(default_factory=dict)

    def observe(self, scans: Scans, time_us: int, users: Array | None = None, *, surveyed: bool = False) -> None:
        for _ in self.rounds(scans, time_us, users, surveyed=surveyed):
            pass

    def rounds(
        self, scans: Scans, time_us: int, users: Array | None = None, *, surveyed: bool = False
    ) -> Iterator[int]:
        """Yields how many scans are done. Their positions are read only if they are `surveyed`.

        Live traffic has `users`, a number for each scan, and is dated `time_us`. A file is dated by its own times.
        """
        if users is not None:
            self.health.senders = self.health.senders.counting(users.tolist(), time_us)
        if surveyed:
            scans, self.windows = with_positions_as_gnss(scans), {}
        rows = scans.rows.copy()
        rows["time_us"] = np.where(rows["time_us"] == NO_TIME, time_us, np.minimum(rows["time_us"], time_us))
        scans, done = replace(scans, rows=rows), 0
        for part in np.array_split(np.arange(len(scans)), -(-len(scans) // MOST_SCANS)) if len(scans) else ():
            now_us = time_us if users is not None else int(rows["time_us"][part].max())
            senders = np.zeros(len(part), np.int64) if users is None else users[part]
            shared = users is not None and self.health.senders.shared
            _Round(self, now_us // HOUR_US * HOUR_US, shared, surveyed).take(scans[part], senders)
            done += len(part)
            yield done
        if surveyed:
            self.windows = {}
        self._forget_strangers()

    def corrections(self) -> dict[Radio, Corrections]:
        return corrections_of(self.statuses.values())

    def review(self, tile: Tile, time_us: int) -> None:
        """Leave out what travelled with the surveyor."""
        for key in tile.survey.keys[lattice_of(tile).homes.roaming].tolist():
            status = self.statuses.get(key) or Status(key)
            if not (status.settled or status.changed or status.moves):
                self.record(status, transitions.mobile(status), time_us)

    def act(self, status: Status, action: Action, time_us: int) -> None:
        self.record(status, transitions.overruled(status, action), time_us)
        if action in ("trust", "forget"):
            self.disinherit(status.key, time_us)

    def disinherit(self, key: int, time_us: int) -> None:
        """A transmitter has its surveyed pattern back, so whichever had taken it over is learnt again."""
        for heir in self.statuses.values():
            if heir.predecessor == key:
                heir.pinned = False
                self.record(heir, transitions.changed(heir), time_us)

    def record(self, status: Status, told: Iterable[Kind], time_us: int) -> None:
        self.statuses[status.key] = status
        self.touched.add(status.key)
        for kind in told:
            state = State.MOVED if kind == "moved" else status.state
            self.changes.append(Decision(status.key, kind, state, time_us))

    def _forget_strangers(self) -> None:
        """Passing phones have a new address every few minutes. Those heard least, and longest ago, make room."""
        strangers = [each for each in self.statuses.values() if not (each.surveyed or each.claimed)]
        strangers.sort(key=lambda each: (each.last_seen_us or 0) + len(each.squares) * HOUR_US)
        idle = [each for each in strangers if each.state in _UNUSED]
        learnt = [each for each in strangers if each.state not in _UNUSED]
        for status in (*idle[:-MOST_NEW], *learnt[:-MOST_LEARNT]):
            del self.statuses[status.key]
            self.touched.add(status.key)


@dataclass
class _Round:
    monitor: Monitor
    time_us: int
    shared: bool  # then no user decides alone
    surveyed: bool

    def take(self, scans: Scans, users: Array) -> None:
        monitor, site = self.monitor, self.monitor.site
        anchors = anchors_of(site, scans)
        for radio in (each for each in RADIOS if each in site.layers):
            fresh = scans.keeping(fresh_readings(scans, radio))
            self._note(radio, fresh)
            if not np.isnan(anchors["lat"]).all():
                sightings = sightings_of(site, radio, fresh, anchors, monitor.statuses)
                voters = users if self.shared else None
                findings = distant_findings(
                    site, radio, fresh, anchors, sightings, voters, monitor.statuses, self.time_us
                )
                for status, told in findings:
                    monitor.record(status, told, self.time_us)
                fresh = fresh.keeping(~sightings.far)
            self._weigh(radio, fresh, users)

    def _note(self, radio: Radio, scans: Scans) -> None:
        """Give a status to each surveyed transmitter that was heard, and to the loudest strangers."""
        monitor, readings = self.monitor, scans.readings
        order = np.argsort(-readings["rssi_dbm"], kind="stable")
        loudest = order[np.sort(np.unique(readings["key"][order], return_index=True)[1])]
        keys, known = readings["key"][loudest], monitor.site.layers[radio].index.keys
        in_survey, room = known.searchsorted(keys) < known.searchsorted(keys, "right"), _NEW_A_ROUND
        for key, ssid, surveyed in zip(
            keys.tolist(), readings["ssid"][loudest].tolist(), in_survey.tolist(), strict=True
        ):
            if (status := monitor.statuses.get(key)) is None:
                name, network = scans.texts.get(key), scans.texts.get(ssid)  # a new survey has none, and needs none
                if not (surveyed or (room and name and monitor.health.admits(radio, name, network))):
                    continue
                status = Status(key) if surveyed else Status(key, State.NEW, False, name or "", network)
                monitor.statuses[key], room = status, room - (not surveyed)
            if status.surveyed != surveyed:  # it was contributed, or its import was undone
                status.surveyed = surveyed
                if not (status.settled or status.changed):
                    status.reset()
                monitor.touched.add(key)
            if self.time_us > (status.last_seen_us or NO_TIME):
                status.first_seen_us, status.last_seen_us = status.first_seen_us or self.time_us, self.time_us
                monitor.touched.add(key)

    def _weigh(self, radio: Radio, scans: Scans, users: Array) -> None:
        monitor, layer = self.monitor, self.monitor.site.layers[radio]
        corrections = monitor.corrections().get(radio, NO_CORRECTIONS)
        novelty = RadioModule(radio, layer, corrections).locate(scans, _ALWAYS).rows["novelty"]
        window, new = monitor.windows.get(radio, Window()).adding(scans, users, np.nan_to_num(novelty), self.time_us)
        numbers = route(window.scans, radio, rerouted(layer, corrections), Fixes.blank(window.scans).rows)
        ranks = np.where(numbers == NO_TILE, SCANS_A_VISIT, 0)
        for number in sorted(set(numbers[new].tolist()) - {NO_TILE}):
            tile, which = as_surveyed(layer.tiles[number]()), np.flatnonzero(numbers == number)
            if tile.tuning.modelled:
                ranks[which], told = weigh_modelled(
                    tile, window.take(which), monitor.statuses, self.time_us, shared=self.shared
                )
                for status, kinds in () if self.surveyed else told:
                    monitor.record(status, kinds, self.time_us)
                continue
            ranks[which] = SCANS_A_VISIT
            which = which[on_surveyed_ground(tile, window.scans[which])]
            if not len(which):
                continue
            monitor.review(tile, self.time_us)
            weighing = TileRound(tile, monitor.statuses, corrections, self.time_us, self.shared, self.surveyed)
            ranks[which], inside, told = weighing.weigh(window.take(which))
            for status, kinds in told:
                monitor.record(status, kinds, self.time_us)
            monitor.health.count(*(int((inside[new[which]] == each).sum()) for each in (1, 0)))
        # Where the window is full, much visited squares give way first, and then the oldest scans.
        kept = np.flatnonzero(ranks < SCANS_A_VISIT)[::-1]
        monitor.windows[radio] = window.take(np.sort(kept[np.argsort(ranks[kept], kind="stable")[:MOST_SCANS]]))
