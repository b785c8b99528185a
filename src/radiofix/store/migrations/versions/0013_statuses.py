"""The monitor's findings in the records of its likelihood test."""

import msgspec
import sqlalchemy as sa
from alembic import op

from radiofix.monitor.version1 import health_from, status_from

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.rename_table("vigils", "site_health")
    op.rename_table("dossiers", "statuses")
    connection, decode, encode = op.get_bind(), msgspec.msgpack.decode, msgspec.msgpack.encode
    for site_id, body in connection.execute(sa.text("SELECT site_id, body FROM site_health")).all():
        site = {"site_id": site_id}
        newest = connection.scalar(sa.text("SELECT max(id) FROM scans WHERE site_id = :site_id"), site)
        health = encode(health_from(decode(body)) | {"screened_scan": newest or 0})
        connection.execute(
            sa.text("UPDATE site_health SET body = :body WHERE site_id = :site_id"), site | {"body": health}
        )
    for site_id, key, rule, body in connection.execute(sa.text("SELECT site_id, key, rule, body FROM statuses")).all():
        connection.execute(
            sa.text("UPDATE statuses SET rule = :rule, body = :body WHERE site_id = :site_id AND key = :key"),
            {
                "site_id": site_id,
                "key": key,
                "rule": rule and encode(status_from(decode(rule))),
                "body": encode(status_from(decode(body))),
            },
        )
