"""Connections and transactions."""

import math
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import platformdirs
import sqlalchemy as sa
from sqlalchemy import Connection

from radiofix.errors import DiskFullError, StoreError
from radiofix.store import tables

T = TypeVar("T")

# SQLite has one writer at a time; others wait this long for their turn.
_BUSY_TIMEOUT_S = 120
# Unless the URL says otherwise. A PostgreSQL host that vanishes is given up within half a minute, not after hours.
_PATIENCE = {"connect_timeout": "5", "keepalives_idle": "10", "keepalives_interval": "5", "keepalives_count": "4"}
_PATIENCE["tcp_user_timeout"] = "30000"
# SQLite reports a quota, or no room for its index of the log, as an I/O error. The last is PostgreSQL's.
_NO_ROOM = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100"}
_MIGRATION_LOCK = 0x7261_6469_6F66  # any number that other users of a PostgreSQL server are unlikely to lock
_VALUES_A_STATEMENT = 5000
# SQLite keeps no queue: a waiting writer tries again every 0.1 s, so it gets in only if the lock is left for longer.
_TURNS_S, _PAUSE_S = 0.3, 0.11


class Transactions(Protocol):
    @property
    def name(self) -> str: ...

    def read(self) -> AbstractContextManager[Connection]:
        """One consistent view of the data."""

    def write(self) -> AbstractContextManager[Connection]:
        """Committed durably on leaving, or not at all."""

    def turn(self) -> AbstractContextManager[Connection]:
        """One of many short writes in a row, between which other writers get in."""


@dataclass(frozen=True)
class OpenTransaction:
    """Makes work that would use several transactions part of this one."""

    connection: Connection
    name: str = "the database"

    def read(self) -> AbstractContextManager[Connection]:
        return nullcontext(self.connection)

    write = turn = read


class Database:
    """A file path or a postgresql:// URL; by default a file in the user's data folder.

    Without `create`, a file that does not exist reads as an empty database and is not made.
    """

    def __init__(self, location: str | Path | None = None, *, create: bool = True) -> None:
        location = str(location or platformdirs.user_data_path("radiofix") / "radiofix.db")
        self.engine = _postgresql(location) if "://" in location else _sqlite(Path(location).expanduser(), create)
        self.name = self.engine.url.set(query={}).render_as_string() if "://" in location else location
        self._turns_began_s = self._turn_ended_s = -math.inf
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    def read(self) -> AbstractContextManager[Connection]:
        if self.engine.dialect.name == "postgresql":
            return self._transaction(isolation_level="REPEATABLE READ")
        return self._transaction()

    def write(self) -> AbstractContextManager[Connection]:
        return self._transaction(writing=True)

    @contextmanager
    def turn(self) -> Iterator[Connection]:
        now_s = time.monotonic()
        rest_s = self._turn_ended_s + _PAUSE_S - now_s
        if self.engine.dialect.name == "sqlite" and (rest_s <= 0 or now_s - self._turns_began_s > _TURNS_S):
            time.sleep(max(rest_s, 0))
            self._turns_began_s = time.monotonic()
        with self.write() as connection:
            yield connection
        self._turn_ended_s = time.monotonic()

    @contextmanager
    def _transaction(self, **options: Any) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection, connection.execution_options(**options).begin():
                yield connection
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            code = getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None)
            if code in _NO_ROOM:
                raise DiskFullError(f"database {self.name}: its disk is full or cannot be written ({cause})") from error
            raise StoreError(f"database {self.name}: {cause}") from error

    def _migrate(self) -> None:
        with self.read() as connection:
            if _revision(connection) == tables.REVISION:
                return
        # Alembic takes a third of a second to import, so only an upgrade pays for it.
        from alembic import command, config, util

        with self.write() as connection:
            if connection.dialect.name == "postgresql":
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "radiofix.store:migrations")
            try:
                command.upgrade(settings, "head")
            except util.CommandError:
                raise StoreError(f"database {self.name} was made by a newer radiofix, or by another program") from None


def chunks(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """Few enough at a time for one IN (...)."""
    return (values[start : start + _VALUES_A_STATEMENT] for start in range(0, len(values), _VALUES_A_STATEMENT))


def dialect_insert(connection: Connection, table: sa.Table) -> Any:
    """An INSERT that can say what to do on a conflict."""
    if connection.dialect.name == "postgresql":
        from sqlalchemy.dialects.postgresql import insert
    else:
        from sqlalchemy.dialects.sqlite import insert  # type: ignore[assignment]
    return insert(table)


def insert_new(connection: Connection, table: sa.Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert the rows whose keys are not there yet."""
    if rows:
        connection.execute(dialect_insert(connection, table).on_conflict_do_nothing(), rows)


def _revision(connection: Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return connection.scalar(sa.text("SELECT version_num FROM alembic_version"))  # type: ignore[no-any-return]


def _postgresql(location: str) -> sa.Engine:
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise StoreError("the database must be a file path or a postgresql:// URL")
    url = url.set(drivername="postgresql+psycopg", query={**_PATIENCE, **url.query})
    return sa.create_engine(url, hide_parameters=True, pool_pre_ping=True)


def _sqlite(path: Path, create: bool) -> sa.Engine:
    try:
        if create and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)  # surveys say where people were
        url = sa.URL.create("sqlite", database=str(path) if path.exists() else None)
    except OSError as error:
        raise StoreError(f"database {path}: {error.strerror}") from None
    # With no isolation level the driver leaves BEGIN to us, so that reads and DDL are transactions too.
    settings = {"timeout": _BUSY_TIMEOUT_S, "isolation_level": None}
    engine = sa.create_engine(url, hide_parameters=True, connect_args=settings)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if names and "alembic_version" not in names:
            connection.close()
            raise StoreError(f"database {path} was made by another program")
        _use_write_ahead_log(connection)
        for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # A writer takes its lock at once: taken later, it would fail rather than wait.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writing") else "BEGIN")

    return engine


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """If two connections switch a new file at once, SQLite fails one of them rather than let it wait."""
    deadline_s = time.monotonic() + _BUSY_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline_s:
                raise
            time.sleep(0.01)
