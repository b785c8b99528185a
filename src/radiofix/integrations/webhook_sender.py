"""Delivers events to webhooks: in order, at least once, and signed as the Standard Webhooks specification says."""

import asyncio
import hmac
from base64 import b64decode, b64encode
from collections.abc import MutableMapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import httpx

from radiofix.errors import InputError
from radiofix.service import Database
from radiofix.service.operations.metrics import Series
from radiofix.service.webhooks import SECRET_PREFIX, addresses_of
from radiofix.store import Row, clock, webhooks

TIMEOUT_S = 8
EVENTS_A_POST = 500
MAX_WAITING = 100_000
_LONGEST_PAUSE_S = 300
_CLAIM_S = 60  # longer than an attempt can take
_tls = cache(httpx.create_ssl_context)


def signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    key, signed = b64decode(secret.removeprefix(SECRET_PREFIX)), f"{message_id}.{timestamp}.".encode() + body
    return "v1," + b64encode(hmac.digest(key, signed, "sha256")).decode()


class WebhookSender:
    def __init__(self, database: Database, networks: Sequence[str], counts: MutableMapping[Series, float]) -> None:
        self._database, self._networks, self._counts = database, networks, counts
        self._threads = ThreadPoolExecutor(8, "webhooks")
        self._attempts: dict[int, Future[str | None]] = {}

    def deliver(self) -> None:
        """Start an attempt for each webhook that is due. A slow receiver holds up no other."""
        for id_ in [id_ for id_, attempt in self._attempts.items() if attempt.done()]:
            if outcome := self._attempts.pop(id_).result():
                self._counts["webhook_posts", outcome] += 1
        with self._database.read() as connection:
            due = webhooks.due(connection)
        for hook in due:
            if hook.id not in self._attempts:
                self._attempts[hook.id] = self._threads.submit(self._attempt, hook)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _attempt(self, hook: Row) -> str | None:
        with self._database.write() as connection:
            batch = webhooks.claim(connection, hook, _CLAIM_S, EVENTS_A_POST)
        if batch is None:
            return None
        error = asyncio.run(self._post(hook, batch)) if batch else None
        with self._database.write() as connection:
            if error:
                webhooks.note_failure(connection, hook, error, min(2**hook.failures, _LONGEST_PAUSE_S), MAX_WAITING)
            else:
                webhooks.note_success(connection, hook, batch)
        return "failed" if error else "delivered"

    async def _post(self, hook: Row, batch: Sequence[Row]) -> str | None:
        """What went wrong. Redirects are not followed, and the answer's body is not read."""
        # Each event gets the id by which a receiver knows a repeat.
        body = b'{"events":[%s]}' % b",".join(b'{"id":%d,%s' % (row.id, row.event[1:]) for row in batch)
        url, message_id, timestamp = httpx.URL(hook.url), f"{batch[0].id}-{batch[-1].id}", str(clock.now_us() // 10**6)
        headers = {
            "Host": url.netloc.decode(), "Content-Type": "application/json", "User-Agent": "radiofix",
            "webhook-id": message_id, "webhook-timestamp": timestamp,
            "webhook-signature": signature(hook.secret, message_id, timestamp, body),
        }  # fmt: skip
        try:
            *others, last = addresses_of(url, self._networks)
            async with asyncio.timeout(TIMEOUT_S), httpx.AsyncClient(verify=_tls(), trust_env=False) as client:
                for address in (*others, last):
                    # To the address that was checked: a second look-up could give another.
                    request = client.build_request(
                        "POST", url.copy_with(host=address), content=body, headers=headers,
                        extensions={"sni_hostname": url.raw_host.decode()}, timeout=httpx.Timeout(None, connect=3),
                    )  # fmt: skip
                    try:
                        response = await client.send(request, stream=True)
                        break
                    except (httpx.ConnectError, httpx.ConnectTimeout):
                        if address == last:
                            raise
                await response.aclose()
        except InputError:
            return "not a public address"
        except (OSError, httpx.HTTPError) as error:
            return f"no answer ({type(error).__name__})"
        return None if response.is_success else f"status {response.status_code}"
