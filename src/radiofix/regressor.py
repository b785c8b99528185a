"""radiofix as a scikit-learn regressor, for pipelines, cross-validation and grid search."""

from typing import Any, Self

import numpy as np

from radiofix.library import RadioMap
from radiofix.util.arrays import Array

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "RadioRegressor needs scikit-learn 1.6 or later: `pip install scikit-learn`, or the extra `radiofix[sklearn]`"
    ) from error


class RadioRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts (x_m, y_m) from levels in dBm of shape (scans, transmitters). Do not scale the levels.

    `y` may also be a data frame with lat and lon. Predictions have their columns in the order of `y`.

    `options` holds any other option of `RadioMap.locate`. A regressor cannot refuse, so a row with no known
    transmitter gets the middle of the survey; `radio_map_.locate` tells such rows apart, and gives radii.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        k: int | None = None,
        metric: str | None = None,
        unheard: float | None = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.method = method
        self.k = k
        self.metric = metric
        self.unheard = unheard
        self.options = options

    def fit(self, X: Any, y: Any, floor: Any = None, trace: Any = None) -> Self:
        """`floor` keeps floors apart in the map, and `trace` keeps a walk's scans together while tuning."""
        names = [str(name).lower() for name in getattr(y, "columns", ())]
        named = sorted(names) in (["x_m", "y_m"], ["lat", "lon"])
        X, targets = validate_data(self, X, y, ensure_all_finite="allow-nan", multi_output=True, y_numeric=True)
        ids = getattr(self, "feature_names_in_", None)
        self.radio_map_ = RadioMap.fit(
            X, y if named else targets, ids=ids, unheard=self.unheard, floor=floor, trace=trace
        )
        self.columns_ = names if named else ["x_m", "y_m"]
        # One of the surveyed values, because a mean is wrong across the date line.
        self.middle_ = np.quantile(targets, 0.5, axis=0, method="nearest")
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        options = {"method": self.method, "k": self.k, "metric": self.metric, "always": True, **(self.options or {})}
        fixes = self.radio_map_.locate(X, **options)
        return np.where(fixes.ok[:, None], np.column_stack([fixes.rows[name] for name in self.columns_]), self.middle_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags
