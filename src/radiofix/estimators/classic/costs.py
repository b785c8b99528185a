"""What one transmitter heard on both sides adds to the distance between two fingerprints."""

import math

from radiofix.util.jit import kernel

EUCLIDEAN, MANHATTAN, SORENSEN, GAUSSIAN, OVERLAP, BHATTACHARYYA = range(6)


@kernel
def pair_cost(
    kind: int, level_a: float, sd_a: float, weight_a: float, level_b: float, sd_b: float, weight_b: float
) -> float:
    """Side a is the query and side b the reference point."""
    difference = level_a - level_b
    if kind == EUCLIDEAN:
        return difference * difference
    if kind in (MANHATTAN, SORENSEN):
        return abs(difference)
    if kind == GAUSSIAN:  # weight_b holds the terms that do not depend on the query
        return weight_a * ((difference / sd_b) ** 2 / 2 + weight_b)
    if kind == OVERLAP:
        return (1 - overlap(level_a, sd_a, level_b, sd_b)) * (weight_a + weight_b) / 2
    return bhattacharyya_distance(level_a, sd_a, level_b, sd_b) * (weight_a + weight_b) / 2


@kernel
def overlap(mean_a: float, sd_a: float, mean_b: float, sd_b: float) -> float:
    """The area under the lower of two Gaussian densities."""
    gap = abs(mean_a - mean_b)
    narrow, wide = min(sd_a, sd_b), max(sd_a, sd_b)
    if wide - narrow < 1e-6 * wide:
        return math.erfc(gap / (math.sqrt(8) * wide))
    # With the narrow one at 0, it is the higher of the two between the points where they cross.
    variances = wide**2 - narrow**2
    half = narrow * wide * math.sqrt(gap**2 + 2 * variances * math.log(wide / narrow)) / variances
    middle = -gap * narrow**2 / variances
    low, high = middle - half, middle + half
    return 1 - _mass(low, high, narrow) + _mass(low - gap, high - gap, wide)


@kernel
def _mass(low: float, high: float, sd: float) -> float:
    return (math.erf(high / (math.sqrt(2) * sd)) - math.erf(low / (math.sqrt(2) * sd))) / 2


@kernel
def bhattacharyya_distance(mean_a: float, sd_a: float, mean_b: float, sd_b: float) -> float:
    """Equation 4 of Liang et al., for two Gaussians."""
    variances = sd_a**2 + sd_b**2
    shape = 0.0 if sd_a == sd_b else math.log(variances / (2 * sd_a * sd_b)) / 2
    return (mean_a - mean_b) ** 2 / (4 * variances) + shape
