"""Better fixes from a device's past: a motion model for coordinates, and stays for floors and rooms."""

from radiofix.positioning.tracking.offsets import Locate
from radiofix.positioning.tracking.tracks import Sites, StateError, follow, guiding, resume, step

__all__ = ["Locate", "Sites", "StateError", "follow", "guiding", "resume", "step"]
