"""Reads the monitor's records as databases and site archives of format version 1 hold them."""

from typing import Any

import numpy as np

from radiofix.monitor.voices import MOST_SCANS
from radiofix.radiomap.squares import SQUARE

Record = dict[str, Any]

_SQUARE = np.dtype(
    [
        *(
            (name, "<f8" if name in ("east", "north") else "<i8")
            for name in ("name", "east", "north", "building", "floor", "room")
        ),
        *((name, "<f4") for name in ("scans", "rate", "rssi_dbm")),
        ("unused", "V20"),
    ]
)
_KEPT = (
    "key", "state", "surveyed", "id", "ssid", "pinned", "listed", "name", "group", "known_position", "offset_db",
    "first_seen_us", "last_seen_us", "moves", "moved_us",
)  # fmt: skip
_HEALTH_KEPT = ("believed", "doubted", "alerted", "reviewed_import", "observed", "allow", "deny", "allowing")


def status_from(old: Record) -> Record:
    """Locating goes on with the same pattern and offset."""
    new = {name: old[name] for name in _KEPT if name in old}
    new |= {name: _squares(old[name]) for name in ("was", "now") if name in old}
    state, predecessor = old.get("state", "trusted"), old.get("predecessor", 0)
    against = {"squares": _squares(old.get("evidence", b""), max(old.get("score", 0.0), 0.0))}
    if state == "gone":
        return new | against
    if predecessor:
        new["offset_db"] = old.get("offset_db", 0.0) + old.get("louder_db", 0.0)
        return new if predecessor == old["key"] else new | {"predecessor": predecessor}
    if old.get("pattern") or state not in ("trusted", "suspect"):
        return new | {"pattern": _squares(old.get("pattern", b"")), "squares": _squares(old.get("learnt", b""))}
    return new | against


def health_from(old: Record) -> Record:
    """A site that lately had two users stays shared for the 30 days that it would have."""
    new = {name: old[name] for name in _HEALTH_KEPT if name in old}
    if old.get("shared_us") is not None:
        new["senders"] = {"main": old.get("user"), "own": MOST_SCANS, "others": MOST_SCANS, "day_us": old["shared_us"]}
    return new


def _squares(data: bytes, evidence: float = 0.0) -> bytes:
    old = np.frombuffer(data, _SQUARE)
    squares = np.zeros(len(old), SQUARE)
    for name in (_SQUARE.names or ())[:-1]:
        squares[name] = old[name]
    squares["scans"] **= 0.5  # they were counted as if they were independent
    squares["evidence"] = evidence / max(len(old), 1)
    return squares.tobytes()
