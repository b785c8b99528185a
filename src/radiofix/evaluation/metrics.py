"""Errors against ground truth, in the measures of section 4 of the modular localization paper."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from radiofix.errors import FrameError, InputError
from radiofix.model.fixes import Fixes, Reason
from radiofix.model.floors import floor_order
from radiofix.model.frames import separations_m
from radiofix.model.options import FLOOR_HEIGHT_M
from radiofix.model.scans import Frame, Scans
from radiofix.util.arrays import Array

# The IPIN competition's score: the third quartile of horizontal error + 15 m × floors off.
IPIN_FLOOR_M, IPIN_QUANTILE = 15.0, 0.75


class Metrics(msgspec.Struct, frozen=True, kw_only=True):
    """Distances are horizontal but for `mean_3d_m` and `ipin_m`, and over the scans that got a fix.

    A figure that does not apply is None.
    """

    scans: int
    fixes: int
    refusals: int
    mean_m: float | None
    mse_m2: float | None
    rmse_m: float | None
    sd_m: float | None  # of the errors: the σ of "RMSE ± σ"
    cep_m: float | None
    r67_m: float | None
    r95_m: float | None
    mean_3d_m: float | None = None  # this and the next are absent from what earlier releases stored
    ipin_m: float | None = None
    floor_hit: float | None
    building_hit: float | None
    place_hit: float | None
    radius_coverage: float | None
    median_radius_m: float | None
    sources: dict[str, float]  # each one's share of the fixes
    reasons: dict[str, int]  # for the refusals


@dataclass(frozen=True, slots=True)
class Outcomes:
    """For each query: its true ROW, its FIX, and the distance between them or NaN."""

    truth: Array
    fixes: Array
    errors_m: Array
    texts: dict[int, str]
    lacks: tuple[str, ...] = ()  # the labels that this method never gives, and so is not wrong about

    @classmethod
    def concatenate(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.fixes for part in parts]),
            np.concatenate([part.errors_m for part in parts]),
            {key: text for part in parts for key, text in part.texts.items()},
            parts[0].lacks,
        )

    def __getitem__(self, which: Array) -> "Outcomes":
        return replace(self, truth=self.truth[which], fixes=self.fixes[which], errors_m=self.errors_m[which])

    def errors_3d_m(self, floor_height_m: float) -> Array:
        errors_m: Array = np.hypot(self.errors_m, floor_height_m * self._floors_off())
        return errors_m

    def ipin_errors_m(self) -> Array:
        return self.errors_m + IPIN_FLOOR_M * self._floors_off()

    def _floors_off(self) -> Array:
        """A wrong or missing floor is at least one off. NaN for a method without floors, in a test of several."""
        true, found = self.truth["floor"], self.fixes["floor"]
        if "floor" in self.lacks:
            return np.full(len(true), np.nan if len(np.unique(true[true != 0])) > 1 else 0.0)
        keys, numbers = np.unique([true, found], return_inverse=True)
        storeys = np.array([floor_order(self.texts.get(key, ""))[0] for key in keys.tolist()])
        storeys[np.isinf(storeys)] = np.nan
        # Where floors are counted from 1, B1 lies right under it.
        storeys[storeys < 0] += 0 not in storeys
        true_storeys, found_storeys = storeys[numbers.reshape(2, -1)]
        return np.where((true == 0) | (true == found), 0, np.fmax(np.abs(true_storeys - found_storeys), 1))

    def metrics(self, floor_height_m: float = FLOOR_HEIGHT_M) -> Metrics:
        ok = self.fixes["reason"] == 0
        located = ~np.isnan(self.errors_m)
        errors_m, radii_m = self.errors_m[located], self.fixes["radius_m"][located]
        cep_m, r67_m, r95_m = np.percentile(errors_m, [50, 67, 95]).tolist() if located.any() else [None] * 3
        mse_m2, sized = _mean(errors_m**2), ~np.isnan(radii_m)
        spatial_m, ipin_m = (each[~np.isnan(each)] for each in (self.errors_3d_m(floor_height_m), self.ipin_errors_m()))
        sources = Counter(self.fixes["source"][ok].tolist())
        reasons = Counter(self.fixes["reason"][~ok].tolist())
        return Metrics(
            scans=len(ok),
            fixes=int(ok.sum()),
            refusals=int((~ok).sum()),
            mean_m=_mean(errors_m),
            mse_m2=mse_m2,
            rmse_m=None if mse_m2 is None else mse_m2**0.5,
            sd_m=float(errors_m.std()) if located.any() else None,
            cep_m=cep_m,
            r67_m=r67_m,
            r95_m=r95_m,
            mean_3d_m=_mean(spatial_m),
            ipin_m=float(np.quantile(ipin_m, IPIN_QUANTILE)) if len(ipin_m) else None,
            floor_hit=self._hit_rate("floor", ok),
            building_hit=self._hit_rate("building", ok),
            place_hit=self._hit_rate("place", ok),
            radius_coverage=_mean((errors_m <= radii_m)[sized]),
            median_radius_m=float(np.median(radii_m[sized])) if sized.any() else None,
            sources={self.texts[key]: count / sources.total() for key, count in sources.most_common()},
            reasons={Reason(code).name.lower(): count for code, count in reasons.most_common()},
        )

    def _hit_rate(self, label: str, ok: Array) -> float | None:
        if label in self.lacks:
            return None
        return _mean((self.fixes[label] == self.truth[label])[ok & (self.truth[label] != 0)])


def check_truth(scans: Scans) -> None:
    if not len(scans):
        raise InputError("there are no scans to evaluate")
    if not scans.labelled.all():
        raise InputError(f"scan {scans.labelled.argmin() + 1} has no position to compare its fix with")


def measure(fixes: Fixes) -> Outcomes:
    """Compare fixes with the positions of their own queries."""
    check_truth(fixes.queries)
    truth, rows = fixes.queries.rows, fixes.rows
    local_m = np.hypot(rows["x_m"] - truth["east"], rows["y_m"] - truth["north"])
    wgs84_m = separations_m(rows["lat"].copy(), rows["lon"].copy(), truth["north"].copy(), truth["east"].copy())
    errors_m = np.where(fixes.ok, np.where(truth["frame"] == Frame.LOCAL, local_m, wgs84_m), np.nan)
    from_maps = fixes.ok & (rows["transmitters"] > 0) & ~np.isnan(rows["radius_m"]) & (truth["frame"] != Frame.NONE)
    if np.isnan(errors_m[from_maps]).any():
        frame = Frame(truth["frame"][from_maps & np.isnan(errors_m)][0])
        raise FrameError(f"these scans give their positions in {frame.description}, and the site does not")
    labels = np.unique(np.concatenate([truth["floor"], truth["building"], truth["place"]])).tolist()
    return Outcomes(truth, rows, errors_m, {key: fixes.queries.texts[key] for key in labels if key} | fixes.texts)


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None
