"""What whoever starts a server can choose. Every process of the server gets a copy."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from radiofix.runtime.mqtt_broker import Broker

if TYPE_CHECKING:
    from radiofix.service import Database
    from radiofix.service.access.authentication import Authenticator


@dataclass(frozen=True, kw_only=True)
class Settings:
    database: str | None = None
    # Requests, or scans to locate, for each account in each worker. The burst lets a day's backlog through at once.
    rate_per_s: float = 1000.0
    burst: float = 500_000.0
    gateway_rate_per_s: float = 10_000.0
    # How long known callers are still answered from loaded maps when the database cannot be reached.
    grace_s: float = 60.0
    # Networks that webhooks may reach although they are not public.
    webhook_networks: tuple[str, ...] = ()
    # Where the workers share their tiles. `serve` makes it.
    tile_folder: Path | None = None
    broker: Broker | None = None
    access_log: bool = False
    demo: bool = False  # pages say that the data is simulated, and show the demo's controls
    monitor: bool = True  # whether the monitor sees located scans
    authenticator: "Callable[[Database], Authenticator] | None" = None
