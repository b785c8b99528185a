"""How likely a reading is at a spot, and how much a set of scans says for one hypothesis against another.

Levels are heights: decibels above the tile's quiet level, less the device's offset. Where a pattern expects the
height m with the chance p, a scan that reports nothing below the height c finds

    a reading y:   (1 − ε) · p · t₄((y − m) / σ) / σ        +  ε / (2 · span)
    silence:       (1 − ε) · (1 − p · P(t₄ > (c − m) / σ))  +  ε / 2

t₄ is Student's distribution with four degrees of freedom, and ε the share of stray readings. A measured range r is one
more factor, where the pattern expects d. It is relative to g, the spread of all that transmitter's recent ranges:

    (1 − ε) · t₄((r − d) / s) / s / g(r)  +  ε
"""

import math
from typing import Any

import numpy as np

from radiofix.util.arrays import Array
from radiofix.util.jit import finite_kernel

NOISE_DB = 4.0  # σ, where the map's own does not apply
STRAY = 0.03  # ε
SPAN_DB = 50.0  # over which a stray reading is spread
# Devices differ most in what they hear faintly. So a transmitter that is seldom heard counts as a faint one, and
# a faint one as heard now and then: no verdict rests on the fringe.
FRINGE_RATE = 0.3
FRINGE_DB = 8.0
UNHEARD_DB = -FRINGE_DB  # the height of a transmitter where it is never heard

# Scans from one square share their fading, and at any one square the map may simply be wrong.
CORRELATION = 0.3
MOST_A_SQUARE = 1.8  # nats: as if the map were wrong at one square in seven
CHANGE_COST = 4.0  # nats: the prior odds against any one change are 55 to 1

_F: Any = np.float32


def softened(rate: Array, height_db: Array) -> tuple[Array, Array]:
    """A pattern's m and p."""
    steady = np.minimum(rate / FRINGE_RATE, 1)
    chance = np.clip(rate, FRINGE_RATE, 1 - FRINGE_RATE / 3)
    return (steady * height_db + (1 - steady) * UNHEARD_DB).astype(_F), chance.astype(_F)


@finite_kernel
def density(miss: float, noise: float) -> float:
    """t₄(miss / noise) / noise"""
    v = _F(1) / (_F(1) + miss * miss / (_F(4) * noise * noise))
    return _F(3 / 8) * v * v * math.sqrt(v) / noise  # type: ignore[no-any-return]


@finite_kernel
def likelihood(height: float, cutoff: float, mean: float, chance: float, noise: float) -> float:
    """A height below the cutoff is silence."""
    if height < cutoff:
        z = (cutoff - mean) / noise
        u = z / math.sqrt(_F(4) + z * z)
        louder = _F(0.5) - _F(0.75) * u * (_F(1) - u * u / _F(3))
        return _F(1 - STRAY) * (_F(1) - chance * louder) + _F(STRAY / 2)  # type: ignore[no-any-return]
    found: float = _F(1 - STRAY) * chance * density(height - mean, noise) + _F(STRAY / 2 / SPAN_DB)
    return found


@finite_kernel
def likelihoods(heights: Array, cutoffs: Array, squares: Array, means: Array, chances: Array, noises: Array) -> Array:
    """[transmitter, scan], for scans in these squares and patterns that are given by [transmitter, square]."""
    found = np.empty(heights.shape, np.float32)
    for row in range(len(heights)):
        for scan, at in enumerate(squares):
            expected = means[row, at], chances[row, at], noises[row, at]
            found[row, scan] = likelihood(heights[row, scan], cutoffs[scan], *expected)
    return found


def worth(counts: Array) -> Array:
    """The weight of each of so many scans from one square: n of them are worth n / (1 + correlation × (n − 1))."""
    weights: Array = (1 / (1 + CORRELATION * (counts - 1))).astype(_F)
    return weights


def capped(ratios: Array) -> Array:
    """What the log-likelihood ratios of whole squares count for."""
    counted: Array = MOST_A_SQUARE * np.tanh(ratios / MOST_A_SQUARE)
    return counted
