"""The one connection to the broker. It lives in the background process that holds a lease, away from every request.

That background process locates incoming scans with a worker of its own.
"""

import asyncio
import ssl
import threading
from contextlib import suppress
from time import monotonic

import aiomqtt

from radiofix.errors import StoreError
from radiofix.formats.vendors.receivers import OWN_TOPICS
from radiofix.integrations.adapters import Adapters
from radiofix.integrations.mqtt.consent import LEASE
from radiofix.integrations.mqtt.publisher import LeaseLostError, Publisher
from radiofix.integrations.mqtt.subscriber import PROTOCOL, RETAINED, TOPICS, receive, receive_own
from radiofix.integrations.unread_counts import count_unread
from radiofix.model.decoder import Notes
from radiofix.runtime.mqtt_broker import Broker
from radiofix.runtime.periodic_jobs import log
from radiofix.runtime.settings import Settings
from radiofix.runtime.worker import Worker
from radiofix.service import Database
from radiofix.service.monitor.sampler import Inbox
from radiofix.service.operations.logs import describe_failure
from radiofix.store.operations import leases

LEASE_S, _RENEW_S, _WATCH_S = 15.0, 3.0, 0.1
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 10.0
_KEEP_ALIVE_S = 20
_QUEUED_MESSAGES, _SCANS_AT_ONCE = 10_000, 100


class Bridge:
    def __init__(
        self, broker: Broker, settings: Settings, database: Database, inbox: Inbox, stopping: threading.Event
    ) -> None:
        self._broker, self._settings, self._database, self._inbox = broker, settings, database, inbox
        self._stopping, self._lease, self._connected = stopping, leases.Lease(LEASE, LEASE_S), False

    def run(self) -> None:
        """Returns at once if another server has the lease, and otherwise when this one stops or loses it."""
        with self._database.read() as connection:
            if leases.running(connection, LEASE):
                return
        if self._hold():
            try:
                # aiomqtt watches its socket with `add_reader`, which Windows' default loop lacks.
                with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
                    runner.run(self._lead())
            finally:
                with suppress(StoreError), self._database.write() as connection:
                    self._lease.release(connection)

    def _hold(self) -> bool:
        with self._database.write() as connection:
            return self._lease.hold(connection, working=self._connected)

    async def _lead(self) -> None:
        serving, renewed_s, told = asyncio.create_task(self._serve()), monotonic(), False
        try:
            while not (self._stopping.is_set() or serving.done()):
                await asyncio.sleep(_WATCH_S)
                if told != self._connected or monotonic() - renewed_s > _RENEW_S:
                    renewed_s, told = monotonic(), self._connected
                    if not await asyncio.to_thread(self._hold):
                        break
        finally:
            # `wait_for`, which aiomqtt uses, can swallow a cancellation before Python 3.12.
            while serving.cancel():
                await asyncio.wait([serving], timeout=_RENEW_S)
        if not serving.cancelled():
            serving.result()

    async def _serve(self) -> None:
        worker = Worker(self._settings, self._inbox, apart=False)
        async with worker.running(), (adapters := Adapters(worker)).running():
            failure, pause_s, ours = None, _FIRST_PAUSE_S, True
            while ours:
                try:
                    await self._connection(worker, adapters)
                except* LeaseLostError:
                    ours = False
                except* (aiomqtt.MqttError, StoreError) as errors:
                    if self._connected:
                        failure, pause_s = None, _FIRST_PAUSE_S
                    before, failure = failure, f"MQTT broker {self._broker.host}: {errors.exceptions[0]}"
                    if failure != before:
                        worker.write_buffer.error(failure)
                finally:
                    self._connected = False
                await asyncio.sleep(pause_s if ours else 0)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)

    async def _connection(self, worker: Worker, adapters: Adapters) -> None:
        broker = self._broker
        # With one identifier for all servers, the broker itself drops a holder that has lost the lease unawares.
        client = aiomqtt.Client(
            broker.host, broker.port, username=broker.username, password=broker.password, identifier=broker.prefix,
            tls_context=ssl.create_default_context() if broker.tls else None, keepalive=_KEEP_ALIVE_S,
            will=aiomqtt.Will(broker.status_topic, "offline", 1, retain=True),
            max_queued_incoming_messages=_QUEUED_MESSAGES,
        )  # fmt: skip
        client.pending_calls_threshold = _QUEUED_MESSAGES
        async with client:
            publisher = Publisher(client, broker, self._database, self._lease)
            await publisher.turn()  # so that the first scan finds its user's consent
            topics = [f"{broker.prefix}/{each}" for each in TOPICS] + list(OWN_TOPICS)
            topics += [f"{broker.discovery}/status", f"{broker.discovery}/+/{broker.prefix}/+/config"]
            await client.subscribe([(each, 1) for each in topics])
            await client.publish(broker.status_topic, "online", 1, retain=True)
            self._connected = True
            log.info("connected to the MQTT broker")
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._listen(client, publisher, worker, adapters, tasks))
                    while True:
                        await publisher.turn()
            finally:
                with suppress(aiomqtt.MqttError):  # the broker sends no will after an orderly leave
                    await client.publish(broker.status_topic, "offline", 1, retain=True, timeout=1)

    async def _listen(
        self, client: aiomqtt.Client, publisher: Publisher, worker: Worker, adapters: Adapters, tasks: asyncio.TaskGroup
    ) -> None:
        room = asyncio.Semaphore(_SCANS_AT_ONCE)

        async def handle(topic: str, payload: bytes, own: str | None) -> None:
            try:
                if own:
                    levels = topic.split("/")
                    receive_own(worker, adapters.receivers, publisher.members, levels, OWN_TOPICS[own], payload)
                elif problem := await receive(worker, adapters.receivers, publisher.members, topic, payload):
                    await client.publish(f"{topic.rpartition('/')[0]}/error", problem[:1000].encode(errors="replace"))
            except aiomqtt.MqttError:
                raise
            except Exception as error:  # one message must not end the connection
                worker.write_buffer.error(f"MQTT message: {describe_failure(error)}")
            finally:
                room.release()

        async for message in client.messages:
            topic, payload = message.topic.value, message.payload
            if message.topic.matches(f"{self._broker.discovery}/+/{self._broker.prefix}/+/config"):
                if message.retain:
                    publisher.found_retained(topic)
            elif topic == f"{self._broker.discovery}/status":
                if payload == b"online" and not message.retain:
                    publisher.greet()
            elif message.retain:  # a retained scan would come again with each connection
                count_unread(worker, PROTOCOL, Notes({RETAINED: 1}))
            else:
                await room.acquire()
                tasks.create_task(handle(topic, payload, next(filter(message.topic.matches, OWN_TOPICS), None)))
