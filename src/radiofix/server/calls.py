"""What a route is made of: `route` declares it, `admit` guards it, and `Call` is its request."""

import asyncio
import gzip
import inspect
import io
import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, wraps
from time import monotonic
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, unquote, unquote_to_bytes

from litestar import Request, Response
from litestar.concurrency import sync_to_thread
from litestar.connection import ASGIConnection
from litestar.constants import RESERVED_KWARGS
from litestar.handlers import BaseRouteHandler, HTTPRouteHandler
from litestar.params import PathParameter, QueryParameter
from litestar.typing import FieldDefinition

from radiofix.errors import AuthenticationError, ConflictError, ForbiddenError, InputError, TooLargeError
from radiofix.integrations.adapters import Adapters
from radiofix.runtime.thread_pools import only_reading
from radiofix.runtime.worker import Worker
from radiofix.schemas.accounts import Page, Scope
from radiofix.service import Database
from radiofix.service.access.callers import Caller
from radiofix.service.site_access import require_site

T = TypeVar("T")
Connection = ASGIConnection[Any, Any, Any, Any]

API = "/api/v1"
SITE = API + "/sites/{site:str}"
SESSION_COOKIE = "radiofix_session"
MIB = 2**20
# Larger bodies are inflated and decoded away from the event loop.
SMALL_BODY_BYTES = 32 * 1024
_BODY_SILENCE_S, _SLOWEST_BYTES_PER_S = 30, 100
_SITE_READS_PER_S, _SITE_READS_AT_ONCE = 1, 60
# Google's client libraries insist on keys that begin with AIza, so that may be put in front.
_KEY = re.compile(rb"(?:^|&)key=(?:AIza)?([^&]+)")
# Each line, object or list takes far more memory than its bytes. 64 MiB of readings are under three million.
_MAX_INFLATED_ITEMS = 4_000_000
_GZIP_MAGIC = b"\x1f\x8b"
# Every route that reads or erases followed devices' fixes has one of these.
_SCOPES_OF_POSITIONS = frozenset(("track", "assets", "users"))

PathName = Annotated[str, PathParameter(max_length=256, pattern=r"^[^\x00]*$")]
PathId = Annotated[int, PathParameter(ge=1, le=2**53)]
Cursor = Annotated[int | None, QueryParameter(ge=0, le=2**53, description="The `next` of the page before.")]
Limit = Annotated[int, QueryParameter(ge=1, le=10_000)]
PAGE = 100


@dataclass(frozen=True)
class Rules:
    """Kept in each handler's `opt["rules"]`. A handler without them stops the server from starting."""

    scopes: tuple[Scope, ...]  # any one admits; with none, the route is public
    body_bytes: int = MIB  # before and after inflating
    key_in_query: bool = False
    # Skips Litestar's dispatch, which costs as much as locating. For async POST handlers that take only `request`.
    direct: bool = False
    # The worker catches up with the database before it answers, so that the caller's next request sees the change.
    settle: bool = False
    writes: bool = True  # its threads may wait for the database's write lock; by default, all but GET
    # For OpenAPI, where the handler reads its own body and query: types by media type, and by name.
    reads: Mapping[str, Any] | None = None
    query: Mapping[str, Any] | None = None
    # For protocols with their own error bodies.
    on_error: Callable[[int, Any], Response[Any]] | None = None


def route(
    method: str, path: str, *scopes: Scope, public: bool = False, **options: Any
) -> Callable[[Callable[..., Any]], HTTPRouteHandler]:
    """`options` are fields of `Rules`, or Litestar's. A handler that is not async runs in a thread."""
    assert public != bool(scopes), "a route has scopes, or says that it is public"
    own = {name: options.pop(name) for name in list(options) if name in Rules.__dataclass_fields__}
    rules = Rules(scopes, **{"settle": method != "GET" and path.startswith(API), "writes": method != "GET", **own})

    def declare(handler: Callable[..., Any]) -> HTTPRouteHandler:
        if not inspect.iscoroutinefunction(handler):
            handler = _in_thread(handler)
        options.setdefault("status_code", 204 if handler.__annotations__["return"] is None else 200)
        options.setdefault("summary", (handler.__doc__ or "").partition("\n")[0].rstrip(".") or None)
        options.setdefault("description", inspect.cleandoc(handler.__doc__ or "").partition("\n")[2].strip() or None)
        options.setdefault("tags", [handler.__module__.rpartition(".")[2]])
        options.setdefault("operation_id", f"{options['tags'][0]}_{handler.__name__}")
        return HTTPRouteHandler(path, http_method=method, opt={"rules": rules}, **options)(handler)  # type: ignore[arg-type]

    return declare


def _in_thread(handler: Callable[..., T]) -> Callable[..., Awaitable[T]]:
    """Litestar's own `sync_to_thread=True` wraps a handler again as others join its path, and then never runs it."""

    @wraps(handler)
    async def threaded(**arguments: Any) -> T:
        return await sync_to_thread(handler, **arguments)

    return threaded


def worker_of(connection: Connection) -> Worker:
    worker: Worker = connection.scope["litestar_app"].worker  # type: ignore[attr-defined]
    return worker


def adapters_of(connection: Connection) -> Adapters:
    adapters: Adapters = connection.scope["litestar_app"].adapters  # type: ignore[attr-defined]
    return adapters


def header(connection: Connection, name: bytes) -> bytes:
    for each, value in connection.scope["headers"]:
        if each == name:
            return value
    return b""


def address_of(connection: Connection) -> str:
    return (connection.scope["client"] or ("",))[0]


async def identify(connection: Connection, rules: Rules) -> Caller:
    scope = connection.scope
    authorization = header(connection, b"authorization")
    if rules.key_in_query and (key := _KEY.search(scope["query_string"])):
        authorization = b"Bearer " + unquote_to_bytes(key[1])
    if not authorization and SESSION_COOKIE in connection.cookies:
        require_own_page(connection)
        authorization = session_of(connection)
    if not authorization:
        raise AuthenticationError("send Basic credentials, or a key as `Authorization: Bearer KEY`")
    caller = await worker_of(connection).authenticate(authorization, address_of(connection))
    # All of a browser's tabs share one cookie, so a page says whose it is.
    if (shown := header(connection, b"x-radiofix-user")) and unquote_to_bytes(shown) != caller.name.encode():
        raise ConflictError(f"this browser is now signed in as {caller.name}; reload the page")
    if not caller.key_id:
        require_same_origin(connection)  # a browser adds a remembered password to any page's requests
    return caller


def session_of(connection: Connection) -> bytes:
    return b"Bearer " + connection.cookies.get(SESSION_COOKIE, "").encode()


def require_own_page(connection: Connection) -> None:
    """A browser adds our cookie to any page's requests, but lets only our own pages add a header."""
    require_same_origin(connection)
    method = connection.scope.get("method")
    if header(connection, b"sec-fetch-site") in (b"cross-site", b"same-site"):
        raise ForbiddenError("requests from other sites' pages need a key")
    if method not in ("GET", "HEAD") and not header(connection, b"x-requested-with" if method else b"origin"):
        raise ForbiddenError(f"a browser's session needs the header {'X-Requested-With' if method else 'Origin'}")


def require_same_origin(connection: Connection) -> None:
    origin = header(connection, b"origin")
    if origin and origin.partition(b"://")[2].lower() != header(connection, b"host").lower():
        raise ForbiddenError("requests from other sites' pages need a key")


async def admit(connection: Connection, handler: BaseRouteHandler) -> None:
    rules: Rules | None = handler.opt.get("rules")
    if rules is None:  # one of Litestar's own answers to OPTIONS
        return
    if given := connection.scope.get("path_params"):  # a new dict, since Litestar caches this one
        connection.scope["path_params"] = {
            name: unquote(value) if isinstance(value, str) else value for name, value in given.items()
        }
    only_reading.set(not rules.writes)
    if rules.scopes:
        connection.scope["user"] = caller = await identify(connection, rules)
        worker_of(connection).charge(caller)
        caller.require(*rules.scopes)
        if not _SCOPES_OF_POSITIONS.isdisjoint(rules.scopes):
            await worker_of(connection).write_buffer.stored()
    if (query := connection.scope["query_string"]) and isinstance(handler, HTTPRouteHandler):
        check_query(handler, query)


@lru_cache(4096)
def check_query(handler: BaseRouteHandler, query: bytes) -> None:
    """On our own API a misspelt parameter is refused: the answer without it would look just as good."""
    rules: Rules = handler.opt["rules"]
    if rules.on_error or not min(handler.paths).startswith(f"{API}/"):
        return
    if getattr(handler, "media_type", "").startswith("image/") and b"=" not in query:
        return  # a picture's digest, which is only there for the browser's cache
    known = _parameters_of(handler, rules)
    for name, _ in parse_qsl(query.decode(errors="replace"), keep_blank_values=True):
        # The options of the command line may be spelt as they are there.
        if name not in known and name.replace("-", "_") not in (rules.query or ()):
            choices = f"the parameters are {', '.join(known)}" if known else "this request takes no parameter"
            raise InputError(f"`{name:.50}` is not known; {choices}")


def _parameters_of(handler: BaseRouteHandler, rules: Rules) -> list[str]:
    signature, in_path = handler.parsed_fn_signature, re.findall(r"{(\w+):", min(handler.paths))
    declared = [
        name_in_query(each) for name, each in signature.parameters.items() if name not in {*RESERVED_KWARGS, *in_path}
    ]
    # Every list may be asked for in pages, though a short one always comes whole.
    paging = ["cursor", "limit"] * (signature.return_type.origin is Page)
    return sorted({*declared, *paging, *(rules.query or ()), *["key"] * rules.key_in_query})


def name_in_query(parameter: FieldDefinition) -> str:
    return getattr(parameter.kwarg_definition, "name", None) or parameter.name


class Call(Request[Caller, Any, Any]):
    __slots__ = ("_inflated",)

    @property
    def caller(self) -> Caller:
        caller: Caller = self.scope["user"]
        return caller

    @property
    def worker(self) -> Worker:
        return worker_of(self)

    @property
    def adapters(self) -> Adapters:
        return adapters_of(self)

    @property
    def database(self) -> Database:
        return self.worker.database

    async def read_site(self, job: Callable[[Database, str], T], site: str) -> T:
        """For jobs that go through a whole survey, which would starve other requests if a thread did them."""
        if "survey" not in self.caller.scopes:
            self.worker.buckets.take(("surveys", self.caller.user_id), _SITE_READS_PER_S, _SITE_READS_AT_ONCE)
        await asyncio.to_thread(require_site, self.database, self.caller, site)
        return await self.worker.side_process.run(job, site)

    async def body(self) -> bytes:
        """Inflated if it is gzip, whatever its headers say, and within the route's limit."""
        if hasattr(self, "_inflated"):
            return self._inflated
        limit = self.scope["route_handler"].opt["rules"].body_bytes
        body = b"".join([part async for part in self.parts(limit)])
        if body.startswith(_GZIP_MAGIC):
            body = await asyncio.to_thread(_inflate, body, limit)
        if len(body) > limit:
            raise _too_large(limit)
        self._inflated: bytes = body
        return body

    async def parts(self, limit: int) -> AsyncIterator[bytes]:
        """The body as it was sent, as it arrives."""
        if int(header(self, b"content-length") or 0) > limit:
            raise _too_large(limit)
        message: Any = await self.receive()
        size, start_s = 0, monotonic()
        while message["type"] == "http.request":
            if (size := size + len(part := message.get("body", b""))) > limit:
                raise _too_large(limit)
            yield part
            if not message.get("more_body"):
                return
            late_s = max(0.0, monotonic() - start_s - size / _SLOWEST_BYTES_PER_S)
            try:
                async with asyncio.timeout(_BODY_SILENCE_S - late_s):
                    message = await self.receive()
            except TimeoutError:
                break
        raise InputError("the body was cut short")


def _inflate(body: bytes, limit: int) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as stream:
            inflated = stream.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"damaged gzip body: {error}") from None
    if len(inflated) <= limit and max(map(inflated.count, b"\n\r{[")) > _MAX_INFLATED_ITEMS:
        raise TooLargeError(f"the body inflates to over {_MAX_INFLATED_ITEMS:,} lines or objects")
    return inflated


def _too_large(limit: int) -> TooLargeError:
    return TooLargeError(f"the body is over {limit / MIB:g} MiB, as sent or once inflated")


def page_of(items: Sequence[T], cursor: int | None, limit: int) -> Page[T]:
    """For lists that are made whole."""
    end = (cursor or 0) + limit
    return Page(list(items[cursor or 0 : end]), end if end < len(items) else None)
