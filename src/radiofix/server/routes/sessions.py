"""Signing a browser in and out."""

import asyncio
from base64 import b64encode

from litestar import Response
from litestar.datastructures import Cookie
from litestar.params import JSONBody

from radiofix.model.structs import Record, Text
from radiofix.server.calls import API, SESSION_COOKIE, Call, address_of, header, require_own_page, route
from radiofix.service.access import sessions


class Credentials(Record, frozen=True):
    name: Text
    password: Text


def _with_cookie(request: Call, value: str, lifetime_s: int) -> Response[None]:
    # Behind a proxy that ends TLS, only the browser knows the scheme.
    secure = request.scope["scheme"] == "https" or header(request, b"origin").startswith(b"https:")
    cookie = Cookie(SESSION_COOKIE, value=value, max_age=lifetime_s, httponly=True, samesite="lax", secure=secure)
    return Response(None, cookies=[cookie])


@route("POST", f"{API}/session", public=True, status_code=204)
async def sign_in(request: Call, data: JSONBody[Credentials]) -> Response[None]:
    """Sign a browser in.

    The answer sets a cookie. This request, and every change made with the cookie, needs the header `X-Requested-With`.
    """
    require_own_page(request)
    basic = b"Basic " + b64encode(f"{data.name}:{data.password}".encode())
    caller = await request.worker.authenticate(basic, address_of(request))
    user_agent = header(request, b"user-agent").decode("latin-1")
    secret = await asyncio.to_thread(sessions.start_session, request.database, caller, user_agent)
    return _with_cookie(request, secret, sessions.LIFETIME_S)


@route("DELETE", f"{API}/session", "account", status_code=204)
def sign_out(request: Call) -> Response[None]:
    """Sign a browser out."""
    sessions.end_session(request.database, request.caller)
    return _with_cookie(request, "", 0)


HANDLERS = [sign_in, sign_out]
