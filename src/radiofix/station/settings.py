"""The station's settings and key, in a folder that only its user can read."""

from __future__ import annotations

import json
import os
import tempfile
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

from radiofix.station.errors import StationError

CHOICES = {
    "wifi": ("auto", "termux", "netsh", "nmcli", "iw", "off"),
    "cell": ("auto", "termux", "off"),
    "motion": ("auto", "termux", "off"),
    "ble": ("beacons", "all", "off"),
}
INTERVALS_S = 0.01, 86_400


@dataclass(frozen=True)
class Settings:
    server: str = ""
    key: str = field(default="", repr=False)
    name: str = ""
    ca: str = ""  # PEM certificates to trust in place of the system's
    wifi: str = "auto"
    interface: str = ""
    cell: str = "auto"
    ble: str = "off"
    gnss: str = "off"
    motion: str = "auto"
    interval_s: float = 1.0


def home() -> Path:
    if chosen := os.environ.get("RADIOFIX_STATION_HOME"):
        return Path(chosen)
    base = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_CONFIG_HOME")
    return Path(base or Path.home() / ".config", "radiofix-station")


def private_file(name: str) -> Path:
    home().mkdir(0o700, parents=True, exist_ok=True)
    path = home() / name
    if not path.exists():
        path.touch(0o600)
    return path


def load() -> Settings:
    path = home() / "settings.json"
    try:
        settings = Settings(**json.loads(path.read_bytes() or "{}"))
        for each in fields(settings):
            if isinstance(getattr(settings, each.name), str) != isinstance(each.default, str):
                raise TypeError(f"{each.name} has the wrong type")
        for name, choices in CHOICES.items():
            if getattr(settings, name) not in choices:
                raise ValueError(f"{name} is one of {', '.join(choices)}")
        if not INTERVALS_S[0] <= (settings.interval_s or 0) <= INTERVALS_S[1]:
            raise ValueError(f"interval_s is from {INTERVALS_S[0]} to {INTERVALS_S[1]}")
    except FileNotFoundError:
        return Settings()
    except (ValueError, TypeError) as error:
        raise StationError(f"{path} is damaged ({error}); mend it, or remove it and pair again") from None
    return settings


def save(settings: Settings) -> None:
    """Whole or not at all: a board may lose power at any moment."""
    path = private_file("settings.json")
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:  # only its owner can read it
        json.dump(asdict(settings), file, indent=2)
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
