"""What each command does. `options` are its parsed arguments; `settings` are the saved ones, as those override them."""

from __future__ import annotations

import json
import secrets
import socket
import ssl
import time
from argparse import Namespace
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import asdict, replace
from functools import cache
from getpass import getpass
from itertools import islice
from urllib.parse import urlsplit

from radiofix.station import agent
from radiofix.station.errors import OfflineError, StationError, printable, say
from radiofix.station.gnss import source_of
from radiofix.station.outbox import Outbox
from radiofix.station.radios import Attempt, Scanner
from radiofix.station.remote import Remote, server_url
from radiofix.station.scanners.common import Json
from radiofix.station.settings import Settings, home, private_file, save

_PATIENCE_S = 120  # Android's throttle allows four scans in this time
_FAILURES_IN_A_ROW = 3


def pair(options: Namespace, settings: Settings) -> None:
    url = server_url(options.url)
    if sum(map(bool, (options.code, options.user, options.key))) != 1:
        raise StationError("give the code that the server shows, or --user NAME, or --key")
    if url.startswith("http:") and urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"):
        say("Without https, others on the network can read this device's key and position.")
    private_file("settings.json")  # a code works once, so first make sure that the key can be kept
    old_key = settings.key if settings.server == url else ""
    name = options.name or socket.gethostname().partition(".")[0] or "station"
    settings = replace(settings, server=url, key="", name=name, ca=_certificates(options))
    if options.key:
        if not (key := getpass("Key: ").strip()).isascii() or not key.isprintable():
            raise StationError("that is not a key")
        settings = replace(settings, key=key)
        Remote(settings).call("/sites", expect="items", limit=1)
    else:
        code = options.code or _own_code(settings, options.user)
        paired = Remote(settings).call("/pair", {"code": code, "name": name, "old_key": old_key}, expect="key")
        settings = replace(settings, key=paired["key"], name=paired["name"])
        say(f"Paired with the account of {paired['user']}, as {settings.name}.")
    save(settings)
    if options.agent:
        agent.serve(settings)


def _certificates(options: Namespace) -> str:
    if not options.ca:
        return ""
    try:
        text: str = options.ca.read_text("ascii")
        ssl.create_default_context(cadata=text or "none")
    except (ssl.SSLError, ValueError):
        raise StationError(f"{options.ca} holds no PEM certificate") from None
    return text


def _own_code(settings: Settings, user: str) -> str:
    credentials = b64encode(f"{user}:{getpass(f'Password of {user}: ')}".encode()).decode()
    return str(Remote(settings, f"Basic {credentials}").call("/me/pairings", {}, expect="code")["code"])


def configure(options: Namespace, settings: Settings) -> None:
    if settings.gnss != "off":
        source_of(settings.gnss)
    save(settings)
    for name, value in asdict(settings).items():
        print(f"{name}: {'(set)' if value and name in ('key', 'ca') else value}")
    say(f"Kept in {home()}.")


def serve(options: Namespace, settings: Settings) -> None:
    agent.serve(settings)


def scan(options: Namespace, settings: Settings) -> None:
    count = None if options.continuous else options.scans
    with closing(Scanner(settings, moving=options.continuous)) as scanner:
        for each in _scans(scanner.attempts(by_gnss=True), count, settings, cache(say)):
            print(json.dumps(each), flush=True)


def locate(options: Namespace, settings: Settings) -> None:
    remote = Remote(settings)
    query = {"site": options.site, "device": settings.name, "follow": options.follow, "track": options.continuous}
    with closing(Scanner(settings, moving=options.continuous)) as scanner:
        scans = _scans(
            scanner.attempts(by_gnss=True), None if options.continuous else options.scans, settings, remote.report
        )
        if not options.continuous:
            burst = list(scans)
            fix = remote.call("/locate", {"scans": burst} if len(burst) > 1 else burst[0], expect="status", **query)
            print(json.dumps(fix) if options.json else _described(fix))
            raise SystemExit(0 if fix["status"] == "ok" else 3)
        for each in scans:
            try:
                fix = remote.call("/locate", each, expect="status", **query)
            except OfflineError as error:
                say(str(error))
            else:
                print(json.dumps(fix) if options.json else _described(fix), flush=True)


def _described(fix: Json) -> str:
    if fix["status"] != "ok":
        return printable(f"no fix: {fix['reason'].replace('_', ' ')}")
    at = fix["position"]
    parts = [fix.get("site"), at.get("building"), "floor" in at and f"floor {at['floor']}", at.get("place")]
    parts.append("x_m" in at and f"x {at['x_m']:.1f} m, y {at['y_m']:.1f} m")
    parts.append("lat" in at and f"{at['lat']:.6f}, {at['lon']:.6f}")
    parts.append("radius_m" in fix and f"within {fix['radius_m']:.1f} m")
    return printable(f"{', '.join(part for part in parts if part)} ({fix['source']})")


def survey(options: Namespace, settings: Settings) -> None:
    position = _position(options)
    if options.outdoors and settings.gnss == "off":
        settings = replace(settings, gnss="auto")
    count = options.scans or (None if options.outdoors else 5)
    # A report waits for the end: out of the network's reach, it would hold up the scanning.
    problems: list[str] = []

    @cache
    def warn(problem: str) -> None:
        say(problem)
        problems.append(problem)

    with closing(Outbox()) as outbox, closing(Scanner(settings)) as scanner:
        attempts = scanner.attempts(from_now=True, by_gnss=options.outdoors)
        if options.outdoors:
            say("Walk or ride at an even pace. Ctrl-C ends the survey.")
            attempts = (_placed(each, options.accuracy_m) for each in attempts)
        try:
            with suppress(KeyboardInterrupt):
                for taken, each in enumerate(_scans(attempts, count, settings, warn, patient=options.outdoors), 1):
                    each["position"] = {**each.get("position", {}), **position}
                    outbox.add(settings.server, options.site, each)
                    heard = ", ".join(
                        f"{len(each[radio])} {radio}" for radio in ("wifi", "ble", "cell") if radio in each
                    )
                    say(f"Scan {taken}{f' of {count}' if count else ''}: {heard}")
        finally:
            _hand_in(outbox, settings, problems)
        if any(refusal and site == options.site for site, _, refusal in outbox.summary()):
            raise StationError(f"the server has refused scans of {options.site}; see `radiofix-station queue`")


def _position(options: Namespace) -> Json:
    given = {name: getattr(options, name) for name in ("x_m", "y_m", "lat", "lon", "floor", "building", "place")}
    position = {name: value for name, value in given.items() if value is not None}
    coordinates = set(position) - {"floor", "building", "place"}
    allowed: list[set[str]] = [set()] if options.outdoors else [{"x_m", "y_m"}, {"lat", "lon"}]
    if coordinates not in allowed and (coordinates or not options.place):
        raise StationError("say where you are: --x and --y, or --lat and --lon, or --place, or else --outdoors")
    return position


def _placed(attempt: Attempt, worst_m: float) -> Attempt:
    """At its own satellite fix, or left out."""
    scan, problems = attempt.scan or {}, attempt.problems
    if "gnss" not in scan or not any(scan.get(radio) for radio in ("wifi", "ble", "cell")):
        return attempt._replace(scan=None)
    if scan["gnss"].get("accuracy_m", float("inf")) > worst_m:
        return Attempt(None, [*problems, f"scans are left out while the GNSS fix is not known to within {worst_m:g} m"])
    return attempt._replace(scan={**scan, "position": {name: scan["gnss"][name] for name in ("lat", "lon")}})


def _hand_in(outbox: Outbox, settings: Settings, problems: list[str]) -> None:
    try:
        remote = Remote(settings)
        for news in outbox.send(remote):
            say(news)
        for problem in problems:
            remote.log(problem)
    except StationError as error:
        say(str(error))
    _show_queue(outbox, say)
    if outbox.summary():
        say("`radiofix-station upload` sends what is queued.")


def upload(options: Namespace, settings: Settings) -> None:
    with closing(Outbox()) as outbox:
        for news in outbox.send(Remote(settings), everything=True):
            say(news)
        if outbox.summary():
            raise StationError("some scans stay queued; see `radiofix-station queue`")
    say("The queue is empty.")


def queue(options: Namespace, settings: Settings) -> None:
    if options.discard and options.export:
        raise StationError("--export first, and --discard once you have checked the result")
    with closing(Outbox()) as outbox:
        if options.discard:
            say(f"Discarded {outbox.discard(options.discard)} scans.")
        elif options.export:
            for line in outbox.lines(options.export):
                print(line)
        elif outbox.summary():
            _show_queue(outbox, print)
        else:
            say("The queue is empty.")


def _show_queue(outbox: Outbox, show: Callable[[str], object]) -> None:
    for site, count, refusal in outbox.summary():
        show(printable(f"{site}: {count} scans queued" + (f", refused; {refusal}" if refusal else "")))


def _scans(
    attempts: Iterator[Attempt], count: int | None, settings: Settings, warn: Callable[[str], object],
    *, patient: bool = False,
) -> Iterator[Json]:  # fmt: skip
    """One trace of so many scans, or without end. A counted one gives up if its scanner fails or stays stuck."""
    labels = {"trace": f"{settings.name[:200] or 'station'}-{secrets.token_hex(6)}"}
    labels.update({"device": settings.name} if settings.name else {})

    def fresh() -> Iterator[Json]:
        failures, last_s = 0, time.monotonic()
        for attempt in attempts:
            if attempt.scan:
                failures, last_s = 0, time.monotonic()
            failures += not (attempt.scan or attempt.repeat or patient)
            for problem in attempt.problems:
                warn(problem)
            if count and (failures >= _FAILURES_IN_A_ROW or time.monotonic() - last_s > _PATIENCE_S):
                raise StationError("nothing new was heard")
            if attempt.scan:
                yield {**labels, **attempt.scan}

    return islice(fresh(), count)
