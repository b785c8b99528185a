"""The monitor's records. All of them lie beside the survey, which they never change."""

from sqlalchemy import BigInteger, Index, LargeBinary

from radiofix.store.tables.columns import numbered, optional, primary, reference, required, table

# `version` rises with every write to a site's statuses.
site_health = table(
    "site_health",
    reference("site_id", "sites", primary_key=True),
    *required(version=BigInteger, body=LargeBinary),
)

statuses = table(
    "statuses",
    reference("site_id", "sites", primary_key=True),
    *primary(key=BigInteger),
    *required(version=BigInteger),
    *required(decided=BigInteger),  # the version of its last change of state, or by the operator
    *optional(rule=LargeBinary),  # the part that locating needs, if any
    *required(body=LargeBinary),
)

transmitter_changes = numbered(
    "transmitter_changes",
    reference("site_id", "sites", index=False),
    *required(key=BigInteger),
    *optional(import_id=BigInteger),  # the survey that showed it
    *required(body=LargeBinary),  # JSON
    Index("transmitter_changes_by_key", "site_id", "key"),
)
