"""What the protocols of other programs need kept."""

from sqlalchemy import BigInteger, Boolean, Column, Float, LargeBinary, Text, false

from radiofix.store.tables.columns import numbered, optional, primary, reference, required, table

# Sums over a day of what phones and fleets submitted. Nothing finer is kept, since it would say who sent what.
submission_counts = table(
    "submission_counts",
    reference("site_id", "sites", primary_key=True),
    *primary(day_us=BigInteger, kind=Text, name=Text),
    *required(value=Float),
)

# A FIND3 family has the rights of its key. Its name is kept readable only as a `topic` that its owner asked for.
families = table(
    "families",
    reference("key_id", "keys", primary_key=True),
    reference("site_id", "sites"),
    Column("digest", LargeBinary, nullable=False, unique=True),
    *optional(topic=Text),
)

latest_fingerprints = table(
    "latest_fingerprints",
    reference("device_id", "devices", primary_key=True),
    reference("key_id", "keys"),
    *required(classified=LargeBinary, expires_us=BigInteger),
    transient=True,
)

# On their way to the worker that merges them.
tag_reports = numbered(
    "tag_reports",
    *required(asset=Text, key_id=BigInteger, receiver=Text, rssi_dbm=Float, expires_us=BigInteger),
    transient=True,
)

# Until it ends, what the receivers hear of this tag is a survey of this place.
lessons = table(
    "lessons",
    reference("device_id", "devices", primary_key=True),
    reference("user_id", "users"),
    reference("site_id", "sites"),
    *required(place=Text, ends_us=BigInteger, scans=BigInteger),
    transient=True,
)

mqtt_consents = table(
    "mqtt_consents",
    reference("user_id", "users", primary_key=True),
    *required(publish=Boolean, accept_scans=Boolean, assets=Boolean, away_s=BigInteger),
    Column("teach", Boolean, nullable=False, server_default=false()),
    *optional(gateway_key=BigInteger),
)
