"""Accounts and their keys, and what administrators set."""

from sqlalchemy import BigInteger, Boolean, Column, Float, LargeBinary, Text, false

from radiofix.store.tables.columns import numbered, optional, primary, reference, required, table

# `epoch` rises when all of a user's positions are erased, which voids those that are still on their way here.
# `forgotten` does so for single devices: JSON, from the key of a name to the time at which it was last erased.
# `given_hash` is of the last password that someone else chose.
users = numbered(
    "users",
    Column("name", Text, nullable=False, unique=True),
    *required(password_hash=Text, provisional=Boolean, roles=Text, history_days=BigInteger),
    *required(epoch=BigInteger, created_us=BigInteger),
    Column("disabled", Boolean, nullable=False, server_default=false()),
    Column("forgotten", Text, nullable=False, server_default="{}"),
    *optional(given_hash=Text),
)

keys = numbered(
    "keys",
    reference("user_id", "users"),
    Column("digest", LargeBinary, nullable=False, unique=True),
    *required(label=Text, scopes=Text, gateway=Boolean, created_us=BigInteger),
    *optional(site_ids=Text, device=Text, rate_per_s=Float, expires_us=BigInteger),
    Column("session", Boolean, nullable=False, server_default=false()),
)

revocations = table(
    "revocations",
    *primary(digest=LargeBinary),  # of keys
)

setup_tokens = numbered("setup_tokens", *required(digest=LargeBinary, expires_us=BigInteger), transient=True)

notices = numbered("notices", reference("user_id", "users"), *required(time_us=BigInteger, text=Text))

preferences = table("preferences", *primary(name=Text), *required(value=Text))
