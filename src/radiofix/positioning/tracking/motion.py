"""Where a device is and how it moves: interacting Kalman filters, one for each gait. docs/tracking.md has the model.

Points and velocities are complex numbers, so both axes share one covariance. Points count from the latest fix.
"""

import math

import numpy as np

from radiofix.util.arrays import Array, frozen
from radiofix.util.jit import kernel

# What `benchmarks/tracking.py --tune` chooses.
CONSTANTS = np.dtype([(name, "f8") for name in ("noise", "least_jitter", "blend", "stroll_m_s", "walk_m_s")])
TUNED = frozen(np.array([(1.753, 0.026, 0.412, 0.384, 1.083)], CONSTANTS))

STILL, STROLLING, WALKING, DRIVING = range(4)
GAITS = 4
_STILL_M_S, _DRIVE_M_S = 0.04, 10.0  # standard deviations of velocity along one axis
_COURSE_S = (30.0, 30.0, 30.0, 11.0)  # how long a velocity lasts
_PRIOR = (0.2, 0.35, 0.35, 0.1)
_GAIT_S = 1000.0  # how long a gait lasts
_TAILS = 20.0  # degrees of freedom of a fix's error
_FIRST_JITTER = 0.17
_JITTER_FIXES = 20  # that it is averaged over
_STRAIGHT_S = 8.0  # how long a course can be taken for straight
_LEAST_GAIN = 0.1  # with which slow errors are taken to creep in, through the velocity if not directly
_HANDOVER = 2.0  # radii that differ by more than this factor are taken to come from different sources
SIGMAS_95 = 2.448  # the radius that holds 95% of a circular Gaussian
# A fix is wild if no likely gait comes within its radius and so many standard deviations of it.
_LIKELY, _GATE = 0.01, 4.0
_PATIENCE = 2  # wild fixes in a row that are passed over; only one if the next agrees with it

GAUSSIAN = np.dtype([("at", "c16"), ("velocity", "c16"), ("pp", "f8"), ("pv", "f8"), ("vv", "f8")])
# Over one interval: at += reach_s * velocity, velocity *= kept, and the covariance grows by pp, pv and vv.
DRIFT = np.dtype([(name, "f8") for name in ("reach_s", "kept", "pp", "pv", "vv")])
MOTION = np.dtype(
    [
        ("chances", "f8", (GAITS,)),
        ("slow_m", "f8"),  # the standard deviation of the fixes behind the estimate, which averaging may not lessen
        ("jitter", "f8"),  # the share of a fix's variance that changes from one to the next
        ("stride", "c16"),  # from the fix before the latest to the latest
        ("stride_s", "f8"),
        ("fixes", "i8"),  # since the track began; 0 for no track
        ("wild", "i8"),  # in a row
    ]
)


@kernel
def start(motion: Array, gaits: Array, radius_m: float, constants: Array, belief: Array) -> None:
    """Begin a track at a fix. `belief` becomes the GAUSSIAN of all gaits together, as in `update`."""
    motion["slow_m"], motion["jitter"] = radius_m / SIGMAS_95, _FIRST_JITTER
    motion["fixes"], motion["wild"], motion["stride"], motion["stride_s"] = 1, 0, 0, 0
    for number in range(GAITS):
        gait = gaits[number]
        motion["chances"][number] = _PRIOR[number]
        gait["at"], gait["velocity"], gait["pv"] = 0, 0, 0
        gait["pp"], gait["vv"] = _noise_m2(motion, radius_m, constants), _speed_m_s(number, constants) ** 2
    _merge(motion["chances"], gaits, belief)


@kernel
def update(
    motion: Array, gaits: Array, stride: complex, interval_s: float, radius_m: float, constants: Array,
    drifts: Array, belief: Array, drift: Array,
) -> float:  # fmt: skip
    """Take in a fix that lies `stride` from the last. Returns the share by which the answer should lean toward it.

    `drift` becomes the DRIFT that the gaits' new chances imply. `drifts` is scratch space, one for each gait.
    """
    chances = motion["chances"]
    _predict(chances, gaits, stride, interval_s, constants, drifts, belief)
    lean = 0.0
    # A much better fix exposes the slow error of those before it; a much worse one brings more of its own.
    sigma_m, slow_m = radius_m / SIGMAS_95, motion["slow_m"]
    exposed_m, brought_m = max(slow_m - _HANDOVER * sigma_m, 0.0), max(sigma_m - _HANDOVER * slow_m, 0.0)
    if motion["fixes"] > 1 and _is_wild(chances, gaits, drifts, radius_m + SIGMAS_95 * exposed_m):
        motion["wild"] += 1
        if motion["wild"] > (1 if abs(stride) < 2 * radius_m else _PATIENCE):
            start(motion, gaits, radius_m, constants, belief)
            return 0.0
    else:
        _learn_jitter(motion, stride, interval_s, radius_m)
        noise_m2 = _noise_m2(motion, radius_m, constants)
        for number in range(GAITS):
            gaits[number]["pp"] += exposed_m**2
            drifts[number]["pp"] += exposed_m**2
        gain = _correct(chances, gaits, noise_m2 + brought_m**2)
        motion["slow_m"] += max(gain, _LEAST_GAIN) * (sigma_m - slow_m)
        motion["fixes"] += 1
        motion["wild"] = 0
        lean = constants["blend"] * min(_HANDOVER * slow_m / sigma_m, 1.0) ** 2
    _merge(chances, gaits, belief)
    _mean_drift(chances, drifts, drift)
    return lean


@kernel
def radius_of(belief: Array, slow_m: float, jitter: float, constants: Array) -> float:
    """Only the jitter of fixes averages out. The filter overstates that, but not what it adds by coasting."""
    coasted_m2 = belief["pp"] - (constants["noise"] - 1) * (constants["least_jitter"] + jitter) * slow_m**2
    return SIGMAS_95 * math.sqrt(
        slow_m**2 * (1 - min(jitter, 1.0) / 2) + max(belief["pp"] / constants["noise"], coasted_m2)
    )


@kernel
def smooth(belief: Array, later: Array, stride: complex, drift: Array) -> None:
    """One step of Rauch, Tung and Striebel: revise `belief` by the smoothed one that follows it."""
    reach_s, kept = drift["reach_s"], drift["kept"]
    # C = P Fᵀ, and the prediction's covariance F C + Q.
    c_pp, c_pv = belief["pp"] + reach_s * belief["pv"], kept * belief["pv"]
    c_vp, c_vv = belief["pv"] + reach_s * belief["vv"], kept * belief["vv"]
    pp, pv, vv = c_pp + reach_s * c_vp + drift["pp"], kept * c_vp + drift["pv"], kept * c_vv + drift["vv"]
    determinant = pp * vv - pv * pv
    g_pp, g_pv = (c_pp * vv - c_pv * pv) / determinant, (c_pv * pp - c_pp * pv) / determinant
    g_vp, g_vv = (c_vp * vv - c_vv * pv) / determinant, (c_vv * pp - c_vp * pv) / determinant
    off = later["at"] + stride - belief["at"] - reach_s * belief["velocity"]
    faster = later["velocity"] - kept * belief["velocity"]
    belief["at"] += g_pp * off + g_pv * faster
    belief["velocity"] += g_vp * off + g_vv * faster
    pp, pv, vv = later["pp"] - pp, later["pv"] - pv, later["vv"] - vv
    belief["pp"] = max(belief["pp"] + g_pp * g_pp * pp + 2 * g_pp * g_pv * pv + g_pv * g_pv * vv, 0.0)
    belief["pv"] += g_pp * g_vp * pp + (g_pp * g_vv + g_pv * g_vp) * pv + g_pv * g_vv * vv
    belief["vv"] += g_vp * g_vp * pp + 2 * g_vp * g_vv * pv + g_vv * g_vv * vv


@kernel
def _speed_m_s(gait: int, constants: Array) -> float:
    return (_STILL_M_S, float(constants["stroll_m_s"]), float(constants["walk_m_s"]), _DRIVE_M_S)[gait]


@kernel
def _noise_m2(motion: Array, radius_m: float, constants: Array) -> float:
    return float(constants["noise"] * (constants["least_jitter"] + motion["jitter"]) * (radius_m / SIGMAS_95) ** 2)


@kernel
def _dot(one: complex, other: complex) -> float:
    """The mean over the two axes of their product."""
    return (one.real * other.real + one.imag * other.imag) / 2


@kernel
def _pull(gaussian: Array, other: Array, share: float) -> None:
    """Give `gaussian` the mean and covariance of a mixture that holds this share of `other`."""
    off, faster = other["at"] - gaussian["at"], other["velocity"] - gaussian["velocity"]
    gaussian["at"] += share * off
    gaussian["velocity"] += share * faster
    gaussian["pp"] += share * (other["pp"] - gaussian["pp"] + (1 - share) * _dot(off, off))
    gaussian["pv"] += share * (other["pv"] - gaussian["pv"] + (1 - share) * _dot(off, faster))
    gaussian["vv"] += share * (other["vv"] - gaussian["vv"] + (1 - share) * _dot(faster, faster))


@kernel
def _merge(chances: Array, gaits: Array, belief: Array) -> None:
    belief["at"], belief["velocity"], belief["pp"], belief["pv"], belief["vv"] = 0, 0, 0, 0, 0
    total = 0.0
    for number in range(GAITS):
        total += chances[number]
        if total > 0:
            _pull(belief, gaits[number], chances[number] / total)


@kernel
def _predict(
    chances: Array, gaits: Array, stride: complex, interval_s: float, constants: Array, drifts: Array, belief: Array
) -> None:
    """Let the gait change, then the velocity wander as an Ornstein-Uhlenbeck process."""
    _merge(chances, gaits, belief)
    change = -math.expm1(-interval_s / _GAIT_S)
    for number in range(GAITS):
        gait, drift = gaits[number], drifts[number]
        chances[number] += change * (_PRIOR[number] - chances[number])
        _pull(gait, belief, change * _PRIOR[number] / chances[number])
        course_s, variance = _COURSE_S[number], _speed_m_s(number, constants) ** 2
        lost = -math.expm1(-interval_s / course_s)
        reach_s, kept = course_s * lost, 1 - lost
        drift["reach_s"], drift["kept"] = reach_s, kept
        drift["pp"] = variance * course_s * max(2 * interval_s - reach_s * (2 + lost), 0.0)
        drift["pv"], drift["vv"] = variance * reach_s * lost, variance * lost * (2 - lost)
        gait["at"] += reach_s * gait["velocity"] - stride
        gait["velocity"] *= kept
        gait["pp"] += reach_s * (2 * gait["pv"] + reach_s * gait["vv"]) + drift["pp"]
        gait["pv"] = kept * (gait["pv"] + reach_s * gait["vv"]) + drift["pv"]
        gait["vv"] = kept * kept * gait["vv"] + drift["vv"]


@kernel
def _is_wild(chances: Array, gaits: Array, drifts: Array, radius_m: float) -> bool:
    for number in range(GAITS):
        gait = gaits[number]
        turned_m = 2 * abs(gait["velocity"]) * drifts[number]["reach_s"]
        if chances[number] > _LIKELY and abs(gait["at"]) < radius_m + turned_m + _GATE * math.sqrt(gait["pp"]):
            return False
    return True


@kernel
def _learn_jitter(motion: Array, stride: complex, interval_s: float, radius_m: float) -> None:
    """From how far three fixes in a row depart from steady motion."""
    # Over a long interval, turns pass for jitter.
    credit = 1 / (1 + (interval_s / _STRAIGHT_S) ** 2)
    if motion["fixes"] == 1:
        motion["jitter"] *= credit
    if motion["stride_s"] > 0 and not motion["wild"]:
        ratio = interval_s / motion["stride_s"]
        bend = stride - ratio * motion["stride"]
        seen = _dot(bend, bend) / (1 + (1 + ratio) ** 2 + ratio**2) / (radius_m / SIGMAS_95) ** 2
        motion["jitter"] += (credit * min(seen, 1.0) - motion["jitter"]) / min(motion["fixes"], _JITTER_FIXES)
    motion["stride"], motion["stride_s"] = stride, 0.0 if motion["wild"] else interval_s


@kernel
def _correct(chances: Array, gaits: Array, noise_m2: float) -> float:
    """The Kalman update for a fix at the origin, with Student's tails. Returns the mean gain."""
    total = mean_gain = 0.0
    for number in range(GAITS):
        gait = gaits[number]
        spread_m2 = gait["pp"] + noise_m2
        surprise = 2 * _dot(gait["at"], gait["at"]) / spread_m2
        chances[number] = max(chances[number] * (1 + surprise / _TAILS) ** (-_TAILS / 2 - 1) / spread_m2, 1e-300)
        spread_m2 += noise_m2 * max(surprise - 2, 0.0) / (_TAILS + 2)
        gain, gain_per_s = gait["pp"] / spread_m2, gait["pv"] / spread_m2
        gait["velocity"] -= gain_per_s * gait["at"]
        gait["at"] *= 1 - gain
        gait["vv"] -= gain_per_s * gait["pv"]
        gait["pv"] *= 1 - gain
        gait["pp"] *= 1 - gain
        total += chances[number]
        mean_gain += chances[number] * gain
    for number in range(GAITS):
        chances[number] /= total
    return mean_gain / total


@kernel
def _mean_drift(chances: Array, drifts: Array, mean: Array) -> None:
    mean["reach_s"], mean["kept"], mean["pp"], mean["pv"], mean["vv"] = 0, 0, 0, 0, 0
    for number in range(GAITS):
        chance, drift = chances[number], drifts[number]
        mean["reach_s"] += chance * drift["reach_s"]
        mean["kept"] += chance * drift["kept"]
        mean["pp"] += chance * drift["pp"]
        mean["pv"] += chance * drift["pv"]
        mean["vv"] += chance * drift["vv"]
