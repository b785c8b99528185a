"""Each site's walls."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "walls",
        sa.Column("site_id", _ID, sa.ForeignKey("sites.id", ondelete="CASCADE"), primary_key=True, nullable=False),
        sa.Column("shapes", sa.Text, nullable=False),
    )
