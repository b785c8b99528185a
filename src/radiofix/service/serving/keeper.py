"""A server's background work, in a process of its own so that it never holds a worker's interpreter lock.

Every server on a database has a keeper, so each job must be safe beside a copy of itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cachetools import TTLCache

from radiofix.model.errors import StoreError
from radiofix.service import Database
from radiofix.service.activity import sample
from radiofix.service.fieldwork.taps import join_measurements, remove_spent_logs
from radiofix.service.monitoring.observing import Watcher
from radiofix.service.monitoring.reviewing import Kept, absorb
from radiofix.service.serving.courier import Courier
from radiofix.service.serving.journal import Journal
from radiofix.service.serving.loops import Loops
from radiofix.service.serving.settings import Settings
from radiofix.service.serving.traffic import Inbox, drain
from radiofix.store import clock, expiry, sites

_KEPT_SITES, _KEPT_S = 2, 3600


@contextmanager
def keeping(settings: Settings, inbox: Inbox) -> Iterator[None]:
    """Each job has a thread. Its failures go to the error log, and it is tried again."""
    with Database(settings.database) as database:
        journal = Journal(database)
        courier = Courier(database, settings.webhook_networks, journal.counts)
        loops = Loops(journal.error)
        kept: Kept = TTLCache(_KEPT_SITES, _KEPT_S)
        loops.every(0.2, lambda: _rebuild_maps(database, journal, kept), "rebuilding maps")
        loops.every(1.0, Watcher(database, lambda: drain(inbox)).turn, "watching transmitters")
        loops.every(0.25, lambda: join_measurements(database), "joining scans to taps")
        loops.every(0.25, courier.deliver, "delivering webhooks")
        loops.every(5.0, lambda: sweep(database, clock.now_us()), "removing what has expired")
        loops.every(2.0, journal.write_counts, "storing counts")
        loops.every(10.0, lambda: sample(database, clock.now_us()), "sampling counts")
        if settings.broker:
            from radiofix.service.mqtt.bridge import Bridge

            loops.every(1.0, Bridge(settings.broker, settings, database, inbox, loops.stopping).run, "bridging to MQTT")
        try:
            yield
        finally:
            loops.stop()
            courier.close()
            with suppress(StoreError):
                journal.write_counts()


def _rebuild_maps(database: Database, journal: Journal, kept: Kept) -> None:
    with database.read() as connection:
        behind = [site.name for site in sites.all_sites(connection) if not site.map_is_current]
    failure = None
    for name in behind:
        try:
            absorb(database, name, kept=kept)
            journal.counts["map_builds",] += 1
        except Exception as error:  # one site's trouble must not hold up the others
            failure = error
    if failure:
        raise failure


def sweep(database: Database, now_us: int) -> None:
    remove_spent_logs(database, now_us)
    expiry.remove_expired(database, now_us)
