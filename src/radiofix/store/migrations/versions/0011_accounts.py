"""Disabled accounts, sessions apart from keys, revocations that outlast a restore, and narrower keys for devices."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Boolean, LargeBinary, Text

revision = "0011"
down_revision = "0010"

_SESSION_US = 7 * 86_400 * 10**6


def upgrade() -> None:
    op.add_column("users", sa.Column("disabled", Boolean, nullable=False, server_default=sa.false()))
    op.add_column("users", sa.Column("forgotten", Text, nullable=False, server_default="{}"))
    op.add_column("users", sa.Column("given_hash", Text))
    op.add_column("keys", sa.Column("session", Boolean, nullable=False, server_default=sa.false()))
    op.create_table("revocations", sa.Column("digest", LargeBinary, primary_key=True))
    op.execute("UPDATE users SET given_hash = password_hash WHERE provisional")
    op.execute(
        f"UPDATE keys SET session = TRUE WHERE label = 'Browser session' AND expires_us - created_us = {_SESSION_US}"
        " AND scopes LIKE '%account%'"
    )
    op.execute("UPDATE keys SET scopes = replace(scopes, 'survey', 'upload') WHERE device IS NOT NULL")
    op.execute(
        "UPDATE keys SET scopes = replace(scopes, 'track', 'follow')"
        " WHERE device IS NOT NULL AND id IN (SELECT key_id FROM stations)"
    )
    op.execute("DELETE FROM pairings")  # open codes would still give the wider scopes
    # An earlier restore may have left a key with the id of a deleted site, which the next new site would get.
    connection = op.get_bind()
    site_ids = {str(id_) for id_ in connection.scalars(sa.text("SELECT id FROM sites"))}
    for key_id, limit in connection.execute(sa.text("SELECT id, site_ids FROM keys WHERE site_ids IS NOT NULL")).all():
        kept = " ".join(id_ for id_ in limit.split() if id_ in site_ids) or "0"
        connection.execute(sa.text("UPDATE keys SET site_ids = :kept WHERE id = :id"), {"kept": kept, "id": key_id})
