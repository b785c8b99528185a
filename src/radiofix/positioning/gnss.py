"""The device's own satellite fix, with a radius that allows for its age."""

import math

import numpy as np

from radiofix.model.fixes import Fixes, Reason
from radiofix.model.options import Options
from radiofix.model.scans import Scans

# Receivers state the radius that holds 68%; for a circular Gaussian, 95% lies this much further out.
_TO_95_PERCENT = 1.62
_UNSTATED_ACCURACY_M = 30.0
# How far the device may have gone since the fix. 50 km/h; a walker's radius is then on the safe side.
_SPEED_M_S = 14.0
MAX_AGE_S = 60.0


class GnssModule:
    name = "gnss"
    rank = 10

    def locate(self, scans: Scans, options: Options) -> Fixes | None:
        lat = scans.rows["gnss_lat"]
        if all(map(math.isnan, lat.tolist())):  # for one scan, a fifth of NumPy's time
            return None
        lon = scans.rows["gnss_lon"]
        # Receivers with no fix report 0, 0.
        present = ~np.isnan(lat) & ((lat != 0) | (lon != 0))
        accuracy_m, age_s = scans.rows["gnss_accuracy_m"], np.fmax(scans.rows["gnss_age_s"], 0)
        accuracy_m = np.where(accuracy_m > 0, accuracy_m, _UNSTATED_ACCURACY_M)
        fixes = Fixes.blank(scans)
        rows = fixes.rows
        rows["lat"], rows["lon"] = lat, lon
        rows["radius_m"] = np.hypot(_TO_95_PERCENT * accuracy_m, _SPEED_M_S * age_s)
        # The paper's algorithm takes any fix that there is.
        usable = (age_s <= MAX_AGE_S) | options.always | (options.policy == "cascade")
        rows["reason"][present] = np.where(usable, Reason.OK, Reason.STALE_GNSS)[present]
        return fixes
