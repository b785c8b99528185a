"""The monitor's part of the schema. All of it lies beside the survey, which it never changes."""

from sqlalchemy import BigInteger, Column, ForeignKey, Index, Integer, LargeBinary, Table

from radiofix.store.tables import Id, metadata, of_site

# `version` rises with every write to a site's statuses.
site_health = Table(
    "site_health",
    metadata,
    of_site(primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

statuses = Table(
    "statuses",
    metadata,
    of_site(primary_key=True),
    Column("key", BigInteger, primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("decided", BigInteger, nullable=False),  # the version of its last change of state, or by the operator
    Column("rule", LargeBinary),  # the part that locating needs, if any
    Column("body", LargeBinary, nullable=False),
)

transmitter_changes = Table(
    "transmitter_changes",
    metadata,
    Column("id", Id, primary_key=True),
    of_site(),
    Column("key", BigInteger, nullable=False),
    Column("import_id", BigInteger),  # the survey that showed it
    Column("body", LargeBinary, nullable=False),  # JSON
    Index("transmitter_changes_by_key", "site_id", "key"),
    sqlite_autoincrement=True,
)

# These radios of an older scan stay out of the map for as long as the import that replaced them stands.
superseded = Table(
    "superseded",
    metadata,
    Column("import_id", Id, ForeignKey("imports.id", ondelete="CASCADE"), primary_key=True),
    Column("scan_id", Id, ForeignKey("scans.id", ondelete="CASCADE"), primary_key=True),
    Column("radios", Integer, nullable=False),
    Index("superseded_by_scan", "scan_id"),
)
