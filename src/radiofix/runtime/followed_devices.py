"""Followed devices: whose they are, and each one's track from one request to the next."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from cachetools import TTLCache

from radiofix.errors import ForbiddenError, InputError, NotFoundError
from radiofix.model.fixes import Fixes
from radiofix.positioning.tracking import Locate, Sites, StateError, resume
from radiofix.service.access.callers import Caller
from radiofix.service.devices import LATEST_LIFETIME_S

UNNAMED_DEVICE = "default"
_TRACKS = 100_000


# Its place in a batch, the device that it names, and its trace.
Query = tuple[int, str | None, int]


class Followed(NamedTuple):
    device: str
    asset_id: int | None
    tracker: str | None  # names its state; None if the caller may not carry a track on
    which: list[int]  # its queries


def followed_devices(
    caller: Caller, assets: Mapping[str, int], queries: Iterable[Query], device: str | None, *, insist: bool
) -> list[Followed]:
    """A person's devices are always their own, and a gateway's are assets: no name can reach someone else's.

    Unless `insist`, queries that name no device, or no asset, are left out.
    """
    if caller.device and device not in (None, caller.device):
        raise ForbiddenError(f"this key speaks only for {caller.device} - at `device`")
    groups: dict[tuple[str | None, int], list[int]] = {}
    for at, name, trace in queries:
        groups.setdefault((caller.device or device or name, trace), []).append(at)
    followed = []
    # What a key learns from a track must come from sites that it may use.
    limits = "" if caller.site_ids is None else sorted(caller.site_ids)
    for (name, trace), which in groups.items():
        if caller.gateway:
            if name and (asset_id := assets.get(name)):
                followed.append(Followed(name, asset_id, f"asset/{asset_id}/{trace}/{limits}", which))
            elif insist:
                raise NotFoundError(f"a gateway follows enrolled assets, and none is named {name!r} - at `device`")
        elif name := name or (UNNAMED_DEVICE if insist else None):
            if not name.isprintable() or len(name) > 256 or name in (".", ".."):  # no browser puts those in a path
                raise InputError("a followed device needs a printable name, other than . or .. - at `device`")
            # A tracker remembers where the device was, so it serves only callers who may know that.
            tracker = f"{caller.user_id}/{caller.epoch}/{caller.forgotten_us(name)}/{name}/{trace}/{limits}"
            followed.append(Followed(name, None, tracker if "follow" in caller.scopes else None, which))
    return followed


class Trackers:
    """Each state is stamped with the time of the request that left it so. Thread-safe."""

    def __init__(self) -> None:
        self._states: TTLCache[str, tuple[int, bytes]] = TTLCache(_TRACKS, LATEST_LIFETIME_S)
        self._lock = threading.Lock()

    def keep(self, tracker: str, stamp_us: int, state: bytes) -> None:
        with self._lock:
            if stamp_us > self._states.get(tracker, (0,))[0]:
                self._states[tracker] = stamp_us, state

    def expire(self) -> None:
        with self._lock:
            self._states.expire()

    def advance(
        self, found: Fixes, followed: Sequence[Followed], now_us: int, sites: Sites, locate: Locate
    ) -> tuple[Fixes, dict[str, bytes]]:
        """The tracked fixes, and the new states. Queries that are not followed are tracked within this call."""
        rows, numbers = found.queries.rows.copy(), dict[str | int, int]()
        devices, traces = rows["device"].tolist(), rows["trace"].tolist()
        for each in followed:  # several requests may carry on one track
            number = numbers.setdefault(each.tracker or each.which[0], len(numbers) + 1)
            for at in each.which:
                devices[at], traces[at] = number, 0
        rows["device"], rows["trace"] = devices, traces
        tracks = {tracker: (number, 0) for tracker, number in numbers.items() if isinstance(tracker, str)}
        with self._lock:
            states = {track: kept[1] for tracker, track in tracks.items() if (kept := self._states.get(tracker))}
        found = replace(found, queries=replace(found.queries, rows=rows))
        try:
            tracked, changed = resume(found, states, sites, locate)
        except StateError:  # left by a server of another version
            tracked, changed = resume(found, {}, sites, locate)
        new = {tracker: changed[track] for tracker, track in tracks.items()}
        for tracker, state in new.items():
            self.keep(tracker, now_us, state)
        return tracked, new
