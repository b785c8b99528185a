"""What test walks and later surveys have shown of each site's radius."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "calibrations",
        sa.Column("site_id", _ID, sa.ForeignKey("sites.id", ondelete="CASCADE"), primary_key=True, nullable=False),
        sa.Column("inputs", sa.Text, nullable=False),
        sa.Column("adjustments", sa.Text, nullable=False),
    )
    # Every map is now out of date, and serves until it has been built again.
    op.execute("UPDATE sites SET map_version = map_version - 1")
