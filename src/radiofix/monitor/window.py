"""The recent scans that the monitor weighs together. They stay in memory, and are never stored."""

from dataclasses import dataclass, field, replace

import numpy as np

from radiofix.model.scans import DAY_US, Scans, blank_rows
from radiofix.util.arrays import Array, group_by, owners_of

MOST_SCANS = 2000  # for each radio of a site
SCANS_A_VISIT = 10  # the newest of one user in one square
MOST_AGE_US = DAY_US


@dataclass(frozen=True)
class Window:
    """One radio's fresh readings, oldest scan first."""

    scans: Scans = field(default_factory=lambda: Scans.concatenate([]))
    users: Array = field(default_factory=lambda: np.empty(0, np.int64))
    added_us: Array = field(default_factory=lambda: np.empty(0, np.int64))
    novelty: Array = field(default_factory=lambda: np.empty(0))  # as the estimator found it
    serials: Array = field(default_factory=lambda: np.empty(0, np.int64))  # which ascend
    onsets: dict[int, int] = field(default_factory=dict)  # by key: the serial of the last scan before it changed

    def adding(self, scans: Scans, users: Array, novelty: Array, time_us: int) -> tuple["Window", Array]:
        """With these scans, and which of its scans they are. A scan that repeats another to the decibel is a cache."""
        bare = blank_rows(len(scans))
        for name in ("device", "scanned", "east", "north", "building", "floor", "place", "frame"):
            bare[name] = scans.rows[name]
        last = max([*self.serials[-1:].tolist(), *self.onsets.values()], default=0)
        joined = Window(
            Scans.concatenate([self.scans, replace(scans, rows=bare, texts={})]),
            np.concatenate([self.users, users]),
            np.concatenate([self.added_us, np.full(len(scans), time_us)]),
            np.concatenate([self.novelty, novelty]),
            np.concatenate([self.serials, last + 1 + np.arange(len(scans))]),
            {key: serial for key, serial in self.onsets.items() if serial >= self.serials.min(initial=last + 1)},
        )
        kept = np.sort(group_by(contents_of(joined.scans), joined.users)[0])
        kept = kept[(np.diff(joined.scans.offsets)[kept] > 0) & (joined.added_us[kept] >= time_us - MOST_AGE_US)]
        return joined.take(kept), kept >= len(self.users)

    def take(self, scans: Array) -> "Window":
        """The part shares its onsets with the whole."""
        columns = {name: getattr(self, name)[scans] for name in ("scans", "users", "added_us", "novelty", "serials")}
        return replace(self, **columns)


def contents_of(scans: Scans) -> Array:
    """A hash of each scan's transmitters and levels."""
    readings = scans.readings
    mixed = (readings["key"] ^ readings["rssi_dbm"].view(np.int32)) * np.int64(0x2545F491_4F6CDD1D)
    contents = np.zeros(len(scans), np.int64)
    np.add.at(contents, owners_of(scans.offsets), (mixed ^ mixed >> 29) * np.int64(0x1F3D5B79_A1C3E5F7))
    return contents
