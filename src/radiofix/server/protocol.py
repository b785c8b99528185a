"""uvicorn's httptools protocol, which by itself would wait for ever for a stranger's header, and keep all of it."""

import asyncio

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 64 * 1024
MAX_HEAD_S = 30.0
_REFUSAL = b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"


class _HeadWithBody:
    """uvicorn writes an answer's head and its body apart. That is two packets, and costs as much as a fix."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.close = transport, transport.close
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None:
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""


class BoundedProtocol(HttpToolsProtocol):
    _unfinished_bytes = 0  # received since the parser last ended a head or saw some body
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_waiting()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unfinished_bytes += len(data)
        super().data_received(data)
        if self._unfinished_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.transport.write(_REFUSAL)
            self.transport.close()
        # Part of a head, or the body of a request that was refused. Either has ended uvicorn's wait for idleness.
        elif self.cycle is None or self.cycle.response_complete:
            self._start_waiting()

    def on_headers_complete(self) -> None:
        self._unfinished_bytes = 0
        self._stop_waiting()
        super().on_headers_complete()
        is_new = self.cycle and self.cycle.scope is self.scope  # or else it is to become a WebSocket
        if is_new and self.scope["method"] == "POST" and not self.expect_100_continue:
            self.cycle.transport = _HeadWithBody(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._unfinished_bytes = 0
        super().on_body(body)

    def _start_waiting(self) -> None:
        if not self._deadline and self.transport.get_protocol() is self:  # else it has become a WebSocket
            self._deadline = self.loop.call_later(MAX_HEAD_S, self.transport.close)

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None
