"""All SQL, as functions named for what they do, and the migrations. It is the same on SQLite and PostgreSQL.

The layers above open a transaction and hand its `Connection` back to these functions. They run nothing on it.
"""

from typing import Any

from sqlalchemy import Connection

__all__ = ["Connection", "Row"]

# A stored record. Its attributes are the columns of its table.
Row = Any
