"""Rules about assets, as they appear in JSON."""

from typing import Annotated, Literal

from msgspec import Meta

from radiofix.model.structs import Record
from radiofix.schemas.accounts import DeviceName, Name
from radiofix.schemas.plans import Title

Condition = Literal["entered", "left", "stayed", "too_few", "too_many", "not_heard"]

# The number that each condition takes.
_NUMBERS = {"stayed": "duration_s", "not_heard": "duration_s", "too_few": "count", "too_many": "count"}


class NewRule(Record, frozen=True):
    """It watches the assets that are shared with you. `site`, `place`, `kind` and `asset` each narrow that."""

    name: Title
    when: Condition
    site: Name | None = None
    place: Title | None = None
    kind: Title | None = None
    asset: DeviceName | None = None
    duration_s: Annotated[int, Meta(ge=1, le=366 * 86_400, description="For `stayed` and `not_heard`.")] | None = None
    count: Annotated[int, Meta(ge=0, le=10**6, description="Fewer, or more, than this set it off.")] | None = None

    def __post_init__(self) -> None:
        number = _NUMBERS.get(self.when)
        for name in ("duration_s", "count"):
            if (name == number) == (getattr(self, name) is None):
                raise ValueError(
                    f"a rule for {self.when} {'needs' if name == number else 'takes no'} `{name}` - at `{name}`"
                )
        if self.when == "too_few" and not self.count:
            raise ValueError("there are never fewer than 0; give a `count` of 1 or more - at `count`")
        if number == "count" and not self.place:
            raise ValueError(f"a rule for {self.when} needs a place - at `place`")
        if self.when == "not_heard" and self.place:
            raise ValueError("a rule for not_heard takes no place, since silence ends a visit - at `place`")
        if self.place and not self.site:
            raise ValueError("a rule for a place needs its site - at `site`")


class Rule(NewRule, frozen=True, kw_only=True):
    """`alerts` counts its occurrences that still last."""

    id: int
    alerts: int
