"""Events as they happen: the stream and webhooks."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Annotated, Any

import msgspec
from litestar import WebSocket, websocket
from litestar.exceptions import WebSocketDisconnect
from litestar.params import JSONBody

from radiofix.errors import RadiofixError
from radiofix.schemas.accounts import Page
from radiofix.server.calls import API, Call, PathId, Rules, check_query, identify, route, worker_of
from radiofix.server.errors import problem_of
from radiofix.server.lists import asked, parameters
from radiofix.service import webhooks
from radiofix.service.events import SCOPES_TO_LISTEN
from radiofix.service.webhooks import NewWebhook, Webhook


class _Resuming(msgspec.Struct):
    after: Annotated[int, msgspec.Meta(ge=0, le=2**53)] | None = None


# A browser cannot give a WebSocket a header.
_STREAM_RULES = Rules(SCOPES_TO_LISTEN, key_in_query=True, query=parameters(_Resuming))
_REASON_BYTES = 123  # the most that a close frame holds


@websocket(f"{API}/stream", opt={"rules": _STREAM_RULES})
async def stream(socket: WebSocket[Any, Any, Any]) -> None:
    async def send() -> None:
        check_query(socket.route_handler, socket.scope["query_string"])  # once accepted, so that it can be told why
        after_id = asked(socket, _Resuming).after
        async with aclosing(worker_of(socket).listen(partial(identify, socket, _STREAM_RULES), after_id)) as events:
            await anext(events)
            await socket.send_text('{"type":"listening"}')
            async for event in events:
                if event:
                    await socket.send_text(msgspec.json.encode(event).decode())

    await send_until_closed(socket, send)


async def send_until_closed(socket: WebSocket[Any, Any, Any], send: Callable[[], Awaitable[None]]) -> None:
    """What the peer sends is ignored. If `send` fails, the socket is closed with the error's status."""

    async def guarded() -> None:
        with suppress(WebSocketDisconnect, OSError, RuntimeError):  # each is a way to say that the peer has gone
            try:
                await send()
            except RadiofixError as error:
                status, problem = problem_of(socket, error)
                reason = problem.message if status == 422 else problem.code
                await socket.close(4000 + status, reason.encode()[:_REASON_BYTES].decode(errors="ignore"))

    await socket.accept()
    sending = asyncio.create_task(guarded())
    try:
        while (await socket.receive())["type"] != "websocket.disconnect":
            pass
    except WebSocketDisconnect:
        pass
    finally:
        sending.cancel()


@route("GET", f"{API}/webhooks", "assets", "survey")
def list_webhooks(request: Call) -> Page[Webhook]:
    """List your webhooks."""
    return webhooks.list_webhooks(request.database, request.caller)


@route("POST", f"{API}/webhooks", "assets", "survey", status_code=201)
def add_webhook(request: Call, data: JSONBody[NewWebhook]) -> Webhook:
    """Add a webhook.

    It is sent the events of the assets shared with you and, if you survey, of sites. Its secret is shown only now.
    """
    return webhooks.add_webhook(request.database, request.caller, data, request.worker.settings.webhook_networks)


@route("DELETE", API + "/webhooks/{webhook:int}", "assets", "survey")
def remove_webhook(request: Call, webhook: PathId) -> None:
    """Remove a webhook."""
    webhooks.remove_webhook(request.database, request.caller, webhook)


HANDLERS = [stream, list_webhooks, add_webhook, remove_webhook]
