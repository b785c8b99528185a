"""Paired devices, and what they were asked to measure."""

from sqlalchemy import BigInteger, Boolean, Column, Index, LargeBinary, Text

from radiofix.store.tables.columns import numbered, optional, primary, reference, required, table

# A code is void once the key that asked for it is revoked, or its user's `epoch` has risen.
pairings = numbered(
    "pairings",
    reference("user_id", "users"),
    reference("key_id", "keys", nullable=True),
    Column("digest", LargeBinary, nullable=False, unique=True),
    *required(scopes=Text, epoch=BigInteger, expires_us=BigInteger),
    *optional(name=Text),
    transient=True,
)

stations = numbered(
    "stations",
    reference("user_id", "users", index=False),
    reference("key_id", "keys"),
    *required(name=Text, paired_us=BigInteger),
    *optional(seen_us=BigInteger),
    Index("stations_by_owner", "user_id", "name", unique=True),
)

# `taken_us` is when the station first answered, and `latest_us` the time of its newest scan.
measurements = numbered(
    "measurements",
    reference("station_id", "stations"),
    *required(locate=Boolean, stopped=Boolean, started_us=BigInteger, ends_us=BigInteger, expires_us=BigInteger),
    *required(received=BigInteger, repeats=BigInteger, stored_bytes=BigInteger),
    *optional(wanted=BigInteger, taken_us=BigInteger, latest_us=BigInteger, problem=Text),
    transient=True,
)

# A scan that was only located leaves a row without `scan`, so that it counts once.
measured_scans = table(
    "measured_scans",
    reference("measurement_id", "measurements", primary_key=True),
    *primary(device_time_us=BigInteger),
    *required(number=BigInteger),
    *optional(scan=LargeBinary),
    transient=True,
)

# `joined` counts the scans received at the last join, and is null once the taps have changed. Of those, `placed`
# lay between the taps. `delivered` is set once the station has no more to send.
tapped_measurements = table(
    "tapped_measurements",
    reference("measurement_id", "measurements", primary_key=True),
    reference("tap_log_id", "tap_logs", index=False, unique=True),
    *required(walking=Boolean, delivered=Boolean, placed=BigInteger),
    *optional(joined=BigInteger, problem=Text),
    transient=True,
)
