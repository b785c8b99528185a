"""A seeded radio simulator. Every scan that it makes carries `"extra": {"simulated": true}`.

>>> world = office(seed=1)
>>> survey = listen(world, grid(world.buildings[0], spacing_m=2, repeats=5), seed=2)
"""

from radiofix.evaluation.simulator.paths import drive, grid, joined, scattered, standing, streets, walks
from radiofix.evaluation.simulator.receiver import installed, listen
from radiofix.evaluation.simulator.world import Area, Building, World, office, town, transmitters

__all__ = [
    "Area", "Building", "World",
    "drive", "grid", "installed", "joined", "listen", "office", "scattered", "standing", "streets", "town",
    "transmitters", "walks",
]  # fmt: skip
