"""One worker's copy of who is paired and who is to measure, so that a waiting station costs the database nothing."""

import asyncio
from contextlib import suppress

from radiofix.store import Connection, clock, stations


class OrderBoard:
    def __init__(self) -> None:
        self.station_ids: dict[tuple[int | None, str | None], int] = {}  # by key and name
        self._running: dict[int, stations.StoredMeasurement] = {}
        self._changed = asyncio.Event()
        self._closed = False

    def load_stations(self, connection: Connection) -> None:
        self.station_ids = stations.ids_by_key_and_name(connection)

    def load_orders(self, connection: Connection) -> None:
        """Follow it with `wake`, on the event loop."""
        self._running = stations.running(connection, clock.now_us())

    def running(self, station_id: int) -> int | None:
        """The station's measurement, as of the last poll."""
        row = self._running.get(station_id)
        return row.id if row and row.ends_us > clock.now_us() else None

    async def wait(self, station_id: int, wait_s: float, finished: int | None) -> None:
        """Until the station has a measurement other than the `finished` one."""
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                while not self._closed and self.running(station_id) in (None, finished):
                    await self._changed.wait()

    def wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def close(self) -> None:
        """Lets everyone go, so that a server that is stopping need not sit out their waits."""
        self._closed = True
        self.wake()
