"""A log's timed inertial samples as the paths between its scans."""

import numpy as np

from radiofix.model.motion import MOTION, NO_MOTION, walked
from radiofix.model.structs import LOWEST_IMU_HZ
from radiofix.util.arrays import Array


def paths_between(times_s: Array, accelerations: Array, rotations: Array) -> Array:
    """For scans at these ascending times. The samples are rows of time, x, y and z, in Android's conventions."""
    if not len(accelerations):
        return NO_MOTION
    accelerations, rotations = (each[np.argsort(each[:, 0], kind="stable")] for each in (accelerations, rotations))
    paths, ends = np.zeros(len(times_s), MOTION), accelerations[:, 0].searchsorted(times_s, "right")
    for at in np.flatnonzero(np.diff(ends, prepend=0) > 1):
        samples = accelerations[ends[at - 1] if at else 0 : ends[at]]
        span_s = samples[-1, 0] - samples[0, 0]
        if span_s > 0 and (rate_hz := (len(samples) - 1) / span_s) >= LOWEST_IMU_HZ:
            latest = np.maximum(rotations[:, 0].searchsorted(samples[:, 0], "right") - 1, 0)
            paths[at] = walked(samples[:, 1:], rotations[latest, 1:] if len(rotations) else None, rate_hz)
    return paths
