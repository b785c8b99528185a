"""Devices and assets, their positions, and the events that tell of them."""

from sqlalchemy import BigInteger, Column, Index, LargeBinary, Text, text

from radiofix.store.tables.columns import numbered, optional, reference, required, table

# A device with no user is an asset.
devices = numbered(
    "devices",
    reference("user_id", "users", nullable=True, index=False),
    *required(name=Text, label=Text),
    Column("tag", Text, unique=True),
    Index("devices_by_owner", "user_id", "name", unique=True),
    Index(
        "assets_by_name",
        "name",
        unique=True,
        sqlite_where=text("user_id IS NULL"),
        postgresql_where=text("user_id IS NULL"),
    ),
)

# With a key, only that key may read the asset.
readers = numbered(
    "readers",
    reference("device_id", "devices"),
    reference("user_id", "users"),
    reference("key_id", "keys", nullable=True),
)

latest_fixes = table(
    "latest_fixes",
    reference("device_id", "devices", primary_key=True),
    *required(time_us=BigInteger, fix=LargeBinary),
    *optional(site_id=BigInteger, expires_us=BigInteger, scan=LargeBinary),  # a person's, to explain the fix
    transient=True,
)

track_points = numbered(
    "track_points",
    reference("device_id", "devices"),
    *required(time_us=BigInteger, stored_us=BigInteger, fix=LargeBinary),
    *optional(site_id=BigInteger),
    Column("expires_us", BigInteger, nullable=False, index=True),
    transient=True,
)

# The last scan of a person's followed device that got no fix, for the page that explains it.
refusals = table(
    "refusals",
    reference("device_id", "devices", primary_key=True),
    *required(time_us=BigInteger, expires_us=BigInteger, reason=Text, scan=LargeBinary),
    transient=True,
)

# Kept for seconds, so that every worker sees them. A fix carries its tracker's state along.
events = numbered(
    "events",
    reference("device_id", "devices", nullable=True),
    *required(event=LargeBinary, expires_us=BigInteger),
    *optional(user_id=BigInteger, site_id=BigInteger, tracker=Text, state=LargeBinary),
    transient=True,
)

webhooks = numbered(
    "webhooks",
    reference("user_id", "users"),
    reference("key_id", "keys", nullable=True),
    *required(url=Text, secret=Text, types=Text, failures=BigInteger, due_us=BigInteger),
    *optional(last_error=Text),
)

deliveries = numbered(
    "deliveries",
    reference("webhook_id", "webhooks"),
    reference("device_id", "devices", nullable=True),
    *required(event=LargeBinary, expires_us=BigInteger),
    transient=True,
)
