"""The schema as it is today. Each change to it needs a migration."""

from pathlib import Path

# Importing a file of tables adds them to `metadata`.
from radiofix.store.tables import (  # noqa: F401
    accounts,
    devices,
    fieldwork,
    logs,
    maps,
    monitor,
    protocols,
    stations,
    surveys,
    visits,
)
from radiofix.store.tables.columns import metadata

__all__ = ["REVISION", "metadata"]

# The number of the latest migration, found without importing Alembic.
REVISION = max(each.name[:4] for each in Path(__file__).parent.with_name("migrations").glob("versions/[0-9]*.py"))
