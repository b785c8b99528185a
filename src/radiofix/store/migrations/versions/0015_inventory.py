"""The inventory as a list of its own, which the map is built from."""

import msgspec
import sqlalchemy as sa
from alembic import op

from radiofix.schemas.inventory import first_inventory

revision = "0015"
down_revision = "0014"

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    edits = op.create_table(
        "inventory_edits",
        sa.Column("id", _ID, primary_key=True),
        sa.Column("site_id", _ID, sa.ForeignKey("sites.id", ondelete="CASCADE"), nullable=False, index=True),
        sa.Column("import_id", _ID, sa.ForeignKey("imports.id", ondelete="CASCADE"), index=True),
        sa.Column("lines", sa.Integer, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.add_column("tunings", sa.Column("listed", sa.Text, nullable=False, server_default=""))
    connection, query = op.get_bind(), sa.text("SELECT body FROM statuses WHERE site_id = :site_id ORDER BY key")
    for site_id in connection.scalars(sa.text("SELECT id FROM sites")).all():
        edit = first_inventory(map(msgspec.msgpack.decode, connection.scalars(query, {"site_id": site_id})))
        if edit.put:
            op.bulk_insert(edits, [{"site_id": site_id, "lines": len(edit.put), "body": msgspec.json.encode(edit)}])
