"""What scanners share: their result, and running another program."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from typing import Any, NamedTuple

from radiofix.model.opt_out import opted_out
from radiofix.station.errors import StationError

Json = dict[str, Any]

MAC = r"(?:[0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}"
_PLACEHOLDERS = ("00:00:00:00:00:00", "02:00:00:00:00:00", "ff:ff:ff:ff:ff:ff")
_TIMEOUT_S = 30
SYSTEM_PATH = "/usr/sbin:/sbin"  # Debian keeps iw off an ordinary user's path


class Heard(NamedTuple):
    readings: list[Json]
    # Differs between two scans, and only then. Without it, a repeat is recognised by its levels.
    stamp: float | None = None
    # Read from a cache that tells no ages, so perhaps heard somewhere else.
    undated: bool = False
    # What to do if it keeps repeating itself.
    advice: str = ""


def reading(name: str, rssi_dbm: Any, **details: Any) -> list[Json]:
    """One reading, or none if it is a placeholder, has no real level, or its owner opted out."""
    withheld = opted_out(str(details.get("ssid")))
    if withheld or name in _PLACEHOLDERS or type(rssi_dbm) not in (int, float) or not -160 <= rssi_dbm < 0:
        return []
    known = {key: value for key, value in details.items() if value not in (None, "")}
    return [{"id": name, "rssi_dbm": round(rssi_dbm, 1), **known}]


def find(program: str) -> str | None:
    return shutil.which(program) or shutil.which(program, path=SYSTEM_PATH)


def run(program: str, *arguments: str, silence: str = "") -> str:
    """Its output, untranslated where the program allows. `silence` says why it may hang."""
    if not (path := find(program)):
        raise StationError(f"{program} is not installed")
    try:
        done = subprocess.run(
            [path, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_S,
            env={**os.environ, "LC_ALL": "C.UTF-8", "LANGUAGE": "C"},
            encoding="oem" if os.name == "nt" else "utf-8", errors="replace",
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        raise StationError(f"{program} gave no answer in {_TIMEOUT_S} s{silence}") from None
    except OSError as error:
        raise StationError(f"{program}: {error.strerror}") from None
    if done.returncode:
        raise StationError(f"{program} failed: {gist(done.stderr or done.stdout) or done.returncode}")
    return done.stdout


def run_termux(program: str, shape: type, *arguments: str, silence: str = "") -> Any:
    text = run(program, *arguments, silence=silence or "; is the Termux:API app installed?")
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if isinstance(value, dict) and (error := value.get("API_ERROR") or value.get("error")):
        raise StationError(f"{program} failed: {gist(str(error))}")
    if not isinstance(value, shape):
        raise StationError(f"{program} gave no result; Termux:API needs the location permission")
    return value


def gist(text: str) -> str:
    return re.sub(r"\s+", " ", text).strip()[:300]
