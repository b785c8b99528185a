"""Logs and counters, and what the processes of a server agree through."""

from sqlalchemy import BigInteger, Boolean, Column, Float, Text

from radiofix.store.tables.columns import numbered, optional, primary, required, table

audit_log = numbered("audit_log", *required(time_us=BigInteger, actor=Text, action=Text, subject=Text, detail=Text))

error_log = numbered(
    "error_log",
    *required(time_us=BigInteger, source=Text, message=Text),
    *optional(user=Text, device=Text),
)

metrics = table(
    "metrics",
    *primary(name=Text),
    *primary(labels=Text),  # JSON
    *required(value=Float),
    transient=True,
)

# The counters' totals at the end of each minute in which they changed.
samples = table(
    "samples",
    Column("minute", BigInteger, primary_key=True, autoincrement=False),
    *required(totals=Text),
    transient=True,
)

# Workers poll these to learn that something changed.
versions = table("versions", *primary(name=Text), *required(value=BigInteger), transient=True)

# Work that one process does for all. `progress` and `working` are the holder's, for whoever comes next or asks.
leases = table(
    "leases",
    *primary(name=Text),
    *required(holder=Text, expires_us=BigInteger, progress=BigInteger, working=Boolean),
    transient=True,
)
