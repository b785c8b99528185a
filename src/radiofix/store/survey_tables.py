"""What keeps a survey whole: the other digests of its scans, and the measurements that taps wait for."""

from sqlalchemy import BigInteger, Boolean, Column, ForeignKey, LargeBinary, Table, Text

from radiofix.store.server_tables import TRANSIENT, _columns, _of
from radiofix.store.tables import Id, metadata

# A scan that was moved or relabelled is known by each content that it has had, so no copy of it is stored again.
scan_aliases = Table(
    "scan_aliases",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    _of("scan_id", "scans", primary_key=True, index=True),
)
# `joined` counts the scans received at the last join, and is null once the taps have changed. Of those, `placed`
# lay between the taps. `delivered` is set once the station has no more to send.
tapped_measurements = Table(
    "tapped_measurements",
    metadata,
    _of("measurement_id", "measurements", primary_key=True),
    Column("tap_log_id", Id, ForeignKey("tap_logs.id", ondelete="CASCADE"), nullable=False, unique=True),
    *_columns(walking=Boolean, delivered=Boolean, placed=BigInteger),
    *_columns(True, joined=BigInteger, problem=Text),
    info=TRANSIENT,
)
