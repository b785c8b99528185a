"""Text becomes a 63-bit key that is the same in every process, so that columns hold only numbers.

The top three bits say what a key names. Sorting readings by key therefore groups them by radio.
"""

import hashlib
import re
from collections.abc import Callable
from enum import Enum
from functools import lru_cache

from radiofix.model.opt_out import opted_out

KIND_SHIFT = 60
NO_TEXT = 0
# Makers derive a router's further addresses by changing the first octet or counting in the last digit.
# Those twelve bits end a MAC's key, so the keys of such a family are equal above them, and sort together.
FAMILY_BITS = 12

# "gsm" also stands for any cell that does not name its technology.
KINDS = ("text", "wifi", "ble", "gsm", "wcdma", "lte", "nr", "uwb")
_TECHNOLOGIES = KINDS[3:7]
_MAC = re.compile(r"[0-9a-f]{2}([:-]?)(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}|[0-9a-f]{2}(?:\.?[0-9a-f]{2}){5}")
_PADDING = re.compile(r"(?<=:)0+(?=\d+(?::|$))")  # a network is often written as 231:01
_CACHED_IDS = 1 << 17


class Radio(Enum):
    """A kind of transmitter with a radio map of its own, in the order of their keys."""

    WIFI = "wifi", 1, 2
    BLE = "ble", 2, 3
    CELL = "cell", 3, 7
    UWB = "uwb", 7, 8

    def __init__(self, label: str, first_kind: int, end_kind: int) -> None:
        self.label = label
        self.bit = 1 << (first_kind - 1)
        self.first_key = first_kind << KIND_SHIFT
        self.end_key = min(end_kind << KIND_SHIFT, 2**63 - 1)

    __hash__ = object.__hash__  # an Enum's own runs in Python, and radios are keys on the path of every fix

    @classmethod
    def of_key(cls, key: int) -> "Radio":
        return next(radio for radio in cls if radio.first_key <= key < radio.end_key)

    @classmethod
    def named(cls, label: str) -> "Radio":
        return cls[label.upper()]


def _key(kind: str, text: str) -> int:
    digest = int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())
    return KINDS.index(kind) << KIND_SHIFT | digest >> (64 - KIND_SHIFT)


def text_key(text: str) -> int:
    return _key("text", text)


def _identify(radio: Radio, spelling: str) -> tuple[int, str]:
    name = "" if opted_out(spelling) else spelling.strip()  # home-made surveys may use a network's name as its id
    lower = name.lower()
    if radio is Radio.CELL:
        technology = lower.partition(":")[0]
        if technology in _TECHNOLOGIES:
            lower = _PADDING.sub("", lower)
            return _key(technology, lower), lower
        return _key("gsm", name), name
    if not _MAC.fullmatch(lower):
        return _key(radio.label, name), name
    octets = bytes.fromhex(re.sub("[:.-]", "", lower))
    mac = octets.hex(":")
    family = _key(radio.label, mac[2:-1]) >> FAMILY_BITS
    # Twelve bare digits may as well be a serial number, so they are shown as they were written.
    return family << FAMILY_BITS | octets[0] << 4 | octets[-1] & 15, name if len(name) == 2 * len(octets) else mac


def _identifier(radio: Radio) -> Callable[[str], tuple[int, str]]:
    return lru_cache(_CACHED_IDS)(lambda spelling: _identify(radio, spelling))


# For each radio: an id as written -> its key and the name to show. Spellings of one MAC share a key.
# An id that must not be used has an empty name.
IDENTIFY = {radio: _identifier(radio) for radio in Radio}
