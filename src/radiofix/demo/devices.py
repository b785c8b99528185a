"""Simulated devices that use a running server through its API, in a world whose access points can be moved."""

import itertools
import math
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import httpx
import msgspec
import numpy as np

from radiofix.demo import scene
from radiofix.demo.installation import CARTS, PUMPS, SITE, Secrets, name_of
from radiofix.evaluation import simulator
from radiofix.model.structs import Scan
from radiofix.util.arrays import Array

_WALKING_M_S, _ROLLING_M_S = 1.6, 0.7
_VISITORS = 20  # scans a second, which the monitor learns from
_PAST_S, _PAST_STEP_S = 3600, 5  # the assets' backlog, so that their history has something to show
_SILENT, _SILENT_FOR_S = "pump-4", 17 * 60
_CART_ROUNDS = (
    (0, ((3, 12), (42, 12), (42, 4), (42, 12), (3, 12))),
    (0, ((40, 20), (40, 12), (28, 12), (28, 4), (28, 12), (40, 12), (40, 20))),
    (1, ((7, 19), (7, 12), (45, 12), (7, 12), (7, 19))),
)


class Move(msgspec.Struct, frozen=True):
    """What really happened. The server is told none of it."""

    site: str
    id: str
    name: str
    floor: str
    old: tuple[float, float]
    new: tuple[float, float]
    distance_m: float


class Cast:
    def __init__(self) -> None:
        self._world, self._start = scene.world(), datetime.now(UTC)
        on_the_ground = self._world.transmitters[: scene.ACCESS_POINTS]
        outermost_first = np.argsort(-np.hypot(on_the_ground["x_m"] - 24, on_the_ground["y_m"] - 12))
        self._to_move = itertools.cycle(outermost_first.tolist())
        self._round = simulator.drive(scene.ROUND, _WALKING_M_S)
        self._cart_rounds = [simulator.drive(corners, _ROLLING_M_S) for _, corners in _CART_ROUNDS]
        for steps, (floor, _) in zip(self._cart_rounds, _CART_ROUNDS, strict=True):
            steps["floor"] = floor
        self._pumps = simulator.scattered(self._world.area, len(PUMPS), seed=0)
        self._pumps["floor"], self._pumps["x_m"], self._pumps["y_m"] = zip(*PUMPS.values(), strict=True)

    def move_an_access_point(self) -> Move:
        """To the opposite side of the building."""
        number, world = next(self._to_move), self._world
        old = float(world.transmitters["x_m"][number]), float(world.transmitters["y_m"][number])
        new = (old[0] + world.area.width_m / 2) % world.area.width_m, world.area.depth_m - old[1]
        self._world = world.moved(number, *new)
        return Move(SITE, world.id_of(number), name_of(number), "0", old, new, math.dist(old, new))

    def play(self, url: str, keys: Secrets, stop: threading.Event) -> None:
        with httpx.Client(base_url=f"{url}/api/v1", trust_env=False, timeout=120) as client:

            def send(path: str, key: str, body: object, **query: str) -> None:
                headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
                with suppress(httpx.TransportError):  # the server is stopping
                    client.post(path, params=query, content=msgspec.json.encode(body), headers=headers)

            past = [scan for second in range(-_PAST_S, 0, _PAST_STEP_S) for scan in self._assets(second)]
            for start in range(0, len(past), 500):
                send("/locate/batch", keys.gateway_key, {"scans": past[start : start + 500]}, track="true")
            for second in itertools.count():
                # The whole round so far, because satellite errors drift and the last fix ages indoors.
                walked = self._round[: second % len(self._round) + 1]
                phone = self._heard(walked, second // len(self._round), len(walked) - 1)[0]
                send("/locate", keys.device_key, phone, device="Simulated phone", track="true")
                send("/locate/batch", keys.gateway_key, {"scans": self._assets(second)}, track="true")
                visitors = simulator.scattered(self._world.area, _VISITORS, seed=second)
                send("/locate/batch", keys.device_key, {"scans": self._heard(visitors, second)})
                if stop.wait(1.0):
                    return

    def _assets(self, second: int) -> list[Scan]:
        """What they hear so many seconds after the start. Earlier ones are dated back."""
        steps = np.concatenate([*(steps[[second % len(steps)]] for steps in self._cart_rounds), self._pumps])
        time = datetime.now(UTC) if second >= 0 else self._start + timedelta(seconds=second)
        scans = zip([*CARTS, *PUMPS], self._heard(steps, second + _PAST_S), strict=True)
        heard = ((name, scan) for name, scan in scans if name != _SILENT or second < -_SILENT_FOR_S)
        return [msgspec.structs.replace(scan, device=name, time=time) for name, scan in heard]

    def _heard(self, steps: Array, seed: int, first: int = 0) -> list[Scan]:
        scans = simulator.listen(self._world, steps, seed=seed)[first:]
        return [Scan(datetime.now(UTC), gnss=scan.gnss, wifi=scan.wifi, extra=scan.extra) for scan in scans]
