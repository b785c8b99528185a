"""Better fixes from a device's past. docs/tracking.md has the model, and `tracks.py` the order of its passes."""

from radiofix.positioning.tracking.offsets import Locate
from radiofix.positioning.tracking.tracks import Sites, StateError, follow, guiding, resume, step

__all__ = ["Locate", "Sites", "StateError", "follow", "guiding", "resume", "step"]
