"""Who sent the traffic, as far as is needed to keep one user from deciding alone."""

from collections import Counter

import msgspec

from radiofix.model.scans import DAY_US

SECOND_USER_SCANS = 10.0  # so many recent scans from others make a site shared
HALF_LIFE_US = 3 * DAY_US
MOST_SCANS = 10_000.0  # which fade to the above in 30 days


class Senders(msgspec.Struct, frozen=True, omit_defaults=True):
    """Fading counts of the scans from the site's main user, who is known by one byte, and from all the others."""

    main: int | None = None
    own: float = 0.0
    others: float = 0.0
    day_us: int = 0

    @property
    def shared(self) -> bool:
        return min(self.own, self.others) >= SECOND_USER_SCANS

    def counting(self, users: list[int], time_us: int) -> "Senders":
        """With a scan more from each of these."""
        day_us = max(time_us // DAY_US * DAY_US, self.day_us)
        fading = 0.5 ** ((day_us - self.day_us) / HALF_LIFE_US)
        main, own, others = self.main, self.own * fading, self.others * fading
        for user, scans in Counter(user % 251 for user in users).items():
            if user != main and own < min(scans + others, SECOND_USER_SCANS) > others:
                main, own, others = user, 0.0, own + others  # whoever happened to come first does not stay the main one
            own, others = (own + scans, others) if user == main else (own, others + scans)
        return Senders(main, min(own, MOST_SCANS), min(others, MOST_SCANS), day_us)


def voice_of(key: int, user: int) -> int:
    """A byte for each user, different for each transmitter: enough to tell two apart, too little to name one."""
    return hash((key, user)) >> 16 & 0xFF
