"""The server's part of the schema. Tables marked `TRANSIENT` stay out of backups; they include every position."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Float, ForeignKey, Index, LargeBinary, Table, Text, false, text

from radiofix.store.tables import Id, metadata

TRANSIENT = {"transient": True}


def _of(name: str, table: str, **options: bool) -> Column[int]:
    settings: dict[str, Any] = {"nullable": False, "index": not options.get("primary_key")} | options
    return Column(name, Id, ForeignKey(f"{table}.id", ondelete="CASCADE"), **settings)


def _columns(nullable: bool = False, /, **types: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=nullable) for name, kind in types.items()]


def _numbered(name: str, *parts: Any, info: dict[str, bool] | None = None) -> Table:
    return Table(name, metadata, Column("id", Id, primary_key=True), *parts, sqlite_autoincrement=True, info=info)


# Workers poll these to learn that something changed.
versions = Table(
    "versions", metadata, Column("name", Text, primary_key=True), *_columns(value=BigInteger), info=TRANSIENT
)

# `epoch` rises when all of a user's positions are erased, which voids those that are still on their way here.
# `forgotten` does so for single devices: JSON, from the key of a name to the time at which it was last erased.
# `given_hash` is of the last password that someone else chose.
users = _numbered(
    "users",
    Column("name", Text, nullable=False, unique=True),
    *_columns(password_hash=Text, provisional=Boolean, roles=Text, history_days=BigInteger),
    *_columns(epoch=BigInteger, created_us=BigInteger),
    Column("disabled", Boolean, nullable=False, server_default=false()),
    Column("forgotten", Text, nullable=False, server_default="{}"),
    *_columns(True, given_hash=Text),
)
keys = _numbered(
    "keys",
    _of("user_id", "users"),
    Column("digest", LargeBinary, nullable=False, unique=True),
    *_columns(label=Text, scopes=Text, gateway=Boolean, created_us=BigInteger),
    *_columns(True, site_ids=Text, device=Text, rate_per_s=Float, expires_us=BigInteger),
    Column("session", Boolean, nullable=False, server_default=false()),
)
revocations = Table("revocations", metadata, Column("digest", LargeBinary, primary_key=True))  # of keys
setup_tokens = _numbered("setup_tokens", *_columns(digest=LargeBinary, expires_us=BigInteger), info=TRANSIENT)
notices = _numbered("notices", _of("user_id", "users"), *_columns(time_us=BigInteger, text=Text))

site_policies = Table(
    "site_policies",
    metadata,
    _of("site_id", "sites", primary_key=True),
    *_columns(single_transmitter=Boolean, contributions=Boolean),
)

# A device with no user is an asset.
devices = _numbered(
    "devices",
    _of("user_id", "users", nullable=True, index=False),
    *_columns(name=Text, label=Text),
    Column("tag", Text, unique=True),
    Index("devices_by_owner", "user_id", "name", unique=True),
    Index(
        "assets_by_name", "name", unique=True,
        sqlite_where=text("user_id IS NULL"), postgresql_where=text("user_id IS NULL"),
    ),
)  # fmt: skip
# With a key, only that key may read the asset.
readers = _numbered(
    "readers", _of("device_id", "devices"), _of("user_id", "users"), _of("key_id", "keys", nullable=True)
)

latest_fixes = Table(
    "latest_fixes",
    metadata,
    _of("device_id", "devices", primary_key=True),
    *_columns(time_us=BigInteger, fix=LargeBinary),
    *_columns(True, site_id=BigInteger, expires_us=BigInteger, scan=LargeBinary),  # a person's, to explain the fix
    info=TRANSIENT,
)
track_points = _numbered(
    "track_points",
    _of("device_id", "devices"),
    *_columns(time_us=BigInteger, stored_us=BigInteger, fix=LargeBinary),
    *_columns(True, site_id=BigInteger),
    Column("expires_us", BigInteger, nullable=False, index=True),
    info=TRANSIENT,
)
# Kept for seconds, so that every worker sees them. A fix carries its tracker's state along.
events = _numbered(
    "events",
    _of("device_id", "devices", nullable=True),
    *_columns(event=LargeBinary, expires_us=BigInteger),
    *_columns(True, user_id=BigInteger, site_id=BigInteger, tracker=Text, state=LargeBinary),
    info=TRANSIENT,
)

webhooks = _numbered(
    "webhooks",
    _of("user_id", "users"),
    _of("key_id", "keys", nullable=True),
    *_columns(url=Text, secret=Text, types=Text, failures=BigInteger, due_us=BigInteger),
    *_columns(True, last_error=Text),
)
deliveries = _numbered(
    "deliveries",
    _of("webhook_id", "webhooks"),
    _of("device_id", "devices", nullable=True),
    *_columns(event=LargeBinary, expires_us=BigInteger),
    info=TRANSIENT,
)

audit_log = _numbered("audit_log", *_columns(time_us=BigInteger, actor=Text, action=Text, subject=Text, detail=Text))
error_log = _numbered(
    "error_log", *_columns(time_us=BigInteger, source=Text, message=Text), *_columns(True, user=Text, device=Text)
)
metrics = Table(
    "metrics",
    metadata,
    Column("name", Text, primary_key=True),
    Column("labels", Text, primary_key=True),  # JSON
    *_columns(value=Float),
    info=TRANSIENT,
)
