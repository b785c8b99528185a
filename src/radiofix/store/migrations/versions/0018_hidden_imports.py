"""Imports that are being stored or removed a part at a time."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("imports", sa.Column("hidden_until_us", sa.BigInteger))
    op.create_index("imports_hidden", "imports", ["hidden_until_us"])
