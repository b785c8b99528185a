"""Every failure as one shape of answer."""

import errno
import math
import re
from http import HTTPStatus
from typing import Any

import msgspec
from litestar import Response
from litestar.exceptions import HTTPException

from radiofix import errors
from radiofix.model.validation import field_of, plain_words
from radiofix.schemas.messages import Failure, Problem
from radiofix.server.calls import Connection, header, name_in_query, worker_of
from radiofix.service.operations.logs import describe_failure

# The first that matches.
_STATUSES = (
    (errors.TooLargeError, 413),
    (errors.InputError, 422),
    (errors.AuthenticationError, 401),
    (errors.ForbiddenError, 403),
    (errors.NotFoundError, 404),
    (errors.ConflictError, 409),
    (errors.RateLimitError, 429),
)
_CODES = {401: "unauthenticated", 413: "too_large", 422: "invalid", 429: "rate_limited", 503: "unavailable"}


def problem_of(connection: Connection, error: Exception) -> tuple[int, Problem]:
    status = next((status for kind, status in _STATUSES if isinstance(error, kind)), None)
    message = str(error)
    if isinstance(error, HTTPException) and error.status_code < 500:
        status, message = 422 if error.status_code == 400 else error.status_code, error.detail
        message = _of_litestar(connection, error) if status == 422 else message
    elif isinstance(error, RecursionError):
        status, message = 422, "JSON is nested too deeply"
    elif status is None:
        status, message = 500, "the server failed; an administrator can see why in its error log"
        if isinstance(error, errors.DiskFullError) or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            status, message = 503, "the server's disk is full, so nothing was stored; try again once it has room"
        elif isinstance(error, errors.StoreError):
            status, message = 503, "the database cannot be used just now; try again"
        worker_of(connection).write_buffer.error(f"{connection.scope.get('path_template')}: {describe_failure(error)}")
    message = message[:1000].encode(errors="replace").decode()
    return status, Problem(_CODES.get(status) or HTTPStatus(status).name.lower(), message, field_of(message))


def _of_litestar(connection: Connection, error: HTTPException) -> str:
    """Litestar checks a handler's parameters as the fields of one record, in which the body is `data`."""
    if missing := re.match(r"Missing required \w+ parameter '(\w+)'", error.detail):
        return f"`{missing[1]}` is missing"
    if not isinstance(error.__cause__, msgspec.ValidationError):
        return plain_words(error.__cause__ or Exception(error.detail))
    message = plain_words(error.__cause__, connection.route_handler.signature_model)
    for name, parameter in connection.route_handler.parsed_fn_signature.parameters.items():
        message = message.replace(f"`{name}`", f"`{name_in_query(parameter)}`")
    return message.replace("`data.", "`").replace(" - at `data`", "").replace("`data`", "the body")


def respond(connection: Connection, error: Exception) -> Response[Any]:
    status, problem = problem_of(connection, error)
    handler = connection.scope.get("route_handler")
    if handler and (rules := handler.opt.get("rules")) and rules.on_error:
        own: Response[Any] = rules.on_error(status, problem)
        return own
    headers = dict(error.headers or {}) if isinstance(error, HTTPException) else {}
    if status == 401:
        # A Basic challenge would open the browser's own sign-in box over a page.
        scheme = "Bearer" if header(connection, b"sec-fetch-mode") in (b"cors", b"same-origin") else "Basic"
        headers["WWW-Authenticate"] = f'{scheme} realm="radiofix"'
    if status in (429, 503):
        headers["Retry-After"] = str(math.ceil(getattr(error, "retry_after_s", 1)))
    return Response(Failure(problem), status_code=status, headers=headers, media_type="application/json")
