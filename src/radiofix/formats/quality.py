"""When a phone's own clock and fix are good enough to say when and where a reading was taken."""

EARLIEST_S = 10**9  # September 2001. A clock that was not set counts from 1970, 1980 or 2000.

# These follow Ichnaea and beaconDB.
WORST_FIX_M = {"wifi": 200.0, "ble": 100.0, "cell": 1000.0, "uwb": 100.0}
MAX_GAP_S = 30.0
MAX_TRAVEL_M = 150.0

POOR_FIX = "readings with a poor position fix"
STALE_FIX = "readings taken too long before or after their position fix"
