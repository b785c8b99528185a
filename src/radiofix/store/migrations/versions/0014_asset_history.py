"""Assets' kinds and history, and people's history in the order of time."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import BigInteger, Boolean, Float, Text

from radiofix.store.tables.columns import optional, primary, reference, required

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("devices", sa.Column("kind", Text, nullable=False, server_default=""))
    op.add_column("latest_fixes", sa.Column("received_us", BigInteger))
    op.execute("UPDATE latest_fixes SET received_us = time_us")
    op.create_index("track_points_by_time", "track_points", ["device_id", "time_us"])
    op.create_table(
        "asset_points",
        reference("device_id", "devices", primary_key=True),
        *primary(time_us=BigInteger),
        *required(until_us=BigInteger),
        *optional(site_id=BigInteger, radius_m=Float, x_m=Float, y_m=Float, lat=Float, lon=Float),
        *optional(floor=Text, building=Text, place=Text),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "asset_visits",
        *primary(site_id=BigInteger, place=Text, lasting=Boolean, left_us=BigInteger),
        reference("device_id", "devices", primary_key=True),
        *required(entered_us=BigInteger),
        sqlite_with_rowid=False,
    )
    op.create_index("asset_visits_by_asset", "asset_visits", ["device_id", "lasting", "left_us", "entered_us"])
