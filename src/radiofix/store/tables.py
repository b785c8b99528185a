"""The schema as it is today. Each change to it needs a migration."""

from pathlib import Path

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

# The number of the latest migration, found without importing Alembic.
REVISION = max(each.name[:4] for each in Path(__file__).with_name("migrations").glob("versions/[0-9]*.py"))

metadata = MetaData()
# SQLite numbers rows only in a column declared INTEGER, which holds 64 bits there.
Id = BigInteger().with_variant(Integer, "sqlite")


def of_site(*, primary_key: bool = False) -> Column[int]:
    return Column("site_id", Id, ForeignKey("sites.id", ondelete="CASCADE"), nullable=False, primary_key=primary_key)


sites = Table(
    "sites",
    metadata,
    Column("id", Id, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("frame", Integer, nullable=False),
    Column("control_points", Text),  # JSON
    Column("survey_version", BigInteger, nullable=False),
    # The survey version and MAP_FORMAT that the tiles in use were built from.
    Column("map_version", BigInteger, nullable=False),
    Column("map_format", Integer, nullable=False),
    Column("rules_version", BigInteger, nullable=False, server_default="0"),  # of the monitor's corrections
    sqlite_autoincrement=True,
)

imports = Table(
    "imports",
    metadata,
    Column("id", Id, primary_key=True),
    of_site(),
    Column("source", Text, nullable=False),
    Column("time_us", BigInteger, nullable=False),
    Column("scans", BigInteger, nullable=False),
    Column("added", BigInteger, nullable=False),
    Index("imports_by_site", "site_id"),
    sqlite_autoincrement=True,
)

# Ids are never reused, so a cell's count and highest id tell whether its scans have changed.
scans = Table(
    "scans",
    metadata,
    Column("id", Id, primary_key=True),
    of_site(),
    Column("digest", LargeBinary, nullable=False),
    Column("occurrence", Integer, nullable=False),
    Column("cell", BigInteger, nullable=False),
    Column("scanned", Integer, nullable=False),
    Column("packed", LargeBinary, nullable=False),  # one ROW, then its READINGs
    UniqueConstraint("site_id", "digest", "occurrence", name="scans_by_content"),
    Index("scans_by_cell", "site_id", "cell", "scanned", "id"),
    sqlite_autoincrement=True,
)

# A scan lives while any import holds it.
holdings = Table(
    "holdings",
    metadata,
    Column("import_id", Id, ForeignKey("imports.id", ondelete="CASCADE"), primary_key=True),
    Column("scan_id", Id, ForeignKey("scans.id", ondelete="CASCADE"), primary_key=True),
    Index("holdings_by_scan", "scan_id"),
)

towers = Table(
    "towers",
    metadata,
    Column("import_id", Id, ForeignKey("imports.id", ondelete="CASCADE"), primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("packed", LargeBinary, nullable=False),  # an array of TOWER
)

# What the keys in packed scans stand for. UTF-8 bytes, because PostgreSQL's text cannot hold a NUL.
texts = Table(
    "texts",
    metadata,
    of_site(primary_key=True),
    Column("key", BigInteger, primary_key=True),
    Column("text", LargeBinary, nullable=False),
)

tunings = Table(
    "tunings",
    metadata,
    of_site(primary_key=True),
    Column("radio", Text, primary_key=True),
    Column("region", BigInteger, primary_key=True),
    Column("version", BigInteger, nullable=False),  # of the survey that it was tuned on
    Column("scans", BigInteger, nullable=False),
    Column("tuning", Text, nullable=False),  # JSON
)

calibrations = Table(
    "calibrations",
    metadata,
    of_site(primary_key=True),
    Column("inputs", Text, nullable=False),
    Column("adjustments", Text, nullable=False),  # JSON
)

# A tile is named by a digest of all that went into it, and never changes.
tiles = Table(
    "tiles",
    metadata,
    of_site(primary_key=True),
    Column("signature", Text, primary_key=True),
    Column("radio", Text, nullable=False),
    Column("survey_version", BigInteger, nullable=False),
    Column("tally", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Column("points", LargeBinary),  # an array of SURVEY_POINT
)

# The tiles that make up each site's map now.
map_tiles = Table(
    "map_tiles",
    metadata,
    of_site(primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("signature", Text, nullable=False),
)
