"""Why a scan has no fix, as a person would say it."""

from radiofix.model.scans import WEAKEST_DBM

REASONS = {
    "not_scanned": "The scan holds no list of Wi-Fi, cell or Bluetooth readings, and no satellite fix.",
    "nothing_heard": (
        f"The scan holds no usable reading. One is dropped if its level is not between {WEAKEST_DBM:g} and 0 dBm, "
        "if its network's name ends in _nomap, or if it is part of a burst and too old."
    ),
    "stale_gnss": "The scan holds only a satellite fix, and that is too old.",
    "unknown_transmitters": "None of the transmitters heard is in the map.",
    "stale_readings": "The readings of the transmitters that the map knows are too old.",
    "too_few_transmitters": "Too few of the transmitters heard can be used. The addresses of one router count once.",
    "outside_survey": "No surveyed spot hears the transmitters like this.",
    "ambiguous_site": "More than one site fits the scan, and none clearly best.",
}
