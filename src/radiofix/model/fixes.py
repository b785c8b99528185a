"""Fixes in bulk, as columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from radiofix.errors import InputError
from radiofix.model.ids import text_key
from radiofix.model.scans import WEAKEST_DBM, Scans
from radiofix.model.structs import Fix, Ignored, Position
from radiofix.util.arrays import Array


class Reason(IntEnum):
    """Why there is no fix. When modules disagree, the highest is reported: it came closest to an answer."""

    OK = 0
    NOT_SCANNED = 1
    NOTHING_HEARD = 2
    STALE_GNSS = 3
    UNKNOWN_TRANSMITTERS = 4
    STALE_READINGS = 5
    TOO_FEW_TRANSMITTERS = 6
    OUTSIDE_SURVEY = 7
    AMBIGUOUS_SITE = 8


class Verdict(IntEnum):
    """What became of a reading. Those from VOTE up are listed in a fix's `ignored`."""

    UNKNOWN = 0
    USED = 1
    STALE = 2
    VOTE = 3
    INCONSISTENT = 4  # far from what the other readings of its scan lead the map to expect
    MOVED = 5
    MOBILE = 6
    GONE = 7
    IGNORED = 8


NODES = 16  # of a scan's posterior, that go with its fix

# Text fields hold keys into `Fixes.texts`, or 0. Missing numbers are NaN.
FIX = np.dtype(
    [
        ("x_m", "f8"),
        ("y_m", "f8"),
        ("lat", "f8"),
        ("lon", "f8"),
        ("radius_m", "f8"),
        ("place_probability", "f8"),
        ("floor_probability", "f8"),
        ("evidence", "f8"),  # from `auto`: the log-likelihood ratio of the best spot against nowhere
        ("novelty", "f8"),  # how unlike the survey the scan is; above 1 it is refused. 0 if the method cannot tell
        ("offset_db", "f8"),  # how much higher the device seems to read than the survey's did
        ("node_offsets", "c8", (NODES,)),  # x + iy in the site's metres from the fix, likeliest first
        ("node_shares", "f4", (NODES,)),  # their probabilities; all 0 where the source gives only a fix
        ("site", "i8"),
        ("source", "i8"),
        ("building", "i8"),
        ("floor", "i8"),
        ("place", "i8"),
        ("transmitters", "i4"),  # how many were used
        ("reason", "u1"),
        ("confident", "u1"),  # sound enough to overrule a module that contradicts it
    ],
    align=True,
)
# As bytes: NumPy repeats records a field at a time.
_BLANK = bytearray(
    np.array([(*[np.nan] * 7, 0.0, 0.0, 0.0, 0, 0, 0, 0, 0, 0, 0, 0, Reason.NOT_SCANNED, 0)], FIX).tobytes()
)
_PROBABILITIES = ("place_probability", "floor_probability")
_REASONS = [reason.name.lower() for reason in Reason]
_VERDICTS = [verdict.name.lower() for verdict in Verdict]
_LISTED = int(Verdict.VOTE)


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Fixes:
    """One row of FIX for each of `queries`, and one `Verdict` for each of their readings."""

    rows: Array
    queries: Scans
    verdicts: Array
    texts: dict[int, str]

    @classmethod
    def blank(cls, queries: Scans) -> "Fixes":
        """Fixes that all say "not scanned", for a module to fill in."""
        return cls(
            np.frombuffer(_BLANK * len(queries.rows), FIX), queries, np.zeros(len(queries.readings), np.uint8), {}
        )

    @classmethod
    def of(cls, queries: Scans, answers: Sequence[Fix | None]) -> "Fixes":
        """For a module that works a scan at a time: its `Fix` for each query, or None where it has nothing to say."""
        if len(answers) != len(queries):
            raise InputError(f"expected {len(queries)} fixes, one for each scan, not {len(answers)}")
        fixes = cls.blank(queries)
        for at, fix in enumerate(answers):
            if fix is not None:
                fixes._put(fixes.rows[at], fix)
        return fixes

    def _put(self, row: Array, fix: Fix) -> None:
        if fix.status != "ok":
            if fix.reason not in _REASONS[1:]:
                raise InputError(f"the reason for no fix is one of {', '.join(_REASONS[1:])}; not {fix.reason!r}")
            row["reason"] = _REASONS.index(fix.reason)
            return
        where = fix.position or Position()
        has_coordinates = where.x_m is not None or where.lat is not None
        if not (fix.radius_m is not None and fix.radius_m > 0 if has_coordinates else where.place):
            raise InputError("a fix needs coordinates and a positive radius_m, or else a place")
        row["reason"], row["confident"] = Reason.OK, True
        for record, names in ((where, ("x_m", "y_m", "lat", "lon")), (fix, ("radius_m", *_PROBABILITIES))):
            for name in names:
                row[name] = np.nan if (value := getattr(record, name)) is None else value
        for name in ("building", "floor", "place"):
            if (label := getattr(where, name)) is not None:
                row[name] = key = text_key(label)
                self.texts[key] = label

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<Fixes: {self.ok.sum():,} of {len(self):,} ok>"

    def __getitem__(self, index: int) -> Fix:
        at = range(len(self))[index]
        return self._fix(self.rows[at].item(), self.ignored(at))

    def __iter__(self) -> Iterator[Fix]:
        listed = np.count_nonzero(self.verdicts >= _LISTED)
        for at, row in enumerate(self.rows.tolist()):
            yield self._fix(row, self.ignored(at) if listed else ())

    @property
    def ok(self) -> Array:
        mask: Array = self.rows["reason"] == 0
        return mask

    @property
    def xy_m(self) -> Array:
        """Shape (n, 2); NaN where there is no local position."""
        return np.column_stack([self.rows["x_m"], self.rows["y_m"]])

    @property
    def lat_lon(self) -> Array:
        """Shape (n, 2); NaN where there is no WGS 84 position."""
        return np.column_stack([self.rows["lat"], self.rows["lon"]])

    @property
    def radius_m(self) -> Array:
        return self.rows["radius_m"]

    def labels(self, name: str) -> list[str | None]:
        """A text column: "site", "source", "building", "floor" or "place"."""
        return [self.texts.get(key) for key in self.rows[name].tolist()]

    def columns(self) -> dict[str, Sequence[Any] | Array]:
        """What `pandas.DataFrame` or `polars.DataFrame` takes."""
        reasons = self.rows["reason"].tolist()
        return {
            "status": ["no_fix" if reason else "ok" for reason in reasons],
            "reason": [_REASONS[reason] if reason else None for reason in reasons],
            **{name: self.labels(name) for name in ("site", "source", "building", "floor", "place")},
            **{name: self.rows[name].copy() for name in ("x_m", "y_m", "lat", "lon", "radius_m")},
            **{name: self.rows[name].copy() for name in _PROBABILITIES},
        }

    def ignored(self, index: int, listed_from: int = _LISTED) -> tuple[Ignored, ...]:
        """The transmitters of one query that were left out."""
        first, end = self.queries.offsets[index : index + 2].tolist()
        return tuple(
            Ignored(self.queries.texts[int(self.queries.readings["key"][at])], _VERDICTS[verdict])
            for at, verdict in enumerate(self.verdicts[first:end].tolist(), first)
            if verdict >= listed_from and verdict != Verdict.USED
        )

    def _fix(self, row: tuple[Any, ...], ignored: tuple[Ignored, ...]) -> Fix:
        x_m, y_m, lat, lon, radius_m, in_place, on_floor, *_, site, source, building, floor, place, _, reason, _ = row
        if reason:
            return Fix("no_fix", _REASONS[reason], ignored=ignored)
        text = self.texts.get
        return Fix(
            "ok",
            site=text(site),
            source=text(source),
            radius_m=_rounded(radius_m, 2),
            position=position_of(x_m, y_m, lat, lon, text(floor), text(building), text(place)),
            place_probability=_rounded(in_place, 3),
            floor_probability=_rounded(on_floor, 3),
            ignored=ignored,
        )


def position_of(x_m: float, y_m: float, lat: float, lon: float, *labels: str | None) -> Position:
    """Rounded to a millimetre. The labels are floor, building and place."""
    return Position(_rounded(x_m, 3), _rounded(y_m, 3), _rounded(lat, 8), _rounded(lon, 8), *labels)


def _rounded(value: float, digits: int) -> float | None:
    return round(value, digits) if value == value else None


REASONS = {
    "not_scanned": "The scan holds no list of Wi-Fi, cell or Bluetooth readings, and no satellite fix.",
    "nothing_heard": (
        f"The scan holds no usable reading. One is dropped if its level is not between {WEAKEST_DBM:g} and 0 dBm, "
        "if its network's name ends in _nomap, or if it is part of a burst and too old."
    ),
    "stale_gnss": "The scan holds only a satellite fix, and that is too old.",
    "unknown_transmitters": "None of the transmitters heard is in the map.",
    "stale_readings": "The readings of the transmitters that the map knows are too old.",
    "too_few_transmitters": "Too few of the transmitters heard can be used. The addresses of one router count once.",
    "outside_survey": "No surveyed spot hears the transmitters like this.",
    "ambiguous_site": "More than one site fits the scan, and none clearly best.",
}
