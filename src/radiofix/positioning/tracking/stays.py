"""Which floor or room a device stays in, when single scans disagree.

A stay keeps a tally of the labels that its scans gave. A run of other labels ends it only as far as that tally makes
the run surprising (Page's cumulative sum), so a device on the border of two rooms keeps to one of them.
"""

import math

import numpy as np

from radiofix.util.arrays import Array
from radiofix.util.jit import kernel

_SLOTS = 4
_UNSEEN = 0.3  # votes granted to any label
_MOST_SURPRISE = 3.5  # so that one scan never ends a long stay
_INERTIA = 1.5  # the surprise needed grows by this times the logarithm of the stay's votes
_UNSURE = 8.0  # and by this times (1 - p)² for a scan of probability p: unsure scans stray while a device is still
_PASSING = 10.0  # votes after a change until a device no longer counts as on its way through
_CARRIED = 1.5  # votes that the last label keeps in the next stay, so that a step back is no surprise
_WALK_S = 30.0  # scans further apart than this need less: there was time to walk elsewhere
_REASSURANCE = 2.0  # surprise that one sure scan for the held label takes back
_MEMORY = 300.0  # votes
_UPSET = 1.5  # a rival with this many times the held label's votes takes over the stay
# People pass through rooms, and a device that is seen to move may be in any.
_ROOM_MARGIN, _PASSING_MARGIN = -0.7, -100.0

# A label is a pair of keys. Slot 0 holds the stay's own.
STAY = np.dtype(
    [
        ("outer", "i8", (_SLOTS,)),
        ("inner", "i8", (_SLOTS,)),
        ("votes", "f8", (_SLOTS,)),
        ("pending", "f8", (_SLOTS,)),  # votes since the doubt arose
        ("doubt", "f8"),
        ("doubted", "i8"),  # scans since it arose
        ("scans", "i8"),  # in the stay; 0 for no stay
        ("entered", "i8"),  # 1 if it began by ending another
    ]
)


@kernel
def hold_places(states: Array, steps: Array, answers: Array, smooth: bool, fixes: Array) -> None:
    """Let each fix vote for its own place, and give it that of its stay. Advances `states`."""
    held = np.empty(len(steps), np.int64)
    for at in range(len(steps)):
        step = steps[at]
        fix, place = fixes[step["row"]], states[step["track"]]["place"]
        vote = fix["place_probability"] if fix["place_probability"] > 0 else 1.0
        place["scans"] *= not step["new_floor"]
        if step["new_floor"] or step["on_floor"]:
            margin = _PASSING_MARGIN if answers[at]["moving"] else _ROOM_MARGIN
            observe(place, place["outer"][0], fix["place"], vote, step["interval_s"], margin)
        else:
            place["scans"] += 1  # a room on a floor that is not believed gets no vote
        if step["new_floor"]:
            place["scans"] = step["floor_scans"]
        held[at], step["place_share"], step["place_scans"] = place["inner"][0], share_of(place), place["scans"]
    # Smoothing gives every scan of a stay the place that the stay ended with.
    end = len(steps) - 1
    for at in range(len(steps) - 1, -1, -1):
        end = at if not smooth or end - at >= steps[end]["place_scans"] else end
        fix = fixes[steps[at]["row"]]
        if fix["place"] != held[end]:
            fix["place"], fix["place_probability"] = held[end], steps[end]["place_share"] if held[end] else np.nan


@kernel
def backdate_floors(steps: Array, fixes: Array) -> None:
    """Give every scan of a stay the floor that the stay ended with."""
    end = len(steps) - 1
    for at in range(len(steps) - 1, -1, -1):
        end = at if end - at >= steps[end]["floor_scans"] else end
        fix, last = fixes[steps[at]["row"]], fixes[steps[end]["row"]]
        if fix["building"] != last["building"] or fix["floor"] != last["floor"]:
            fix["floor_probability"] = last["floor_probability"]
        fix["building"], fix["floor"] = last["building"], last["floor"]


@kernel
def observe(stay: Array, outer: int, inner: int, vote: float, interval_s: float, margin: float) -> None:
    """Count a scan's label, with its probability as `vote`. `margin` adds to the surprise that ends the stay."""
    votes, pending = stay["votes"], stay["pending"]
    if not stay["scans"]:
        for slot in range(_SLOTS):
            stay["outer"][slot], stay["inner"][slot], votes[slot], pending[slot] = outer, inner, 0.0, 0.0
        stay["doubt"], stay["doubted"], stay["entered"] = 0, 0, 0
    slot, total = _slot_for(stay, outer, inner), _sum(votes)
    pending[slot] += vote
    stay["scans"] += 1
    stay["doubted"] += 1
    surprise = min(math.log((total + 1) / (votes[slot] + _UNSEEN)), _MOST_SURPRISE)
    stay["doubt"] += vote * (surprise if slot else -_REASSURANCE)
    settled = min(total / _PASSING, 1.0) if stay["entered"] and not votes[slot] else 1.0
    inertia = _INERTIA * math.log1p(total) + settled * _UNSURE * (1 - vote) ** 2
    needed = inertia + margin - math.log1p(interval_s / _WALK_S)
    ended = slot > 0 and stay["doubt"] > needed
    upset = slot > 0 and votes[slot] + pending[slot] > _UPSET * (votes[0] + pending[0] + 1)
    if ended:
        for each in range(_SLOTS):
            votes[each] = 0.0 if each else min(votes[0], _CARRIED)
        stay["scans"], stay["entered"] = stay["doubted"], 1
    if ended or upset or stay["doubt"] <= 0:
        _settle(stay, slot if ended or upset else 0)


@kernel
def share_of(stay: Array) -> float:
    """The held label's share of the votes."""
    return float((stay["votes"][0] + stay["pending"][0]) / (_sum(stay["votes"]) + _sum(stay["pending"])))


@kernel
def _sum(votes: Array) -> float:
    total = 0.0
    for slot in range(_SLOTS):
        total += votes[slot]
    return total


@kernel
def _slot_for(stay: Array, outer: int, inner: int) -> int:
    """A new label takes the slot of the weakest rival."""
    votes, pending, weakest = stay["votes"], stay["pending"], 1
    for slot in range(_SLOTS):
        if stay["outer"][slot] == outer and stay["inner"][slot] == inner:
            return slot
        if slot and votes[slot] + pending[slot] < votes[weakest] + pending[weakest]:
            weakest = slot
    stay["outer"][weakest], stay["inner"][weakest], votes[weakest], pending[weakest] = outer, inner, 0, 0
    return weakest


@kernel
def _settle(stay: Array, winner: int) -> None:
    outer, inner, votes, pending = stay["outer"], stay["inner"], stay["votes"], stay["pending"]
    kept = _MEMORY / max(_sum(votes), _MEMORY)
    for slot in range(_SLOTS):
        votes[slot], pending[slot] = kept * votes[slot] + pending[slot], 0
    outer[0], outer[winner] = outer[winner], outer[0]
    inner[0], inner[winner] = inner[winner], inner[0]
    votes[0], votes[winner] = votes[winner], votes[0]
    stay["doubt"], stay["doubted"] = 0, 0
