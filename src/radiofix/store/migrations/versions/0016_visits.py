"""Where devices are now, the rules that watch them, and the rooms that tags are teaching."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.create_table(
        "presences",
        sa.Column("device_id", _ID, sa.ForeignKey("devices.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("site_id", sa.BigInteger, primary_key=True),
        sa.Column("place", sa.Text, primary_key=True),
        sa.Column("entered_us", sa.BigInteger),
        sa.Column("doubt", sa.Double, nullable=False),
        sa.Column("doubted_us", sa.BigInteger, nullable=False),
        sa.Column("needed", sa.Double, nullable=False),
    )
    op.create_table(
        "rules",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("user_id", _ID, sa.ForeignKey("users.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("site_id", _ID, sa.ForeignKey("sites.id", ondelete="CASCADE"), index=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "condition")),
        *(sa.Column(name, sa.Text) for name in ("place", "kind", "asset")),
        *(sa.Column(name, sa.BigInteger) for name in ("duration_s", "threshold")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "alerts",
        sa.Column("rule_id", _ID, sa.ForeignKey("rules.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("occurrence", sa.Text, primary_key=True),
    )
    op.create_table(
        "lessons",
        sa.Column("device_id", _ID, sa.ForeignKey("devices.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("user_id", _ID, sa.ForeignKey("users.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("site_id", _ID, sa.ForeignKey("sites.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("place", sa.Text, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("ends_us", "scans")),
    )
    op.add_column("mqtt_consents", sa.Column("teach", sa.Boolean, nullable=False, server_default=sa.false()))
