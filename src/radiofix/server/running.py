"""Starting a server's processes: its workers, and a background process that is replaced if it dies."""

import ipaddress
import json
import logging
import logging.config
import signal
import socket
import ssl
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import uvicorn
from uvicorn.supervisors import Multiprocess

from radiofix.errors import InputError
from radiofix.runtime.periodic_jobs import log
from radiofix.runtime.processes import SPAWN, become_background, end_with_parent
from radiofix.runtime.settings import Settings
from radiofix.service import Database
from radiofix.service.access.users import start_setup
from radiofix.service.maps.tile_files import temporary_folder
from radiofix.service.monitor.sampler import QUEUED_BATCHES
from radiofix.service.operations.logs import describe_failure

SHUTDOWN_S = 20
_BACKLOG = 2048
_KEEP_ALIVE_S = 75  # longer than a proxy keeps an idle connection, so that it never writes to a closing one


@dataclass(frozen=True, kw_only=True)
class Listening:
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int = 1
    cert: Path | None = None
    key: Path | None = None
    allow_http: bool = False
    proxies: Sequence[str] = ()


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")}
        line |= {"level": record.levelname.lower(), "message": record.getMessage().partition("\n")[0]}
        if record.exc_info and record.exc_info[1]:
            line["error"] = describe_failure(record.exc_info[1])
        return json.dumps(line | getattr(record, "fields", {}))


# Below warnings, uvicorn would log each WebSocket's address and query.
_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": JsonLines}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"radiofix": {"level": "INFO"}},
}


def serve(settings: Settings, listening: Listening, announce: Callable[[str, str | None], None]) -> None:
    """Until SIGINT or SIGTERM. `announce` is told the address, and the set-up link if there is no installer yet."""
    _check(settings, listening)
    with bind(listening) as listener, temporary_folder() as folder:
        settings = replace(settings, tile_folder=folder)
        with Database(settings.database) as database:
            token = start_setup(database)
        host, port = listener.getsockname()[:2]
        host = socket.gethostname() if ipaddress.ip_address(host).is_unspecified else listening.host
        url = f"{'https' if listening.cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        # A browser never sends what follows the #, so the token reaches no proxy's log.
        announce(url, token and f"{url}/setup#{token}")
        inbox = SPAWN.Queue(QUEUED_BATCHES)
        config = configure(partial(_worker, settings, inbox), listening, log_config=_LOGGING)
        with _background_process(settings, inbox):
            if listening.workers > 1:
                Multiprocess(config, [listener]).run()
            else:
                run_here(config, listener)


def run_here(config: uvicorn.Config, listener: socket.socket) -> None:
    server = uvicorn.Server(config)
    # uvicorn takes signals only while it runs. One before must not be lost, nor one after cut our own ending short.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: setattr(server, "should_exit", True))
    server.run([listener])
    if not server.started:
        raise SystemExit(1)


def configure(factory: Callable[[], Any], listening: Listening, **more: Any) -> uvicorn.Config:
    return uvicorn.Config(
        factory, factory=True, workers=listening.workers, lifespan="on", ws_max_size=2**16,
        http="radiofix.server.protocol:BoundedProtocol",
        ssl_certfile=listening.cert, ssl_keyfile=listening.key, access_log=False, server_header=False,
        proxy_headers=bool(listening.proxies), forwarded_allow_ips=list(listening.proxies), backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_S, timeout_graceful_shutdown=SHUTDOWN_S, timeout_worker_healthcheck=60, **more,
    )  # fmt: skip


def _check(settings: Settings, listening: Listening) -> None:
    for network in (*listening.proxies, *settings.webhook_networks):
        try:
            ipaddress.ip_network(network)
        except ValueError:
            raise InputError(f"{network!r} is not an address or network such as 10.0.0.5 or 10.0.0.0/24") from None
    if bool(listening.cert) != bool(listening.key):
        raise InputError("`cert=FILE` and `key=FILE` go together")
    if listening.cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(listening.cert, listening.key, password="")
        except OSError as error:
            raise InputError(f"cannot use {listening.cert} with {listening.key}: {error.strerror}") from None


def bind(listening: Listening) -> socket.socket:
    try:
        found = socket.getaddrinfo(listening.host, listening.port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda each: each[0])
        if not (ipaddress.ip_address(address[0]).is_loopback or listening.cert or listening.allow_http):
            raise InputError(
                f"serving on {listening.host} without TLS would send passwords and positions in the clear; "
                "give `cert=FILE` and `key=FILE`, or `allow_http=true` behind a TLS proxy or on a trusted network"
            )
        return socket.create_server(address[:2], family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InputError(f"cannot listen on {listening.host} port {listening.port}: {error.strerror}") from None


def _worker(settings: Settings, inbox: Any) -> Any:
    from radiofix.server.app import App

    end_with_parent()
    inbox.cancel_join_thread()
    return App(settings, inbox)


@contextmanager
def _background_process(settings: Settings, inbox: Any) -> Iterator[None]:
    stopping = threading.Event()

    def supervise() -> None:
        while not stopping.is_set():
            stop, tell = SPAWN.Pipe(duplex=False)
            process = SPAWN.Process(target=_run_background_jobs, args=(settings, inbox, stop), name="background")
            process.start()
            while not stopping.wait(1.0) and process.is_alive():
                pass
            if not stopping.is_set():
                log.error("the background process ended with status %s; starting another", process.exitcode)
            tell.close()
            process.join(SHUTDOWN_S / 2)
            process.kill()

    (thread := threading.Thread(target=supervise)).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _run_background_jobs(settings: Settings, inbox: Any, stop: Connection) -> None:
    become_background()
    logging.config.dictConfig(_LOGGING)
    from radiofix.background import background_jobs

    with background_jobs(settings, inbox):
        stop.poll(None)
