"""Devices and assets, their positions, and the events that tell of them."""

from sqlalchemy import BigInteger, Boolean, Column, Float, Index, LargeBinary, Text, text

from radiofix.store.tables.columns import numbered, optional, primary, reference, required, table

# A device with no user is an asset.
devices = numbered(
    "devices",
    reference("user_id", "users", nullable=True, index=False),
    *required(name=Text, label=Text),
    Column("tag", Text, unique=True),
    Column("kind", Text, nullable=False, server_default=""),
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
    *optional(received_us=BigInteger),  # by the server's clock
    transient=True,
)

track_points = numbered(
    "track_points",
    reference("device_id", "devices"),
    *required(time_us=BigInteger, stored_us=BigInteger, fix=LargeBinary),
    *optional(site_id=BigInteger),
    Column("expires_us", BigInteger, nullable=False, index=True),
    Index("track_points_by_time", "device_id", "time_us"),
    transient=True,
)

# An asset's history. A point stands for every fix from `time_us` to `until_us`, so a still asset needs few.
asset_points = table(
    "asset_points",
    reference("device_id", "devices", primary_key=True),
    *primary(time_us=BigInteger),
    *required(until_us=BigInteger),
    *optional(site_id=BigInteger, radius_m=Float, x_m=Float, y_m=Float, lat=Float, lon=Float),
    *optional(floor=Text, building=Text, place=Text),
    sqlite_with_rowid=False,
)

# A visit is `lasting` if it is open or took over a day. Any other that overlaps a period ends at most a day after it,
# so the key finds a period's visits without reading the rest. An open visit's `left_us` is far in the future.
asset_visits = table(
    "asset_visits",
    # No foreign key: on PostgreSQL, storing a visit would wait for whatever is changing its site.
    *primary(site_id=BigInteger, place=Text, lasting=Boolean, left_us=BigInteger),
    reference("device_id", "devices", primary_key=True),
    *required(entered_us=BigInteger),
    Index("asset_visits_by_asset", "device_id", "lasting", "left_us", "entered_us"),
    sqlite_with_rowid=False,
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
