"""`kernel` (Roos et al., 2002): a point's likelihood is the mean of a Gaussian kernel over its survey scans.

The answer is the posterior mean.
"""

from radiofix.estimators.classic.matcher import POSTERIOR
from radiofix.estimators.classic.neighbours import level_distance
from radiofix.estimators.classic.recipe import Recipe

_WIDTHS_DB = (8.0, 2.0, 3.0, 4.0, 6.0, 11.0, 16.0, 22.0, 32.0)

KERNEL = Recipe(level_distance, POSTERIOR, "scans at points", {"kernel_width_db": _WIDTHS_DB}, "kernel_width_db")
