"""What a site has beside its survey: plans, drawn places, walls, test walks and taps."""

from sqlalchemy import BigInteger, Column, ForeignKey, LargeBinary, Text

from radiofix.store.tables.columns import Id, numbered, reference, required, table

plans = numbered(
    "plans",
    reference("site_id", "sites"),
    *required(settings=Text, rank=BigInteger, width_px=BigInteger, height_px=BigInteger),  # `settings` is JSON
    *required(digest=Text, data=LargeBinary),
)

# `version` rises whenever stored scans are given other places. It is part of every tile's signature.
places = table(
    "places",
    reference("site_id", "sites", primary_key=True),
    *required(version=BigInteger, outlines=Text),
)

walls = table("walls", reference("site_id", "sites", primary_key=True), *required(shapes=Text))  # as JSON

test_walks = numbered(
    "test_walks",
    reference("site_id", "sites"),
    *required(source=Text, time_us=BigInteger, scans=BigInteger, data=LargeBinary),
)

# Timed taps, and what joining a scan log to them made.
tap_logs = numbered(
    "tap_logs",
    reference("site_id", "sites"),
    *required(taps=Text),
    Column("import_id", Id, ForeignKey("imports.id", ondelete="SET NULL")),
    Column("test_walk_id", Id, ForeignKey("test_walks.id", ondelete="SET NULL")),
)
