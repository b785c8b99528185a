"""All that is known about one transmitter beyond the survey."""

from collections.abc import Collection
from enum import StrEnum
from typing import Literal

import msgspec

from radiofix.model.fixes import Verdict
from radiofix.model.ids import Radio, text_key
from radiofix.model.structs import Position
from radiofix.radiomap.corrections import Corrections
from radiofix.radiomap.squares import NO_SQUARES
from radiofix.util.arrays import Array


class State(StrEnum):
    TRUSTED = "trusted"
    SUSPECT = "suspect"
    MOVED = "moved"
    RELEARNING = "relearning"
    MOBILE = "mobile"
    GONE = "gone"
    NEW = "new"
    IGNORED = "ignored"


Kind = Literal[
    "moved", "changed", "gone", "back", "power", "mobile", "learnt", "trust", "ignore", "forget", "relearn", "surveyed"
]

_VERDICTS = {
    State.MOVED: Verdict.MOVED,
    State.RELEARNING: Verdict.MOVED,
    State.MOBILE: Verdict.MOBILE,
    State.IGNORED: Verdict.IGNORED,
}


def _no_squares() -> Array:
    return NO_SQUARES


class Decision(msgspec.Struct, frozen=True):
    key: int
    kind: Kind
    state: State
    time_us: int


class Status(msgspec.Struct, eq=False, omit_defaults=True):
    """The store keeps these by their field names. Times are whole hours, so that they follow nobody."""

    key: int
    state: State = State.TRUSTED
    surveyed: bool = True
    id: str = ""
    ssid: str | None = None

    # From the operator.
    pinned: bool = False
    listed: bool = False  # ignored for the sake of the allow or deny list
    name: str | None = None
    group: str | None = None
    known_position: Position | None = None

    # What takes the place of its surveyed pattern: one that was learnt, or that of the transmitter with this key.
    pattern: Array = msgspec.field(default_factory=_no_squares)
    predecessor: int = 0
    offset_db: float = 0.0  # how much louder it is than its surveyed or inherited pattern

    first_seen_us: int | None = None
    last_seen_us: int | None = None
    moves: int = 0
    moved_us: tuple[int, ...] = ()  # the last few
    was: Array = msgspec.field(default_factory=_no_squares)  # one square: where it stood before its last move
    now: Array = msgspec.field(default_factory=_no_squares)

    # What traffic showed: the evidence against a surveyed or inherited pattern, or else what the next is learnt from.
    squares: Array = msgspec.field(default_factory=_no_squares)
    votes: dict[int, float] = {}  # on a shared site, each user's part of the evidence from far away
    unconfirmed: bool = False  # it seems changed, but to too few users

    @property
    def evidence(self) -> float:
        return float(self.squares["evidence"].sum())

    @property
    def verdict(self) -> Verdict:
        return _VERDICTS.get(self.state, Verdict.USED)

    @property
    def settled(self) -> bool:
        """Whether the monitor leaves it alone."""
        return self.pinned or self.state in (State.MOBILE, State.IGNORED)

    @property
    def free(self) -> bool:
        """Whether no surveyed pattern holds for it, so that traffic is all there is to learn from."""
        return len(self.pattern) > 0 or self.state not in (State.TRUSTED, State.SUSPECT, State.GONE)

    @property
    def claimed(self) -> bool:
        """Whether it holds something that the operator said."""
        return bool(self.name or self.group or self.known_position or self.pinned or self.state is State.IGNORED)

    @property
    def changed(self) -> bool:
        """Whether it is no longer where, or as, the survey found it."""
        replaced = len(self.pattern) > 0 or self.predecessor != 0
        return replaced or self.state in (State.MOVED, State.RELEARNING, State.GONE)

    @property
    def corrects(self) -> bool:
        """Whether locating needs to know of it."""
        return self.verdict != Verdict.USED or self.offset_db != 0 or self.changed

    @property
    def rule(self) -> "Status":
        """Only what locating needs."""
        state = {State.SUSPECT: State.TRUSTED, State.RELEARNING: State.MOVED}.get(self.state, self.state)
        names = ("group", "offset_db", "pattern", "predecessor")
        return Status(self.key, state, **{name: getattr(self, name) for name in names})

    def reset(self, state: State | None = None) -> None:
        """Drop what traffic showed. Its count of moves, and where it was, stay."""
        self.pattern, self.predecessor, self.offset_db = NO_SQUARES, 0, 0.0
        self.squares, self.votes, self.unconfirmed = NO_SQUARES, {}, False
        self.state = state or (State.TRUSTED if self.surveyed else State.NEW)


def corrections_of(statuses: Collection[Status]) -> dict[Radio, Corrections]:
    correcting = [each for each in statuses if each.corrects]
    groups = {each.key: text_key(each.group) for each in statuses if each.group}
    corrections = {}
    for radio in Radio:
        own = [each for each in correcting if radio.first_key <= each.key < radio.end_key]
        used = [each for each in own if each.verdict == Verdict.USED]
        if own or groups:
            corrections[radio] = Corrections(
                {each.key: each.verdict for each in own if each.verdict != Verdict.USED},
                {each.key: each.offset_db for each in used if each.offset_db},
                {each.key: each.pattern for each in used if len(each.pattern)},
                {each.key: each.predecessor for each in used if each.predecessor},
                {each.key for each in own if each.state is State.GONE},
                groups,
            )
    return corrections
