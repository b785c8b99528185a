"""From credentials to a `Caller`. Replace `Authenticator` to check them elsewhere."""

import asyncio
import hashlib
import ipaddress
import secrets
from base64 import b64decode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Protocol
from weakref import WeakValueDictionary

from cachetools import TTLCache

from radiofix.errors import AuthenticationError, RateLimitError, StoreError
from radiofix.service import Database
from radiofix.service.access.callers import Caller, caller_of
from radiofix.service.access.limits import Buckets
from radiofix.service.access.users import HASHER, digest_of, find_user, is_password
from radiofix.service.operations.logs import audit_failed_sign_in
from radiofix.store import Row, accounts, clock

PASSWORD_CACHE_S = 300
FREE_ATTEMPTS = 10
MAX_DELAY_S = 2.0
_FAILURES_REMEMBERED_S = 900
_CACHED = 100_000
_WAITING_AN_ADDRESS = 32
_WAITING_IN_ALL = 512
_WRONG = "wrong name, password or key"
_DISABLED = "this account is disabled; whoever manages accounts can enable it"
# For each account, so that a stranger cannot fill the disk.
_LOGGED_AT_ONCE, _LOGGED_PER_S = 20, 1 / 60
_LOGGING_WAIT_S = 1.0


class Authenticator(Protocol):
    async def authenticate(self, authorization: bytes, address: str) -> Caller:
        """`authorization` is the value of HTTP's header. Raises `AuthenticationError` or `RateLimitError`."""

    def forget(self) -> None:
        """Accounts or keys have changed: drop whatever is cached. Called from any thread."""


class StoredCredentials:
    """Basic passwords and bearer keys from the database.

    Guessing is slowed, never blocked: an address checks one password at a time, and after `FREE_ATTEMPTS` failures
    for a name each attempt first waits. The right password still gets in, and no other address or key is touched.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads = ThreadPoolExecutor(2, "authentication")
        self._logging = ThreadPoolExecutor(1, "audit")  # it may have to wait for a large import
        self._logged = Buckets()
        self._pepper = secrets.token_bytes(16)  # so that memory holds no password, nor a plain hash of one
        self._callers: dict[bytes, Caller] = {}
        self._verified: TTLCache[bytes, str] = TTLCache(_CACHED, PASSWORD_CACHE_S)
        self._failures: TTLCache[tuple[str, str], int] = TTLCache(_CACHED, _FAILURES_REMEMBERED_S)
        self._checks: dict[bytes, asyncio.Task[Caller]] = {}
        self._waiting: Counter[str] = Counter()
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def forget(self) -> None:
        self._callers = {}

    async def authenticate(self, authorization: bytes, address: str) -> Caller:
        token = hashlib.blake2s(b"%s\n%s" % (address.encode(), authorization), key=self._pepper).digest()
        caller = self._callers.get(token)
        if caller is not None:
            if caller.key_id:
                if not caller.expires_us or caller.expires_us > clock.now_us():
                    return caller
            # While a name is being guessed at, the cache must not tell right from wrong at full speed.
            elif token in self._verified and self._failures.get((network_of(address), caller.name), 0) < FREE_ATTEMPTS:
                return caller
        if token not in self._checks:
            self._checks[token] = asyncio.create_task(self._check(token, authorization, network_of(address)))
        return await asyncio.shield(self._checks[token])

    async def _check(self, token: bytes, authorization: bytes, network: str) -> Caller:
        callers = self._callers  # if `forget` comes meanwhile, the answer goes into the dictionary that it dropped
        try:
            scheme, _, value = authorization.strip().partition(b" ")
            if len(self._checks) > _WAITING_IN_ALL and self._waiting[network]:
                raise RateLimitError("too many sign-ins at once")
            if scheme.lower() == b"bearer":
                work = self._threads.submit(self._key_holder, value.strip().decode(errors="replace"))
                caller = await asyncio.wrap_future(work)
            elif scheme.lower() == b"basic":
                caller = await self._sign_in(token, *_name_and_password(value), network)
            else:
                raise AuthenticationError("send Basic credentials, or a key as `Authorization: Bearer KEY`")
            if len(callers) >= _CACHED:
                callers.clear()
            callers[token] = caller
            return caller
        finally:
            del self._checks[token]

    async def _sign_in(self, token: bytes, name: str, password: str, network: str) -> Caller:
        # Counted now and cleared on success, so that parallel guesses count too.
        failures = self._failures.get((network, name), 0)
        self._failures[network, name] = failures + 1
        if self._waiting[network] >= _WAITING_AN_ADDRESS:
            raise RateLimitError("too many sign-ins at once from this address")
        self._waiting[network] += 1
        try:
            async with self._turns.setdefault(network, asyncio.Lock()):
                if failures >= FREE_ATTEMPTS:
                    await asyncio.sleep(min(MAX_DELAY_S, failures / 100))
                known = self._verified.get(token)
                work = self._threads.submit(self._password_holder, name, password, known)
                user, right = await asyncio.wrap_future(work)
        finally:
            self._waiting -= Counter([network])
        if user is None or not right:
            # A name that is nobody's may be a password in the wrong field, so it is not logged.
            await self._log_failure(name if user else "", "wrong password" if user else "no such account")
            if failures >= FREE_ATTEMPTS:
                raise RateLimitError(f"{_WRONG}, too many times", MAX_DELAY_S)
            raise AuthenticationError(_WRONG)
        self._failures.pop((network, name), None)
        if user.disabled:
            await self._log_failure(name, "the account is disabled")
            raise AuthenticationError(_DISABLED)
        if known != user.password_hash:
            self._verified[token] = user.password_hash
        return caller_of(user)

    async def _log_failure(self, name: str, cause: str) -> None:
        def write() -> None:
            with suppress(StoreError):
                audit_failed_sign_in(self._database, name, cause)

        with suppress(RateLimitError):
            self._logged.take(name, _LOGGED_PER_S, _LOGGED_AT_ONCE)
            await asyncio.wait([asyncio.wrap_future(self._logging.submit(write))], timeout=_LOGGING_WAIT_S)

    def _key_holder(self, secret: str) -> Caller:
        with self._database.read() as connection:
            _require_installer(accounts.has_installer(connection))
            key = accounts.key_by_digest(connection, digest_of(secret))
            if key is None or (key.expires_us and key.expires_us <= clock.now_us()):
                raise AuthenticationError(_WRONG)
            user = accounts.users_by_id(connection, [key.user_id])[key.user_id]
        if user.disabled:
            raise AuthenticationError(_DISABLED)
        return caller_of(user, key)

    def _password_holder(self, name: str, password: str, verified_hash: str | None) -> tuple[Row | None, bool]:
        """The account of this name, and whether the password is its own."""
        with self._database.read() as connection:
            _require_installer(accounts.has_installer(connection))
            user = find_user(connection, name)
        # An unknown name takes as long as a wrong password.
        password_hash = user.password_hash if user else _decoy()
        return user, password_hash == verified_hash or is_password(password_hash, password)


def _require_installer(exists: bool) -> None:
    if not exists:
        raise AuthenticationError(
            "this server has no installer yet; open the link that it printed at start, "
            "or add one on its command line, with `radiofix user add`"
        )


def _name_and_password(encoded: bytes) -> tuple[str, str]:
    try:
        raw = b64decode(encoded)
    except ValueError:
        raise AuthenticationError("Basic credentials are NAME:PASSWORD in base64") from None
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = raw.decode("latin-1")  # as older clients send it
    name, _, password = text.partition(":")
    return name[:101], password


def network_of(address: str) -> str:
    """One IPv6 subscriber holds a whole /64."""
    if ":" not in address or "." in address:
        return address
    try:
        return str(ipaddress.ip_network((address, 64), strict=False))
    except ValueError:
        return address


@cache
def _decoy() -> str:
    return HASHER.hash(secrets.token_hex())
