"""The arguments of `radiofix-station`."""

from __future__ import annotations

import io
import os
import signal
import sqlite3
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from radiofix.station import commands, settings
from radiofix.station.errors import StationError, say

_SAVED = ("wifi", "interface", "cell", "ble", "gnss", "motion", "interval_s")


def _number(low: float, high: float, kind: type = float) -> Callable[[str], float]:
    def number(text: str) -> float:
        value: float = kind(text)
        if not low <= value <= high:
            raise ArgumentTypeError(f"must be from {low:g} to {high:g}")
        return value

    return number


def _label(text: str) -> str:
    if not (text.strip() and len(text) <= 256 and text.isprintable()):
        raise ArgumentTypeError("must be 1 to 256 printable characters")
    return text.strip()


def _site(text: str) -> str:
    if "/" in text:
        raise ArgumentTypeError("a site's name has no /")
    return _label(text)


def _radio_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("radios (`configure` and `pair` save these)").add_argument
    add("--wifi", choices=settings.CHOICES["wifi"], help="default: the first that is installed")
    add("--interface", help="the Wi-Fi adapter, if there are several")
    add("--cell", choices=settings.CHOICES["cell"], help="default: Termux, if it is installed")
    add("--ble", choices=settings.CHOICES["ble"], help="needs the package bleak; default: off")
    add("--gnss", metavar="SOURCE", help="off (default), auto, termux, gpsd[:HOST[:PORT]] or nmea:PORT[@BAUD]")
    add("--motion", choices=settings.CHOICES["motion"], help="the phone's steps; default: Termux, if it is installed")
    add(
        "--interval",
        dest="interval_s",
        type=_number(*settings.INTERVALS_S),
        metavar="SECONDS",
        help="between scans; default: 1",
    )


def parser() -> ArgumentParser:
    root = ArgumentParser(prog="radiofix-station", description="Scan, survey and locate this device with radiofix.")
    choices = root.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, run: Callable[..., None], summary: str, *, radios: bool = True) -> Callable[..., object]:
        added = choices.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.set_defaults(run=run)
        if radios:
            _radio_options(added)
        return added.add_argument

    count, metres = _number(1, 1000, int), _number(-1e8, 1e8)

    add = command("pair", commands.pair, "Connect this device to an account on a server.")
    add("url", metavar="URL")
    add("code", metavar="CODE", nargs="?", help="as the server shows it")
    add("--user", type=_label, help="instead of a code: ask for this user's password")
    add("--key", action="store_true", help="instead of a code: ask for an API key; not for agent mode")
    add("--name", type=_label, help="default: this device's host name")
    add("--ca", type=Path, metavar="FILE", help="the PEM certificate to trust, for a server with its own")
    add("--agent", action="store_true", help="then stay in agent mode")

    command("agent", commands.serve, "Measure whenever the server asks.")

    add = command("scan", commands.scan, "Print scans as JSON Lines. Needs no server.")
    add("--scans", type=count, default=1, help="default: 1")
    add("--continuous", action="store_true", help="until Ctrl-C")

    add = command("locate", commands.locate, "Ask the server where this device is.")
    add("--site", type=_label, help="default: the one that fits best")
    add("--scans", type=count, default=1, help="pool so many into one fix; default: 1")
    add("--continuous", action="store_true", help="a tracked fix for each scan, until Ctrl-C")
    add("--follow", action="store_true", help="make the fix this device's latest position on the server")
    add("--json", action="store_true", help="print each fix as JSON")

    add = command("survey", commands.survey, "Add scans of a point, a room or an outdoor route to a site.")
    add("site", metavar="SITE", type=_site)
    add("--x", dest="x_m", type=metres, metavar="METRES")
    add("--y", dest="y_m", type=metres, metavar="METRES")
    add("--lat", type=_number(-90, 90), metavar="DEGREES")
    add("--lon", type=_number(-180, 180), metavar="DEGREES")
    for label in ("--place", "--floor", "--building"):
        add(label, type=_label, metavar="NAME")
    add("--outdoors", action="store_true", help="take positions from GNSS, until Ctrl-C")
    add(
        "--accuracy",
        dest="accuracy_m",
        type=_number(0.1, 1000),
        default=50,
        metavar="METRES",
        help="the worst fix to use; default: 50",
    )
    add("--scans", type=count, help="default: 5, or no limit outdoors")

    command("upload", commands.upload, "Send every queued survey scan to the server.", radios=False)

    add = command("queue", commands.queue, "Show the survey scans that the server does not have yet.", radios=False)
    add("--export", metavar="SITE", type=_label, help="print this site's as JSON Lines")
    add("--discard", metavar="SITE", type=_label, help="delete this site's")

    command("configure", commands.configure, "Show the settings, and save any that are given.")
    return root


def main(arguments: Sequence[str] | None = None) -> None:
    options = parser().parse_args(arguments)
    given = {name: value for name in _SAVED if (value := getattr(options, name, None)) is not None}
    if arguments is None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a board's locale may lack a place's letters
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # a survey is handed in as after Ctrl-C
    try:
        options.run(options, replace(settings.load(), **given))
    except KeyboardInterrupt:
        pass
    except BrokenPipeError:  # the reader has what it wanted; keep Python from flushing again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (StationError, OSError, sqlite3.Error) as error:
        say(f"radiofix-station: {error}")
        raise SystemExit(1) from None
