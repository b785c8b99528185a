"""A scan's `motion` or `imu` as the path since the previous scan. Raw samples go no further than this."""

import math

import numpy as np

from radiofix.errors import InputError
from radiofix.model.structs import LOWEST_IMU_HZ, MAX_IMU_SAMPLES, MAX_MOTION_M, Imu, Motion
from radiofix.util.arrays import Array, frozen

LEGS = 8
UNMEASURED, ODOMETRY, STEPS = range(3)
MOTION = np.dtype(
    [
        ("path", "c8", (LEGS,)),  # x + iy in metres from the previous scan, at equal times. The last is at this scan
        ("accuracy_m", "f4"),  # of the last, along each axis; NaN if the device does not say
        ("span_s", "f4"),  # that the samples cover; NaN for the whole time since the previous scan
        ("kind", "i8"),  # the y of STEPS is north, if the compass is right
    ]
)
NO_MOTION = frozen(np.empty(0, MOTION))
_SHARES = np.arange(1, LEGS + 1) / LEGS

_LEG_M = 0.9  # an adult's, from hip to ground
_JOLT_S, _STRIDE_S = 0.25, 2.0  # the widths of Hann windows that hide a heel's strike, and that average over two steps
_TREMOR_M_S2 = 0.5  # a hand's, while its owner stands
_RUNNING_M_S2 = 9.8  # a body that bounces harder leaves the ground, so this is no walk
_RUNNING_M_S = 3.0


def path_of(motion: Motion | None, imu: Imu | None) -> Array:
    """One of MOTION. A device that sends both knows its own motion best."""
    found = np.zeros((), MOTION)
    if motion is not None:
        if not math.hypot(motion.dx_m, motion.dy_m) <= 2 * MAX_MOTION_M:
            raise InputError(f"`motion` must be finite and within ±{MAX_MOTION_M:g} m")
        found[()] = complex(motion.dx_m, motion.dy_m) * _SHARES, motion.accuracy_m, np.nan, ODOMETRY
    elif imu is not None and imu.acceleration_m_s2 and len(imu.acceleration_m_s2) > 1:
        if not imu.rate_hz >= LOWEST_IMU_HZ:
            raise InputError(f"`imu.rate_hz` must be at least {LOWEST_IMU_HZ}")
        rotations = _samples(imu.rotation_vector, "rotation_vector") if imu.rotation_vector else None
        found[()] = walked(_samples(imu.acceleration_m_s2, "acceleration_m_s2")[:, :3], rotations, imu.rate_hz)
    return found


def as_motion(path: Array) -> Motion | None:
    """What is left of one of MOTION in JSON."""
    if path["kind"] == UNMEASURED:
        return None
    end, accuracy_m = complex(path["path"][-1]), float(path["accuracy_m"])
    return Motion(round(end.real, 3), round(end.imag, 3), None if math.isnan(accuracy_m) else round(accuracy_m, 3))


def walked(acceleration_m_s2: Array, rotations: Array | None, rate_hz: float) -> tuple[Array, float, float, int]:
    """The fields of MOTION, from a phone's samples. Without `rotations` only the distance is known."""
    bounce_m_s2 = _bounce(acceleration_m_s2, rate_hz)
    # A walker vaults over a stiff leg l. Steps of length L at a rate f lift the body by h = L² / 8l, with an
    # acceleration of amplitude A = (2πf)² h / 2. So the speed L f = (2 / π) √(l A), and no step needs to be counted.
    moves_m = 2 / np.pi * np.sqrt(_LEG_M * bounce_m_s2) * (bounce_m_s2 > _TREMOR_M_S2) / rate_hz
    count, shaken = len(moves_m), bounce_m_s2 > _RUNNING_M_S2
    if rotations is None:
        return np.zeros(LEGS), moves_m.sum() / math.sqrt(2), count / rate_hz, STEPS
    forward = _forward(rotations)[np.linspace(0, len(rotations) - 1, count).round().astype(int)]
    path = np.append(0, np.cumsum(moves_m * forward * ~shaken))
    unknown_m = _RUNNING_M_S / math.sqrt(2) * shaken.sum() / rate_hz
    return np.interp(count * _SHARES, np.arange(count + 1), path), unknown_m or np.nan, count / rate_hz, STEPS


def _samples(given: object, name: str) -> Array:
    """Decoding has checked this already, but an `Imu` made in Python comes unchecked."""
    try:
        samples = np.array(given, float)
    except ValueError:
        samples = np.empty(0)
    if samples.ndim != 2 or samples.shape[1] < 3 or len(samples) > MAX_IMU_SAMPLES or not (abs(samples) < 1e6).all():
        raise InputError(f"`imu.{name}` must be at most {MAX_IMU_SAMPLES:,} finite samples, all of one length")
    return samples


def _bounce(acceleration_m_s2: Array, rate_hz: float) -> Array:
    """At each sample, the amplitude with which the acceleration swings about gravity, however the phone is held."""
    size = _averaged(np.sqrt((acceleration_m_s2**2).sum(axis=1)), _JOLT_S * rate_hz)
    swing = size - _averaged(size, _STRIDE_S * rate_hz)
    amplitude: Array = np.sqrt(2 * _averaged(swing**2, _STRIDE_S * rate_hz))
    return amplitude


def _averaged(values: Array, width: float) -> Array:
    """Under a Hann window of so many samples, of which the ends of `values` see a part."""
    half = min(int(width / 2), len(values))
    window = np.cos(np.pi / width * np.arange(-half, half + 1)) ** 2
    sums, weights = np.convolve(values, window), np.convolve(np.ones(len(values)), window)
    means: Array = sums[half : half + len(values)] / weights[half : half + len(values)]
    return means


def _forward(rotations: Array) -> Array:
    """Where the phone's top points, as east + i north. Its tilt is left out, so it may be held flat or upright.

    Android gives a unit quaternion's x, y, z and perhaps w. Its twist about the vertical is 2 atan2(z, w).
    """
    w = rotations[:, 3] if rotations.shape[1] > 3 else np.sqrt(np.maximum(1 - (rotations**2).sum(axis=1), 0))
    forward: Array = 1j * np.exp(2j * np.arctan2(rotations[:, 2], w))
    return forward
