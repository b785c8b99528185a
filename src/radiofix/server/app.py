"""The ASGI application."""

import asyncio
import gc
import queue
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from time import perf_counter
from typing import Any

import msgspec
from litestar import Litestar, Response
from litestar.handlers import BaseRouteHandler
from litestar.types import Receive

from radiofix.background import background_jobs
from radiofix.errors import StoreError
from radiofix.integrations.adapters import Adapters
from radiofix.runtime.periodic_jobs import log
from radiofix.runtime.settings import Settings
from radiofix.runtime.worker import Worker
from radiofix.server.calls import Call, admit
from radiofix.server.errors import respond
from radiofix.server.routes import HANDLERS
from radiofix.service.monitor.sampler import QUEUED_BATCHES, Inbox
from radiofix.service.operations.metrics import bucket_of

_JSON = msgspec.json.Encoder()
_JSON_TYPE = (b"content-type", b"application/json")
_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_SAFE_HEADERS = ((b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store"))


class App(Litestar):
    """With no `inbox` to a background process, no process is started: all work is done in threads of this one."""

    def __init__(
        self, settings: Settings, inbox: Inbox | None = None, handlers: Sequence[BaseRouteHandler] = HANDLERS
    ) -> None:
        if unguarded := [str(each) for each in handlers if "rules" not in each.opt]:
            raise TypeError(f"declare these with `route`, or give them rules: {unguarded}")
        self._own_background = inbox is None
        self._inbox: Inbox = inbox or queue.Queue(QUEUED_BATCHES)
        self.worker = Worker(settings, self._inbox, apart=not self._own_background)
        self.adapters = Adapters(self.worker)
        self.handlers = handlers
        self._direct = {path: each for each in handlers if each.opt["rules"].direct for path in each.paths}
        super().__init__(
            handlers,
            guards=[admit],
            request_class=Call,
            exception_handlers={Exception: respond},
            lifespan=[self._running],
            openapi_config=None,
            logging_config=None,
        )

    @asynccontextmanager
    async def _running(self, _: Litestar) -> AsyncIterator[None]:
        with background_jobs(self.worker.settings, self._inbox) if self._own_background else nullcontext():
            async with self.worker.running(), self.adapters.running():
                _on_stop_signals(self.worker.orders.close)
                if not self._own_background:
                    _favour_requests()
                yield

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if b"%" in scope.get("raw_path", b""):  # routed as sent, so that a name may hold a slash; `admit` decodes it
            scope["path"] = scope["raw_path"].partition(b"?")[0].decode(errors="replace")
        if scope["type"] != "http":
            await super().__call__(scope, receive, send)
            return
        started_s, status = perf_counter(), 500

        async def finish(message: Any) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], _with_safe_headers(message["headers"])
                if status < 400 and (rules := scope["route_handler"].opt.get("rules")) and rules.settle:
                    with suppress(StoreError):
                        await asyncio.to_thread(self.worker.catch_up)
            await send(message)

        if (handler := self._direct.get(scope["path"])) and scope["method"] == "POST":
            await self._answer_directly(handler, scope, receive, finish)
        else:
            await super().__call__(scope, receive, finish)
        # The template, never the path or query: those may hold a name or a key.
        template, taken_s = scope.get("path_template", "unknown"), perf_counter() - started_s
        method, counts = scope["method"] if scope["method"] in _METHODS else "other", self.worker.write_buffer.counts
        counts["requests", method, template, str(status)] += 1
        counts["durations", template, bucket_of(taken_s)] += 1
        counts["seconds", template] += taken_s
        if self.worker.settings.access_log:
            fields = {"method": method, "route": template, "status": status, "ms": round(taken_s * 1000, 2)}
            log.info("request", extra={"fields": fields})

    async def _answer_directly(self, handler: BaseRouteHandler, scope: Any, receive: Receive, send: Any) -> None:
        scope["litestar_app"], scope["route_handler"], scope["path_template"] = self, handler, scope["path"]
        request = Call(scope, receive, send)
        try:
            await admit(request, handler)
            result = await handler.fn(request)
            body = b"" if isinstance(result, Response) else _JSON.encode(result)
        except Exception as error:
            result = respond(request, error)
        if isinstance(result, Response):
            await result.to_asgi_response(None, request)(scope, receive, send)
            return
        headers = _JSON_TYPE, (b"content-length", b"%d" % len(body))
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def _with_safe_headers(headers: Sequence[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Every answer has them, unless its route says otherwise."""
    given = {name.lower() for name, _ in headers}
    return [*headers, *[each for each in _SAFE_HEADERS if each[0] not in given]]


def _on_stop_signals(callback: Callable[[], None]) -> None:
    """uvicorn tells an application that it is stopping only after the last request, which a long poll would delay."""
    if threading.current_thread() is not threading.main_thread():
        return
    loop = asyncio.get_running_loop()
    handlers: dict[int, Any] = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)}

    def handle(number: int, frame: object) -> None:
        loop.call_soon_threadsafe(callback)
        handlers[number](number, frame)

    for number in handlers:
        if callable(handlers[number]):
            signal.signal(number, handle)


def _favour_requests() -> None:
    """For a process that is only a worker."""
    gc.freeze()  # a full collection of all that is imported would stall requests
    # A request gives up the interpreter lock about ten times, and by default a busy thread keeps it for 5 ms each time.
    sys.setswitchinterval(0.0002)
