"""Other digests of moved or relabelled scans, and the measurements that logs of taps wait for."""

import hashlib
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy import BigInteger, Boolean, LargeBinary, Text

revision = "0010"
down_revision = "0009"

_ID = BigInteger().with_variant(sa.Integer, "sqlite")


def _of(name: str, table: str, **options: Any) -> sa.Column[int]:
    return sa.Column(name, _ID, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False, **options)


def upgrade() -> None:
    aliases = op.create_table(
        "scan_aliases",
        sa.Column("digest", LargeBinary, primary_key=True),
        _of("scan_id", "scans", primary_key=True, index=True),
    )
    op.create_table(
        "tapped_measurements",
        _of("measurement_id", "measurements", primary_key=True),
        _of("tap_log_id", "tap_logs", unique=True),
        sa.Column("walking", Boolean, nullable=False),
        sa.Column("delivered", Boolean, nullable=False),
        sa.Column("placed", BigInteger, nullable=False),
        sa.Column("joined", BigInteger),
        sa.Column("problem", Text),
    )
    # Renaming a place left its scans with their old digests. Only a site with a row in `places` can have done so.
    query = sa.text("SELECT id, digest, packed FROM scans WHERE site_id IN (SELECT site_id FROM places)")
    renamed = [
        {"digest": now, "scan_id": scan_id}
        for scan_id, digest, packed in op.get_bind().execute(query.execution_options(yield_per=5000))
        if (now := hashlib.blake2b(packed, digest_size=16).digest()) != digest
    ]
    op.bulk_insert(aliases, renamed)
