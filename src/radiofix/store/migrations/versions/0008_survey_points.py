"""Each tile's survey points, which name the places of fixes."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("tiles", sa.Column("points", sa.LargeBinary))
    # Every map is now out of date, and serves until it has been built again.
    op.execute("UPDATE sites SET map_version = map_version - 1")
