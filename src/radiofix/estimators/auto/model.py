"""The model behind `auto`, in plain NumPy. The tests hold the compiled search to it.

The unknowns are the node x and the device's offset b. At x the map gives each transmitter a hearing rate p and a mean
level m. Likelihoods are logarithms, relative to that of a scan in which every reading is wrong.
"""

import numpy as np

from radiofix.radiomap.noise import NoiseModel
from radiofix.radiomap.smoothed_map import LIMIT_STEP_DB, MAX_RATE, MOST_MARGIN_DB
from radiofix.util.arrays import Array

OFFSETS_DB = LIMIT_STEP_DB * np.arange(-4, 5)
LOUDNESS_DB = (-20.0, 40.0)  # a reading's level against the mean of its scan is kept within these
# Tempering must not make a wrong reading rarer than about one in twenty (3 nats), so in a scan of few readings the
# surprise is cut to this many temperatures. It stays high enough for a lone reading to mean something.
WRONG_NATS, LEAST_SURPRISE = 3.0, 5.0
DEAFNESS = 4.0  # in readings: how firmly we believe that a device misses no more than the survey's did
SOFTNESS = 5.0  # in kernel widths: nearer than this, the median of the nodes acts as their mean


def offset_prior(noise: NoiseModel) -> Array:
    """P(b): a device reads as the survey's did, or else b follows Student's t with three degrees of freedom."""
    other = (1 + (OFFSETS_DB / noise.offset_scale_db) ** 2 / 3) ** -2 * (OFFSETS_DB != 0)
    return np.where(OFFSETS_DB == 0, noise.same_device, (1 - noise.same_device) * other / other.sum())


def log_likelihood(levels_dbm: Array, limit_dbm: float, rate: Array, mean_dbm: Array, noise: NoiseModel) -> Array:
    """L(x, b), shaped [offset, node]. `levels_dbm` is [transmitter], NaN if unheard; the map is [transmitter, node]."""
    heard = ~np.isnan(levels_dbm)
    level_dbm, count = levels_dbm[heard, None], heard.sum()
    expected_dbm = mean_dbm + OFFSETS_DB[:, None, None]

    # A reading r has Huber's loss:  z = |r − m − b| / σ,  H = z² / 2 up to the knee k, and then k (z − k / 2).
    z = np.abs(level_dbm - expected_dbm[:, heard]) / noise.sigma_db
    loss = np.where(z < noise.knee, z**2 / 2, noise.knee * (z - noise.knee / 2))
    # Or else it is wrong, which is as likely anywhere. The likelier of the two counts:  g = max(S + ln p − H, 0).
    loudness_db = np.clip(level_dbm - level_dbm.mean(), *LOUDNESS_DB)
    highest = max(WRONG_NATS * noise.temperature * np.sqrt(count), LEAST_SURPRISE)
    surprise = np.minimum(noise.surprise + noise.surprise_per_db * loudness_db, highest)
    gain = np.maximum(surprise + np.log(np.maximum(rate[heard], 1e-30)) - loss, 0)
    gains = ((1 + noise.weight_per_db * loudness_db) * gain).sum(axis=1)

    # Silence takes a fade to below the device's limit c:  u = Σ_unheard −ln(1 − 0.8 p) (m + b − c) / fade.
    margin_db = np.clip(expected_dbm[:, ~heard] - limit_dbm, 0, MOST_MARGIN_DB)
    silence = (-np.log1p(-MAX_RATE * rate[~heard]) * margin_db / noise.fade_db).sum(axis=1)
    # A deaf device misses many at once. Summing over a gamma-distributed deafness turns u into N ln(1 + u / N).
    shape = count + DEAFNESS
    return np.where(gains > 0, gains - shape * np.log1p(silence / shape), -np.inf)


def posterior(likelihood: Array, readings: int, prior: Array, noise: NoiseModel) -> Array:
    """P(x, b | scan) ∝ P(x) P(b) exp(L / T√n). The n readings share their errors, so L is tempered."""
    tempered = (likelihood - likelihood.max()) / (noise.temperature * np.sqrt(readings))
    joint: Array = prior * offset_prior(noise)[:, None] * np.exp(tempered)
    return joint / float(joint.sum())


def position(joint: Array, nodes_m: Array, width_m: float) -> Array:
    """The point nearest on average to the nodes: their geometric median, by Weiszfeld's iteration."""
    weights = joint.sum(axis=0)
    centre_m: Array = weights @ nodes_m
    for _ in range(50):
        apart_m = np.hypot(np.linalg.norm(nodes_m - centre_m, axis=1), SOFTNESS * width_m)
        centre_m = np.average(nodes_m, axis=0, weights=weights / apart_m)
    return centre_m
