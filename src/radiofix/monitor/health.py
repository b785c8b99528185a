"""What the monitor keeps about a site as a whole."""

import math
import re
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache

import msgspec

from radiofix.model.ids import IDENTIFY, Radio
from radiofix.monitor.status import State, Status
from radiofix.monitor.voices import Senders

_HEALTH_SCANS = 200.0
_DOUBTED_SHARE, _LEAST_DOUBTED = 0.2, 20.0
_CHANGED_SHARE, _LEAST_CHANGED = 1 / 3, 3


class SiteHealth(msgspec.Struct, omit_defaults=True):
    """The store keeps these by their field names."""

    # Fading counts of the scans that fitted the map, and of those that heard much of it and did not.
    believed: float = 0.0
    doubted: float = 0.0
    alerted: bool = False
    senders: Senders = Senders()
    reviewed_import: int = 0
    awaited_imports: tuple[int, ...] = ()  # not reviewed yet, since a later one appeared before them
    screened_scan: int = 0
    observed: tuple[int, ...] = ()  # a checksum of each file that was lately observed
    # Patterns of ids and network names. The allow list binds the radios in which it names something surveyed.
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    allowing: tuple[str, ...] = ()

    def count(self, believed: int, doubted: int) -> None:
        fading = math.exp(-(believed + doubted) / _HEALTH_SCANS)
        self.believed, self.doubted = self.believed * fading + believed, self.doubted * fading + doubted

    def admits(self, radio: Radio, name: str, ssid: str | None) -> bool:
        allowed = radio.label not in self.allowing or matches(self.allow, radio, name, ssid)
        return allowed and not matches(self.deny, radio, name, ssid)

    def alarm(self, statuses: Iterable[Status]) -> str | None:
        """Why the site needs a new survey, if it does."""
        # It takes less to keep an alert than to raise one.
        if self.doubted > _LEAST_DOUBTED and self.doubted > (self.believed + self.doubted) * _DOUBTED_SHARE / (
            1 + self.alerted
        ):
            return "a fifth or more of recent scans do not fit the map"
        changed = [each.changed for each in statuses if each.surveyed and (each.changed or each.last_seen_us)]
        if sum(changed) >= max(_LEAST_CHANGED, _CHANGED_SHARE * len(changed)):
            return "a third or more of the surveyed transmitters have moved or gone"
        return None


def matches(patterns: tuple[str, ...], radio: Radio, name: str, ssid: str | None) -> bool:
    """A pattern is an id in any spelling, or a network name, with `*` and `?` as wildcards. Case does not matter."""
    keys, plain, wild = _compiled(patterns, radio)
    names = [each.lower() for each in (name, ssid) if each]
    return IDENTIFY[radio](name)[0] in keys or any(each in plain or wild.match(each) for each in names)


@lru_cache(64)
def _compiled(patterns: tuple[str, ...], radio: Radio) -> tuple[set[int], set[str], re.Pattern[str]]:
    lowered = {each.lower() for each in patterns}
    wild = [translate(each.replace("[", "[[]")) for each in lowered if "*" in each or "?" in each]
    return {IDENTIFY[radio](each)[0] for each in patterns}, lowered, re.compile("|".join(wild) or "(?!)")


def apply_lists(status: Status, admitted: bool) -> bool:
    """True if that changed anything. The operator's word on one transmitter comes before the lists."""
    if status.pinned or status.listed != admitted or (status.state is State.IGNORED and not status.listed):
        return False
    status.reset(State.IGNORED if not admitted else None)
    status.listed = not admitted
    return True
