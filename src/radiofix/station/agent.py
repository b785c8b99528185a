"""Agent mode: wait until the server asks, then measure. The radios are used at no other time."""

from __future__ import annotations

import queue
import threading
import time
from contextlib import closing, suppress

from radiofix.station.errors import OfflineError, RefusedError, StationError, say
from radiofix.station.outbox import Outbox
from radiofix.station.radios import Attempt, Scanner, timestamp
from radiofix.station.remote import Remote
from radiofix.station.scanners.common import Json
from radiofix.station.settings import Settings

_WAIT_S = 20  # shorter than proxies let a request be idle
_HEARTBEAT_S = 2.0  # how soon a stop is noticed while nothing is heard
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.5, 15.0
_SCANS_AT_ONCE = 20


def serve(settings: Settings) -> None:
    """Until the station is unpaired."""
    remote, retry_s, connected = Remote(settings), _FIRST_RETRY_S, None
    with closing(Outbox()) as outbox:
        while True:
            try:
                order = remote.call("/station/order", expect="order", wait_s=_WAIT_S if connected else 0)["order"]
                if not connected:
                    say(f"{settings.name} is waiting for {remote.url} to ask for a measurement. Ctrl-C stops it.")
                connected, retry_s = True, _FIRST_RETRY_S
                if order:
                    _measure(remote, settings, order)
                else:
                    for news in outbox.send(remote):
                        say(news)
            except OfflineError as error:
                if connected is not False:
                    say(f"{error}; trying again")
                connected = False
                time.sleep(retry_s)
                retry_s = min(2 * retry_s, _LONGEST_RETRY_S)


def _measure(remote: Remote, settings: Settings, order: Json) -> None:
    """Scanning has its own thread, so that it goes on where the walk leaves the network's reach."""
    say("Asked for this device's position." if order["locate"] else "Asked to scan.")
    attempts: queue.Queue[Attempt | None] = queue.Queue()
    stop = threading.Event()
    threading.Thread(target=_scan, args=(settings, order, attempts, stop), daemon=True).start()
    pending: list[Json] = []
    problems: list[str] = []
    scanning, repeats, delivered = True, 0, 0
    try:
        while scanning or pending or problems:
            for attempt in _arrived(attempts, _HEARTBEAT_S if scanning and not pending else 0):
                scanning = attempt is not None
                if attempt:
                    pending += [attempt.scan] if attempt.scan else []
                    repeats += attempt.repeat
                    problems = attempt.problems
            batch = pending[:_SCANS_AT_ONCE]
            delivery = {"scans": batch, "repeats": repeats, "problem": "; ".join(problems)[:2000] or None}
            delivery["sent"] = timestamp(time.time())
            try:
                left = remote.call(f"/station/measurements/{order['id']}", delivery, expect="order")["order"]
            except OfflineError:
                time.sleep(_HEARTBEAT_S)
                continue
            del pending[: len(batch)]
            delivered += len(batch)
            while problems:
                remote.report(problems.pop())
            if not left:
                stop.set()
        say(f"Delivered {delivered} scans.")
    except RefusedError as error:
        if error.status == 401:
            raise
        remote.report(f"a measurement was given up; {error}")
        time.sleep(_HEARTBEAT_S)  # the same order may come again
    finally:
        stop.set()


def _arrived(attempts: queue.Queue[Attempt | None], wait_s: float) -> list[Attempt | None]:
    found = []
    with suppress(queue.Empty):
        found.append(attempts.get(timeout=wait_s))
        while True:
            found.append(attempts.get_nowait())
    return found


def _scan(settings: Settings, order: Json, attempts: queue.Queue[Attempt | None], stop: threading.Event) -> None:
    left, end_s = order["scans"], time.monotonic() + order["duration_s"]
    try:
        with closing(Scanner(settings, moving=True)) as scanner:
            for attempt in scanner.attempts(from_now=not order["locate"], by_gnss=order["locate"]):
                attempts.put(attempt)
                left -= attempt.scan is not None
                if not left or stop.is_set() or time.monotonic() > end_s:
                    break
    except Exception as error:  # an unattended agent must outlive its scanner, and say what happened
        attempts.put(Attempt(None, [str(error) if isinstance(error, StationError) else f"scanning failed: {error!r}"]))
        stop.wait(end_s - time.monotonic())
    finally:
        attempts.put(None)
