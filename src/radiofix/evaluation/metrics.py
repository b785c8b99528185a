"""Errors against ground truth, in the measures of section 4 of the modular localization paper."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from radiofix.errors import FrameError, InputError
from radiofix.model.fixes import Fixes, Reason
from radiofix.model.frames import separations_m
from radiofix.model.scans import Frame, Scans
from radiofix.util.arrays import Array


class Metrics(msgspec.Struct, frozen=True, kw_only=True):
    """Distances are horizontal, over the scans that got a fix. A figure that does not apply is None."""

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

    @classmethod
    def concatenate(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        return cls(
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.fixes for part in parts]),
            np.concatenate([part.errors_m for part in parts]),
            {key: text for part in parts for key, text in part.texts.items()},
        )

    def __getitem__(self, which: Array) -> "Outcomes":
        return Outcomes(self.truth[which], self.fixes[which], self.errors_m[which], self.texts)

    def metrics(self) -> Metrics:
        ok = self.fixes["reason"] == 0
        located = ~np.isnan(self.errors_m)
        errors_m, radii_m = self.errors_m[located], self.fixes["radius_m"][located]
        cep_m, r67_m, r95_m = np.percentile(errors_m, [50, 67, 95]).tolist() if located.any() else [None] * 3
        mse_m2 = _mean(errors_m**2)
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
            floor_hit=self._hit_rate("floor", ok),
            building_hit=self._hit_rate("building", ok),
            place_hit=self._hit_rate("place", ok),
            radius_coverage=_mean(errors_m <= radii_m),
            median_radius_m=float(np.median(radii_m)) if located.any() else None,
            sources={self.texts[key]: count / sources.total() for key, count in sources.most_common()},
            reasons={Reason(code).name.lower(): count for code, count in reasons.most_common()},
        )

    def _hit_rate(self, label: str, ok: Array) -> float | None:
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
