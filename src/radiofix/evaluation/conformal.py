"""Split conformal prediction: how far the scores of held-out scans say that those of the next ones will reach.

Of n independent scores, the one of rank q (n + 1) exceeds a share q of those to come. With few scores that one is
erratic, so its neighbours are averaged in by Harrell and Davis's weights, which centre on the same rank:

    Q(q) = Σᵢ sᵢ [B(Fᵢ) - B(Fᵢ₋₁)],   B = the distribution function of Beta(q (n + 1), (1 - q) (n + 1))

where s is sorted and Fᵢ is the share of the scores up to sᵢ. Scores are logarithms. Each comes with the number of its
position, and they are in the order in which they were taken.
"""

import math

import numpy as np

from radiofix.util.arrays import Array, group_means

COVERAGE = 0.95
# From fewer independent scores than this, rank q (n + 1) lies beyond the highest.
_ENOUGH = COVERAGE / (1 - COVERAGE)
_LEAST = 0.01  # stands for a miss or a novelty of zero, which has no logarithm


def radius_scale(misses: Array, positions: Array) -> float:
    """The factor by which radii must grow to hold 95% of errors. `misses` are errors in units of their radius.

    A few scores can show that a radius is too small, but not that it is too large, so they shrink it only in part.
    """
    scores = np.log(np.maximum(misses, _LEAST))
    needed = _quantile(scores, positions, COVERAGE)
    return math.exp(needed if needed > 0 else needed * min(independent_count(scores, positions) / _ENOUGH, 1))


def novelty_limit(novelties: Array, positions: Array) -> float:
    """The novelty that 99% of ordinary scans stay under, and at least the map's own limit of 1.

    That lies beyond a short walk's highest score. In an exponential tail, each step that leaves a fifth as many
    scores beyond it is as long as the last: Q(0.99) - Q(0.95) = Q(0.95) - Q(0.75).
    """
    scores = np.log(np.maximum(novelties, _LEAST))
    return math.exp(max(2 * _quantile(scores, positions, 0.95) - _quantile(scores, positions, 0.75), 0))


def independent_count(scores: Array, positions: Array) -> float:
    """What these scores are worth. Those of one position count as one, and along a walk each resembles the last.

    For m positions whose mean scores have the correlation r with those before them, n = m (1 - r) / (1 + r).
    """
    _, firsts, numbers = np.unique(positions, return_index=True, return_inverse=True)
    means = group_means(numbers, scores)[np.argsort(firsts)]
    means -= means.mean()
    if not (power := float(means @ means)):
        return 1.0
    correlation = max(float(means[1:] @ means[:-1]) / power, 0.0)
    return max(len(means) * (1 - correlation) / (1 + correlation), 1.0)


def _quantile(scores: Array, positions: Array, share: float) -> float:
    """Of the scans or of the positions, whichever is higher: a long stand must neither be lost nor drown the rest."""
    from scipy.special import betainc  # SciPy is slow to import

    order, ranks = np.argsort(scores), independent_count(scores, positions) + 1

    def weighted(weights: Array) -> float:
        below = np.append(0, np.cumsum(weights[order]))
        return float(np.diff(betainc(share * ranks, (1 - share) * ranks, below / below[-1])) @ scores[order])

    return max(weighted(np.ones(len(scores))), weighted(1 / np.bincount(positions)[positions]))
