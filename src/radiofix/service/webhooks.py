"""Where a caller wants events sent, and which addresses the server agrees to call."""

import ipaddress
import re
import secrets
import socket
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal

import httpx
import msgspec
from msgspec import Meta

from radiofix.errors import ConflictError, InputError, NotFoundError
from radiofix.model.structs import Record
from radiofix.schemas.accounts import Page
from radiofix.service import Database
from radiofix.service.access.callers import Caller, changing_access
from radiofix.service.operations.logs import audit
from radiofix.store import Connection, Row, webhooks

MAX_WEBHOOKS_A_USER = 20
SECRET_PREFIX = "whsec_"
# Only these IPv6 addresses are public hosts themselves; others may be translated to any IPv4 address.
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_EventType = Literal["fix", "enter", "leave", "rule", "transmitter", "site"]


class NewWebhook(Record, frozen=True):
    url: Annotated[str, Meta(max_length=2000)]
    types: Annotated[tuple[_EventType, ...], Meta(max_length=20, description="Default: every type.")] = ()


class Webhook(msgspec.Struct, frozen=True):
    """`secret` is shown once, when the webhook is added."""

    id: int
    url: str
    types: list[str]
    waiting: int
    failures: int
    last_error: str | None
    secret: str | None = None


def may_call(address: str, networks: Sequence[str]) -> bool:
    """A URL is a user's input, so by default it cannot reach this machine, its LAN or a cloud's metadata service."""
    ip = ipaddress.ip_address(address)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    if any(ip in ipaddress.ip_network(network) for network in networks):
        return True
    if isinstance(ip, ipaddress.IPv6Address) and (ip not in _GLOBAL_UNICAST or ip.sixtofour or ip.teredo):
        return False
    return ip.is_global and not ip.is_multicast


def addresses_of(url: httpx.URL, networks: Sequence[str], *, resolve: bool = True) -> list[str]:
    """Where to connect. Raises `OSError` if the host is not found, which without `resolve` is so of any name."""
    flags = 0 if resolve else socket.AI_NUMERICHOST
    found = [str(each[4][0]) for each in socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM, flags=flags)]
    if not (allowed := [address for address in found if may_call(address, networks)]):
        raise InputError("this is not a public address; whoever runs the server can allow its network - at `url`")
    return allowed


def add_webhook(database: Database, caller: Caller, wanted: NewWebhook, networks: Sequence[str]) -> Webhook:
    """One that is added with a key sees what that key sees, and goes with it; a sign-in's outlives the sign-in."""
    try:
        url = httpx.URL(wanted.url)
        valid = (
            url.scheme in ("http", "https") and re.fullmatch(rb"[\w.:-]+", url.raw_host) and 0 < (url.port or 1) < 2**16
        )
    except (httpx.InvalidURL, UnicodeError):
        valid = False
    if not valid:
        raise InputError("`url` must start with http:// or https://, and name a host")
    with suppress(OSError):  # a name is judged at each delivery, since its addresses can change
        addresses_of(url, networks, resolve=False)
    secret = SECRET_PREFIX + b64encode(secrets.token_bytes(24)).decode()
    with changing_access(database) as connection:
        if len(webhooks.of_user(connection, caller.user_id)) >= MAX_WEBHOOKS_A_USER:
            raise ConflictError(f"an account may have {MAX_WEBHOOKS_A_USER} webhooks")
        key_id = None if caller.session else caller.key_id
        row = webhooks.add(connection, caller.user_id, key_id, str(url), secret, wanted.types)
        audit(connection, caller, "webhook.add", f"webhook {row.id}", url.host)
    return Webhook(row.id, row.url, row.types.split(), 0, 0, None, secret)


def list_webhooks(database: Database, caller: Caller) -> Page[Webhook]:
    with database.read() as connection:
        found = _own(connection, caller)
        waiting = [webhooks.count_waiting(connection, row.id) for row in found]
    shown = zip(found, waiting, strict=True)
    return Page([Webhook(row.id, row.url, row.types.split(), n, row.failures, row.last_error) for row, n in shown])


def remove_webhook(database: Database, caller: Caller, webhook_id: int) -> None:
    with changing_access(database) as connection:
        if webhook_id not in [row.id for row in _own(connection, caller)]:
            raise NotFoundError(f"you have no webhook {webhook_id}")
        webhooks.remove(connection, webhook_id)
        audit(connection, caller, "webhook.remove", f"webhook {webhook_id}")


def _own(connection: Connection, caller: Caller) -> Sequence[Row]:
    return webhooks.of_user(connection, caller.user_id, None if "account" in caller.scopes else caller.key_id)
