"""What is assumed of a site before anybody has measured it."""

from typing import NamedTuple


class Assumptions(NamedTuple):
    """`benchmarks/no_survey.py --only left-out` shows how they were chosen. A spacing is `ground.spacing_m`."""

    slope_db: float = 26.0  # for a tenfold distance
    floor_db: float = 20.0
    path_spacings: float = 0.35  # how far people stray from the lines between neighbouring transmitters
    walked_share: float = 0.25  # or between survey points, as a share of their spacing
    mounted_spacings: float = 0.8  # how far from either kind of line a transmitter that is not listed may stand
    sigma_db: float = 4.0  # of a reading about the map
    power_sd_db: float = 4.0  # between transmitters
    shadow_db: float = 6.0
    shadow_m: float = 20.0  # the distance over which shadowing is alike
    fading_db: float = 2.0  # what one spot does not share with the next


ASSUMED = Assumptions()
