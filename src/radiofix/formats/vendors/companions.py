"""Which files go with a file of levels, as `trn01crd.csv` goes with `trn01rss.csv`."""

import re
from collections.abc import Callable, Sequence

_WORDS = {"crd": "position", "coordinates": "position", "tms": "time", "date": "time", "device": "device", "ids": "ids"}
_LEVELS = re.compile(r"(.*)(rss)([^/\\]*)", re.IGNORECASE | re.DOTALL)


def companions_of(name: str, exists: Callable[[str], bool]) -> dict[str, str]:
    """Their names, by what they hold."""
    if not (match := _LEVELS.fullmatch(name)):
        return {}
    spell = str.upper if match[2].isupper() else str.capitalize if match[2].istitle() else str.lower
    names = ((role, f"{match[1]}{spell(word)}{match[3]}") for word, role in _WORDS.items())
    found = {role: other for role, other in names if exists(other)}
    return found if "position" in found else {}


def without_companions(names: Sequence[str]) -> list[str]:
    """For a list such as `trn01*.csv` gives."""
    present = set(names)
    taken = {other for name in names for other in companions_of(name, present.__contains__).values()}
    return [name for name in names if name not in taken]
