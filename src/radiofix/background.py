"""A server's background work, in a process of its own so that it never holds a worker's interpreter lock.

Every server on a database has a background process, so each job must be safe beside a copy of itself.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cachetools import TTLCache

from radiofix.errors import StoreError
from radiofix.integrations.webhook_sender import WebhookSender
from radiofix.runtime.periodic_jobs import PeriodicJobs
from radiofix.runtime.settings import Settings
from radiofix.runtime.write_buffer import WriteBuffer
from radiofix.service import Database
from radiofix.service.fieldwork.taps import join_measurements, remove_spent_logs
from radiofix.service.history.retention import expire
from radiofix.service.monitor.sampler import Inbox, drain
from radiofix.service.monitor.survey_review import Kept, absorb
from radiofix.service.monitor.watcher import Watcher
from radiofix.service.operations.activity import sample
from radiofix.service.rules import check_rules
from radiofix.service.visits import end_silent_visits
from radiofix.store import clock, sites
from radiofix.store.operations import expiry
from radiofix.store.survey.removals import remove_leftovers

_KEPT_SITES, _KEPT_S = 2, 3600


@contextmanager
def background_jobs(settings: Settings, inbox: Inbox) -> Iterator[None]:
    """Each job has a thread. Its failures go to the error log, and it is tried again."""
    with Database(settings.database) as database:
        write_buffer = WriteBuffer(database)
        webhook_sender = WebhookSender(database, settings.webhook_networks, write_buffer.counts)
        jobs = PeriodicJobs(write_buffer.error)
        kept: Kept = TTLCache(_KEPT_SITES, _KEPT_S)
        jobs.every(0.2, lambda: _rebuild_maps(database, write_buffer, kept), "rebuilding maps")
        jobs.every(1.0, Watcher(database, lambda: drain(inbox)).turn, "watching transmitters")
        jobs.every(0.25, lambda: join_measurements(database), "joining scans to taps")
        jobs.every(0.25, webhook_sender.deliver, "delivering webhooks")
        jobs.every(1.0, lambda: end_silent_visits(database, clock.now_us()), "ending silent devices' visits")
        jobs.every(0.4, lambda: check_rules(database, clock.now_us()), "checking rules")
        jobs.every(5.0, lambda: sweep(database, clock.now_us()), "removing what has expired")
        jobs.every(10.0, lambda: expire(database, clock.now_us(), jobs.stopping), "removing old history")
        jobs.every(10.0, lambda: remove_leftovers(database), "removing unfinished imports")
        jobs.every(2.0, write_buffer.write_counts, "storing counts")
        jobs.every(10.0, lambda: sample(database, clock.now_us()), "sampling counts")
        if settings.broker:
            from radiofix.integrations.mqtt.bridge import Bridge

            jobs.every(1.0, Bridge(settings.broker, settings, database, inbox, jobs.stopping).run, "bridging to MQTT")
        try:
            yield
        finally:
            jobs.stop()
            webhook_sender.close()
            with suppress(StoreError):
                write_buffer.write_counts()


def _rebuild_maps(database: Database, write_buffer: WriteBuffer, kept: Kept) -> None:
    with database.read() as connection:
        behind = [site.name for site in sites.all_sites(connection) if not site.map_is_current]
    failure = None
    for name in behind:
        try:
            absorb(database, name, kept=kept)
            write_buffer.counts["map_builds",] += 1
        except Exception as error:  # one site's trouble must not hold up the others
            failure = error
    if failure:
        raise failure


def sweep(database: Database, now_us: int) -> None:
    remove_spent_logs(database, now_us)
    expiry.remove_expired(database, now_us)
