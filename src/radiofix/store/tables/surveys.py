"""Sites and their surveys."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, Text, UniqueConstraint, func

from radiofix.store.tables.columns import numbered, optional, primary, reference, required, table

sites = numbered(
    "sites",
    Column("name", Text, nullable=False, unique=True),
    *required(frame=Integer),
    *optional(control_points=Text),  # JSON
    *required(survey_version=BigInteger),
    # The survey version and MAP_FORMAT that the tiles in use were built from.
    *required(map_version=BigInteger, map_format=Integer),
    Column("rules_version", BigInteger, nullable=False, server_default="0"),  # of the monitor's corrections
)

site_policies = table(
    "site_policies",
    reference("site_id", "sites", primary_key=True),
    *required(single_transmitter=Boolean, contributions=Boolean),
)

imports = numbered(
    "imports",
    reference("site_id", "sites", index=False),
    *required(source=Text, time_us=BigInteger, scans=BigInteger, added=BigInteger),
    # Set while it is being stored or removed. Past this time, anyone may remove it.
    *optional(hidden_until_us=BigInteger),
    Index("imports_by_site", "site_id"),
    Index("imports_hidden", "hidden_until_us"),
)
# Nearly every import is. The expression keeps a planner from finding them through the index above.
SHOWN = func.coalesce(imports.c.hidden_until_us, -1) < 0

# Ids are never reused, so a cell's count and highest id tell whether its scans have changed.
scans = numbered(
    "scans",
    reference("site_id", "sites", index=False),
    *required(digest=LargeBinary, occurrence=Integer, cell=BigInteger, scanned=Integer),
    *required(packed=LargeBinary),  # one ROW, then its READINGs
    UniqueConstraint("site_id", "digest", "occurrence", name="scans_by_content"),
    Index("scans_by_cell", "site_id", "cell", "scanned", "id"),
)

# A scan lives while any import holds it, and is seen while one that is SHOWN does.
holdings = table(
    "holdings",
    reference("import_id", "imports", primary_key=True),
    reference("scan_id", "scans", primary_key=True),
    Index("holdings_by_scan", "scan_id"),
)

# A scan that was moved or relabelled is known by each content that it has had, so no copy of it is stored again.
scan_aliases = table(
    "scan_aliases",
    *primary(digest=LargeBinary),
    reference("scan_id", "scans", primary_key=True, index=True),
)

# These radios of an older scan stay out of the map for as long as the import that replaced them stands.
superseded = table(
    "superseded",
    reference("import_id", "imports", primary_key=True),
    reference("scan_id", "scans", primary_key=True),
    *required(radios=Integer),
    Index("superseded_by_scan", "scan_id"),
)

towers = table(
    "towers",
    reference("import_id", "imports", primary_key=True),
    *primary(part=Integer),
    *required(packed=LargeBinary),  # an array of TOWER
)

# The inventory is what these add up to, oldest first. One that was stored before they could be undone has no import.
inventory_edits = numbered(
    "inventory_edits",
    reference("site_id", "sites"),
    reference("import_id", "imports", nullable=True),
    *required(lines=Integer, body=LargeBinary),  # JSON
)

# What the keys in packed scans stand for. UTF-8 bytes, because PostgreSQL's text cannot hold a NUL.
texts = table(
    "texts",
    reference("site_id", "sites", primary_key=True),
    *primary(key=BigInteger),
    *required(text=LargeBinary),
)
